"""The ages and errors in some rows: their unit and level, the best age, and discordance."""

import re
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from bayesgeo.ages import headers
from bayesgeo.ages.columns import Columns, Pair
from bayesgeo.ages.headers import YEARS, has
from bayesgeo.ages.options import DISCORDANCE, Reading
from bayesgeo.tables.nulls import NINES
from bayesgeo.tables.numbers import numbers
from bayesgeo.tables.table import Row, Table
from bayesgeo.tables.titles import SIGMA, stated_sigmas

EARTH = 4.6e9  # Years.
LEAST_CODE = 9999  # A smaller row of nines may be an age.
ABSOLUTE = {"abs", "absolute"}
ABOUT_ERRORS = (headers.ERROR - SIGMA) | {"quoted", "given", "reported"}
# A remark with any of these may be of other errors than those of the grains' ages.
ABOUT_MORE = headers.SYSTEMATIC | {"ratio", "ratios", "95", "mean", "means", "within", "overlap"}
ABOUT_MORE |= {"concordant", "discordant", "rejected", "excluded", "omitted", "cutoff", "ellipses"}


class Ages(NamedTuple):
    """With 1 sigma errors in the same ``unit``, and NaN where a row has no age."""

    age: Float[np.ndarray, " row"]
    error: Float[np.ndarray, " row"]
    unit: str

    @property
    def in_ma(self) -> Float[np.ndarray, "2 row"]:
        return np.array(self[:2]) * YEARS[self.unit] / YEARS["Ma"]


def _remarked_sigma(table: Table) -> tuple[float, str] | None:
    """The level that the text about a table plainly gives its errors, if it gives no other."""
    levels, plain = set[float](), None
    for number, remark in table.remarks:
        if has(remark, headers.SYSTEMATIC | {"ratio", "ratios"}) and not has(remark, headers.AGE):
            continue
        levels |= (stated := stated_sigmas(remark))
        if stated and has(remark, ABOUT_ERRORS) and not has(remark, ABOUT_MORE):
            plain = f"row {number}"
    return (levels.pop(), plain) if plain and len(levels) == 1 else None


def _is_relative(table: Table, column: int) -> bool:
    if headers.is_relative(title := table.header[column]):
        return True
    for number, remark in table.remarks * (not headers.unit(title) and not has(title, ABSOLUTE)):
        if (
            has(remark, ABOUT_ERRORS)
            and re.search(r"(?i)(?<![\d\s])\s*(%|percent)|relative", remark)
            and not has(remark, ABOUT_MORE)
        ):
            message = f"row {number} speaks of relative errors. Put (%) or (abs) in this title."
            raise table.error(message, column=column)
    return False


def _level(table: Table, column: int, given: int | None) -> tuple[float, str]:
    """How many standard deviations a column of errors holds, and what says so."""
    title = table.header[column]
    stated = [(level, "the header") for level in stated_sigmas(title)]
    level, place = stated[0] if stated else _remarked_sigma(table) or (given or 0, "--sigma")
    if given and level != given:
        message = f"{place} says {level:g} sigma, but --sigma says {given}. Correct one of them."
        raise table.error(message, column=column)
    if not level or len(stated) > 1:
        message = (
            "the header does not say if the errors are 1 or 2 sigma. Give --sigma 1 or --sigma 2."
        )
        raise table.error(message, column=column)
    return level, place


def _unit(table: Table, pair: Pair) -> str | None:
    """That of the column, of its error, or else of all that the text about it says of ages."""
    own = (headers.unit(table.header[index]) for index in pair if index is not None)
    remarks = (remark for _, remark in table.remarks if has(remark, {"ages"}))
    # A number before a unit makes it a quantity, as in "ages over 1.0 Ga".
    said = {headers.unit(r) for r in remarks if not any(map(str.isdigit, r))} - {None, "yr"}
    return next(filter(None, own), None) or (said.pop() if len(said) == 1 else None)


def describe(table: Table, pair: Pair, given: int | None) -> str:
    unit = _unit(table, pair)
    ages = f"column {table.header[pair.age]!r}" + (f", in {unit}" if unit else "")
    if pair.error is None:
        return f"{ages}, taken as exact since the file holds no errors"
    level, place = _level(table, pair.error, given)
    kind = "percent" if _is_relative(table, pair.error) else "absolute"
    return f"{ages}, with {kind} {level:g}σ errors (by {place}) from {table.header[pair.error]!r}"


def has_unit(table: Table, columns: Columns) -> bool:
    return all(_unit(table, pair) for pair in columns.ages)


