"""Plots of regions. Each draws on ``ax``, or on new axes, and returns them."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from bayesgeo.partitions import summaries
from bayesgeo.partitions.grids import boundaries
from bayesgeo.posterior.draws import flat, thinned
from bayesgeo.posterior.plots import axes_or_new, legend_above
from bayesgeo.thermochron.plots import plot_history

CLOUD_DRAWS, MOST_NAMED = 600, 40
MARKERS = "os^DvP<>"


def _colour(number: int) -> tuple[float, ...]:
    return colormaps["tab10"]((number - 1) % 10)


def plot_boundaries(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """The map of boundary probability, with the samples marked by their region."""
    ax, table = axes_or_new(ax, result), summaries.groups(result)
    probability = boundaries(result)["boundary_probability"]
    y, x = (probability[name].to_numpy() for name in probability.dims)
    # Projected coordinates are drawn in km, if they are in m.
    unit = probability[probability.dims[0]].attrs["units"]
    degrees, scale = "lat" in probability.dims, 1e-3 if unit == "m" else 1
    # The root keeps wide, faint boundaries in sight beside sharp ones.
    norm = PowerNorm(0.5, 0, float(probability.max()) or 1)
    image = ax.pcolormesh(
        scale * x, scale * y, probability, cmap="Greys", norm=norm, rasterized=True
    )
    bar = ax.inset_axes((1.03, 0, 0.04, 1))
    ax.figure.colorbar(image, cax=bar, label="Probability of a boundary in a cell")
    for number, own in table.groupby("region"):
        marker = MARKERS[(number - 1) % len(MARKERS)]
        style: dict[str, Any] = {
            "color": _colour(number),
            "marker": marker,
            "label": f"Region {number}",
        }
        ax.scatter(scale * own["x"], scale * own["y"], 24, ec="w", lw=0.5, **style)
    ax.set_aspect(1 / np.cos(np.radians(y.mean())) if degrees else 1)
    names = [f"{name} (km)" if scale < 1 else name for name in "xy"]
    names = ["Longitude (°)", "Latitude (°)"] if degrees else names
    ax.set(xlabel=names[0], ylabel=names[1])
    ax.ticklabel_format(useOffset=False, style="plain")
    ax.locator_params(axis="x", nbins=3)  # A narrow map has no room for more.
    ax.legend(frameon=False, loc="center right", bbox_to_anchor=(0, 0.5), borderaxespad=6)
    return ax


def plot_region(region: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """A history from ``regions`` or ``at``, with the clouds of its nodes."""
    ax, kept = plot_history(region, ax=ax), thinned(region, 1, CLOUD_DRAWS)
    time, temperature = (flat(kept[name])[:, 0] for name in ("node_time", "node_temperature"))
    inner = (time > 0) & (time < region.attrs["start"])
    ax.scatter(time[inner], temperature[inner], 1.5, "k", alpha=0.4, lw=0, zorder=3, label="Nodes")
    legend_above(ax)
    return ax


def plot_gradients(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """The palaeogeothermal gradient of each region."""
    ax = axes_or_new(ax, result)
    draws = {n: flat(own["posterior"]["gradient"]) for n, own in summaries.regions(result).items()}
    edges = np.histogram_bin_edges(np.hstack(list(draws.values())), 50)
    for number, values in draws.items():
        style: dict[str, Any] = {
            "fc": (_colour(number), 0.25),
            "ec": _colour(number),
            "label": f"Region {number}",
        }
        ax.stairs(np.histogram(values, edges, density=True)[0], edges, fill=True, lw=1, **style)
    ax.set(xlabel="Palaeogeothermal gradient (°C/km)", ylabel="Density")
    legend_above(ax)
    return ax


def plot_together(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """The probability that each two samples share a region, with the samples in order of region."""
    ax = axes_or_new(ax, result)
    order = summaries.groups(result)["region"].sort_values(kind="stable")
    shared = summaries.together(result).loc[order.index, order.index]
    image = ax.imshow(shared, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="Probability")
    if len(order) <= MOST_NAMED:
        style: dict[str, Any] = {"fontsize": min(8, 170 / len(order)), "parse_math": False}
        ax.set_xticks(range(len(order)), order.index, rotation=90, **style)
        ax.set_yticks(range(len(order)), order.index, **style)
    else:
        ax.set(xlabel="Samples, by region", ylabel="Samples, by region")
    return ax
