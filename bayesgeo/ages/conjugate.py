"""Over-relaxed Gibbs updates for normal components of error-free values, with conjugate priors.

Given the allocation, each conditional is normal or Gamma (Richardson and Green 1997). Where
components overlap, the allocation and the parameters hold each other back. Stepping to the far
side of each conditional (Adler's over-relaxation) crosses such a ridge about twice as fast as
drawing from it.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.ages.model import PRECISION_SHAPE, RATE_SHAPE, Grains
from bayesgeo.ages.reallocation import allocate
from bayesgeo.inference.moves.move import Move, Proposal, accept
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program

CORRELATION = -0.9


def _relax_normal(standard: Array, normal: Array) -> Array:
    return CORRELATION * standard + math.sqrt(1 - CORRELATION**2) * normal


def relax_gamma(value: Array, shape: Any, normal: Array, uniform: Array) -> Array:
    """A step that leaves Gamma(shape, 1) unchanged, for a shape of 1 or more.

    The cube root of a Gamma is nearly normal (Wilson and Hilferty). The step is taken there,
    and a Metropolis test makes up the difference.
    """
    mode = shape - 1 / 3
    width = jax.lax.rsqrt(9 * mode)
    log_root = jnp.log(value / mode) / 3
    old = (jnp.exp(log_root) - 1) / width
    new = _relax_normal(old, normal)
    root = 1 + width * new
    moved = mode * root**3
    log_odds = 3 * mode * (jnp.log(root) - log_root) - moved + value + (new**2 - old**2) / 2
    return jnp.where(accept(log_odds, uniform), moved, value)


class Noise(NamedTuple):
    by_grain: Float[Array, "2 grain"]
    normal: Float[Array, " 3*slot+2"]
    uniform: Float[Array, " 2*slot+2"]


@dataclass(frozen=True)
class ConjugateUpdate(Move):
    """Draw the allocation, then update the weights, positions, spreads and their prior's rate."""

    name = "conjugate update"

    def ignores_order(self, program: Program) -> bool:
        return True

    def draw(self, key: PRNGKeyArray, program: Program) -> Noise:
        grains, slots = len(program.args[0].age), program.structure.plates["k"].size
        first, second = jax.random.split(key)
        uniform = jax.random.uniform(first, (2 * grains + 2 * slots + 2,), np.float32)
        normal = jax.random.normal(second, (3 * slots + 2,), np.float32)
        return Noise(uniform[: 2 * grains].reshape(2, -1), normal, uniform[2 * grains :])

    def propose(self, position: Position, noise: Noise, memory: None) -> Proposal:
        grains: Grains = position.program.args[0]
        active, count = position.active("k"), position["k"]
        normal, uniform = noise.normal.astype(float), noise.uniform.astype(float)
        lone_normal, lone_uniform = normal[-2:], uniform[-2:]
        normal, uniform = normal[:-2].reshape(3, -1), uniform[:-2].reshape(2, -1)
        centred = grains.age - grains.middle
        powers = grains.counted[:, None] * jnp.stack([centred**p for p in range(3)], 1)
        members, first, second = jax.ops.segment_sum(
            powers, allocate(position, noise.by_grain[0]), len(active), mode="promise_in_bounds"
        ).T

        total = jnp.where(active, position["weight"], 0).sum()
        # With u ~ Gamma(n, total), the weights are independent Gamma(1 + members, 1 + u).
        scale = 1 - (grains.counted * jnp.log(1 - noise.by_grain[1])).sum() / total
        weight = relax_gamma(position["weight"] * scale, 1 + members, normal[0], uniform[0]) / scale
        # Their total is Gamma(k, 1) whatever their proportions.
        total = jnp.where(active, weight, 0).sum()
        weight *= relax_gamma(total, count, lone_normal[0], lone_uniform[0]) / total

        precision, rate = position["spread"] ** -2, position["precision_rate"]
        width = jax.lax.rsqrt(members * precision + grains.span**-2)
        mean = first * precision * width**2
        offset = mean + width * _relax_normal(
            (position["position"] - grains.middle - mean) / width, normal[1]
        )
        scale = rate + jnp.maximum(second - 2 * offset * first + members * offset**2, 0) / 2
        shape = PRECISION_SHAPE + members / 2
        precision = relax_gamma(precision * scale, shape, normal[2], uniform[1]) / scale

        scale = grains.rate_of_rate + jnp.where(active, precision, 0).sum()
        shape = RATE_SHAPE + PRECISION_SHAPE * count
        rate = relax_gamma(rate * scale, shape, lone_normal[1], lone_uniform[1]) / scale
        new = {
            "weight": weight,
            "position": grains.middle + offset,
            "spread": jax.lax.rsqrt(precision),
        }
        new = {name: jnp.where(active, value, position[name]) for name, value in new.items()}
        return Proposal(position.set(new | {"precision_rate": rate}), None)
