"""Gibbs sampling of the latent fields at the data, where facies bound them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import optimization_barrier as apart
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, Float, Int

Values = Float[Array, "datum field realization"]


class Data(NamedTuple):
    """The last ``len(odds)`` data are soft."""

    covariance: Float[Array, "datum datum field"]
    precision: Float[Array, "datum datum field"]
    low: Float[Array, "datum facies field"]
    high: Float[Array, "datum facies field"]
    odds: Float[Array, "soft facies"]


class State(NamedTuple):
    values: Values
    facies: Int[Array, "datum realization"]


def _truncated(low: Array, high: Array, uniform: Array) -> tuple[Array, Array]:
    """A standard normal between bounds, which rises with ``uniform``; and the mass between them."""
    low, high, uniform = apart((low, high, uniform))
    sign = jnp.where(low + high > 0, -1, 1)  # Only the lower tail keeps its digits.
    first, last = ndtr(sign * low), ndtr(sign * high)
    drawn = sign * ndtri(first + uniform * (last - first))
    nearest = jnp.where(sign < 0, low, high)
    drawn = jnp.clip(jnp.where(jnp.isfinite(drawn), drawn, nearest), low, high)
    return apart(drawn), jnp.abs(last - first)


def _bounds(data: Data, facies: Int[Array, "datum realization"]) -> tuple[Values, Values]:
    low, high = (jnp.take_along_axis(own, facies[..., None], 1).mT for own in (data.low, data.high))
    return low, high


def start(data: Data, facies: Int[Array, "datum realization"], level: float) -> State:
    """Each value at one quantile of its own range."""
    return State(_truncated(*_bounds(data, facies), jnp.asarray(level))[0], facies)


def _given_others(data: Data, values: Values, index: Array) -> tuple[Array, Array]:
    row = data.precision[index][..., None]
    return values[index] - jnp.einsum("df,dfr->fr", row[..., 0], values) / row[index], row[
        index
    ] ** -0.5


def _relabel(data: Data, state: State, key: Array) -> State:
    """Draws each soft datum's facies and values together."""
    first = len(state.facies) - len(data.odds)

    def one(index: Array, state: State) -> State:
        uniform = jax.random.uniform(jax.random.fold_in(key, index), (2, *state.values.shape[1:]))
        mean, spread = _given_others(data, state.values, index)
        low, high = ((own[index][..., None] - mean) / spread for own in (data.low, data.high))
        drawn, mass = _truncated(low, high, uniform[0])
        below = jnp.cumsum(data.odds[index - first][:, None] * mass.prod(1), 0)
        facies = (below[:-1] <= uniform[1, 0] * below[-1]).sum(0)
        facies = jnp.where(below[-1] > 0, facies, state.facies[index])
        value = mean + spread * jnp.take_along_axis(drawn, facies[None, None], 0)[0]
        return State(state.values.at[index].set(value), state.facies.at[index].set(facies))

    return jax.lax.fori_loop(first, len(state.facies), one, state) if len(data.odds) else state


def _sweep(data: Data, state: State, key: Array) -> State:
    keys = jax.random.split(key)
    values, facies = _relabel(data, state, keys[0])
    low, high = _bounds(data, facies)
    uniforms = jax.random.uniform(keys[1], (2, *values.shape))

    def one(index: Array, values: Values) -> Values:
        mean, spread = _given_others(data, values, index)
        first, last = ((own[index] - mean) / spread for own in (low, high))
        values = values.at[index].set(
            mean + spread * _truncated(first, last, uniforms[0, index])[0]
        )
        # Close data pin one another down, so all then move by their covariance with this one
        # (the propagative step), as far as every bound allows.
        along = data.covariance[index][..., None]
        inverse = apart(1 / jnp.where(jnp.abs(along) > 1e-12, along, 1e-12))
        down, up = (jnp.minimum(low - values, 0), jnp.maximum(high - values, 0))
        least = jnp.minimum(down * inverse, up * inverse).max(0)
        most = jnp.maximum(down * inverse, up * inverse).min(0)
        own = values[index]
        return values + along * (_truncated(own + least, own + most, uniforms[1, index])[0] - own)

    return State(jax.lax.fori_loop(0, len(values), one, values), facies)


@jax.jit
def advance(data: Data, state: State, seed: Array, sweeps: Array) -> State:
    key = jax.random.key(seed, impl="philox4x32")
    return jax.lax.fori_loop(
        0, sweeps, lambda n, s: _sweep(data, s, jax.random.fold_in(key, n)), state
    )
