"""Several moves as one, so that a costly forward model is compiled once for all of them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayesgeo.inference.moves.move import Move, Outcome, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program
from bayesgeo.parts.among_chains import agreed_among_chains
from bayesgeo.parts.variable_plate import ModelError


@dataclass(frozen=True)
class Cycle(Move):
    """Takes ``moves`` in turn, each its ``repeats`` times. Each must give a ratio.

    It must be a kernel's only move, since the sweep cannot see whether it reorders any slots.
    """

    moves: tuple[Move, ...]

    @property
    def name(self) -> str:
        return "; ".join(move.name for move in self.moves)

    def ignores_order(self, program: Program) -> bool:
        return True

    def start(self, position: Position) -> Any:
        if not all(move.ignores_order(position.program) for move in self.moves):
            raise ModelError("The moves of a Cycle must treat all slots alike.")
        return jnp.zeros((), int), tuple(move.start(position) for move in self.moves)

    def _proposal(self, number: int, position: Position, key: Any, memories: Any) -> Proposal:
        move = self.moves[number]
        return move.propose(position, move.draw(key, position.program), memories[number])

    def propose(self, position: Position, noise: Any, memory: Any) -> Proposal:
        def branch(number: int) -> Any:
            moved, log_ratio, *_ = self._proposal(number, position, noise, memory[1])
            return moved.values, jnp.asarray(log_ratio, float)

        order = np.repeat(np.arange(len(self.moves)), [move.repeats for move in self.moves])
        # With one turn for all chains, only that move's proposal is worked out.
        turn = jnp.asarray(order)[agreed_among_chains(memory[0]) % len(order)]
        values, log_ratio = jax.lax.switch(turn, self._each(branch))
        return Proposal(position.set(values), log_ratio, (turn, position, noise))

    def update(self, memory: Any, proposal: Proposal, outcome: Outcome) -> Any:
        (count, memories), (turn, position, key) = memory, proposal.note

        def branch(number: int) -> Any:
            own = self._proposal(number, position, key, memories)
            learned = self.moves[number].update(memories[number], own, outcome)
            return (*memories[:number], learned, *memories[number + 1 :])

        return count + 1, jax.lax.switch(turn, self._each(branch))

    def _each(self, branch: Any) -> list[Any]:
        return [partial(branch, number) for number in range(len(self.moves))]
