"""Finds a table by its numbers, for files whose columns may have any names, or none."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from bayesgeo.tables.dates import is_date
from bayesgeo.tables.files import opening, read_sheets
from bayesgeo.tables.finding import (
    BRACKETED,
    UNIT,
    joined_title,
    require_one,
    under_header,
    without_footnotes,
)
from bayesgeo.tables.las import read_las
from bayesgeo.tables.numbers import is_missing, is_number
from bayesgeo.tables.table import Cell, Reading, Row, Table, listed, text

SAMPLED = 500
# A spreadsheet's errors, such as #DIV/0!, start as comments do.
COMMENT = re.compile(r"(#+(?!N/A|[A-Z/0]+[!?]$)|[>%!]+|//)\s*")


def _sample[T](items: Sequence[T]) -> Sequence[T]:
    # An odd stride, so as not to see only every other row.
    return items[:: len(items) // SAMPLED | 1]


def _is_value(cell: Cell) -> bool:
    return is_number(cell) or is_date(cell)


def _at(row: Row, column: int) -> Cell:
    return row[1][column] if column < len(row[1]) else ""


def mostly(kind: Callable[[Cell], bool], rows: Sequence[Row], column: int) -> bool:
    """Whether at least half of the cells that are not missing from a column are of this kind."""
    cells = _sample([cell for row in rows if not is_missing(cell := _at(row, column))])
    return 2 * sum(map(kind, cells)) >= len(cells) > 0


def _is_comment(row: Row) -> bool:
    return isinstance(row[1][0], str) and bool(COMMENT.match(row[1][0]))


def _typical(rows: list[Row]) -> list[Row]:
    """Some rows that hold two values. They look like comments only if all do, as with #1, #2."""
    for pool in (_sample(rows), rows[-SAMPLED:]):
        found = [row for row in pool if sum(map(_is_value, row[1])) >= 2]
        if found:
            return [row for row in found if not _is_comment(row)] or found
    return []


