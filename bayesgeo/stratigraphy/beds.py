"""Two memories of what lies under the surface, from which erosion takes its grains."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax.lax import dynamic_update_index_in_dim
from jax.lax import optimization_barrier as apart
from jaxtyping import Array, Float, Int

Heights = Float[Array, " cell"]
Classes = Float[Array, "grain cell"]


class Mixed(NamedTuple):
    """One composition in each cell, into which deposits are stirred to a ``depth``."""

    shares: Classes
    depth: Float[Array, ""]

    @classmethod
    def of(cls, shares: Float[Array, " grain"], cells: int, depth: float | Array) -> Self:
        return cls(jnp.tile(shares[:, None], cells), jnp.asarray(depth, shares.dtype))

    def stripped(self, floor: Heights, top: Heights) -> tuple[Self, Classes]:
        """The beds left below ``floor``, and the thickness of each class that lay above it."""
        return self, self.shares * (top - floor)

    def covered(self, floor: Heights, deposit: Classes) -> Self:
        weight = apart(1 / (self.depth + sum(deposit)))
        return self._replace(shares=(self.depth * self.shares + deposit) * weight)


def _rows(place: Int[Array, " cell"]) -> Int[Array, " cell"]:
    """Where each cell's entry lies in a flat array of places by cells."""
    return (place * len(place) + jnp.arange(len(place), dtype="int32")).astype("uint32")


def _read(flat: Array, rows: Int[Array, "..."]) -> Array:
    return flat.at[rows].get(mode="promise_in_bounds")


class Stack(NamedTuple):
    """Each cell's surviving layers from the substrate up, of which ``last`` is the top one.

    A place in the stack has a floor, and the step that laid it. Within that step's layer, the
    thickness of a class below a height is ``intercept + share * height``.
    """

    floors: Float[Array, " place*cell"]
    steps: Int[Array, " place*cell"]
    last: Int[Array, " cell"]
    intercepts: Float[Array, "step grain cell"]
    shares: Float[Array, "step grain cell"]
    step: Int[Array, ""]
    held: Classes

    @classmethod
    def of(cls, shares: Float[Array, " grain"], cells: int, steps: int) -> Self:
        floors = jnp.zeros((steps + 1) * cells, shares.dtype)
        substrate = jnp.broadcast_to(shares[:, None], (steps + 1, len(shares), cells))
        empty, first = jnp.zeros_like(substrate), jnp.zeros(cells, "int32")
        return cls(floors, floors.astype("int32"), first, empty, substrate, first[0], empty[0])

    def stripped(self, floor: Heights, top: Heights) -> tuple[Self, Classes]:
        place = jnp.zeros_like(self.last)
        for power in reversed(range((len(self.shares) - 1).bit_length())):
            higher = jnp.minimum(place + 2**power, self.last)
            place = apart(jnp.where(_read(self.floors, _rows(higher)) <= floor, higher, place))
        size = self.held.size
        rows = apart(_read(self.steps, _rows(place))) * size
        rows = (rows + jnp.arange(size, dtype="int32").reshape(self.held.shape)).astype("uint32")
        intercept, share = (_read(a.ravel(), rows) for a in (self.intercepts, self.shares))
        left = apart(jnp.where(floor < top, intercept + share * floor, self.held))
        return self._replace(last=place, held=left), self.held - left

    def covered(self, floor: Heights, deposit: Classes) -> Self:
        last, step = self.last + 1, self.step + 1
        share = apart(deposit * apart(1 / (sum(deposit) + 1e-30)))
        return type(self)(
            self.floors.at[_rows(last)].set(floor, mode="promise_in_bounds", unique_indices=True),
            self.steps.at[_rows(last)].set(step, mode="promise_in_bounds", unique_indices=True),
            last,
            dynamic_update_index_in_dim(self.intercepts, self.held - share * floor, step, 0),
            dynamic_update_index_in_dim(self.shares, share, step, 0),
            step,
            self.held + deposit,
        )
