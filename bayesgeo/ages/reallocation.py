"""The mixture's within-model move: assign the grains, then update every component at once."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from bayesgeo.ages.model import FORMS, Grains, in_use, likelihood, log_density
from bayesgeo.inference.cache import Values, select
from bayesgeo.inference.cores import on_accelerator
from bayesgeo.inference.moves.move import Move, Proposal, accept
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program
from bayesgeo.parts.among_chains import largest_among_chains

# A uniform step's half-width in posterior standard deviations, for one parameter.
STEP = 2.6
# How many member grains halve the posterior width of a component's form.
GRAINS_TO_HALVE = {"skew": 30, "tail": 60}


def allocate(position: Position, uniforms: Float[Array, " grain"]) -> Int[Array, " grain"]:
    """Draw each grain's component, with probability in proportion to weight times density."""
    terms, count = position.terms("density"), position["k"]

    def cumulate(slot: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        total = carry[0] + jnp.where(slot < count, terms[slot], 0)
        return total, carry[1] + (total <= threshold)

    threshold = uniforms * position.total("density")
    start = jnp.zeros_like(threshold), jnp.zeros(threshold.shape, np.int32)
    _, component = jax.lax.fori_loop(0, largest_among_chains(count), cumulate, start)
    return jnp.minimum(component, count.astype(np.int32) - 1)


def sum_by(group: Int[Array, " grain"], values: Float[Array, "grain ..."], count: int) -> Array:
    """Each group's total. A GPU scatters in any order, so a seed would not repeat its draws."""
    if not on_accelerator():
        return jax.ops.segment_sum(values, group, count, mode="promise_in_bounds")
    return jnp.where(np.arange(count)[:, None] == group, values.T[..., None, :], 0).sum(-1).T


class Noise(NamedTuple):
    by_grain: Float[Array, "2 grain"]
    by_slot: Float[Array, "2 slot *sample"]
    by_round: Float[Array, "round number slot"]


def fold(value: Array, low: float, high: float) -> Array:
    """Reflect at the bounds, which keeps a random walk symmetric."""
    return high - jnp.abs(high - low - jnp.abs(value - low))


@dataclass(frozen=True)
class Reallocation(Move):
    """Draw the grains' components, update the components given them, and forget them again.

    Given the allocation the components are independent, and each grain needs its density under
    one of them only. So a round of Metropolis steps on all k costs what one step would cost
    with the allocation summed out.
    """

    parameters: tuple[str, ...]
    rounds: int

    name = "reallocation"

    def ignores_order(self, program: Program) -> bool:
        return True

    def draw(self, key: PRNGKeyArray, program: Program) -> Noise:
        grains, slots = len(program.args[0].age), program.structure.plates["k"].size
        fine, coarse = jax.random.split(key)
        weights = program.structure.latent["weight"].shape
        numbers = 1 - jax.random.uniform(fine, (2, grains + math.prod(weights)))
        shape = self.rounds, len(self.parameters) + 2, slots
        steps = jax.random.uniform(coarse, shape, np.float32).astype(float)
        return Noise(numbers[:, :grains], numbers[:, grains:].reshape(2, *weights), steps)

    def propose(self, position: Position, noise: Noise, memory: None) -> Proposal:
        grains: Grains = position.program.args[0]
        component, active = allocate(position, noise.by_grain[0]), position.active("k")

        def by_component(values: Any) -> Array:
            counted = jnp.where(grains.counted > 0, values, 0)
            return sum_by(component, counted, len(active))

        # The proportions are Dirichlet(1 + members), and the weights' total is Gamma(k).
        # A Gamma of whole shape is a sum of exponentials.
        share, total = (in_use(active, -jnp.log(own)) for own in noise.by_slot)
        exponentials = -jnp.log(noise.by_grain[1])
        if grains.sample is None:
            share += by_component(exponentials)
        else:
            cell = component * share.shape[1] + grains.sample
            share += sum_by(cell, grains.counted * exponentials, share.size).reshape(share.shape)
        weight = share * total.sum(0) / share.sum(0) + in_use(~active, position["weight"])
        members = by_component(1.0)
        in_logs = grains.counts is not None
        error, span = grains.error, grains.span
        if in_logs:
            error, span = error / grains.age, jnp.log(grains.oldest / grains.youngest)
        error_variance = by_component(error**2) / jnp.maximum(members, 1)

        def log_target(shape: Values) -> Float[Array, " slot"]:
            density = likelihood(grains, **shape, component=component)
            moved = position.set(shape)
            return by_component(log_density(density)) + sum(map(moved.log_prior, shape))

        def step(carry: tuple[Values, Array], numbers: Array) -> tuple[Any, None]:
            shape, current = carry
            new, log_ratio = self._perturb(shape, numbers[1:], members, error_variance, span)
            if in_logs:
                log_ratio = new["position"] - shape["position"]
                new["position"] = shape["position"] * jnp.exp(log_ratio)
            proposed = log_target(new)
            accepted = active & accept(proposed - current + log_ratio, numbers[0])
            return select(accepted, (new, proposed), carry), None

        shape = {name: position[name] for name in self.parameters}
        (shape, _), _ = jax.lax.scan(step, (shape, log_target(shape)), noise.by_round)
        return Proposal(position.set({"weight": weight, **shape}), None)

    def _perturb(
        self, shape: Values, uniforms: Array, members: Array, error_variance: Array, span: Array
    ) -> tuple[Values, Any]:
        """A step for each component, sized by the posterior widths that its members imply."""
        size = STEP / np.sqrt(len(shape)) * (0.4 + 1.6 * uniforms[0])
        step = dict(zip(self.parameters, size * (2 * uniforms[1:] - 1), strict=True))
        new, log_ratio, variance = {}, jnp.zeros(()), error_variance
        if "spread" in shape:
            log_ratio = step["spread"] * jax.lax.rsqrt(1 + members)
            new["spread"] = shape["spread"] * jnp.exp(log_ratio)
            # The same for the step back, so the position's step needs no correction.
            variance += shape["spread"] * new["spread"]
        width = jnp.where(members > 0, jnp.sqrt(variance / jnp.maximum(members, 1)), span / 2)
        new["position"] = shape["position"] + step["position"] * width
        for name, (low, high) in FORMS.items():
            if name in shape:
                width = 0.4 * jax.lax.rsqrt(1 + 3 * members / GRAINS_TO_HALVE[name])
                fraction = jnp.clip(step[name] * width, -1, 1)
                new[name] = fold(shape[name] + fraction * (high - low), low, high)
        return new, log_ratio
