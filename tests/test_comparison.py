"""Comparing models, and their best fits, against closed forms."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from evidence_models import BY_COUNT, NOISE, PRIOR_WIDTH, X, Y, linear_evidence, polynomial
from matplotlib.figure import Figure
from numpyro.handlers import condition
from proofs import LIMIT
from scipy import stats
from scipy.special import logsumexp

import bayesgeo as bg

MODELS = {"line": condition(polynomial, {"k": 2}), "quartic": condition(polynomial, {"k": 5})}


def design(k):
    return X[:, None] ** np.arange(k)


def posterior(k):
    covariance = np.linalg.inv(design(k).T @ design(k) / NOISE**2 + np.eye(k) / PRIOR_WIDTH**2)
    return covariance @ design(k).T @ Y / NOISE**2, covariance


def log_likelihood(coefficients):
    return stats.norm(coefficients @ design(coefficients.shape[-1]).T, NOISE).logpdf(Y).sum(-1)


def least_squares(k):
    return np.linalg.lstsq(design(k), Y)[0]


def bic(k):
    return k * np.log(len(Y)) - 2 * log_likelihood(least_squares(k))


@pytest.fixture(scope="module")
def comparison():
    odds = {"quartic": 100, "any": 1, "line": 1}
    return bg.compare(MODELS | {"any": polynomial}, X, Y, prior_odds=odds, ax=Figure().subplots())


@pytest.mark.long
def test_the_table_has_the_exact_odds_and_criteria(comparison):
    table = comparison.table
    assert table.index[0] == "quartic"
    assert table["converged"].all()
    line, factor = table.loc["line"], np.exp(BY_COUNT[2] - BY_COUNT[5])
    assert line["bayes_factor"] == pytest.approx(factor, rel=0.02)
    assert line["posterior_odds"] == pytest.approx(factor / 100, rel=0.02)
    np.testing.assert_allclose(
        table["probability"], table["posterior_odds"] / table["posterior_odds"].sum()
    )
    expected = [bic(2), bic(5), min(map(bic, range(1, 6)))]
    np.testing.assert_allclose(table["bic"][["line", "quartic", "any"]], expected, atol=1e-5)

    deviance = -2 * log_likelihood(stats.multivariate_normal(*posterior(2)).rvs(200_000, 0))
    assert line["dic"] == pytest.approx(deviance.mean() + deviance.var() / 2, abs=0.7)
    others = [np.arange(len(Y)) != left for left in range(len(Y))]
    loo = sum(BY_COUNT[2] - linear_evidence(design(2)[rest], Y[rest]) for rest in others)
    assert line["loo"] == pytest.approx(loo, abs=0.2)
    labels = comparison.figure.axes[0].get_yticklabels()
    assert [label.get_text() for label in labels] == list(table.index)

    results = comparison.results
    best = bg.maximum_likelihood(polynomial, bg.given(results["any"], k=3), X, Y)
    np.testing.assert_allclose(best["coefficient"], [*least_squares(3), np.nan, np.nan], atol=1e-4)
    peak = bg.maximum_posterior(polynomial, results["any"], X, Y)
    k = bg.count_probabilities(results["any"])["probability"].idxmax()
    assert peak["k"] == k
    np.testing.assert_allclose(peak["coefficient"][:k], posterior(k)[0], atol=1e-4)


@pytest.mark.long
def test_the_evidence_favours_the_simpler_of_two_models_that_fit_alike():
    """Figure 4 of Gallagher et al. (2009): each model spreads an area of 1 over the data."""

    def simple(y):
        numpyro.sample("y", dist.Normal(numpyro.sample("a", dist.Normal())), obs=y)

    def complicated(y):
        total = numpyro.sample("a", dist.Normal()) + numpyro.sample("b", dist.Normal(0, 5))
        numpyro.sample("y", dist.Normal(total), obs=y)

    for y, winner in [(0.5, "simple"), (6.0, "complicated")]:
        found = {
            m.__name__: bg.evidence(m, np.array(y)).log_evidence for m in (simple, complicated)
        }
        assert max(found, key=found.get) == winner
        assert found["simple"] == pytest.approx(stats.norm(0, 2**0.5).logpdf(y), abs=0.02)
        assert found["complicated"] == pytest.approx(stats.norm(0, 27**0.5).logpdf(y), abs=0.02)

    # Both fit a true line exactly, and the quartic pays for what else it could have fitted.
    line, quartic = (bg.evidence(model, X, 0.5 + X).log_evidence for model in MODELS.values())
    assert line > quartic + 2


@pytest.mark.long
def test_the_peak_is_that_of_the_density_in_the_models_own_variables():
    def counts(y):
        numpyro.sample("y", dist.Poisson(numpyro.sample("rate", dist.Gamma(3, 2))), obs=y)

    y = np.array([1, 0, 4])
    result = bg.sample(counts, y)
    assert bg.maximum_posterior(counts, result, y)["rate"] == pytest.approx(7 / 5, abs=1e-4)
    assert bg.maximum_likelihood(counts, result, y)["rate"] == pytest.approx(5 / 3, abs=1e-4)
    with pytest.raises(ValueError, match="no draws of"):
        bg.maximum_posterior(polynomial, result, X, Y)


@pytest.mark.slow
def test_a_solver_with_no_gradient_is_polished_too():
    def outside(x, y):
        line = numpyro.sample("line", dist.Normal(0, 10).expand([2]))
        curve = bg.external(lambda line, x: line[0] + line[1] * x, len(x), line, x)
        numpyro.sample("y", dist.Normal(curve, NOISE), obs=y)

    best = bg.maximum_likelihood(outside, bg.sample(outside, X + 3, Y), X + 3, Y)
    assert best.attrs["log_likelihood"] == pytest.approx(log_likelihood(least_squares(2)), abs=1e-4)


def test_models_of_different_data_are_refused():
    def of_logarithms(x, y):
        numpyro.sample("y", dist.Normal(numpyro.sample("a", dist.Normal())), obs=jnp.log(y + 9))

    with pytest.raises(ValueError, match="different numbers"):
        bg.compare(MODELS | {"log": of_logarithms}, X, Y)
    with pytest.raises(ValueError, match="prior_odds"):
        bg.compare(MODELS, X, Y, prior_odds={"line": 1})


@pytest.mark.long
def test_a_count_can_be_given_another_prior():
    result = bg.sample(polynomial, X, Y, ess=4000)
    counts, weights = np.arange(1, 6), stats.poisson(1.5).pmf
    exact = np.exp(BY_COUNT[1:] - logsumexp(BY_COUNT[1:], b=weights(counts))) * weights(counts)
    for prior in dist.Poisson(1.5), weights, {k: 7 * weights(k) for k in counts}:
        table = bg.count_probabilities(result, prior=prior).reindex(counts, fill_value=0)
        assert np.all(np.abs(table["probability"] - exact) < LIMIT * table["error"] + 1e-4)
    assert np.abs(bg.count_probabilities(result)["probability"][2] - exact[1]) > 0.1
    with pytest.raises(ValueError, match="ruled out"):
        bg.count_probabilities(result, prior={2: 1, 6: 1})
    with pytest.warns(bg.ConvergenceWarning, match="no chain visited"):
        bg.count_probabilities(result, prior={1: 1e6, 2: 1})


@pytest.mark.slow
def test_the_stored_prior_of_a_count_averages_over_its_hyperprior():
    def model():
        chance = numpyro.sample("chance", dist.Beta(2, 1))
        with bg.variable_plate("k", dist.Binomial(3, chance)):
            numpyro.sample("part", dist.Normal())

    result = bg.sample(model)
    np.testing.assert_allclose(result["count_prior"]["k"], [0.1, 0.2, 0.3, 0.4], rtol=0.02)
    factors = bg.count_bayes_factors(result)
    assert np.all(np.abs(factors["log_bayes_factor"]) <= LIMIT * factors["error"])
