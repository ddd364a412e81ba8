"""Choosing slots and elements at random."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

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
    # For a plate's few slots, a masked sum is much faster than `cumsum`.
    cumulative = jnp.where(np.tri(len(weights), dtype=bool).T, weights[:, None], 0).sum(0)
    return (cumulative <= uniform * cumulative[-1]).sum()
