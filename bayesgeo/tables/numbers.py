"""Turns cells into numbers, whichever decimal mark and digit grouping their owner uses."""

import math
import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from bayesgeo.tables.table import Cell, Row, Table

SPACERS = " '’\u00a0\u202f"


def _pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping}{SPACERS}]\d{{3}})+)"
    return re.compile(rf"[-+−]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?")


STYLES = {".": _pattern(".", ","), ",": _pattern(",", ".")}
PLAIN = {".": str.maketrans("−", "-", SPACERS + ","), ",": str.maketrans("−,", "-.", SPACERS + ".")}
MISSING = {"", "-", "--", "–", "—", "nan", "-nan", "na", "n/a", "n.a.", "null", "none"}
MISSING |= {"nd", "n.d.", "n.d", "#n/a", "#value!", "#div/0!", "#num!"}
STATISTIC = re.compile(
    r"((grand|weighted|wtd?\.?) )?(total|sum|mean|average|median)s?(:| (age|date|of |[\d(]).*)?"
    r"|(mda|ysg|concordia age)( .*|:)?",
    re.IGNORECASE,
)


def refuse_statistics(table: Table, rows: Sequence[Row]) -> None:
    """A row of totals or means would pass for one more measurement."""
    for number, row in rows:
        if found := next((c for c in row if isinstance(c, str) and STATISTIC.fullmatch(c)), None):
            raise table.error(f"{found!r} marks a statistic, not a datum. Delete the row.", number)


def _parse(cell: Cell, decimal: str) -> float:
    """NaN unless the cell is a finite number with this decimal mark."""
    if isinstance(cell, str):
        if not STYLES[decimal].fullmatch(cell):
            return math.nan
        cell = float(cell.translate(PLAIN[decimal]))
    return cell if math.isfinite(cell) else math.nan


def is_number(cell: Cell) -> bool:
    return any(not math.isnan(_parse(cell, mark)) for mark in STYLES)


def is_missing(cell: Cell) -> bool:
    return cell.lower() in MISSING if isinstance(cell, str) else math.isnan(cell)


def numbers(
    table: Table, rows: Sequence[Row], columns: Sequence[int], *, gaps: bool = False
) -> Float[np.ndarray, "column row"]:
    """The numbers in ``columns``, which must share one decimal mark.

    With ``gaps``, cells that are empty or say NaN, NA or the like give NaN.
    """
    point, comma = (
        np.array([[_parse(row[column], mark) for column in columns] for _, row in rows])
        for mark in STYLES
    )

    present = np.array(
        [[not (gaps and is_missing(row[c])) for c in columns] for _, row in rows], bool
    )

    def refuse(wrong: np.ndarray, message: str) -> None:
        if (wrong := wrong & present).any():
            index, which = np.argwhere(wrong)[0].tolist()
            (number, row), column = rows[index], columns[which]
            shown = "an empty cell" if row[column] == "" else repr(row[column])[:60]
            raise table.error(f"{shown} {message}", number, column)

    refuse(np.isnan(point) & np.isnan(comma), "is not a number. Correct it or delete the row.")
    chosen = comma if np.isnan(comma).sum() < np.isnan(point).sum() else point
    refuse(np.isnan(chosen), "has another decimal mark than the rest. Use one throughout.")
    if not (np.isnan(point) | np.isnan(comma))[present].any():
        # Both readings fit. A point is a decimal mark unless semicolons suggest decimal commas.
        doubtful = point != comma if table.separator == ";" else np.abs(point) > np.abs(comma)
        refuse(doubtful, "may hold a decimal mark or a thousands mark. Write it as 1234 or 1.2340.")
    return chosen.T
