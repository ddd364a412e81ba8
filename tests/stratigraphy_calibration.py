"""Simulation-based calibration of a section's histories, on a small grid."""

import jax
import jax.numpy as jnp
import numpy as np
from proofs import DRAWS, Calibration, truth_ranks

import bayesgeo as bg
from bayesgeo.inference.prior import prior_draw
from bayesgeo.stratigraphy import Basin, Waves, drill, fitting, noise, simulate
from bayesgeo.stratigraphy.blocking import blocked
from bayesgeo.stratigraphy.measurements import Measurements
from bayesgeo.stratigraphy.model import SectionModel
from bayesgeo.stratigraphy.options import Prior

BASIN = Basin(profile=[(0, 15), (7000, -25)], start=2000, cells=32, steps=24, grain_sizes=(20, 200))
PRIOR = Prior((-5, 5), (0, 30), mean_nodes=2)
MODEL = SectionModel(Waves(), BASIN, PRIOR, 6)
AGES = np.linspace(100, 1900, 7)


def design(process, basin=BASIN, roughness=1):
    """Six wells with eight units each, ``roughness`` times the usual errors, and model error."""
    horizons = basin.start * np.arange(1, 8) / 8
    data = drill(simulate(basin, process, 0, 15), np.linspace(2000, 4500, 6), horizons=horizons)
    blocks = blocked(data, basin, 1.5)
    random, examples = np.random.default_rng(0), {}
    for name, table in blocks.types.items():
        table["error"] *= roughness
        examples[name] = random.normal(0, table["error"] / 3, (3, len(table)))
    return Measurements.of(blocks, basin, process.ages(basin), examples)


def observe(model, data, key, draw):
    """``data`` with the values that ``draw`` predicts, plus noise from the prior."""
    predicted = data.predict(model.layers(jax.tree.map(jnp.nan_to_num, draw)), model.ages)
    noises = {}
    for number, (name, own) in enumerate(data.noise.items()):
        keys = jax.random.split(jax.random.fold_in(key, number), 4)
        length = jax.random.randint(keys[0], (), 0, len(own.kept))
        weight = jax.random.categorical(keys[3], np.log(noise.WEIGHT_PRIOR))
        squares = jnp.asarray(noise.SQUARES)[weight]
        scale = jnp.sqrt(squares / jax.random.chisquare(keys[1], noise.DEGREES))
        arrays = own.kept, own.fresh, own.patterns, own.share
        kept, fresh, patterns, share = (jnp.asarray(array)[length] for array in arrays)
        white = jax.random.normal(keys[2], kept.shape)
        white += (patterns @ white * (share[:, weight] ** -0.5 - 1)) @ patterns
        steps = kept, fresh * white
        _, series = jax.lax.scan(lambda last, now: (now[0] * last + now[1],) * 2, 0.0, steps)
        noises[name] = own._replace(observed=predicted[name] + scale * own.error * series)
    return (data._replace(noise=noises),)


def calibrate(process, datasets, thinning, roughness):
    """For sea level, and for supply. Each has one chain, so the data must leave one mode."""
    model, data = SectionModel(process, BASIN, PRIOR, 6), design(process, BASIN, roughness)

    def truth_and_data(program, keys, _):
        truth = prior_draw(program, keys[0])
        return truth, observe(model, data, keys[1], truth)

    def statistics(draw):
        return draw["k"], draw["supply_k"], *model.curves(jax.tree.map(jnp.nan_to_num, draw), AGES)

    search, moves = model.linearisation.search, fitting.moves(model)
    kernel = bg.ReversibleJump(model, moves=moves, default_moves=False, search=search)
    inputs = np.arange(datasets)
    ranks = truth_ranks(kernel, (data,), truth_and_data, inputs, statistics, DRAWS, thinning)
    sea_level = (array[:, : -len(AGES)] for array in ranks)
    return Calibration.of(*sea_level, len(AGES)), Calibration.of(*ranks, len(AGES))
