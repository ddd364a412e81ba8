"""Frees the end of a history from the rest of it, or ties it back."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from bayesgeo.inference.curves import Curves
from bayesgeo.inference.moves.choice import uniform_index
from bayesgeo.inference.moves.move import Move, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program

REACH = 0.1  # The share of the span, from either end, within which a bend is made.
BIRTH, DEATH, SLIDE = range(3)
# A slide's largest steps in the logarithm of the bend's distance, and in the end's share.
STRETCH, LIFT = 1.0, 0.25


@dataclass(frozen=True)
class EndBend(Move):
    """A node is born on a curve near its end, which is drawn afresh from the prior's range.
    Or that node dies, or slides along the rest of the curve.

    A late drowning leaves almost no record, so it is a mode of its own that walks seldom reach.
    """

    curves: Curves

    @property
    def name(self) -> str:
        return f"end bend {', '.join(curve.plate for curve in self.curves.curves)}"

    def ignores_order(self, program: Program) -> bool:
        return True

    def draw(self, key: PRNGKeyArray, program: Program) -> Any:
        return jax.random.uniform(key, (6,))

    def propose(self, position: Position, noise: Any, memory: None) -> Proposal:
        which, side, kind, place, fresh, size = noise
        nodes, others = self.curves.read(position)
        count, width = nodes.time.shape
        index, end = uniform_index(count, which), uniform_index(2, side)
        up, down, slide = uniform_index(3, kind) == np.array([BIRTH, DEATH, SLIDE])
        time, value, used = (array[index] for array in nodes)
        at_end, k = np.arange(width) == end, used.sum() - 2
        distance = jnp.where(used & ~at_end, jnp.abs(time - end), 2)
        nearest = distance.argmin()
        anchor = jnp.where(up, nearest, distance.at[nearest].set(2).argmin())
        bend = jnp.where(up, REACH * place, distance[nearest])
        lever = 1 - bend / distance[anchor]
        new_bend = bend * jnp.exp(slide * size * STRETCH * (2 * place - 1))
        new_lever = 1 - new_bend / distance[anchor]
        possible = (new_lever > 0) & (bend > 0) & (jnp.maximum(bend, new_bend) < REACH)
        possible &= jnp.where(up, k < width - 2, k > 0)

        # The bend lies on the line from the anchor to where the end would be without it.
        straight = value[anchor] + (value[nearest] - value[anchor]) / jnp.where(up, 1, lever)
        straight = jnp.where(up, value[end], straight)
        born = value[anchor] + new_lever * (straight - value[anchor])
        new_end = jnp.select(
            [up, down], [fresh, straight], value[end] + size * LIFT * (2 * fresh - 1)
        )
        chosen = np.arange(count) == index
        value = jnp.where(chosen[:, None] & at_end, new_end, nodes.value)
        moved = position.set(self.curves.sites(position, value, others))
        scale, _ = self.curves.scales(position)
        here, slot, when = chosen & possible, jnp.maximum(nearest - 2, 0), jnp.abs(end - new_bend)
        moved = self.curves.exchanged(moved, scale, here & ~up, slot, here & ~down, when, born)
        area = np.ptp(self.curves.times) * scale.width[index]
        birth = (k + up) * lever * area * REACH
        ratio = jnp.select([up, down], [birth, 1 / birth], new_bend * new_lever / (bend * lever))
        return Proposal(moved, jnp.log(jnp.where(possible, ratio, 0)))
