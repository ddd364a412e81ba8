"""Sections on a regular grid of elevation and x, where they can be averaged and exported."""

from collections.abc import Iterable

import numpy as np
import xarray as xr
from jaxtyping import Float

ROWS, MARGIN = 200, 0.1
# Where fewer sections than this share have sediment, their mean is not shown.
LEAST_SHARE = 0.05


def edges_around(section: xr.Dataset) -> Float[np.ndarray, " row+1"]:
    low, high = float(section["elevation"].min()), float(section["elevation"].max())
    return np.linspace(low - MARGIN * (high - low), high + MARGIN * (high - low), ROWS + 1)


def gridded(section: xr.Dataset, edges: Float[np.ndarray, " row+1"]) -> dict[str, np.ndarray]:
    """Means by thickness in each row and cell. They are NaN unless sediment fills half of it."""
    surfaces, thickness = section["elevation"].to_numpy(), section["thickness"].to_numpy()

    def within(amounts: np.ndarray) -> np.ndarray:
        below = np.vstack([0 * amounts[0], amounts.cumsum(0)])
        columns = [np.interp(edges, *pair) for pair in zip(surfaces.T, below.T, strict=True)]
        return np.diff(columns).T

    filled = within(thickness)
    filled[filled < np.diff(edges)[0] / 2] = np.nan
    values = {
        "grain_size": section["grain_size"].to_numpy(),
        "age": section["layer_age"].to_numpy()[:, None],
    }
    return {name: within(value * thickness) / filled for name, value in values.items()}


def gather(
    sections: Iterable[xr.Dataset], edges: Float[np.ndarray, " row+1"], count: int
) -> tuple[xr.Dataset, xr.Dataset]:
    """The expected section with its uncertainty, and the first ``count`` sections themselves."""
    kept, sums, number = [], np.zeros(()), 0
    for number, section in enumerate(sections, 1):
        grid = gridded(section, edges)
        kept += [grid] * (number <= count)
        phi = -np.log2(grid["grain_size"] / 1000)
        sums = sums + np.nan_to_num([1 + 0 * phi, grid["grain_size"], grid["age"], phi, phi**2])
    size, age, phi, square = sums[1:] / np.where(sums[0] >= LEAST_SHARE * number, sums[0], np.nan)
    dims = "elevation", "x"
    units = {"grain_size": {"units": "um"}, "age": {"unit": section.attrs["time_unit"]}}
    middles = (edges[1:] + edges[:-1]) / 2
    coordinates = {"elevation": ("elevation", middles, {"units": "m"}), "x": section["x"]}
    expected = {
        "grain_size": (dims, size, units["grain_size"]),
        "deviation": (dims, np.sqrt(np.maximum(square - phi**2, 0)), {"units": "phi"}),
        "age": (dims, age, units["age"]),
        "presence": (dims, sums[0] / number),
    }
    drawn = {
        name: (("realization", *dims), np.array([grid[name] for grid in kept], "f4"), unit)
        for name, unit in units.items()
    }
    return xr.Dataset(expected, coordinates), xr.Dataset(drawn, coordinates)
