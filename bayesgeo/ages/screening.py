"""Tells the grains of a sample from rejected analyses and reference materials."""

import re
from collections.abc import Callable
from functools import lru_cache

from bayesgeo.ages.headers import FILLER, words
from bayesgeo.tables.numbers import is_missing, is_number
from bayesgeo.tables.table import Row, Table, text

REJECTED = re.compile(
    r"(?i)(?<!not )(?<!non-)(?<!non )\b(rejec|exclu[ds]|omit|discard|discordant|outlier|failed)"
    r"|\bunused|\bnot (used|accepted|included|considered|concordant)|\bfiltered out"
)
STANDARDS = re.compile(
    r"(?i)(?<![a-z])(standards?\b(?! (dev|err))|reference (mat|zir|stand)"
    r"|(stds?|nist|srm)(?![a-z]))"
)
# Columns of yes and no, by what their yes means.
KEEPS = {"use", "used", "accept", "accepted", "include", "included", "keep", "valid", "ok", "pass"}
KEEPS |= {"concordant", "selected"}
DROPS = {"reject", "rejected", "omit", "omitted", "exclude", "excluded", "discard", "discarded"}
DROPS |= {"discordant"}
UNSURE = {"status", "flag", "filter", "qc", "quality"}
YES = {"y", "yes", "true", "t", "1", "x", "✓", "✔", "*"}
NO = {"n", "no", "false", "f", "0"}
GOOD = KEEPS | {"good", "passed", "kept", "unknown"}
BAD = {"bad", "fail", "poor"}

# Reference zircons and their ages in Ma, roughly. A sample may bear such a name by chance, but
# will not have the age too.
REFERENCES = {
    r"pl(e[sš]\w*|[sve])?": 337,
    r"z?91500": 1064,
    r"gj": 603,
    r"tem(ora)?": 417,
    r"fc|as[\W_]?(3|57)": 1099,
    r"r[\W_]?33": 419,
    r"sl[a-z]{0,2}|sri[\W_]?lanka|bb|m[\W_]?257|br[\W_]?266|peixe": 562,
    r"m(ud)?[\W_]?t(ank)?": 732,
    r"ogc?": 3465,
    r"fct|fish[\W_]?canyon": 28.4,
    r"q(ing)?hu?": 159.5,
    r"penglai": 4.4,
    r"od[\W_]?3": 33,
}
NAMED = {re.compile(rf"(?i)(z[\W_])?({name})(?![^\W\d_])"): age for name, age in REFERENCES.items()}
TOLERANCE = 0.1


@lru_cache(maxsize=4096)
def marked(title: str) -> str | None:
    """What a title or a remark says that some analyses are, if they are not to be used."""
    if REJECTED.search(title):
        return "rejected analyses"
    return "analyses of standards" if STANDARDS.search(title) else None


def names_a_reference(label: str) -> bool:
    return any(pattern.fullmatch(label) for pattern in NAMED)


def is_reference(name: str, age: Callable[[], float]) -> bool:
    """Whether grains of this name, and of this median ``age`` in Ma, are a reference material."""
    known = (own for pattern, own in NAMED.items() if pattern.match(name))
    return any(abs(age() / own - 1) < TOLERANCE for own in known)


def _dropped(table: Table, column: int) -> list[bool] | None:
    """Whether a column of flags drops each row; None for any other column."""
    title = set(words(table.header[column])) - FILLER - {"y", "n", "yes", "is", "analysis", "grain"}
    keeps, drops = (bool(title & own) and title <= own | UNSURE for own in (KEEPS, DROPS))
    if not (keeps or drops or (title and title <= UNSURE)):
        return None
    cells = [
        "" if is_missing(row[column]) else text(row[column]).casefold() for _, row in table.rows
    ]
    verdicts = dict.fromkeys(GOOD, False) | dict.fromkeys(BAD, True)
    if keeps or drops:
        verdicts |= dict.fromkeys(YES, drops) | dict.fromkeys(NO, keeps)
    verdicts |= {cell: True for cell in set(cells) if marked(cell)}
    # An empty cell is the opposite of whatever the others all say.
    if len(said := {verdicts.get(cell) for cell in cells if cell}) < 2:
        verdicts[""] = said == {False}
    for (number, _), cell in zip(table.rows, cells, strict=True):
        if cell not in verdicts and len(set(cells)) > 1:
            raise table.error(
                f"cannot tell whether {cell!r} keeps or rejects the analysis. Write 'accepted' or "
                "'rejected', or rename the column.",
                number,
                column,
            )
    return [verdicts.get(cell, False) for cell in cells]


def screen(table: Table, rows: list[Row], left_out: dict[int, str]) -> None:
    """``left_out`` gains those ``rows`` that a flag or a remark rejects, with the reason."""
    own = Table(table.source, table.header, rows, table.separator)
    for column, title in enumerate(table.header):
        if (dropped := _dropped(own, column)) is not None:
            reason = f"rejected in column {title!r}"
            left_out |= {n: reason for (n, _), drop in zip(rows, dropped, strict=True) if drop}
    for number, row in rows:
        remarks = (marked(cell) for cell in row if isinstance(cell, str) and not is_number(cell))
        if reason_given := next(filter(None, remarks), None):
            left_out.setdefault(number, f"marked as {reason_given}")
