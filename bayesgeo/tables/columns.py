"""Reads the columns of a table by their meaning, in standard units and within what is possible."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesgeo.tables.nulls import NINES, is_apart
from bayesgeo.tables.numbers import is_missing, numbers, refuse_statistics
from bayesgeo.tables.table import InputError, Table, listed, text
from bayesgeo.tables.titles import LEVEL, error_level

AGE = {"ma": 1, "myr": 1, "ka": 1e-3, "ga": 1e3}
DEPTH = {"m": 1, "metres": 1, "meters": 1, "km": 1e3, "ft": 0.3048, "feet": 0.3048}
HEIGHT = DEPTH | {"masl": 1}
DEGREES = {"c": 1, "degc": 1, "celsius": 1, "deg": 1, "degrees": 1, "": 1}
# These are units even with no brackets, as in Depth_ft.
BARE_UNITS = {*AGE, *HEIGHT, "c", "degc", "celsius", "f", "degf", "fahrenheit", "kelvin"}
BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]\s*$")
ERROR_ENDINGS = "_error", "_minus", "_plus"


class Column(NamedTuple):
    """Numbers from ``low`` to ``high``, or text. ``units`` are the factors to the first one."""

    low: float = 0
    high: float = np.inf
    units: Mapping[str, float] | None = None
    also: str = ""
    choices: tuple[str, ...] | None = None


def words(title: str) -> list[str]:
    """Those that name a column, which its level of σ does not."""
    plain = title.casefold().translate(str.maketrans("μµ²³", "uu23"))
    return re.findall(r"[a-z0-9]+", LEVEL.sub(" ", plain))


def _bare_unit(title: str) -> str:
    return "".join(BARE_UNITS & {*words(title)[1:][-1:]})


class Schema:
    """``columns`` by their standard names.

    Args:
        cure: How a user names a column, with ``{}`` for its standard name.
        ignored: Words of a heading that do not change which column it is.
    """

    def __init__(
        self, columns: Mapping[str, Column], cure: str, ignored: Collection[str] = ()
    ) -> None:
        self.columns, self.cure, self.ignored = columns, cure, ignored
        self.names = {
            " ".join(words(spelling)): name
            for name, column in columns.items()
            for spelling in [name, *column.also.split("|")]
            if spelling
        }

    def meaning(self, title: str) -> str | None:
        """The column that a heading names, whatever its letter case and its units."""
        name = self._spelled(title)
        # "Age 2σ" is no age. Nor is it sure to be an error, as "Length 1 SD" is a spread.
        of_errors = LEVEL.search(BRACKETS.sub("", title))
        return None if name and of_errors and not name.endswith(ERROR_ENDINGS) else name

    def _spelled(self, title: str) -> str | None:
        for own in (words(title), words(BRACKETS.sub("", title))):
            if name := self.names.get(" ".join(w for w in own if w not in self.ignored)):
                return name
        name = self.names.get(" ".join(words(title)[:-1]))
        return name if name and self.columns[name].units and _bare_unit(title) else None

    def require_known(self, names: Collection[str], setting: str) -> None:
        if unknown := [name for name in names if name not in self.columns]:
            every = listed(list(self.columns), 99)
            raise InputError(f"{setting}: there is no {unknown[0]!r}. Use {every}.")

    def _factor(self, table: Table, index: int, name: str) -> float:
        """What turns a column into its standard units, and an error into one standard deviation."""
        title = table.header[index]
        units = self.columns[name].units
        error = name.endswith(ERROR_ENDINGS)
        if error and re.search("(?i)%(?!ro)|95", title):
            raise table.error("give errors as absolute standard deviations.", column=index)
        level = 1 / error_level(table, index) if error else 1
        unit = "".join(words(found[1])) if (found := BRACKETS.search(title)) else _bare_unit(title)
        if not (units and unit):
            return level
        if unit not in units:
            raise table.error(f"its unit must be one of {listed(list(units))}.", column=index)
        return level * units[unit]

    def positions(self, table: Table, mapping: Mapping[str, str]) -> dict[str, int]:
        """Where each column is. One that is mapped to no heading is not read."""
        present = {title.casefold().strip() for title in table.header} - {""}
        found = {n: table.column(t) for n, t in mapping.items() if t.casefold().strip() in present}
        chosen = dict(found)
        for index, name in enumerate(map(self.meaning, table.header)):
            if (
                name
                and mapping.get(name) != ""
                and name not in chosen
                and index not in chosen.values()
            ):
                if name in found:
                    raise table.error(
                        f"{table.header[found[name]]!r} and {table.header[index]!r} both hold "
                        f"{name}. Choose one with {self.cure.format(name)}."
                    )
                found[name] = index
        return found

    def frame(self, table: Table, found: Mapping[str, int], notes: list[str]) -> pd.DataFrame:
        """The columns that were ``found``. ``place`` is each row's, for messages."""
        refuse_statistics(table, table.rows)
        notes += table.described(sorted(found.values()))
        numeric = {name: i for name, i in found.items() if self.columns[name].choices is None}
        frame = pd.DataFrame({"place": [f"{table.source}, row {n}" for n, _ in table.rows]})
        columns = numbers(table, table.rows, list(numeric.values()), gaps=True)
        for (name, index), values in zip(numeric.items(), columns, strict=True):
            codes = [v for v in np.unique(values[values < -99]) if NINES.fullmatch(f"{v:.7g}")]
            notes += [f"{code:g} is taken for no value." for code in codes]
            factor = self._factor(table, index, name)
            frame[name] = np.where(np.isin(values, codes), np.nan, values) * factor
            if name.endswith(ERROR_ENDINGS) and (level := error_level(table, index)) != 1:
                notes.append(f"{table.header[index]!r} is read as {level:g}σ.")
        for name in found.keys() - numeric.keys():
            cells = (row[found[name]] for _, row in table.rows)
            frame[name] = pd.Series(
                [None if is_missing(c) else text(c) for c in cells], dtype=object
            )
        unused = [
            title
            for index, title in enumerate(table.header)
            if index not in found.values() and any(row[index] != "" for _, row in table.rows)
        ]
        if unused:
            notes.append(f"Not used from {table.source}: {listed(unused)}.")
        return frame

    def require_possible(self, name: str, cells: pd.Series, places: pd.Series) -> None:
        column = self.columns[name]
        if column.choices == ():
            return
        if column.choices:
            wrong, rule = ~cells.isin(column.choices), f"one of {listed(column.choices)}"
        else:
            unit = f" ({next(iter(column.units))})" if column.units else ""
            wrong = ~cells.between(column.low, column.high) | np.isinf(cells)
            rule = f"from {column.low:g} to {column.high:g}{unit}"
        if (wrong := wrong & cells.notna()).any():
            row = wrong.idxmax()
            raise InputError(f"{places[row]}: {name} is {cells[row]}, but must be {rule}.")

    def read(self, table: Table, mapping: Mapping[str, str], notes: list[str]) -> pd.DataFrame:
        frame = self.frame(table, found := self.positions(table, mapping), notes)
        for name in found:
            self.require_possible(name, frame[name], frame["place"])
        return frame


def refuse_codes(frame: pd.DataFrame, name: str) -> None:
    """Refuses 9.99 and its kin where they lie far from the other values."""
    values = frame[name].dropna()
    suspect = values.abs().isin([9.99, 9.999, 99.99, 99.999])
    for row, value in values[suspect].items():
        if (~suspect).sum() > 2 and is_apart(value, values[~suspect].to_numpy(), 0.5):
            raise InputError(
                f"{frame['place'][row]}: {name} is {value:g}, which may stand for no value. "
                "Empty the cell, or round it."
            )


def require_filled(frame: pd.DataFrame, *names: str, cure: str) -> None:
    """Refuses the first row that lacks any of these. ``{}`` in the ``cure`` is the column."""
    for name in names:
        if (missing := frame.reindex(columns=[name])[name].isna()).any():
            place = frame["place"][missing].iloc[0]
            raise InputError(f"{place}: {name} is missing. {cure.replace('{}', name)}")