def _value_columns(typical: list[Row]) -> list[int]:
    """The columns of numbers or dates. Those that only a title reaches do not count."""
    widths = sorted(len(cells) for _, cells in typical) or [0]
    return [c for c in range(widths[len(widths) // 2]) if mostly(_is_value, typical, c)]


def _choose_separator(readings: list[Reading]) -> int | None:
    """The first that gives two columns of values, unless another leaves nothing but values."""
    ranks = []
    for index, (rows, _) in enumerate(readings):
        typical = _typical(rows)
        # Under the wrong separator, a title or two may still split into numbers.
        enough = len(typical) >= min(len(rows) // 2, 3)
        if enough and len(_value_columns(typical)) >= 2:
            cells = [cell for _, row in typical for cell in row if not is_missing(cell)]
            ranks.append((sum(map(_is_value, cells)) < 0.95 * len(cells), index))
    return min(ranks)[1] if ranks else None


def _first_data_row(rows: list[Row], columns: list[int], comments: set[int]) -> int:
    def holds_data(row: Row) -> bool:
        cells = [_at(row, column) for column in columns]
        return row[0] not in comments and sum(map(_is_value, cells)) >= 2

    def is_whole(row: Row) -> bool:
        return all(_is_value(_at(row, c)) or is_missing(_at(row, c)) for c in columns)

    data = [index for index, row in enumerate(rows[: 4 * SAMPLED]) if holds_data(row)]
    whole = (i for i in data if is_whole(rows[i]) and all(map(is_whole, rows[i + 1 : i + 2])))
    start = next(whole, data[0] if data else min(len(rows) - 1, 4 * SAMPLED))
    # A faulty or incomplete row must be reported, and not taken for a header.
    for index in range(start - 1, -1, -1):
        values = [_is_value(_at(rows[index], column)) for column in columns]
        under_names = index > 0 and _names_all(rows[index - 1], columns, comments)
        if rows[index][0] in comments:
            continue
        if not (values[0] or (any(values) and under_names)):
            break
        start = index
    return start


def _names_all(row: Row, columns: list[int], comments: set[int]) -> bool:
    cells = [_at(row, column) for column in columns]
    return row[0] not in comments and all(cell != "" and not _is_value(cell) for cell in cells)


def _titles(row: Row, separator: str | None) -> list[str]:
    titles = [" ".join(text(cell).split()) for cell in row[1]]
    if mark := COMMENT.match(titles[0]):
        # The % of "%Ro" is part of a name.
        titles[0] = titles[0] if mark[0] == "%" else titles[0][mark.end() :]
    if separator == " ":
        line = " ".join(titles)
        if not BRACKETED.match(line.strip()):
            return re.findall(r"(?i)deg [cfk]\b|\S+(?: [(\[][^)\]]*[)\]])?", line)
        return re.findall(r"[(\[][^)\]]*[)\]]|\S+", line)
    return titles


def _is_units(titles: list[str], columns: list[int]) -> bool:
    cells = [titles[column] for column in columns if column < len(titles) and titles[column]]
    known = [bool(BRACKETED.fullmatch(cell) or UNIT.fullmatch(cell)) for cell in cells]
    return bool(known) and (known[0] or 2 * sum(known) > len(known))


def _header(
    above: list[Row], columns: list[int], width: int, separator: str | None
) -> tuple[list[Row], list[str]]:
    """The rows above the data that name the columns, if any do, and those names."""

    def fits(row: Row) -> bool:
        titles = _titles(row, separator)
        if separator == " " or _is_comment(row):
            # A last column of notes may be empty.
            spare = [title.casefold() for title in titles[width:]] == ["notes"]
            return len(titles) == width + spare and sum(map(bool, titles)) >= 2
        return sum(map(bool, titles)) >= 2

    # Comments and rules may lie between a header and its data.
    above = [row for row in above if any(re.search(r"[^-=_*#\s]", text(c)) for c in row[1])]
    plain = [row for row in above if not _is_comment(row)]
    if plain and fits(plain[-1]):
        below = [row for row in above if row[0] > plain[-1][0] and fits(row)]
        above = plain + [row for row in below if _is_units(_titles(row, separator), columns)][:1]
    if len(above) > 1 and fits(above[-2]):
        names, units = (_titles(row, separator) for row in above[-2:])
        if _is_units(units, columns) and all(c < len(names) and names[c] for c in columns[1:]):
            units = [unit.strip("()[]-") for unit in units] + [""] * len(names)
            pairs = zip(names, units, strict=False)
            return above[-2:], [joined_title(name, f"({unit})") for name, unit in pairs]
    if above and fits(above[-1]):
        return above[-1:], _titles(above[-1], separator)
    return [], []


def _table(source: str, rows: list[Row], separator: str | None) -> Table:
    typical = _typical(rows)
    columns = _value_columns(typical)
    comments = set() if _is_comment(typical[0]) else {row[0] for row in rows if _is_comment(row)}
    start = _first_data_row(rows, columns, comments)
    width = sorted(len(cells) for _, cells in typical)[len(typical) // 2]
    heading, titles = _header(rows[:start], columns, width, separator)
    repeated = [cells for _, cells in heading]
    body = [row for row in rows[start:] if row[0] not in comments and row[1] not in repeated]

    body, _ = without_footnotes(body, separator)

    notes = [] if heading else ["No row names the columns, so they are numbered."]
    if unread := sorted({number for number, _ in rows} - {n for n, _ in [*heading, *body]}):
        notes.append(f"Rows of titles or comments were left out: {listed(unread)}.")
    table = under_header(source, [(rows[start][0], titles or [""] * width), *body], separator)
    header = [title or f"column {index}" for index, title in enumerate(table.header, 1)]
    return replace(table, header=header, notes=tuple(notes))


def read_numeric_table(path: Path, sheet: str | None = None) -> Table:
    """The table in a text file, workbook or LAS log that has two columns of numbers or dates."""
    with opening(path):
        if path.suffix.lower() == ".las":
            return read_las(path)
        sheets = read_sheets(path, sheet)
    found = {
        source: readings[index]
        for source, readings in sheets.items()
        if (index := _choose_separator(readings)) is not None
    }
    wanted = "a position (a number or an ISO date) and a value, with more such rows below"
    require_one(path, sheets, list(found), "hold", wanted)
    [(source, reading)] = found.items()
    return _table(source, *reading)
