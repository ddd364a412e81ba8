"""Models with variable plates work with the rest of NumPyro."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, Predictive
from numpyro.infer.util import log_density
from proofs import LIMIT, law_error
from scipy import stats

import bayesgeo as bg

KEY = jax.random.key(0)
TOTAL = np.array(3.0)


def parts(total=None):
    with bg.variable_plate("k", dist.Poisson(2.0), max_size=4) as active:
        part = numpyro.sample("part", dist.Normal())
    mean = numpyro.deterministic("mean", bg.slot_sum("sum", lambda value: value, active, part))
    numpyro.sample("total", dist.Normal(mean), obs=total)


def exact_counts():
    k = np.arange(5)
    joint = stats.poisson.pmf(k, 2) * stats.norm.pdf(TOTAL, scale=np.sqrt(k + 1))
    return joint / joint.sum()


@pytest.mark.long(only=["vectorized"])
@pytest.mark.parametrize("chain_method", ["vectorized", "sequential"])
def test_the_kernel_runs_under_plain_mcmc(chain_method):
    mcmc = MCMC(
        bg.ReversibleJump(parts),
        num_warmup=200,
        num_samples=5000,
        num_chains=2,
        chain_method=chain_method,
        progress_bar=False,
    )
    mcmc.run(KEY, TOTAL)
    draws = mcmc.get_samples()
    np.testing.assert_allclose(np.bincount(draws["k"]) / 10_000, exact_counts(), atol=0.025)
    np.testing.assert_array_equal(np.isfinite(draws["part"]).sum(1), draws["k"])
    np.testing.assert_allclose(np.nansum(draws["part"], 1), draws["mean"], atol=1e-5)


def test_predictive_takes_stored_draws():
    draws = {"k": np.array([0, 2]), "part": np.array([[np.nan] * 4, [1, 2, np.nan, np.nan]])}
    predicted = Predictive(parts, draws)(KEY)
    np.testing.assert_array_equal(predicted["mean"], [0, 3])
    assert np.isfinite(predicted["total"]).all()


def test_log_density_keeps_unused_slots_and_renormalises_the_count():
    part = np.array([1.0, 2, -1, 0.5])
    found, _ = log_density(parts, (TOTAL,), {}, {"k": 2, "part": part})
    count = stats.poisson.logpmf(2, 2) - stats.poisson.logcdf(4, 2)
    assert found == pytest.approx(count + stats.norm.logpdf([*part, 0]).sum(), rel=1e-5)


@pytest.mark.long
def test_the_reported_log_posterior_counts_active_slots_only():
    result = bg.sample(parts, TOTAL)
    k, part = (result.posterior[name].values for name in ("k", "part"))
    count = stats.poisson.logpmf(k, 2) - stats.poisson.logcdf(4, 2)
    fit = stats.norm.logpdf(TOTAL, np.nansum(part, -1))
    np.testing.assert_allclose(
        result.sample_stats["lp"], count + np.nansum(stats.norm.logpdf(part), -1) + fit
    )


@pytest.mark.parametrize("fix", [handlers.condition, handlers.substitute])
def test_a_fixed_count_is_sampled_in_fixed_dimension(fix):
    result = bg.sample(bg.Metropolis(fix(parts, {"k": 2})), TOTAL, ess=2000)
    assert law_error(result.posterior["mean"], stats.norm(2, np.sqrt(2 / 3))) < LIMIT


def test_conditioning_on_the_count_leaves_a_proper_model():
    mcmc = MCMC(
        NUTS(handlers.condition(parts, {"k": 2})),
        num_warmup=300,
        num_samples=2000,
        progress_bar=False,
    )
    mcmc.run(KEY, TOTAL)
    assert law_error(mcmc.get_samples(True)["mean"], stats.norm(2, np.sqrt(2 / 3))) < LIMIT


@pytest.mark.slow
def test_scope_gives_two_copies_of_a_model():
    def both(total):
        for name in "ab":
            handlers.scope(parts, name)(total)

    result = bg.sample(both, TOTAL, ess=4000)
    for name in ("a.k", "b.k"):
        found = bg.count_probabilities(result, name)
        assert np.all(np.abs(found["probability"] - exact_counts()) < LIMIT * found["error"])


def test_nested_plates_put_inner_axes_leftmost():
    def model():
        with bg.variable_plate("outer", dist.DiscreteUniform(0, 2)):
            with bg.variable_plate("inner", dist.DiscreteUniform(1, 3)) as active:
                return active, numpyro.sample("value", dist.Normal())

    active, value = handlers.substitute(
        handlers.seed(model, 0), {"outer": 1, "inner": jnp.array([2, 3])}
    )()
    assert value.shape == (3, 2)
    np.testing.assert_array_equal(active, [[True, False], [True, False], [False, False]])


def test_voronoi_takes_the_nearest_active_site():
    site, value, active = np.array([[8, 2, 4.0], [1, 2, 3], [1, 1, 0]])
    np.testing.assert_array_equal(
        bg.voronoi(np.array([0, 4, 5.1]), site, value, active > 0), [2, 2, 1]
    )


def mistaken(count=None, law=None, masked=True, observed=0.0):
    def model():
        with bg.variable_plate("k", count or dist.DiscreteUniform(1, 3)) as active:
            part = numpyro.sample("part", law or dist.Normal())
        numpyro.sample("y", dist.Normal((part * active if masked else part).sum()), obs=observed)

    return model


@pytest.mark.long
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (mistaken(count=dist.Poisson(2.0)), "max_size"),
        (mistaken(count=dist.Uniform(1, 3)), "whole numbers"),
        (mistaken(law=dist.ImproperUniform(dist.constraints.real, (), ())), "'part'.*improper"),
        (mistaken(masked=False), "'y'.*unused slots"),
        (mistaken(observed=np.nan), "'y'.*never finite"),
    ],
)
def test_a_mistaken_model_is_refused_with_its_cause(model, message):
    with pytest.raises(bg.ModelError, match=message):
        bg.sample(model)
