"""Plots of an age mixture. Each draws on ``ax``, or on new axes, and returns them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes

from bayesgeo.ages.predictive import density, measurements, sample_names
from bayesgeo.ages.relabelling import Components, components
from bayesgeo.posterior.plots import BLUE, GREY, axes_or_new, legend_above
from bayesgeo.thermochron.radial import radial

MEAN_DRAWS = 250  # A mean needs fewer than a band does.
MOST_OUTLINED = 500  # More grains would make a vector figure of megabytes.


def plot_density(
    result: xr.DataTree,
    k: int | None = None,
    *,
    unit: str = "Ma",
    curve: pd.DataFrame | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The density with its 95% band over a histogram of the grains, for all k or for one.

    ``curve`` saves working it out again, if ``density`` has given it already.
    """
    ax, (age, error, *_) = axes_or_new(ax, result), measurements(result)
    only_measured = result.attrs["family"] == "zero-width"
    curve = density(result, k, measured=only_measured) if curve is None else curve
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
        mean = density(result, k, measured=True, num_draws=MEAN_DRAWS)["mean"]
        ax.plot(mean, "k--", linewidth=0.8, label=blurred)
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
    ax, (age, *_) = axes_or_new(ax, result), measurements(result)
    order, edges = age.argsort(kind="stable"), np.arange(len(age) + 1) - 0.5
    tops = found.memberships.to_numpy()[order].cumsum(1).T
    palette = colormaps["tab10" if found.k <= 10 else "tab20"]
    for index, (top, centre) in enumerate(zip(tops, found.table["age"], strict=True)):
        bottom = tops[index - 1] if index else 0
        label = f"{index + 1}: {centre:.4g} {unit}"
        colour = palette(index % palette.N)
        patch = ax.stairs(top, edges, baseline=bottom, fill=True, color=colour, label=label)
        patch.set_rasterized(len(age) > MOST_OUTLINED)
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


def plot_stack(
    samples: Mapping[str, xr.DataTree | pd.DataFrame] | xr.DataTree,
    *,
    unit: str = "Ma",
    ax: Axes | None = None,
) -> Axes:
    """The densities of many samples, one under another, each with its band and scaled to its peak.

    ``samples`` has a result or a table from ``density`` by each name, or is that of ``fit_shared``.
    """

    def curve(own: xr.DataTree | pd.DataFrame, sample: str | None = None) -> pd.DataFrame:
        if isinstance(own, pd.DataFrame):
            return own
        return density(own, measured=own.attrs["family"] == "zero-width", sample=sample)

    if isinstance(samples, xr.DataTree):
        converged = samples.attrs["converged"]
        curves = {n: curve(samples, n) for n in sample_names(samples)}
    else:
        converged, curves = True, {}
        for name, own in samples.items():
            curves[name if own.attrs.get("converged", 1) else f"{name} (not converged)"] = curve(
                own
            )
    if not curves:
        raise ValueError("Give results by their names, or a result of fit_shared.")
    height = stack_height(len(curves))
    ax = axes_or_new(ax, xr.Dataset(attrs={"converged": converged}), height)
    for row, table in enumerate(curves.values()):
        scaled = 0.9 * table / table["mean"].max()
        low, mean, high = (row - scaled[name].clip(upper=1) for name in ("low", "mean", "high"))
        ax.fill_between(table.index, low, high, color=BLUE, alpha=0.25, linewidth=0)
        ax.plot(mean, color=BLUE, linewidth=0.9)
        ax.axhline(row, color=GREY, linewidth=0.5, zorder=0)
    names = [str(name) for name in curves]
    ax.set_yticks(np.arange(len(curves)) - 0.4, names, parse_math=False, fontsize="small")
    ax.tick_params(left=False)
    ax.margins(x=0)
    ax.set(ylim=(len(curves) - 1, -1), xlabel=f"Age ({unit})")
    return ax


def stack_height(count: int) -> float:
    """In inches."""
    return max(3.4, 0.4 * count)


def plot_peaks(
    result: xr.DataTree, ages: Mapping[str, float], *, unit: str = "Ma", ax: Axes | None = None
) -> Axes:
    """Galbraith's radial plot of the grains, with a line to each of some named ``ages``."""
    ax, (age, error, *_) = axes_or_new(ax, result), measurements(result)
    _, arc = radial(ax, np.log(age), age / error, np.log, np.exp, unit)
    for index, (label, own) in enumerate(ages.items()):
        ax.plot(*np.transpose([(0, 0), arc(np.log(own))]), color=f"C{index + 1}", label=label)
    ax.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False, fontsize="small")
    return ax


def plot_proportions(
    result: xr.DataTree,
    k: int | Components | None = None,
    *,
    unit: str = "Ma",
    ax: Axes | None = None,
) -> Axes:
    """From ``fit_shared``: each sample's median share of each component, in percent."""
    found = k if isinstance(k, Components) else components(result, k)
    if found.proportions is None:
        raise ValueError("Only a result of fit_shared has proportions by sample.")
    names = sample_names(result)
    shares = 100 * found.proportions["proportion"].to_numpy().reshape(len(names), found.k)
    ax = axes_or_new(ax, result, stack_height(len(names)))
    places = np.arange(found.k + 1) - 0.5, np.arange(len(names) + 1) - 0.5
    ax.pcolormesh(*places, shares, cmap="Blues", vmin=0, vmax=1.5 * shares.max())
    ax.invert_yaxis()
    for (row, column), share in np.ndenumerate(shares):
        ax.text(column, row, f"{share:.0f}", ha="center", va="center", fontsize="small")
    ax.set_yticks(range(len(names)), names, parse_math=False, fontsize="small")
    ages = [f"{age:.4g}" for age in found.table["age"]]
    ax.set_xticks(range(found.k), ages, rotation=90 * (found.k > 12), fontsize="small")
    ax.set_xlabel(f"Each component's mean age ({unit}), and its share of a sample (%)")
    return ax
