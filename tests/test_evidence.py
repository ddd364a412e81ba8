"""The evidence by every method, against exact answers."""

import json
import math

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from evidence_models import (
    BY_COUNT,
    COUNT_PRIOR,
    PEAKS_EVIDENCE,
    POLYNOMIAL_EVIDENCE,
    SHELLS_EVIDENCE,
    X,
    Y,
    linear,
    linear_data,
    linear_evidence,
    peaks,
    polynomial,
    shells,
)
from numpyro.handlers import condition, scale
from proofs import LIMIT
from scipy import integrate, stats
from scipy.special import logsumexp, softmax

import bayesgeo as bg
from bayesgeo.inference.arguments import Bound
from bayesgeo.inference.evidence.importance import importance_sampling
from bayesgeo.inference.evidence.modes import Landscape, find_modes
from bayesgeo.inference.moves.coordinates import Coordinates

SAMPLING = ["importance", "stepping-stone", "smc", "nested"]


def agrees(found, exact):
    assert found.converged
    assert 0 < found.error <= 0.05
    return abs(found.log_evidence - exact) < LIMIT * found.error


@pytest.mark.long
@pytest.mark.parametrize("size", [2, 10, 50])
def test_a_linear_problem_has_its_closed_form(size):
    data = linear_data(size)
    found = bg.evidence(linear, *data)
    assert found.method == "importance"
    assert found.error < 0.1 / LIMIT
    assert agrees(found, linear_evidence(*data))


def test_laplace_is_exact_for_a_linear_problem_and_is_labelled():
    found = bg.evidence(condition(polynomial, {"k": 3}), X, Y, method="laplace")
    assert found.log_evidence == pytest.approx(BY_COUNT[3], abs=1e-6)
    assert math.isnan(found.error)
    assert "approximation" in str(found)


@pytest.mark.long(only=["auto", "smc"])
@pytest.mark.parametrize("method", ["auto", "smc", "nested"])
def test_the_evidence_sums_over_a_count(method):
    assert agrees(bg.evidence(polynomial, X, Y, method=method), POLYNOMIAL_EVIDENCE)


@pytest.mark.long
@pytest.mark.parametrize(("model", "exact"), [(peaks, PEAKS_EVIDENCE), (shells, SHELLS_EVIDENCE)])
def test_every_mode_is_counted(model, exact):
    assert agrees(bg.evidence(model), exact)


@pytest.mark.long
def test_weights_with_a_heavy_tail_are_not_trusted():
    def banana():
        place = numpyro.sample("place", dist.Normal(0, 3).expand([2]))
        numpyro.sample("y", dist.Normal(place[1] - place[0] ** 2 / 2, 0.005), obs=0.0)

    def along(a):
        return stats.norm(0, 3).pdf(a) * stats.norm(0, np.hypot(3, 0.005)).pdf(a**2 / 2)

    found = bg.evidence(banana, target_error=0.1)
    assert found.method == "stepping-stone"
    assert abs(found.log_evidence - np.log(integrate.quad(along, -9, 9)[0])) < LIMIT * found.error


def partly_defined(unit=1.0):
    """The count is fixed, and its prior has a hyperparameter that the datum depends on too."""
    rate = numpyro.sample("rate", dist.Uniform(0, 4 * unit)) / unit
    with bg.variable_plate("k", dist.Poisson(rate), max_size=30):
        numpyro.sample("unused", dist.Normal())
    numpyro.sample("y", dist.Normal(jnp.log(rate - 2), 0.5), obs=0.2)


def partly_defined_evidence():
    law = stats.gamma(2)  # That of the rate, given k = 1.
    area = integrate.quad(lambda r: law.pdf(r) * stats.norm(np.log(r - 2), 0.5).pdf(0.2), 2, 4)[0]
    return np.log(area / law.cdf(4))


@pytest.mark.long(only=["importance", "smc", "nested"])
@pytest.mark.parametrize("method", SAMPLING)
def test_a_fixed_count_is_no_datum_and_nan_is_a_likelihood_of_zero(method, recwarn):
    found = bg.evidence(condition(partly_defined, {"k": 1}), method=method)
    assert agrees(found, partly_defined_evidence())


@pytest.mark.long
def test_units_do_not_matter_unless_the_jacobian_is_broken(monkeypatch):
    model, exact = condition(partly_defined, {"k": 1}), partly_defined_evidence()
    assert agrees(bg.evidence(model, 1e-12), exact)
    densities = Coordinates.densities

    def broken(self, vector):
        prior, likelihood, jacobian = densities(self, vector)
        return prior, likelihood, 1.2 * jacobian

    monkeypatch.setattr(Coordinates, "densities", broken)
    assert not agrees(bg.evidence(model, 1e-12), exact)


@pytest.mark.long(only=["auto"])
@pytest.mark.parametrize("method", ["auto", "nested"])
def test_a_likelihood_of_plateaus(method):
    def die():
        face = numpyro.sample("face", dist.Categorical(np.array([0.7, 0.2, 0.08, 0.02])))
        numpyro.factor("fit", 2.0 * face)

    exact = np.log(np.exp([0, 2, 4, 6]) @ [0.7, 0.2, 0.08, 0.02])
    assert agrees(bg.evidence(die, method=method), exact)


