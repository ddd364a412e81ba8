"""From ages and errors to the posterior of their mixture."""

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
from bayesgeo.ages.predictive import CURVE_DRAWS, mixture_densities, select_draws
from bayesgeo.ages.reallocation import Reallocation, allocate
from bayesgeo.ages.relabelling import effective_sizes, relabel
from bayesgeo.inference.bound import sample_under_bound
from bayesgeo.inference.driver import MINUTES
from bayesgeo.inference.kernels import ReversibleJump
from bayesgeo.inference.moves.birth_death import BirthDeath
from bayesgeo.inference.moves.move import Move
from bayesgeo.inference.moves.random_walk import RandomWalk
from bayesgeo.inference.position import Position
from bayesgeo.posterior.diagnostics import LEAST_ESS
from bayesgeo.posterior.draws import over_draws, thinned

# The density must converge at this many grains, evenly spaced in rank.
WATCHED_GRAINS = 16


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
def _kernel(model: Mixture, error_free: bool, tempered: bool) -> ReversibleJump:
    """Kept, so that samples of like size share compiled code."""
    sweep = moves(model, error_free=error_free and not tempered)
    if tempered:  # Hot chains cannot reallocate.
        walks = (RandomWalk(site, repeats=8) for site in ("weight", *model.parameters))
        sweep += [BirthDeath("k", repeats=4), *walks]
    return ReversibleJump(model, moves=sweep, default_moves=False, derived=_derived)


def _underflow(result: xr.DataTree) -> str | None:
    posterior = result["posterior"]
    if not (unexplained := int(posterior["unexplained"].max())):
        return None
    return (
        f"with k at most {int(posterior['k'].max())}, the likelihood of {unexplained} of the "
        "grains underflows, as no component is near them. Raise max_components, or remove outliers."
    )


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
    bound = DEFAULT_BOUND if max_components is None else max_components
    tempered = any(
        map(options.get, ("evidence_error", "parallel_tempering", "simulated_annealing"))
    )

    def table_is_sound(draws: Mapping[str, np.ndarray]) -> bool:
        least = min(options.get("ess", LEAST_ESS), LEAST_ESS)
        return bool(effective_sizes(relabel(draws, age, error)).min() > least)

    result = sample_under_bound(
        lambda bound: _kernel(Mixture(family, bound, priors), not error.any(), tempered),
        Grains.of(age, error),
        "max_components",
        bound,
        LARGEST_BOUND if max_components is None else None,
        max_minutes=max_minutes,
        stop=lambda draws: bool(draws["unexplained"].all()),
        fault=_underflow,
        until=table_is_sound,
        **options,
    )
    result.attrs |= {"family": family, "priors": priors}
    coordinates = {"grain": np.arange(len(age))}
    result["observed_data"] = xr.Dataset({"age": ("grain", age)}, coordinates)
    result["constant_data"] = xr.Dataset({"error": ("grain", error)}, coordinates)
    result["posterior"]["k_slot"].attrs["exchangeable"] = 1
    kept = thinned(result, len(age), CURVE_DRAWS)
    densities = mixture_densities(select_draws(kept, None, kept["k"].size), age, error)
    pointwise = np.log(np.maximum(densities, np.finfo(float).tiny))
    result["log_likelihood"] = over_draws({"age": pointwise}, kept).rename(age_dim_0="grain")
    return result
