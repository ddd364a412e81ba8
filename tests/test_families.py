"""Component densities against independent, dense numerical integration."""

import jax
import numpy as np
import pytest
from scipy import integrate, stats

from bayesgeo.ages import Grains, component_density, simulate
from bayesgeo.ages.model import likelihood

TRUE_AGES = np.sinh(np.linspace(-12, 12, 60_001))


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


def standard_density(skew, tail):
    """Azzalini and Capitanio's density from its textbook form, moved to mean 0 and variance 1."""
    slant, x = skew / np.sqrt(1 - skew**2), TRUE_AGES
    if tail is None:
        density = stats.skewnorm.pdf(x, slant)
    else:
        nu = 1 / tail
        tilt = stats.t.cdf(slant * x * np.sqrt((nu + 1) / (nu + x**2)), nu + 1)
        density = 2 * stats.t.pdf(x, nu) * tilt
    mean = integrate.trapezoid(x * density, x)
    deviation = np.sqrt(integrate.trapezoid((x - mean) ** 2 * density, x))
    return (x - mean) / deviation, density * deviation


@pytest.mark.parametrize("error", [0.02, 0.3, 1, 10])
@pytest.mark.parametrize("skew", [-0.99, 0.0, 0.7])
@pytest.mark.parametrize("tail", [None, 1 / 50, 1 / 8, 1 / 3])
def test_the_error_is_convolved_in(error, skew, tail):
    true, density = standard_density(skew, tail)
    ages = np.linspace(-8, 8, 81) * np.hypot(1, error)
    exact = integrate.trapezoid(density * stats.norm.pdf(ages[:, None], true, error), true)
    found = 40 * component_density(
        500 + 40 * ages, np.full(81, 40 * error), 500.0, 40.0, skew, tail
    )
    # The grid over the t's scale is cut off, so only what a grain could plausibly meet is tested.
    plausible = exact > 1e-4 * exact.max()
    assert np.abs(np.log(found[plausible] / exact[plausible])).max() < (
        1e-5 if tail is None else 0.01
    )


def test_only_clusters_have_the_coarse_density():
    age, error = np.linspace(380, 620, 64), np.full(64, 10.0)
    grains = Grains.of(age, error)._replace(clusters=np.array([age, error, np.ones(64)]))
    shape = 500.0, 40.0, 0.5, 1 / 3
    fine = component_density(age, error, *shape)
    np.testing.assert_array_equal(likelihood(grains, *shape)[:64], fine)
    assert 1e-4 < np.abs(np.log(likelihood(*grains.rough(), *shape) / fine)).max() < 0.05


def test_normal_and_zero_width_components():
    age, error = np.array([90.0, 104]), np.array([3.0, 5])
    np.testing.assert_allclose(
        component_density(age, error, 100.0), stats.norm.pdf(age, 100, error)
    )
    np.testing.assert_allclose(
        component_density(age, error, 100.0, 4.0), stats.norm.pdf(age, 100, np.hypot(4, error))
    )


def test_simulated_ages_follow_the_density():
    shape = {"position": 500.0, "spread": 40.0, "skew": -0.9, "tail": 0.25}
    arrays = {name: jax.numpy.array([value]) for name, value in shape.items()}
    ages = simulate(jax.random.key(0), np.full(50_000, 20.0), np.ones(1), **arrays)
    grid = np.linspace(-1500, 1500, 6001)
    density = component_density(grid, np.full(grid.size, 20.0), **shape)
    cumulative = integrate.cumulative_trapezoid(density, grid, initial=0)
    assert stats.kstest(ages, lambda x: np.interp(x, grid, cumulative)).pvalue > 0.001


def test_the_density_has_a_gradient_in_every_parameter():
    def density(parameters):
        return component_density(np.array([470.0]), np.array([10.0]), *parameters)[0]

    parameters, steps = np.array([500, 40, -0.7, 0.2]), np.diag([1, 1, 0.01, 0.005])
    differences = [
        (density(parameters + s) - density(parameters - s)) / (2 * s.sum()) for s in steps
    ]
    np.testing.assert_allclose(jax.grad(density)(parameters), differences, rtol=0.02)
