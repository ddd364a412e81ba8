"""Values that vectorised chains share, so that they can all run one loop without masking."""

from typing import Any

import jax
from jaxtyping import Array, Float, Int


@jax.custom_batching.custom_vmap
def largest_among_chains(count: Int[Array, ""]) -> Int[Array, ""]:
    """One bound for all vectorised chains, so that a loop up to it needs no masking."""
    return count


@largest_among_chains.def_vmap
def _largest(axis_size: int, batched: Any, count: Array) -> tuple[Array, bool]:
    return largest_among_chains(count.max(0)), False


@jax.custom_batching.custom_vmap
def mean_among_chains(value: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The mean over all vectorised chains, which pools what they learn in warm-up."""
    return value


@mean_among_chains.def_vmap
def _mean(axis_size: int, batched: Any, value: Array) -> tuple[Array, bool]:
    return mean_among_chains(value.mean(0)), False
