"""Turns uniform random numbers into choices of slots and elements, and into normals."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Float32, Int

from bayesgeo.inference.position import Position


def uniform_index(count: Any, uniform: Float[Array, ""]) -> Int[Array, ""]:
    """One of ``0..count - 1`` with equal probability, or 0 if there are none."""
    return jnp.maximum(jnp.minimum((uniform * count).astype(int), count - 1), 0)


def active_element(
    position: Position, site: str, uniforms: Float[Array, " axis"]
) -> tuple[list[Array], Bool[Array, "*batch"]]:
    """Choose a batch element of ``site`` in use, from the outermost plate inward.

    Returns its index, and a mask that is True there, or nowhere if an empty plate was met.
    """
    structure = position.program.structure
    layout = structure.latent[site]
    shape = layout.shape[: len(layout.shape) - layout.event_dim]
    index = [uniform_index(size, uniforms[axis]) for axis, size in enumerate(shape)]
    mask = jnp.ones(shape, bool)
    for plate in layout.plates:
        counts = position[plate]
        entry = index[len(index) - counts.ndim :]
        count = counts[tuple(i if n > 1 else 0 for i, n in zip(entry, counts.shape, strict=True))]
        axis = len(shape) + structure.plates[plate].dim
        index[axis] = uniform_index(count, uniforms[axis])
        mask &= count > 0
    for grid, chosen in zip(np.indices(shape, sparse=True), index, strict=True):
        mask &= grid == chosen
    return index, mask


def weighted_index(weights: Float[Array, " slot"], uniform: Float[Array, ""]) -> Int[Array, ""]:
    """An index with probability in proportion to its weight."""
    cumulative = jax.lax.associative_scan(jnp.add, weights)  # On a CPU, `cumsum` is far slower.
    return (cumulative <= uniform * cumulative[-1]).sum()


def normal_quantile(uniform: Float32[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Standard normals from uniforms, so that a move needs to call the generator only once."""
    # Uniforms lie on a grid from 0 in steps of 2^-23, which this centres within (-1, 1).
    centred = 2 * uniform - np.float32(1 - 2**-23)
    return 2**0.5 * jax.lax.optimization_barrier(jax.lax.erf_inv(centred)).astype(float)
