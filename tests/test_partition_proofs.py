"""The moves of the partition model keep its prior and its posterior, and broken ones do not."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
import pytest
from partition_calibration import calibrate
from proofs import LIMIT, count_error, drift, law_error
from scipy import stats

import bayesgeo as bg
from bayesgeo.partitions import fitting
from bayesgeo.partitions.history_moves import EachHistory
from bayesgeo.partitions.kinetic_moves import KineticShifts
from bayesgeo.partitions.options import Settings
from bayesgeo.partitions.priors import prior_of
from bayesgeo.partitions.site_moves import Repartition
from bayesgeo.thermochron.measurements import Measurements

NOTHING = Measurements(None, {})
PLACES = {
    "lon": [178, 179.5, -179, 179],
    "lat": [60, 61, 60.5, 59],
    "elevation": [0, 900, 300, 1500],
}
# The priors on both counts are uneven, and have weight at both bounds.
SMALL = {"start": 60, "mean_regions": 2.5, "mean_nodes": 1.5, "max_nodes": 3, "steps": 16}


HELIUM = {"ahe_age": 10, "ahe_error": 2, "radius": 60, "ejection": "raw"}


def small(ages=HELIUM, **settings):
    samples = bg.partitions.read(pd.DataFrame(PLACES).assign(**ages))
    prior = prior_of(samples, Settings(**SMALL | settings))
    return fitting.model_of(samples, prior, 16, 4), Measurements.of(samples, None)


def posterior_drift(moves, **settings):
    model, data = small(**settings)

    def observe(key, draw):
        ((name, grains),) = data.helium.items()
        true = model.solvers.predict(model.histories(draw), draw, data)[1][name]
        dispersion = draw["apatite_dispersion"]
        scale, noise = grains.error / dispersion, jax.random.normal(key, true.shape)
        age = scale * jnp.sinh(jnp.arcsinh(true / scale) + dispersion * noise)
        return (data._replace(helium={name: grains._replace(age=age)}),)

    return drift(model, moves(model), data, observe=observe, sweeps=6)


@dataclass(frozen=True)
class WithoutJacobian(Repartition):
    kind: str = "split"

    def step(self, sites, uniforms, follows):
        moved, odds = super().step(sites, uniforms, follows)
        faulty = (moved.used.sum() == sites.used.sum()) == (self.kind == "walk")
        return moved, jnp.where(faulty & (odds > 0), 1, odds)


@dataclass(frozen=True)
class WithoutRatio(EachHistory):
    def _jump(self, *arguments):
        moved, log_ratio = super()._jump(*arguments)
        return moved, jnp.where(jnp.isfinite(log_ratio), 0, log_ratio)


@pytest.mark.long
@pytest.mark.parametrize(
    ("move", "options", "settings", "sound"),
    [
        (Repartition, {"steps": 30}, {}, True),
        (EachHistory, {"rounds": 1}, {"nodes": 2}, True),
        (WithoutJacobian, {"steps": 30}, {}, False),
        (WithoutJacobian, {"steps": 30, "kind": "walk"}, {}, False),
        (WithoutRatio, {"rounds": 1}, {"nodes": 2}, False),
    ],
)
def test_each_move_keeps_the_prior_unless_broken(move, options, settings, sound):
    model, _ = small(**settings)

    def with_spread(data):
        with numpyro.handlers.trace() as trace:
            model(data)
        site, used = trace["site"]["value"], np.arange(4) < trace["k"]["value"]
        gaps = jnp.linalg.norm(site[:, None] - site, axis=-1)
        numpyro.deterministic("spread", jnp.where(used & used[:, None], gaps, 0).max())

    assert (drift(with_spread, [move(model, **options)], NOTHING, sweeps=10) < LIMIT) == sound


@pytest.mark.long
def test_the_moves_keep_the_posterior():
    def moves(model):
        return [Repartition(model, 30), EachHistory(model, 1), *fitting.moves(model)[2:]]

    boxes = [{"time": (20, 40), "temperature": ends} for ends in [(0, 60), (50, 90)]]
    assert posterior_drift(moves, boxes=boxes) < LIMIT


@pytest.mark.long
def test_kinetic_shifts_keep_their_prior():
    model, data = small({"ft_age": [9, 10, 11, 12], "ft_age_error": 1, "kinetic_error": 0.2})
    assert drift(model, [KineticShifts(model)], data, sweeps=10, power=jnp.zeros(())) < LIMIT


@pytest.mark.long
def test_with_no_data_the_sampler_returns_the_prior():
    model, _ = small()
    result = bg.sample(fitting.kernel(model), NOTHING, ess=2000, annotate=False)
    exact = stats.poisson(1.5).pmf(np.arange(5) - 1)
    assert count_error(result, exact / exact.sum()) < LIMIT
    first, (low, high) = result["posterior"].isel(k_slot=0), model.prior.map[2:]
    assert law_error(first["gradient"], stats.uniform(10, 40)) < LIMIT
    assert law_error(first["site"][..., 0], stats.uniform(low[0], high[0] - low[0])) < LIMIT


@pytest.mark.slow
def test_the_bands_cover_synthetic_regions_from_the_prior():
    found = calibrate(5, 80, 12, {"grains": 10, "tracks": 30}, mean_regions=2.5, max_regions=5)
    print(found)
    assert found.unevenness < LIMIT
    assert abs(found.coverage - 0.95) < 3 * found.coverage_error
