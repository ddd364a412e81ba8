"""`bg.simulate`: draws from the prior, and replicates of the data."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from bayesgeo.inference.arguments import Bound
from bayesgeo.inference.cache import Values
from bayesgeo.inference.prior import numbered_key, prior_draw
from bayesgeo.inference.program import Program
from bayesgeo.inference.results import dataset
from bayesgeo.inference.structure import is_datum
from bayesgeo.posterior.batches import take
from bayesgeo.posterior.draws import FEWEST_DRAWS, MOST_VALUES, over_draws, stored, thinned

PRIOR_DRAWS = 20_000


def _replicate(program: Program, values: Values, key: Any) -> Values:
    sites = [s for s in program.trace(values).values() if is_datum(s) and jnp.size(s["value"])]
    copies = {}
    for number, site in enumerate(sites):
        law, shape = site["fn"], jnp.shape(site["value"])
        batch = np.broadcast_shapes(shape[: len(shape) - law.event_dim], law.batch_shape)
        copies[site["name"]] = law.expand(batch).sample(jax.random.fold_in(key, number))
    return copies


def simulate(
    model: Callable[..., Any], result: xr.DataTree, /, *args: Any, seed: int = 0, **kwargs: Any
) -> xr.DataTree:
    """``result``, with the groups ``prior`` and ``posterior_predictive`` added.

    Give the arguments that were sampled with, to replicate the data, noise included. To predict
    elsewhere, give new positions and leave out the observations.
    """
    observed = set(result["observed_data"].data_vars) if "observed_data" in result else set()
    with jax.enable_x64():
        bound = Bound.of(model, args, kwargs)
        structure = bound.program.structure
        unknown = [name for name in structure.latent if stored(name) not in observed]

        def predicted(program: Program, item: tuple[Values, Any]) -> Values:
            keys = jax.random.split(numbered_key(seed, item[1]), 2)
            values = program.filled(item[0], keys[0])
            fresh = {name: v for name, v in program.draw(values).items() if name not in unknown}
            return fresh | _replicate(program, values, keys[1])

        def from_prior(program: Program, number: Any) -> Values:
            draw = program.draw(prior_draw(program, numbered_key(seed, 2**31 + number)))
            return {name: value for name, value in draw.items() if stored(name) not in observed}

        def size(function: Callable[..., Any], item: Any) -> int:
            shapes = jax.eval_shape(bound.with_data(function), bound.arguments.data, item)
            return max(sum(shape.size for shape in shapes.values()), 1)

        first = take(bound.draws(result["posterior"].to_dataset(), unknown), 0)
        kept = thinned(result, size(predicted, (first, 0)))
        numbers = np.arange(kept.sizes["chain"] * kept.sizes["draw"])
        copies = bound.each(predicted)((bound.draws(kept, unknown), numbers))
        count = np.clip(MOST_VALUES // size(from_prior, 0), FEWEST_DRAWS, PRIOR_DRAWS)
        prior = take(bound.each(from_prior)(np.arange(count)), None)
    simulated = result.copy()
    simulated["prior"] = dataset(prior, structure.sites, ("chain", "draw"))
    simulated["posterior_predictive"] = over_draws(copies, kept)
    return simulated
