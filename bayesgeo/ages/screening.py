"""Tells the grains of a sample from rejected analyses and reference materials."""

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from bayesgeo.ages.headers import AGE, FILLER
from bayesgeo.tables.numbers import is_missing, is_number
from bayesgeo.tables.table import Row, Table, text
from bayesgeo.tables.titles import words

REJECTED = re.compile(
    r"(?i)(?<!not )(?<!non-)(?<!non )\b(rejec|exclu[ds]|omit|discard|discordant|outlier|failed)"
    r"|\bunused|\bnot (used|accepted|included|considered|concordant)|\bfiltered out"
    r"|^disc\.?$|[>≥]\s*\d+\s*%\s*disc"
)
STANDARDS = re.compile(
    r"(?i)(?<![a-z])(standards?\b(?! (dev|err))|reference (mat|zir|stand)"
    r"|(stds?|nist|srm)(?![a-z]))"
)
# Columns of yes and no, by what their yes means.
KEEPS = {"use", "used", "accept", "accepted", "include", "included", "keep", "valid", "ok", "pass"}
KEEPS |= {"concordant", "selected", "passed", "passes"}
DROPS = {"reject", "rejected", "omit", "omitted", "exclude", "excluded", "discard", "discarded"}
DROPS |= {"discordant", "rejection", "exclusion"}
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
    r"94-35": 55.5,
    r"tan[\W_]?br[a-z]*": 2510,
    r"rak": 296,
    r"kara": 2632,
    r"ausz": 38.9,
    r"ghr": 48.1,
    r"od[\W_]?3": 33,
}
NAMED = {
    re.compile(rf"(?i)(\d+[\W_]+|std[\W_]?|z(rn?|ircon)?[\W_])?({name})(?![^\W\d_])"): age
    for name, age in REFERENCES.items()
}
TOLERANCE, MOST = 0.1, 0.7  # Of the age, and of the analyses that must have it.
LONGEST_REMARK = 300
REJECTS = "rejected analyses"
# These leave an analysis sound, or speak of sound ones too.
HARMLESS = re.compile(
    r"(?i).*\b(mean|average|mda|isochron)\b.*|[<≤]\s*\d+\s*%\s*discordant"
    r"|.*\b(samples?|unknowns?|accepted) (and|&|\+) .*"
)
UNSEEN = re.compile(r"(?i)stri[kc]|struck|crossed|itali|gr[ae]y|\bred\b|colou?r|shad|bold|highlig")
CALIBRATION = re.compile(r"(?i)calibr|standard|reference|primary|\bstd|\brm\b")


@lru_cache(maxsize=4096)
def marked(title: str) -> str | None:
    """What a title or a remark says that some analyses are, if they are not to be used."""
    title = HARMLESS.sub("", title[:LONGEST_REMARK])
    if REJECTED.search(title):
        return REJECTS
    return "analyses of standards" if STANDARDS.search(title) else None


def names_a_reference(label: str) -> bool:
    return any(pattern.fullmatch(label) for pattern in NAMED)


def reference_age(name: str) -> float | None:
    """In Ma, if a reference zircon has such a name."""
    return next((age for pattern, age in NAMED.items() if pattern.match(name)), None)


def are_of_age(ages: np.ndarray, age: float) -> bool:
    return bool(np.sum(np.abs(ages / age - 1) < TOLERANCE) > MOST * np.isfinite(ages).sum())


def _verdicts(title: str, cells: set[str]) -> dict[str, bool] | None:
    """Whether each cell of a column of flags drops its row; None for any other column."""
    named = set(words(title)) - FILLER - {"analysis", "grain"}
    keeps, drops = bool(named & KEEPS), bool(named & DROPS)
    measures = any(is_number(cell) and cell not in YES | NO for cell in cells)
    if not (keeps or drops or (named and named <= UNSURE)) or named & (AGE | {"mean", "mda"}):
        return None
    if drops and named & {"reason", "why", "criterion", "criteria"}:
        return {cell: bool(cell) for cell in cells}
    if measures and not named <= KEEPS | UNSURE | DROPS - {"discordant"}:
        return None
    verdicts = dict.fromkeys(GOOD, False) | dict.fromkeys(BAD, True)
    if keeps and drops:
        verdicts |= {"a": False, "r": True}
    elif (keeps or drops) and not (named & {"not", "non"} or re.search("[<≤]", title)):
        verdicts |= dict.fromkeys(YES, drops) | dict.fromkeys(NO, keeps)
    verdicts |= {cell: True for cell in cells if marked(cell)}
    # An empty cell is the opposite of whatever the others all say.
    if len(said := {verdicts.get(cell) for cell in cells if cell}) < 2:
        verdicts[""] = said == {False}
    return verdicts


def _flagged(table: Table, rows: list[Row], column: int) -> Iterator[tuple[int, str]]:
    title = table.header[column]
    cells = {n: "" if is_missing(row[column]) else text(row[column]).casefold() for n, row in rows}
    if (verdicts := _verdicts(title, distinct := set(cells.values()))) is None:
        remarks = {
            cell: found for cell in distinct if not is_number(cell) and (found := marked(cell))
        }
        for number, cell in cells.items() if remarks else ():
            if cell in remarks and (remarks[cell] == REJECTS or not CALIBRATION.search(title)):
                yield number, f"marked as {remarks[cell]}"
        return
    for number, cell in cells.items():
        if cell not in verdicts and len(distinct) > 1:
            raise table.error(
                f"cannot tell whether {cell!r} keeps or rejects the analysis. Write 'accepted' or "
                "'rejected', or rename the column.",
                number,
                column,
            )
        if verdicts.get(cell):
            yield number, f"rejected in column {title!r}"


def screen(table: Table, rows: list[Row], left_out: dict[int, str]) -> None:
    """``left_out`` gains those ``rows`` that a flag, a remark or a footnote rejects, and why."""
    found = dict(
        pair for column in range(len(table.header)) for pair in _flagged(table, rows, column)
    )
    for number, remark in table.remarks:
        if marked(remark) != REJECTS:
            continue
        if sign := re.match(r"[*†‡§#]+", remark):
            bearing = re.compile(
                rf"(?<![*†‡§#]){re.escape(sign[0])}$|^{re.escape(sign[0])}(?![*†‡§#])"
            )
            signed = (
                n for n, row in rows if any(isinstance(c, str) and bearing.search(c) for c in row)
            )
            found |= dict.fromkeys(signed, f"rejected by the note in row {number}")
        elif UNSEEN.search(remark) and not found:
            raise table.error(
                "it says that rejected analyses are shown by their formatting, which cannot be "
                "read. Mark them in a column named 'rejected', or delete them and this row.",
                number,
            )
    left_out |= found
