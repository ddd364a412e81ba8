"""Many changes to the segments of a line, made on a cheap density and then tested as one."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from bayesgeo.inference.moves.boundaries import (
    NUMBERS_A_STEP,
    Segments,
    between,
    edges_of,
    sites_within,
    walk,
)
from bayesgeo.inference.moves.move import Move, Outcome, Proposal
from bayesgeo.inference.moves.redraw import redraw
from bayesgeo.inference.position import Position
from bayesgeo.parts.among_chains import agreed_among_chains


class Partitions(NamedTuple):
    """The edges before and after a walk, and for each new slot its rank along the line."""

    old: Float[Array, " edge"]
    new: Float[Array, " edge"]
    ranks: Int[Array, " slot"]


@dataclass(frozen=True)
class Repartition(Move):
    """Walk the boundaries under ``segments``, and offer the end as one proposal (Liu 2001, 9.4).

    ``site`` holds the boundaries, or the Voronoi sites if ``voronoi``. The kernel tests the
    proposal against the model itself, so ``segments`` may be approximate. Walks take ``steps``
    steps, then a quarter as many, and so on through ``lengths`` lengths. With ``redraw``, all
    boundaries are drawn afresh from among candidates, in place of the walk.
    """

    plate: str
    site: str
    voronoi: bool = False
    steps: int = 64
    lengths: int = 1
    redraw: bool = False

    @property
    def name(self) -> str:
        return f"{'redraw' if self.redraw else 'repartition'} {self.plate}"

    @abstractmethod
    def segments(self, position: Position, memory: Any) -> Segments:
        """The cheap density. It must not depend on anything that the move changes."""

    def start(self, position: Position) -> Any:
        return jnp.zeros((), int)

    def update(self, memory: Any, proposal: Proposal, outcome: Outcome) -> Any:
        return (memory + 1) % self.lengths

    def log_count_prior(self, position: Position) -> Float[Array, " count"]:
        """For ``Segments.log_prior``."""
        plate = position.program.structure.plates[self.plate]
        counts = np.arange(int(self.voronoi), plate.size + 1)
        table = position.prior(self.plate).log_prob(np.maximum(counts, plate.low))
        return jnp.where(counts >= plate.low, table, -jnp.inf)

    def repartition(
        self, position: Position, key: PRNGKeyArray, turn: Array, segments: Segments
    ) -> Proposal:
        """The proposal, with its ``Partitions`` as the note."""
        old, count, size = position[self.site], position[self.plate], len(position[self.site])
        numbers = jax.random.uniform(key, (2 + size + NUMBERS_A_STEP * self.steps,))
        (direction, offset), lots, uniforms = jnp.split(numbers, [2, 2 + size])
        places = between(old, count, segments.high) if self.voronoi else old
        steps = self.steps if self.lengths == 1 else self.steps >> 2 * agreed_among_chains(turn)
        before = places, count - self.voronoi
        if self.redraw:
            after = redraw(segments, *before, jax.random.fold_in(key, 0))
        else:
            uniforms = uniforms.reshape(self.steps, -1)
            after = walk(segments, *before, direction < 0.5, uniforms, steps)
        edges = [edges_of(*state, segments.low, segments.high) for state in (before, after)]
        log_ratio = segments.log_density(edges[0], before[1])
        log_ratio -= segments.log_density(edges[1], after[1])

        new_count, slots = after[1] + self.voronoi, np.arange(size)
        if self.voronoi:
            new, volume = sites_within(edges[1], new_count, offset)
            log_ratio += volume - sites_within(edges[0], count, offset)[1]
        else:
            new = edges[1][1:-1]
            log_ratio += jax.lax.lgamma(new_count + 1.0) - jax.lax.lgamma(count + 1.0)
        # The parts go to their slots in random order, so the slots need not be exchangeable.
        lots = jnp.where(slots < new_count, lots, 1 + slots)
        ranks = jnp.argsort(lots)
        # No walk could return to a part beyond the ends.
        beyond = (slots < count) & ((old < segments.low) | (segments.high < old))
        log_ratio = jnp.where(beyond.any(), -jnp.inf, log_ratio)
        moved = position.set({self.plate: new_count, self.site: new[ranks]})
        return Proposal(moved, log_ratio, Partitions(edges[0], edges[1], ranks))

    def propose(self, position: Position, noise: PRNGKeyArray, memory: Any) -> Proposal:
        return self.repartition(position, noise, memory, self.segments(position, memory))
