"""The mixture's density in each posterior draw, and its credible band."""

from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.special import softmax

from bayesgeo.ages.families import component_density
from bayesgeo.ages.options import PARAMETERS
from bayesgeo.posterior.diagnostics import interval

# Densities are evaluated in tiles of one shape, so that they are compiled once.
TILE_COMPONENTS, TILE_AGES = 512, 128
CURVE_DRAWS, CURVE_POINTS = 1000, 384

Draws = dict[str, Float[np.ndarray, "draw slot"]]

_tile = jax.jit(
    jax.vmap(lambda age, error, shape: component_density(age, error, *shape), (None, None, 0))
)


def measurements(result: xr.DataTree) -> tuple[np.ndarray, np.ndarray]:
    """The fitted ages and their 1 sigma errors."""
    return result["observed_data"]["age"].to_numpy(), result["constant_data"]["error"].to_numpy()


def select_draws(posterior: Any, k: int | None, most: int) -> Draws:
    """Weights and parameters in at most ``most`` evenly spaced draws, with ``k`` components."""
    counts = np.ravel(posterior["k"])
    chosen = np.arange(counts.size) if k is None else np.flatnonzero(counts == k)
    if not chosen.size:
        raise ValueError(f"No draw has k = {k}; they run from {counts.min()} to {counts.max()}.")
    chosen = chosen[np.linspace(0, chosen.size - 1, min(chosen.size, most)).astype(int)]
    return {
        name: np.asarray(posterior[name]).reshape(counts.size, -1)[chosen, : counts[chosen].max()]
        for name in ("weight", *PARAMETERS["skew-t"])
        if name in posterior
    }


def weighted_densities(
    draws: Draws, age: np.ndarray, error: np.ndarray
) -> Float[np.ndarray, "component age"]:
    """Weight times density for every component of every draw, in order."""
    used = np.isfinite(draws["weight"])
    weight, *shape = (values[used] for values in draws.values())

    def tiles(values: np.ndarray, size: int) -> np.ndarray:
        return np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)

    by_age = list(zip(tiles(age, TILE_AGES), tiles(error, TILE_AGES), strict=True))
    by_component = zip(*(tiles(values, TILE_COMPONENTS) for values in shape), strict=True)
    with jax.enable_x64():
        terms = np.block([[np.asarray(_tile(*at, part)) for at in by_age] for part in by_component])
    return np.multiply(weight[:, None], kept := terms[: len(weight), : len(age)], out=kept)


def mixture_densities(
    draws: Draws, age: np.ndarray, error: np.ndarray
) -> Float[np.ndarray, "draw age"]:
    counts = np.isfinite(draws["weight"]).sum(1)
    tiles = (slice(first, first + TILE_AGES) for first in range(0, len(age), TILE_AGES))
    terms = (weighted_densities(draws, age[tile], error[tile]) for tile in tiles)
    return np.hstack([np.add.reduceat(part, counts.cumsum() - counts) for part in terms])


def _grid(age: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Ages that cover the sample, closer together where there are grains."""
    margin = 0.05 * np.ptp(age)
    low, high = (age - 2 * error).min() - margin, (age + 2 * error).max() + margin
    even = np.linspace(max(low, 0) if age.min() >= 0 else low, high, CURVE_POINTS // 2)
    near = (age + error * np.linspace(-2, 2, 9)[:, None]).ravel().clip(even[0], high)
    return np.union1d(even, np.quantile(near, np.linspace(0, 1, CURVE_POINTS // 2)))


def _typical_error(at: np.ndarray, age: np.ndarray, error: np.ndarray) -> np.ndarray:
    """A smooth running mean of the errors, over about a twentieth of the range of ages."""
    bandwidth = (np.ptp(age) + error.mean()) / 20
    return softmax(-0.5 * ((at[:, None] - age) / bandwidth) ** 2, axis=1) @ error


def density(
    result: xr.DataTree,
    k: int | None = None,
    *,
    at: ArrayLike | None = None,
    measured: bool = False,
) -> pd.DataFrame:
    """The ``mean`` density of true ages, per unit of age, with a pointwise 95% credible band.

    It averages over all k, unless one is given. If ``measured``, it is blurred by the error
    typical of each age, as a histogram of the grains is.
    """
    if result.attrs["family"] == "zero-width" and not measured:
        raise ValueError(
            "The true ages of zero-width components have no density: use measured=True."
        )
    age, error = measurements(result)
    at = _grid(age, error) if at is None else np.atleast_1d(np.asarray(at, float))
    blur = _typical_error(at, age, error) if measured else np.zeros_like(at)
    curves = mixture_densities(select_draws(result["posterior"], k, CURVE_DRAWS), at, blur)
    low, high = np.quantile(curves, interval(), axis=0)
    return pd.DataFrame(
        {"mean": curves.mean(0), "low": low, "high": high}, pd.Index(at, name="age")
    )
