"""Diffusion of several grain sizes, with Hirano's active layer. Each step is implicit."""

from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as apart
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.parts import tridiagonal
from bayesgeo.stratigraphy.basin import Basin
from bayesgeo.stratigraphy.beds import Classes, Heights, Mixed
from bayesgeo.stratigraphy.layers import Layers, accumulate
from bayesgeo.stratigraphy.processes import Diffusion

Faces = Float[Array, "... cell-1"]
# Classes share a flux by the mixture that is being solved for. Each pass cuts the error by 5.
PASSES = 3
# A rival's log diffusivity has this standard deviation, from this many cosines each way.
UNEVEN, WAVES = 0.5, 8


def _sides(faces: Faces) -> tuple[Array, Array]:
    """The value on each cell's landward face, and on its seaward one. Both ends are closed."""
    end = jnp.zeros_like(faces[..., :1])
    closed = apart(jnp.concatenate([end, apart(faces), end], -1))
    return closed[..., :-1], closed[..., 1:]


def _exchanged(own: Any, out: Faces, back: Faces, given: Array) -> Array:
    """Solve ``own * u + net outflow = given``, where a face carries ``out * u`` seaward from the
    cell before it, and ``back * u`` landward from the cell after."""
    (before, down), (up, after) = _sides(out), _sides(back)
    return tridiagonal.solve(-before, own + down + up, -after, given)


def uneven(basin: Basin, key: PRNGKeyArray) -> Float[Array, "step cell-1"]:
    """A smooth random factor, whose broadest waves are its largest."""
    order = np.arange(WAVES)[:, None]
    in_time, along = (
        np.cos(np.pi * order * np.linspace(0, 1, count)) / (1 + order)
        for count in (basin.steps, basin.cells - 1)
    )
    scale = UNEVEN / np.sqrt((in_time**2).sum(0).mean() * (along**2).sum(0).mean())
    return jnp.exp(scale * in_time.T @ jax.random.normal(key, (WAVES, WAVES)) @ along)


def run(process: Diffusion, basin: Basin, sea_level: Any, supply: Any, factor: Any = 1) -> Layers:
    """Diffusivity is multiplied by ``factor``."""
    ages, sizes = process.ages(basin), jnp.asarray(basin.grain_sizes)
    durations, shares = -np.diff(ages), jnp.asarray(basin.shares)
    drop = np.ptp(basin.surface) / (basin.cells - 1)
    transition = drop if process.transition is None else process.transition
    layer = 2 * transition if process.active_layer is None else process.active_layer
    mobility = (sizes**-process.sorting / (shares @ sizes**-process.sorting))[:, None]
    # The first cell's centre is the inlet, so half of it lies on the section. So too the last.
    widths = np.r_[0.5, np.ones(basin.cells - 2), 0.5]
    inlet, sorted_ = np.arange(basin.cells) == 0, len(sizes) > 1

    def step(state: tuple[Heights, Classes, Mixed], now: Any) -> tuple[Any, Layers]:
        (top, active, beds), (sea, basement, fed, reach) = state, now
        surface = basement + top
        slope, depth = -jnp.diff(surface), sea - (surface[1:] + surface[:-1]) / 2
        # A CPU has vector instructions for exp only in single precision.
        depth, marine = apart(jnp.float32(depth)), process.sea
        if process.decay_depth is not None:
            marine *= apart(jnp.exp(jnp.maximum(depth, 0) * jnp.float32(-1 / process.decay_depth)))
        dry = apart(jax.nn.sigmoid(depth * jnp.float32(-1 / transition)))
        conductance = reach * (process.land * dry + marine * (1 - dry))
        if sorted_:
            mixture = reduce(jnp.add, mobility * active)
            conductance *= jnp.where(slope > 0, mixture[:-1], mixture[1:])
        flux = conductance * slope
        gain = fed * inlet + jnp.subtract(*_sides(flux))
        change = _exchanged(widths, conductance, conductance, gain)
        floor, gained = top + jnp.minimum(change, 0), jnp.maximum(change, 0)
        beds, eroded = beds.stripped(floor, top)
        if sorted_:
            flux -= conductance * jnp.diff(change)
            held = widths * (layer * active + eroded) + fed * inlet * shares[:, None]
            for _ in range(PASSES):
                out = mobility * jnp.maximum(flux, 0) / mixture[:-1]
                back = mobility * jnp.maximum(-flux, 0) / mixture[1:]
                active = _exchanged(widths * (layer + gained), out, back, held)
                active /= sum(active)
                mixture = reduce(jnp.add, mobility * active)
        deposit = active * gained
        state = top + change, active, beds.covered(floor, deposit)
        return state, Layers.of_classes(floor, deposit, sizes)

    beds = Mixed.of(shares, basin.cells, layer)
    forcing = (
        sea_level[1:],
        basin.basement(ages[1:]),
        (supply[1:] + supply[:-1]) / 2 * durations / basin.width,
        factor * durations[:, None] / basin.width**2,
    )
    return accumulate(step, (jnp.zeros(basin.cells), beds.shares, beds), forcing)
