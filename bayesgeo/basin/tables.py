"""Burial worked out beforehand at a few eroded thicknesses, so that proposals interpolate."""

from itertools import product
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from bayesgeo.basin import burial, heat
from bayesgeo.basin.well import Well

# Time is cut evenly into this many steps, and then where the temperatures bend most.
EVEN_STEPS, STEPS = 24, 55
CASES = (1, 17, 9, 7)  # Thicknesses of each uncertain erosion, by how many of them there are.
USUAL_FLUX = 0.07


def surface(well: Well, ages: np.ndarray) -> np.ndarray:
    return np.interp(ages, *well.surface.T)


def time_steps(well: Well, steps: int = STEPS) -> Float[np.ndarray, " age"]:
    """Ages from 0 to the start, at which straight lines best follow the rocks' temperatures."""
    even = np.linspace(0, well.start, steps * EVEN_STEPS // STEPS + 1)
    needed = [*even, *(age for erosion in well.erosion for age in erosion.ages)]
    bends = [age for layer in well.layers() for age in layer[:2]]
    ages = np.unique(
        [*needed, *bends, *well.surface[:, 0], *np.linspace(0, well.start, 4 * steps)]
    ).clip(0, well.start)
    ages, depths = np.unique(ages), well.base * np.array([1 / 3, 2 / 3, 1])
    column = burial.bury(
        well, np.array([[np.mean(e.thickness) for e in well.erosion]]), ages, depths
    )
    paths = USUAL_FLUX * heat.steady(column)[0, 0][:, burial.places(well, depths)].T + surface(
        well, ages
    )
    chosen = np.isin(ages, needed)
    while chosen.sum() <= steps:
        errors = sum((path - np.interp(ages, ages[chosen], path[chosen])) ** 2 for path in paths)
        chosen[np.where(chosen, -1, errors).argmax()] = True
    return ages[chosen]


def knots(well: Well, spacing: float) -> Float[np.ndarray, " knot"]:
    """Those of the reflectances' depths that leave no gap wider than ``spacing`` or with an
    unconformity in it, unless it holds no data."""
    depths, units = np.unique(well.reflectance["depth"].to_numpy(float)), well.units
    breaks = units["bottom"][units["top_age"].shift(-1) > units["bottom_age"]]
    sequence, kept = np.searchsorted(breaks, depths), list(depths[:1])
    for index in range(1, len(depths) - 1):
        widest = min(spacing, kept[-1])  # Near the surface, age changes by a large factor.
        if depths[index + 1] - kept[-1] > widest or sequence[index - 1] != sequence[index + 1]:
            kept.append(depths[index])
    return np.unique([*kept, *depths[-1:]])


class Tables(NamedTuple):
    """What gives the temperatures of the rocks that lie at some depths today.

    Attributes:
        cases: By each uncertain thickness: ``heat.steady`` at those rocks, or the whole column.
    """

    ages: Float[np.ndarray, " age"]
    surface: Float[np.ndarray, " age"]
    deposited: Float[np.ndarray, " depth"]
    places: Int[np.ndarray, " depth"]
    cases: Float[np.ndarray, "*thickness quantity age place"]

    @classmethod
    def of(cls, well: Well, ages: np.ndarray, depths: np.ndarray, transient: bool) -> Self:
        count = CASES[len(well.uncertain)]
        each = [
            np.linspace(*e.thickness, count if np.ptp(e.thickness) else 1) for e in well.erosion
        ]
        column = burial.bury(well, np.array(list(product(*each))), ages, depths)
        places = burial.places(well, depths)
        cases = (
            np.array(column) if transient else heat.steady(column)[..., places].astype("float32")
        )
        cases = cases.swapaxes(0, 1).reshape(
            *[count] * len(well.uncertain), *cases.shape[:1], *cases.shape[2:]
        )
        return cls(ages, surface(well, ages), well.deposited(depths), places, cases)

    def temperatures(
        self, flux: Float[Array, " age"], factor: Array, eroded: Float[Array, " erosion"]
    ) -> Float[Array, "age depth"]:
        """From the basal ``flux`` in W/m², a ``factor`` on conductivity, and each uncertain
        thickness as a share of its range."""
        count, sides = len(eroded), self.cases.shape
        position = eroded * (sides[0] - 1)
        first = jnp.clip(position.astype("int32"), 0, sides[0] - 2)
        starts = [*first, *np.zeros(3, "int32")]
        own = jax.lax.dynamic_slice(self.cases, starts, (*[2] * count, *sides[count:]))
        for share in (position - first).astype(own.dtype):
            own = own[0] + share * (own[1] - own[0])
        if len(own) == len(burial.Column._fields):
            column = burial.Column._make([own[0], own[1] / factor, *own[2:]])
            return heat.transient(column, jnp.asarray(self.ages), jnp.asarray(self.surface), flux)[
                :, self.places
            ]
        surface, flux, factor = (
            jnp.asarray(a, own.dtype)[..., None] for a in (self.surface, flux, factor)
        )
        return surface + (flux * own[0] + own[1]) / factor
