"""Tempering, and jumps between unrelated models, recover exact weights."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from proofs import LIMIT, count_error, law_error
from scipy import stats

import bayesgeo as bg
from bayesgeo.inference import alternatives, tempering
from bayesgeo.posterior.diagnostics import disagree
from bayesgeo.posterior.storage import save_posterior

WEIGHT, WIDTHS = 0.2, (0.2, 0.17)


def two_modes(centre=4):
    """The heavier mode is the narrower, so fewer chains find it than its weight deserves."""
    m = numpyro.sample("m", dist.Uniform(-10, 10).expand([4]))
    laws = map(dist.Normal, (-centre, centre), WIDTHS, strict=True)
    modes = [law.log_prob(m).sum() for law in laws]
    numpyro.factor("modes", jnp.logaddexp(modes[0] + np.log(WEIGHT), modes[1] + np.log1p(-WEIGHT)))


class Mixed:
    def __init__(self, centre=4):
        self.centre = centre

    def ppf(self, levels):
        grid = np.linspace(-6, 6, 120_001)
        light, heavy = map(stats.norm, (-self.centre, self.centre), WIDTHS, strict=True)
        return np.interp(levels, WEIGHT * light.cdf(grid) + (1 - WEIGHT) * heavy.cdf(grid), grid)


@pytest.mark.long
def test_tempering_starts_unasked_and_recovers_the_weights_of_separate_modes():
    result = bg.sample(two_modes, ess=2000, num_chains=16)
    assert law_error(result.posterior["m"][..., 0], Mixed()) < LIMIT
    swaps = result["ladder"]["acceptance"][:-1]
    assert swaps.max() - swaps.min() < 0.2
    assert list(result["ladder"]["power"][[0, -1]]) == [1, 0]


def test_a_short_ladder_starts_only_for_slow_chains_and_claims_no_evidence():
    kernel = bg.Metropolis(
        two_modes, moves=[bg.moves.RandomWalk("m", repeats=4)], default_moves=False
    )
    assert "ladder" not in bg.sample(kernel, np.array(0.1), hottest=0.3, ess=2000)
    result = bg.sample(kernel, np.array(0.45), hottest=0.3, ess=2000)
    assert law_error(result.posterior["m"][..., 0], Mixed(0.45)) < LIMIT
    np.testing.assert_allclose(result["ladder"]["power"][[0, -1]], [1, 0.3])
    with pytest.raises(ValueError, match="holds no evidence"):
        bg.evidence(result)
    with pytest.raises(ValueError, match="hottest=0"):
        bg.sample(kernel, np.array(0.45), hottest=0.3, evidence_error=0.1)


def test_without_it_the_run_says_that_it_has_not_converged():
    with pytest.warns(bg.ConvergenceWarning, match="Not converged"):
        bg.sample(
            bg.Metropolis(two_modes), parallel_tempering=False, num_chains=64, max_sweeps=3000
        )


def unit_normal():
    numpyro.sample("y", dist.Normal(numpyro.sample("m", dist.Uniform(-50, 50))), obs=0.0)


@pytest.mark.parametrize("factor", [1.0, 0.5])
def test_the_cold_chain_has_unit_variance_unless_the_swap_is_broken(factor, monkeypatch):
    monkeypatch.setattr(tempering, "accept", lambda odds, u: bg.moves.accept(factor * odds, u))
    result = bg.sample(bg.Metropolis(unit_normal), parallel_tempering=4, ess=10_000)
    assert (law_error(result.posterior["m"], stats.norm()) < LIMIT) == (factor == 1)


def one_or_three(y):
    """Two parts cannot fit, so no jump leads from one part to three."""
    with bg.variable_plate("k", dist.DiscreteUniform(1, 3)) as active:
        part = numpyro.sample("part", dist.Normal())
    total = jnp.where(active, part, 0).sum() + 40 * (active.sum() == 2)
    numpyro.sample("y", dist.Normal(total, 0.1), obs=y)


@pytest.mark.slow
def test_tempering_recovers_the_weights_of_separate_counts():
    evidence = np.array([0, stats.norm(0, 1.01**0.5).pdf(2), 0, stats.norm(0, 3.01**0.5).pdf(2)])
    result = bg.sample(one_or_three, 2.0, ess=2000)
    assert "ladder" in result
    assert count_error(result, evidence / evidence.sum()) < LIMIT


def test_slow_chains_are_not_said_to_disagree():
    noise = np.random.default_rng(0).normal(size=(8, 1000))
    assert disagree(noise + 4 * (np.arange(8) < 2)[:, None])
    assert not disagree(noise)
    assert not disagree(noise.cumsum(1))


X, NOISE = np.linspace(-1, 1, 12), 0.3
Y = 0.4 + 0.5 * X + np.random.default_rng(1).normal(0, NOISE, X.size)


def step(x, y):
    levels = numpyro.sample("levels", dist.Normal().expand([2]))
    numpyro.sample("y", dist.Normal(jnp.where(x < 0, levels[0], levels[1]), NOISE), obs=y)


def polynomial(x, y):
    with bg.variable_plate("k", dist.DiscreteUniform(1, 3)) as active:
        coefficient = numpyro.sample("coefficient", dist.Normal())
    curve = jnp.vander(x, 3, increasing=True) @ jnp.where(active, coefficient, 0)
    numpyro.sample("y", dist.Normal(curve, NOISE), obs=y)


def far_off(x, y):
    numpyro.sample("y", dist.Normal(numpyro.sample("level", dist.Uniform(5, 6)), NOISE), obs=y)


def evidence(design):
    return stats.multivariate_normal(cov=design @ design.T + NOISE**2 * np.eye(len(X))).pdf(Y)


@pytest.mark.long
def test_unrelated_models_get_their_exact_probabilities(tmp_path):
    orders = np.mean([evidence(np.vander(X, k, increasing=True)) for k in (1, 2, 3)])
    exact = np.array([evidence(1.0 * np.stack([X < 0, X >= 0], 1)), 2 * orders, 0])
    models = {"step": step, "polynomial": polynomial, "far_off": far_off}
    result = bg.sample(bg.Alternatives(models, [1, 2, 1]), X, Y, ess=2000)
    found = bg.model_probabilities(result)
    assert list(found.index) == list(models)
    assert np.all(np.abs(found["probability"] - exact / exact.sum()) <= LIMIT * found["error"])
    assert found["error"].max() < 0.015
    levels = result.posterior["step.levels"][..., 0]
    np.testing.assert_array_equal(np.isfinite(levels), result.posterior["model"] == 0)
    np.testing.assert_array_equal(result.constant_data["y"], Y)
    save_posterior(result, tmp_path / "posterior.nc")


@pytest.mark.long
def test_a_switch_with_no_ratio_does_not_give_them(monkeypatch):
    def guess(width):
        return lambda: numpyro.sample(
            "y", dist.Normal(numpyro.sample("m", dist.Normal(0, width))), obs=0.0
        )

    class Broken(alternatives.Switch):
        def propose(self, position, noise, memory):
            return (
                super()
                .propose(position, noise, memory)
                ._replace(log_ratio=-1.0 * position["model"])
            )

    monkeypatch.setattr(alternatives, "Switch", Broken)
    result = bg.sample(bg.Alternatives({"narrow": guess(1.0), "wide": guess(7**0.5)}), ess=2000)
    probability, error = bg.model_probabilities(result).loc["narrow"]
    assert abs(probability - 2 / 3) > LIMIT * error


def test_a_fixed_count_costs_its_model_nothing():
    def flat():
        with bg.variable_plate("k", dist.DiscreteUniform(1, 6)):
            numpyro.sample("part", dist.Normal())

    models = {"fixed": numpyro.handlers.condition(flat, {"k": 3}), "empty": lambda: None}
    result = bg.sample(bg.Alternatives(models), parallel_tempering=2)
    probability, error = bg.model_probabilities(result).loc["fixed"]
    assert abs(probability - 0.5) <= LIMIT * error
