"""The change-point model and its moves, against exact answers."""

import json
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from proofs import (
    LIMIT,
    Broken,
    count_error,
    drift,
    jump_ratio_times,
    keys,
    law_error,
    miscalibration,
)
from scipy import integrate, stats

import bayesgeo as bg
from bayesgeo.changepoints import beds
from bayesgeo.changepoints.beds import BedBirthDeath
from bayesgeo.changepoints.model import ChangePoints
from bayesgeo.changepoints.moves import NoiseWalk, SegmentWalk, moves
from bayesgeo.changepoints.options import checked_series
from bayesgeo.changepoints.segments import Series, running_table
from bayesgeo.inference.moves import redraw
from bayesgeo.inference.program import bind

X = np.array([0.0, 0.1, 0.15, 0.3, 0.5, 0.5, 0.55, 0.8, 0.9, 1.0])
Y = np.stack([3 + 2 * (X > 0.4), -X], 1) + np.random.default_rng(0).normal(0, 0.3, (len(X), 2))
Y[3, 1] = np.nan
LEVELS, NOISES = np.array([[2.5, 5.0], [-3.0, 1.0]]), np.array([0.2, 0.4])


def series_of(shape):
    return Series.of(checked_series(X, Y, shape, LEVELS, (0.1, 1.0)), shape)


def exact_segment(shape, x, y, left, right, levels, noise):
    if shape == "steps":
        area = integrate.quad(lambda v: stats.norm(v, noise).pdf(y).prod(), *levels, epsabs=0)[0]
        return np.log(area / np.ptp(levels))
    along = (x - (left + right) / 2) / (right - left)
    covariance = np.ptp(levels) ** 2 / 12 * (1 + 2 * np.outer(along, along))
    law = stats.multivariate_normal(
        np.full(len(x), levels.mean()), covariance + noise**2 * np.eye(len(x))
    )
    return law.logpdf(y)


@pytest.mark.parametrize("shape", ["steps", "ramps"])
def test_the_likelihood_is_the_integral_over_the_levels(shape):
    series, edges, exact = series_of(shape), [0, 0.35, 0.4, 0.85, 1], 0
    for left, right in [(0, 0.35), (0.4, 0.85), (0.85, 1)]:
        for y, levels, noise in zip(Y.T, LEVELS, NOISES, strict=True):
            inside = (left <= X) & (right >= X) & ~np.isnan(y)
            exact += exact_segment(shape, X[inside], y[inside], left, right, levels, noise)
    values = {"changes": 3, "place": [*edges[3:0:-1], 0.6], "noise": NOISES / series.scale}
    with jax.enable_x64():
        point = bind(ChangePoints(shape, max_segments=5), (series,), {}).point(
            {name: jnp.array(value) for name, value in values.items()}
        )
    assert float(point.log_likelihood) == pytest.approx(exact, abs=1e-8)


class RisingCount(numpyro.primitives.Messenger):
    def process_message(self, msg):
        if isinstance(msg.get("fn"), dist.DiscreteUniform):
            weights = np.arange(2.0, 7) * (np.arange(5) >= msg["fn"].low)
            msg["fn"] = dist.Categorical(jnp.array(weights / weights.sum()))


@dataclass(frozen=True)
class Uneven(ChangePoints):
    def __call__(self, series):
        with RisingCount():
            super().__call__(series)


def simulated(model):
    series = series_of(model.shape)

    def observe(key, draw):
        """Levels from their prior, by the definition and not by the model's own formulas."""
        level_key, rise_key, noise_key = jax.random.split(key, 3)
        edges = model.edges(jax.tree.map(jnp.nan_to_num, draw))
        (low, high), shape, x = series.level_range, (len(edges), 2), series.x[: len(X)]
        segment = (edges[1:] <= x[:, None]).sum(1)
        y = jax.random.uniform(level_key, shape, minval=low, maxval=high)[segment]
        if model.shape == "ramps":
            level, rise = (jax.random.normal(k, shape)[segment] for k in (level_key, rise_key))
            along = (x - edges[segment]) / jnp.diff(edges)[segment] - 0.5
            y = (low + high) / 2 + (high - low) / 12**0.5 * (level + 2**0.5 * rise * along[:, None])
        y = jnp.where(np.isnan(Y), 0, y + draw["noise"] * jax.random.normal(noise_key, y.shape))
        table = running_table(jnp, x, y, ~np.isnan(Y), model.shape)
        return (series._replace(x=x, table=table, squares=(y**2).sum(0)),)

    return series, observe


