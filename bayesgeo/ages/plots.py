"""Plots of an age mixture. Each draws on ``ax``, or on new axes, and returns them."""

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes

from bayesgeo.ages.predictive import density, measurements
from bayesgeo.ages.relabelling import Components, components
from bayesgeo.posterior.plots import BLUE, GREY, axes_or_new, legend_above


def plot_density(
    result: xr.DataTree, k: int | None = None, *, unit: str = "Ma", ax: Axes | None = None
) -> Axes:
    """The density with its 95% band over a histogram of the grains, for all k or for one."""
    ax, (age, error) = axes_or_new(ax, result), measurements(result)
    only_measured = result.attrs["family"] == "zero-width"
    curve = density(result, k, measured=only_measured)
    low, high = curve.index[[0, -1]]
    # Bins finer than the errors would show only noise and rounding.
    width = max((high - low) / np.clip(6 * np.sqrt(len(age)), 15, 150), np.median(error))
    edges = np.arange(low, high + width, width)
    heights = np.histogram(age, edges, density=True)[0]
    ax.stairs(heights, edges, fill=True, color=GREY, label=f"{len(age):,} grains")
    ax.fill_between(
        curve.index,
        curve["low"],
        curve["high"],
        color=BLUE,
        alpha=0.25,
        linewidth=0,
        label="95% credible band",
    )
    given = "" if k is None else f" given k = {k}"
    blurred = "Blurred by the errors"
    ax.plot(curve["mean"], color=BLUE, label=blurred if only_measured else "True ages")
    if error.any() and not only_measured:
        ax.plot(density(result, k, measured=True)["mean"], "k--", linewidth=0.8, label=blurred)
    ax.plot(age, np.zeros_like(age), "k|", markersize=5, alpha=0.5, clip_on=False, zorder=3)
    ax.set(xlabel=f"Age ({unit})", ylabel=f"Density{given} (per {unit})")
    ax.set(xlim=(low, high), ylim=(0, None))
    legend_above(ax)
    return ax


def plot_memberships(
    result: xr.DataTree,
    k: int | Components | None = None,
    *,
    unit: str = "Ma",
    ax: Axes | None = None,
) -> Axes:
    """Each grain's probability of belonging to each component, from the youngest grain on.

    ``k`` is a number of components, or what ``components`` returned for one.
    """
    found = k if isinstance(k, Components) else components(result, k)
    ax, (age, _) = axes_or_new(ax, result), measurements(result)
    order, edges = age.argsort(kind="stable"), np.arange(len(age) + 1) - 0.5
    tops = found.memberships.to_numpy()[order].cumsum(1).T
    palette = colormaps["tab10" if found.k <= 10 else "tab20"]
    for index, (top, centre) in enumerate(zip(tops, found.table["age"], strict=True)):
        bottom = tops[index - 1] if index else 0
        label = f"{index + 1}: {centre:.4g} {unit}"
        ax.stairs(
            top, edges, baseline=bottom, fill=True, color=palette(index % palette.N), label=label
        )
    ticks = np.unique(np.linspace(0, len(age) - 1, 9).round().astype(int))
    ax.set_xticks(ticks, [f"{value:.4g}" for value in age[order][ticks]])
    ax.set(xlabel=f"Grains in order of age ({unit})", ylabel="Membership probability")
    ax.set(xlim=edges[[0, -1]], ylim=(0, 1))
    columns = 1 + (found.k - 1) // 12
    ax.legend(
        title="Component",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        ncols=columns,
        fontsize="small",
    )
    return ax
