"""From samples on a map to the posterior of their regions and histories."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray

from bayesgeo.inference.bound import sample_under_bound
from bayesgeo.inference.kernels import ReversibleJump
from bayesgeo.inference.moves.block_walk import BlockWalk
from bayesgeo.inference.moves.move import Move
from bayesgeo.inference.position import Position
from bayesgeo.partitions.history_moves import EachHistory
from bayesgeo.partitions.kinetic_moves import SHIFT, KineticShifts
from bayesgeo.partitions.model import Partition
from bayesgeo.partitions.options import LARGEST_BOUND, Settings
from bayesgeo.partitions.priors import Prior, describe, prior_of
from bayesgeo.partitions.site_moves import Repartition
from bayesgeo.parts.histories import History
from bayesgeo.posterior.batches import Batched
from bayesgeo.posterior.draws import draws_of
from bayesgeo.thermochron.likelihood import Solvers
from bayesgeo.thermochron.measurements import Measurements
from bayesgeo.thermochron.resolution import add_predictions, resolved
from bayesgeo.thermochron.samples import Sample

# The histories of this many samples must converge, at this many times.
WATCHED_SAMPLES, WATCHED_TIMES = 20, 6
STEPS_A_SEGMENT, FEWEST_STEPS, FEW_SAMPLES = 3, 24, 40


def _spread(plane: np.ndarray, count: int) -> np.ndarray:
    """Some points, each as far as can be from those before it."""
    chosen, distances = [0], np.linalg.norm(plane[:, None] - plane, axis=-1)
    while len(chosen) < min(count, len(plane)):
        chosen.append(int(distances[chosen].min(0).argmax()))
    return np.unique(chosen)


def _watched(model: Partition, position: Position, key: PRNGKeyArray) -> dict[str, Array]:
    members = model.members(position["site"], position.active("k"))
    watched = _spread(np.array(model.prior.plane), WATCHED_SAMPLES)
    nodes = jax.tree.map(lambda rows: rows[watched], model.of_samples(position.values, members))
    times = (np.arange(WATCHED_TIMES) + 0.5) / WATCHED_TIMES * model.prior.history.start
    return {
        "occupied": (np.arange(model.max_regions)[:, None] == members).any(1).sum(),
        "path": jax.vmap(History.linear, (0, None))(nodes, times),
    }


def moves(model: Partition) -> list[Move]:
    dispersions = tuple(name for name in model.solvers.unknowns if name != SHIFT)
    return [
        Repartition(model),
        EachHistory(model),
        *([BlockWalk(dispersions, repeats=4 * len(dispersions))] if dispersions else []),
        *[KineticShifts(model, repeats=2)] * model.solvers.uncertain_kinetics,
    ]


@lru_cache(maxsize=8)
def kernel(model: Partition) -> ReversibleJump:
    """Kept, so that other data on the same map share compiled code."""
    derived = partial(_watched, model)
    return ReversibleJump(model, moves=moves(model), default_moves=False, derived=derived)


def model_of(samples: Sequence[Sample], prior: Prior, steps: int | None, bound: int) -> Partition:
    segments = prior.max_nodes + 1 + len(prior.history.boxes)
    # The log likelihood's error goes as the root of the samples over the square of the steps.
    needed = round(FEWEST_STEPS * max(len(samples) / FEW_SAMPLES, 1) ** 0.25)
    steps = max(steps or max(STEPS_A_SEGMENT * segments, needed), 2 * segments)
    return Partition(prior, Solvers.of(samples, steps), bound)


def _complete(result: xr.DataTree, model: Partition, samples: Sequence[Sample]) -> None:
    """Put each region's nodes in order and its site in the user's coordinates."""

    def laid_out(draw: Any) -> Any:
        active = np.arange(model.max_regions) < draw["k"]
        return model.members(draw["site"], active).astype("int8"), model.at_datum(draw)

    posterior, prior = result["posterior"].to_dataset(), model.prior
    draws, shape = draws_of(posterior), posterior["k"].shape
    members, (nodes, *gradients) = Batched(laid_out, width=256)(draws)
    unused = np.arange(model.max_regions) >= draws["k"][:, None]
    variables = {
        "region": (["sample"], members),
        "site": (
            ["k_slot", "axis"],
            np.where(unused[..., None], np.nan, prior.map.position(draws["site"])),
        ),
    }
    for name, array in zip(("node_time", "node_temperature"), nodes, strict=True):
        variables[name] = ["k_slot", "node"], np.where(unused[..., None], np.nan, array)
    for name, array in zip(model.gradients, gradients, strict=True):
        variables[name] = ["k_slot"], np.where(unused, np.nan, array)
    kept = posterior[["k", "occupied", "nodes", *model.solvers.unknowns]]
    result["posterior"] = kept.assign(
        {
            name: (["chain", "draw", *dims], array.reshape(*shape, *array.shape[1:]))
            for name, (dims, array) in variables.items()
        }
    ).assign_coords(sample=[sample.name for sample in samples], axis=["x", "y"])
    observed = result["observed_data"].to_dataset()
    position = ("sample", "axis"), prior.map.position(np.array(prior.plane))
    result["observed_data"] = observed.assign(position=position).assign_coords(axis=["x", "y"])
    about = {"prior": describe(prior), "datum": prior.datum}
    result.attrs |= model.history.attributes | prior.map.attributes | about


def fit(samples: Sample | Sequence[Sample], **options: Any) -> xr.DataTree:
    """Sample the regions of a map, and the thermal history of each, until they have converged.

    Args:
        samples: From ``read``, each with its coordinates.
        options: ``seed``, ``ess`` and the other settings of ``bg.sample``; ``start``,
            ``temperature``, ``present``, ``boxes``, ``gradient``, ``present_gradient``,
            ``populations`` and ``steps``, as in ``thermochron.fit``; and these:

            - ``nodes``: a fixed number of free nodes. By default it varies in each region, and is
              Poisson with ``mean_nodes``, 3, up to ``max_nodes``.
            - ``mean_regions``: the mean of the prior on k, 4; ``max_regions``: its bound.
            - ``datum``: the elevation in m that the histories' priors refer to.
            - ``crs``: the coordinates' system, such as ``"EPSG:32611"``, or ``"local"``.
            - ``margin``: the room around the samples, as a share of the map's longer side.

    Returns:
        The draws of ``k``, the number ``occupied`` by samples, each sample's ``region``, and each
        region's ``site``, ``node_time``, ``node_temperature`` and gradients.
    """
    samples = [samples] if isinstance(samples, Sample) else list(samples)
    settings = Settings.taken(options)
    prior, data = prior_of(samples, settings), Measurements.of(samples, settings.populations)

    def sample(steps: int | None, **options: Any) -> xr.DataTree:
        model = partial(model_of, samples, prior, steps)
        result = sample_under_bound(
            lambda bound: kernel(model(bound)),
            data,
            "max_regions",
            settings.max_regions or prior.default_bound,
            None if settings.max_regions else LARGEST_BOUND,
            weights=prior.count_weights,
            **options,
        )
        final = model(result.attrs["max_regions"])
        add_predictions(
            result, final, samples, settings.populations, data, final.present_likelihoods
        )
        _complete(result, final, samples)
        return result

    return resolved(sample, settings.steps, bool(settings.steps), **options)
