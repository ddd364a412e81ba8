"""Maps of the realizations, and the distribution of any response over them."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage
from scipy.special import entr

from bayesgeo.facies.conditions import UNKNOWN
from bayesgeo.facies.grid import Grid
from bayesgeo.tables.table import InputError, listed


def grid_of(result: xr.DataTree) -> Grid:
    return Grid.model_validate_json(result.attrs["grid"])


def realizations(result: xr.DataTree) -> xr.Dataset:
    return result["posterior"].to_dataset().isel(chain=0, drop=True)


def maps(result: xr.DataTree) -> xr.Dataset:
    """Each ``code``'s ``probability``, the ``most_likely`` facies, and the ``entropy`` in bits."""
    draws = realizations(result)["facies"]
    codes = np.array(result.attrs["codes"], draws.dtype)
    chances = np.zeros((len(codes), *draws.shape[1:]), "float32")
    for own in draws.to_numpy():
        chances += np.equal.outer(codes, own)
    active, dims = chances.any(0), draws.dims[1:]
    chances = np.where(active, chances / len(draws), np.nan)
    variables = {
        "probability": (("code", *dims), chances),
        "most_likely": (dims, np.where(active, codes[chances.argmax(0)], UNKNOWN)),
        "entropy": (dims, entr(chances).sum(0) / np.float32(np.log(2))),
    }
    coordinates = {"code": codes} | {name: draws[name] for name in dims}
    return xr.Dataset(variables, coordinates, {"converged": result.attrs["converged"]})


def response(result: xr.DataTree, function: Callable[[xr.Dataset], Any]) -> pd.Series:
    """``function`` of each realization, which holds ``facies`` and any properties."""
    draws = realizations(result)
    values = [np.asarray(function(draws.isel(draw=n))).item() for n in range(draws.sizes["draw"])]
    return pd.Series(values, draws["draw"].to_index().rename("realization"))


def known(every: Sequence[int], codes: int | Sequence[int]) -> np.ndarray:
    if not np.isin(codes, every).all():
        raise InputError(f"The facies are {listed(list(map(int, every)))}, not {codes}.")
    return np.asarray(codes)


def volume(result: xr.DataTree, codes: int | Sequence[int]) -> pd.Series:
    """That of one facies or several. On a grid of two axes, it is their area."""
    wanted, cell = known(result.attrs["codes"], codes), grid_of(result).cell.prod()
    return response(result, lambda own: np.isin(own["facies"], wanted).sum() * cell)


def tonnage(result: xr.DataTree, name: str, cutoff: float, density: float = 1.0) -> pd.Series:
    """``density`` times the volume in which the property ``name`` is at least ``cutoff``."""
    mass = density * grid_of(result).cell.prod()
    return response(result, lambda own: (own[name] >= cutoff).sum() * mass)


def connected(
    result: xr.DataTree, codes: int | Sequence[int], wells: Sequence[Sequence[float]]
) -> pd.DataFrame:
    """For each realization and pair of wells, whether one body of ``codes`` reaches both.

    A well is (x, y), open in every layer, or one point (x, y, z). Bodies are joined through faces.
    """
    wanted, cells = known(result.attrs["codes"], codes), well_cells(grid_of(result), wells)
    pairs, rows = list(combinations(range(len(wells)), 2)), []
    for own in realizations(result)["facies"].to_numpy():
        labels = ndimage.label(np.isin(own, wanted))[0].ravel()
        bodies = [set(labels[places]) - {0} for places in cells]
        rows.append([bool(bodies[a] & bodies[b]) for a, b in pairs])
    return pd.DataFrame(rows, columns=[f"{a + 1}-{b + 1}" for a, b in pairs]).rename_axis(
        "realization"
    )


def well_cells(grid: Grid, wells: Sequence[Sequence[float]]) -> list[np.ndarray]:
    cells, heights = [], grid.coordinates.get("z", np.zeros(1))
    for well in wells:
        if not 2 <= len(well) <= len(grid.shape):
            raise InputError(f"A well is (x, y), or (x, y, z) on a grid with layers; not {well}.")
        points = np.array([[*well, z][: len(grid.shape)] for z in heights], float)
        cells.append(grid.index(points, "wells' cells"))
    return cells
