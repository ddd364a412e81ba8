"""Conduction through a column of cells. Temperatures are at their edges, from the top down."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from bayesgeo.basin.burial import Column
from bayesgeo.basin.maturity import MYR
from bayesgeo.parts import tridiagonal

LEAST_RESISTANCE = 1e-7  # It stands in for that of a cell that is not there.


def below(values: Float[np.ndarray, "... cell"]) -> Float[np.ndarray, "... cell+1"]:
    """The sum over the cells above each edge."""
    return np.concatenate([np.zeros((*values.shape[:-1], 1)), values.cumsum(-1)], -1)


def steady(column: Column) -> Float[np.ndarray, "2 ... edge"]:
    """The rise below the surface: for each W/m² through the base, and from heat made above it."""
    made = column.production[..., ::-1].cumsum(-1)[..., ::-1] - column.production / 2
    return np.stack([below(column.resistance), below(column.resistance * made)])


def transient(
    column: Column,
    ages: Float[Array, " age"],
    surface: Float[Array, " age"],
    flux: Float[Array, " age"],
) -> Float[Array, "age edge"]:
    """By backward Euler, from a steady state at the oldest age. The cells move with the grains."""

    def shared(values: Any) -> Array:
        """Each edge but the surface takes half of the cells beside it."""
        return (values + jnp.pad(values[:, 1:], [(0, 0), (0, 1)])) / 2

    above = 1 / jnp.maximum(column.resistance, LEAST_RESISTANCE)
    under = jnp.pad(above[:, 1:], [(0, 0), (0, 1)])
    held = shared(column.capacity) / (MYR * jnp.append(jnp.diff(ages), jnp.inf))[:, None]
    heat = shared(column.production).at[:, -1].add(flux).at[:, 0].add(above[:, 0] * surface)

    def step(last: Array, now: Any) -> tuple[Array, Array]:
        above, under, held, heat = now
        system = -above.at[0].set(0), above + under + held, -under, heat + held * last
        return (tridiagonal.solve(*system),) * 2

    _, inner = jax.lax.scan(step, jnp.zeros_like(heat[0]), (above, under, held, heat), reverse=True)
    return jnp.column_stack([surface, inner])
