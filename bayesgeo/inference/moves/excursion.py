"""Many steps under cheaper data, offered as one proposal (Liu's surrogate transitions)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
from jaxtyping import PRNGKeyArray

from bayesgeo.inference.moves.move import Move, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program
from bayesgeo.inference.sweep import begin, sweep, with_random_directions


@dataclass(frozen=True)
class Excursion(Move):
    """Runs reversible, untuned ``moves`` on the model with the arguments that ``rough`` gives.

    A round takes them forth and back, and jumps start in a random direction, so the whole is
    reversible under that posterior. Its errors then cost only acceptance.
    """

    moves: tuple[Move, ...]
    rough: Callable[..., tuple[Any, ...]]
    rounds: int

    name = "excursion"

    def ignores_order(self, program: Program) -> bool:
        return all(move.ignores_order(program) for move in self.moves)

    def propose(self, position: Position, noise: PRNGKeyArray, memory: None) -> Proposal:
        program = replace(position.program, args=self.rough(*position.program.args))
        (first, second), moves = jax.random.split(noise), self.moves + self.moves[-2::-1]
        start = with_random_directions(begin(program, moves, position.values, first), second)
        end = jax.lax.fori_loop(0, self.rounds, lambda _, c: sweep(program, moves, c, False), start)
        change = program.log_density(end.point) - program.log_density(start.point)
        return Proposal(position.set(end.point.values), -change)
