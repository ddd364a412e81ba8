"""Continuous sites as one vector of unconstrained numbers, for moves that change many at once."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float
from numpyro.distributions import biject_to

from bayesgeo.inference.position import Position
from bayesgeo.inference.structure import Structure
from bayesgeo.parts.variable_plate import ModelError, with_event_axes

Vector = Float[Array, " number"]


def as_sites(sites: str | Sequence[str]) -> tuple[str, ...]:
    return (sites,) if isinstance(sites, str) else tuple(sites)


def require_continuous(structure: Structure, sites: Sequence[str], move: str) -> None:
    allowed = [name for name, site in structure.latent.items() if not site.discrete]
    if not sites or not set(sites) <= set(allowed):
        raise ModelError(f"{move} needs continuous unknowns, from among {allowed}; got {sites}.")


def refused_at_bound(transform: Any, value: Array, moved: Any) -> Float[Array, ""]:
    """-inf if a value rounds to its bound. It has no coordinate there, so it could never leave."""
    return jnp.where((moved & jnp.isinf(transform.inv(value))).any(), -jnp.inf, 0)


class Coordinates:
    """``vector`` holds ``sites`` at ``position``. It is 0 wherever ``active`` is False."""

    def __init__(self, position: Position, sites: Sequence[str]) -> None:
        self.position, self.sites = position, sites
        free, active = {}, {}
        for site in sites:
            value = biject_to(position.prior(site).support).inv(position[site])
            active[site] = jnp.broadcast_to(self._in_use(site, value), value.shape)
            free[site] = jnp.where(active[site], value, 0)
        self.vector, self.by_site = ravel_pytree(free)
        self.active = ravel_pytree(active)[0]

    def _in_use(self, site: str, array: Array) -> Any:
        layout = self.position.program.structure.latent[site]
        extra = jnp.ndim(array) - len(layout.shape) + layout.event_dim
        return with_event_axes(self.position.in_use(site), max(extra, 0))

    def moved(self, vector: Vector) -> tuple[Position, Float[Array, ""]]:
        """The position at ``vector``, and the log Jacobian of the map to it."""
        free, jacobians = self.by_site(vector), []

        # Within the model, as one site's bounds may depend on the sites before it.
        def constrain(site: dict[str, Any]) -> Array:
            if (name := site["name"]) not in free:
                return self.position[name]
            transform = biject_to(site["fn"].support)
            value = transform(free[name])
            jacobian = transform.log_abs_det_jacobian(free[name], value)
            jacobians.append(jnp.where(self._in_use(name, jacobian), jacobian, 0).sum())
            jacobians.append(refused_at_bound(transform, value, self._in_use(name, free[name])))
            return value

        trace = self.position.program.run(constrain)
        moved = self.position.set({site: trace[site]["value"] for site in self.sites})
        return moved, sum(jacobians, jnp.zeros(()))

    def densities(self, vector: Vector) -> tuple[Array, Array, Array]:
        """The log prior, likelihood and Jacobian at ``vector``, which JAX can differentiate."""
        moved, jacobian = self.moved(vector)
        return *moved.differentiable(), jacobian

    def gradient(self, vector: Vector) -> Vector:
        """Of the log density in these coordinates, with 0 for unused slots and for NaN."""

        def density(vector: Vector) -> Array:
            prior, likelihood, jacobian = self.densities(vector)
            return prior + self.position.program.power * likelihood + jacobian

        gradient = jax.grad(density)(vector)
        return jnp.where(self.active & jnp.isfinite(gradient), gradient, 0)
