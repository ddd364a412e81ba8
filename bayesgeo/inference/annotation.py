"""Adds to a result what ArviZ's LOO, relabelling and the comparison of counts need."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import xarray as xr

from bayesgeo.inference.arguments import Bound
from bayesgeo.inference.cache import Values
from bayesgeo.inference.prior import numbered_key, prior_draw
from bayesgeo.inference.program import Program, log_prior
from bayesgeo.inference.results import dataset
from bayesgeo.inference.structure import Trace, is_datum, log_likelihood, site_log_density
from bayesgeo.posterior.batches import WIDTH, take
from bayesgeo.posterior.draws import MOST_POINTS, SLOT, count_prior, over_draws, stored, thinned

HYPERPRIOR_DRAWS = 2**17


def _pointwise(trace: Trace) -> Values:
    """A factor that is one number is a total, and not a datum's own."""
    densities = {name: site_log_density(site) for name, site in trace.items() if is_datum(site)}
    return {name: d for name, d in densities.items() if d.ndim or jnp.size(trace[name]["value"])}


def _densities(program: Program, draw: Values) -> tuple[Values, Any, Values]:
    trace = program.trace(program.filled(draw))
    counts = {name: jnp.asarray(trace[name]["value"]) for name in program.structure.plates}
    return _pointwise(trace), log_prior(trace) + log_likelihood(trace), counts


def _exchangeable(bound: Bound, densities: Callable[..., Any], draws: Values, plate: str) -> bool:
    """Whether shuffling the active slots leaves the density of these draws as it is."""
    structure, (_, before, counts) = bound.program.structure, densities(draws)
    slots, shuffled = np.arange(structure.plates[plate].size), dict[str, Any](draws)
    lots = np.random.default_rng(0).random((len(before), len(slots)))
    order = np.where(slots < counts[plate][:, None], lots, 1 + slots).argsort(1)
    for site in structure.plates[plate].sites:
        axis = -1 - structure.latent[site].event_dim
        shuffled[site] = np.stack(
            [v.take(o, axis) for v, o in zip(draws[site], order, strict=True)]
        )
    return bool(np.allclose(densities(shuffled)[1], before, rtol=1e-9, atol=1e-6))


def _count_priors(bound: Bound) -> xr.Dataset:
    """Each count's prior, averaged over that of its hyperparameters if it has any."""
    structure = bound.program.structure
    plates = {name: structure.plates[name] for name in structure.counts}
    plates = {name: plate for name, plate in plates.items() if not structure.latent[name].shape}

    def tables(program: Program, number: Any) -> Values:
        trace = program.trace(prior_draw(program, numbered_key(0, number)))
        laws: dict[str, dist.Distribution] = {name: trace[name]["fn"] for name in plates}
        return {
            name: jnp.exp(laws[name].log_prob(np.arange(plate.low, plate.size + 1)))
            for name, plate in plates.items()
        }

    drawn = (each := bound.each(tables))(np.arange(WIDTH))
    if any(np.ptp(table, axis=0).any() for table in drawn.values()):
        drawn = each(np.arange(HYPERPRIOR_DRAWS))
    known = {name: table.mean(0) for name, table in drawn.items() if np.isfinite(table).all()}
    return xr.merge([count_prior(stored(name), plates[name].low, p) for name, p in known.items()])


def _of_chosen_model(pointwise: Values) -> Values:
    """Under ``bg.Alternatives``, each datum's density in whichever model a draw is in."""
    merged: dict[str, Any] = {}
    for name, values in pointwise.items():
        site = name.partition("/")[2]
        merged[site] = merged.get(site, 0) + np.nan_to_num(values, nan=0.0)
    return merged


def annotate(result: xr.DataTree, bound: Bound) -> None:
    structure, posterior = bound.program.structure, result["posterior"].to_dataset()
    everything = bound.draws(posterior)
    count, first = len(next(iter(everything.values()))), take(everything, 0)
    shapes = jax.eval_shape(bound.with_data(_densities), bound.arguments.data, first)[0]
    densities, points = bound.each(_densities), sum(shape.size for shape in shapes.values())

    several = "models" in result.attrs
    shared = Counter((name.partition("/")[2], shape.shape) for name, shape in shapes.items())
    alike = not several or set(shared.values()) == {len(result.attrs["models"])}
    if 0 < points <= MOST_POINTS and alike:
        kept = thinned(result, points)
        pointwise = densities(bound.draws(kept))[0]
        if several:
            pointwise = _of_chosen_model(pointwise)
        # ArviZ fails on a masked datum, whose density is 1 in every draw.
        counted = {name: values.any(0) for name, values in pointwise.items() if values.any()}
        pointwise = {n: pointwise[n] if c.all() else pointwise[n][:, c] for n, c in counted.items()}
        result["log_likelihood"] = over_draws(pointwise, kept)
    if several:
        return
    known = result["observed_data"].to_dataset() if "observed_data" in result else xr.Dataset()
    if any(stored(name) not in known for name in shapes):
        observed = {name: value for name, value in bound.observed().items() if value.size}
        result["observed_data"] = known.assign(dataset(observed, {}, ()))

    spread = take(everything, np.linspace(0, count - 1, WIDTH).astype(int))
    for name, plate in structure.plates.items():
        if plate.dim == -1 and (dim := stored(name) + SLOT) in posterior.dims:
            alike = _exchangeable(bound, densities, spread, name)
            result["posterior"][dim].attrs["exchangeable"] = int(alike)
    if any(not structure.latent[name].shape for name in structure.counts):
        result["count_prior"] = _count_priors(bound)
