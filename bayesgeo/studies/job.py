"""What a model gives the runner: jobs to sample, and what it finds in their results."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr


class Exhibit(NamedTuple):
    """A figure, drawn by ``draw(ax=...)``, and saved as ``name``.svg."""

    name: str
    caption: str
    draw: Callable[..., Any]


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
    """One fit, with its input already checked. ``files`` are the figures and tables it saves."""

    name: str
    n_data: int
    notes: list[str]
    files: tuple[str, ...]
    fit: Callable[..., xr.DataTree]
    examine: Callable[[xr.DataTree], Findings]
