"""A fast walk over the boundaries of segments on a line, and their link to Voronoi sites."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, Int

from bayesgeo.inference.moves.choice import uniform_index
from bayesgeo.inference.moves.move import accept

JUMP_SHARE = 0.8
NUMBERS_A_STEP = 4

Places = Float[Array, " slot"]


class Segments(NamedTuple):
    """A density on partitions of ``low..high``, which is a product over their segments.

    ``running(places)`` gives sums over the data up to each place, in a last axis.
    ``score(sums, left, right)`` is a segment's log likelihood, given the sums over it.
    ``log_prior[c]`` is that of c boundaries, which are uniform. ``finest`` is the shortest step.
    """

    running: Callable[[Array], Array]
    score: Callable[[Array, Array, Array], Array]
    log_prior: Float[Array, " count"]
    low: Any
    high: Any
    finest: Any

    def log_density(self, edges: Array, count: Array) -> Float[Array, ""]:
        """Of the boundaries in order."""
        scores = self.score(jnp.diff(self.running(edges), axis=0), edges[:-1], edges[1:])
        total = jnp.where(np.arange(len(scores)) <= count, scores, 0).sum()
        volume = count * jnp.log(self.high - self.low) - gammaln(count + 1.0)
        return total + self.log_prior[count] - volume


def edges_of(places: Places, count: Array, low: Any, high: Any) -> Float[Array, " edge"]:
    """Both ends, with the first ``count`` places in order between. The rest are ``high``."""
    inner = jnp.sort(jnp.where(np.arange(len(places)) < count, places, high))
    return jnp.hstack([low, inner, high])


def running_sums(x: Float[Array, " point"], table: Float[Array, "row sum"]) -> Any:
    """``Segments.running`` for sorted ``x``. Row i of ``table`` sums the first i points."""

    def running(places: Array) -> Array:
        rows = jnp.searchsorted(x, places, method="scan_unrolled")
        return table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)

    return running


def _pick(array: Array, index: Array) -> Array:
    return array.at[index].get(mode="clip", wrap_negative_indices=False)


def _rows(array: Array, rows: tuple[int, ...]) -> Array:
    """On a CPU, slices are faster than an array of indices."""
    return jnp.stack([array[row] for row in rows])


def walk(
    segments: Segments,
    places: Places,
    count: Int[Array, ""],
    upward: Array,
    uniforms: Float[Array, "step 4"],
    steps: Any,
) -> tuple[Places, Int[Array, ""]]:
    """Add, remove and shift boundaries, at a cost that does not grow with the data.

    Jumps keep their direction until refused. If the first direction is random, the whole walk is
    reversible with respect to ``segments``, and so can serve as one proposal.
    """
    slots, low, high = np.arange(len(places)), segments.low, segments.high
    log_prior = jnp.pad(segments.log_prior, 1, constant_values=-jnp.inf)
    kind, where, scale, test = uniforms.T
    jumps = kind < JUMP_SHARE
    which = jnp.where(jumps, kind / JUMP_SHARE, (kind - JUMP_SHARE) / (1 - JUMP_SHARE))
    widest = jnp.maximum((high - low) / 4, segments.finest)
    shifts = (2 * where - 1) * segments.finest * jnp.exp(scale * jnp.log(widest / segments.finest))
    numbers = jax.lax.optimization_barrier((jumps, which, low + where * (high - low), shifts, test))

    def step(index: Array, state: Any) -> Any:
        places, count, upward = state
        jump, which, anywhere, shift, test = (number[index] for number in numbers)
        birth, death = jump & upward, jump & ~upward
        slot = jnp.where(birth, count, uniform_index(count, which))
        old, last = _pick(places, jnp.stack([slot, count - 1]))
        pivot = jnp.where(birth, anywhere, old)
        # Unused slots hold `high`, so they need no mask.
        left = jnp.where(places < pivot, places, low).max()
        right = jnp.where(places > pivot, places, high).min()
        # A birth moves a boundary away from its left neighbour, and a death moves one onto it.
        old = jnp.where(birth, left, old)
        new = jnp.where(jump, jnp.where(upward, anywhere, left), old + shift)
        points = jax.lax.optimization_barrier(jnp.stack([left, old, new, right]))
        sums = jax.lax.optimization_barrier(segments.running(points))
        starts, ends = (0, 0, 1, 2), (1, 2, 3, 3)
        within = _rows(sums, ends) - _rows(sums, starts)
        scores = segments.score(within, _rows(points, starts), _rows(points, ends))
        counted = count + birth - death
        priors = _pick(log_prior, jnp.stack([count, counted]) + 1)
        log_odds = scores[1] + scores[3] - scores[0] - scores[2] + priors[1] - priors[0]
        possible = (birth | (count > 0)) & (death | ((left < new) & (new < right)))
        accepted, counted = jax.lax.optimization_barrier(
            (possible & accept(log_odds, test), counted)
        )
        places = jnp.where(accepted & (slots == slot), jnp.where(death, last, new), places)
        places = jnp.where(accepted & death & (slots == counted), high, places)
        return places, jnp.where(accepted, counted, count), upward ^ (jump & ~accepted)

    places = jnp.where(slots < count, places, high)
    return jax.lax.fori_loop(0, steps, step, (places, count, upward))[:2]


def between(sites: Places, count: Array, high: Any) -> Float[Array, " boundary"]:
    """The boundaries of ``count`` Voronoi cells, in order and then ``high``."""
    used = np.arange(len(sites)) < count
    sites = jnp.sort(jnp.where(used, sites, jnp.inf))
    return jnp.where(used[1:], (sites[:-1] + sites[1:]) / 2, high)


def sites_within(edges: Array, count: Array, uniform: Any) -> tuple[Places, Float[Array, ""]]:
    """Draw the sites of the ``count`` cells with these edges, uniformly among those that fit.

    Each site mirrors the one before in their boundary, so the first decides all. Also returns the
    log volume of sites for each unit volume of boundaries, which is -inf if none fit.
    """
    ranks = np.arange(len(edges) - 1)
    signs = (-1.0) ** ranks
    mirrored = jax.lax.associative_scan(jnp.add, 2 * signs * (edges[:-1] - edges[0]))
    ends = signs * (jnp.stack([edges[:-1], edges[1:]]) - edges[0]) - mirrored
    least = jnp.where(ranks < count, ends.min(0), -jnp.inf).max()
    room = jnp.where(ranks < count, ends.max(0), jnp.inf).min() - least
    sites = edges[0] + signs * (least + uniform * room + mirrored)
    log_volume = jnp.log(jnp.maximum(room, 0)) + (count - 1) * np.log(2) + gammaln(count + 1.0)
    return jnp.where(ranks < count, sites, edges[-1]), log_volume