def spike_on_a_hill():
    place = numpyro.sample("place", dist.Uniform(-10, 10).expand([6]))
    spike, hill = (dist.Normal(1, width).log_prob(place).sum() for width in (1e-3, 0.3))
    numpyro.factor("fit", jnp.logaddexp(np.log(0.1) + spike, np.log(0.9) + hill))


def needle():
    numpyro.factor("fit", 15.0 * (numpyro.sample("place", dist.Uniform()) < 2e-4))


def steep():
    """Under most of the prior the log likelihood is below -1e30."""
    numpyro.sample("y", dist.Normal(jnp.exp(numpyro.sample("rate", dist.Uniform(0, 100)))), obs=9.0)


@pytest.mark.long(only=["spike", "steep-smc"])
@pytest.mark.parametrize(
    ("model", "method", "exact"),
    [
        (spike_on_a_hill, "auto", -6 * np.log(20)),
        (needle, "smc", np.log1p(2e-4 * np.expm1(15))),
        *[
            (
                steep,
                method,
                np.log(integrate.quad(lambda v: stats.norm(9).pdf(v) / v, 1, 20)[0] / 100),
            )
            for method in ("smc", "stepping-stone")
        ],
    ],
)
def test_likelihoods_of_awkward_shapes(model, method, exact):
    found = bg.evidence(model, method=method, target_error=0.1)
    assert abs(found.log_evidence - exact) < LIMIT * found.error


@pytest.mark.long
def test_the_evidence_of_alternatives_is_their_mean_even_if_one_is_partly_impossible():
    def bounded(y):
        numpyro.sample("y", dist.Uniform(0, numpyro.sample("top", dist.Uniform(0, 1))), obs=y)

    def centred(y):
        numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal()), 0.5), obs=y)

    y = np.array([0.2, 0.5, 0.8])
    each = (0.8**-2 - 1) / 2, stats.multivariate_normal(cov=1 + np.eye(3) / 4).pdf(y)
    found = bg.evidence(bg.Alternatives({"bounded": bounded, "centred": centred}), y)
    assert agrees(found, np.log(np.mean(each)))
    np.testing.assert_allclose(
        found.result["log_likelihood"]["y"].sum("y_dim_0"),
        found.result.sample_stats["log_likelihood"],
    )


@pytest.mark.long
def test_a_tempered_run_holds_its_evidence(tmp_path):
    data = linear_data(2)
    result = bg.sample(linear, *data, parallel_tempering=True)
    result.to_netcdf(tmp_path / "posterior.nc", engine="h5netcdf")
    found = bg.evidence(az.from_netcdf(tmp_path / "posterior.nc"))
    assert abs(found.log_evidence - linear_evidence(*data)) < LIMIT * found.error < 0.5
    with pytest.raises(ValueError, match="holds no evidence"):
        bg.evidence(bg.sample(linear, *data))


@pytest.mark.long(only=["boundaries"])
@pytest.mark.parametrize("prior", ["boundaries", "voronoi"])
def test_the_change_point_benchmark(shared, prior):
    x, y = np.loadtxt(shared / "data/changepoints/steps.csv", delimiter=",", skiprows=1).T
    exact = json.loads((shared / "answers/changepoints.json").read_text())[prior]["log_evidence"]
    priors = {"level_range": (-35, 35), "noise_range": (0.1, 20), "extent": (0, 10)}
    result = bg.changepoints.fit(
        x, y, prior=prior, min_segments=2, max_segments=40, evidence_error=0.05, **priors
    )
    assert bg.evidence(result).log_evidence == pytest.approx(exact, abs=0.2)


def zero_width_evidence(grains, bound, particles=200_000):
    """By allocating the grains one at a time, with weights and ages integrated out."""
    random, rows, logs = np.random.default_rng(0), np.arange(particles), []
    age, variance = grains.age[grains.counted > 0], grains.error[0] ** 2
    width = grains.oldest + grains.span - grains.least_position
    for k in range(1, bound + 1):
        members, sums, total = np.zeros((particles, k)), np.zeros((particles, k)), 0.0
        for seen, value in enumerate(random.permutation(age)):
            n = np.maximum(members, 1)
            near = stats.norm.pdf(value, sums / n, np.sqrt(variance * (1 + 1 / n)))
            ways = (members + 1) / (seen + k) * np.where(members, near, 1 / width)
            total += np.log(ways.sum(1).mean())
            parent, slot = np.divmod(
                random.choice(ways.size, particles, p=ways.ravel() / ways.sum()), k
            )
            members, sums = members[parent], sums[parent]
            members[rows, slot] += 1
            sums[rows, slot] += value
        logs.append(total)
    return logsumexp(logs) - np.log(bound)


