"""Reads positions, and the curves measured at them, from a table or a well log."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import compress
from os import PathLike
from pathlib import Path

import numpy as np
import xarray as xr
from jaxtyping import Float

from bayesgeo.changepoints.options import FEWEST_POINTS, MOST_CURVES, MOST_POINTS
from bayesgeo.tables.dates import days, is_date
from bayesgeo.tables.nulls import find_nulls
from bayesgeo.tables.numbers import is_number, numbers
from bayesgeo.tables.numeric import UNIT, mostly, read_numeric_table
from bayesgeo.tables.table import Table, listed, same

POSITION = {
    *("depth", "dept", "md", "tvd", "tvdss", "height", "position", "distance"),
    *("age", "time", "year", "date", "datetime", "timestamp"),
}
QUALIFIERS = {"measured", "composite", "core", "top", "mid", "decimal", "cal", "ad", "ce", "utc"}
ERROR = {"error", "err", "sigma", "sd", "std", "stdev", "stderr", "uncertainty", "σ", "±"}
COUNTER = {"column", "unnamed", "index", "id", "no", "n", "number", "row", "sample"}


@dataclass(frozen=True, eq=False)
class Series:
    """Curves at shared positions, in the file's order. ``notes`` say how it was understood."""

    x: Float[np.ndarray, " point"]
    y: Float[np.ndarray, "point curve"]  # NaN where a value is missing.
    x_name: str
    curves: list[str]
    dates: bool  # Whether x counts the days since 1970-01-01.
    notes: list[str]

    def label(self, result: xr.DataTree) -> xr.DataTree:
        """Give the result of fitting this series its names, for tables and plots."""
        for group in ("posterior", "observed_data", "constant_data"):
            result[group] = result[group].to_dataset().assign_coords(curve=self.curves)
        result["constant_data"]["x"].attrs |= {"long_name": self.x_name, "dates": int(self.dates)}
        return result


def _without_unit(title: str) -> str:
    return re.sub(r"\s*[(\[].*", "", title)


