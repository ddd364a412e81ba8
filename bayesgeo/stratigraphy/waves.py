"""BARSIM's shoreface, with its switches exact or softened. docs/stratigraphy.md has the laws."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as apart
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.stratigraphy import barrier, climate
from bayesgeo.stratigraphy.basin import YEARS, Basin
from bayesgeo.stratigraphy.beds import Mixed, Stack
from bayesgeo.stratigraphy.layers import Layers, accumulate
from bayesgeo.stratigraphy.processes import Waves
from bayesgeo.stratigraphy.running import product_before, sum_before

Cells = Float[Array, " cell"]

# Deposition fades out this far above the sea, in metres, at this rate per metre.
HIGHEST, SHARP = 1.0, 10.0
# Softened, it fades higher, as exact steps overshoot; and cells turn wet between these depths.
# These keep thickness nearest to the exact over random histories, among settings as smooth.
SOFT_HIGHEST, GENTLE, DRY, WET = 2.0, 3.0, -1.3, 2.7
MIXED_DEPTH = 1.0
# A cliff above a shallow wave base would otherwise be eroded without limit.
STEEPEST = 2.0


def _wet(depth: Cells, soft: bool) -> Cells:
    """Softened, it still reaches 0, or sediment would leak through a barrier into the lagoon."""
    if not soft:
        return (depth >= 0).astype(depth.dtype)
    near = jnp.clip((2 * depth - DRY - WET) / (WET - DRY), -1, 1)
    return (2 + near * (3 - near**2)) / 4


def _wave_base(depth: Cells, shore: Cells, base: Array, soft: bool) -> tuple[Array, Any]:
    """The depth down to which waves erode, and which cells they reach."""
    if soft:
        return jnp.clip(depth[-1], WET, base), 1
    order = jnp.arange(len(depth), dtype=depth.dtype)
    last = jnp.where((depth < base) | (shore == 0), order, 0).max()
    return jnp.maximum(depth[last.astype("int32")], 1e-9), order < last


def _room(depth: Cells, offered: Array, soft: bool) -> Cells:
    """The share of a deposit that a cell takes, which falls to 0 above the sea.

    Softened, it is the mean share as the thickest deposit ``offered`` fills the cell. A cell
    would otherwise overshoot by an amount that swings with the time at which the coast arrives.
    """
    if not soft:
        return jax.nn.sigmoid(SHARP * (HIGHEST + depth))
    full = jnp.exp(-GENTLE * jnp.clip(SOFT_HIGHEST + depth, -10, 25))
    rise = GENTLE * jnp.clip(offered, 0.01, 20)
    return apart(jnp.log((1 + full) / (apart(jnp.exp(-rise)) + full))) / rise


def settled(rate: Float[Array, " grain"], room: Cells, soft: bool) -> Float[Array, "grain cell"]:
    """The share of each class's load that stays in each cell, which keeps ``rate * room`` of it."""
    if not soft:
        kept = rate[:, None] * room
        return kept * product_before(1 - kept)
    # The same where room is 0 or 1, but all classes share one running sum.
    passed = jnp.append(before := sum_before(room), before[-1])
    left = apart(jnp.exp(jnp.log1p(-rate)[:, None] * passed))
    return left[:, :-1] - left[:, 1:]


def shuffled(weather: climate.Weather, key: PRNGKeyArray) -> climate.Weather:
    """Each spell of fair weather keeps the storm that ends it."""
    steps = np.arange(len(weather.height))
    pairs = jnp.append(jax.random.permutation(key, len(steps) // 2), len(steps) // 2)
    return jax.tree.map(lambda own: jnp.asarray(own)[2 * pairs[steps // 2] + steps % 2], weather)


def run(
    waves: Waves, basin: Basin, sea_level: Any, supply: Any, weather: climate.Weather | None = None
) -> Layers:
    soft, weather = waves.switches == "soft", weather or waves.weather(basin)
    dtype = jnp.float32 if soft else jnp.result_type(float)
    ages, sizes = waves.ages(basin), np.array(basin.grain_sizes)
    durations, inside = -np.diff(ages), np.arange(basin.cells) < basin.cells - 1
    sinking = basin.subsidence_rate
    datum = basin.surface.mean()  # Single precision needs small elevations.
    rates = basin.width / (weather.reach[:, None] * climate.travel(sizes))
    forcing = {
        "sea": sea_level[1:] - datum,
        "basement": basin.basement(ages[1:]) - datum,
        "fed": (supply[1:] * durations / basin.width)[:, None] * basin.shares,
        "erosion": waves.erosion * weather.height / waves.fair_height,
        "base": weather.base,
        "rate": rates / waves.travel,
        "fallout": waves.fallout * durations[:, None] * (sizes == sizes[0]),
        "barrier": barrier.Forcing(
            rates,
            waves.washover * (jnp.diff(sea_level)[:, None] >= -np.outer(durations, sinking)),
            waves.tide * durations * YEARS[basin.time_unit] * (np.arange(basin.steps) % 2 == 0),
        ),
    }

    product = partial(jnp.matmul, precision="highest")  # A GPU would round to ten bits.

    def step(state: tuple[Cells, Mixed | Stack], now: Any) -> tuple[Any, Layers]:
        top, beds = state
        depth = apart(now["sea"] - now["basement"] - top)
        wet = _wet(depth, soft)
        shore = product_before(wet, back=True)  # 1 from the last dry cell seaward.
        base, reached = apart(_wave_base(depth, shore, now["base"], soft))
        cut = now["erosion"] * jnp.clip(1 - depth / base, 0, STEEPEST) ** 3
        floor = apart(top - shore * reached * cut)
        beds, eroded = beds.stripped(floor, top)
        load = now["fed"] + product(eroded, jnp.ones(basin.cells, dtype))
        behind = jnp.zeros((), dtype)
        if waves.washover or waves.tide:
            behind = barrier.deposit(basin, depth, shore, load, now["barrier"])
            load -= behind.sum(1)
        open_sea = shore * inside
        room = open_sea * _room(depth, product(load, now["rate"]), soft)
        deposit = load[:, None] * settled(now["rate"], room, soft)
        deposit = apart(deposit + now["fallout"][:, None] * open_sea + behind)
        layer = Layers.of_classes(floor, deposit, jnp.asarray(sizes, dtype))
        return (floor + layer.thickness, beds.covered(floor, deposit)), layer

    shares = jnp.asarray(basin.shares, dtype)
    beds = (
        Mixed.of(shares, basin.cells, MIXED_DEPTH)
        if soft
        else Stack.of(shares, basin.cells, basin.steps)
    )
    forcing = jax.tree.map(lambda array: jnp.asarray(array, dtype), forcing)
    return accumulate(step, (jnp.zeros(basin.cells, dtype), beds), forcing)
