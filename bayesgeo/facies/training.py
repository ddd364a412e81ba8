"""Learns each cell's facies from its neighbours in a training image, some of them hidden."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Int

from bayesgeo.facies.conditions import UNKNOWN
from bayesgeo.facies.grid import box
from bayesgeo.facies.image import numbered
from bayesgeo.facies.network import Network, Weights, logits
from bayesgeo.inference.compiler import keeping_compiled_code
from bayesgeo.inference.cores import usable_cores
from bayesgeo.inference.progress import Progress

WIDTH, BATCH, STEPS, RATE = 96, 256, 16_000, 8e-3
# The square of the template's radius, by the number of axes.
RADII = {1: 36, 2: 13, 3: 6}
# The coarsest template reaches this share of the way across the image, or less.
SPAN, MOST_LEVELS = 1 / 3, 5
# The shares of examples that are partly empty, as on a new grid, and that lie near an edge.
FILLING, EDGE = 0.4, 0.2


def _template(sides: tuple[int, ...]) -> Int[np.ndarray, "neighbour 3"]:
    """Offsets of (z, y, x)."""
    thick = np.greater(sides, 1)
    square = RADII[int(thick.sum())]
    offsets = box(int(square**0.5) * thick)
    return offsets[(offsets**2).sum(1) <= square]


def _first_weights(inputs: int, count: int, random: np.random.Generator) -> Weights:
    weights: Weights = {}
    for layer, shape in enumerate([(WIDTH, inputs), (WIDTH, WIDTH), (count, WIDTH)]):
        weights[f"matrix{layer}"] = random.normal(0, shape[1] ** -0.5, shape).astype("float32")
        weights[f"bias{layer}"] = np.zeros(shape[0], "float32")
    return weights


def _hidden(offsets: np.ndarray, refined: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Patterns of unknown neighbours. ``refined`` is 2 along axes that a coarser grid halves."""
    count = 64 * BATCH
    parity = random.integers(2, size=(count, 1, 3))
    inherited = ((offsets + parity) % refined == 0).all(-1) & (refined > 1).any()
    share = random.random((count, 1)) * (random.random((count, 1)) < FILLING)
    hidden = (random.random(inherited.shape) < share) & ~inherited
    for axis in np.flatnonzero(reach := np.abs(offsets).max(0)):
        beyond = random.choice([-1, 1], (count, 1)) * offsets[:, axis]
        near = random.random((count, 1)) < EDGE / np.count_nonzero(reach)
        hidden |= near & (beyond > random.integers(reach[axis], size=(count, 1)))
    return hidden.reshape(-1, BATCH, len(offsets)).transpose(0, 2, 1)


@partial(jax.jit, static_argnums=5)
def _learn(
    weights: Weights, image: Array, centres: Array, strides: Array, hidden: Array, steps: int
) -> Weights:
    """``image`` is flat and padded, and ``centres`` holds each step's places in it."""
    optimiser = optax.adam(optax.cosine_onecycle_schedule(steps, RATE, 0.1))

    def loss(weights: Weights, neighbours: Array, facies: Array) -> Array:
        scores = jax.nn.log_softmax(logits(weights, neighbours), 0)
        return -(scores * (facies == jnp.arange(len(scores))[:, None])).sum() / BATCH

    def step(carry: Any, turn: Array) -> tuple[Any, None]:
        weights, state = carry
        seen = image.at[strides[:, None] + centres[turn]].get(mode="promise_in_bounds")
        seen = jax.lax.optimization_barrier(jnp.where(hidden[turn % len(hidden)], UNKNOWN, seen))
        updates, state = optimiser.update(
            jax.grad(loss)(weights, seen, image[centres[turn]]), state, weights
        )
        return (optax.apply_updates(weights, updates), state), None

    return jax.lax.scan(step, (weights, optimiser.init(weights)), jnp.arange(steps))[0][0]


def train(image: Any, *, seed: int = 0, steps: int = STEPS, progress_bar: bool = True) -> Network:
    """Learn from an array of facies codes, with x last. NaN and negative cells are left out."""
    codes, image = numbered(image)
    offsets = _template(image.shape)
    reach = np.abs(offsets).max(0)
    coarsest = np.log2(np.maximum(SPAN * np.array(image.shape) / np.maximum(reach, 1), 1))
    coarsest = coarsest.astype(int).clip(0, MOST_LEVELS - 1)
    spacings = 2 ** np.minimum(np.arange(coarsest.max() + 2)[:, None], coarsest)
    margin = reach * spacings[-1]
    padded = np.pad(image, np.c_[margin, margin], constant_values=UNKNOWN)
    known = np.flatnonzero(padded != UNKNOWN).astype("int32")

    def learn(level: int, random: np.random.Generator) -> Weights:
        return jax.device_get(
            _learn(
                _first_weights(len(offsets) * (len(codes) - 1), len(codes), random),
                padded.ravel(),
                random.choice(known, (steps, BATCH)),
                (offsets * spacings[level] @ padded.strides).astype("int32"),
                _hidden(offsets, spacings[level + 1] // spacings[level], random),
                steps,
            )
        )

    generators = np.random.default_rng(seed).spawn(len(spacings) - 1)
    with (
        keeping_compiled_code(),
        ThreadPoolExecutor(usable_cores()) as pool,
        Progress(progress_bar) as progress,
    ):
        progress.show("Training", f"{len(generators)} grids")
        levels = list(pool.map(learn, range(len(generators)), generators))
    weights = jax.tree.map(lambda *arrays: np.stack(arrays), *levels)
    return Network(codes, image, offsets[:, ::-1], spacings[:-1], weights)
