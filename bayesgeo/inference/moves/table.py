"""What the jumps that read a plate's parts as vectors have in common."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.inference.moves.birth_death import BirthDeath
from bayesgeo.inference.moves.move import Outcome, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.inference.structure import Structure
from bayesgeo.parts.variable_plate import ModelError

Table = Float[Array, "slot number"]


def is_flat(structure: Structure, plate: str) -> bool:
    """Whether the plate is in no other, and holds no other."""
    layout = structure.plates[plate]
    sites = [structure.latent[site] for site in layout.sites]
    plain = all(len(site.shape) == site.event_dim + 1 for site in sites)
    return bool(sites) and plain and layout.dim == -1 and not structure.latent[plate].shape


def numbers_in_part(structure: Structure, sites: Sequence[str]) -> int:
    return sum(math.prod(structure.latent[site].shape[1:]) for site in sites)


def read_table(position: Position, sites: Sequence[str]) -> Table:
    """A row for each slot, with the numbers of ``sites`` side by side."""
    return jnp.hstack([position[site].reshape(len(position[site]), -1) for site in sites])


def write_table(position: Position, sites: Sequence[str], table: Table) -> Position:
    ends = np.cumsum([position[site][0].size for site in sites])
    columns = zip(sites, jnp.split(table, ends[:-1], axis=1), strict=True)
    return position.set({site: column.reshape(position[site].shape) for site, column in columns})


def prior_spread(position: Position, sites: Sequence[str]) -> Float[Array, " number"]:
    """The width of the prior of each column of the table, from draws of it."""
    key: PRNGKeyArray = jax.random.key(0, impl="philox4x32")
    drawn = position.set({site: position.prior(site).sample(key) for site in sites})
    again = {site: position.prior(site).sample(jax.random.fold_in(key, 1)) for site in sites}
    return jnp.abs(read_table(drawn, sites) - read_table(position.set(again), sites)).mean(0)


@dataclass(frozen=True)
class TableJump(BirthDeath):
    """A jump in a flat plate. Its memory is its direction, and a scale for each column."""

    def columns(self, position: Position) -> Sequence[str]:
        return position.program.structure.plates[self.plate].sites

    def start(self, position: Position) -> Any:
        structure, direction = position.program.structure, super().start(position)
        sites = self.columns(position) if is_flat(structure, self.plate) else ()
        if not sites or not all(structure.latent[site].elementwise for site in sites):
            raise ModelError(
                f"{type(self).__name__} needs a plate that is not nested, with continuous sites "
                f"whose numbers are bounded one by one. Plate {self.plate!r} is not such."
            )
        return direction, prior_spread(position, sites)

    def update(self, memory: Any, proposal: Proposal, outcome: Outcome) -> Any:
        return super().update(memory[0], proposal, outcome), memory[1]
