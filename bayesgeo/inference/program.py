"""A model bound to its arguments, and the evaluation of its density."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int
from numpyro import handlers
from numpyro.primitives import Messenger

from bayesgeo.inference.structure import (
    Assign,
    Structure,
    Trace,
    is_latent,
    log_likelihood,
    read_structure,
    site_log_density,
)
from bayesgeo.parts.slot_sum import SLOT_SUM
from bayesgeo.parts.variable_plate import COUNTS, with_event_axes

Values = dict[str, Array]


class Terms(NamedTuple):
    """The cached terms of a slot sum, and their total over the active slots."""

    rows: Float[Array, "slot *shape"]
    total: Float[Array, "*shape"]


class Point(NamedTuple):
    """Values of the unknowns, with their densities and cached sums."""

    values: Values
    log_prior: Float[Array, ""]
    log_likelihood: Float[Array, ""]
    sums: dict[str, Terms]


@dataclass(frozen=True)
class Edits:
    """How a proposal differs from the current point. Only slot numbers are traced values."""

    sites: frozenset[str] = frozenset()
    slot_sites: frozenset[str] = frozenset()
    slots: Mapping[str, tuple[Int[Array, ""], ...]] = field(default_factory=dict)
    removals: int = 0
    reordered: frozenset[str] = frozenset()


@jax.custom_batching.custom_vmap
def largest_among_chains(count: Int[Array, ""]) -> Int[Array, ""]:
    """One bound for all vectorised chains, so that a loop up to it needs no masking."""
    return count


@largest_among_chains.def_vmap
def _largest(axis_size: int, batched: Any, count: Array) -> tuple[Array, bool]:
    return largest_among_chains(count.max(0)), False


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


class _Cache(Messenger):
    """Answers slot sums, evaluating only the terms that ``edits`` outdate."""

    def __init__(
        self, structure: Structure, current: Point | None, edits: Edits, certain: bool = False
    ) -> None:
        self.structure, self.current, self.edits, self.certain = structure, current, edits, certain
        self.afresh: set[str] = set()
        self.counts: dict[str, Array] = {}
        # For each sum: whether the proposal was accepted -> the terms to keep.
        self.keep: dict[str, Callable[[Array], Terms]] = {}
        super().__init__()

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and COUNTS in msg["infer"]:
            self.counts[msg["name"]] = msg["value"]

    def process_message(self, msg: dict[str, Any]) -> None:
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
        if edits.sites & {layout.plate, *layout.own} or layout.shared & (
            edits.sites | edits.slot_sites
        ):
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

        def keep(accepted: Array) -> Terms:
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


class Evaluation(NamedTuple):
    """A proposal's densities, and ``settle(accepted)``, which gives the chain's next point."""

    log_prior: Float[Array, ""]
    log_likelihood: Float[Array, ""]
    settle: Callable[[Any], Point]
    summed_afresh: set[str]


@dataclass(frozen=True, eq=False)
class Program:
    """A NumPyro model with its arguments and its structure."""

    model: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    structure: Structure

    def run(self, choose: Callable[[dict[str, Any]], Any], cache: Messenger | None = None) -> Trace:
        """Trace the model, with ``choose(site)`` as the value of each unknown."""
        with handlers.block(), handlers.trace() as trace, cache or Messenger(), Assign(choose):
            self.model(*self.args, **self.kwargs)
        return trace

    def trace(self, values: Values, current: Point | None = None) -> Trace:
        """Trace the model at ``values``; at the ``current`` point its sums are reused."""
        cache = current and _Cache(self.structure, current, Edits())
        return self.run(lambda site: values[site["name"]], cache)

    def point(self, values: Values, current: Point | None = None) -> Point:
        """Evaluate the model at ``values``; at the ``current`` point its sums are reused."""
        cache = _Cache(self.structure, current, Edits())
        trace = self.run(lambda site: values[site["name"]], cache)
        sums = {name: keep(jnp.array(True)) for name, keep in cache.keep.items()}
        return Point(values, _log_prior(trace), log_likelihood(trace), sums)

    def evaluate(self, values: Values, current: Point, edits: Edits, certain: bool) -> Evaluation:
        """Evaluate a proposal, reusing whatever of ``current`` its ``edits`` leave valid.

        If acceptance is ``certain``, cached terms are overwritten in place.
        """
        cache = _Cache(self.structure, current, edits, certain)
        trace = self.run(lambda site: values[site["name"]], cache)
        affected = self.structure.likelihood_sites & (edits.sites | edits.slot_sites)
        prior = _log_prior(trace)
        likelihood = log_likelihood(trace) if affected else current.log_likelihood

        def settle(accepted: Array) -> Point:
            kept = select(accepted, (values, prior, likelihood), current[:3])
            return Point(*kept, {name: keep(accepted) for name, keep in cache.keep.items()})

        return Evaluation(prior, likelihood, settle, cache.afresh if certain else set())

    def draw(self, values: Values, current: Point | None = None) -> Values:
        """The unknowns and deterministic sites as they are stored: NaN in unused slots."""
        trace, draw = self.trace(values, current), {}
        for name, site in {**self.structure.latent, **self.structure.deterministic}.items():
            draw[name] = jnp.asarray(trace[name]["value"])
            if site.plates:
                active = trace[site.plates[-1]]["infer"][COUNTS].active
                if active.ndim <= len(site.shape):
                    active = with_event_axes(active, site.event_dim)
                    draw[name] = jnp.where(active, draw[name], jnp.nan)
        return draw

    def filled(self, draw: Values) -> Values:
        """The inverse of ``draw``: values of the unknowns with no NaN in unused slots."""
        with handlers.block(), handlers.trace() as trace, handlers.substitute(data=draw):
            self.model(*self.args, **self.kwargs)
        latent = self.structure.latent
        return {name: jnp.asarray(trace[name]["value"], latent[name].dtype) for name in latent}


def bind(model: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Program:
    """Read the structure of ``model`` under these arguments, without computing anything."""
    found = []
    jax.eval_shape(lambda: found.append(read_structure(lambda: model(*args, **kwargs))))
    return Program(model, args, kwargs, found[0])


def _log_prior(trace: Trace) -> Array:
    # Adding arrays of one shape first leaves one reduction a plate, not one a site.
    by_shape: dict[tuple[int, ...], Any] = {}
    for density in (site_log_density(site) for site in trace.values() if is_latent(site)):
        by_shape[jnp.shape(density)] = by_shape.get(jnp.shape(density), 0.0) + density
    return sum((jnp.sum(density) for density in by_shape.values()), jnp.zeros(()))