def measured(table: Table, rows: list[Row], pair: Pair, given: int | None) -> Ages:
    values = numbers(table, rows, [index for index in pair if index is not None], gaps=True)
    suspects = np.unique(values[(values < -99) | (values >= LEAST_CODE)])
    codes = [value for value in suspects if NINES.fullmatch(f"{value:.7g}")]
    values[np.isin(values, codes)] = np.nan
    age, unit = values[0], _unit(table, pair) or "Ma"
    if pair.error is None:
        return Ages(age, np.zeros_like(age), unit)
    age[(age == 0) & ~(values[1] > 0)] = np.nan
    title, (level, _) = table.header[pair.error], _level(table, pair.error, given)
    scale = YEARS[headers.unit(title) or unit] / YEARS[unit]
    return Ages(
        age,
        values[1] / level * (np.abs(age) / 100 if _is_relative(table, pair.error) else scale),
        unit,
    )


def require_possible(
    table: Table, rows: list[Row], pair: Pair, ages: Ages, used: np.ndarray
) -> None:
    if pair.error is None:
        return
    age, error, unit = ages
    oldest = EARTH / YEARS[unit] if _unit(table, pair) else np.inf
    for wrong, column, fault in [
        (
            np.isnan(error),
            pair.error,
            "an empty cell, or a code for one, leaves an age with no error",
        ),
        (error <= 0, pair.error, "the error is not positive"),
        (age < -3 * error, pair.age, "the age lies in the future"),
        (age - 3 * error > oldest, pair.age, f"the age, in {unit}, is greater than the Earth's"),
    ]:
        if (wrong := wrong & used).any():
            message = f"{fault}. Correct it or delete the row."
            raise table.error(message, rows[wrong.argmax()][0], column)


def limits(columns: Columns, reading: Reading) -> tuple[float, float] | None:
    """A table with a best age has been through its laboratory's own filter."""
    return reading.discordance or (None if columns.best else DISCORDANCE)


def _stated_discordance(table: Table, rows: list[Row]) -> Float[np.ndarray, " row"]:
    for names, offset in [({"disc", "discordance"}, 0), ({"conc", "concordance"}, 100)]:
        found = [
            i
            for i, title in enumerate(table.header)
            if has(title, names) and not headers.is_error(title)
        ]
        if len(found) == 1:
            [values] = numbers(table, rows, found, gaps=True)
            return offset - values if offset else values
    raise table.error(
        "--discordance needs the 206Pb/238U and 207Pb/206Pb ages, or one column of discordance."
    )


def chosen(
    table: Table, rows: list[Row], columns: Columns, reading: Reading
) -> tuple[Ages, np.ndarray]:
    """Each row's best age, and whether it is too discordant."""
    bounds, discordant = limits(columns, reading), np.zeros(len(rows), bool)
    if bounds and {"68", "76"} <= columns.systems.keys():
        each = {
            n: measured(table, rows, pair, reading.sigma) for n, pair in columns.systems.items()
        }
        young, old = each["68"].in_ma, each["76"].in_ma
        is_old = np.where(np.isnan(young[0]), old[0], young[0]) >= reading.cutoff
        # Too little 207Pb has grown in a young grain to date it by lead alone.
        other = np.where(is_old, old, each["75"].in_ma if "75" in each else np.nan)
        with np.errstate(all="ignore"):
            percent = 100 * (1 - young[0] / other[0])
        agree = np.abs(young[0] - other[0]) <= 2 * np.hypot(young[1], other[1])
        discordant = ((percent < bounds[0]) | (percent > bounds[1])) & ~agree
        if not columns.best:
            for name, used in [("68", ~is_old), ("76", is_old)]:
                used &= ~discordant & ~np.isnan(each[name].age)
                require_possible(table, rows, columns.systems[name], each[name], used)
            unit = each["68"].unit
            age, error = np.where(is_old, old, young) * (YEARS["Ma"] / YEARS[unit])
            return Ages(age, error, unit), discordant
    elif bounds:
        percent = _stated_discordance(table, rows)
        discordant = (percent < bounds[0]) | (percent > bounds[1])
    assert columns.best
    ages = measured(table, rows, columns.best, reading.sigma)
    require_possible(table, rows, columns.best, ages, ~discordant & ~np.isnan(ages.age))
    return ages, discordant


def rule(table: Table, columns: Columns, reading: Reading) -> list[str]:
    """How the ages were read, chosen and filtered, in words."""
    first, *second = (describe(table, pair, reading.sigma) for pair in columns.ages)
    notes = [f"Ages are from {first}, in {table.source}."]
    if second:
        notes.append(f"Where that age is {reading.cutoff:g} Ma or more, they are from {second[0]}.")
    if not has_unit(table, columns):
        notes.append("The file gives no unit, so ages are labelled Ma.")
    if bounds := limits(columns, reading):
        note = f"Discordance must lie from {bounds[0]:g}% to {bounds[1]:g}%"
        if {"68", "76"} <= columns.systems.keys():
            younger = "207Pb/235U" if "75" in columns.systems else "none"
            note += (
                ", unless the ages agree within 2σ. It sets the 206Pb/238U age against 207Pb/206Pb "
                f"from {reading.cutoff:g} Ma, and against {younger} below"
            )
        notes.append(f"{note}.")
    return notes
