"""From samples to the posterior of their thermal history, or to what a given history predicts."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import ArrayLike
from scipy import stats

from bayesgeo.inference.bound import sample_under_bound
from bayesgeo.inference.kernels import ReversibleJump
from bayesgeo.inference.moves.block_walk import BlockWalk
from bayesgeo.inference.moves.move import Move
from bayesgeo.inference.moves.nodes import NodeBirthDeath, NodeWalk
from bayesgeo.inference.moves.random_walk import RandomWalk
from bayesgeo.inference.position import Position
from bayesgeo.parts.histories import History
from bayesgeo.posterior.batches import Batched
from bayesgeo.posterior.draws import draws_of
from bayesgeo.thermochron import results
from bayesgeo.thermochron.likelihood import Solvers
from bayesgeo.thermochron.measurements import Measurements
from bayesgeo.thermochron.model import ThermalHistory
from bayesgeo.thermochron.options import LARGEST_BOUND, Settings
from bayesgeo.thermochron.priors import Prior, describe, prior_of, top_down
from bayesgeo.thermochron.resolution import add_predictions, resolved
from bayesgeo.thermochron.samples import Sample
from bayesgeo.thermochron.steps import ascending

# The shared history must converge at this many times, evenly spaced.
WATCHED_TIMES = 12
WALKS, JUMPS = 24, 12
STEPS = 48


def _watched(model: ThermalHistory, position: Position, key: PRNGKeyArray) -> dict[str, Array]:
    times = (np.arange(WATCHED_TIMES) + 0.5) / WATCHED_TIMES * model.prior.start
    return {"path": model.shared(position.values).linear(times)}


def moves(model: ThermalHistory) -> list[Move]:
    fixed = model.fixed_sites
    others = [name for name, (low, high) in model.other_ranges.items() if low < high]
    others += model.solvers.unknowns
    return [
        NodeBirthDeath("k", "time", "temperature", fixed, repeats=JUMPS),
        NodeWalk("k", "time", "temperature", fixed, repeats=WALKS + 2 * (len(fixed) - 2)),
        *([BlockWalk(tuple(others), repeats=2 * len(others))] if others else []),
        *(RandomWalk(name, repeats=2) for name in model.crossing),
    ]


@lru_cache(maxsize=8)
def kernel(model: ThermalHistory) -> ReversibleJump:
    """Kept, so that like samples share compiled code."""
    derived = partial(_watched, model)
    return ReversibleJump(model, moves=moves(model), default_moves=False, derived=derived)


def model_of(samples: Sequence[Sample], prior: Prior, steps: int, bound: int) -> ThermalHistory:
    segments = bound + 2 + len(prior.boxes) + sum(bool(place.deposition) for place in prior.places)
    return ThermalHistory(prior, Solvers.of(samples, max(steps, 2 * segments)), bound)


def _complete(result: xr.DataTree, model: ThermalHistory, samples: Sequence[Sample]) -> None:
    """Add each sample's nodes, and the prior."""
    posterior = result["posterior"].to_dataset()
    nodes = Batched(model.histories, width=1024)(draws_of(posterior))
    for name, array in zip(("node_time", "node_temperature"), nodes, strict=True):
        shaped = array.reshape(*posterior["k"].shape, *array.shape[1:])
        posterior[name] = ("chain", "draw", "sample", "node"), shaped
    if sampled := [name for name in model.depositions({}) if name in posterior]:
        ordered = Batched(model.depositions, width=1024)(draws_of(posterior))
        for name in sampled:
            posterior[name] = ("chain", "draw"), ordered[name].reshape(posterior["k"].shape)
    result["posterior"] = posterior.drop_vars(["path", "path_dim_0"]).assign_coords(
        sample=[sample.name for sample in samples]
    )
    if model.prior.cooling_only or model.prior.max_rate:  # They leave the prior on k unknown.
        del result["count_prior"]
    result.attrs |= model.attributes | {
        "prior": describe(model.prior, samples),
        "height_from": samples[-1].height_from or "",
    }


