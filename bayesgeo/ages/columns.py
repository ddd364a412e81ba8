"""Which columns of a table of grains hold the ages, their errors and the names."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesgeo.ages import headers
from bayesgeo.ages.headers import has
from bayesgeo.ages.options import Reading
from bayesgeo.tables.dates import is_date
from bayesgeo.tables.numbers import is_number, numbers
from bayesgeo.tables.numeric import mostly
from bayesgeo.tables.table import Table, listed, text
from bayesgeo.tables.titles import words

# No ratio of a system is as large as this, either way up for lead alone; ages in Ma mostly are.
LARGEST_RATIO = {"68": 1.5, "76": 30.0, "75": 40.0}
NOT_A_NAME = {"type", "age", "description", "lithology", "date", "spot", "grain"}


class Pair(NamedTuple):
    """The columns of an age and of its error. Exact values have no second."""

    age: int
    error: int | None


class Columns(NamedTuple):
    """With no ``best`` age, one is chosen from the U-Pb ``systems``."""

    best: Pair | None
    systems: dict[str, Pair]
    sample: int | None = None
    grain: int | None = None

    @property
    def dated(self) -> list[int]:
        return [index for pair in self.ages for index in pair if index is not None]

    @property
    def ages(self) -> list[Pair]:
        return [self.best] if self.best else [self.systems["68"], self.systems["76"]]


def error_of(header: list[str], age: int, labels: Sequence[int] = ()) -> int | None:
    """An error belongs to the column on its left, unless its title names another."""
    own = set(words(header[age]))
    errors = [index for index, title in enumerate(header) if headers.is_error(title)]
    # A lone letter or figure marks a footnote.
    about = {i: {word for word in words(header[i]) if len(word) > 1} for i in errors}
    fitting = [
        i for i in errors if i != age and about[i] <= own | headers.NEUTRAL | {"level", "at"}
    ]
    beside = [i for n, i in enumerate(i for i in fitting if i > age) if i == age + 1 + n]
    if len(beside) > 1 and age and headers.is_age(header[age - 1]):
        return None  # The ages come first, and then their errors.
    if beside:  # What all grains share must not be counted as scatter among them.
        return min(beside, key=lambda index: has(header[index], headers.SYSTEMATIC))
    subject = own - set(headers.UNITS)
    named = [index for index in fitting if subject and subject <= set(words(header[index]))]
    chosen = named or [index for index in fitting if index == 0 or index - 1 in labels]
    if (
        not chosen
        and sum(map(headers.is_age, header)) == 1
        and not any(map(headers.system, header))
    ):
        chosen = [index for index in fitting if headers.unit(header[index])]
    return chosen[0] if len(chosen) == 1 else None


def _is_dated(table: Table, index: int, system: str) -> bool:
    """Whether a column that is titled by its isotopes holds ages, and not their ratio."""
    title = table.header[index]
    if headers.is_error(title) or has(title, {"ratio", "rho", "disc", "conc", "discordance"}):
        return False
    if headers.is_age(title) or headers.unit(title):
        return True
    rows = [row for row in table.rows[:200] if is_number(row[1][index])]
    if not rows or title.find("238") in range(title.find("206")):  # 238U/206Pb runs to hundreds.
        return False
    return bool(np.median(numbers(table, rows, [index])) > LARGEST_RATIO[system])


def _systems(table: Table, labels: list[int]) -> dict[str, list[Pair]]:
    found: dict[str, list[Pair]] = {}
    for index, system in enumerate(map(headers.system, table.header)):
        dated = system in LARGEST_RATIO and _is_dated(table, index, system)
        if system and dated and (error := error_of(table.header, index, labels)) is not None:
            found.setdefault(system, []).append(Pair(index, error))
    return found


def _best(table: Table, systems: dict[str, list[Pair]], labels: list[int]) -> int | None:
    header, dated = table.header, {pair.age for pairs in systems.values() for pair in pairs}
    ages = [i for i, title in enumerate(header) if headers.is_age(title) or i in dated]
    # An analysis has a date, and a sample a stratigraphic age, but neither has an error.
    meant = [i for i in ages if headers.system(header[i]) or has(header[i], headers.PREFERRED)]
    ages = [i for i in ages if i in meant or error_of(header, i, labels) is not None] or ages
    if len(preferred := [index for index in ages if has(header[index], headers.PREFERRED)]) == 1:
        return preferred[0]
    plain = [index for index in ages if not headers.system(header[index])]
    if len(plain) == 1 and (len(ages) == 1 or set(words(header[plain[0]])) <= headers.NEUTRAL):
        return plain[0]
    if all(len(systems.get(name, ())) == 1 for name in ("68", "76")):
        return None
    if len(ages) == 1:
        return ages[0]
    names = listed([header[index] for index in ages])
    fault = f"several columns hold ages ({names})" if ages else "no column holds ages"
    raise table.error(f"{fault}. Choose one with --age-column.")


def _is_text(table: Table, column: int) -> bool:
    return mostly(lambda cell: not is_number(cell), table.rows, column)


def _names(table: Table, reading: Reading) -> tuple[list[int], list[int]]:
    """The columns that name samples, and those that name grains, the best filled first."""
    samples = headers.labelled(table.header, headers.SAMPLE)
    samples = samples or [
        index
        for index, title in enumerate(table.header)
        if title.casefold().count("sample")
        and not has(title, NOT_A_NAME)
        and _is_text(table, index)
    ]
    if reading.sample_column:
        samples = [table.column(reading.sample_column)]
    if len(samples) > 1:
        names = listed([table.header[index] for index in samples])
        raise table.error(f"several columns name the sample ({names}). Give --sample-column.")
    grains = [
        i
        for i in headers.labelled(table.header, headers.GRAIN | headers.SAMPLE)
        if i not in samples
    ]
    varied = 4 * len({row[0] for _, row in table.rows}) > len(table.rows) > 0
    if (
        not grains
        and 0 not in samples
        and varied
        and _is_text(table, 0)
        and not is_date(table.rows[-1][1][0])
    ):
        grains = [0]
    return samples, sorted(grains, key=lambda i: sum(not text(row[i]) for _, row in table.rows))


def find_columns(table: Table, reading: Reading) -> Columns:
    samples, grains = _names(table, reading)
    systems = _systems(table, samples + grains)
    age = (
        table.column(reading.age_column)
        if reading.age_column
        else _best(table, systems, samples + grains)
    )
    best = None
    if age is not None:
        named = reading.error_column
        error = table.column(named) if named else error_of(table.header, age, samples + grains)
        if error is None:
            errors = listed([title for title in table.header if headers.is_error(title)])
            raise table.error(
                f"cannot tell which column holds the errors of {table.header[age]!r}. "
                f"Choose one of {errors} with --error-column."
            )
        if age == error:
            raise table.error("one column cannot hold both the ages and their errors.", column=age)
        best = Pair(age, error)
    elif reading.error_column:
        raise table.error("there is no best age, so --error-column needs --age-column too.")
    single = {name: pairs[0] for name, pairs in systems.items() if len(pairs) == 1}
    return Columns(best, single, next(iter(samples), None), next(iter(grains), None))
