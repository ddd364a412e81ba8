"""Likelihoods against SciPy's dense densities, and posteriors known in closed form."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from jax.test_util import check_grads
from numpyro import handlers
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
from proofs import LIMIT, law_error
from scipy import linalg, stats

import bayesgeo as bg

POSITION = np.array([3.1, 0.0, 7.5, 0.4, 2.9, 5.0])
CORRELATION = np.exp(-np.abs(POSITION - POSITION[:, None]) / 2)
ERROR = np.array([0.5, 1.0, 2.0, 0.7, 1.5, 3.0])
MATRIX = CORRELATION * np.outer(ERROR, ERROR)
MEAN, DATA = np.random.default_rng(0).normal(0, 2, (2, 6))


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


def noise(kind, rows=slice(None), **tails):
    """Two ways to write the covariance 1.5² MATRIX."""
    if kind == "matrix":
        return bg.CorrelatedNoise(MEAN[rows], bg.covariance(MATRIX[rows][:, rows]), 1.5, **tails)
    correlation = bg.exponential_correlation(POSITION[rows], 2.0)
    return bg.CorrelatedNoise(MEAN[rows], correlation, 1.5 * ERROR[rows], **tails)


def root(kind):
    if kind == "matrix":
        return 1.5 * ERROR[:, None] * linalg.sqrtm(CORRELATION)
    order = np.argsort(POSITION)
    return 1.5 * np.linalg.cholesky(MATRIX[order][:, order])[np.argsort(order)]


@pytest.mark.parametrize("kind", ["matrix", "exponential"])
@pytest.mark.parametrize("rows", [np.arange(6), np.array([4, 2, 0, 5, 1, 3])])
def test_densities_agree_with_scipy_in_any_order(kind, rows):
    data = np.stack([DATA, -3 * DATA])
    white = np.linalg.solve(root(kind), (data - MEAN).T)
    for tails, expected in [
        ({}, stats.multivariate_normal(MEAN, 2.25 * MATRIX).logpdf(data)),
        ({"df": 4, "joint_tails": True}, stats.multivariate_t(MEAN, 2.25 * MATRIX, 4).logpdf(data)),
        ({"df": 4}, stats.t(4).logpdf(white).sum(0) - np.linalg.slogdet(root(kind))[1]),
    ]:
        found = jax.jit(bg.CorrelatedNoise.log_prob)(noise(kind, rows, **tails), data[:, rows])
        np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("kind", ["matrix", "exponential"])
@pytest.mark.parametrize(
    ("tails", "statistic", "law"),
    [
        ({}, lambda white: (white**2).sum(0), stats.chi2(6)),
        ({"df": 3.0, "joint_tails": True}, lambda white: (white**2).mean(0), stats.f(6, 3)),
        ({"df": 3.0}, lambda white: stats.t(3).cdf(white).max(0), stats.beta(6, 1)),
    ],
)
def test_draws_follow_the_density(kind, tails, statistic, law):
    draws = noise(kind, **tails).sample(jax.random.key(0), (5000,))
    white = np.linalg.solve(root(kind), (draws - MEAN).T)
    assert stats.kstest(statistic(white), law.cdf).pvalue > 1e-3


def test_traced_positions_need_no_order_and_lengths_have_gradients():
    @jax.jit
    def density(length, position):
        return bg.CorrelatedNoise(MEAN, bg.exponential_correlation(position, length)).log_prob(DATA)

    lengths = np.array([1e-3, 2.0, 1e4])
    for position in (POSITION, np.sort(POSITION), -np.sort(POSITION)):
        matrices = np.exp(-np.abs(position - position[:, None]) / lengths[:, None, None])
        expected = [stats.multivariate_normal(MEAN, matrix).logpdf(DATA) for matrix in matrices]
        np.testing.assert_allclose(jax.vmap(density, (0, None))(lengths, position), expected)
    check_grads(lambda length: density(length, POSITION), (2.0,), 1, ["rev"])
    assert not np.isfinite(density(2.0, POSITION.round()))


def test_a_scaled_covariance_is_never_factorised_again():
    def density(scale, known):
        return bg.CorrelatedNoise(MEAN, known, scale).log_prob(DATA)

    jaxpr = jax.make_jaxpr(jax.value_and_grad(density))(1.5, bg.covariance(MATRIX))
    assert all(v.aval.ndim < 2 for equation in jaxpr.eqns for v in equation.outvars)


@pytest.mark.parametrize(
    ("options", "median", "likelihood"),
    [
        ({"error": ERROR}, 1, stats.norm(MEAN, 1.5 * ERROR)),
        ({"error": 2.0, "df": 4}, 1, stats.t(4, MEAN, 3)),
        ({"prior": dist.LogNormal(np.log(7), np.log(10) / 2)}, 7, stats.norm(MEAN, 1.5)),
        (
            {"error": ERROR, "additive": True},
            np.sqrt(np.mean(ERROR**2)),
            stats.norm(MEAN, np.hypot(1.5, ERROR)),
        ),
        ({"covariance": bg.covariance(MATRIX)}, 1, stats.multivariate_normal(MEAN, 2.25 * MATRIX)),
    ],
)
def test_observing_adds_the_scale_and_the_data(options, median, likelihood):
    found, _ = log_density(bg.observe, ("y", MEAN, DATA), options, {"y_scale": 1.5})
    prior = stats.lognorm(np.log(10) / 2, scale=median)
    np.testing.assert_allclose(found, prior.logpdf(1.5) + likelihood.logpdf(DATA).sum())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bg.covariance(ERROR), "square"),
        (lambda: bg.covariance([[1, np.nan], [np.nan, 1]]), "finite"),
        (lambda: bg.covariance(1e-20 * np.tril(MATRIX)), r"symmetric, but \[0, 1\]"),
        (lambda: bg.covariance([[1, 2], [2, 1]]), "positive definite"),
        (lambda: bg.covariance(np.outer(ERROR, ERROR)), "positive definite"),
        (lambda: bg.exponential_correlation([1, 2, 1], 1.0), "distinct"),
        (lambda: bg.exponential_correlation(POSITION, ERROR), "one length"),
        (lambda: bg.CorrelatedNoise(MEAN, MATRIX), r"bg.covariance\(matrix\)"),
        (lambda: bg.CorrelatedNoise(MEAN[:5], bg.covariance(MATRIX)), "6 data"),
        (lambda: noise("matrix").log_prob(DATA[:, None]), "6 data"),
        (lambda: noise("matrix", joint_tails=True), "df"),
        (lambda: bg.observe("y", MEAN, DATA), "rough guess"),
        (lambda: bg.observe("y", MEAN, DATA[:, None], error=1.0), "shape"),
        (lambda: bg.observe("y", MEAN, covariance=bg.covariance(MATRIX), additive=True), "Add"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(bg.ModelError, match=message):
        handlers.seed(call, 0)()


def test_two_data_types_get_their_exact_scales_and_predictions():
    def model(known, position, gravity=None, heat=None):
        # A Gamma prior on the precision, which is conjugate.
        prior = dist.TransformedDistribution(dist.Gamma(3, 2), dist.transforms.PowerTransform(-0.5))
        correlation = bg.exponential_correlation(position, 2.0)
        bg.observe("gravity", MEAN, gravity, covariance=known, prior=prior)
        bg.observe("heat", 0.0, heat, covariance=correlation, prior=prior)

    given = bg.covariance(MATRIX), POSITION
    result = bg.sample(model, *given, DATA, 10 * DATA, seed=0, cores=1, progress_bar=False)
    scales = {name: draws.to_numpy().ravel() for name, draws in result.posterior.items()}
    predicted = Predictive(model, scales)(jax.random.key(0), *given)
    for name, mean, data, matrix in [
        ("gravity", MEAN, DATA, MATRIX),
        ("heat", 0, 10 * DATA, CORRELATION),
    ]:
        misfit = (data - mean) @ np.linalg.solve(matrix, data - mean)
        variance = stats.invgamma(3 + 6 / 2, scale=2 + misfit / 2)
        assert law_error(result.posterior[f"{name}_scale"] ** 2, variance) < LIMIT
        residual = (predicted[name] - mean).T / scales[f"{name}_scale"]
        misfits = (residual * np.linalg.solve(matrix, residual)).sum(0)
        assert stats.kstest(misfits, stats.chi2(6).cdf).pvalue > 1e-3
