"""Gibbs updates from conditionals that the user supplies."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpyro.distributions as dist
from jaxtyping import Array, PRNGKeyArray

from bayesgeo.inference.moves.move import Move, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.parts.variable_plate import ModelError, with_event_axes


@dataclass(frozen=True)
class Gibbs(Move):
    """Draw ``site`` from ``conditional(position)``, its law given the data and all else.

    The draw still meets the Metropolis-Hastings test, which the true conditional always passes.
    So a wrong or approximate one gives the right posterior, and shows as an acceptance under 1.
    """

    site: str
    conditional: Callable[[Position], dist.Distribution]

    @property
    def name(self) -> str:
        return f"Gibbs {self.site}"

    def _law(self, position: Position) -> dist.Distribution:
        law, layout = self.conditional(position), position.program.structure.latent[self.site]
        shape = layout.shape[: len(layout.shape) - law.event_dim]
        if law.event_dim > layout.event_dim and layout.plates:
            raise ModelError(
                f"The conditional of {self.site!r} must treat the slots as a batch, not as one "
                "event, so that the unused ones can be left out."
            )
        return law.expand(shape)

    def propose(self, position: Position, noise: PRNGKeyArray, memory: None) -> Proposal:
        layout = position.program.structure.latent[self.site]
        active = position.in_use(self.site)
        law, old = self._law(position), position[self.site]
        new = jnp.where(with_event_axes(active, layout.event_dim), law.sample(noise), old)
        moved = position.set({self.site: new})
        change: Array = self._law(moved).log_prob(old) - law.log_prob(moved[self.site])
        counted = with_event_axes(active, max(layout.event_dim - law.event_dim, 0))
        return Proposal(moved, jnp.where(counted, change, 0).sum())
