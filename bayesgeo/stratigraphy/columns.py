"""What the columns of a section's tables may be called, and their units."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field

from bayesgeo.stratigraphy.basin import YEARS, GrainSize
from bayesgeo.tables.settings import Strict
from bayesgeo.tables.table import same

Name = Literal[
    "well", "x", "top", "base", "depth", "thickness", "age", "top_age", "base_age", "grain_size",
    "gamma", "error",
]  # fmt: skip
TITLES: dict[str, str] = {
    "well": r"(well|borehole|core)( name| id)?",
    "x": r"x|distance|position",
    "top": r"top( depth)?|depth (of |to )?top",
    "base": r"(base|bottom)( depth)?|depth (of |to )?(base|bottom)",
    "depth": r"depth?|md|tvd",
    "thickness": r"(total |unit )?thickness",
    "age": r"age",
    "top_age": r"top age|age (of |at )?top",
    "base_age": r"(base|bottom) age|age (of |at )?(base|bottom)",
    "grain_size": r"(mean )?grain ?size",
    "gamma": r"gamma( ray)?|gr|gam[mn]?|[sc]gr",
    "error": r".*(error|uncertainty|±|\+/?-|σ|sigma|(\b|[12])(sd|se|std|stdev)\b|\b[12]s\b).*",
}
LENGTHS = {r"m|met(er|re)s?": 1.0, "km": 1e3, "cm": 1e-2, "mm": 1e-3, r"ft?|feet": 0.3048}
TIMES = {
    r"(cal )?(a|yrs?|years?)( bp)?": 1.0,
    r"(cal )?k(a|yrs?)( bp)?": 1e3,
    r"m(a|yrs?)": 1e6,
    r"h|hours?": YEARS["h"],
    r"d|days?": YEARS["d"],
}
# Sizes in φ are not in proportion to µm, which NaN marks.
SIZES = {r"[uμ]m|microns?": 1.0, "mm": 1e3, "phi|φ|ϕ": float("nan")}
UNITS = dict.fromkeys(["x", "top", "base", "depth", "thickness"], LENGTHS)
UNITS |= dict.fromkeys(["age", "top_age", "base_age"], TIMES)
UNITS |= {"grain_size": SIZES, "gamma": {r"g?api": 1.0}}
ANY_UNIT = "|".join(pattern for units in UNITS.values() for pattern in units)
KINDS = {
    "wells": {"well", "x", "top", "base"},
    "units": {"well", "top_age", "base_age", "thickness"},
    "dates": {"well", "depth", "age"},
    "logs": {"depth", "grain_size"},
    "thickness": {"x", "thickness"},
}


def _distinct(pairs: list[tuple[float, float]]) -> list[tuple[float, float]]:
    if len(dict(pairs)) < max(len(pairs), 2):
        raise ValueError("give two or more pairs of (API, µm), each with its own API")
    return sorted(pairs)


class Reading(Strict):
    """What a user may say of the files."""

    columns: dict[Name, str] = Field(default_factory=dict)
    units: dict[Name, str] = Field(default_factory=dict)
    gamma: Annotated[list[tuple[float, GrainSize]], AfterValidator(_distinct)] | None = None


class Column(NamedTuple):
    """What a title means, and its unit if it has one."""

    name: str
    unit: str


def column(title: str, named: dict[Name, str]) -> Column:
    """The name is empty for a title that means nothing here."""
    plain = " ".join(title.casefold().replace("_", " ").split())
    parts = re.fullmatch(r"(.*?) ?[(\[]([^(\[]*)[)\]]", plain)
    parts = parts or re.fullmatch(rf"(.*?)(?: in|,)?[ ./]({ANY_UNIT})", plain)
    words, unit = (parts[1], parts[2].strip()) if parts else (plain, "")
    for name, given in named.items():
        if same(given, title) or same(given.replace("_", " "), words):
            return Column(name, unit)
    known = (n for n, pattern in TITLES.items() if n not in named and re.fullmatch(pattern, words))
    return Column(next(known, ""), unit)


def kinds(columns: Sequence[Column]) -> list[str]:
    """The tables that a header holds. One with a row for each well is no profile of thickness."""
    names = {"grain_size" if c.name == "gamma" else c.name for c in columns}
    found = [kind for kind, needed in KINDS.items() if needed <= names]
    return [kind for kind in found if kind != "thickness" or len(found) == 1]


def factor(units: dict[str, float], unit: str) -> float | None:
    """What turns a value in ``unit`` into metres, years or µm."""
    plain = unit.casefold().strip("()[] ")
    return next((value for pattern, value in units.items() if re.fullmatch(pattern, plain)), None)
