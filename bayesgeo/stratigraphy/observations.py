"""What is known of a section, as tables."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields

import numpy as np
import pandas as pd

from bayesgeo.stratigraphy.basin import YEARS, Basin, TimeUnit
from bayesgeo.tables.table import InputError, listed

COLUMNS = {
    "wells": ("well", "x", "top", "base"),
    "logs": ("well", "depth", "grain_size"),
    "units": ("well", "top_age", "base_age", "thickness"),
    "thickness": ("x", "thickness"),
    "dates": ("well", "depth", "age"),
}
AGES = ("top_age", "base_age", "age")
MOST_WELLS, MOST_ROWS = 100, 5000
# Rounding may put a value this share of a range beyond it.
SLACK = 1e-6


def _empty(kind: str) -> Callable[[], pd.DataFrame]:
    return lambda: pd.DataFrame(columns=COLUMNS[kind], dtype=float)


@dataclass(frozen=True, eq=False)
class Observations:
    """Lengths are in metres, grain sizes in µm, and ages in ``time_unit``.

    Attributes:
        wells: ``well``, ``x``, and the depths of the ``top`` and ``base`` of the section in it.
        logs: ``well``, ``depth``, ``grain_size``.
        units: ``well``, ``top_age``, ``base_age``, ``thickness``.
        thickness: ``x`` and the ``thickness`` of the whole section, as from a seismic line.
        dates: ``well``, ``depth``, ``age``.

    The last three may have an ``error`` (1σ) of their last column.
    """

    wells: pd.DataFrame = field(default_factory=_empty("wells"))
    logs: pd.DataFrame = field(default_factory=_empty("logs"))
    units: pd.DataFrame = field(default_factory=_empty("units"))
    thickness: pd.DataFrame = field(default_factory=_empty("thickness"))
    dates: pd.DataFrame = field(default_factory=_empty("dates"))
    time_unit: TimeUnit = "yr"
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for kind, table in self.tables.items():
            if missing := [name for name in COLUMNS[kind] if name not in table]:
                raise InputError(f"The table of {kind} needs the columns {listed(missing)}.")
            numeric = table[[name for name in COLUMNS[kind] if name != "well"]]
            self._refuse(kind, ~np.isfinite(numeric.astype(float)).all(axis=1), "a missing number")
            if "error" in table:
                self._refuse(kind, ~(table["error"] > 0), "an error that is not positive")
            if "thickness" in table:
                self._refuse(kind, table["thickness"] < 0, "a negative thickness")
            if "well" in table:
                unknown = ~table["well"].isin(self.wells["well"])
                self._refuse(kind, unknown, "no row in the table of wells, to give its x")
            most = MOST_WELLS if kind == "wells" else MOST_ROWS
            if kind in ("wells", "units", "dates") and len(table) > most:
                raise InputError(f"There are {len(table):,} {kind}; the limit is {most:,}.")
        wells, units = self.wells, self.units
        if wells.empty and self.thickness.empty:
            raise InputError("There are no data. Give a table of wells, or of thickness along x.")
        self._refuse("wells", wells["well"].duplicated(), "more than one row")
        self._refuse("wells", wells["base"] < wells["top"], "its base above its top; give depths")
        self._refuse("logs", self.logs["grain_size"] <= 0, "a grain size that is not positive")
        self._refuse(
            "units", units["base_age"] <= units["top_age"], "a top no younger than its base"
        )
        ordered = units.sort_values("top_age")
        overlap = ordered["top_age"] < ordered.groupby("well")["base_age"].shift() * (1 - SLACK)
        self._refuse("units", overlap.sort_index(), "units that overlap in age")
        height = self.heights(self.dates)
        self._refuse("dates", ~height.between(-SLACK, 1 + SLACK), "a date outside its top and base")

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name in COLUMNS}

    def _refuse(self, kind: str, wrong: pd.Series, fault: str) -> None:
        if wrong.any():
            row = self.tables[kind][wrong.to_numpy()].iloc[0]
            who = f"well {row['well']!r}" if "well" in row else f"the row at x = {row['x']:g} m"
            raise InputError(f"In the table of {kind}, {who} has {fault}.")

    def heights(self, table: pd.DataFrame) -> pd.Series:
        """How far up its well each row lies, from 0 at the base to 1 at the top."""
        own = self.wells.set_index("well").loc[table["well"], ["top", "base"]].set_axis(table.index)
        return (own["base"] - table["depth"]) / (own["base"] - own["top"])

    def within(self, basin: Basin) -> "Observations":
        """In the basin's unit of time. Anything beyond its ends, in place or age, is refused."""
        factor, tables = YEARS[self.time_unit] / YEARS[basin.time_unit], {}
        span, x = basin.start - basin.end, basin.x
        for kind, table in self.tables.items():
            names = [n for n in table if n in AGES or (n == "error" and kind == "dates")]
            tables[kind] = table = table.assign(**{n: factor * table[n] for n in names})
            if "x" in table:
                fault = f"an x off the section, which runs from {x[0]:g} to {x[-1]:g} m"
                self._refuse(kind, ~table["x"].between(x[0], x[-1]), fault)
            for name in (n for n in AGES if n in table):
                # A measured age may stray by its error.
                slack = span * (0.25 if kind == "dates" else SLACK)
                fault = f"an age outside {basin.end:g} to {basin.start:g} {basin.time_unit}"
                self._refuse(
                    kind, ~table[name].between(basin.end - slack, basin.start + slack), fault
                )
        return Observations(**tables, time_unit=basin.time_unit, notes=self.notes)
