"""What the title of a column of grains says: what it holds, in what unit, at what level."""

import re

from bayesgeo.tables.titles import SIGMA, words

YEARS = {"yr": 1.0, "ka": 1e3, "Ma": 1e6, "Ga": 1e9}
UNITS = {
    word: unit for unit in ("ka", "Ma", "Ga") for word in (unit.lower(), f"{unit[0].lower()}yr")
}
UNITS |= dict.fromkeys(["yr", "yrs", "years"], "yr")
AGE = {"age", "ages", "date", "dates", "bestage"}
PREFERRED = {"best", "bestage", "preferred", "final", "selected", "interpreted", "accepted"}
PREFERRED |= {"reported", "adopted", "chosen"}
ERROR = SIGMA | {"±", "err", "error", "errors", "unc", "uncert", "uncertainty", "uncertainties"}
RELATIVE = {"%", "percent", "pct", "perc", "rel", "relative", "rsd", "rse"}
SYSTEMATIC = {"prop", "propagated", "ext", "external", "sys", "syst", "systematic", "total"}
# Words of an error's title that do not say whose error it is.
NEUTRAL = ERROR | AGE | RELATIVE | SYSTEMATIC | set(UNITS) | {"1", "2", "95", "ci", "conf", "in"}
NEUTRAL |= {"abs", "absolute", "standard", "int", "internal", "analytical", "random", "deviation"}
SAMPLE = {"sample", "samples", "sampleid", "samplename"}
GRAIN = {"grain", "grainid", "spot", "point", "analysis", "zircon", "label", "identifier"}
FILLER = {"id", "name", "no", "number", "code"}
# Each U-Pb system, by the masses in its titles.
MASSES = {"68": {"206", "238"}, "75": {"207", "235"}, "76": {"207", "206"}, "82": {"208", "232"}}
CORRECTION = re.compile(r"(?i)20[478]\s*(pb)?[\s_-]*corr")
SHORT = re.compile(r"(?<![\w./-])(?:age|t\.?)?([678])/?([25678])(?=$|[\s_(]|age)", re.IGNORECASE)


def has(title: str, any_of: set[str]) -> bool:
    return not any_of.isdisjoint(words(title))


def is_error(title: str) -> bool:
    return has(title, ERROR) and not has(title, {"corr", "correlation", "rho"})


def is_bare_error(title: str) -> bool:
    """Such as ``±2s (Ma)``, but not a sample named ``S1``."""
    return is_error(title) and set(words(title)) <= NEUTRAL and not words(title)[-1].isdigit()


def is_age(title: str) -> bool:
    # A lone t or x is IsoplotR's name for it.
    rest = set(words(title)) - set(UNITS)
    named = has(title, AGE) or rest in ({"t"}, {"x"}) or (unit(title) and rest <= PREFERRED)
    return bool(named) and not is_error(title)


def system(title: str) -> str | None:
    """``"68"`` for 206Pb/238U, and so on, whichever way up the ratio is."""
    masses = set(re.findall(r"(?<!\d)2\d\d(?!\d)", " ".join(words(CORRECTION.sub("", title)))))
    if found := [name for name, own in MASSES.items() if own == masses]:
        return found[0]
    short = SHORT.search(title) if has(title, AGE | {"t"}) or "/" in title else None
    return next((n for n in MASSES if short and set(n) == set(short.groups())), None)


def labelled(header: list[str], kind: set[str]) -> list[int]:
    rest = [set(words(title)) - FILLER for title in header]
    return [index for index, left in enumerate(rest) if left and left <= kind]


def unit(title: str) -> str | None:
    return next((UNITS[word] for word in words(title) if word in UNITS), None)


def is_relative(title: str) -> bool:
    return not RELATIVE.isdisjoint(" ".join(words(title)).replace("95 %", "").split())
