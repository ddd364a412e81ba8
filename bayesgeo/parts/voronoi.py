"""Piecewise-constant fields on Voronoi cells: on a line, in a plane or a volume, on a sphere."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from numpyro.primitives import apply_stack

from bayesgeo.parts.among_chains import largest_among_chains
from bayesgeo.parts.variable_plate import ModelError, with_event_axes

CELLS = "voronoi_cells"
SITES_A_PASS = 4


@jax.jit
def nearest_site(
    x: Float[Array, "*point axis"], site: Float[Array, "slot axis"], active: Bool[Array, " slot"]
) -> Int[Array, "*point"]:
    """The slot of the nearest active site to each point. Only active slots cost time."""
    x, site = jax.lax.stop_gradient((x.astype(float), site.astype(float)))
    padding = -len(site) % SITES_A_PASS
    site = jnp.pad(jnp.where(active[:, None], site, jnp.inf), [(0, padding), (0, 0)], "edge")
    limits, whole = jnp.finfo(x.dtype), np.dtype(f"i{x.dtype.itemsize}")
    # The slot rides in the last bits of the squared distance, so that one minimum finds both.
    bits = 2 ** (len(site) - 1).bit_length() - 1
    axes = jnp.moveaxis(x, -1, 0)

    def compare(number: Array, best: Array) -> Array:
        first = number * SITES_A_PASS
        some = jax.lax.dynamic_slice_in_dim(site, first, SITES_A_PASS, allow_negative_indices=False)
        for offset, one in enumerate(some):
            # Never 0, as the slot alone would be a subnormal number, which a CPU flushes.
            squared = sum(((a - b) ** 2 for a, b in zip(axes, one, strict=True)), limits.tiny)
            marked = ((squared.view(whole) & ~bits) | (first + offset).astype(whole)).view(x.dtype)
            best = jnp.where(marked < best, marked, best)
        return best

    used = largest_among_chains(jnp.where(active, np.arange(len(active)) + 1, 0).max())
    passes = -(-used // SITES_A_PASS)
    best = jax.lax.fori_loop(0, passes, compare, jnp.full(x.shape[:-1], jnp.inf, x.dtype))
    return (best.view(whole) & bits).astype(np.int32)


def cell_slots(x: Any, site: Any, active: Any) -> Int[Array, "*point"]:
    """``nearest_site`` for the arguments of ``voronoi``, which on a line have no last axis."""
    x, site = jnp.asarray(x), jnp.asarray(site)
    return nearest_site(*((x[..., None], site[:, None]) if site.ndim == 1 else (x, site)), active)


def cell_values(value: Any, active: Any, slots: Int[Array, "*point"]) -> Float[Array, "..."]:
    value = jnp.where(with_event_axes(active, jnp.ndim(value) - 1), value, 0)
    return value.at[slots].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _field(x: Any, site: Any, value: Any, active: Any) -> Array:
    return cell_values(value, active, cell_slots(x, site, active))


def voronoi(
    x: Float[Array, "*point"] | Float[Array, "*point axis"],
    site: Float[Array, " slot"] | Float[Array, "slot axis"],
    value: Float[Array, "slot ..."],
    active: Bool[Array, " slot"],
    *,
    last_layer: tuple[Any, Any] | None = None,
) -> Float[Array, "..."]:
    """The value of the nearest active site, at each point ``x``, or 0 if there is none.

    On a line each site is a number. Otherwise the last axis of ``x`` and of ``site`` holds their
    coordinates. ``last_layer=(top, value)`` gives that value wherever the last coordinate is
    ``top`` or more, as for a half-space.

    Pass the plate's sites as they come, and transform the result: samplers can then reuse the
    cells, and have better moves.
    """
    shapes = [jnp.shape(array) for array in (x, site, value, active)]
    line = len(shapes[1]) == 1
    if {shapes[1][:1], shapes[2][:1]} != {shapes[3]} or not (
        line or shapes[0][-1:] == shapes[1][1:]
    ):
        raise ModelError(
            "voronoi needs a site and a value for each entry of `active`, and as many coordinates "
            f"in x as in a site; got x, site, value and active of shapes {shapes}."
        )
    message = {"type": CELLS, "fn": _field, "args": (x, site, value, active), "kwargs": {}}
    field: Any = apply_stack(message | {"value": None})["value"]
    if last_layer is None:
        return field
    below = (jnp.asarray(x) if line else jnp.asarray(x)[..., -1]) >= last_layer[0]
    return jnp.where(with_event_axes(below, field.ndim - below.ndim), last_layer[1], field)


def unit_vectors(degrees: Float[Array, "*point 2"]) -> Float[Array, "*point 3"]:
    """Longitudes and latitudes as points on the unit sphere."""
    longitude, latitude = jnp.moveaxis(jnp.deg2rad(jnp.asarray(degrees, float)), -1, 0)
    radius = jnp.cos(latitude)
    components = radius * jnp.cos(longitude), radius * jnp.sin(longitude), jnp.sin(latitude)
    return jnp.stack(components, -1)


def voronoi_on_sphere(
    x: Float[Array, "*point 2"],
    site: Float[Array, "slot 2"] | Float[Array, "slot 3"],
    value: Float[Array, "slot ..."],
    active: Bool[Array, " slot"],
) -> Float[Array, "..."]:
    """The value of the nearest active site along a great circle.

    ``x`` holds longitudes and latitudes in degrees. So may ``site``, or it may hold vectors of
    any length: three standard normals give a site that is uniform on the sphere.
    """
    if jnp.shape(x)[-1:] != (2,):
        raise ModelError(f"x must end in an axis of longitude and latitude; got {jnp.shape(x)}.")
    if jnp.shape(site)[-1] == 2:
        site = unit_vectors(site)
    directions = site / jnp.linalg.norm(site, axis=-1, keepdims=True)
    return voronoi(unit_vectors(x), directions, value, active)


def voronoi_layers(
    site: Float[Array, " slot"],
    value: Float[Array, "slot ..."],
    active: Bool[Array, " slot"],
    top: Any,
    bottom: Any,
) -> tuple[Float[Array, " slot"], Float[Array, "slot ..."]]:
    """The thickness and value of each cell of a line, in order from ``top`` to ``bottom``.

    Unused slots come last, with no thickness and the last cell's value.
    """
    ranks, count = np.arange(len(active)), active.sum()
    order = jnp.argsort(jnp.where(active, site, jnp.inf))[jnp.minimum(ranks, count - 1)]
    site = jnp.asarray(site)[order]
    bases = jnp.where(ranks < count - 1, (site + jnp.roll(site, -1)) / 2, bottom)
    return jnp.diff(jnp.clip(bases, top, bottom), prepend=top), jnp.asarray(value)[order]
