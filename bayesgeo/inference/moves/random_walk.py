"""A self-tuning random walk on one number at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpyro.distributions import biject_to

from bayesgeo.inference.moves.choice import active_element, uniform_index
from bayesgeo.inference.moves.coordinates import refused_at_bound
from bayesgeo.inference.moves.move import Move, Outcome, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program
from bayesgeo.parts.variable_plate import ModelError, with_event_axes

TARGET_ACCEPTANCE = 0.4
# The best step differs from one count, and one part, to the next: each proposal scales the
# tuned step by a log-uniform factor within exp(+-STEP_RANGE).
STEP_RANGE = 1.5
LARGEST_LOG_STEP = 100.0

Steps = tuple[Float[Array, ""], Float[Array, "*free"]]


@dataclass(frozen=True)
class RandomWalk(Move):
    """Perturb one active element of ``site``.

    Continuous sites move in NumPyro's unconstrained coordinates, and discrete ones by whole
    numbers. The log step is one value for the site, which slots not yet visited inherit, plus
    one for each element.
    """

    site: str

    @property
    def name(self) -> str:
        return f"walk {self.site}"

    def ignores_order(self, program: Program) -> bool:
        return not program.structure.latent[self.site].plates

    def _free(self, position: Position) -> Array:
        if position.program.structure.latent[self.site].discrete:
            return position[self.site]
        return jnp.asarray(biject_to(position.prior(self.site).support).inv(position[self.site]))

    def start(self, position: Position) -> Steps:
        if self.site not in (latent := position.program.structure.latent):
            raise ModelError(f"The model has no unknown {self.site!r}. It has {list(latent)}.")
        free = self._free(position)
        return jnp.log(0.1 + 0.5 * jnp.abs(free).mean()), jnp.zeros(free.shape)

    def draw(self, key: PRNGKeyArray, program: Program) -> Float[Array, " number"]:
        return jax.random.uniform(key, (3 + len(program.structure.latent[self.site].shape),))

    def line(
        self, position: Position, noise: Array, memory: Steps
    ) -> tuple[Callable[[Array], tuple[Position, Array]], Array, Array]:
        """Choose one number. Returns the map from a step in it, its mask, and a step size."""
        structure = position.program.structure
        layout, old, free = structure.latent[self.site], position[self.site], self._free(position)
        index, element = active_element(position, self.site, noise[3:])
        event = free.shape[element.ndim :]
        coordinate = np.arange(math.prod(event)) == uniform_index(math.prod(event), noise[2])
        chosen = with_event_axes(element, len(event)) & coordinate.reshape(event)

        def along(step: Array) -> tuple[Position, Array]:
            log_ratio: Any = 0.0
            if layout.discrete:
                new = old + chosen * (jnp.sign(step) * jnp.ceil(jnp.abs(step))).astype(old.dtype)
            else:
                transform = biject_to(position.prior(self.site).support)
                moved = jnp.where(chosen, free + step, free)
                new = jnp.where(with_event_axes(element, layout.event_dim), transform(moved), old)
                change = transform.log_abs_det_jacobian(moved, new)
                change -= transform.log_abs_det_jacobian(free, old)
                change += refused_at_bound(transform, new, chosen)
                mask = with_event_axes(element, max(jnp.ndim(change) - element.ndim, 0))
                log_ratio = jnp.where(mask, change, 0).sum()

            proposed = position.set({self.site: new})
            if layout.plates and structure.plates[layout.plates[0]].dim == -1:
                plate, slot = layout.plates[0], index[-1]
                proposed = position.replace(
                    plate, slot, {self.site: proposed.part(plate, slot)[self.site]}
                )
            return proposed, jnp.where(element.any(), log_ratio, -jnp.inf)

        log_step = memory[0] + jnp.where(chosen, memory[1], 0).sum()
        return along, chosen, jnp.exp(log_step + STEP_RANGE * (2 * noise[1] - 1))

    def propose(self, position: Position, noise: Array, memory: Steps) -> Proposal:
        along, chosen, size = self.line(position, noise, memory)
        return Proposal(*along(size * (2 * noise[0] - 1)), chosen)

    def tuned(self, memory: Steps, chosen: Array, change: Array) -> Steps:
        shared = memory[0] + jnp.where(chosen.any(), change / math.sqrt(chosen.size), 0)
        return jnp.minimum(shared, LARGEST_LOG_STEP), memory[1] + chosen * change

    def update(self, memory: Steps, proposal: Proposal, outcome: Outcome) -> Steps:
        change = outcome.rate * (outcome.probability - TARGET_ACCEPTANCE)
        return self.tuned(memory, proposal.note, change)
