"""What a model gives the runner: jobs to sample, and what it finds in their results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import pandas as pd
import xarray as xr

import bayesgeo as bg
from bayesgeo.tables.table import InputError


class Exhibit(NamedTuple):
    """A figure, drawn by ``draw(ax=...)``, and saved as ``name``.svg."""

    name: str
    caption: str
    draw: Callable[..., Any]
    height: float = 3.4  # Inches.


@dataclass(frozen=True)
class Findings:
    """A model's part of the outputs.

    ``answer`` opens the report, then the table ``shown`` under its ``caption``;
    ``answers`` join the summary, and ``tables`` are saved as CSV and ``grids`` as NetCDF.
    Each of ``writers`` saves the file of its name.
    """

    answer: list[str]
    caption: str
    shown: pd.DataFrame
    answers: dict[str, Any]
    figures: list[Exhibit]
    tables: dict[str, pd.DataFrame]
    grids: dict[str, xr.Dataset] = field(default_factory=dict)
    writers: Mapping[str, Callable[[Path], None]] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """One fit, with its input already checked. ``files`` are the figures and tables it saves.

    ``overview`` draws a study's fits together, from the folder of each by its name. A job with a
    ``refusal`` has bad input of its own, and only fails.
    """

    name: str
    n_data: int
    notes: list[str]
    files: tuple[str, ...]
    fit: Callable[..., xr.DataTree]
    examine: Callable[[xr.DataTree], Findings]
    overview: Callable[[Mapping[str, Path]], Exhibit] | None = None
    refusal: str = ""

    @classmethod
    def refused(cls, name: str, error: InputError) -> "Job":
        def fail(*_: Any, **__: Any) -> NoReturn:
            raise error

        return cls(name, 0, [], (), fail, fail, refusal=str(error))


def later(function: str, *args: Any, **settings: Any) -> Callable[..., Any]:
    """A call of a function such as ``"ages.fit"``, whose module and JAX are not loaded yet."""
    return lambda **options: attrgetter(function)(bg)(*args, **settings, **options)
