"""Vitrinite reflectance from parallel first-order reactions, by three published schemes."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as apart
from jaxtyping import Array, ArrayLike, Float

from bayesgeo.basin.options import Kinetics
from bayesgeo.thermochron.decay import KELVIN
from bayesgeo.thermochron.options import require_choice
from bayesgeo.thermochron.steps import ascending

GAS, MYR = 1.987, 3.15576e13  # cal/(mol K), and s
# Every scheme's activation energies are among these, in cal/mol.
LOWEST, SPACING, ENERGIES = 34_000, 2_000, 24
# Rates are summed with this frequency factor, per Myr, which keeps them within single precision.
FREQUENCY = 1e13 * MYR
POINTS = 16


class Scheme(NamedTuple):
    frequency: float  # Per Myr.
    first: int  # The place of its lowest energy.
    initial: float  # %Ro
    weights: str

    def log_reflectance(self, doses: Float[Array, "*path energy"]) -> Float[Array, "*path"]:
        own = np.array(self.weights.split(), doses.dtype)
        weights = np.pad(own, (self.first, ENERGIES - self.first - len(own)))
        reacted = 1 - jnp.exp(-self.frequency / FREQUENCY * doses)
        return float(np.log(self.initial)) + 3.7 * (weights * reacted).sum(-1)


SCHEMES = {
    # Sweeney and Burnham (1990)
    "easy_ro": Scheme(
        1e13 * MYR, 0, np.exp(-1.6),
        ".03 .03 .04 .04 .05 .05 .06 .04 .04 .07 .06 .06 .06 .05 .05 .04 .03 .02 .02 .01",
    ),
    # Nielsen et al. (2017)
    "basin_ro": Scheme(
        float(np.exp(60.9856)), 0, 0.2104,
        ".0185 .0143 .0569 .0478 .0497 .0344 .0344 .0322 .0282 .0062 "
        ".1155 .1041 .1023 .0760 .0593 .0512 .0477 .0086 .0246 .0096",
    ),
    # Burnham and others (2017)
    "easy_ro_dl": Scheme(
        2e14 * MYR, 2, np.exp(-1.5),
        ".02 .03 .04 .05 .04 .04 .03 .04 .07 .10 .09 .07 .06 .05 .05 .04 .04 .03 .03 .03",
    ),
}  # fmt: skip


def doses(
    duration: Float[Array, "*path segment"], temperature: Float[Array, "*path node"], points: int
) -> Float[Array, "*path energy"]:
    """Each reaction's rate integrated through time, by Gauss and Legendre's rule."""
    kelvin, rule = temperature + KELVIN, np.polynomial.legendre.leggauss(points)
    places, weights = (own.tolist() for own in rule)
    inner = [kelvin[..., :-1] + (1 + place) / 2 * jnp.diff(kelvin) for place in places]
    inverse = apart(1 / (GAS * jnp.concatenate(inner, -1)))
    time = jnp.concatenate([weight / 2 * duration for weight in weights], -1)
    # Each rate is a product of two factors, so 10 exponentials give all 24.
    fine = LOWEST + SPACING * np.arange(6, dtype=kelvin.dtype)[:, None]
    coarse = SPACING * np.arange(0, ENERGIES, 6, dtype=kelvin.dtype)[:, None]
    first = time[..., None, :] * jnp.exp(float(np.log(FREQUENCY)) - fine * inverse[..., None, :])
    second = jnp.exp(-coarse * inverse[..., None, :])
    total = jnp.einsum("...an,...bn->...ab", second, first, precision="highest")
    return total.reshape(*total.shape[:-2], ENERGIES)


def vitrinite_reflectance(
    time: Float[ArrayLike, " node"],
    temperature: Float[ArrayLike, " node"],
    model: Kinetics = "easy_ro",
) -> Float[Array, ""]:
    """%Ro at the end of a history in Ma before present, in either order, and in °C.

    ``model`` is ``"easy_ro"``, ``"basin_ro"`` or ``"easy_ro_dl"``.
    """
    require_choice("model", model, Kinetics)
    time, temperature, valid = ascending(time, temperature)
    total = doses(jnp.diff(time), temperature, POINTS)
    return jnp.where(valid, jnp.exp(SCHEMES[model].log_reflectance(total)), jnp.nan)
