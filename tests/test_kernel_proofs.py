"""The general moves leave the right law unchanged, and each check fails when they are broken."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from proofs import LIMIT, Broken, count_error, drift, jump_ratio_times, law_error
from scipy import stats

import bayesgeo as bg
from bayesgeo.inference.program import bind


def ordered():
    """Each slot has its own prior, under a hyperparameter. k has weight at both 0 and 4."""
    scale = numpyro.sample("scale", dist.LogNormal(0.0, 0.5))
    with bg.variable_plate("k", dist.Poisson(2.5), max_size=4):
        centre = numpyro.sample("centre", dist.Normal(np.arange(4.0), scale))
        numpyro.sample("width", dist.Gamma(2.0, jnp.exp(-centre / 3)))
        numpyro.sample("kind", dist.Binomial(5, 0.3))
        numpyro.sample("shares", dist.Dirichlet(jnp.array([1.0, 2.0, 3.0])))


def nested():
    with bg.variable_plate("k", dist.Binomial(3, 0.6)):
        level = numpyro.sample("level", dist.Uniform(1.0, 2.0))
        with bg.variable_plate("inner", dist.Poisson(level), max_size=3):
            numpyro.sample("value", dist.Exponential(level))
    with bg.variable_plate("other", dist.Geometric(0.4), max_size=2):
        numpyro.sample("offset", dist.Normal())


@pytest.mark.long(only=["ordered-birth", "ordered-walk shares", "nested"])
@pytest.mark.parametrize(
    ("model", "move"),
    [
        (ordered, bg.moves.BirthDeath("k")),
        *((ordered, bg.moves.RandomWalk(site)) for site in ("scale", "width", "kind", "shares")),
        (nested, bg.moves.BirthDeath("k")),
        (nested, bg.moves.BirthDeath("inner")),
        (nested, bg.moves.RandomWalk("value")),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_each_move_returns_the_prior(model, move):
    assert drift(model, [move]) < LIMIT


@pytest.mark.long
@pytest.mark.parametrize("model", [ordered, nested])
def test_all_moves_together_return_the_prior(model):
    with jax.enable_x64():
        moves = bg.ReversibleJump(model).moves(bind(model, (), {}))
    assert drift(model, moves, sweeps=10) < LIMIT


def no_log_jacobian(before, after):
    return jnp.log(before["width"] / after["width"]).sum()


@pytest.mark.long
@pytest.mark.parametrize(
    ("model", "move"),
    [
        (ordered, Broken(bg.moves.BirthDeath("k"), jump_ratio_times(1.2))),
        (nested, Broken(bg.moves.BirthDeath("inner"), jump_ratio_times(1.2, "inner"))),
        (ordered, Broken(bg.moves.RandomWalk("width"), no_log_jacobian)),
    ],
)
def test_a_broken_move_does_not(model, move):
    assert drift(model, [move]) > LIMIT


ORDERS, NOISE = 8, 0.3
X = np.linspace(-1, 1, 20)
Y = 0.5 - X + 0.8 * X**2 + np.random.default_rng(0).normal(0, NOISE, X.size)


def polynomial(x, y=None):
    with bg.variable_plate("k", dist.DiscreteUniform(1, ORDERS)) as active:
        coefficient = numpyro.sample("coefficient", dist.Normal(0.0, 1.0))
    curve = jnp.vander(x, ORDERS, increasing=True) @ jnp.where(active, coefficient, 0)
    numpyro.sample("y", dist.Normal(curve, NOISE), obs=y)


def exact_orders():
    """With the coefficients integrated out, y is normal with covariance G G' + noise."""
    designs = (np.vander(X, k, increasing=True) for k in range(1, ORDERS + 1))
    laws = (stats.multivariate_normal(cov=g @ g.T + NOISE**2 * np.eye(X.size)) for g in designs)
    evidence = np.array([0, *(law.pdf(Y) for law in laws)])
    return evidence / evidence.sum()


@pytest.mark.long
def test_polynomial_order_matches_its_closed_form():
    result, exact = bg.sample(polynomial, X, Y, ess=10_000), exact_orders()
    found = np.bincount(result.posterior["k"].values.ravel(), minlength=ORDERS + 1)
    distance = np.abs(found / found.sum() - exact).sum() / 2
    print(f"total variation {distance:.4f}")
    assert distance < 0.02
    assert count_error(result, exact) < LIMIT


def test_polynomial_order_does_not_with_a_broken_jump():
    moves = [
        Broken(bg.moves.BirthDeath("k"), jump_ratio_times(1.3), repeats=12),
        bg.moves.RandomWalk("coefficient", repeats=8),
    ]
    kernel = bg.ReversibleJump(polynomial, moves=moves, default_moves=False)
    assert count_error(bg.sample(kernel, X, Y, ess=2000), exact_orders()) > LIMIT


COUNTS = np.array([3, 1, 4, 1])


def rate_model(counts):
    width = numpyro.sample("width", dist.Gamma(2.0, 1.0))
    numpyro.sample("counts", dist.Poisson(width), obs=counts)


@pytest.mark.parametrize(
    ("kernel", "name", "right"),
    [
        (rate_model, "NUTS", True),
        (bg.Metropolis(rate_model), "Metropolis", True),
        (
            bg.Metropolis(
                rate_model,
                moves=[Broken(bg.moves.RandomWalk("width"), no_log_jacobian)],
                default_moves=False,
            ),
            "Metropolis",
            False,
        ),
    ],
)
def test_fixed_dimension_matches_a_conjugate_posterior(kernel, name, right):
    result = bg.sample(kernel, COUNTS, ess=4000)
    exact = stats.gamma(2 + COUNTS.sum(), scale=1 / (1 + COUNTS.size))
    assert result.attrs["kernel"] == name
    assert (law_error(result.posterior["width"], exact) < LIMIT) == right
