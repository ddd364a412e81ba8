"""Values that vectorised chains share, so that they can all run one loop without masking."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

_OVER_FITS = ContextVar("over_fits", default=False)


def _pooled(reduce: Callable[..., Array], *, over_fits: bool) -> Callable[[Array], Array]:
    shared = jax.custom_batching.custom_vmap(lambda value: value)

    @shared.def_vmap
    def rule(axis_size: int, batched: Any, value: Array) -> tuple[Array, bool]:
        if _OVER_FITS.get() and not over_fits:
            return value, batched[0]
        return shared(reduce(value, 0)), False

    return shared


_largest = _pooled(jnp.max, over_fits=True)
# These change the draws, so they stay among the chains of one fit. The first is a choice that all
# must make alike, and the second pools what they learn in warm-up.
agreed_among_chains = _pooled(jnp.max, over_fits=False)
mean_among_chains = _pooled(jnp.mean, over_fits=False)


def largest_among_chains(count: Int[Array, ""]) -> Int[Array, ""]:
    """One bound for all vectorised chains, so that a loop up to it needs no masking."""
    return _largest(count)


def vmap_over_fits(function: Callable[..., Any], *example: Any) -> Callable[..., Any]:
    """Vectorises a function of one fit's chains, and lets no fit change the draws of another."""
    traced = jax.jit(function)
    traced.trace(*example)  # Chains are pooled now, which leaves only the fits to be told apart.

    def call(*args: Any) -> Any:
        token = _OVER_FITS.set(True)
        try:
            return jax.vmap(traced)(*args)
        finally:
            _OVER_FITS.reset(token)

    return call
