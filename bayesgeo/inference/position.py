"""What a move sees of a chain, and how it writes its proposal."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array, Bool, Float, Int

from bayesgeo.inference.cache import Edits, Point, Values, select
from bayesgeo.inference.program import Program
from bayesgeo.inference.structure import Trace, site_log_density
from bayesgeo.parts.variable_plate import COUNTS, ModelError, with_event_axes

Slot = Int[Array, ""]


@dataclass(frozen=True, eq=False)
class Position:
    """The values of a model's unknowns. Each edit returns a new position.

    A position remembers what was edited, so that the kernel evaluates no more than it must.
    A *part* is a dictionary of one slot's values, by site.
    """

    program: Program
    current: Point
    values: Values
    edits: Edits = field(default_factory=Edits)
    known: Point | None = None

    def __getitem__(self, site: str) -> Array:
        """The value of an unknown, or of a count that is conditioned on."""
        if site not in self.values and site in self.program.structure.plates:
            return jnp.asarray(self._trace[site]["value"])
        return self.values[site]

    @cached_property
    def _trace(self) -> Trace:
        return self.program.trace(self.values)

    def evaluated(self) -> Self:
        """This position with its densities, which the kernel then need not compute again."""
        return self if self.known else self.at(self.point)

    def at(self, point: Point) -> Self:
        """The position at a ``point`` that is already evaluated."""
        return replace(self, values=point.values, known=point)

    @cached_property
    def point(self) -> Point:
        """The values, with their ``log_prior`` and ``log_likelihood``."""
        if self.known or not self.edits.touched:
            return self.known or self.current
        return self.program.evaluate(self.values, self.current, self.edits, False).settle(True)

    @property
    def log_density(self) -> Float[Array, ""]:
        """The log of the density that the chain samples, which is -inf in place of NaN."""
        return self.program.log_density(self.point)

    def differentiable(self) -> tuple[Array, Array]:
        """The log prior and likelihood, in a form that JAX can differentiate."""
        return self.program.differentiable(self.values, self.current, self.edits)

    def active(self, plate: str) -> Bool[Array, "slot ..."]:
        """The mask that the variable plate yields."""
        return self._trace[plate]["infer"][COUNTS].active

    def in_use(self, site: str) -> Bool[Array, "..."]:
        """Which of a site's batch elements count: all of them, outside a variable plate."""
        plates = self.program.structure.latent[site].plates
        return self.active(plates[-1]) if plates else jnp.array(True)

    def prior(self, site: str) -> dist.Distribution:
        """A site's prior, given the other unknowns."""
        return self._trace[site]["fn"]

    def log_prior(self, site: str) -> Float[Array, "..."]:
        """A site's log prior by batch element, which is 0 in unused slots."""
        return site_log_density(self._trace[site])

    def terms(self, name: str) -> Float[Array, "slot ..."]:
        """The terms of a ``slot_sum`` before any edit. Those of unused slots mean nothing."""
        if name in self.current.sums:
            return self.current.sums[name].rows
        term, _, *arguments = self.program.trace(self.current.values)[name]["args"]
        return jax.vmap(term)(*arguments)

    def total(self, name: str) -> Float[Array, "..."]:
        """The value of a ``slot_sum`` before any edit."""
        return self.program.trace(self.current.values, self.current)[name]["value"]

    def part(self, plate: str, slot: Slot) -> Values:
        """The values in one slot."""
        return {
            site: jax.lax.dynamic_index_in_dim(
                self.values[site],
                slot,
                self._axis(plate, site),
                False,
                allow_negative_indices=False,
            )
            for site in self.program.structure.plates[plate].sites
        }

    def set(self, values: Mapping[str, Any]) -> Self:
        """Replace whole sites."""
        return self._edited(values, sites=self.edits.sites.union(values))

    def replace(self, plate: str, slot: Slot, part: Mapping[str, Any]) -> Self:
        """Write some or all of the values in one slot."""
        here = np.arange(self.program.structure.plates[plate].size) == slot
        written = {}
        for site, value in part.items():
            old, axis = self.values[site], self._axis(plate, site)
            new = jnp.expand_dims(value, axis) if jnp.ndim(value) else value
            written[site] = jnp.where(with_event_axes(here, old.ndim - axis - 1), new, old)
        slots = {**self.edits.slots, plate: (*self.edits.slots.get(plate, ()), slot)}
        return self._edited(written, slot_sites=self.edits.slot_sites.union(part), slots=slots)

    def append(self, plate: str, part: Mapping[str, Any]) -> Self:
        """Add a part to a plate whose slots are exchangeable.

        It stands for insertion at one of the k + 1 places, chosen uniformly: count
        1 / (k + 1) in the probability of the proposal.
        """
        if missing := [s for s in self.program.structure.plates[plate].sites if s not in part]:
            raise ModelError(f"A new part of plate {plate!r} needs a value for {missing}.")
        return self.replace(plate, self[plate], part)._recounted(plate, 1)

    def remove(self, plate: str, slot: Slot) -> Self:
        """Take a part from a plate whose slots are exchangeable. The last part fills the gap."""
        return self.replace(plate, slot, self.part(plate, self[plate] - 1))._recounted(plate, -1)

    def where(self, condition: Bool[Array, ""], otherwise: Self) -> Self:
        """This position if ``condition`` holds, and the other if not."""
        mine, theirs, slots = self.edits, otherwise.edits, {}
        for plate in sorted({*mine.slots, *theirs.slots}):
            first, second = mine.slots.get(plate, ()), theirs.slots.get(plate, ())
            # Evaluating an unchanged slot again is harmless, so pad with the other's slots.
            first, second = first + second[len(first) :], second + first[len(second) :]
            slots[plate] = select(condition, first, second)
        edits = Edits(
            mine.sites | theirs.sites,
            mine.slot_sites | theirs.slot_sites,
            slots,
            max(mine.removals, theirs.removals),
            mine.reordered | theirs.reordered,
        )
        values = select(condition, self.values, otherwise.values)
        known = self.known and otherwise.known and select(condition, self.known, otherwise.known)
        return replace(self, values=values, edits=edits, known=known)

    def _axis(self, plate: str, site: str) -> int:
        structure = self.program.structure
        if structure.latent[site].plates[:1] != (plate,) or structure.plates[plate].dim != -1:
            raise ModelError(
                f"Single slots can be read and written only in an outermost plate, and {plate!r} "
                f"is not the outermost plate of {site!r}. Use `set` to write the whole site."
            )
        return len(structure.latent[site].shape) - structure.latent[site].event_dim - 1

    def _recounted(self, plate: str, change: int) -> Self:
        return self._edited(
            {plate: self.values[plate] + change},
            slot_sites=self.edits.slot_sites | {plate},
            removals=self.edits.removals + (change < 0),
            reordered=self.edits.reordered | {plate},
        )

    def _edited(self, values: Mapping[str, Any], **edits: Any) -> Self:
        latent = self.program.structure.latent
        cast = {
            site: jnp.broadcast_to(jnp.asarray(value, latent[site].dtype), latent[site].shape)
            for site, value in values.items()
        }
        values = self.values | cast
        return replace(self, values=values, edits=replace(self.edits, **edits), known=None)
