"""A table's cells under its header, and the words of messages about them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

Cell = str | float
Row = tuple[int, Sequence[Cell]]  # Numbered from 1, as in a spreadsheet.
Reading = tuple[list[Row], str | None]  # The rows that a separator gives, and that separator.


class InputError(ValueError):
    """Input that cannot be used. The message names the place and the cure."""


@dataclass(frozen=True)
class Table:
    """Rows under a header. ``source`` names the file and sheet, for messages."""

    source: str
    header: list[str]
    rows: list[Row]
    separator: str | None
    notes: tuple[str, ...] = ()  # What the reader left out or assumed.
    well: str = ""  # The name in a log's heading.
    above: Sequence[Row] = ()  # Titles and whatever else precedes the header.
    footnotes: Sequence[Row] = ()

    @property
    def sheet(self) -> str:
        found = re.search(r", sheet ['\"](.*)['\"]$", self.source)
        return found[1] if found else ""

    @cached_property
    def remarks(self) -> list[tuple[int, str]]:
        """The titles and footnotes by row. An empty cell parts those that share one."""
        rows = *self.above, *self.footnotes
        lines = ((n, " ".join(text(cell) or "\n" for cell in row)) for n, row in rows)
        return [(n, part.strip()) for n, line in lines for part in line.split("\n") if part.strip()]

    def error(self, message: str, row: int | None = None, column: int | None = None) -> InputError:
        place = "" if row is None else f", row {row}"
        place += "" if column is None else f", column {self.header[column]!r}"
        return InputError(f"{self.source}{place}: {message}")

    def described(self, columns: Iterable[int]) -> list[str]:
        """Its notes, after one that says what was read of it."""
        titles = listed([self.header[index] for index in columns], 40)
        return [f"Read {len(self.rows):,} rows of {titles} from {self.source}.", *self.notes]

    def column(self, name: str) -> int:
        """The one column with this name, whatever its letter case. ``#3`` is the third."""
        found = [index for index, title in enumerate(self.header) if same(title, name)]
        if len(found) > 1:
            places = " or ".join(f"'#{index + 1}'" for index in found[:12])
            raise self.error(
                f"{len(found)} columns are named {name!r}. Rename all but one, or choose {places}."
            )
        if not found and 0 < place(name) <= len(self.header):
            return place(name) - 1
        if not found:
            raise self.error(f"no column is named {name!r}. There are: {listed(self.header)}.")
        return found[0]


def place(name: str) -> int:
    """The number in a name such as ``#3``, or else 0."""
    return int(name[1:]) if re.fullmatch(r"#[0-9]{1,6}", name) else 0


def same(first: str, second: str) -> bool:
    return first.casefold().split() == second.casefold().split()


def listed(names: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(repr(name) for name in names[:most] if name != "")
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def text(cell: Cell) -> str:
    """A cell as its owner sees it: a workbook keeps the sample name 12 as 12.0."""
    return cell if isinstance(cell, str) else f"{cell:.15g}"
