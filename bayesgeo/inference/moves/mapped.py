"""Moves written as a map (m, u) -> (m', u'), whose Jacobian comes from autodiff."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from bayesgeo.inference.cache import Values
from bayesgeo.inference.moves.move import Jump, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.inference.structure import is_elementwise
from bayesgeo.parts.variable_plate import ModelError, with_event_axes

Map = Callable[[Values, Values], tuple[Mapping[str, Any], Mapping[str, Any]]]
Law = Callable[[Values], Mapping[str, dist.Distribution]]


class Attempt(NamedTuple):
    """One use of a map. ``restored`` says, by name, whether the map back undid it."""

    position: Position
    log_ratio: Float[Array, ""]
    log_density_forth: Float[Array, ""]
    dimensions: tuple[Array, Array]
    log_jacobian: Float[Array, ""]
    log_density_back: Float[Array, ""]
    restored: dict[str, Bool[Array, ""]]


def _in_use(position: Position, site: str) -> Array:
    layout = position.program.structure.latent[site]
    return jnp.broadcast_to(with_event_axes(position.in_use(site), layout.event_dim), layout.shape)


def _shown(position: Position) -> Values:
    """Unused slots are blank, as a map that read them would be wrong."""
    return {s: jnp.where(_in_use(position, s), value, 0) for s, value in position.values.items()}


def _apply(transform: Map, position: Position, numbers: Values) -> tuple[Position, Values]:
    changes, returned = transform(_shown(position), numbers)
    if unknown := set(changes) - set(position.values):
        raise ModelError(f"The map returns {sorted(unknown)}, which the model does not sample.")
    moved = position.set(_shown(position) | dict(changes))
    plates = position.program.structure.plates
    sites = set(changes).union(*(plates[name].sites for name in changes if name in plates))
    kept = {s: jnp.where(_in_use(moved, s), moved[s], position[s]) for s in sorted(sites)}
    return position.set(kept), {name: jnp.asarray(value) for name, value in returned.items()}


def _log_density(laws: Mapping[str, dist.Distribution], numbers: Values) -> Array:
    shapes = [{n: law.shape() for n, law in laws.items()}, {n: v.shape for n, v in numbers.items()}]
    if shapes[0] != shapes[1]:
        raise ModelError(
            f"The law back has u of shapes {shapes[0]}, and the map gives {shapes[1]}."
        )
    terms = (
        jnp.where(law.support(numbers[name]), law.log_prob(numbers[name]), -jnp.inf).sum()
        for name, law in laws.items()
    )
    return sum(terms, jnp.zeros(()))


def _continuous(laws: Mapping[str, dist.Distribution]) -> list[str]:
    names = [name for name, law in laws.items() if not law.support.is_discrete]
    if tied := [name for name in names if not is_elementwise(laws[name])]:
        raise ModelError(
            f"The numbers in {tied} are tied together, as in a simplex, so they have no square "
            "Jacobian. Use free numbers, such as Gamma draws that are normalised afterwards."
        )
    return names


def _log_determinant(jacobian: Array, rows: Array, columns: Array) -> Array:
    """Of the marked rows and columns alone."""
    size = min(jacobian.shape)
    packed = jacobian[jnp.argsort(~rows)[:size]][:, jnp.argsort(~columns)[:size]]
    inside = np.arange(size) < rows.sum()
    return jnp.linalg.slogdet(jnp.where(inside & inside[:, None], packed, np.eye(size)))[1]


@dataclass(frozen=True)
class MappedMove(Jump):
    """Draws u from ``law(m)``, and proposes ``m', u' = forward(m, u)``.

    m and u are dictionaries of arrays, ``law`` returns one of distributions, and m' need hold only
    the sites that change. ``backward`` and ``backward_law`` are the same for the way back; by
    default the map is its own inverse. The ratio is that of Gallagher et al. (2009), equations 11
    and 12, over the active slots. A proposal that the map back would not undo is refused.
    """

    forward: Map
    law: Law
    backward: Map | None = None
    backward_law: Law | None = None

    @property
    def name(self) -> str:
        return getattr(self.forward, "__name__", "map")

    def attempt(self, position: Position, key: PRNGKeyArray, forward: bool) -> Attempt:
        pairs = [(self.forward, self.law)]
        pairs += [(self.backward or self.forward, self.backward_law or self.law)]
        (transform, law), (inverse, law_back) = pairs if forward else pairs[::-1]
        laws = law(before := _shown(position))
        numbers = {n: laws[n].sample(jax.random.fold_in(key, i)) for i, n in enumerate(laws)}
        moved, returned = _apply(transform, position, numbers)
        laws_back = law_back(_shown(moved))
        log_density_back = _log_density(laws_back, returned)

        sites = _continuous({site: position.prior(site) for site in sorted(moved.edits.sites)})
        given, taken = _continuous(laws), _continuous(laws_back)

        def flat(m: Mapping[str, Any], u: Mapping[str, Any], names: list[str]) -> Any:
            return ravel_pytree(({s: m[s] for s in sites}, {name: u[name] for name in names}))

        start, unflatten = flat(before, numbers, given)

        def as_vectors(vector: Array) -> Array:
            m, u = unflatten(vector)
            changes, u_back = transform(before | m, numbers | u)
            return flat(position.set(before | m | dict(changes)).values, u_back, taken)[0]

        def used(at: Position, u: Values, names: list[str]) -> Array:
            every = {name: jnp.ones(u[name].shape, bool) for name in names}
            return flat({site: _in_use(at, site) for site in sites}, every, names)[0].astype(bool)

        columns, rows = used(position, numbers, given), used(moved, returned, taken)
        log_jacobian = jnp.zeros(())
        if rows.size and columns.size:
            log_jacobian = _log_determinant(jax.jacfwd(as_vectors)(start), rows, columns)

        undone, numbers_again = _apply(inverse, moved, returned)
        _log_density(laws, numbers_again)  # For its check of the shapes.
        restored = {s: _same(before[s], value) for s, value in _shown(undone).items()}
        restored |= {f"u[{n!r}]": _same(numbers[n], value) for n, value in numbers_again.items()}
        sound = jnp.all(jnp.stack([*restored.values(), rows.sum() == columns.sum()]))
        forth = _log_density(laws, numbers)
        log_ratio = log_density_back - forth + log_jacobian
        log_ratio = jnp.where(sound & jnp.isfinite(log_ratio), log_ratio, -jnp.inf)
        dimensions = columns.sum(), rows.sum()
        return Attempt(
            moved, log_ratio, forth, dimensions, log_jacobian, log_density_back, restored
        )

    def up(self, position: Position, noise: PRNGKeyArray) -> Proposal:
        return Proposal(*self.attempt(position, noise, True)[:2])

    def down(self, position: Position, noise: PRNGKeyArray) -> Proposal:
        return Proposal(*self.attempt(position, noise, False)[:2])

    def propose(self, position: Position, noise: PRNGKeyArray, memory: Array) -> Proposal:
        if self.backward or self.backward_law:
            return super().propose(position, noise, memory)
        return self.up(position, noise)


def _same(old: Array, new: Array) -> Array:
    if not jnp.issubdtype(old.dtype, jnp.floating):
        return jnp.all(old == new)
    tolerance = 10 * np.sqrt(jnp.finfo(old.dtype).eps) * jnp.abs(old).max(initial=0)
    return jnp.all(jnp.abs(old - new) <= tolerance)
