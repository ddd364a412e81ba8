"""Many steps under cheaper data, offered as one proposal (Liu's surrogate transitions)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from bayesgeo.inference.mix import Tally
from bayesgeo.inference.moves.move import Move, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program
from bayesgeo.inference.sweep import Chain, begin, sweep, with_random_directions


@dataclass(frozen=True)
class Excursion(Move):
    """Runs reversible, untuned ``moves`` on the model with the arguments that ``rough`` gives.

    Their order reads the same both ways, and jumps start in a random direction, so the whole is
    reversible under that posterior. Its errors then cost only acceptance.
    """

    moves: tuple[Move, ...]
    rough: Callable[..., tuple[Any, ...]]
    rounds: int

    name = "excursion"

    def ignores_order(self, program: Program) -> bool:
        return all(move.ignores_order(program) for move in self.moves)

    def _step(self, program: Program, index: int, chain: Chain) -> Chain:
        memories, empty = list(chain.memories), Tally.empty(1)
        alone = chain._replace(memories=(memories[index],), tally=empty, recent=empty)
        alone = sweep(program, [self.moves[index]], alone, False)
        [memories[index]] = alone.memories
        return chain._replace(point=alone.point, key=alone.key, memories=tuple(memories))

    def propose(self, position: Position, noise: PRNGKeyArray, memory: None) -> Proposal:
        program = replace(position.program, args=self.rough(*position.program.args))
        first, second = jax.random.split(noise)
        start = with_random_directions(begin(program, self.moves, position.values, first), second)
        count = len(self.moves)
        order = np.array([*[*range(count), *range(count - 2, 0, -1)] * self.rounds, 0])
        steps = [partial(self._step, program, index) for index in range(count)]
        end, _ = jax.lax.scan(lambda c, turn: (jax.lax.switch(turn, steps, c), None), start, order)
        change = program.log_density(end.point) - program.log_density(start.point)
        return Proposal(position.set(end.point.values), -change)
