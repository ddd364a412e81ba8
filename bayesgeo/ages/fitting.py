"""From ages and errors to the posterior of their mixture."""

import time
import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import ArrayLike

from bayesgeo.ages.conjugate import ConjugateUpdate
from bayesgeo.ages.jumps import LightBirthDeath, SplitMerge
from bayesgeo.ages.model import Grains, Mixture
from bayesgeo.ages.options import DEFAULT_BOUND, LARGEST_BOUND, Family, Priors, checked_grains
from bayesgeo.ages.reallocation import Reallocation, allocate
from bayesgeo.ages.relabelling import effective_sizes, relabel
from bayesgeo.inference.driver import MINUTES, ConvergenceWarning, sample
from bayesgeo.inference.kernels import ReversibleJump
from bayesgeo.inference.moves.move import Move
from bayesgeo.inference.moves.random_walk import RandomWalk
from bayesgeo.inference.position import Position
from bayesgeo.posterior.diagnostics import LEAST_ESS

# The density must converge at this many grains, evenly spaced in rank.
WATCHED_GRAINS = 16
# The bound on k binds if it has more probability than the first; a run that has not yet
# converged is given up only at the second.
BINDING, CLEARLY_BINDING = 0.001, 0.02


def moves(model: Mixture, *, error_free: bool = False) -> list[Move]:
    """The moves of one sweep. ``error_free`` promises that every error is 0."""
    parameters = model.parameters
    jumps = [
        SplitMerge(parameters, repeats=8),
        LightBirthDeath(parameters, repeats=4),
    ]
    if error_free and (model.family, model.priors) == ("normal", "richardson-green"):
        return [*jumps, ConjugateUpdate()]
    walks = [RandomWalk(site, repeats=2) for site in model.hyperparameters]
    return [*jumps, *walks, Reallocation(parameters, rounds=4)]


def _derived(position: Position, key: PRNGKeyArray) -> dict[str, Array]:
    grains: Grains = position.program.args[0]
    active = position.active("k")
    component = allocate(position, jax.random.uniform(key, grains.age.shape, np.float32))
    members = jax.ops.segment_sum(grains.counted, component, len(active))
    ranks = np.linspace(0, 1, WATCHED_GRAINS) * (grains.counted.sum() - 1)
    total, weight = position.total("density"), jnp.where(active, position["weight"], jnp.nan)
    return {
        "weight": weight / jnp.nansum(weight),
        "occupied": (members > 0).sum(),
        "density": total[ranks.round().astype(int)] / jnp.nansum(weight),
        "unexplained": (grains.counted * (total <= jnp.finfo(total.dtype).tiny)).sum(),
    }


@lru_cache(maxsize=8)
def _kernel(model: Mixture, error_free: bool) -> ReversibleJump:
    """Kept, so that samples of like size share compiled code."""
    sweep = moves(model, error_free=error_free)
    return ReversibleJump(model, moves=sweep, default_moves=False, derived=_derived)


def _doubt_about_bound(result: xr.DataTree, bound: int, chosen: bool) -> str | None:
    """What is wrong with a result whose bound on k binds, if anything."""
    if unexplained := int(result["posterior"]["unexplained"].max()):
        return (
            f"with k at most {bound}, the likelihood of {unexplained} of the grains underflows, as "
            "no component is near them. Raise max_components, or remove outliers."
        )
    if not chosen:
        return (
            f"k still reaches its bound of {bound}, so its posterior depends on that bound. "
            "Allow more time, or choose the bound yourself with max_components."
        )
    return None


def fit(
    age: ArrayLike,
    error: ArrayLike,
    *,
    family: Family = "skew-t",
    priors: Priors = "geological",
    max_components: int | None = None,
    max_minutes: float = MINUTES,
    **options: Any,
) -> xr.DataTree:
    """Sample a mixture with an unknown number of components until it has converged.

    Args:
        age: One measured age for each grain.
        error: The absolute 1 sigma errors, in the unit of the ages; 0 for exact values.
        family: The shape of a component.
        priors: ``"richardson-green"`` gives the priors of their 1997 paper.
        max_components: The bound on k. By default it starts at 30, and doubles while it binds.
        max_minutes: The run ends after this long, converged or not.
        options: ``seed``, ``ess`` and the other settings of ``bg.sample``.

    Returns:
        The draws of ``k``, of ``occupied`` (how many components own a grain) and of each
        component's parameters, whose ``weight`` sums to 1.
    """
    age, error = checked_grains(age, error, family, priors)
    grains, deadline = Grains.of(age, error), time.monotonic() + 60 * max_minutes
    bound = DEFAULT_BOUND if max_components is None else max_components

    def share_at_bound(counts: np.ndarray) -> float:
        return float(np.mean(counts == bound))

    def hopeless(draws: Mapping[str, np.ndarray]) -> bool:
        if may_rise:
            return share_at_bound(np.array_split(draws["k"], 2, axis=1)[1]) > CLEARLY_BINDING
        return bool(draws["unexplained"].all())

    def table_is_sound(draws: Mapping[str, np.ndarray]) -> bool:
        least = min(options.get("ess", LEAST_ESS), LEAST_ESS)
        return bool(effective_sizes(relabel(draws, age, error)).min() > least)

    while True:
        may_rise = max_components is None and bound < LARGEST_BOUND
        kernel = _kernel(Mixture(family, bound, priors), not error.any())
        minutes = max(deadline - time.monotonic(), 0) / 60
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ConvergenceWarning)
            result = sample(
                kernel, grains, max_minutes=minutes, stop=hopeless, until=table_is_sound, **options
            )
        binds = share_at_bound(result["posterior"]["k"].to_numpy()) > BINDING
        if not (binds and may_rise and time.monotonic() < deadline):
            break
        bound *= 2

    if binds and (doubt := _doubt_about_bound(result, bound, max_components is not None)):
        result.attrs["converged"] = 0
        warnings.warn(f"Not converged: {doubt}", ConvergenceWarning, stacklevel=2)
    for warning in caught:
        warnings.warn(warning.message, stacklevel=2)
    result.attrs |= {"family": family, "priors": priors, "max_components": bound}
    result.attrs["bound_binds"] = int(binds)
    coordinates = {"grain": np.arange(len(age))}
    result["observed_data"] = xr.Dataset({"age": ("grain", age)}, coordinates)
    result["constant_data"] = xr.Dataset({"error": ("grain", error)}, coordinates)
    return result
