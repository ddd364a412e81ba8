"""Draws all the boundaries of a line afresh from among candidates, by dynamic programming."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from bayesgeo.inference.moves.boundaries import Places, Segments
from bayesgeo.inference.moves.choice import weighted_index
from bayesgeo.inference.moves.move import accept

CANDIDATES_A_SLOT = 4
# A segment that spans more candidates than this stays as it is, which keeps the cost linear.
BAND = 32


def _window(segments: Segments, candidates: int, uniforms: Array) -> tuple[Array, Array]:
    """Where candidates fall: from the whole line, down to where they are as dense as the data."""
    extent = segments.high - segments.low
    length = extent * jnp.minimum(candidates * segments.finest / extent, 1) ** uniforms[0]
    start = jnp.clip(uniforms[1] * (extent + length) - length, 0, extent - length)
    return segments.low + start, length


def _in_long_segment(chosen: Bool[Array, " node"]) -> Bool[Array, " node"]:
    index = np.arange(len(chosen))
    before = jax.lax.associative_scan(jnp.maximum, jnp.where(chosen, index, 0))
    after = jax.lax.associative_scan(jnp.minimum, jnp.where(chosen, index, index[-1]), reverse=True)
    long = after[1:] - before[:-1] > BAND
    return jnp.pad(long, (0, 1)) | jnp.pad(long, (1, 0))


def _subset(
    segments: Segments, nodes: Array, locked: Array, log_odds: Array, uniforms: Array
) -> Bool[Array, " node"]:
    """Filter forward and sample backward (Fearnhead 2006). No segment passes a ``locked`` node."""
    padded = jnp.pad(nodes, (BAND, 0), "edge")
    sums, lags = segments.running(padded), np.arange(BAND, 0, -1)

    def forward(earlier: Array, node: Any) -> tuple[Array, Array]:
        index, fixed, uniform = node
        places, running = (jax.lax.dynamic_slice_in_dim(a, index, BAND + 1) for a in (padded, sums))
        ends = jnp.full(BAND, places[-1])
        ways = earlier + segments.score(running[-1] - running[:-1], places[:-1], ends)
        ways = jnp.where(jnp.isnan(ways), -jnp.inf, ways)
        top = jnp.nan_to_num(ways.max())  # A node may have no way in.
        weights = jnp.exp(ways - top)
        following = jnp.append(earlier[1:], top + jnp.log(weights.sum()) + log_odds)
        previous = index - BAND + jnp.minimum(weighted_index(weights, uniform), BAND - 1)
        return jnp.where(fixed, restart, following), previous

    def backward(wanted: Array, node: Any) -> tuple[Array, Array]:
        index, previous = node
        return jnp.where(index == wanted, previous, wanted), index == wanted

    restart, index = jnp.where(lags == 1, 0, -np.inf), jnp.arange(len(nodes))
    _, previous = jax.lax.scan(forward, restart, (index, locked, uniforms))
    return jax.lax.scan(backward, index[-1], (index, previous), reverse=True)[1]


def redraw(
    segments: Segments, places: Places, count: Int[Array, ""], key: PRNGKeyArray
) -> tuple[Places, Int[Array, ""]]:
    """A step that is reversible under ``segments``, and crosses barriers that stop a walk.

    Given a rate drawn from Gamma(count + 1), uniform boundaries are a Poisson process. Mixed with
    a second one, of candidates, they are any subset of the two with known odds (Rao and Teh 2013).
    """
    size, low, high = len(places), segments.low, segments.high
    mean = CANDIDATES_A_SLOT * size
    room = mean + math.ceil(10 * mean**0.5) + 20  # It overflows less than once in 10^20 draws.
    numbers = jax.random.uniform(key, (2 * (room + size) + 6,))
    choices, spacings, waits, uniforms = jnp.split(numbers, np.cumsum([3, room, size + 1]))
    start, length = _window(segments, mean, choices)
    fractions = jax.lax.associative_scan(jnp.add, -jnp.log1p(-spacings)) / mean
    rate = jnp.where(np.arange(size + 1) <= count, -jnp.log1p(-waits), 0).sum() / (high - low)

    boundaries = jnp.where(np.arange(size) < count, places, high)
    candidates = jnp.where(fractions < 1, start + length * fractions, high)
    nodes = jnp.hstack([low, boundaries, candidates, high])
    nodes, was = jax.lax.sort_key_val(nodes, (np.arange(len(nodes)) <= size) | (nodes == high))
    inner = (low < nodes) & (nodes < high)
    locked = _in_long_segment(was) | ~inner | (nodes < start) | (start + length < nodes)
    drawn = _subset(segments, nodes, locked, jnp.log(rate * length / mean), uniforms)
    chosen = jnp.where(locked, was, drawn) & inner

    new = chosen.sum()
    log_odds = segments.log_prior[jnp.minimum(new, size)] - segments.log_prior[count]
    accepted = (new <= size) & accept(log_odds, choices[2])
    new_places = nodes[jnp.nonzero(chosen, size=size, fill_value=len(nodes) - 1)[0]]
    return jnp.where(accepted, new_places, places), jnp.where(accepted, new, count)
