"""The blocked data as arrays, and what a model's layers predict of them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.lax import optimization_barrier as apart
from jaxtyping import Array, Float, Int

from bayesgeo.stratigraphy.basin import Basin
from bayesgeo.stratigraphy.blocking import Blocked
from bayesgeo.stratigraphy.layers import Layers, slice_means
from bayesgeo.stratigraphy.noise import Noise


class Places(NamedTuple):
    """Points on the section: the cell landward of each, and how far it lies toward the next."""

    cell: Int[np.ndarray, " place"]
    share: Float[np.ndarray, " place"]

    @classmethod
    def of(cls, basin: Basin, x: Float[np.ndarray, " place"]) -> Self:
        position = (np.asarray(x, float) - basin.x[0]) / basin.width
        cell = np.minimum(position.astype("int32"), basin.cells - 2)
        return cls(cell, position - cell)

    def columns(self, layers: Layers) -> Layers:
        """The layers at these places. A neighbour's grain size counts by its thickness."""
        pair = np.arange(2)[:, None] + self.cell
        floor, thickness, size = apart(tuple(array[:, pair] for array in layers[:3]))
        weight = jnp.stack([1 - self.share, self.share]).astype(floor.dtype)
        laid = weight * (thickness + 1e-12)
        return Layers((weight * floor).sum(1), laid.sum(1), (laid * size).sum(1) / laid.sum(1))


class Stretches(NamedTuple):
    """What each cell adds to the mean thickness along each stretch."""

    weights: Float[np.ndarray, "datum cell"]

    @classmethod
    def of(cls, basin: Basin, samples: pd.Series) -> Self:
        weights = np.zeros((len(samples), basin.cells))
        for row, x in zip(weights, samples, strict=True):
            cell, share = Places.of(basin, x)
            np.add.at(row, [cell, cell + 1], np.array([1 - share, share]) / len(x))
        return cls(weights)


class Slices(NamedTuple):
    """Intervals of each well, padded to one number, and where each datum lies among them."""

    low: Float[np.ndarray, "well slice"]
    high: Float[np.ndarray, "well slice"]
    index: Int[np.ndarray, " datum"]  # type: ignore[assignment]

    @classmethod
    def of(cls, table: pd.DataFrame, wells: pd.Index) -> Self:
        at = wells.get_indexer(table["well"]), table.groupby("well").cumcount().to_numpy()
        shape = len(wells), at[1].max() + 1
        low, high = np.zeros(shape), np.ones(shape)
        low[at], high[at] = table["low"], table["high"]
        return cls(low, high, np.ravel_multi_index(at, shape))

    def means(self, surfaces: Array, values: Array) -> Float[Array, " datum"]:
        low, high = (jnp.asarray(ends, surfaces.dtype) for ends in (self.low, self.high))
        return slice_means(surfaces, values.astype(low.dtype), low, high).ravel()[self.index]


class Units(NamedTuple):
    """Each unit's well, and its top and base in steps from the start."""

    well: Int[np.ndarray, " datum"]
    steps: Float[np.ndarray, "2 datum"]

    def thickness(self, surfaces: Float[Array, "step+1 well"]) -> Float[Array, " datum"]:
        step = jnp.minimum(jnp.asarray(self.steps).astype("int32"), len(surfaces) - 2)
        below, above = surfaces[step, self.well], surfaces[step + 1, self.well]
        top, base = below + (self.steps - step) * (above - below)
        return top - base


def _blended(columns: Layers) -> Float[Array, "step well"]:
    """Each layer's grain size, averaged with those beside it.

    No model knows where single storm beds lie, and matching them would ripple the likelihood.
    """
    laid = jnp.stack([columns.thickness * columns.grain_size, columns.thickness])
    laid = apart(jnp.concatenate([laid[:, :1], laid, laid[:, -1:]], 1))
    moment, thickness = laid[:, :-2] + 2 * laid[:, 1:-1] + laid[:, 2:]
    return apart(moment / thickness)


class Measurements(NamedTuple):
    """By type of data: where it is measured, and its values and noise."""

    wells: Places
    layout: dict[str, Stretches | Slices | Units]
    noise: dict[str, Noise]

    @classmethod
    def of(
        cls,
        data: Blocked,
        basin: Basin,
        ages: Float[np.ndarray, " step+1"],
        model_errors: Mapping[str, Float[np.ndarray, "example datum"]] = MappingProxyType({}),
    ) -> Self:
        layout: dict[str, Stretches | Slices | Units] = {}
        for name, table in data.types.items():
            if name == "thickness":
                layout[name] = Stretches.of(basin, table["samples"])
            elif name == "unit":
                ends = table[["top_age", "base_age"]].to_numpy(float).T
                steps = np.interp(-ends, -ages, np.arange(len(ages)))
                layout[name] = Units(data.wells.index.get_indexer(table["well"]), steps)
            else:
                layout[name] = Slices.of(table, data.wells.index)
        noise = {name: Noise.of(own, model_errors.get(name)) for name, own in data.types.items()}
        return cls(Places.of(basin, data.wells["x"]), layout, noise)

    def predict(self, layers: Layers, ages: Float[np.ndarray, " step+1"]) -> dict[str, Array]:
        columns, found = apart(self.wells.columns(layers)), {}
        surfaces = apart(columns.surfaces())
        for name, where in self.layout.items():
            if isinstance(where, Stretches):
                found[name] = jnp.matmul(where.weights, layers.total(), precision="highest")
            elif isinstance(where, Units):
                found[name] = where.thickness(surfaces)
            elif name == "log":
                found[name] = -jnp.log2(where.means(surfaces, _blended(columns)) / 1000)
            else:
                middles = (ages[1:] + ages[:-1])[:, None] / 2 - ages[-1]
                found[name] = (
                    where.means(surfaces, middles + 0 * columns.floor).astype(float) + ages[-1]
                )
        return jax.tree.map(lambda array: array.astype(float), found)
