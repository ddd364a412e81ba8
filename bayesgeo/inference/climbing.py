"""Local maximisation of a function of a vector, with its gradient or without."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.inference.moves.choice import uniform_index
from bayesgeo.inference.moves.coordinates import Vector

MOST_ITERATIONS, TOLERANCE = 1000, 1e-10
# A search's steps are log-uniform, from their scale down to this power of e of it.
SHORTEST_STEP = -9.0

Height = Callable[[Vector], Array]


def _defined(height: Array) -> Array:
    return jnp.where(jnp.isfinite(height), height, -jnp.inf)


def climb(height: Height, start: Vector, scale: Vector) -> Vector:
    """L-BFGS in units of ``scale``. A number whose scale is 0 stays. It never ends lower."""

    def loss(step: Vector) -> Array:
        return -_defined(height(start + scale * step))

    solver = optax.lbfgs()

    def iterate(carry: Any) -> Any:
        step, state, best, least, _ = carry
        value, gradient = optax.value_and_grad_from_state(loss)(step, state=state)
        change, state = solver.update(
            gradient, state, step, value=value, grad=gradient, value_fn=loss
        )
        step, reached = step + change, optax.tree.get(state, "value")
        least = jnp.minimum(least, value)
        return step, state, jnp.where(reached < least, step, best), least, value - reached

    def gaining(carry: Any) -> Array:
        return (carry[4] > TOLERANCE) & (optax.tree.get(carry[1], "count") < MOST_ITERATIONS)

    zero = jnp.zeros_like(start)
    first = zero, solver.init(zero), zero, jnp.inf, jnp.inf
    return start + scale * jax.lax.while_loop(gaining, iterate, first)[2]


def search(
    height: Height,
    start: Vector,
    directions: Float[Array, "direction number"],
    steps: int,
    key: PRNGKeyArray,
) -> Vector:
    """Keep every random step along one of the ``directions`` that loses no height."""

    def step(number: Array, state: Any) -> Any:
        which, length, sign = jax.random.uniform(jax.random.fold_in(key, number), (3,))
        direction = directions[uniform_index(len(directions), which)]
        # Half of the steps are long, as the height may be flat between its jumps.
        size = 3 * jnp.exp(SHORTEST_STEP * length**3) * (2 * sign - 1)
        tried = state[0] + size * direction
        better = (reached := _defined(height(tried))) >= state[1]
        return jnp.where(better, tried, state[0]), jnp.where(better, reached, state[1])

    return jax.lax.fori_loop(0, steps, step, (start, _defined(height(start))))[0]
