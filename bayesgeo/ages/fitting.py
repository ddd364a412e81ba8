"""From ages and errors to the posterior of their mixture."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import ArrayLike

from bayesgeo.ages.choices import Family, Priors
from bayesgeo.ages.clusters import clustered
from bayesgeo.ages.conjugate import ConjugateUpdate
from bayesgeo.ages.exchange import Exchange
from bayesgeo.ages.jumps import LightBirthDeath, SplitMerge
from bayesgeo.ages.model import Grains, Mixture, in_use
from bayesgeo.ages.options import DEFAULT_BOUND, LARGEST_BOUND, checked_grains, checked_samples
from bayesgeo.ages.predictive import CURVE_DRAWS, Measured, mixture_densities, select_draws
from bayesgeo.ages.reading import Sample
from bayesgeo.ages.reallocation import Reallocation, allocate
from bayesgeo.ages.relabelling import effective_sizes, relabel
from bayesgeo.inference.bound import sample_under_bound
from bayesgeo.inference.kernels import ReversibleJump
from bayesgeo.inference.moves.birth_death import BirthDeath
from bayesgeo.inference.moves.excursion import Excursion
from bayesgeo.inference.moves.move import Move
from bayesgeo.inference.moves.random_walk import RandomWalk
from bayesgeo.inference.position import Position
from bayesgeo.posterior.diagnostics import LEAST_ESS
from bayesgeo.posterior.draws import over_draws, thinned

# The density must converge at this many grains, evenly spaced in rank.
WATCHED_GRAINS = 16
# From this many grains, components overlap and change slowly. Chains must be long, so there are
# fewer of them, and most of their steps are taken among clusters of grains.
LARGE, LARGE_CHAINS = 1000, 4
WARMUP = 250  # The moves have little to tune, and real samples settle within about 150 sweeps.


def moves(model: Mixture, *, error_free: bool = False, clustered: bool = False) -> list[Move]:
    """The moves of one sweep. ``error_free`` promises that every error is 0, and ``clustered``
    that the grains have ``clusters``."""
    parameters = model.parameters
    jumps: list[Move] = [SplitMerge(parameters, repeats=8), LightBirthDeath(parameters, repeats=4)]
    if clustered:
        birth = LightBirthDeath(parameters, repeats=2)
        inner = birth, Exchange(parameters, repeats=8), SplitMerge(parameters, repeats=16)
        jumps = [birth, Excursion(inner, Grains.rough, rounds=30)]
    if error_free and (model.family, model.priors) == ("normal", "richardson-green"):
        return [*jumps, ConjugateUpdate()]
    walks = [RandomWalk(site, repeats=8 if clustered else 2) for site in model.hyperparameters]
    return [*jumps, *walks, Reallocation(parameters, rounds=4)]


def _derived(position: Position, key: PRNGKeyArray) -> dict[str, Array]:
    grains: Grains = position.program.args[0]
    active = position.active("k")
    component = allocate(position, jax.random.uniform(key, grains.age.shape, np.float32))
    members = jax.ops.segment_sum(grains.counted, component, len(active))
    ranks = np.linspace(0, 1, WATCHED_GRAINS) * (grains.counted.sum() - 1)
    total, weight = position.total("density"), in_use(active, position["weight"])
    return {
        "weight": jnp.where(active, (weight / weight.sum(0)).T, jnp.nan).T,
        "occupied": (members > 0).sum(),
        "density": (total / grains.own(weight.sum(0)))[ranks.round().astype(int)],
        "unexplained": (grains.counted * (total <= jnp.finfo(total.dtype).tiny)).sum(),
    }


@lru_cache(maxsize=8)
def _kernel(model: Mixture, error_free: bool, tempered: bool, clustered: bool) -> ReversibleJump:
    """Kept, so that samples of like size share compiled code."""
    sweep = moves(model, error_free=error_free and not tempered, clustered=clustered)
    if tempered:  # Hot chains cannot reallocate.
        walks = (RandomWalk(site, repeats=8) for site in ("weight", *model.parameters))
        sweep += [BirthDeath("k", repeats=4), *walks]
    kernel = ReversibleJump(model, moves=sweep, default_moves=False, derived=_derived)
    kernel.least_warmup = WARMUP
    return kernel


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
    **options: Any,
) -> xr.DataTree:
    """Sample a mixture with an unknown number of components until it has converged.

    Args:
        age: One measured age for each grain.
        error: The absolute 1 sigma errors, in the unit of the ages; 0 for exact values.
        family: The shape of a component.
        priors: ``"richardson-green"`` gives the priors of their 1997 paper.
        max_components: The bound on k. By default it starts at 30, and doubles while it binds.
        options: ``seed``, ``ess`` and the other settings of ``bg.sample``.

    Returns:
        The draws of ``k``, of ``occupied`` (how many components own a grain) and of each
        component's parameters, whose ``weight`` sums to 1.
    """
    grains = Measured(*checked_grains(age, error, family, priors))
    return sample_mixture(grains, family, priors, max_components, **options)


def fit_shared(
    samples: Mapping[str, Sample | tuple[ArrayLike, ArrayLike]],
    *,
    family: Family = "skew-t",
    max_components: int | None = None,
    **options: Any,
) -> xr.DataTree:
    """Sample components that several samples share, each in its own proportions.

    ``samples`` is what ``read`` returns, or has each one's ages and 1 sigma errors by its name.
    The rest is as for ``fit``. The result has ``proportion`` by sample, and ``weight`` for all
    the grains together.
    """
    grains = Measured(*checked_samples(samples, family))
    return sample_mixture(grains, family, "geological", max_components, list(samples), **options)


def _with_pooled(draws: Mapping[str, Any], grains: Measured) -> Mapping[str, Any]:
    if grains.sample is None:
        return draws
    pooled = draws["weight"] @ np.bincount(grains.sample) / len(grains.sample)
    return {**draws, "weight": pooled, "proportion": draws["weight"]}


def sample_mixture(
    grains: Measured,
    family: Family,
    priors: Priors,
    max_components: int | None,
    names: Sequence[str] = (),
    **options: Any,
) -> xr.DataTree:
    """``names`` are those of the samples, if there are several."""
    tempered = any(
        map(options.get, ("evidence_error", "parallel_tempering", "simulated_annealing"))
    )

    large = len(grains.age) >= LARGE
    if large and options.get("ess", LEAST_ESS) <= LEAST_ESS:
        options["num_chains"] = options.get("num_chains") or LARGE_CHAINS

    data = Grains.of(*grains)
    if large and family != "zero-width" and grains.error.any() and not (names or tempered):
        data = data._replace(clusters=clustered(grains.age, grains.error, len(data.age)))

    def kernel(bound: int) -> ReversibleJump:
        model = Mixture(family, bound, priors, len(names) or 1)
        return _kernel(model, not grains.error.any(), tempered, data.clusters is not None)

    def table_is_sound(draws: Mapping[str, np.ndarray]) -> bool:
        least = min(options.get("ess", LEAST_ESS), LEAST_ESS)
        return bool(effective_sizes(relabel(_with_pooled(draws, grains), grains)).min() > least)

    result = sample_under_bound(
        kernel,
        data,
        "max_components",
        DEFAULT_BOUND if max_components is None else max_components,
        LARGEST_BOUND if max_components is None else None,
        stop=lambda draws: bool(draws["unexplained"].all()),
        fault=_underflow,
        until=table_is_sound,
        **options,
    )
    result.attrs |= {"family": family, "priors": priors}
    if names:
        posterior = result["posterior"].to_dataset()
        *dims, by_sample = posterior["weight"].dims
        found = _with_pooled({"weight": posterior["weight"].to_numpy()}, grains)
        result["posterior"] = posterior.drop_dims([by_sample]).assign(
            weight=(dims, found["weight"]),
            proportion=([*dims, "sample"], found["proportion"]),
            sample=("sample", [str(name) for name in names]),
        )
    result["posterior"]["k_slot"].attrs["exchangeable"] = 1
    kept = thinned(result, len(grains.age), CURVE_DRAWS)
    densities = mixture_densities(select_draws(kept, None, kept["k"].size), grains)
    pointwise = np.log(np.maximum(densities, np.finfo(float).tiny))
    add_grains(result, grains, pointwise, kept)
    return result


def add_grains(
    result: xr.DataTree, grains: Measured, pointwise: np.ndarray, kept: xr.Dataset
) -> None:
    """Stores them as ``measurements`` reads them, with their likelihoods in ``kept`` draws."""
    result["log_likelihood"] = over_draws({"age": pointwise}, kept).rename(age_dim_0="grain")
    coordinates = {"grain": np.arange(len(grains.age))}
    known = zip(["error", "counts", "sample_number"], grains[1:], strict=True)
    result["observed_data"] = xr.Dataset({"age": ("grain", grains.age)}, coordinates)
    result["constant_data"] = xr.Dataset(
        {name: (("grain", "count")[: own.ndim], own) for name, own in known if own is not None},
        coordinates,
    )
