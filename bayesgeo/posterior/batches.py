"""Applies a function of one draw to any number of draws, in bounded memory."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import xarray as xr

from bayesgeo.posterior.draws import draws_of

WIDTH = 64
# How a function refuses to be traced.
NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)


class Batched:
    """``function(*shared, item)``, compiled once for ``width`` items, in double precision."""

    def __init__(self, function: Callable[..., Any], *shared: Any, width: int = WIDTH) -> None:
        self._function = jax.jit(jax.vmap(function, (*[None] * len(shared), 0)))
        with jax.enable_x64():
            self._shared, self._width = jax.device_put(shared), width

    def parts(self, items: Any) -> Iterator[Any]:
        """The results, a batch at a time. ``items`` is a tree of arrays with one leading axis."""
        count = len(jax.tree.leaves(items)[0])
        for first in range(0, count, self._width):
            rows = np.minimum(first + np.arange(self._width), count - 1)
            with jax.enable_x64():
                part = self._function(*self._shared, take(items, rows))
            yield take(jax.device_get(part), slice(count - first))

    def __call__(self, items: Any) -> Any:
        return join(list(self.parts(items)))


def take(tree: Any, rows: Any) -> Any:
    return jax.tree.map(lambda array: array[rows], tree)


def join(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *trees)


def add_to_draws(
    result: xr.DataTree,
    function: Callable[..., Mapping[str, Any]],
    dims: Mapping[str, Sequence[str]],
    *shared: Any,
    width: int = WIDTH,
) -> None:
    """Store what ``function(*shared, draw, key)`` gives for each draw, along these ``dims``."""
    posterior = result["posterior"].to_dataset()
    draws = draws_of(posterior, zeroed=True)
    leading = posterior.sizes["chain"], posterior.sizes["draw"]

    def one(*arguments: Any) -> Any:
        draw, number = arguments[-1]
        root = jax.random.key(result.attrs["seed"], impl="philox4x32")
        return function(*arguments[:-1], draw, jax.random.fold_in(root, number))

    for name, values in Batched(one, *shared, width=width)(
        (draws, np.arange(math.prod(leading)))
    ).items():
        posterior[name] = (
            ("chain", "draw", *dims.get(name, ())),
            values.reshape(*leading, *values.shape[1:]),
        )
    result["posterior"] = posterior
