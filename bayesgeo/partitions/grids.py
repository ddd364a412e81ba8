"""The probability of a boundary on a grid, in the CF conventions that a GIS reads."""

from typing import Any

import numpy as np
import pyproj
import xarray as xr

from bayesgeo.partitions.maps import LOCAL, Map
from bayesgeo.parts.voronoi import nearest_site
from bayesgeo.posterior.batches import Batched
from bayesgeo.posterior.draws import flat, thinned

DRAWS, MOST_CELLS = 2000, 1000


def _edges(chart: Map, cells: int) -> list[np.ndarray]:
    """Of cells that are about square, with ``cells`` along the longer side."""
    sides = np.subtract(chart.high, chart.low)
    covered = chart.position(np.stack(np.meshgrid(*np.linspace(chart.low, chart.high).T), -1))
    counts = np.maximum(np.round(cells * sides / sides.max()), 2).astype(int)
    axes = zip(covered.min((0, 1)), covered.max((0, 1)), counts + 1, strict=True)
    return [np.linspace(*axis) for axis in axes]


def _axes(chart: Map) -> dict[str, dict[str, str]]:
    if chart.centre:
        return {
            "lon": {"axis": "X", "standard_name": "longitude", "units": "degrees_east"},
            "lat": {"axis": "Y", "standard_name": "latitude", "units": "degrees_north"},
        }
    metres = 1 if chart.crs == LOCAL else pyproj.CRS(chart.crs).axis_info[0].unit_conversion_factor
    units = "m" if metres == 1 else f"{metres} m"
    return {
        n: {"axis": n.upper(), "standard_name": f"projection_{n}_coordinate", "units": units}
        for n in "xy"
    }


def boundaries(result: xr.DataTree, cells: int = 150) -> xr.Dataset:
    """The probability that a boundary crosses each cell, with ``cells`` along the longer side."""
    if not 2 <= cells <= MOST_CELLS:
        raise ValueError(f"cells must be from 2 to {MOST_CELLS:,}; got {cells}.")
    chart = Map.stored(result.attrs)
    edges, axes = _edges(chart, cells), _axes(chart)
    corners = chart.lifted(chart.plane(np.stack(np.meshgrid(*edges), -1)))
    sites = chart.lifted(chart.plane(flat(thinned(result, 1, DRAWS)["site"])))

    def crossed(corners: Any, draw: Any) -> Any:
        slot = nearest_site(corners, *draw)
        own = slot[1:, 1:]
        return (own != slot[:-1, 1:]) | (own != slot[1:, :-1]) | (own != slot[:-1, :-1])

    parts = Batched(crossed, corners, width=8).parts((sites, np.isfinite(sites).all(-1)))
    probability = np.asarray(sum(part.sum(0) for part in parts) / len(sites), "float32")
    about = {"long_name": "probability that a boundary between regions crosses the cell"}
    title = "Boundaries between thermal histories"
    grid = xr.Dataset(
        {"boundary_probability": (list(axes)[::-1], probability, about | {"units": "1"})},
        {n: (n, (e[1:] + e[:-1]) / 2, axes[n]) for n, e in zip(axes, edges, strict=True)},
        {
            "Conventions": "CF-1.8",
            "title": title if result.attrs["converged"] else f"NOT CONVERGED: {title}",
            "source": f"bayesgeo {result.attrs['bayesgeo_version']}",
        },
    )
    for name in axes:
        grid[name].encoding["_FillValue"] = None  # CF allows a coordinate no missing value.
    if chart.crs != LOCAL:
        grid["boundary_probability"].attrs["grid_mapping"] = "crs"
        grid["crs"] = (), np.int32(0), pyproj.CRS(chart.crs).to_cf()
    return grid
