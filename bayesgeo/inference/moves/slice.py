"""Slice sampling of one number at a time."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from bayesgeo.inference.cache import select
from bayesgeo.inference.moves.coordinates import require_continuous
from bayesgeo.inference.moves.move import Outcome, Proposal
from bayesgeo.inference.moves.random_walk import RandomWalk, Steps
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program

MOST_SHRINKS = 60
# The interval is tuned to need this many draws on average, which makes it a few slices wide.
TARGET_DRAWS = 3.0


@dataclass(frozen=True)
class Slice(RandomWalk):
    """Draw one active element of a continuous ``site`` from a slice under its density.

    An interval is placed at random around the element, and shrunk toward it until a draw falls
    in the slice (Neal 2003, section 4). Warm-up tunes its width, in place of stepping out.
    """

    tempers: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return f"slice {self.site}"

    def start(self, position: Position) -> Steps:
        require_continuous(position.program.structure, [self.site], "Slice")
        return super().start(position)

    def draw(self, key: PRNGKeyArray, program: Program) -> Any:
        line, rest = jax.random.split(key)
        return super().draw(line, program), rest

    def propose(self, position: Position, noise: Any, memory: Steps) -> Proposal:
        uniforms, key = noise
        along, chosen, width = self.line(position, uniforms, memory)
        level = position.log_density - jax.random.exponential(jax.random.fold_in(key, 0))

        def shrink(state: Any) -> Any:
            low, high, draws, failures, _, point = state
            step = low + (high - low) * jax.random.uniform(jax.random.fold_in(key, draws + 1))
            tried, log_ratio = along(step)
            found = tried.log_density + log_ratio > level
            low, high = jnp.where(step < 0, step, low), jnp.where(step < 0, high, step)
            failures += jnp.isnan(tried.point.log_likelihood)
            return low, high, draws + 1, failures, found, select(found, tried.point, point)

        ends = -uniforms[0] * width, (1 - uniforms[0]) * width
        *_, draws, failures, _, point = jax.lax.while_loop(
            lambda state: ~state[4] & (state[2] < MOST_SHRINKS),
            shrink,
            (*ends, 0, 0, ~chosen.any(), position.current),
        )
        return Proposal(position.at(point), None, (chosen, draws), draws, failures)

    def update(self, memory: Steps, proposal: Proposal, outcome: Outcome) -> Steps:
        chosen, draws = proposal.note
        change: Array = jnp.maximum(1 - draws / TARGET_DRAWS, -1)
        return self.tuned(memory, chosen, outcome.rate * change)
