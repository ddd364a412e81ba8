"""Calls a forward solver that JAX cannot trace."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from bayesgeo.parts.variable_plate import ModelError

_ONE_AT_A_TIME = threading.Lock()


def external(
    solver: Callable[..., Any],
    shape: int | tuple[int, ...],
    *arrays: Any,
    failures: type[Exception] | tuple[type[Exception], ...] = (),
    thread_safe: bool = False,
) -> Float[Array, "*shape"]:
    """``solver(*arrays)`` within a model, where it is plain NumPy, Fortran or another program.

    It is given NumPy arrays for one chain, and must return one array of ``shape``, the same for
    the same input. It has no gradient, so the samplers use none.

    Args:
        failures: Exceptions that mean there is no solution. They count as NaN; others end the run.
        thread_safe: Whether several cores may call it at once.
    """
    inputs = [jnp.asarray(array) for array in arrays]
    layouts = [(array.dtype, array.shape) for array in inputs]
    shape, dtype = np.broadcast_shapes(shape), jnp.result_type(float)

    # Bytes cross both ways, as JAX rounds doubles in a thread that has not enabled them.
    def call(*raw: Any) -> np.ndarray:
        given = [np.array(r).view(d).reshape(s) for r, (d, s) in zip(raw, layouts, strict=True)]
        try:
            with nullcontext() if thread_safe else _ONE_AT_A_TIME:
                result = np.array(solver(*given), dtype)
        except failures:
            result = np.full(shape, np.nan, dtype)
        if result.shape != shape:
            raise ModelError(f"The solver returned shape {result.shape}, and not {shape}.")
        return result.ravel().view(np.uint8)

    size = jax.ShapeDtypeStruct((int(np.prod(shape)) * dtype.itemsize,), np.uint8)
    return _without_gradient(call, size, dtype, shape)(*inputs)


def _without_gradient(call: Any, size: Any, dtype: Any, shape: tuple[int, ...]) -> Any:
    @jax.custom_jvp
    def solve(*inputs: Array) -> Array:
        raw = [array.ravel().view(np.uint8) for array in inputs]
        result = jax.pure_callback(call, size, *raw, vmap_method="sequential")
        return result.view(dtype).reshape(shape)

    @solve.defjvp
    def refuse(primals: Any, tangents: Any) -> Any:
        raise NotImplementedError("An external solver has no gradient. Use bg.Metropolis.")

    return solve
