"""Cuts a file into plain tables of grains: its sheets, its blocks and its pairs of columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from bayesgeo.ages import headers
from bayesgeo.ages.columns import Columns, Pair, error_of, find_columns
from bayesgeo.ages.headers import has
from bayesgeo.ages.options import Reading
from bayesgeo.ages.screening import marked
from bayesgeo.tables.finding import read_table, read_tables
from bayesgeo.tables.numbers import is_number
from bayesgeo.tables.numeric import mostly
from bayesgeo.tables.table import InputError, Row, Table, listed, place, same, text
from bayesgeo.tables.titles import words

PLUS_OR_MINUS = re.compile(r"±|\+/?-")
NOT_A_SAMPLE = {"ppm", "ppb", "ratio", "cps", "depth"}


class Part(NamedTuple):
    """``name`` is what the layout calls its grains, if anything."""

    name: str
    table: Table
    columns: Columns


def _narrowed(table: Table, columns: Sequence[int]) -> Table:
    def cut(rows: Sequence[Row]) -> list[Row]:
        cells = ((n, [row[i] if i < len(row) else "" for i in columns]) for n, row in rows)
        return [(number, row) for number, row in cells if any(cell != "" for cell in row)]

    return replace(table, header=[table.header[i] for i in columns], rows=cut(table.rows))


def _pairs(titles: list[str]) -> list[tuple[int, int]]:
    """The columns of each sample, if the header holds nothing but names with errors after them."""
    filled = [index for index, title in enumerate(titles) if title]
    pairs = list(zip(filled[::2], filled[1::2], strict=False))
    for first, second in pairs:
        name, own = titles[first], set(words(titles[first])) | headers.NEUTRAL
        if not (headers.is_error(titles[second]) and set(words(titles[second])) <= own):
            return []
        if headers.is_bare_error(name) or headers.system(name) or has(name, NOT_A_SAMPLE):
            return []
    dated = {headers.is_age(titles[first]) for first, _ in pairs}
    plain = dated == {True} and (len(pairs) == 1 or any(has(t, headers.PREFERRED) for t in titles))
    return pairs if len(filled) % 2 == 0 and len(dated) == 1 and not plain else []


def _is_joint(title: str) -> bool:
    return has(title, headers.AGE) and "±" in words(title)


def _is_header(reading: Reading, titles: list[str]) -> bool:
    def named(name: str | None, found: bool) -> bool:
        return any(same(title, name) for title in titles) if name and not place(name) else found

    dated = any(headers.is_age(t) or headers.system(t) or _is_joint(t) for t in titles)
    errors = any(map(headers.is_error, titles))
    if place(reading.age_column or "") and place(reading.error_column or ""):
        return sum(title != "" and not is_number(title) for title in titles) >= 2
    ages = named(reading.age_column, dated or bool(reading.age_column) or bool(_pairs(titles)))
    return ages and named(reading.error_column, errors)


def _is_sure_header(reading: Reading, titles: list[str]) -> bool:
    """A laboratory's settings speak of ages and errors too, but give no age an error of its own."""
    if not _is_header(reading, titles):
        return False
    dated = (i for i, title in enumerate(titles) if headers.is_age(title) or headers.system(title))
    told = reading.age_column or reading.error_column or _pairs(titles)
    return (
        bool(told)
        or any(map(_is_joint, titles))
        or any(error_of(titles, i) is not None for i in dated)
    )


def _split(table: Table) -> Table:
    """With the columns of cells such as ``550 ± 5`` made two, and those of ``±`` alone removed."""
    for index in reversed(range(len(table.header))):
        title = table.header[index]
        if mostly(lambda cell: bool(PLUS_OR_MINUS.fullmatch(text(cell))), table.rows, index):
            table = _narrowed(table, [i for i in range(len(table.header)) if i != index])
        elif headers.is_error(title) and mostly(lambda c: text(c)[:1] == "±", table.rows, index):
            rows: list[Row] = [
                (n, [*r[:index], text(r[index]).lstrip("± "), *r[index + 1 :]])
                for n, r in table.rows
            ]
            table = replace(table, rows=rows)
        elif _is_joint(title) and mostly(lambda c: "±" in words(text(c)), table.rows, index):
            name = f"{PLUS_OR_MINUS.split(title)[0]}{headers.unit(title) or ''}".strip()
            rows = []
            for number, row in table.rows:
                halves = [half.strip() for half in PLUS_OR_MINUS.split(text(row[index]), 1)]
                rows.append((number, [*row[:index], *[*halves, ""][:2], *row[index + 1 :]]))
            header = [*table.header[:index], name, *table.header[index:]]
            table = replace(table, header=header, rows=rows)
    return table


def _qualified(table: Table) -> Table:
    """With a title such as ``206Pb/238U`` or ``Best`` joined to the plain ``Age`` under it."""
    header, over = list(table.header), ""
    cells = [text(cell) for cell in table.above[-1][1]] if table.above else []
    cells += [""] * len(header)
    for index, title in enumerate(header):
        if (
            words(cells[index])
            and set(words(cells[index])) <= headers.NEUTRAL - headers.AGE
            and headers.is_error(title)
        ):
            header[index] = f"{title} ({cells[index]})"
    for index, title in enumerate(header if sum(map(bool, cells)) > 1 else ()):
        over = cells[index] or over
        qualifies = headers.system(over) or has(over, {"best", "preferred"})
        if qualifies and headers.is_age(title) and not headers.system(title):
            header[index] = f"{over} {title}"
    return replace(table, header=header)


