"""Running sums and products along a section."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.lax import optimization_barrier as apart
from jaxtyping import Array, Float

RADIX = 6
Cells = Float[Array, "... cell"]


def _before(combine: Callable[[Array, Array], Array], neutral: int, x: Cells, back: bool) -> Cells:
    """A few passes over shifted slices, which on a CPU take half as long as ``cumsum``."""
    cells, passes, stride = x.shape[-1], [], 1
    while stride < cells:
        passes.append((stride, min(RADIX, -(-cells // stride))))
        stride *= RADIX
    margin = sum(stride * (terms - 1) for stride, terms in passes) + 1
    # Padding would keep XLA from using vector instructions.
    padded = jnp.full((*x.shape[:-1], cells + margin), neutral, x.dtype)
    x = jax.lax.dynamic_update_slice_in_dim(padded, apart(x), 0 if back else margin, -1)
    x = apart(x)[..., 1:] if back else apart(x)[..., :-1]
    for stride, terms in reversed(passes):
        whole, length = x, x.shape[-1] - stride * (terms - 1)
        x = whole[..., :length]
        for first in range(stride, stride * terms, stride):
            x = combine(x, whole[..., first : first + length])
        x = apart(x)
    return x


def sum_before(x: Cells, *, back: bool = False) -> Cells:
    """The sum over the cells landward of each, or with ``back`` seaward of it."""
    return _before(jnp.add, 0, x, back)


def product_before(x: Cells, *, back: bool = False) -> Cells:
    """The product over the cells landward of each, or with ``back`` seaward of it."""
    return _before(jnp.multiply, 1, x, back)
