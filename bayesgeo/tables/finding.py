"""Finds the table among a file's cells: its titles, a header of one row or two, and footnotes."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import starmap, zip_longest
from pathlib import Path
from typing import NamedTuple

from bayesgeo.tables.files import opening, read_sheets, require_room
from bayesgeo.tables.numbers import is_missing, is_number
from bayesgeo.tables.table import Cell, InputError, Reading, Row, Table, listed, text

HEADER_WITHIN = 100
NOTE = re.compile(r"(?i)[*†‡§¶#¹²³]|\(?[a-z0-9][.)] |(foot)?notes?\b|sources?\b")
BRACKETED = re.compile(r"[(\[].*[)\]]")
UNIT = re.compile(
    r"[mckuμµn]?m|ft|feet|met(er|re)s|microns?|mbsf|masl|m?s|sec|min|h|d|days|[kmg]a|[km]?yrs?|years"
    r"|(cal )?(\w+ )?bp|g?api|ohm.?m|mv|pp[mb]|phi|φ|(wt ?)?%|‰|°\w?|deg ?\w?|degrees|-|units?"
    r"|\w{1,4}/\w{1,3}",
    re.IGNORECASE,
)

IsHeader = Callable[[list[str]], bool]


class Header(NamedTuple):
    """A header of ``height`` rows from ``rows[index]``. The least is the likeliest."""

    leads_no_numbers: bool  # A title may pass for a header, but it is not followed by a number.
    reading: int
    first: int
    height: int
    titles: list[str]


def _is_footnote(row: Row, separator: str | None) -> bool:
    cells = [cell for cell in row[1] if cell != ""]
    line = " ".join(map(text, cells))
    marked = bool(NOTE.match(line))
    if separator == " " or len(cells) > 1:  # Its separators may be a sentence's own.
        marked &= 2 * sum(map(is_number, cells)) < len(cells)
    wordy = sum(word.isalpha() for word in line.split()) >= 3
    return (marked and separator == " ") or ((marked or wordy) and not any(map(is_number, cells)))


def without_footnotes(rows: list[Row], separator: str | None) -> tuple[list[Row], list[Row]]:
    """The rows of data, and the text that follows them."""
    end = len(rows)
    while end > 1 and _is_footnote(rows[end - 1], separator):
        end -= 1
    return rows[:end], rows[end:]


def under_header(source: str, rows: list[Row], separator: str | None) -> Table:
    """The table whose header is the first of ``rows``."""
    header = [text(cell) for cell in rows[0][1]]
    table = Table(source, header, [], separator)
    require_room(source, len(rows), len(header))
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


def read_table(path: Path, is_header: IsHeader, wanted: str, sheet: str | None = None) -> Table:
    """The table under the header that ``is_header`` accepts, which names the ``wanted`` columns."""
    sheets, found = _headed(path, is_header, sheet)
    require_one(path, sheets, list(found), "name", wanted)
    [(source, header)] = found.items()
    return _table(source, sheets[source], header)


def read_tables(
    path: Path, is_header: IsHeader, wanted: str, sheet: str | None = None
) -> list[Table]:
    """As ``read_table``, but from every sheet that has one. The first notes those that have not."""
    sheets, found = _headed(path, is_header, sheet)
    require_one(path, sheets, list(found)[:1], "name", wanted)
    first, *rest = (_table(source, sheets[source], header) for source, header in found.items())
    skipped = (source for source in sheets if source not in found and sheets[source][0][0])
    notes = *first.notes, *(f"Nothing was read from {source}." for source in skipped)
    return [replace(first, notes=notes), *rest]


def _table(source: str, readings: list[Reading], header: Header) -> Table:
    rows, separator = readings[header.reading]
    above, heading = rows[: header.first], rows[header.first : header.first + header.height]
    repeated = [cells for _, cells in heading]
    body = [row for row in rows[header.first + header.height :] if row[1] not in repeated]
    body = [row for row in body if any(cell not in ("", "-", "–") for cell in row[1])]
    body, footnotes = without_footnotes(body, separator)
    table = under_header(source, [(heading[0][0], header.titles), *body], separator)
    numbers = listed([number for number, _ in footnotes])
    notes = [f"Footnotes of {source} were left out, in rows {numbers}."] * bool(footnotes)
    if any(sum(map(is_number, cells)) > 1 for _, cells in above):
        notes.append(
            f"The numbers above the header, in row {heading[0][0]}, were not read as data."
        )
    return replace(table, notes=tuple(notes), above=above, footnotes=footnotes)


def joined_title(name: str, rest: str) -> str:
    """Two rows of a title as one. A dash stands for no unit, and a unit is not said twice."""
    unit = rest.strip("()[]")
    if is_missing(unit) or re.search(rf"(?i)[\s_(\[]{re.escape(unit)}[)\]]?$", name):
        return name
    return f"{name} ({unit})" if name and UNIT.fullmatch(unit) else f"{name} {rest}".strip()


def _continues(rows: list[Row], index: int) -> bool:
    """Whether the next row is more of a header: it has words where the one after has numbers."""
    if index + 2 >= len(rows) or any(map(is_number, lower := rows[index + 1][1])):
        return False
    pairs = zip_longest(lower, _following(rows, index + 1), fillvalue="")
    over = [text(word) for word, value in pairs if is_number(value)]
    filled = [word for word in over if not is_missing(word)]
    # Fewer words, unless they are units, head the rows under them.
    units = any(BRACKETED.fullmatch(word) or UNIT.fullmatch(word) for word in filled)
    return units or 2 * len(filled) > len(over)


def _headers(reading: int, rows: list[Row], is_header: IsHeader) -> Iterator[Header]:
    titles = [[text(cell) for cell in row] for _, row in rows[: HEADER_WITHIN + 1]]
    passes = [is_header(own) for own in titles]
    for index, own in enumerate(titles[:HEADER_WITHIN]):
        joined = []
        # A row that is a header by itself joins only a fuller one.
        fuller = passes[index] and own.count("") < titles[min(index + 1, len(titles) - 1)].count("")
        if _continues(rows, index) and (fuller or not passes[index + 1]):
            joined = list(starmap(joined_title, zip_longest(own, titles[index + 1], fillvalue="")))
        if joined and is_header(joined):
            yield Header(not _leads_numbers(rows, index + 1), reading, index, 2, joined)
        elif passes[index]:
            yield Header(not _leads_numbers(rows, index), reading, index, 1, own)


def _likeliest(headers: list[Header]) -> Header:
    """The first, unless it heads a summary above a table that is over twice as wide."""
    first = min(headers)
    wider = (
        h
        for h in headers
        if h[:2] == first[:2] and sum(map(bool, h.titles)) > 2 * sum(map(bool, first.titles))
    )
    best = next(wider, first)
    return next(h for h in headers if (h.reading, h.titles) == (best.reading, best.titles))


def _headed(
    path: Path, is_header: IsHeader, sheet: str | None
) -> tuple[dict[str, list[Reading]], dict[str, Header]]:
    """The sheets, and the headers of those that have one."""
    with opening(path):
        sheets = read_sheets(path, sheet)
    found = {
        source: [h for n, (rows, _) in enumerate(readings) for h in _headers(n, rows, is_header)]
        for source, readings in sheets.items()
    }
    return sheets, {source: _likeliest(headers) for source, headers in found.items() if headers}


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


def _following(rows: list[Row], index: int) -> Sequence[Cell]:
    """The next row that is not a heading of one cell, unless the table has but one column."""
    later = (cells for _, cells in rows[index + 1 : index + 5])
    least = min(2, len(rows[index][1]))
    return next((cells for cells in later if sum(cell != "" for cell in cells) >= least), ())


def _leads_numbers(rows: list[Row], index: int) -> bool:
    numeric = (text(cell)[:1].isdigit() for cell in _following(rows, index))
    return sum(numeric) >= min(2, len(rows[index][1]))
