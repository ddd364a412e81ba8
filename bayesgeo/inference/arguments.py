"""Splits a model's arguments into data, which compiled code takes as input, and the rest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from bayesgeo.inference.program import Program, bind

_NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)


def _plain(leaf: Any) -> Any:
    numeric = isinstance(leaf, jax.Array) and isinstance(leaf.dtype, np.dtype)
    return np.asarray(leaf) if numeric or isinstance(leaf, pd.Series | xr.DataArray) else leaf


def _is_data(leaf: Any) -> bool:
    return isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf"


@dataclass(frozen=True, eq=False)
class Arguments:
    """The leaves of ``(args, kwargs)``. Those at ``traced`` are inputs, the rest constants."""

    leaves: list[Any]
    tree: Any
    traced: tuple[int, ...]

    @classmethod
    def split(cls, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> "Arguments":
        leaves, tree = jax.tree.flatten((args, dict(kwargs)))
        leaves = [_plain(leaf) for leaf in leaves]
        traced = tuple(index for index, leaf in enumerate(leaves) if _is_data(leaf))
        for index in traced:
            if leaves[index].dtype.kind == "f":
                leaves[index] = leaves[index].astype(float)
        return cls(leaves, tree, traced)

    @property
    def data(self) -> list[np.ndarray]:
        return [self.leaves[index] for index in self.traced]

    @property
    def signature(self) -> tuple[Any, ...] | None:
        """What compiled code depends on, or None if that cannot be told by comparing it."""
        parts = [
            (leaf.shape, leaf.dtype) if index in self.traced else (type(leaf), leaf)
            for index, leaf in enumerate(self.leaves)
        ]
        constants = (leaf for index, leaf in enumerate(self.leaves) if index not in self.traced)
        comparable = all(isinstance(leaf, str | int | float) for leaf in constants)
        return (self.tree, *parts) if comparable else None

    def join(self, data: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """``(args, kwargs)`` with ``data`` in its places."""
        given = dict(zip(self.traced, data, strict=True))
        leaves = [given.get(index, leaf) for index, leaf in enumerate(self.leaves)]
        return jax.tree.unflatten(self.tree, leaves)

    def bind(self, model: Callable[..., Any]) -> tuple["Arguments", Program]:
        """Read the model. If it needs its data's values while it is traced, they are constants."""
        found = []
        try:
            jax.eval_shape(lambda data: found.append(bind(model, *self.join(data))), self.data)
        except _NEEDS_VALUES:
            return replace(self, traced=()), bind(model, *self.join(self.data))
        return self, Program(model, *self.join(self.data), found[0].structure)
