"""Hamiltonian Monte Carlo on the active slots."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.inference.moves.coordinates import Coordinates, Vector, as_sites, require_continuous
from bayesgeo.inference.moves.move import Move, Outcome, Proposal
from bayesgeo.inference.position import Position

TARGET_ACCEPTANCE = 0.7
LOG_LIMIT = 50.0


class Tuning(NamedTuple):
    log_step: Float[Array, ""]
    log_scale: Vector


@dataclass(frozen=True)
class Hamiltonian(Move):
    """Follow the gradient in ``sites`` for ``steps`` leapfrog steps (Neal 2011).

    Unused slots get no momentum, so they limit neither the step nor the acceptance. Each number
    is scaled by the typical size of its gradient. Slots swap roles, so they share one scale.
    """

    sites: str | Sequence[str]
    steps: int = 6

    @property
    def name(self) -> str:
        return f"Hamiltonian {', '.join(as_sites(self.sites))}"

    def start(self, position: Position) -> Tuning:
        require_continuous(position.program.structure, as_sites(self.sites), "Hamiltonian")
        vector = Coordinates(position, as_sites(self.sites)).vector
        return Tuning(jnp.zeros(()), jnp.full(vector.shape, -2.0, vector.dtype))

    def _pooled(self, coordinates: Coordinates, values: Vector) -> Vector:
        """The mean of ``values`` over each site's active slots."""
        structure, pooled = coordinates.position.program.structure, {}
        weights = coordinates.by_site(coordinates.active.astype(values.dtype))
        for site, array in coordinates.by_site(values * coordinates.active).items():
            layout = structure.latent[site]
            batch = len(layout.shape) - layout.event_dim
            axes = [batch + structure.plates[plate].dim for plate in layout.plates]
            used = jnp.maximum(weights[site].sum(axes, keepdims=True), 1)
            pooled[site] = jnp.broadcast_to(array.sum(axes, keepdims=True) / used, array.shape)
        return ravel_pytree(pooled)[0]

    def propose(self, position: Position, noise: PRNGKeyArray, memory: Tuning) -> Proposal:
        coordinates = Coordinates(position, as_sites(self.sites))
        start, active, scale = coordinates.vector, coordinates.active, jnp.exp(memory.log_scale)
        normals = jax.random.normal(noise, (len(start) + 1,))
        first = jnp.where(active, normals[1:], 0)
        # The error in energy grows as the number of unknowns times the fourth power of the step.
        step = jnp.exp(memory.log_step + 0.4 * normals[0]) / jnp.maximum(active.sum(), 1) ** 0.25

        def leapfrog(state: Any, number: Array) -> Any:
            vector, momentum = state
            vector += (number > 0) * step * scale * momentum
            force = scale * coordinates.gradient(vector)
            momentum += jnp.where(number % self.steps == 0, 0.5, 1) * step * force
            return (vector, momentum), force

        (end, last), forces = jax.lax.scan(leapfrog, (start, first), jnp.arange(self.steps + 1))
        moved, jacobian = coordinates.moved(end)
        log_ratio = jacobian - coordinates.moved(start)[1] + (first**2 - last**2).sum() / 2
        excess = jnp.minimum(self._pooled(coordinates, forces[0] ** 2 - 1), 4)
        log_ratio = jnp.where(active.any(), log_ratio, -jnp.inf)
        return Proposal(moved, log_ratio, (excess, active.any()), 2 * (self.steps + 1))

    def update(self, memory: Tuning, proposal: Proposal, outcome: Outcome) -> Tuning:
        excess, tried = proposal.note
        changes = tried * (outcome.probability - TARGET_ACCEPTANCE), -0.3 * excess
        tuned = (old + outcome.rate * change for old, change in zip(memory, changes, strict=True))
        return Tuning(*(jnp.clip(value, -LOG_LIMIT, LOG_LIMIT) for value in tuned))
