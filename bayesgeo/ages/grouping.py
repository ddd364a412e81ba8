"""Which sample each row of a table belongs to: by a column, by headings, or by its label."""

import re
from collections import Counter

from bayesgeo.ages.columns import Columns
from bayesgeo.ages.options import FEWEST_GRAINS
from bayesgeo.ages.screening import marked, names_a_reference
from bayesgeo.tables.numbers import is_missing, is_number
from bayesgeo.tables.table import Row, Table, text

# The end of a label that counts the grains, as in "AB-1 spot 12r".
COUNTER = re.compile(r"(?i)([\W_]+(spot|grain|zircon|zr?n?))?[\W_]*\d+([\W_]?[a-z]{1,4})?\W*$")
SAMPLE_HEADING = re.compile(r"(?i)sample\b[\s:]*(\S.*)")
KEPT_HEADING = re.compile(r"(?i)(accepted|concordant|unknowns?)\b")
LONGEST_LABEL = 200


def _shape(label: str) -> str:
    return re.sub(r"\d+", "#", label)


def _heading(row: Row) -> str:
    cells = [cell for cell in row[1] if cell != ""]
    lone = len(cells) == 1 and not is_number(cells[0]) and not is_missing(cells[0])
    return text(cells[0]) if lone else ""


def under_headings(table: Table, columns: Columns, left_out: dict[int, str]) -> dict[int, str]:
    """The sample that a heading within the table gives each row of data, or else ``""``.

    A row that holds only a label like the others is a grain with no age, and not a heading.
    """
    labels = [index for index in (columns.grain, columns.sample) if index is not None]
    shapes = {_shape(text(row[1][i])) for row in table.rows if not _heading(row) for i in labels}
    last = max((row[0] for row in table.rows if not _heading(row)), default=0)
    title = _heading(table.above[-1]) if table.above else ""
    name, reason, names = "", None, dict[int, str]()
    for row in table.rows:
        number, heading = row[0], _heading(row)
        named = SAMPLE_HEADING.fullmatch(heading)
        if not heading or number > last or (_shape(heading) in shapes and not named):
            names[number] = name
            left_out |= {number: reason} if reason else {}
        elif found := marked(heading):
            reason = f"{found} under {heading!r}"
        elif KEPT_HEADING.match(heading) or columns.sample is not None:
            reason = None
        else:
            if names and not name:
                if not title:
                    raise table.error(
                        f"{heading!r} may begin another sample, but the rows above it have no such "
                        "heading. Give them one, or delete this row.",
                        number,
                    )
                first = SAMPLE_HEADING.fullmatch(title)
                names = dict.fromkeys(names, first[1] if first else title)
            name, reason = named[1] if named else heading, None
    return names


def stem(label: str) -> str:
    """A label without the number that counts it. That of R33 or 91500 is part of its name."""
    return label if names_a_reference(label) else COUNTER.sub("", label[:LONGEST_LABEL], count=1)


def _home(prefix: str, samples: set[str]) -> str:
    """The sample whose name a stray label begins with, if there is one."""
    beginnings = [prefix[: gap.start()] for gap in re.finditer(r"[\W_]", prefix)]
    return next((own for own in reversed(beginnings) if own in samples), prefix)


def _prefixes(labels: list[str]) -> list[str] | None:
    """What the labels begin with, if that gathers most of them into samples."""
    prefixes = labels
    for _ in range(2):
        prefixes = [stem(own) for own in prefixes]
        large = {own for own, size in Counter(prefixes).items() if size >= FEWEST_GRAINS}
        if 2 * sum(own in large for own in prefixes) > len(labels):
            return [own if own in large else _home(own, large) for own in prefixes]
    return None


def from_columns(table: Table, rows: list[Row], columns: Columns) -> tuple[list[str], bool]:
    """Each row's sample, or else ``""``, and whether that is the beginning of its label."""

    def cells(column: int) -> list[str]:
        return [" ".join(text(row[column]).split()) for _, row in rows]

    labels = None if columns.grain is None else cells(columns.grain)
    if columns.sample is not None:
        names = cells(columns.sample)
        given = [name for name in names if name]
        if len(set(given)) < len(given) or "" in names or len(names) == 1:
            # Merged cells name a sample on its first row only.
            merged = len(set(given)) == len(given)
            for index, name in enumerate(names):
                if not (name or (merged and index)):
                    message = "the sample has no name. Fill it in on every row."
                    raise table.error(message, rows[index][0], columns.sample)
                names[index] = name or names[index - 1]
            return names, False
        labels = names
    return (labels and _prefixes(labels)) or [""] * len(rows), True