MODELS = [("steps", "boundaries"), ("ramps", "boundaries"), ("steps", "voronoi")]


@pytest.mark.long(only=["steps"])
@pytest.mark.parametrize(("shape", "prior"), MODELS)
def test_the_walk_keeps_the_prior_and_the_posterior_unless_broken(shape, prior):
    model = Uneven(shape, prior, 4 + (prior == "boundaries"))
    (series, observe), walk = simulated(model), replace(moves(model)[0], repeats=1)
    assert drift(model, [walk], series, power=np.zeros(()), sweeps=10) < LIMIT
    assert drift(model, [walk], series, observe=observe, sweeps=10) < LIMIT
    broken = Broken(walk, jump_ratio_times(1.3, model.plate))
    assert drift(model, [broken], series, observe=observe, sweeps=10) > LIMIT


@pytest.mark.long
def test_beds_keep_the_prior_and_the_posterior_unless_broken(monkeypatch):
    monkeypatch.setattr(beds, "FARTHEST", 0.4)
    model = Uneven(max_segments=5)
    (series, observe), jump = simulated(model), BedBirthDeath()
    broken, many = Broken(jump, jump_ratio_times(1.15, "changes")), {"chains": 30_000}
    assert drift(model, [jump], series, power=np.zeros(()), **many) < LIMIT
    assert drift(model, [jump], series, observe=observe, **many) < LIMIT
    assert drift(model, [broken], series, observe=observe, **many) > LIMIT


@pytest.mark.long(only=["ramps"])
@pytest.mark.parametrize(("shape", "band", "density"), [("steps", 32, 4), ("ramps", 3, 1)])
def test_redraws_keep_the_prior_and_the_posterior_unless_broken(monkeypatch, shape, band, density):
    """A narrow band freezes some segments, and few candidates fall in only part of the line."""
    monkeypatch.setattr(redraw, "BAND", band)
    monkeypatch.setattr(redraw, "CANDIDATES_A_SLOT", density)
    model = Uneven(shape, max_segments=5)
    series, observe = simulated(model)
    move = SegmentWalk("changes", "place", shape=shape, redraw=True)
    assert drift(model, [move], series, power=np.zeros(()), sweeps=10) < LIMIT
    assert drift(model, [move], series, observe=observe, sweeps=10) < LIMIT
    broken = Broken(move, jump_ratio_times(1.3, "changes"))
    assert drift(model, [broken], series, observe=observe, sweeps=10) > LIMIT


def test_a_redraw_keeps_a_law_that_forbids_thin_segments():
    thinnest, counts = 0.15, np.arange(5)
    segments = bg.moves.Segments(
        lambda places: places[..., None],
        lambda sums, left, right: jnp.where(right - left < thinnest, -jnp.inf, 0.0),
        jnp.zeros(5),
        0.0,
        1.0,
        0.01,
    )

    def last_count(key):
        def step(number, state):
            return redraw.redraw(segments, *state, jax.random.fold_in(key, number))

        return jax.lax.fori_loop(0, 40, step, (jnp.ones(4), jnp.array(0)))[1]

    with jax.enable_x64():
        found = np.bincount(jax.jit(jax.vmap(last_count))(keys(4000)), minlength=5) / 4000
    exact = (weights := (1 - thinnest * (counts + 1)) ** counts) / weights.sum()
    assert np.all(np.abs(found - exact) < LIMIT * np.sqrt(exact / 4000))


@pytest.mark.slow
def test_a_sharp_log_of_smooth_curves_converges():
    """Steps fit a smooth curve in many ways, between which no single boundary can cross."""
    random = np.random.default_rng(0)
    y = random.normal(size=(200, 6)).cumsum(0).cumsum(0) + random.normal(size=(200, 6))
    assert bg.changepoints.fit(np.arange(200), y, max_sweeps=10_000).attrs["converged"]


@pytest.mark.slow
def test_a_thin_bed_in_a_long_series_is_found():
    y = np.random.default_rng(0).normal(size=20_000)
    y[7000:7003] += 6
    boundary = bg.changepoints.fit(np.arange(len(y)), y).posterior["boundary"]
    assert (((boundary > 6995) & (boundary < 7007)).sum("change") >= 2).mean() > 0.99


