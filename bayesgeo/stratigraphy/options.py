"""The choices of an inversion, apart from the solvers so as to need no JAX."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import AfterValidator, Field

from bayesgeo.stratigraphy.basin import Basin
from bayesgeo.stratigraphy.blocking import Blocked
from bayesgeo.stratigraphy.processes import Process
from bayesgeo.tables.settings import Nodes, wide
from bayesgeo.tables.table import InputError, listed

# By default, supply may reach this many times the mean rate at which the section grew.
SUPPLY_FACTOR = 5


Range = Annotated[tuple[float, float], AfterValidator(wide)]


class Settings(Nodes):
    """What a user may say of an inversion. The manual describes each."""

    sea_level: Range | None = None
    supply: Range | None = None
    unknown: dict[str, Range] = Field(default_factory=dict)
    resolution: float | None = Field(default=None, gt=0)
    model_error: bool = True
    realizations: int = Field(default=20, ge=1, le=1000)


class Prior(NamedTuple):
    """Nodes are uniform in these ranges, and ``unknown`` settings log-uniform in theirs."""

    sea_level: tuple[float, float]
    supply: tuple[float, float]
    unknown: tuple[tuple[str, tuple[float, float]], ...] = ()
    mean_nodes: float = 5.0

    def count_weights(self, k: np.ndarray) -> np.ndarray:
        return np.array([self.mean_nodes**n / math.gamma(n + 1) for n in k])

    def describe(self, basin: Basin) -> str:
        others = "".join(f", {name} {low:.3g} to {high:.3g}" for name, (low, high) in self.unknown)
        return (
            f"The prior has sea level from {self.sea_level[0]:.4g} to {self.sea_level[1]:.4g} m, "
            f"supply {self.supply[0]:.3g} to {self.supply[1]:.3g} m²/{basin.time_unit}{others}, "
            f"and on average {self.mean_nodes:g} free nodes in each history."
        )


def _growth(data: Blocked, basin: Basin) -> float:
    """The preserved area over the time that it took, with thickness linear between the data."""
    x, thickness = list(data.wells["x"]), list(data.wells["base"] - data.wells["top"])
    if (profile := data.types.get("thickness")) is not None:
        x, thickness = [*x, *profile["x"]], [*thickness, *profile["observed"]]
    order = np.argsort(x)
    along = np.interp(basin.x, np.array(x)[order], np.array(thickness)[order])
    return float(along.sum() * basin.width / (basin.start - basin.end))


def prior_of(data: Blocked, basin: Basin, process: Process, settings: Settings) -> Prior:
    """The prior, once the process is known to be stable throughout it."""
    if wrong := [name for name in settings.unknown if name not in process.uncertain]:
        raise InputError(f"{wrong[0]!r} cannot be unknown. These can: {listed(process.uncertain)}.")
    process.check(basin)
    for name, ends in settings.unknown.items():
        if ends[0] <= 0:
            raise InputError(f"The range of {name} must be positive, as its prior is log-uniform.")
        for end in ends:
            type(process).checked(dict(process) | {name: end}, "unknown").check(basin)
    if settings.supply and settings.supply[0] < 0:
        raise InputError("supply cannot be negative.")
    surfaces = basin.basement(np.array([basin.start, basin.end]))
    sea_level = settings.sea_level or (float(surfaces.min()), float(surfaces.max()))
    if sea_level[0] == sea_level[1]:
        raise InputError("The profile is flat, so give the range of sea_level.")
    supply = settings.supply or (0.0, SUPPLY_FACTOR * _growth(data, basin))
    return Prior(sea_level, supply, tuple(settings.unknown.items()), settings.mean_nodes)
