"""Splits a model's arguments into data, which compiled code takes as input, and the rest."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import xarray as xr
from numpyro.infer.mcmc import MCMCKernel

from bayesgeo.inference.cache import Values
from bayesgeo.inference.program import Program, bind
from bayesgeo.inference.structure import dependencies
from bayesgeo.parts.variable_plate import with_event_axes
from bayesgeo.posterior.batches import NEEDS_VALUES, WIDTH, Batched
from bayesgeo.posterior.draws import flat, stored


def padding(count: int) -> int:
    """The rows to add, so that data of like size share compiled code.

    From 1,000 rows on, sampling takes far longer than compiling, and fewer are added.
    """
    return -count % max(16, 2 ** max(count.bit_length() - (3 if count < 1000 else 7), 0))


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

    def bind(self, model: Callable[..., Any]) -> "Bound":
        """Read the model. If it needs its data's values while it is traced, they are constants."""
        found = []
        try:
            jax.eval_shape(lambda data: found.append(bind(model, *self.join(data))), self.data)
        except NEEDS_VALUES:
            return Bound(replace(self, traced=()), bind(model, *self.join(self.data)))
        return Bound(self, Program(model, *self.join(self.data), found[0].structure))


def _unmasked(law: Any) -> Any:
    if isinstance(law, dist.MaskedDistribution):
        return with_event_axes(jnp.asarray(law._mask), law.event_dim) & _unmasked(law.base_dist)
    wrapped = isinstance(law, dist.ExpandedDistribution | dist.Independent)
    return _unmasked(law.base_dist) if wrapped else True


class Bound(NamedTuple):
    """A model that has been read, with its arguments."""

    arguments: Arguments
    program: Program

    @classmethod
    def of(cls, model: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> "Bound":
        """From a model, or from a kernel that holds one."""
        if not callable(model := model.model if isinstance(model, MCMCKernel) else model):
            raise TypeError(f"Give a model function or a kernel first; got {type(model).__name__}.")
        return Arguments.split(args, kwargs).bind(model)

    def with_data(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """``function(program, ...)`` as a function of the data in place of the program."""

        def call(data: list[Any], *rest: Any) -> Any:
            args, kwargs = self.arguments.join(data)
            return function(replace(self.program, args=args, kwargs=kwargs), *rest)

        return call

    def each(self, function: Callable[[Program, Any], Any], width: int = WIDTH) -> Batched:
        """``function(program, item)``, for many items."""
        return Batched(self.with_data(function), self.arguments.data, width=width)

    def observed(self) -> dict[str, np.ndarray]:
        """The data of each observed site, with NaN where they are masked.

        A factor has none, and nor has a site whose value the unknowns change, such as a residual.
        """
        structure = self.program.structure
        blank = {name: np.zeros(site.shape, site.dtype) for name, site in structure.latent.items()}

        def data(program: Program, values: Values) -> Values:
            trace, found = program.trace(values), {}
            for name in structure.observed:
                value, counted = jnp.asarray(trace[name]["value"]), _unmasked(trace[name]["fn"])
                if value.size:
                    found[name] = value if counted is True else jnp.where(counted, value, jnp.nan)
            return found

        def known(program: Program) -> Values:
            reached = dependencies(partial(data, program), blank)
            found = data(program, jax.tree.map(jnp.asarray, blank))
            return {name: value for name, value in found.items() if not reached[name]}

        return jax.device_get(jax.jit(self.with_data(known))(self.arguments.data))

    def draws(self, posterior: xr.Dataset, sites: Iterable[str] | None = None) -> dict[str, Any]:
        """The stored draws of ``sites``, by default every unknown, with the chains end to end."""
        latent = self.program.structure.latent
        sites = list(latent if sites is None else sites)
        if wrong := [
            site
            for site in sites
            if stored(site) not in posterior
            or posterior[stored(site)].shape[2:] != latent[site].shape
        ]:
            raise ValueError(
                f"The result has no draws of {wrong} in the shape that the model needs. Give the "
                "model and the arguments, observations included, that it was sampled with."
            )
        return {site: flat(posterior[stored(site)]) for site in sites}
