"""The sampler of thermal histories keeps the prior, is calibrated, and fails when broken."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from proofs import LIMIT, Broken, count_error, drift, jump_ratio_times, law_error
from scipy import stats
from thermal_calibration import calibrate

import bayesgeo as bg
from bayesgeo.thermochron import fitting
from bayesgeo.thermochron.measurements import Measurements
from bayesgeo.thermochron.options import Settings
from bayesgeo.thermochron.priors import prior_of

AT = np.array([0.5, 2, 3.5, 6, 9])
FIXED = ((0.0, "today"), (10.0, "first"), ("box_time", "box_value"), (8.0, 1.0), (8.0, 0.0))
WALK = bg.moves.NodeWalk("k", "time", "value", FIXED, repeats=4)
JUMP = bg.moves.NodeBirthDeath("k", "time", "value", FIXED, repeats=4)


def path(y=None):
    """Neither k nor the values are uniform, and there is every kind of fixed node, and a tie."""
    with bg.variable_plate("k", dist.Poisson(2.5), max_size=6) as active:
        time = numpyro.sample("time", dist.Uniform(0.0, 10.0))
        value = numpyro.sample("value", dist.TruncatedNormal(0.5, 1.5, low=-2.0, high=3.0))
    ranges = {"today": (0, 1), "first": (-2, 3), "box_time": (2, 5), "box_value": (-1, 2)}
    known = {name: numpyro.sample(name, dist.Uniform(*ends)) for name, ends in ranges.items()}
    fixed = [tuple(known.get(part, part) for part in node) for node in FIXED]
    line = bg.history(time, value, active, fixed=fixed).linear(AT)
    numpyro.sample("y", dist.Normal(line, 0.6), obs=y)


def observe(key, draw):
    fixed = [tuple(draw.get(part, part) for part in node) for node in FIXED]
    line = bg.history(draw["time"], draw["value"], jnp.arange(6) < draw["k"], fixed=fixed)
    return (line.linear(AT) + 0.6 * jax.random.normal(key, AT.shape),)


@pytest.mark.long
@pytest.mark.parametrize("moves", [[WALK], [JUMP], [WALK, JUMP]], ids=["walk", "jump", "both"])
def test_node_moves_keep_the_prior(moves):
    assert drift(path, moves, np.zeros(5), power=0.0) < LIMIT


def test_node_moves_keep_the_posterior():
    assert drift(path, [WALK, JUMP], np.zeros(5), observe=observe) < LIMIT


class NoJacobian(bg.moves.NodeWalk):
    def propose(self, position, noise, memory):
        proposal = super().propose(position, noise, memory)
        return proposal._replace(log_ratio=jnp.where(proposal.log_ratio > -jnp.inf, 0, -jnp.inf))


@pytest.mark.long
@pytest.mark.parametrize(
    "move",
    [Broken(JUMP, jump_ratio_times(1.2)), NoJacobian("k", "time", "value", FIXED, repeats=12)],
    ids=["jump ratio", "slide Jacobian"],
)
def test_broken_node_moves_are_caught(move):
    assert drift(path, [move], np.zeros(5), power=0.0) > LIMIT


def test_node_moves_name_the_plate_that_they_need():
    kernel = bg.ReversibleJump(path, moves=[bg.moves.NodeWalk("k", "time", "today")])
    with pytest.raises(ValueError, match="holds only 'time' and 'today'"):
        bg.sample(kernel, np.zeros(5))


def without_data(**settings):
    samples = bg.thermochron.read(bg.thermochron.simulate([0, 50], [10, 120], tracks=0))
    model = fitting.model_of(samples, prior_of(samples, Settings(start=100, **settings)), 48, 14)
    return bg.sample(fitting.kernel(model), Measurements(None, {}), ess=2000), model


def test_with_no_data_the_sampler_returns_the_prior():
    result, _ = without_data(mean_nodes=3, boxes=[{"time": (20, 40), "temperature": (50, 90)}])
    posterior = result["posterior"]
    assert count_error(result, stats.poisson(3).pmf(np.arange(15))) < LIMIT
    laws = {"present_temperature": (0, 20), "start_temperature": (0, 160), "box_1_time": (20, 20)}
    for name, law in laws.items():
        assert law_error(posterior[name], stats.uniform(*law)) < LIMIT
    for name, width in {"time": 100, "temperature": 160}.items():
        # Where there is no node, a fresh draw of the law stands in.
        spare = np.random.default_rng(0).uniform(0, width, posterior["k"].shape)
        first = np.where(posterior["k"] > 0, posterior[name][..., 0], spare)
        assert law_error(first, stats.uniform(0, width)) < LIMIT


def test_cooling_only_keeps_the_prior_on_k():
    result, _ = without_data(mean_nodes=3, cooling_only=True, present=0)
    # The oldest node must be the hottest too, which one order in k + 1 is.
    exact = stats.poisson(3).pmf(np.arange(15)) / np.arange(1, 16)
    assert count_error(result, exact / exact.sum()) < LIMIT
    assert np.all(np.diff(result["posterior"]["path"], axis=-1) >= -1e-9)


@pytest.mark.long
def test_overlapping_boxes_change_their_order_in_every_chain():
    boxes = [{"time": (20, 40), "temperature": ends} for ends in [(0, 20), (50, 90)]]
    posterior = without_data(boxes=boxes)[0]["posterior"]
    later = (posterior["box_1_time"] < posterior["box_2_time"]).mean("draw")
    np.testing.assert_allclose(later, 0.5, atol=0.15)


@pytest.mark.parametrize(
    ("case", "datasets", "thinning"),
    [("tracks", 200, 30), ("profile", 100, 20), ("damage", 100, 30)],
)
@pytest.mark.slow
def test_the_band_covers_synthetic_histories_from_the_prior(case, datasets, thinning):
    found = calibrate(case, datasets, thinning)
    print(found)
    assert found.unevenness < LIMIT
    assert abs(found.coverage - 0.95) < 3 * found.coverage_error
