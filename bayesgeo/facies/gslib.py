"""The GSLIB and SGeMS text format: a title, the number of variables, their names, and rows."""

import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesgeo.posterior.storage import atomic
from bayesgeo.tables.files import decoded, opening
from bayesgeo.tables.table import InputError

NUMBER = r"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
HEAD = re.compile(rf"(.*)\n\s*(\d+)((?:[ \t]+{NUMBER})*)[ \t]*\n")
SHAPE = re.compile(rf"(?:\s*|.*\()(\d+)[ \tx]+(\d+)[ \tx]+(\d+)(?:\).*|(?:\s+{NUMBER})*\s*)")
MISSING = -999


class Contents(NamedTuple):
    """``shape`` is (nx, ny, nz), if the heading gives it."""

    table: pd.DataFrame
    shape: tuple[int, ...] | None


def read(path: Path) -> Contents | None:
    """None if the file is in another format."""
    with opening(path):
        content = io.StringIO(decoded(path), newline=None).read()
    if not (head := HEAD.match(content) or HEAD.match(content.lstrip())):
        return None
    lines = io.StringIO(head.string[head.end() :])
    filled = (line.strip() for line in lines if line.strip())
    names = [name for _, name in zip(range(int(head[2])), filled, strict=False)]
    if not names or any(re.fullmatch(rf"{NUMBER}(\s+{NUMBER})+", name) for name in names):
        return None
    try:
        rows = pd.read_csv(lines, sep=r"\s+", header=None, dtype=float, na_filter=False)
    except ValueError as error:
        fault = f"each row must hold {len(names)} numbers ({str(error).strip()})"
        raise InputError(f"{path}: {fault}.") from error
    if rows.shape[1] != len(names):
        raise InputError(f"{path} names {len(names)} variables, but rows hold {rows.shape[1]}.")
    shape = SHAPE.fullmatch(head[3]) or SHAPE.fullmatch(head[1])
    return Contents(rows.set_axis(names, axis=1), shape and tuple(map(int, shape.groups())))


def write(table: pd.DataFrame, path: str | Path, title: str) -> None:
    """NaN is written as -999."""
    heading = [title, len(table.columns), *table.columns]
    with atomic(Path(path)) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.writelines(" ".join(str(line).split()) + "\n" for line in heading)
        options = {"header": False, "index": False, "na_rep": str(MISSING), "lineterminator": "\n"}
        table.to_csv(file, sep=" ", **options)


def is_missing(values: np.ndarray) -> np.ndarray:
    """The codes that GSLIB's and SGeMS's users write for no value."""
    return np.isin(values, [-99, MISSING, -999.25, -9999, -9966699]) | (np.abs(values) >= 1e20)
