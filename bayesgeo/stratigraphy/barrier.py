"""Washover and the tidal filling of a lagoon, as pyBarSim has them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from bayesgeo.stratigraphy.basin import Basin
from bayesgeo.stratigraphy.running import product_before

SAND = 62.5  # µm
WIDEST, SHARPNESS = 500.0, 5.0  # Of a barrier that is overwashed, in m; of its top, per m.
TIDAL_RATE, COARSEST_IN_TIDES = 1e-3, 0.3


class Forcing(NamedTuple):
    """A cell's width over each travel distance, the share washed over, and tide × years."""

    rate: Float[ArrayLike, "... grain"]
    washover: Float[ArrayLike, "... cell"]
    tide: Float[ArrayLike, "..."]


def deposit(
    basin: Basin,
    depth: Float[Array, " cell"],
    shore: Float[Array, " cell"],
    load: Float[Array, " grain"],
    now: Forcing,
) -> Float[Array, "grain cell"]:
    """The part of the ``load``, a thickness over one cell, that is laid down behind the coast."""
    cell, wet, sand = np.arange(basin.cells), depth >= 0, np.array(basin.grain_sizes) >= SAND
    coast = basin.cells - shore.sum()
    mainland = jnp.where(wet, cell, basin.cells).min() - 1
    behind = (mainland < cell) & (cell < coast)
    lagoon = behind & wet
    back = jnp.where(lagoon, cell, -1).max() + 1
    narrow = (back > 1) & ((coast - back) * basin.width < WIDEST)
    kept = jnp.asarray(now.rate)[:, None] * behind * jax.nn.sigmoid(SHARPNESS * depth)
    share = narrow * jnp.where(cell == coast, now.washover, 0).sum()
    washed = (share * sand * load)[:, None] * kept
    washed *= product_before(1 - kept, back=True)

    load, room = load - washed.sum(1), lagoon * depth
    capacity = jnp.minimum(TIDAL_RATE * lagoon.sum() * now.tide, load.sum())
    filled = jnp.minimum(capacity / (room.sum() + 1e-30), 1)
    carried = np.append(~sand[:-1], COARSEST_IN_TIDES if sand[-1] else 1)
    return washed + filled * (carried * load / (load.sum() + 1e-30))[:, None] * room
