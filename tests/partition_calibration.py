"""Simulation-based calibration of regions and their histories, on data from the public solvers."""

import jax
import numpy as np
import pandas as pd
from proofs import DRAWS, Calibration, keys, truth_ranks
from thermal_calibration import START, TIMES

import bayesgeo as bg
from bayesgeo.inference.prior import prior_draw
from bayesgeo.inference.program import bind
from bayesgeo.partitions import fitting
from bayesgeo.partitions.options import Settings
from bayesgeo.partitions.priors import prior_of
from bayesgeo.thermochron.grains import DISPERSION
from bayesgeo.thermochron.measurements import Measurements


def _samples(places, nodes, random, amounts):
    """Each sample has its own history, so none passes through the model's way of shifting it."""
    tables = [
        bg.thermochron.simulate(
            *path, track_dispersion=abs(DISPERSION * random.normal()), seed=random, **amounts
        ).assign(sample=f"s{number}", **place)
        for number, (place, *path) in enumerate(zip(places.to_dict("records"), *nodes, strict=True))
    ]
    return bg.partitions.read(pd.concat(tables))


def calibrate(count, datasets, thinning, amounts, **settings):
    """For ``count`` samples, with the ``amounts`` of data that ``simulate`` takes."""
    random = np.random.default_rng(0)
    places = pd.DataFrame(
        random.uniform(0, [5e4, 5e4, 1e3], (count, 3)), None, ["x", "y", "elevation"]
    )
    first = _samples(places, np.tile([[[0, START]], [[10, 90]]], (1, count, 1)), random, amounts)
    prior = prior_of(first, Settings(start=START, **settings))
    model = fitting.model_of(first, prior, None, settings.get("max_regions", prior.default_bound))
    data = Measurements.of(first, None)
    with jax.enable_x64():
        program = bind(model, (data,), {})
        truths = jax.jit(jax.vmap(lambda key: prior_draw(program, key)))(
            keys(2 * datasets)[datasets:]
        )
        truths, nodes = jax.device_get((truths, jax.jit(jax.vmap(model.histories))(truths)))
        each = [
            Measurements.of(_samples(places, own, random, amounts), None)
            for own in zip(*nodes, strict=True)
        ]
    inputs = truths, jax.tree.map(lambda *arrays: np.stack(arrays), *each)

    def statistics(draw):
        members = model.members(draw["site"], np.arange(model.max_regions) < draw["k"])
        paths = jax.vmap(lambda nodes: nodes.linear(TIMES))(model.histories(draw))
        own = [draw[name][members[0]] for name in ("gradient", "nodes")]
        return draw["k"], (members[:, None] == members).sum(), *own, paths.ravel()

    kernel = bg.ReversibleJump(model, moves=fitting.moves(model), default_moves=False)
    simulate = lambda _, __, given: (given[0], given[1:])  # noqa: E731
    ranks = truth_ranks(kernel, (data,), simulate, inputs, statistics, DRAWS, thinning)
    return Calibration.of(*ranks, count * len(TIMES))
