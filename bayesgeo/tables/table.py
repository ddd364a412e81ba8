"""Reads CSV and Excel files into cells, and finds the table among them."""

import csv
import io
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bs4.dammit import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook

LARGEST_FILE = 50_000_000
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
# The rarer marks come first, since a file that uses them may also hold decimal commas.
SEPARATORS = "\t;|, "
ENCODINGS = ["utf-8", "windows-1252"]
HEADER_WITHIN = 100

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

    def error(self, message: str, row: int | None = None, column: int | None = None) -> InputError:
        place = "" if row is None else f", row {row}"
        place += "" if column is None else f", column {self.header[column]!r}"
        return InputError(f"{self.source}{place}: {message}")

    def column(self, name: str) -> int:
        """The one column with this name, whatever its letter case."""
        found = [index for index, title in enumerate(self.header) if same(title, name)]
        if len(found) > 1:
            raise self.error(f"{len(found)} columns are named {name!r}. Rename all but one.")
        if not found:
            raise self.error(f"no column is named {name!r}. There are: {listed(self.header)}.")
        return found[0]


def same(first: str, second: str) -> bool:
    return first.casefold().split() == second.casefold().split()


def listed(names: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(repr(name) for name in names[:most] if name != "")
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def text(cell: Cell) -> str:
    """A cell as its owner sees it: a workbook keeps the sample name 12 as 12.0."""
    return cell if isinstance(cell, str) else f"{cell:.15g}"


def _cell(value: object) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    return unicodedata.normalize("NFC", str(value)).strip().strip("\ufeff\u200b")


def _filled(rows: Sequence[Sequence[object]]) -> list[Row]:
    cells = ([_cell(value) for value in row] for row in rows)
    return [(number, row) for number, row in enumerate(cells, 1) if any(c != "" for c in row)]


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Refuses a file that is too large, or that fails while it is being read."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is over {LARGEST_FILE // 10**6} MB. Split it into parts.")
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (CalamineError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it again as CSV or .xlsx.") from error


def decoded(path: Path) -> str:
    return UnicodeDammit(path.read_bytes(), user_encodings=ENCODINGS).unicode_markup or ""


def _read_text(path: Path) -> list[Reading]:
    """The file's rows under each separator that it may use."""
    content = decoded(path)
    lines = [line.strip(" \n") + "\n" for line in io.StringIO(content, newline=None)]
    return [
        (
            _filled(list(csv.reader(lines, delimiter=mark, skipinitialspace=True))),
            mark,
        )
        for mark in SEPARATORS
        if mark in content or mark == ","
    ]


def read_sheets(path: Path, sheet: str | None) -> dict[str, list[Reading]]:
    """The readings of a text file, or of each sheet, under a name for messages."""
    if path.suffix.lower() not in WORKBOOKS:
        return {str(path): _read_text(path)}
    with CalamineWorkbook.from_path(path) as book:
        names = [name for name in book.sheet_names if sheet is None or same(name, sheet)]
        if not names:
            raise InputError(f"{path} has no sheet {sheet!r}. It has {listed(book.sheet_names)}.")
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        cells = {name: sheets[name].to_python(skip_empty_area=False) for name in names}
    return {f"{path}, sheet {name!r}": [(_filled(cells[name]), None)] for name in names}


def under_header(source: str, rows: list[Row], separator: str | None) -> Table:
    """The table whose header is the first of ``rows``."""
    header = [text(cell) for cell in rows[0][1]]
    table = Table(source, header, [], separator)
    for number, row in rows[1:]:
        if any(cell != "" for cell in row[len(header) :]):
            raise table.error(
                f"there are more cells than the header's {len(header)}. Name every column, and "
                "put quotes around any cell that holds the separator.",
                number,
            )
        if row != rows[0][1]:  # Tables that were pasted together repeat their header.
            table.rows.append((number, [*row, *[""] * (len(header) - len(row))]))
    if not table.rows:
        raise table.error("there are no rows under the header.", rows[0][0])
    return table


def read_table(
    path: Path, is_header: Callable[[list[str]], bool], wanted: str, sheet: str | None = None
) -> Table:
    """The table under the row that ``is_header`` accepts, which names the ``wanted`` columns."""
    sheets, found = _headed(path, is_header, sheet)
    require_one(path, sheets, [source for source, *_ in found], "name", wanted)
    return under_header(*found[0])


def read_tables(
    path: Path, is_header: Callable[[list[str]], bool], wanted: str, sheet: str | None = None
) -> list[Table]:
    """As ``read_table``, but from every sheet that has one. The first notes those that have not."""
    sheets, found = _headed(path, is_header, sheet)
    require_one(path, sheets, [source for source, *_ in found[:1]], "name", wanted)
    first, *rest = (under_header(*each) for each in found)
    used = {table.source for table in (first, *rest)}
    skipped = (source for source in sheets if source not in used and sheets[source][0][0])
    return [replace(first, notes=tuple(f"Nothing was read from {s}." for s in skipped)), *rest]


def _headed(
    path: Path, is_header: Callable[[list[str]], bool], sheet: str | None
) -> tuple[dict[str, list[Reading]], list[tuple[str, list[Row], str | None]]]:
    """The sheets, and the rows from the header down in those that have one."""
    with opening(path):
        sheets = read_sheets(path, sheet)

    found = []
    for source, readings in sheets.items():
        # A title may pass for a header, but it is not followed by a number.
        candidates = [
            (not _leads_numbers(rows, index), order, index)
            for order, (rows, _) in enumerate(readings)
            for index, (_, row) in enumerate(rows[:HEADER_WITHIN])
            if is_header([text(cell) for cell in row])
        ]
        if candidates:
            _, order, index = min(candidates)
            found.append((source, readings[order][0][index:], readings[order][1]))
    return sheets, found


def require_one(
    path: Path, sheets: dict[str, list[Reading]], found: list[str], verb: str, wanted: str
) -> None:
    """Refuses a file unless just one sheet was ``found`` whose rows name or hold what is wanted."""
    if len(found) > 1:
        names = "; ".join(source.removeprefix(f"{path}, ") for source in found)
        raise InputError(f"{path} has several tables ({names}). Choose one with --sheet.")
    if found:
        return
    first = next((rows[0] for readings in sheets.values() for rows, _ in readings if rows), None)
    if first is None:
        raise InputError(f"{path} is empty. Row 1 should {verb} {wanted}.")
    begins = listed([text(cell)[:60] for cell in first[1]])
    raise InputError(f"{path}: no row {verb}s {wanted}. Row {first[0]} holds {begins}.")


def _leads_numbers(rows: list[Row], index: int) -> bool:
    following = rows[index + 1][1] if index + 1 < len(rows) else ()
    return sum(text(cell)[:1].isdigit() for cell in following) >= min(2, len(rows[index][1]))
