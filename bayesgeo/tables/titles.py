"""The words of a column's title, and the level that it gives to errors."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

from bayesgeo.tables.table import Table

SIGMA = {"s", "σ", "sig", "sigma", "sd", "se", "std", "stdev", "stderr", "sx", "st", "rsd", "rse"}
# In the title of a known column of errors, these can mean nothing else.
IN_ERROR_TITLES = SIGMA | {"standard", "sigmas", "sds", "sdev", "stddev", "stdevs", "sem"}
SPELLED = {"one": "1", "two": "2"}
# A longer whole number is an isotope's mass, and "ones" is no level.
LEVEL = re.compile(
    rf"(?i)((?<![\d.])\d(?:\.\d+)?|(?<![a-z])(?:{'|'.join(SPELLED)})(?!s\b))"
    rf"[\s_-]*({'|'.join(IN_ERROR_TITLES)})(?![^\W\d_])"
)


@lru_cache(maxsize=4096)
def words(title: str) -> tuple[str, ...]:
    """The words and numbers of a title such as ``BestAge_err2s``, in lower case."""
    title = re.sub(r"\+/?-", "±", unicodedata.normalize("NFKC", title))
    title = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", title).lower()
    title = re.sub("[ςδ]", "σ", title)
    title = re.sub(r"\bm\.y\.?", "ma", re.sub(r"(?<![a-z])s\.([de])\b", r"s\1", title))
    title = re.sub(r"(age)(err)", r"\1 \2", title)
    found = re.findall(r"\d+(?:\.\d+)?|σ|[^\W\d_σ]+|[±%]", title)
    return tuple(SPELLED.get(word, word) for word in found)


def stated_sigmas(title: str, names: Collection[str] = (*SIGMA, "standard")) -> set[float]:
    """How many standard deviations some text says that errors are."""
    found = LEVEL.findall(" ".join(words(title)))
    return {float(SPELLED.get(number, number)) for number, word in found if word in names} - {0}


def error_level(table: Table, index: int) -> float:
    """The standard deviations in a column of errors: 1, unless its title says otherwise."""
    title = table.header[index]
    level, *others = stated_sigmas(title, IN_ERROR_TITLES) or {2.0 if "95" in words(title) else 1.0}
    if others:
        raise table.error("its title gives more than one level of σ.", column=index)
    return level
