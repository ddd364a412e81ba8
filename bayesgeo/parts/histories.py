"""Step and piecewise-linear histories through an unknown number of nodes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from bayesgeo.parts.variable_plate import ModelError

Pair = tuple[ArrayLike, ArrayLike]

# With fewer nodes than this, a CPU compares a time with them all sooner than it bisects.
BISECT_FROM = 40


class History(NamedTuple):
    """Nodes in order of increasing time. Unused slots repeat the last node."""

    time: Float[Array, " node"]
    value: Float[Array, " node"]

    def _reached(self, time: Array) -> Int[Array, "*shape"]:
        method = "compare_all" if len(self.time) < BISECT_FROM else "scan"
        return jnp.searchsorted(self.time, time, side="right", method=method)

    def steps(self, time: Float[ArrayLike, "*shape"]) -> Float[Array, "*shape"]:
        """Each node's value holds from its time up to the next; the first's holds below too."""
        time = jnp.asarray(time)
        value = self.value[jnp.maximum(self._reached(time) - 1, 0)]
        return jnp.where(jnp.isnan(time), jnp.nan, value)

    def linear(self, time: Float[ArrayLike, "*shape"]) -> Float[Array, "*shape"]:
        """Straight lines between the nodes, and level beyond the first and the last."""
        time = jnp.asarray(time)
        reached = self._reached(time)
        below, above = jnp.maximum(reached - 1, 0), jnp.minimum(reached, len(self.time) - 1)
        width = self.time[above] - self.time[below]
        # Dividing by a width of zero would put NaN in the gradient, even where it is masked.
        fraction = jnp.where(width > 0, time - self.time[below], 0) / jnp.where(width > 0, width, 1)
        value = self.value[below] + fraction * (self.value[above] - self.value[below])
        return jnp.where(jnp.isnan(time), jnp.nan, value)

    def passes_through(self, time: Pair, value: Pair) -> Bool[Array, ""]:
        """Whether the lines from the first node to the last touch a box, edges included."""
        first = jnp.maximum(jnp.minimum(*time), self.time[0])
        last = jnp.minimum(jnp.maximum(*time), self.time[-1])
        # The path is continuous, so it takes every value between its extremes, and those are at
        # nodes or at the box's sides.
        sides = jnp.stack([first, last])
        times = jnp.concatenate([sides, self.time])
        values = jnp.concatenate([self.linear(sides), self.value])
        inside = (times >= first) & (times <= last)
        low, high = jnp.minimum(*value), jnp.maximum(*value)
        return (inside & (values <= high)).any() & (inside & (values >= low)).any()


def history(
    time: Float[ArrayLike, " slot"],
    value: Float[ArrayLike, " slot"],
    active: Bool[ArrayLike, " slot"] | None = None,
    *,
    fixed: Sequence[Pair] = (),
) -> History:
    """Join a variable plate's unsorted nodes, and any ``fixed`` ones, in order of time.

    ``fixed`` lists the ``(time, value)`` of nodes that are always there, such as the two ends
    and those of ``constraint_box``; they may be sampled sites. Nodes at one time keep the order
    given, fixed ones first. With no node at all, the history is 0 throughout.
    """
    time, value = jnp.asarray(time), jnp.asarray(value)
    active = jnp.ones(time.shape, bool) if active is None else jnp.asarray(active, bool)
    if time.ndim != 1 or not time.shape == value.shape == active.shape:
        raise ModelError(
            "A history needs time, value and active of one length and one dimension; got shapes "
            f"{time.shape}, {value.shape} and {active.shape}. For several histories, use jax.vmap."
        )
    if not all(_is_pair(node) for node in fixed):
        raise ModelError("fixed must list pairs of numbers, as in fixed=[(time, value)].")
    time = jnp.hstack([*(node[0] for node in fixed), jnp.where(active, time, 0.0)])
    value = jnp.hstack([*(node[1] for node in fixed), jnp.where(active, value, 0.0)])
    active = jnp.hstack([np.ones(len(fixed), bool), active])
    # Ranking by comparing every pair is no faster than this sort beyond a few tens of nodes.
    order = jnp.argsort(jnp.where(active, time, jnp.inf))
    order = order[jnp.minimum(np.arange(len(time)), active.sum() - 1)]
    # NaN sorts last, so a node at such a time would otherwise be lost without a sign.
    return History(time[order], jnp.where(jnp.isnan(time).any(), jnp.nan, value[order]))


def _is_pair(pair: Any) -> bool:
    listed = isinstance(pair, tuple | list) or np.ndim(pair) == 1
    return listed and len(pair) == 2 and all(np.ndim(item) == 0 for item in pair)


def _uniform_within(name: str, bounds: Any) -> Any:
    if not _is_pair(bounds):
        if isinstance(bounds, tuple | list) or np.ndim(bounds):
            raise ModelError(f"{name} must be a range (low, high) or one number; got {bounds}.")
        return bounds
    if any(isinstance(bound, jax.core.Tracer) for bound in jax.tree.leaves(bounds)):
        return numpyro.sample(name, dist.Uniform(jnp.minimum(*bounds), jnp.maximum(*bounds)))
    low, high = np.sort(np.asarray(bounds, float))
    if not 0 < high - low < np.inf:
        raise ModelError(
            f"The range of {name} must be finite and have some width; got {low} to {high}. "
            "To fix it, give one number."
        )
    return numpyro.sample(name, dist.Uniform(low, high))


def constraint_box(name: str, *, time: Pair | ArrayLike, value: Pair | ArrayLike) -> Pair:
    """Sample a node uniformly in a box, for the ``fixed`` nodes of ``history``.

    The sites are ``{name}_time`` and ``{name}_value``. Each range may be in either order; one
    number in its place fixes that coordinate, which then has no site.
    """
    return _uniform_within(f"{name}_time", time), _uniform_within(f"{name}_value", value)