def _words(title: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", _without_unit(title))
    return set(re.findall(r"[^\W\d_]+|±", spaced.lower()))


def _first_word(title: str) -> str:
    return re.split(r"[\W_]", title.lower())[0]


def _names_position(title: str) -> bool:
    """True of "Depth_m", and not of "transit time", which is a curve."""
    words = _words(title)
    others = words - POSITION - QUALIFIERS
    return bool(words & POSITION) and all(UNIT.fullmatch(word) for word in others)


def _named(table: Table, name: str) -> int:
    """The column with this name, which may leave out the unit."""
    bare = [_without_unit(title) for title in table.header]
    exact = any(same(title, name) for title in table.header)
    short = not exact and any(same(title, name) for title in bare)
    return (replace(table, header=bare) if short else table).column(name)


def _counts_rows(table: Table, column: int) -> bool:
    """Whether a column is only the index that a program or a person added."""
    words = _words(table.header[column])
    if not words <= COUNTER or all(_words(title) == {"column"} for title in table.header):
        return False
    cells = (str(row[column]).removesuffix(".0") for _, row in table.rows)
    return all(map(str.isdigit, cells)) and (column == 0 or bool(words - {"column"}))


def _position_column(table: Table, curves: list[int]) -> int:
    free = [column for column in range(len(table.header)) if column not in curves]
    dated = [column for column in free if mostly(is_date, table.rows, column)]
    filled = [c for c in free if c in dated or mostly(is_number, table.rows, c)]
    choices = [
        *(c for c in filled[:1] if _first_word(table.header[c]) in POSITION),
        *(c for c in free if _names_position(table.header[c])),
        *dated,
        *(c for c in filled if _first_word(table.header[c]) == "x"),
        *(c for c in filled if not _counts_rows(table, c) and len(filled) + len(curves) > 2),
        *filled,
    ]
    if not choices:
        raise table.error("no column is left for the positions. Name it with --x-column.")
    return choices[0]


def _curve_columns(table: Table, position: int, notes: list[str]) -> list[int]:
    """Every other column of numbers, less those that are plainly no measurements."""
    kept = [column for column in range(len(table.header)) if column != position]
    for reason, applies in [
        ("hold no numbers", lambda c: not mostly(is_number, table.rows, c)),
        ("number the rows", lambda c: _counts_rows(table, c)),
        ("hold errors", lambda c: bool(_words(table.header[c]) & ERROR)),
        ("hold other positions", lambda c: _names_position(table.header[c])),
    ]:
        out = [column for column in kept if applies(column)]
        # Age against depth is a curve, if there is no other.
        if out and (out != kept or reason == "hold no numbers"):
            titles = [table.header[column] for column in out]
            notes.append(f"Columns that {reason} were left out: {listed(titles)}.")
            kept = [column for column in kept if column not in out]
    if not kept:
        raise table.error(f"no column but {table.header[position]!r} holds numbers. Add a curve.")
    return kept


def _blank_nulls(
    values: Float[np.ndarray, " row"], title: str, given: Collection[float]
) -> list[str]:
    """Puts NaN in the place of null codes, and returns notes on them."""
    nulls, doubtful = find_nulls(values, given)

    def where(value: float) -> str:
        return f"{value:.10g} in {np.sum(values == value):,} of the rows of {title!r}"

    notes = [f"The null code {where(value)} was read as missing." for value in nulls]
    notes += [
        f"The value {where(value)} was fitted, but may be a null code. "
        f"If it is, give --null {value:.10g}."
        for value in doubtful
    ]
    values[np.isin(values, nulls)] = np.nan
    return notes


def _fault(values: Float[np.ndarray, " row"]) -> str | None:
    """Why a curve cannot be fitted, if it cannot."""
    present = values[~np.isnan(values)]
    if len(present) < FEWEST_POINTS:
        return f"has {len(present)} values, where a curve needs {FEWEST_POINTS}"
    return "never varies" if np.ptp(present) == 0 else None


def _positions(
    table: Table, column: int, dates: bool, nulls: Collection[float]
) -> Float[np.ndarray, " point"]:
    if dates:
        return days(table, table.rows, column)
    x = numbers(table, table.rows, [column])[0]
    # Positions may run through a code, as -999.25 m does, so only a stray one is refused.
    for code in find_nulls(x, nulls)[0]:
        others = x[x != code]
        if np.sum(x == code) > 1 or not others.min() < code < others.max():
            message = f"{code:g} is a null code, not a position. Correct it or delete the row."
            raise table.error(message, table.rows[np.argmax(x == code)][0], column)
    return x


def read(
    path: str | PathLike[str],
    *,
    x_column: str | None = None,
    curves: str | Collection[str] = (),
    nulls: Collection[float] = (),
    sheet: str | None = None,
) -> Series:
    """Read a text table, a workbook or a LAS log with a row for each position.

    ``x_column`` names the positions; by default they are recognised by name, or come first.
    ``curves`` picks columns by name; by default the other columns of numbers are all taken.
    ``nulls`` are numbers that mean a missing value, besides the usual ones such as -999.25.
    """
    table = read_numeric_table(Path(path), sheet)
    names = [curves] if isinstance(curves, str) else curves
    chosen = list(dict.fromkeys(_named(table, name) for name in names))
    position = _named(table, x_column) if x_column else _position_column(table, chosen)
    if position in chosen:
        raise table.error("one column cannot be both the positions and a curve.", column=position)
    notes = list(table.notes)
    columns = chosen or _curve_columns(table, position, notes)

    kept = {}
    values = numbers(table, table.rows, columns, gaps=True)
    for column, curve in zip(columns, values, strict=True):
        title = table.header[table.column(table.header[column])]  # Refuses a name that recurs.
        notes += _blank_nulls(curve, title, nulls)
        if (fault := _fault(curve)) is None:
            kept[title] = curve
        elif chosen or (not kept and column == columns[-1]):
            raise table.error(f"it {fault}. Choose another with --curve.", column=column)
        else:
            notes.append(f"Column {title!r} {fault}, so it was left out.")
    if len(kept) > MOST_CURVES:
        raise table.error(
            f"at most {MOST_CURVES} curves can be fitted together, and there are {len(kept)}: "
            f"{listed(list(kept))}. Choose some with --curve."
        )

    y = np.stack(list(kept.values()), axis=1)
    used = ~np.isnan(y).all(axis=1)
    if unused := [number for (number, _), use in zip(table.rows, used, strict=True) if not use]:
        notes.append(f"Rows with no value for any curve were left out: {listed(unused)}.")
    y, table = y[used], replace(table, rows=list(compress(table.rows, used)))
    if gaps := int(np.isnan(y).sum()):
        notes.append(f"Of the values in the rows that were fitted, {gaps:,} are missing.")
    if len(y) > MOST_POINTS:
        message = f"{len(y):,} rows are over the limit of {MOST_POINTS:,}. Split or average them."
        raise table.error(message)

    dates, x_name = mostly(is_date, table.rows, position), table.header[position]
    x = _positions(table, position, dates, nulls)
    if repeats := len(x) - len(np.unique(x)):
        notes.append(f"Rows that repeat an earlier position were all kept: {repeats:,} of them.")
    used_columns = (
        f"Positions are from column {x_name!r}, and curves from {listed(list(kept), MOST_CURVES)}, "
        f"in {len(x):,} rows of {table.source}."
    )
    return Series(x, y, x_name, list(kept), dates, [used_columns, *notes])
