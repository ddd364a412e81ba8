"""Birth of a part from its prior, and death, in any variable plate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as apart
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.inference.moves.choice import active_element, uniform_index
from bayesgeo.inference.moves.move import Jump, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program
from bayesgeo.parts.variable_plate import ModelError, with_event_axes

# How often the last slot is chosen outright. Where order matters, as for the coefficients of a
# polynomial, hardly any other choice is accepted; where it does not, nothing is lost.
LAST_SLOT = 0.5

Noise = tuple[Float[Array, " number"], PRNGKeyArray]


@dataclass(frozen=True)
class BirthDeath(Jump):
    """Insert a part drawn from the prior, or delete one, shifting the later slots.

    Both directions choose the slot by one law, so the slots need not be exchangeable and the
    ratio is only the newborn's prior (Gallagher et al. 2009, section 4).
    """

    plate: str

    @property
    def name(self) -> str:
        return f"birth and death {self.plate}"

    def start(self, position: Position) -> Any:
        structure = position.program.structure
        for site in structure.plates[self.plate].sites:
            if structure.latent[site].improper:
                raise ModelError(
                    f"A birth in plate {self.plate!r} must draw {site!r} from its prior, which "
                    "is improper or masked. Give that site a proper prior."
                )
        return super().start(position)

    def draw(self, key: PRNGKeyArray, program: Program) -> Noise:
        choice, newborn = jax.random.split(key)
        axes = len(program.structure.latent[self.plate].shape)
        return jax.random.uniform(choice, (2 + axes,)), newborn

    def shift(self, position: Position, uniforms: Array, change: int) -> tuple[Position, Array]:
        """Open or close a gap at a random slot. Also returns that slot's mask."""
        structure = position.program.structure
        plate = structure.plates[self.plate]
        # In a nested plate, one of the counts is chosen.
        _, entry = active_element(position, self.plate, uniforms[2:])
        larger = jnp.where(entry, position[self.plate], 0).sum() + max(change, 0)
        slot = jnp.where(uniforms[0] < LAST_SLOT, larger - 1, uniform_index(larger, uniforms[1]))
        slots = with_event_axes(np.arange(plate.size), -plate.dim - 1)
        values = {self.plate: position[self.plate] + change * entry}
        for site in plate.sites:
            event_dim, old = structure.latent[site].event_dim, position[site]
            later = with_event_axes(entry & (slots >= slot), event_dim)
            values[site] = jnp.where(
                later, apart(jnp.roll(old, change, plate.dim - event_dim)), old
            )
        return position.set(apart(values)), entry & (slots == slot)

    def log_prior(self, position: Position, gap: Array, sites: Sequence[str]) -> Array:
        """That of ``sites`` in the slot that ``gap`` marks."""
        total = jnp.zeros(())
        for site in sites:
            counted = gap & position.in_use(site)
            total += jnp.where(counted, position.prior(site).log_prob(position[site]), 0).sum()
        return total

    def born(
        self, position: Position, gap: Array, key: PRNGKeyArray, sites: Sequence[str]
    ) -> Position:
        """Draw ``sites`` from their prior, in the slot that ``gap`` marks."""

        def newborn(site: dict[str, Any]) -> Array:
            name, law = site["name"], site["fn"]
            if name not in sites:
                return position[name]
            drawn = law.sample(jax.random.fold_in(key, sites.index(name)))
            drawn = apart(drawn.astype(position[name].dtype))
            return jnp.where(with_event_axes(gap, law.event_dim), drawn, position[name])

        # Drawn inside the model, as one site's prior may depend on the sites before it.
        trace = position.program.run(newborn)
        return position.set({site: trace[site]["value"] for site in sites})

    def up(self, position: Position, noise: Noise) -> Proposal:
        sites = position.program.structure.plates[self.plate].sites
        shifted, gap = self.shift(position, noise[0], 1)
        born = self.born(shifted, gap, noise[1], sites)
        return Proposal(born, jnp.where(gap.any(), -self.log_prior(born, gap, sites), -jnp.inf))

    def down(self, position: Position, noise: Noise) -> Proposal:
        sites = position.program.structure.plates[self.plate].sites
        shifted, gap = self.shift(position, noise[0], -1)
        log_ratio = self.log_prior(position, gap, sites)
        return Proposal(shifted, jnp.where(gap.any(), log_ratio, -jnp.inf))
