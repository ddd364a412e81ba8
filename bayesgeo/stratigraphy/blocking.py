"""Turns observations into the data that are fitted, so that finer sampling adds no weight."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesgeo.stratigraphy.basin import Basin
from bayesgeo.stratigraphy.observations import SLACK, Observations
from bayesgeo.tables.table import InputError

SLICES, MOST_SLICES, STRETCHES = 30, 300, 40
# The errors that are expected where none are stated: in φ, and as shares of the greatest
# thickness and of the span of ages.
LOG_ERROR, THICKNESS_ERROR, DATE_ERROR = 0.2, 0.02, 0.02
MISMATCH = 0.2  # The share by which a well's units may fail to add up to it, beyond their error.


def phi(size: pd.Series) -> pd.Series:
    """Krumbein's scale, from µm."""
    return -np.log2(size / 1000)


class Blocked(NamedTuple):
    """Each table has ``observed`` and ``error``, and ``place`` if its noise is correlated.

    ``low`` and ``high`` are shares of a well's thickness, from its base. ``samples`` lists the
    x of the points that a stretch averages.
    """

    wells: pd.DataFrame
    types: dict[str, pd.DataFrame]
    resolution: float
    stretch: float
    notes: list[str]

    @property
    def size(self) -> int:
        return sum(map(len, self.types.values()))


def _logs(data: Observations, slices: pd.Series) -> pd.DataFrame:
    logs = data.logs.assign(height=data.heights(data.logs))
    logs = logs[logs["height"].between(0, 1)]
    if lost := sorted(set(data.logs["well"]) - set(logs["well"])):
        raise InputError(f"The log of well {lost[0]!r} has no depth between its top and base.")
    count = slices[logs["well"]].to_numpy()
    logs = logs.assign(place=np.minimum(logs["height"] * count // 1, count - 1))
    means = logs.groupby(["well", "place"], as_index=False)["grain_size"].mean()
    count = slices[means["well"]].to_numpy()
    means = means.assign(low=means["place"] / count, high=(means["place"] + 1) / count)
    return means.assign(observed=phi(means.pop("grain_size")), error=LOG_ERROR)


def _units(data: Observations, basin: Basin, thickness: pd.Series, error: float) -> pd.DataFrame:
    """With each well's whole thickness, unless its units already add up to that."""
    units, span = data.units, basin.start - basin.end
    covered = (units["base_age"] - units["top_age"]).groupby(units["well"]).sum()
    open_ = covered.reindex(thickness.index, fill_value=0) < span * (1 - 100 * SLACK)
    total = units.groupby("well")["thickness"].sum().reindex(thickness.index, fill_value=0)
    slack = MISMATCH * thickness + 3 * error
    if (wrong := (total > thickness + slack) | (~open_ & (total < thickness - slack))).any():
        name = wrong.idxmax()
        raise InputError(
            f"The units of well {name!r} add up to {total[name]:.4g} m, but its top and base are "
            f"{thickness[name]:.4g} m apart. Check both, and their units."
        )
    whole = thickness[open_].reset_index(name="thickness")
    whole = whole.assign(top_age=basin.end, base_age=basin.start)
    units = pd.concat([t for t in (units, whole) if len(t)] or [units], ignore_index=True)
    return _with_error(units, error).rename(columns={"thickness": "observed"})


def _with_error(table: pd.DataFrame, error: float) -> pd.DataFrame:
    return table.assign(error=table["error"].fillna(error) if "error" in table else error)


def blocked(data: Observations, basin: Basin, resolution: float | None = None) -> Blocked:
    """Logs are averaged in slices about ``resolution`` thick, and thickness in stretches."""
    data = data.within(basin)
    wells = data.wells.set_index("well")
    thickness = wells["base"] - wells["top"]
    greatest = np.max([*thickness, *data.thickness["thickness"]])
    if not greatest:
        raise InputError("Every thickness is zero, so there is no section to fit.")
    resolution = resolution or greatest / SLICES
    if greatest / resolution > MOST_SLICES:
        raise InputError(f"resolution must be at least {greatest / MOST_SLICES:.3g} m here.")
    slices = np.maximum((thickness / resolution).round(), 1)
    profile = _with_error(data.thickness, THICKNESS_ERROR * greatest)
    along = profile["x"] - profile["x"].min()
    stretch = max(basin.width, along.max() / STRETCHES)
    place = (along / stretch).round().rename("place")
    stretches = profile.groupby(place)
    profile = stretches[["x", "thickness", "error"]].mean()
    profile = profile.assign(samples=stretches["x"].agg(list)).reset_index()
    dates = _with_error(data.dates, DATE_ERROR * (basin.start - basin.end))
    height, half = data.heights(dates), 0.25 / slices[dates["well"]].to_numpy()
    dates = dates.assign(low=(height - half).clip(0), high=(height + half).clip(None, 1))
    types = {
        "log": _logs(data, slices),
        "unit": _units(data, basin, thickness, THICKNESS_ERROR * greatest),
        "thickness": profile.rename(columns={"thickness": "observed"}),
        "date": dates.rename(columns={"age": "observed"}),
    }
    outside = (~data.heights(data.logs).between(0, 1)).sum()
    notes = [f"Logs are averaged over about {resolution:.2g} m."] * bool(len(data.logs))
    notes += [f"{outside:,} of their samples lie above a top or below a base."] * bool(outside)
    types = {name: table for name, table in types.items() if len(table)}
    return Blocked(wells, types, resolution, stretch, notes)
