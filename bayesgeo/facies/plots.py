"""Plots of realizations. Each draws on ``ax``, or on new axes, and returns them.

On a grid with layers, they show the middle one, or the section that ``x=``, ``y=`` or ``z=`` names.
"""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from bayesgeo.facies.summaries import grid_of, maps, realizations
from bayesgeo.posterior.plots import BLUE, axes_or_new, legend_above
from bayesgeo.tables.table import InputError

COLOURS = "#56707f", "#f0d264", "#b5542f", "#7fb7d9", "#3f9b6e", "#cc79a7", "#222222", "#e6e6e6"
# A section longer than this many times its height is stretched to fit.
WIDEST = 6


def _colours(result: xr.DataTree) -> list[Any]:
    count = len(result.attrs["codes"])
    return list(
        COLOURS[:count] if count <= len(COLOURS) else colormaps["turbo"](np.linspace(0, 1, count))
    )


def _cut(result: xr.DataTree, at: dict[str, float]) -> xr.DataTree:
    """Only the section that is shown, so that maps of a large grid are not worked out whole."""
    draws = result["posterior"].to_dataset()
    if "z" in draws.dims and not at:
        thinnest = min("zyx", key=lambda name: draws.sizes[name] > 1)
        at = {thinnest: draws[thinnest][draws.sizes[thinnest] // 2].item()}
    grid = grid_of(result)
    for name, place in at.items():
        centres, side = grid.coordinates.get(name, np.array([np.nan])), grid.cell["xyz".find(name)]
        if len(at) > 1 or "z" not in draws.dims or not np.abs(centres - place).min() <= side / 2:
            raise InputError(
                f"Name one section within a grid that has layers, not {name} = {place}."
            )
    cut = result.copy()
    cut["posterior"] = draws.sel(at, method="nearest")
    return cut


def _show(ax: Axes, cut: xr.DataTree, values: xr.DataArray, label: str, **style: Any) -> Any:
    (up, along), half = map(str, values.dims), dict(zip("xyz", grid_of(cut).cell / 2, strict=True))
    ends = [
        values[name][end].item() + side * half[name]
        for name in (along, up)
        for end, side in [(0, -1), (-1, 1)]
    ]
    aspect: Any = (
        "auto" if ends[1] - ends[0] > WIDEST * (ends[3] - ends[2]) or up == "z" else "equal"
    )
    image = ax.imshow(
        values, origin="lower", extent=tuple(ends), aspect=aspect, interpolation="none", **style
    )
    data, across = cut["observed_data"].to_dataset().to_dataframe(), ""
    for name in {"x", "y", "z"} & set(cut["posterior"].coords) - {up, along}:
        place = cut["posterior"][name].item()
        data, across = data[data[name] == place], f" at {name} = {place:g}"
    colours = np.array(_colours(cut))[pd.Index(cut.attrs["codes"]).get_indexer(data["facies"])]
    ax.scatter(data[along], data[up], 9, colours, edgecolors="black", linewidths=0.4)
    ax.set(xlabel=along + across, ylabel=up, xlim=ends[:2], ylim=ends[2:])
    return ax.figure.colorbar(image, ax=ax, label=label, pad=0.02)


def _show_facies(ax: Axes | None, cut: xr.DataTree, facies: xr.DataArray) -> Axes:
    ax, codes = axes_or_new(ax, cut), list(cut.attrs["codes"])
    numbers = facies.copy(
        data=pd.Index(codes).get_indexer(facies.to_numpy().ravel()).reshape(facies.shape)
    )
    style = {"cmap": ListedColormap(_colours(cut)), "vmin": -0.5, "vmax": len(codes) - 0.5}
    _show(ax, cut, numbers.where(numbers >= 0), "Facies", **style).set_ticks(
        range(len(codes)), labels=codes
    )
    return ax


def plot_realization(
    result: xr.DataTree, draw: int = 0, name: str = "facies", *, ax: Axes | None = None, **at: float
) -> Axes:
    """The facies of one realization, or one of its properties, with the hard data."""
    cut = _cut(result, at)
    values = realizations(cut)[name].isel(draw=draw)
    if name == "facies":
        return _show_facies(ax, cut, values)
    _show(ax := axes_or_new(ax, result), cut, values, name)
    return ax


def plot_most_likely(result: xr.DataTree, *, ax: Axes | None = None, **at: float) -> Axes:
    """The commonest facies of each cell, in a slice such as ``z=4.5``."""
    return _show_facies(ax, cut := _cut(result, at), maps(cut)["most_likely"])


def plot_probability(
    result: xr.DataTree, code: int, *, ax: Axes | None = None, **at: float
) -> Axes:
    """The probability of one facies in each cell, in a slice such as ``z=4.5``."""
    ax, cut = axes_or_new(ax, result), _cut(result, at)
    chances = maps(cut)["probability"].sel(code=code)
    _show(ax, cut, chances, f"Probability of facies {code}", cmap="Blues", vmin=0, vmax=1)
    return ax


def plot_entropy(result: xr.DataTree, *, ax: Axes | None = None, **at: float) -> Axes:
    """How uncertain each cell's facies is, in a slice such as ``z=4.5``."""
    ax, cut, most = axes_or_new(ax, result), _cut(result, at), np.log2(len(result.attrs["codes"]))
    _show(ax, cut, maps(cut)["entropy"], "Entropy (bits)", cmap="magma_r", vmin=0, vmax=most)
    return ax


def plot_variograms(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Each facies's mean indicator variogram along each axis, with its target dashed."""
    ax, curves = axes_or_new(ax, result), result["variograms"].to_dataset()
    names = [name for name in "xyz" if name in curves]
    ax.set_axis_off()
    for number, name in enumerate(names):
        panel = ax.inset_axes((number / len(names), 0, 0.9 / len(names), 1))
        lags = curves[f"lag_{name}"]
        for index, (code, colour) in enumerate(
            zip(result.attrs["codes"], _colours(result), strict=True)
        ):
            panel.plot(lags, curves[name].mean("draw")[index], color=colour, label=f"Facies {code}")
            panel.plot(lags, curves[f"{name}_target"][index], "--", color="black", linewidth=0.7)
        panel.set(xlabel=f"Lag along {name}", xlim=(0, None), ylim=(0, 1.4))
        panel.set(ylabel="Variogram / sill") if number == 0 else panel.set_yticklabels([])
    legend_above(panel)
    return ax


def plot_history(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """The mean statistics by sweep, with their targets dashed. Lines part the multiple grids."""
    ax, table = axes_or_new(ax, result), result["history"].to_dataset().to_dataframe()
    targets = result["diagnostics"]["target"].to_series()
    if "level" in table:
        for sweep in table.index[table.pop("level").diff() < 0]:
            ax.axvline(sweep - 0.5, color="0.85", linewidth=0.8)
    for name, colour in zip(table, [*_colours(result), BLUE], strict=False):
        ax.plot(table[name], color=colour, label=name)
        if name in targets:
            ax.axhline(targets[name], color=colour, linestyle="--", linewidth=0.7)
    ax.set(xlabel="Sweep", ylim=(0, None))
    legend_above(ax)
    return ax