def _blocks(table: Table, reading: Reading) -> list[tuple[str, Table]]:
    """Tables that lie side by side, each with the title above it."""
    header = table.header
    starts = [i for i, title in enumerate(header) if same(title, next(filter(None, header)))]
    spans = [range(*ends) for ends in pairwise([*starts, len(header)])]
    whole = all(_is_header(reading, [header[i] for i in span]) for span in spans)
    if len(spans) == 1 or not whole or place(reading.age_column or ""):
        return [("", table)]
    rows = (
        [
            next((text(cell) for cell in row[span.start : span.stop] if cell != ""), "")
            for span in spans
        ]
        for _, row in reversed(table.above)
    )
    if not (titles := next((own for own in rows if all(own) and len(set(own)) == len(own)), None)):
        if headers.system(header[starts[0]]):  # A ratio and its age may have one title.
            return [("", table)]
        raise table.error(
            f"{len(spans)} tables lie side by side, and nothing says what each is. Put a title "
            f"above each, or choose one column of ages by its place, as in --age-column '#2'."
        )
    return [(title, _narrowed(table, span)) for title, span in zip(titles, spans, strict=True)]


def _sample_name(title: str) -> str:
    """From a title such as ``AB-1 age (Ma)``."""
    plain = re.sub(r"(?i)[\s_,]*((?<![a-z])(ages?|dates?)\b)?[\s_]*([(\[][kmg]a[)\]])?$", "", title)
    return plain or title


def _parts(table: Table, reading: Reading, notes: list[str]) -> Iterator[Part]:
    kept = []
    for title, block in _blocks(_split(_qualified(table)), reading):
        if reason := marked(title):
            notes.append(f"Left out: the {len(block.rows):,} {reason} under {title!r}.")
        else:
            kept.append((title, block))
    for title, block in kept:
        pairs = [] if reading.age_column or reading.error_column else _pairs(block.header)
        for pair in pairs:
            name = _sample_name(block.header[pair[0]])
            yield Part(name, _narrowed(block, pair), Columns(Pair(0, 1), {}))
        if not pairs:
            yield Part(title * (len(kept) > 1), block, find_columns(block, reading))


def _any_names(titles: list[str]) -> bool:
    return any(titles) and not any(is_number(t) and not t.isdigit() for t in titles)


def _from_two_files(
    path: Path, errors: Path, sheet: str | None, notes: list[str]
) -> Iterator[Part]:
    """Each file has a column for each sample, and their cells match by place."""
    ages, other = (read_table(own, _any_names, "the samples", sheet) for own in (path, errors))
    names = [sorted(t.casefold() for t in table.header if t) for table in (ages, other)]
    if names[0] != names[1] or len(ages.rows) != len(other.rows):
        raise InputError(
            f"{path} and {errors} must have the same columns and rows. They have "
            f"{len(ages.rows):,} rows of {listed(ages.header)}, and {len(other.rows):,} of "
            f"{listed(other.header)}."
        )
    for index, name in enumerate(ages.header):
        if not name:
            continue
        column = other.column(name)
        pairs = zip(ages.rows, other.rows, strict=True)
        rows: list[Row] = [(n, [a[index], e[column]]) for (n, a), (_, e) in pairs]
        if all(age == error for _, (age, error) in rows):
            notes.append(f"Left out: column {name!r}, which is the same in both files.")
            continue
        header, source = [name, f"{errors.name}: {name}"], f"{ages.source} and {other.source}"
        table = replace(
            ages, source=source, header=header, rows=rows, above=[*ages.above, *other.above]
        )
        yield Part(_sample_name(name), _narrowed(table, [0, 1]), Columns(Pair(0, 1), {}))


def _lone_column(path: Path, sheet: str | None) -> Part | None:
    """Values with no errors, if the file holds nothing else."""
    try:
        table = read_table(path, _any_names, "a column", sheet)
    except InputError:
        return None
    lone = len(table.header) == 1 and not is_number(table.header[0])
    return (
        Part("", table, Columns(Pair(0, None), {}))
        if lone and mostly(is_number, table.rows, 0)
        else None
    )


def parts(path: Path, reading: Reading, notes: list[str]) -> list[Part]:
    """``notes`` gains what was left out of the whole file."""
    if reading.errors:
        return list(_from_two_files(path, reading.errors, reading.sheet, notes))
    wanted = (
        f"the ages ({reading.age_column or 'age'!r}) and their errors "
        f"({reading.error_column or 'error'!r}); --age-column and --error-column take other names, "
        "and --errors a second file"
    )
    try:
        tables = read_tables(path, partial(_is_sure_header, reading), wanted, reading.sheet)
    except InputError:
        if not reading.error_column and (lone := _lone_column(path, reading.sheet)):
            return [lone]
        tables = read_tables(path, partial(_is_header, reading), wanted, reading.sheet)
    kept = []
    for table in tables:
        notes += table.notes
        if len(tables) > 1 and (reason := marked(table.sheet)):
            notes.append(f"Left out: the {len(table.rows):,} {reason} of sheet {table.sheet!r}.")
        else:
            kept.append(table)
    return [
        part._replace(name=part.name or table.sheet * (len(kept) > 1))
        for table in kept
        for part in _parts(table, reading, notes)
    ]