@pytest.mark.slow
def test_the_evidence_of_ages_whose_cached_sums_lose_their_largest_terms():
    age, error = (
        np.random.default_rng(0).normal(np.repeat([100, 115, 140], 10), 4),
        np.full(30, 2.0),
    )
    result = bg.ages.fit(age, error, family="zero-width", max_components=6, evidence_error=0.04)
    assert agrees(bg.evidence(result), zero_width_evidence(bg.ages.Grains.of(age, error), 6))


def test_a_hottest_rung_that_cannot_move_gives_no_evidence():
    class Draw(bg.moves.Move):
        def propose(self, position, noise, memory):
            value = 1.5 + jax.random.normal(noise) / 2**0.5
            return bg.moves.Proposal(position.set({"level": value}), None)

    def model():
        numpyro.sample("y", dist.Normal(numpyro.sample("level", dist.Normal())), obs=3.0)

    kernel = bg.Metropolis(model, moves=[Draw()], default_moves=False)
    result = bg.sample(kernel, parallel_tempering=2, num_warmup=0, annotate=False)
    assert result.attrs["log_evidence_error"] == np.inf


def covers(estimates, exact):
    values, errors = np.transpose(estimates)
    scores = (values - exact) / errors
    assert scores.std() > 0.5, "errors so wide say nothing"
    return np.mean(np.abs(scores) < 2) >= 0.9


@pytest.mark.long
def test_two_errors_of_stepping_stone_cover_the_truth():
    data, kernel = linear_data(2), bg.Metropolis(linear)
    options = {"parallel_tempering": 8, "annotate": False, "progress_bar": False}
    runs = [bg.evidence(bg.sample(kernel, *data, seed=seed, **options)) for seed in range(50)]
    assert covers([(run.log_evidence, run.error) for run in runs], linear_evidence(*data))


@pytest.mark.slow
def test_two_errors_of_importance_sampling_cover_the_truth():
    data = linear_data(10)
    with jax.enable_x64():
        landscape = Landscape(Bound.of(linear, data, {}), 0)
        modes, _ = find_modes(landscape)
        runs = [importance_sampling(landscape, modes, seed, 0.05, np.inf) for seed in range(50)]
    assert covers([run[:2] for run in runs], linear_evidence(*data))


def mixture(y):
    with bg.variable_plate("k", dist.DiscreteUniform(1, 3)) as active:
        weight = numpyro.sample("weight", dist.Exponential())
        centre = numpyro.sample("centre", dist.Normal(0, 2))
    shares = jnp.where(active, weight, 0) / jnp.where(active, weight, 0).sum()
    numpyro.factor("y", jnp.log(jnp.exp(dist.Normal(centre).log_prob(y[:, None])) @ shares))


@pytest.mark.long(only=["polynomial"])
@pytest.mark.parametrize(
    ("model", "data", "prior"),
    [
        (polynomial, (X, Y), COUNT_PRIOR[1:]),
        (mixture, (np.random.default_rng(1).normal(np.repeat([-1, 1], 15)),), np.full(3, 1 / 3)),
    ],
)
def test_reversible_jump_agrees_with_the_evidence_of_each_count(model, data, prior):
    """Sambridge et al. (2006)."""
    counts = range(1, len(prior) + 1)
    fixed = [bg.evidence(condition(model, {"k": k}), *data) for k in counts]
    expected = softmax([z.log_evidence for z in fixed] + np.log(prior))
    assert np.sum(expected > 0.05) >= 2
    result = bg.sample(model, *data, ess=4000)
    table = bg.count_probabilities(result).reindex(counts, fill_value=0)
    errors = table["error"] + 0.5 * max(z.error for z in fixed) * expected**0.5 + 1e-4
    assert np.all(np.abs(table["probability"] - expected) < 3 * errors)
    factors = bg.count_bayes_factors(result, against=2).loc[3]
    error = np.linalg.norm([factors["error"], fixed[1].error, fixed[2].error])
    exact = fixed[2].log_evidence - fixed[1].log_evidence
    assert abs(factors["log_bayes_factor"] - exact) < LIMIT * error


def flat_prior():
    level = numpyro.sample("level", dist.ImproperUniform(dist.constraints.real, (), ()))
    numpyro.sample("y", dist.Normal(level), obs=1.0)


@pytest.mark.parametrize("model", [flat_prior, scale(shells, 2.0)])
def test_a_prior_that_does_not_sum_to_one_is_refused(model):
    with pytest.raises(bg.ModelError, match="proper"):
        bg.evidence(model)
    with pytest.raises(bg.ModelError, match="proper"):
        bg.sample(model, evidence_error=0.1)


def test_wrong_requests_name_their_cure():
    with pytest.raises(bg.ModelError, match="condition"):
        bg.evidence(polynomial, X, Y, method="laplace")
    with pytest.raises(ValueError, match="stepping-stone"):
        bg.evidence(shells, method="harmonic")
    with pytest.warns(bg.ConvergenceWarning, match="NOT CONVERGED"):
        assert not bg.evidence(shells, method="smc", max_minutes=0).converged
