"""Dates as numbers: days since the start of 1970, in UTC."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import numpy as np
from jaxtyping import Float

from bayesgeo.tables.table import Cell, Row, Table, text

EPOCH, DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(days=1)
# Wider than ISO 8601, so that other forms are refused as dates and not passed over as text.
DATE = re.compile(
    r"(\d{1,4}([-/.])(\d\d?|[A-Za-z]{3})\2\d{1,4}([T ].*)?|\d{4}-\d\d|\d+:\d\d(:[\d.]+)?"
    r"|(\d\d? )?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?[- ](\d\d?,? )?\d{2,4})",
    re.IGNORECASE,
)


def is_date(cell: Cell) -> bool:
    return isinstance(cell, str) and bool(DATE.fullmatch(cell))


def days(table: Table, rows: Sequence[Row], column: int) -> Float[np.ndarray, " row"]:
    """The ISO dates in ``column``. A month stands for its first day."""
    moments: list[datetime] = []
    for number, row in rows:
        cell = text(row[column])
        try:
            moments.append(datetime.fromisoformat(re.sub(r"^\d{4}-\d\d$", r"\g<0>-01", cell)))
        except ValueError:
            message = "is not an ISO date. Write it as 2024-03-31 or 2024-03-31 14:30, or a number."
            raise table.error(f"{cell[:60]!r} {message}", number, column) from None
        if (moments[-1].tzinfo is None) != (moments[0].tzinfo is None):
            message = "only some times have a time zone. Give it for all or for none."
            raise table.error(message, number, column)
    return np.array([(m.replace(tzinfo=m.tzinfo or UTC) - EPOCH) / DAY for m in moments])


def iso(day: float, timespec: str = "seconds") -> str:
    """A number of days as a date, with its time down to ``timespec`` unless that is ``"days"``."""
    moment = (EPOCH + day * DAY).replace(tzinfo=None)
    return moment.date().isoformat() if timespec == "days" else moment.isoformat(" ", timespec)