def fit(samples: Sample | Sequence[Sample], **options: Any) -> xr.DataTree:
    """Sample the thermal history of one sample, or of a vertical profile, until it has converged.

    Args:
        samples: From ``read``. Several share one history, shifted with their heights.
        options: ``seed``, ``ess`` and the other settings of ``bg.sample``, and these, where times
            are in Ma, temperatures in °C, and a range may be one number:

            - ``start``: when the history begins. By default, about twice the oldest age.
            - ``temperature``, ``present``: the range of the nodes, and of today's.
            - ``deposition``: the range of times at which the sample lay at the surface.
            - ``boxes``: each ``{"time": range, "temperature": range}`` holds a node.
            - ``max_rate`` in °C/Myr, and ``cooling_only``.
            - ``gradient``, ``present_gradient``: ranges for a profile, in °C/km.
            - ``mean_nodes``: the mean of the Poisson prior on k, 5; ``max_nodes``: its bound.
            - ``populations``: the kinetic values at which grains and tracks are divided.
            - ``steps``: the solvers' time steps. By default, as many as prove to be needed.

    Returns:
        The draws of ``k`` (the number of free nodes), each sample's ``node_time`` and
        ``node_temperature`` from the present back, and the other unknowns.
    """
    samples = top_down([samples] if isinstance(samples, Sample) else samples)
    settings = Settings.taken(options)
    prior, data = prior_of(samples, settings), Measurements.of(samples, settings.populations)
    bound = settings.max_nodes or int(stats.poisson.isf(1e-6, settings.mean_nodes)) + 1

    def sample(steps: int, **options: Any) -> xr.DataTree:
        model = partial(model_of, samples, prior, steps)
        result = sample_under_bound(
            lambda bound: kernel(model(bound)),
            data,
            "max_nodes",
            bound,
            None if settings.max_nodes else LARGEST_BOUND,
            least=0,
            weights=model(bound).count_weights,
            **options,
        )
        final = model(result.attrs["max_nodes"])
        add_predictions(result, final, samples, settings.populations, data)
        _complete(result, final, samples)
        return result

    return resolved(sample, settings.steps or STEPS, bool(settings.steps), **options)


def predict(
    time: ArrayLike, temperature: ArrayLike, sample: Sample, *, populations: Any = None
) -> xr.DataTree:
    """What one history, in Ma and °C, predicts of a sample's measurements.

    It is laid out as a result of ``fit`` with one draw, for ``fit_table`` and the plots.
    """
    with jax.enable_x64():
        time, temperature, _ = ascending(time, temperature)
        time, temperature = np.asarray(time), np.asarray(temperature)
        nodes = History((time - time[0])[None], temperature[None])  # type: ignore[arg-type]
        data = Measurements.of([sample], populations)
        solvers = Solvers.of([sample], 100 + 4 * len(time))
        prediction = jax.device_get(jax.jit(solvers.predict)(nodes, {}, data))
    observed, dims = results.observed([sample], populations), ("chain", "draw", "sample", "node")
    arrays = {"node_time": nodes.time, "node_temperature": nodes.value}
    attributes = {"converged": 1, "start": float(nodes.time.max()), "boxes": np.empty(0)}
    attributes |= {
        "temperature": np.array([min(temperature.min(), 0), temperature.max() + 10], float)
    }
    groups = {
        "/": xr.Dataset(attrs=attributes | {"kinetic": sample.kinetic, "height_from": ""}),
        "posterior": xr.Dataset(
            {name: (dims, np.asarray(array)[None, None]) for name, array in arrays.items()},
            {"sample": [sample.name]},
        ),
        "observed_data": observed,
        "predicted": results.predicted(
            [sample], observed, data, jax.tree.map(lambda array: array[None], prediction)
        ),
    }
    return xr.DataTree.from_dict(groups)
