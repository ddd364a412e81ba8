"""The density of a measured age under one component, with its Gaussian error convolved in.

A component's true ages have mean ``position`` and standard deviation ``spread``. They follow
Azzalini and Capitanio's skew-t: skew-normal with scale omega / sqrt(lambda), where
lambda ~ Gamma(nu / 2, nu / 2). ``skew`` is their delta = alpha / sqrt(1 + alpha^2), between -1
and 1, and ``tail`` is 1 / nu. A skew-normal plus a normal is skew-normal, so only lambda is
integrated numerically. Leaving out ``tail``, then ``skew``, then ``spread`` gives the
skew-normal, normal and zero-width families. Ages and errors share one unit; errors are 1 sigma.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc, gammaln, xlogy
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.thermochron.decay import LAMBDA

# XLA vectorises several small loops better than the one that it would fuse them into.
apart = jax.lax.optimization_barrier


class Grid(NamedTuple):
    """Even in log(lambda), to where the Gamma density has fallen by about ``depth`` nats."""

    nodes: int
    depth: float


# The second has poor tails, and serves only to make proposals.
FINE, COARSE = Grid(16, 13.0), Grid(6, 5.5)


def _location_and_scale(position: Any, spread: Any, skew: Any, tail: Any) -> tuple[Array, Array]:
    """The skew-t's own location and omega, from its mean and standard deviation."""
    mean, second_moment = skew * math.sqrt(2 / math.pi), 1.0
    if tail is not None:
        half = 0.5 / tail
        mean *= jnp.sqrt(half) * jnp.exp(gammaln(half - 0.5) - gammaln(half))
        second_moment = 1 / (1 - 2 * tail)
    scale = spread / jnp.sqrt(second_moment - mean**2)
    return position - scale * mean, scale


def _scale_nodes(
    tail: Float[Array, "*shape"], grid: Grid
) -> tuple[Float[Array, "node *shape"], Array]:
    """Values of 1 / lambda, and their weights."""
    depth = 2 * grid.depth * tail
    # Closed-form near-roots of exp(x) - 1 - x = depth.
    root = jnp.sqrt(2 * depth)
    low, high = -(depth + root / (1 + root)), jnp.log1p(depth + root * (1 - 0.09 * root))
    fractions = np.linspace(0, 1, grid.nodes, dtype=tail.dtype).reshape(-1, *(1,) * tail.ndim)
    logarithms = low + (high - low) * fractions
    precision = apart(jnp.exp(apart(logarithms)))
    weights = jnp.exp(apart((1 + logarithms - precision) / (2 * tail)))
    return apart((1 / precision, weights / weights.sum(0)))


def _skew_normal(residual: Array, variance: Any, error_variance: Array, skew: Array) -> Array:
    inverse_width = jax.lax.rsqrt(variance + error_variance)
    standard = residual * inverse_width
    slant = skew * jnp.sqrt(variance / 2) * jax.lax.rsqrt(variance * (1 - skew**2) + error_variance)
    bell = jnp.exp(-0.5 * standard**2) * inverse_width / math.sqrt(2 * math.pi)
    return bell * erfc(apart(-standard * slant))


@partial(jax.jit, static_argnames="coarse")
def component_density(
    age: Float[Array, " grain"],
    error: Float[Array, " grain"],
    position: Any,
    spread: Any = 0.0,
    skew: Any = None,
    tail: Any = None,
    *,
    component: Any = None,
    coarse: bool = False,
) -> Float[Array, " grain"]:
    """The probability density of each measured ``age``, per unit of age.

    The parameters are scalars, or arrays over components if ``component`` gives each grain's.
    A ``coarse`` skew-t is quicker, and too light in its far tails.
    """

    def by_grain(value: Any) -> Any:
        if component is None or not jnp.ndim(value):
            return jnp.expand_dims(value, -1)
        return jnp.take(value, component, axis=-1, mode="clip")

    if skew is None:
        inverse_width = jax.lax.rsqrt(by_grain(spread) ** 2 + error**2)
        standard = (age - by_grain(position)) * inverse_width
        return jnp.exp(-0.5 * standard**2) * inverse_width / math.sqrt(2 * math.pi)
    location, scale = map(by_grain, _location_and_scale(position, spread, skew, tail))
    residual, noise = (age - location) / scale, (error / scale) ** 2
    if tail is None:
        return _skew_normal(residual, 1.0, noise, by_grain(skew)) / scale
    # In the component's own units single precision is ample beside the grid's error, and is
    # three times as fast.
    residual, noise, skew, tail = (jnp.float32(x) for x in (residual, noise, by_grain(skew), tail))
    variances, weights = map(by_grain, _scale_nodes(tail, COARSE if coarse else FINE))
    residual, noise, skew, variances, weights = apart((residual, noise, skew, variances, weights))
    nodes = weights * _skew_normal(residual, variances, noise, skew)
    return apart(apart(nodes).sum(0)).astype(scale.dtype) / scale


def count_likelihood(counts: Float[Array, "grain 3"], age: Any) -> Float[Array, " grain"]:
    """Of each grain's tracks if its ``age`` in Ma is this, as a share of its greatest.

    The columns are Ns, Ni, and the scale that turns Myr into Ns / Ni. Given their sum, two Poisson
    counts are binomial, whatever the grain's uranium (Galbraith and Green 1990).
    """
    spontaneous, induced, scale = counts.T
    odds, both = scale * jnp.expm1(LAMBDA * age) / LAMBDA, spontaneous + induced
    greatest = xlogy(spontaneous, spontaneous / both) + xlogy(induced, induced / both)
    return jnp.exp(spontaneous * jnp.log(odds) - both * jnp.log1p(odds) - greatest)


def draw_true_ages(
    key: PRNGKeyArray,
    position: Float[Array, " grain"],
    spread: Any = 0.0,
    skew: Any = 0.0,
    tail: Any = None,
) -> Float[Array, " grain"]:
    """One error-free age for each set of parameters."""
    normal_key, gamma_key = jax.random.split(key)
    folded, free = jax.random.normal(normal_key, (2, *position.shape))
    standard = skew * jnp.abs(folded) + jnp.sqrt(1 - skew**2) * free
    if tail is not None:
        standard /= jnp.sqrt(2 * tail * jax.random.gamma(gamma_key, 0.5 / tail, position.shape))
    location, scale = _location_and_scale(position, spread, skew, tail)
    return location + scale * standard
