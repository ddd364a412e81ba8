"""Piecewise-constant fields on Voronoi cells."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


def voronoi(
    x: Float[Array, " point"],
    site: Float[Array, " slot"],
    value: Float[Array, " slot"],
    active: Bool[Array, " slot"],
) -> Float[Array, " point"]:
    """The value of the nearest active site, at each point ``x`` of a line."""
    distance = jnp.where(active, jnp.abs(jnp.asarray(x)[..., None] - site), jnp.inf)
    return jnp.asarray(value)[jnp.argmin(distance, axis=-1)]
