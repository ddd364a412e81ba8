"""A chain's point, and the reuse of whatever a proposal leaves unchanged."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int
from numpyro.primitives import Messenger

from bayesgeo.inference.structure import Structure
from bayesgeo.parts.among_chains import largest_among_chains
from bayesgeo.parts.slot_sum import SLOT_SUM
from bayesgeo.parts.variable_plate import COUNTS, with_event_axes
from bayesgeo.parts.voronoi import CELLS, cell_slots, cell_values

Values = dict[str, Array]


class Terms(NamedTuple):
    """The cached terms of a slot sum, and their total over the active slots."""

    rows: Float[Array, "slot *shape"]
    total: Float[Array, "*shape"]


class Point(NamedTuple):
    """Values of the unknowns, with their densities, cached sums, and each point's cell."""

    values: Values
    log_prior: Float[Array, ""]
    log_likelihood: Float[Array, ""]
    sums: dict[str, Terms]
    cells: dict[str, Int[Array, "*point"]]


@dataclass(frozen=True)
class Edits:
    """How a proposal differs from the current point. Only slot numbers are traced values."""

    sites: frozenset[str] = frozenset()
    slot_sites: frozenset[str] = frozenset()
    slots: Mapping[str, tuple[Int[Array, ""], ...]] = field(default_factory=dict)
    removals: int = 0
    reordered: frozenset[str] = frozenset()

    @property
    def touched(self) -> frozenset[str]:
        return self.sites | self.slot_sites


def _all_terms(
    term: Callable[..., Array], count: Array, arguments: list[Array], spare: Terms | None = None
) -> Terms:
    """Evaluate the active slots' terms, over those of ``spare`` if it is no longer needed."""

    def row(slot: Any) -> Array:
        return term(*(_row(argument, slot) for argument in arguments))

    def add(slot: Array, terms: Terms) -> Terms:
        new = jnp.where(slot < count, row(slot), 0)
        rows = jax.lax.dynamic_update_index_in_dim(terms.rows, new, slot, 0)
        return Terms(rows, terms.total + new)

    shape = jax.eval_shape(row, 0).shape
    rows = spare.rows if spare else jnp.zeros((len(arguments[0]), *shape))
    empty = Terms(rows, jnp.zeros(shape))
    # A refused birth counts one past the last slot, and would overwrite it in every chain.
    slots = jnp.minimum(largest_among_chains(count), len(rows))
    return jax.lax.fori_loop(0, slots, add, empty)


class CellCache(Messenger):
    """Answers Voronoi fields, finding the cells again only if ``edits`` move them."""

    def __init__(self, structure: Structure, current: Point | None, edits: Edits) -> None:
        self.structure, self.current, self.edits = structure, current, edits
        self.cells: dict[str, Array] = {}
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == CELLS and (name := msg.get("name", "")) in self.structure.cells:
            x, site, value, active = msg["args"]
            if self.current is None or self.structure.cells[name].geometry & self.edits.touched:
                self.cells[name] = cell_slots(x, site, active)
            else:
                self.cells[name] = self.current.cells[name]
            msg["value"] = cell_values(value, active, self.cells[name])


class Cache(CellCache):
    """Also answers slot sums, evaluating only the terms that ``edits`` outdate.

    Its loops over slots have no reverse-mode gradient. Updating a total leaves rounding where a
    large term has gone. Only a ``hot`` chain would accept such a loss, so it adds the terms up.
    """

    def __init__(
        self,
        structure: Structure,
        current: Point | None,
        edits: Edits,
        certain: bool = False,
        hot: bool = False,
    ) -> None:
        self.certain, self.hot = certain, hot
        self.afresh: set[str] = set()
        self.counts: dict[str, Array] = {}
        # For each sum: whether the proposal was accepted -> the terms to keep.
        self.keep: dict[str, Callable[[Array], Terms]] = {}
        super().__init__(structure, current, edits)

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and COUNTS in msg["infer"]:
            self.counts[msg["name"]] = msg["value"]

    def process_message(self, msg: dict[str, Any]) -> None:
        super().process_message(msg)
        if msg["type"] != SLOT_SUM or msg["name"] not in self.structure.sums:
            return
        name, (term, _, *arguments) = msg["name"], msg["args"]
        layout, edits = self.structure.sums[name], self.edits
        count, arguments = self.counts[layout.plate], [jnp.asarray(a) for a in arguments]
        if self.current is None:
            new = _all_terms(term, count, arguments)
            msg["value"], self.keep[name] = new.total, lambda accepted: new
            return
        old = self.current.sums[name]
        if edits.sites & {layout.plate, *layout.own} or layout.shared & edits.touched:
            new = _all_terms(term, count, arguments, old if self.certain else None)
            self.afresh.add(name)
            msg["value"], self.keep[name] = new.total, lambda accepted: select(accepted, new, old)
            return

        old_count, total = self.current.values.get(layout.plate, count), old.total
        for slot in (old_count - 1 - removal for removal in range(edits.removals)):
            total -= jnp.where(slot >= count, _row(old.rows, slot), 0)
        changed = edits.slot_sites & {layout.plate, *layout.own}
        slots = edits.slots.get(layout.plate, ()) if changed else ()
        rows = [
            term(*jax.lax.optimization_barrier([_row(argument, slot) for argument in arguments]))
            for slot in slots
        ]
        for index, (slot, row) in enumerate(zip(slots, rows, strict=True)):
            counted = (slot >= 0) & (slot < count)
            for earlier in slots[:index]:
                counted &= slot != earlier
            before = jnp.where(slot < old_count, _row(old.rows, slot), 0)
            total += jnp.where(counted, row - before, 0)

        if self.hot and (slots or edits.removals):
            numbers = with_event_axes(jnp.arange(len(old.rows)), total.ndim)
            edited = old.rows
            for slot, row in zip(slots, rows, strict=True):
                edited = jnp.where(numbers == slot, row, edited)
            total = jnp.where(numbers < count, edited, 0).sum(0)

        def keep(accepted: Any) -> Terms:
            kept = old.rows
            for slot, row in zip(slots, rows, strict=True):
                kept = kept.at[jnp.where(accepted & (slot >= 0), slot, len(kept))].set(
                    row, mode="drop"
                )
            return Terms(kept, jnp.where(accepted, total, old.total))

        msg["value"], self.keep[name] = total, keep


def _row(array: Array, slot: Array) -> Array:
    return jax.lax.dynamic_index_in_dim(array, slot, keepdims=False, allow_negative_indices=False)


def select[Tree](condition: Any, chosen: Tree, otherwise: Tree) -> Tree:
    """``jnp.where`` over matching trees of arrays."""
    if condition is True:
        return chosen
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), chosen, otherwise)
