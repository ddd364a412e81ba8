"""What the header of a table of grain ages says: which column is which, in what unit."""

import re
import unicodedata
from itertools import pairwise
from typing import NamedTuple

from bayesgeo.tables.table import Table, listed

YEARS = {"ka": 1e3, "Ma": 1e6, "Ga": 1e9}
UNITS = {word: unit for unit in YEARS for word in (unit.lower(), f"{unit[0].lower()}yr")}
AGE = {"age", "ages", "date", "dates", "bestage"}
PREFERRED = {"best", "bestage", "preferred", "final"}
SIGMA = {"s", "σ", "sig", "sigma", "sd", "se", "std", "stdev", "stderr", "sx", "st"}
ERROR = SIGMA | {"±", "err", "error", "errors", "unc", "uncert", "uncertainty", "uncertainties"}
SAMPLE = {"sample", "samples", "sampleid", "samplename"}
GRAIN = {"grain", "grainid", "spot", "point", "analysis"}
FILLER = {"id", "name", "no", "number", "code"}


def words(title: str) -> list[str]:
    """The words and numbers of a title such as ``BestAge_err2s``, in lower case."""
    title = re.sub(r"\+/?-", "±", unicodedata.normalize("NFKC", title))
    title = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", title).lower().replace("ς", "σ")
    title = re.sub(r"(age)(err)", r"\1 \2", title)
    found = re.findall(r"\d+(?:\.\d+)?|σ|[^\W\d_σ]+|[±%]", title)
    return [{"one": "1", "two": "2"}.get(word, word) for word in found]


def is_error(title: str) -> bool:
    return not ERROR.isdisjoint(words(title))


def is_age(title: str) -> bool:
    # A lone t or x is IsoplotR's name for it.
    named = not AGE.isdisjoint(words(title)) or set(words(title)) - set(UNITS) in ({"t"}, {"x"})
    return named and not is_error(title)


def _labelled(header: list[str], kind: set[str]) -> list[int]:
    rest = [set(words(title)) - FILLER for title in header]
    return [index for index, left in enumerate(rest) if left and left <= kind]


def unit(title: str) -> str | None:
    return next((UNITS[word] for word in words(title) if word in UNITS), None)


def stated_sigma(title: str) -> float | None:
    """How many standard deviations an error column says that it holds."""
    parts = words(title)
    for number, word in pairwise(parts):
        # A longer whole number is an isotope's mass.
        if word in SIGMA | {"standard"} and re.fullmatch(r"\d(\.\d+)?", number):
            return float(number)
    return None


def is_relative(title: str) -> bool:
    rest = " ".join(words(title)).replace("95 %", "").split()
    return not {"%", "percent", "pct", "rel", "relative"}.isdisjoint(rest)


class Columns(NamedTuple):
    age: int
    error: int
    sample: int | None
    grain: int | None


def _age_column(table: Table) -> int:
    ages = [index for index, title in enumerate(table.header) if is_age(title)]
    ages = [index for index in ages if PREFERRED & set(words(table.header[index]))] or ages
    if len(ages) > 1:
        names = listed([table.header[index] for index in ages])
        raise table.error(f"several columns hold ages ({names}). Choose one with --age-column.")
    return ages[0]


def _error_column(table: Table, age: int, labels: list[int]) -> int:
    """An error belongs to the column on its left, unless its title names another."""
    header, own = table.header, set(words(table.header[age]))
    errors = [index for index, title in enumerate(header) if is_error(title) and index != age]
    neutral = ERROR | AGE | set(UNITS) | {"1", "2", "95", "%", "abs", "absolute", "standard", "ci"}
    fitting = [index for index in errors if set(words(header[index])) <= own | neutral]
    if age + 1 in fitting:
        return age + 1
    subject = own - set(UNITS)
    named = [index for index in fitting if subject and subject <= set(words(header[index]))]
    unclaimed = [index for index in fitting if index == 0 or index - 1 in labels]
    if len(chosen := named or unclaimed) != 1:
        raise table.error(
            f"cannot tell which column holds the errors of {header[age]!r}. "
            f"Choose one of {listed([header[index] for index in errors])} with --error-column."
        )
    return chosen[0]


def find_columns(table: Table, age_column: str | None, error_column: str | None) -> Columns:
    samples, grains = _labelled(table.header, SAMPLE), _labelled(table.header, GRAIN)
    if len(samples) > 1:
        names = listed([table.header[index] for index in samples])
        raise table.error(f"several columns name the sample ({names}). Rename all but one.")
    age = table.column(age_column) if age_column else _age_column(table)
    error = (
        table.column(error_column) if error_column else _error_column(table, age, samples + grains)
    )
    if age == error:
        raise table.error("one column cannot hold both the ages and their errors.", column=age)
    return Columns(age, error, next(iter(samples), None), next(iter(grains), None))
