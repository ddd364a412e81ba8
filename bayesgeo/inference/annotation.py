"""Adds to a result what ArviZ's LOO, relabelling and the comparison of counts need."""

from collections import Counter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import xarray as xr

from bayesgeo.inference.arguments import Bound
from bayesgeo.inference.cache import Values
from bayesgeo.inference.prior import log_fixed_counts, numbered_key, prior_draw
from bayesgeo.inference.program import Program, log_prior
from bayesgeo.inference.results import dataset
from bayesgeo.inference.structure import (
    Structure,
    Trace,
    is_datum,
    log_likelihood,
    site_log_density,
)
from bayesgeo.posterior.batches import WIDTH, Batched, take
from bayesgeo.posterior.draws import (
    FOLLOWS,
    MOST_POINTS,
    SLOT,
    count_prior,
    over_draws,
    slots_in_use,
    stored,
    thinned,
)

HYPERPRIOR_DRAWS = 2**17


def _pointwise(trace: Trace) -> Values:
    """A factor that is one number is a total, and not a datum's own."""
    densities = {name: site_log_density(site) for name, site in trace.items() if is_datum(site)}
    return {name: d for name, d in densities.items() if d.ndim or jnp.size(trace[name]["value"])}


def _densities(program: Program, draw: Values) -> tuple[Values, Any, Values]:
    """Each datum's log density, the log posterior, and what is derived outside any plate."""
    structure, trace = program.structure, program.trace(program.filled(draw))
    outside = [name for name, site in structure.deterministic.items() if not site.plates]
    derived = {name: trace[name]["value"] for name in outside if structure.plates}
    return _pointwise(trace), log_prior(trace) + log_likelihood(trace), derived


def _shuffled(structure: Structure, draws: Values, plate: str, counts: np.ndarray) -> Values:
    slots, shuffled = np.arange(structure.plates[plate].size), dict[str, Any](draws)
    lots = np.random.default_rng(0).random((len(counts), len(slots)))
    order = np.where(slots < counts[:, None], lots, 1 + slots).argsort(1)
    for site in structure.plates[plate].sites:
        axis = -1 - structure.latent[site].event_dim
        shuffled[site] = np.stack(
            [v.take(o, axis) for v, o in zip(draws[site], order, strict=True)]
        )
    return shuffled


def _mark_slots(result: xr.DataTree, bound: Bound, densities: Batched) -> None:
    """Shuffle the active slots of some draws, and record what that leaves as it was."""
    posterior, structure = result["posterior"], bound.program.structure
    names, draws = {stored(name): name for name in structure.plates}, bound.draws(posterior.dataset)
    for plate, used in slots_in_use(posterior.dataset).items():
        counts = used.ravel()
        several = np.argsort(counts)[min(np.sum(counts < 2), len(counts) - 1) :]
        rows = several[np.linspace(0, len(several) - 1, WIDTH).astype(int)]
        tried = take(draws, rows)
        _, before, derived = densities(tried)
        _, after, again = densities(_shuffled(structure, tried, names[plate], counts[rows]))
        alike = np.allclose(after, before, rtol=1e-9, atol=1e-6)
        posterior[plate + SLOT].attrs["exchangeable"] = int(alike)
        for name in derived if alike else ():
            if not np.allclose(again[name], derived[name], rtol=1e-6, atol=0, equal_nan=True):
                posterior[stored(name)].attrs[FOLLOWS] = plate


def _count_priors(bound: Bound) -> xr.Dataset:
    """Each count's prior, averaged over that of its hyperparameters if it has any."""
    structure = bound.program.structure
    plates = {name: structure.plates[name] for name in structure.counts}
    plates = {name: plate for name, plate in plates.items() if not structure.latent[name].shape}

    def tables(program: Program, number: Any) -> Values:
        trace = program.trace(prior_draw(program, numbered_key(0, number)))
        laws: dict[str, dist.Distribution] = {name: trace[name]["fn"] for name in plates}
        fixed = log_fixed_counts(trace)
        return {
            name: jnp.exp(fixed + laws[name].log_prob(np.arange(plate.low, plate.size + 1)))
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
        merged[site] = merged.get(site, 0) + values
    return merged


def _add_pointwise(result: xr.DataTree, bound: Bound, densities: Batched, shapes: Values) -> None:
    points, models = sum(shape.size for shape in shapes.values()), result.attrs.get("models")
    shared = Counter((name.partition("/")[2], shape.shape) for name, shape in shapes.items())
    if not 0 < points <= MOST_POINTS or (models and set(shared.values()) != {len(models)}):
        return
    kept = thinned(result, points)
    pointwise = densities(bound.draws(kept))[0]
    pointwise = _of_chosen_model(pointwise) if models else pointwise
    # ArviZ fails on a masked datum, whose density is 1 in every draw.
    counted = {name: values.any(0) for name, values in pointwise.items() if values.any()}
    pointwise = {n: pointwise[n] if c.all() else pointwise[n][:, c] for n, c in counted.items()}
    result["log_likelihood"] = over_draws(pointwise, kept)


def _add_observed(result: xr.DataTree, bound: Bound) -> None:
    """An argument named like a site is not always what the site observes."""
    observed = dataset(bound.observed(), {}, ())
    named, constant = (
        result[group].to_dataset() if group in result else xr.Dataset()
        for group in ("observed_data", "constant_data")
    )
    other = {n: v for n, v in named.items() if n not in observed or not v.equals(observed[n])}
    result["observed_data"] = observed
    if other:
        result["constant_data"] = constant.assign(other)


def annotate(result: xr.DataTree, bound: Bound) -> None:
    structure, first = bound.program.structure, take(bound.draws(result["posterior"].dataset), 0)
    shapes = jax.eval_shape(bound.with_data(_densities), bound.arguments.data, first)[0]
    points = sum(shape.size for shape in shapes.values())
    densities = bound.each(_densities, WIDTH if points <= MOST_POINTS else 1)
    _add_pointwise(result, bound, densities, shapes)
    if "models" in result.attrs:
        return
    if structure.observed:
        _add_observed(result, bound)
    _mark_slots(result, bound, densities)
    if any(not structure.latent[name].shape for name in structure.counts):
        result["count_prior"] = _count_priors(bound)
