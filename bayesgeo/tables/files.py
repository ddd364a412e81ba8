"""Reads text files and workbooks into cells, within limits."""

import csv
import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bs4.dammit import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook

from bayesgeo.tables.table import Cell, InputError, Reading, Row, listed, same

LARGEST_FILE, LARGEST_UNPACKED = 50_000_000, 250_000_000
MOST_ROWS, MOST_CELLS = 2_000_000, 20_000_000
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
# The rarer marks come first, since a file that uses them may also hold decimal commas.
SEPARATORS = "\t;|, "
ENCODINGS = ["utf-8", "windows-1252"]
DAMAGED = CalamineError, csv.Error, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError
# The column and row of a cell of an .xlsx sheet that is not empty.
FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\b[^<>]*?\sr=["']([A-Z]+)(\d{1,12})["'][^<>]*(?<!/)>""")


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
    except DAMAGED as error:
        raise InputError(f"Cannot read {path}: {error}. Save it again as CSV or .xlsx.") from error


def require_room(source: object, rows: int, columns: int) -> None:
    if rows > MOST_ROWS or rows * columns > MOST_CELLS:
        raise InputError(
            f"{source} spans {rows:,} rows by {columns:,} columns, and the limits are "
            f"{MOST_ROWS:,} rows and {MOST_CELLS:,} cells. Delete any stray cells, or split it."
        )


def _require_modest(path: Path) -> None:
    """A small workbook can unpack to gigabytes, or have one far cell that makes a vast sheet."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > LARGEST_UNPACKED:
            limit = LARGEST_UNPACKED // 10**6
            raise InputError(f"{path} unpacks to over {limit} MB. Split it into parts.")
        cells = 0
        for member in archive.infolist():
            if member.flag_bits & 1:
                raise InputError(f"{path} is encrypted. Save it again with no password.")
            # Reading fails on a member that is longer than it claims to be.
            if found := FILLED_CELL.findall(archive.read(member)):
                letters = max({column for column, _ in found}, key=lambda own: (len(own), own))
                columns = sum((c - 64) * 26**n for n, c in enumerate(letters[:-9:-1]))
                rows = max(int(row) for _, row in found)
                require_room(path, rows, columns)
                if (cells := cells + rows * columns) > MOST_CELLS:
                    raise InputError(f"{path} has over {MOST_CELLS:,} cells. Split it into parts.")


def decoded(path: Path) -> str:
    return UnicodeDammit(path.read_bytes(), user_encodings=ENCODINGS).unicode_markup or ""


def _read_text(path: Path) -> list[Reading]:
    """The file's rows under each separator that it may use."""
    content = decoded(path)
    require_room(path, max(content.count("\n"), content.count("\r")), 1)
    lines = [line.strip(" \n") + "\n" for line in io.StringIO(content, newline=None)]
    filled = [line for line in lines if line != "\n"]
    spaced = 3 * sum(" " in line for line in filled) > len(filled)
    return [
        (
            _filled(list(csv.reader(lines, delimiter=mark, skipinitialspace=True))),
            mark,
        )
        for mark in SEPARATORS
        if (spaced if mark == " " else mark in content or mark == ",")
    ]


def read_sheets(path: Path, sheet: str | None) -> dict[str, list[Reading]]:
    """The readings of a text file, or of each sheet, under a name for messages."""
    if path.suffix.lower() not in WORKBOOKS:
        return {str(path): _read_text(path)}
    if zipfile.is_zipfile(path):
        _require_modest(path)
    with CalamineWorkbook.from_path(path) as book:
        names = [name for name in book.sheet_names if sheet is None or same(name, sheet)]
        if not names:
            raise InputError(f"{path} has no sheet {sheet!r}. It has {listed(book.sheet_names)}.")
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        for last_row, last_column in (own.end for own in sheets.values() if own.end):
            require_room(path, last_row + 1, last_column + 1)
        cells = {name: sheets[name].to_python(skip_empty_area=False) for name in names}
    return {f"{path}, sheet {name!r}": [(_filled(cells[name]), None)] for name in names}
