"""A move for large samples, in which overlapping components hold each other in place."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.ages.model import FORMS
from bayesgeo.ages.reallocation import fold
from bayesgeo.inference.moves.choice import uniform_index, weighted_index
from bayesgeo.inference.moves.move import Move, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program

STEPS = 0.1, 1.5  # A step's size is log-uniform between these.


def _partners(position: Position, slot: Array) -> Float[Array, " slot"]:
    """The chance of each, by its weight and its overlap with ``slot``, as if both were normal."""
    active, centre, spread = position.active("k"), position["position"], position["spread"]
    variance = spread**2 + spread[slot] ** 2
    overlap = jnp.exp(-((centre - centre[slot]) ** 2) / (4 * variance))
    overlap *= jnp.sqrt(position["weight"] * spread / variance)
    overlap = jnp.where(active & (np.arange(len(active)) != slot), overlap + 1e-300, 0)
    return overlap / overlap.sum()


@dataclass(frozen=True)
class Exchange(Move):
    """Two components part the same weight, mean and variance between them in another way."""

    parameters: tuple[str, ...]

    name = "exchange"

    def ignores_order(self, program: Program) -> bool:
        return True

    def draw(self, key: PRNGKeyArray, program: Program) -> Float[Array, " 10"]:
        return jax.random.uniform(key, (10,), np.float32).astype(float)

    def propose(self, position: Position, noise: Array, memory: None) -> Proposal:
        first = uniform_index(position["k"], noise[0])
        chances = _partners(position, first)
        slots = first, weighted_index(chances, noise[1])
        old = jax.tree.map(lambda *pair: jnp.stack(pair), *(position.part("k", s) for s in slots))
        step = STEPS[0] * (STEPS[1] / STEPS[0]) ** noise[2] * (2 * noise[3:] - 1)

        # The walk is in atanh of the gap, the logit of the share, and the log ratio of the spreads.
        share = old["weight"] / old["weight"].sum()
        mean, balance = (share * old["position"]).sum(), jnp.sqrt(share.prod())
        apart = balance * (old["position"][1] - old["position"][0])
        reach = jnp.sqrt((share * old["spread"] ** 2).sum() + apart**2)
        gap = jnp.tanh(jnp.arctanh(apart / reach) + 0.4 * step[0])
        share = jax.nn.softmax(jnp.log(share) + np.array([0, 1.5]) * step[1])
        spread = old["spread"] * jnp.exp(np.array([0, 0.5]) * step[2])
        new = {
            "weight": share * old["weight"].sum(),
            "position": mean + gap * reach * np.array([-1, 1]) * jnp.sqrt(share[::-1] / share),
            "spread": spread * reach * jnp.sqrt((1 - gap**2) / (share * spread**2).sum()),
        }
        for steps, (name, (low, high)) in zip(step[3:].reshape(2, 2), FORMS.items(), strict=True):
            if name in self.parameters:
                new[name] = fold(old[name] + 0.25 * (high - low) * steps, low, high)

        moved = position
        for index, slot in enumerate(slots):
            moved = moved.replace("k", slot, {name: pair[index] for name, pair in new.items()})
        jacobian = jnp.sqrt(share.prod()) / balance * (new["spread"] / old["spread"]).prod()
        ratio = jacobian * _partners(moved, first)[slots[1]] / chances[slots[1]]
        return Proposal(moved, jnp.where(position["k"] > 1, jnp.log(ratio), -jnp.inf))
