"""The maximum-likelihood and maximum-posterior models, polished from the best draws."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax.flatten_util import ravel_pytree

from bayesgeo.inference.arguments import Bound
from bayesgeo.inference.cache import Values
from bayesgeo.inference.climbing import climb, search
from bayesgeo.inference.moves.coordinates import Coordinates, Vector
from bayesgeo.inference.position import Position
from bayesgeo.inference.prior import numbered_key
from bayesgeo.inference.program import Program
from bayesgeo.inference.results import dataset
from bayesgeo.inference.smoothness import smooth_sites
from bayesgeo.posterior.batches import take
from bayesgeo.posterior.draws import flat

STARTS, MOST_SIZES = 24, 4
ROUNDS, STEPS_A_NUMBER, MOST_STEPS = 3, 150, 5000


def _coordinates(program: Program, draw: Values) -> Coordinates:
    values = program.filled(draw)
    sites = [name for name, site in program.structure.latent.items() if not site.discrete]
    return Coordinates(Position(program, program.point(values), values), sites)


def _mask(coordinates: Coordinates, sites: Any) -> Vector:
    """True for the numbers in use of ``sites``."""
    active = coordinates.by_site(coordinates.active.astype(float))
    return ravel_pytree({site: used * (site in sites) for site, used in active.items()})[0] > 0


def _polished(bound: Bound, starts: Values, with_prior: bool) -> tuple[Values, Values]:
    """Each start's local maximum; and its densities, and how many numbers the likelihood uses."""
    structure, smooth = bound.program.structure, smooth_sites(bound.program)
    rough = any(not s.discrete and name not in smooth for name, s in structure.latent.items())

    def free(program: Program, draw: Values) -> Vector:
        coordinates = _coordinates(program, draw)
        return jnp.where(coordinates.active, coordinates.vector, jnp.nan)

    vectors = np.ma.masked_invalid(bound.each(free, STARTS)(starts))
    spread = np.maximum(vectors.std(0), 1e-6 * np.abs(vectors).max(0) + 1e-300).filled(1)
    # Differences between draws follow the posterior's correlations, which single numbers do not.
    directions = np.vstack([np.diag(spread), (vectors - np.roll(vectors, 1, 0)).filled(0)])
    steps = min(STEPS_A_NUMBER * len(spread), MOST_STEPS)

    def polish(program: Program, item: tuple[Values, Any]) -> tuple[Values, Values]:
        coordinates = _coordinates(program, item[0])

        def height(vector: Vector) -> Any:
            prior, likelihood, _ = coordinates.densities(vector)
            return likelihood + (prior if with_prior else jnp.where(prior > -jnp.inf, 0, -jnp.inf))

        def one_round(number: Any, vector: Vector) -> Vector:
            if smooth:
                vector = climb(height, vector, spread * _mask(coordinates, smooth))
            if rough:
                key = numbered_key(item[1], number)
                vector = search(height, vector, coordinates.active * directions, steps, key)
            return vector

        vector = jax.lax.fori_loop(0, ROUNDS, one_round, coordinates.vector)
        point = program.point(coordinates.moved(vector)[0].values)
        return program.draw(point.values, point), {
            "log_likelihood": point.log_likelihood,
            "lp": point.log_prior + point.log_likelihood,
            "parameters": _mask(coordinates, structure.likelihood_sites).sum(),
        }

    return bound.each(polish, 1)((starts, np.arange(len(vectors))))


def _sizes(bound: Bound, draws: Values) -> np.ndarray:
    """A number for each draw, which those with the same counts share."""
    length = len(next(iter(draws.values())))
    counts = [np.sort(draws[name].reshape(length, -1)) for name in bound.program.structure.counts]
    table = np.nan_to_num(np.hstack([np.zeros((length, 1)), *counts]), nan=-1)
    return pd.DataFrame(table).groupby(list(range(table.shape[1]))).ngroup().to_numpy()


def _starts(score: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The best draws of each of the best few sizes."""
    order = np.argsort(-score)[: np.isfinite(score).sum()]
    ranked = sizes[order]
    leaders = pd.unique(ranked)[:MOST_SIZES]
    each = STARTS // len(leaders)
    return np.concatenate([order.compress(ranked == size)[:each] for size in leaders])


def best_model(bound: Bound, result: xr.DataTree, penalty: float | None) -> xr.Dataset:
    """The best log likelihood less ``penalty`` a parameter; for None, the best posterior."""
    if "models" in result.attrs:
        raise ValueError("This result holds several models. Sample the one to polish by itself.")
    structure = bound.program.structure
    draws = bound.draws(result["posterior"].to_dataset())
    sizes, name = _sizes(bound, draws), "lp" if penalty is None else "log_likelihood"
    score = flat(result["sample_stats"][name])
    if penalty is None:
        score = np.where(sizes == np.bincount(sizes).argmax(), score, -np.inf)
    else:
        used = [draws[site].reshape(len(score), -1) for site in structure.likelihood_sites]
        # A draw lies about half a unit below its maximum for each parameter.
        score = score + (0.5 - penalty) * sum(np.isfinite(values).sum(1) for values in used)
    starts = take(draws, _starts(score, sizes))
    polished, statistics = _polished(bound, starts, with_prior=penalty is None)
    best = np.nanargmax(statistics[name] - (penalty or 0) * statistics["parameters"])
    model = dataset(take(polished, best), structure.sites, ())
    return model.assign_attrs({name: values[best].item() for name, values in statistics.items()})


def maximum_likelihood(
    model: Callable[..., Any], result: xr.DataTree, /, *args: Any, **kwargs: Any
) -> xr.Dataset:
    """The model that fits best within the prior's support, from the best draws of ``result``.

    Counts and other whole numbers keep values that were drawn. More parts always fit better, so
    it is most use at one count: pass ``bg.given(result, k=3)``. Its ``attrs`` hold its
    ``log_likelihood``, its log posterior ``lp``, and its number of ``parameters``.
    """
    with jax.enable_x64():
        return best_model(Bound.of(model, args, kwargs), result, 0.0)


def maximum_posterior(
    model: Callable[..., Any], result: xr.DataTree, /, *args: Any, **kwargs: Any
) -> xr.Dataset:
    """The most probable counts, and at those the peak of the density in the model's own variables.

    Densities in different dimensions have different units, so they are never compared: a change
    of units would change the winner. It is returned as by ``maximum_likelihood``.
    """
    with jax.enable_x64():
        return best_model(Bound.of(model, args, kwargs), result, None)
