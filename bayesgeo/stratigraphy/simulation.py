"""Sections from given histories, and synthetic observations of them."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesgeo.stratigraphy.basin import Basin
from bayesgeo.stratigraphy.layers import Layers, slice_means
from bayesgeo.stratigraphy.observations import Observations
from bayesgeo.stratigraphy.processes import Process
from bayesgeo.tables.table import InputError

Nodes = float | Sequence[tuple[float, float]]


def _at(ages: np.ndarray, name: str, nodes: Any) -> np.ndarray:
    pairs = np.array([(0, nodes)] if np.ndim(nodes) == 0 else nodes, float)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not np.isfinite(pairs).all():
        raise InputError(f"{name} must be one number, or a list of (age, value).")
    return np.interp(ages, *pairs[np.argsort(pairs[:, 0])].T)


def section_of(basin: Basin, ages: np.ndarray, curves: ArrayLike, layers: Layers) -> xr.Dataset:
    """The record that ``layers`` leave, with elevations as they are at the end."""
    sea_level, supply = np.asarray(curves)
    floor, laid, size = (np.asarray(array, float) for array in layers[:3])
    tops = np.vstack([0 * floor[0], floor + laid])
    surfaces = np.minimum.accumulate(np.vstack([floor, tops[-1]])[::-1])[::-1]
    thickness, depth = np.diff(surfaces, axis=0), sea_level[:, None] - basin.basement(ages) - tops
    # The shoreline lies between the last dry cell and the next.
    dry = np.where(depth < 0, np.arange(basin.cells), 0).max(1).clip(0, basin.cells - 2)
    above, below = (depth[np.arange(len(ages)), dry + step] for step in (0, 1))
    share = np.where(below < 0, 1, np.minimum(above, 0) / np.minimum(above - below, -1e-12))
    per_time, grid = f"m2/{basin.time_unit}", ("layer", "x")
    variables = {
        "elevation": (("age", "x"), surfaces + basin.basement(basin.end), {"units": "m"}),
        "water_depth": (("age", "x"), depth, {"units": "m"}),
        "thickness": (grid, thickness, {"units": "m"}),
        "deposited": (grid, laid, {"units": "m"}),
        "grain_size": (grid, size, {"units": "um"}),
        "sea_level": ("age", sea_level, {"units": "m"}),
        "supply": ("age", supply, {"units": per_time}),
        "shoreline": ("age", basin.x[dry] + share * basin.width, {"units": "m"}),
    }
    if layers.classes is not None:
        kept = np.asarray(layers.classes) * (thickness / np.where(laid > 0, laid, 1))[:, None]
        variables["class_thickness"] = ("layer", "grain", "x"), kept, {"units": "m"}
    coordinates = {
        "x": ("x", basin.x, {"units": "m"}),
        "age": ("age", ages, {"unit": basin.time_unit}),
        "layer_age": ("layer", (ages[1:] + ages[:-1]) / 2),
        "grain": ("grain", np.array(basin.grain_sizes), {"units": "um"}),
    }
    return xr.Dataset(variables, coordinates, {"time_unit": basin.time_unit, "converged": 1})


def simulate(basin: Basin, process: Process, sea_level: Nodes, supply: Nodes) -> xr.Dataset:
    """The section that two histories leave. Each is one number, or a list of (age, value).

    Returns:
        By ``age`` and ``x``: the ``elevation`` today of the surface of that age, or of the
        erosion surface that cuts it, and the ``water_depth`` then. By ``layer``: the preserved
        ``thickness``, ``class_thickness`` and ``grain_size``, and how much was ``deposited``.
        By ``age``: ``sea_level``, ``supply`` and the ``shoreline``.
    """
    process.check(basin)
    ages = process.ages(basin)
    curves = np.stack([_at(ages, "sea_level", sea_level), _at(ages, "supply", supply)])
    if curves[1].min() < 0:
        raise InputError("supply cannot be negative.")
    with jax.enable_x64():
        layers = jax.jit(lambda curves: process.layers(basin, *curves))(curves)
    return section_of(basin, ages, curves, layers)


def drill(
    section: xr.Dataset,
    wells: Sequence[float],
    *,
    horizons: Sequence[float] = (),
    spacing: float | None = None,
    log_noise: float = 0.0,
    thickness_noise: float = 0.0,
    seed: int = 0,
) -> Observations:
    """Synthetic observations at the x of each of ``wells``, and the thickness between them.

    Args:
        horizons: The ages that part the units.
        spacing: That of the samples in a log, in metres. By default 1/100 of the thickest well.
        log_noise, thickness_noise: Standard deviations, in φ and in metres.
    """
    x = section["x"].to_numpy()
    ages = section["age"].to_numpy()
    random = np.random.default_rng(seed)
    if off := [place for place in wells if not x[0] <= place <= x[-1]]:
        raise InputError(f"The well at {off[0]:g} m is off the section, {x[0]:g} to {x[-1]:g} m.")
    columns = section[["elevation", "grain_size"]].interp(x=list(wells))
    surfaces, sizes = columns["elevation"].to_numpy(), columns["grain_size"].to_numpy()
    spacing = spacing or np.ptp(surfaces, axis=0).max() / 100
    ends = np.unique(np.clip([ages[0], ages[-1], *horizons], ages[-1], ages[0]))

    def noisy(thickness: np.ndarray) -> np.ndarray:
        return np.maximum(thickness + random.normal(0, thickness_noise, thickness.shape), 0)

    rows, logs, units = [], [], []
    for number, place in enumerate(wells):
        name, own = f"W{number + 1}", surfaces[:, number]
        thickness = noisy(-np.diff(np.interp(-ends, -ages, own)))
        rows.append((name, place, 0.0, total := thickness.sum()))
        bounds = {"top_age": ends[:-1], "base_age": ends[1:], "thickness": thickness}
        units.append(pd.DataFrame({"well": name} | bounds))
        edges = np.linspace(0, 1, int(total / spacing) + 1)
        with jax.enable_x64():
            means = slice_means(own[:, None], sizes[:, [number]], edges[None, :-1], edges[None, 1:])
        size = np.asarray(means)[0] * 2 ** random.normal(0, log_noise, len(edges) - 1)
        depth = total * (1 - (edges[1:] + edges[:-1]) / 2)
        logs.append(pd.DataFrame({"well": name, "depth": depth, "grain_size": size})[::-1])
    between = section["thickness"].sum("layer").sel(x=slice(min(wells), max(wells)))
    return Observations(
        pd.DataFrame(rows, columns=["well", "x", "top", "base"]),
        pd.concat(logs, ignore_index=True),
        pd.concat(units, ignore_index=True),
        pd.DataFrame({"x": between["x"], "thickness": noisy(between.to_numpy())}),
        time_unit=section.attrs["time_unit"],
        notes=("The data are synthetic.",),
    )