@pytest.mark.long
def test_the_noise_keeps_its_prior_and_posterior_unless_broken():
    model = Uneven(max_segments=5)
    (series, observe), walk = simulated(model), NoiseWalk(model)
    assert drift(model, [walk], series, power=np.zeros(()), sweeps=10) < LIMIT
    assert drift(model, [walk], series, observe=observe, sweeps=10) < LIMIT
    broken = Broken(walk, lambda before, after: jnp.log(before["noise"] / after["noise"]).sum())
    assert drift(model, [broken], series, observe=observe, sweeps=10) > LIMIT


@pytest.mark.long(only=["steps-boundaries"])
@pytest.mark.parametrize(("shape", "prior"), MODELS)
def test_it_is_calibrated(shape, prior):
    model = ChangePoints(shape, prior, 6)
    series, observe = simulated(model)
    kernel = bg.ReversibleJump(model, moves=moves(model), default_moves=False)

    def statistics(draw):
        return [draw["k"], *draw["noise"], jnp.nansum(draw["place"])]

    assert miscalibration(kernel, (series,), observe, statistics, thinning=6) < LIMIT


def test_units_and_order_do_not_matter():
    usual = bg.changepoints.fit(X, Y, max_segments=8, ess=4000)
    other = bg.changepoints.fit(1e6 - 1e-3 * X, 1e9 * Y - 1e12, max_segments=8, ess=4000, seed=1)
    assert count_error(usual, other) < LIMIT
    assert float(other.posterior["noise"].mean()) / 1e9 == pytest.approx(
        float(usual.posterior["noise"].mean()), rel=0.03
    )


@pytest.mark.parametrize("top", [10.5, 9.9, 9.0, 5.0])
def test_levels_follow_their_posterior_however_the_prior_cuts_it(top):
    y = np.repeat([0.0, 10.0], [300, 100]) + np.random.default_rng(0).normal(size=400)
    priors = {"level_range": (-5, top), "noise_range": (1, 1 + 1e-9)}
    result = bg.changepoints.fit(np.arange(400), y, min_segments=2, max_segments=2, **priors)
    mean = y[300:].mean()
    law = stats.truncnorm((-5 - mean) / 0.1, (top - mean) / 0.1, mean, 0.1)
    assert law_error(result.posterior["start"][..., 1, 0], law) < LIMIT


def test_ramps_follow_the_posterior_of_a_straight_line():
    x = np.linspace(0, 1, 50) ** 2
    y = 2 + 3 * x + np.random.default_rng(0).normal(0, 0.2, 50)
    priors = {"level_range": (-1e3, 1e3), "noise_range": (0.2, 0.2 + 1e-9)}
    posterior = bg.changepoints.fit(x, y, shape="ramps", max_segments=2, **priors).posterior
    design = np.stack([1 - x, x], 1)
    covariance = 0.2**2 * np.linalg.inv(design.T @ design)
    for index, name in enumerate(["start", "end"]):
        law = stats.norm(np.linalg.lstsq(design, y)[0][index], covariance[index, index] ** 0.5)
        assert law_error(posterior[name][..., 0, 0], law) < LIMIT


def layers(x, y=None):
    with bg.variable_plate("k", dist.DiscreteUniform(2, 40)) as active:
        site = numpyro.sample("site", dist.Uniform(0, 10))
        value = numpyro.sample("value", dist.Uniform(-35, 35))
    sigma = numpyro.sample("sigma", dist.Uniform(0.1, 20))
    numpyro.sample("y", dist.Normal(bg.voronoi(x, site, value, active), sigma), obs=y)


@pytest.mark.long(only=["boundaries"])
@pytest.mark.parametrize(
    ("prior", "built_in"),
    [
        ("boundaries", True),
        ("voronoi", True),
        pytest.param("voronoi", False, marks=pytest.mark.slow),
    ],
)
def test_the_benchmark_has_its_exact_posterior(shared, prior, built_in):
    x, y = np.loadtxt(shared / "data/changepoints/steps.csv", delimiter=",", skiprows=1).T
    answer = json.loads((shared / "answers/changepoints.json").read_text())[prior]
    if built_in:
        priors = {"level_range": (-35, 35), "noise_range": (0.1, 20), "max_segments": 40}
        result = bg.changepoints.fit(x, y, prior=prior, min_segments=2, ess=2000, **priors)
    else:
        result = bg.sample(layers, x, y, ess=2000)
    assert count_error(result, np.array([answer["p_k"].get(str(k), 0) for k in range(41)])) < LIMIT
    noise = result.posterior["noise" if built_in else "sigma"].mean()
    assert noise == pytest.approx(answer["mean_sigma"], abs=0.025)
