"""Which sample each row of a table belongs to: by a column, by headings, or by its label."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from bayesgeo.ages.columns import Columns
from bayesgeo.ages.options import FEWEST_GRAINS
from bayesgeo.ages.screening import REJECTS, marked, names_a_reference
from bayesgeo.tables.numbers import is_missing, is_number
from bayesgeo.tables.table import Row, Table, text

# The end of a label that counts the grains, as in "AB-1 spot 12r (core)".
COUNTER = re.compile(
    r"(?i)([\W_]+(spot|grain|zircon|zr?n?))?[\W_]*\d+([\W_]?[a-z]{1,4})?(\s*\([^()]*\))?\W*$"
)
RUN_NUMBER = re.compile(r"^\d+[\s_-]+")
SAMPLE_HEADING = re.compile(r"(?i)sample\b[\s:]*([^\s(][^(]*?)\s*(\(.*)?")
KEPT_HEADING = re.compile(r"(?i)(accepted|concordant|unknowns?)\b|[<≤].*discord")
CONTINUED = re.compile(r"(?i)\bcont(inued|'?d|\.)")
LONGEST_LABEL, WIDEST_HEADING = 200, 4


def _plain(row: Row, column: int) -> str:
    return " ".join(text(row[1][column]).split())


def _shape(label: str) -> str:
    return re.sub(r"\d+", "#", label)


def stem(label: str) -> str:
    """A label without the number that counts it. That of R33 or 91500 is part of its name."""
    return label if names_a_reference(label) else COUNTER.sub("", label[:LONGEST_LABEL], count=1)


def _own_name(row: Row, columns: Columns) -> str:
    if columns.sample is not None:
        return _plain(row, columns.sample)
    return "" if columns.grain is None else stem(_plain(row, columns.grain))


def _heading(row: Row, columns: Columns) -> str:
    """The first words of a row that has few, and no age."""
    cells = [cell for cell in row[1] if cell != ""]
    dated = [row[1][index] for index in columns.dated]
    if is_missing(cells[0]) or len(cells) > WIDEST_HEADING or any(map(is_number, dated)):
        return ""
    return text(cells[0]) if len(cells) == 1 or not any(dated) else ""


def settled(table: Table, columns: Columns) -> Columns:
    """A column of samples in which few names recur holds the labels of grains."""
    if columns.sample is None:
        return columns
    names = [_plain(row, columns.sample) for row in table.rows if not _heading(row, columns)]
    if not any(names):
        return columns._replace(sample=None)
    runs = sum(first == second or not second for first, second in pairwise(names))
    if 3 * runs >= len(names) - 1 or _gathered(names):
        return columns
    numbers = all(map(is_number, names)) and columns.grain is not None
    return columns._replace(sample=None, grain=columns.grain if numbers else columns.sample)


def under_headings(table: Table, columns: Columns, left_out: dict[int, str]) -> dict[int, str]:
    """The sample that a heading within the table gives each row of data, or else ``""``.

    A row that holds only a label like the others is a grain with no age, and not a heading.
    """
    headings = {row[0]: _heading(row, columns) for row in table.rows}
    data = [row for row in table.rows if not headings[row[0]]]
    labelled = [index for index in (columns.grain, columns.sample) if index is not None]
    shapes = {_shape(_plain(row, index)) for row in data for index in labelled}
    by_word = any(map(SAMPLE_HEADING.fullmatch, headings.values()))
    names, used, stems = dict[int, str](), set[str](), set[str]()
    name, reason, begun = "", "", False
    for row in table.rows:
        number, heading = row[0], headings[row[0]]
        named = SAMPLE_HEADING.fullmatch(heading)
        if (
            not heading
            or not data
            or number > data[-1][0]
            or (_shape(heading) in shapes and not named)
        ):
            own = _own_name(row, columns)
            # The rejects of one sample may run straight into the next sample.
            if reason.startswith(REJECTS) and begun and own not in stems:
                reason = ""
            names[number], begun = name, not reason or own in stems
            used.add(name)
            if reason:
                left_out[number] = reason
            else:
                stems.add(own)
        elif CONTINUED.search(heading):
            continue
        elif found := marked(re.sub(r"\(\D*\d.*", "", heading) if named else heading):
            reason, begun = f"{found} under {heading!r}", False
        elif KEPT_HEADING.match(heading) or columns.sample is not None:
            reason = reason if heading in stems else ""
        elif (new := named[1] if named else heading) in used:
            if not reason and new != name:
                raise table.error(
                    f"the heading {new!r} recurs. Name the samples in a column.", number
                )
        elif named or not (name or names) or not (by_word or (name and name not in used)):
            if names and not name:
                names = dict.fromkeys(names, _title(table, heading, number))
            name, reason = new, ""
    return names


def _title(table: Table, heading: str, number: int) -> str:
    """The first sample's heading, which may lie above the header."""
    cells = [text(cell) for cell in table.above[-1][1] if cell != ""] if table.above else []
    if len(cells) != 1:
        raise table.error(
            f"{heading!r} may begin another sample, but the rows above it have no such heading. "
            "Give them one, or delete this row.",
            number,
        )
    return named[1] if (named := SAMPLE_HEADING.fullmatch(cells[0])) else cells[0]


def _gathered(names: list[str]) -> set[str]:
    """The names that many grains have, if most grains have one."""
    large = {own for own, size in Counter(names).items() if size >= FEWEST_GRAINS}
    return large if 2 * sum(own in large for own in names) > len(names) else set()


def _home(prefix: str, samples: set[str]) -> str:
    """The sample whose name a stray label begins with, if there is one."""
    beginnings = [prefix[: gap.start()] for gap in re.finditer(r"[\W_]", prefix)]
    return next((own for own in reversed(beginnings) if own in samples), prefix)


def _prefixes(labels: list[str]) -> list[str]:
    """What is left of the labels without their counters, if that gathers them into samples."""
    ways: list[Callable[[str], str]] = [
        stem,
        lambda label: RUN_NUMBER.sub("", label),
        lambda label: stem(stem(label)),
        lambda label: stem(RUN_NUMBER.sub("", label)),
    ]
    for way in ways:
        if large := _gathered(prefixes := list(map(way, labels))):
            return [own if own in large else _home(own, large) for own in prefixes]
    return [""] * len(labels)


def from_columns(table: Table, rows: list[Row], columns: Columns) -> list[str]:
    """Each row's sample, or else ``""``."""
    if columns.sample is None:
        return _prefixes(
            ["" if columns.grain is None else _plain(row, columns.grain) for row in rows]
        )
    names = [_plain(row, columns.sample) for row in rows]
    given = [name for name in names if name]
    merged = len(set(given)) == len(given)  # Merged cells name a sample on its first row only.
    for index, name in enumerate(names):
        if not (name or (merged and index)):
            message = "the sample has no name. Fill it in on every row."
            raise table.error(message, rows[index][0], columns.sample)
        names[index] = name or names[index - 1]
    return names
