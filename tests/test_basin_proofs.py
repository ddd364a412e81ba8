"""The sampler of basins keeps the prior and the posterior, and fails when broken."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from proofs import DRAWS, LIMIT, Broken, Calibration, drift, truth_ranks
from test_basin import EXAMPLE, study

from bayesgeo.basin.fitting import kernel, move
from bayesgeo.basin.model import TAILS, Data, HeatFlow
from bayesgeo.basin.options import Settings
from bayesgeo.inference.prior import prior_draw


def problem(every, bound, **settings):
    [well], settings = study(EXAMPLE), Settings(**settings)
    temperatures = well.temperatures[-2:].assign(raw=[True, False])
    well = replace(well, reflectance=well.reflectance[::-every], temperatures=temperatures)
    data = Data.of(well, settings)
    model = HeatFlow.of(well, settings, data, bound)

    def observe(key, draw):
        draw, keys = jax.tree.map(jnp.nan_to_num, draw), jax.random.split(key, 3)
        paths = model.temperatures(draw, data.tables)
        logs = model.log_reflectances(data.tables, paths, data.reflective)
        exact = {
            "reflectance": data.reflectance.read(jax.random.choice(keys[2], logs)),
            "temperature": data.temperature.read(paths[0]) - draw["cooling"] * data.raw,
        }
        noisy = {
            name: getattr(data, name)._replace(
                value=own + draw[f"{name}_noise"] * jax.random.t(key, TAILS, own.shape)
            )
            for (name, own), key in zip(exact.items(), keys, strict=False)
        }
        return (data._replace(**noisy),)

    return model, data, observe


def without_jacobian(before, after):
    """About what is lost if the offset's stretching of the erosion is left out."""
    return jnp.log((0.5 + before["eroded_share"]) / (0.5 + after["eroded_share"])).sum()


@pytest.mark.long
def test_the_moves_keep_the_prior_unless_broken():
    model, data, _ = problem(30, 3, mean_nodes=1.5)
    sweep, options = move(model, data), {"power": 0.0, "chains": 2000, "sweeps": 2}
    assert drift(model, [sweep], data, **options) < LIMIT
    broken = Broken(sweep, without_jacobian, repeats=sweep.repeats)
    assert drift(model, [broken], data, **options) > LIMIT


@pytest.mark.slow
def test_the_bands_are_calibrated():
    model, data, observe = problem(3, 8, mean_nodes=3)

    def simulate(program, keys, _):
        truth = prior_draw(program, keys[0])
        return truth, observe(keys[1], program.draw(truth))

    def statistics(draw):
        draw = jax.tree.map(jnp.nan_to_num, draw)
        others = (draw[name] for name in ("k", *model.laws(data)))
        return *others, model.flux(draw, np.linspace(0, 200, 9))

    sampler = kernel(model, move(model, data))
    ranks = truth_ranks(sampler, (data,), simulate, np.arange(100), statistics, DRAWS, 50)
    found = Calibration.of(*ranks, 9)
    print(found)
    assert found.unevenness < LIMIT
    assert abs(found.coverage - 0.95) < 3 * found.coverage_error
