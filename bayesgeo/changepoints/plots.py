"""Plots of a change-point model. Each draws on ``ax``, or on new axes, and returns them."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from bayesgeo.changepoints import summaries
from bayesgeo.posterior.densities import draw_curves
from bayesgeo.posterior.plots import BLUE, RED, axes_or_new, legend_above

LEVELS = 250
# More points than this are drawn as pixels, to keep a vector figure small.
MOST_MARKERS = 2000


def _position_axis(ax: Axes, result: xr.DataTree) -> None:
    names = result["constant_data"]["x"].attrs
    ax.set_xlabel(names.get("long_name", "x"), parse_math=False)
    ax.set_xlim(*result.attrs["extent"])
    if names.get("dates"):
        locator = AutoDateLocator()
        ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        ax.ticklabel_format(axis="x", useOffset=False)


def plot_curve(result: xr.DataTree, name: str | int = 0, *, ax: Axes | None = None) -> Axes:
    """The posterior density of a curve, with its data, mean and 95% band, over all k."""
    ax, index = axes_or_new(ax, result), summaries.curve_index(result, name)
    x = result["constant_data"]["x"].to_numpy()
    y = result["observed_data"]["y"].to_numpy()[:, index]
    band = summaries.curve(result, index)
    margin = 0.08 * (np.nanmax(y) - np.nanmin(y))
    levels = np.linspace(np.nanmin(y) - margin, np.nanmax(y) + margin, LEVELS + 1)

    values = summaries.segments(result, index).at(band.index.to_numpy())
    draw_curves(ax, band.index.to_numpy(), values, band, levels)
    many = len(x) > MOST_MARKERS
    size, grey = np.clip(130 / np.sqrt(len(x)), 1, 4), "0.6" if many else "0.35"
    ax.plot(x, y, ".", color=grey, ms=size, mew=0, rasterized=many, zorder=2, label="Data")
    ax.set_ylabel(summaries.curve_names(result)[index], parse_math=False)
    _position_axis(ax, result)
    legend_above(ax)
    return ax


def plot_change_probability(
    result: xr.DataTree, cells: int | None = None, *, ax: Axes | None = None
) -> Axes:
    """The probability of a change in each of some equal cells, and the likely changes."""
    ax, table = axes_or_new(ax, result), summaries.change_probability(result, cells)
    edges = np.append(table["low"], table["high"].iloc[-1])
    unit = " d" if result["constant_data"]["x"].attrs.get("dates") else ""
    label = f"In each cell of width {edges[1] - edges[0]:.3g}{unit}"
    ax.stairs(table["probability"], edges, fill=True, color=BLUE, label=label)
    if len(likely := summaries.changes(result)):
        ax.errorbar(
            likely["x"],
            likely["probability"],
            xerr=[likely["x"] - likely["x_low"], likely["x_high"] - likely["x"]],
            fmt="o",
            color=RED,
            markersize=3,
            linewidth=0.8,
            label="Likely change, with its 95% interval",
        )
    ax.set(ylabel="Probability of a change", ylim=(0, 1.04))
    _position_axis(ax, result)
    legend_above(ax)
    return ax
