"""Over-relaxed Gibbs updates for normal components of error-free values, with conjugate priors.

Given the allocation, each conditional is normal or Gamma (Richardson and Green 1997). Where
components overlap, the allocation and the parameters hold each other back. Stepping to the far
side of each conditional (Adler's over-relaxation) crosses such a ridge faster than drawing
from it.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.ages.families import apart
from bayesgeo.ages.model import PRECISION_SHAPE, RATE_SHAPE, Grains
from bayesgeo.ages.reallocation import allocate, sum_by
from bayesgeo.inference.moves.choice import normal_quantile
from bayesgeo.inference.moves.move import Move, Proposal, accept
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program

CORRELATION = -0.85
# From far out in a Gamma's tail, every reflection is refused. So some updates draw afresh.
AFRESH = 0.05


class Step(NamedTuple):
    """The random numbers of one over-relaxed step."""

    correlation: Float[Array, ""]
    normal: Float[Array, "*slot"]
    uniform: Float[Array, "*slot"]

    def relax_normal(self, standard: Array) -> Array:
        """A step that leaves N(0, 1) unchanged."""
        return self.correlation * standard + jnp.sqrt(1 - self.correlation**2) * self.normal

    def relax_gamma(self, value: Array, shape: Any) -> Array:
        """A step that leaves Gamma(shape, 1) unchanged, for a shape of 1 or more.

        The cube root of a Gamma is nearly normal (Wilson and Hilferty). The step is taken there,
        and a Metropolis test makes up the difference.
        """
        mode = shape - 1 / 3
        width = apart(jax.lax.rsqrt(9 * mode))
        log_root = apart(jnp.log(value / mode) / 3)
        old = apart((jnp.exp(log_root) - 1) / width)
        new = self.relax_normal(old)
        root = 1 + width * new
        moved = mode * root**3
        log_odds = 3 * mode * (apart(jnp.log(root)) - log_root) - moved + value
        log_odds += (new**2 - old**2) / 2
        return jnp.where(accept(log_odds, self.uniform), moved, value)


class Noise(NamedTuple):
    by_grain: Float[Array, "2 grain"]
    steps: dict[str, Step]


@dataclass(frozen=True)
class ConjugateUpdate(Move):
    """Draw the allocation, then update the weights, positions, spreads and their prior's rate."""

    name = "conjugate update"

    def ignores_order(self, program: Program) -> bool:
        return True

    def draw(self, key: PRNGKeyArray, program: Program) -> Noise:
        grains, slots = len(program.args[0].age), program.structure.plates["k"].size
        width = 8 * (slots // 8 + 1)  # Whole vectors, with room for the two scalar steps.
        numbers = apart(jax.random.uniform(key, (2 * grains + 6 * width,), np.float32))
        by_grain, uniform, normal = jnp.split(numbers, [2 * grains, 2 * grains + 3 * width])
        normal = normal_quantile(normal).reshape(3, -1)
        uniform = 1 - uniform.astype(float).reshape(3, -1)
        correlation = jnp.where(uniform[2, -1] < AFRESH, 0, CORRELATION)
        by_slot = enumerate(["weight", "precision", "position"])
        places = {name: (row, slice(slots)) for row, name in by_slot} | {
            "total": (0, -1),
            "rate": (1, -1),
        }
        steps = {name: Step(correlation, normal[at], uniform[at]) for name, at in places.items()}
        return Noise(by_grain.reshape(2, -1), steps)

    def propose(self, position: Position, noise: Noise, memory: None) -> Proposal:
        grains: Grains = position.program.args[0]
        active, count, steps = position.active("k"), position["k"], noise.steps
        centred = grains.age - grains.middle
        powers = grains.counted[:, None] * jnp.stack([centred**p for p in range(3)], 1)
        sums = sum_by(allocate(position, noise.by_grain[0]), powers, len(active))
        members, first, second = apart(tuple(sums.T))

        # With u ~ Gamma(n, total), the weights are independent Gamma(1 + members, 1 + u).
        total = jnp.where(active, position["weight"], 0).sum()
        scale = 1 - (grains.counted * jnp.log(1 - noise.by_grain[1])).sum() / total
        weight = steps["weight"].relax_gamma(position["weight"] * scale, 1 + members) / scale
        # Their total is Gamma(k, 1) whatever their proportions.
        total = jnp.where(active, weight, 0).sum()
        weight *= steps["total"].relax_gamma(total, count) / total

        precision, rate = position["spread"] ** -2, position["precision_rate"]
        width = jax.lax.rsqrt(members * precision + grains.span**-2)
        mean = first * precision * width**2
        standard = (position["position"] - grains.middle - mean) / width
        offset = mean + width * steps["position"].relax_normal(standard)

        scale = rate + jnp.maximum(second - 2 * offset * first + members * offset**2, 0) / 2
        shape = PRECISION_SHAPE + members / 2
        precision = steps["precision"].relax_gamma(precision * scale, shape) / scale

        scale = grains.rate_of_rate + jnp.where(active, precision, 0).sum()
        rate = steps["rate"].relax_gamma(rate * scale, RATE_SHAPE + PRECISION_SHAPE * count) / scale
        new = {
            "weight": weight,
            "position": grains.middle + offset,
            "spread": jax.lax.rsqrt(precision),
        }
        new = {name: jnp.where(active, value, position[name]) for name, value in new.items()}
        return Proposal(position.set(new | {"precision_rate": rate}), None)
