"""The mixture's density in each posterior draw, and its credible band."""

from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy.special import softmax

from bayesgeo.ages.model import likelihood
from bayesgeo.ages.options import PARAMETERS
from bayesgeo.inference.compiler import jitted
from bayesgeo.posterior.batches import take
from bayesgeo.posterior.diagnostics import interval

# Densities are evaluated in tiles of one shape, so that they are compiled once.
TILE_COMPONENTS, TILE_AGES = 512, 128
CURVE_DRAWS, CURVE_POINTS = 1000, 384

Draws = dict[str, Float[np.ndarray, "draw slot ..."]]


class Measured(NamedTuple):
    """Some grains in the user's order, with the fields of ``Grains``."""

    age: Float[np.ndarray, " grain"]
    error: Float[np.ndarray, " grain"]
    counts: Float[np.ndarray, "grain 3"] | None = None
    sample: Int[np.ndarray, " grain"] | None = None

    def tiles(self) -> list["Measured"]:
        return [take(self, slice(n, n + TILE_AGES)) for n in range(0, len(self.age), TILE_AGES)]


_tile = jax.vmap(lambda grains, shape: likelihood(grains, *shape), (None, 0))


def measurements(result: xr.DataTree) -> Measured:
    """The grains that were fitted."""
    known = {str(name): own.to_numpy() for name, own in result["constant_data"].data_vars.items()}
    age = result["observed_data"]["age"].to_numpy()
    return Measured(age, known["error"], known.get("counts"), known.get("sample_number"))


def sample_names(result: xr.DataTree) -> list[str]:
    """Those of the samples that share the components, if several do."""
    coordinates = result["posterior"].coords
    return coordinates["sample"].to_numpy().tolist() if "sample" in coordinates else []


def select_draws(posterior: Any, k: int | None, most: int) -> Draws:
    """Weights and parameters in at most ``most`` evenly spaced draws, with ``k`` components."""
    counts = np.ravel(posterior["k"])
    chosen = np.arange(counts.size) if k is None else np.flatnonzero(counts == k)
    if not chosen.size:
        raise ValueError(f"No draw has k = {k}; they run from {counts.min()} to {counts.max()}.")
    chosen = chosen[np.linspace(0, chosen.size - 1, min(chosen.size, most)).astype(int)]
    where = *np.unravel_index(chosen, np.shape(posterior["k"])), slice(counts[chosen].max())
    names = "weight", *PARAMETERS["skew-t"], "proportion"
    return {name: np.asarray(posterior[name])[where] for name in names if name in posterior}


def weighted_densities(draws: Draws, grains: Measured) -> Float[np.ndarray, "component age"]:
    """Weight times density for every component of every draw, in order."""
    used = np.isfinite(draws["weight"])
    shape = [draws[name][used] for name in PARAMETERS["skew-t"] if name in draws]

    def tiles(arrays: Any, size: int) -> list[Any]:
        count = len(arrays[0])
        rows = np.minimum(np.arange(count + -count % size), count - 1)
        return [take(arrays, own) for own in rows.reshape(-1, size)]

    by_age = tiles(grains._replace(sample=None), TILE_AGES)
    with jax.enable_x64():
        parts = tiles(shape, TILE_COMPONENTS)
        terms = np.block([[np.asarray(jitted(_tile)(at, part)) for at in by_age] for part in parts])
    alike = grains.sample is None
    weight = draws["weight"][used, None] if alike else draws["proportion"][used][:, grains.sample]
    return np.multiply(weight, kept := terms[: len(weight), : len(grains.age)], out=kept)


def mixture_densities(draws: Draws, grains: Measured) -> Float[np.ndarray, "draw age"]:
    counts = np.isfinite(draws["weight"]).sum(1)
    terms = (weighted_densities(draws, tile) for tile in grains.tiles())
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
    sample: str | None = None,
    num_draws: int = CURVE_DRAWS,
) -> pd.DataFrame:
    """The ``mean`` density of true ages, per unit of age, with a pointwise 95% credible band.

    It averages over all k, unless one is given. If ``measured``, it is blurred by the error
    typical of each age, as a histogram of the grains is. Where samples share the components, it is
    that of one ``sample``, or else of all their grains.
    """
    if result.attrs["family"] == "zero-width" and not measured:
        raise ValueError(
            "The true ages of zero-width components have no density: use measured=True."
        )
    age, error, *_ = measurements(result)
    at = _grid(age, error) if at is None else np.atleast_1d(np.asarray(at, float))
    blur = _typical_error(at, age, error) if measured else np.zeros_like(at)
    draws = select_draws(result["posterior"], k, num_draws)
    if sample is not None:
        if sample not in (names := sample_names(result)):
            raise ValueError(f"The result has no sample {sample!r}. It has {names}.")
        draws["weight"] = draws["proportion"][..., names.index(sample)]
    curves = mixture_densities(draws, Measured(at, blur))
    low, high = np.quantile(curves, interval(), axis=0)
    return pd.DataFrame(
        {"mean": curves.mean(0), "low": low, "high": high}, pd.Index(at, name="age")
    )
