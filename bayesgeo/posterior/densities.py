"""Plots of posterior densities. Each draws on ``ax``, or on new axes, and returns them."""

import json
import math
import re
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Float
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from bayesgeo.posterior.bands import Known, band, in_order
from bayesgeo.posterior.diagnostics import PROBABILITY, interval
from bayesgeo.posterior.draws import flat, variable
from bayesgeo.posterior.plots import BLUE, GREY, RED, axes_or_new, legend_above
from bayesgeo.posterior.summaries import replicates

BINS, LEVELS, MOST_DRAWS = 60, 200, 100_000
SHADES = colormaps["magma_r"].with_extremes(bad=(0, 0, 0, 0))
MEAN_COLOUR = "#00b4e6"  # It stands out from every shade.
KNOWN_COLOUR = "#00c853"


def _numbers(result: xr.DataTree, name: str, group: str | None = None) -> np.ndarray:
    """The draws of ``"sigma"``, of an element such as ``"line[0]"``, or of every active slot."""
    element = re.fullmatch(r"(.+)(\[[-\d, ]+\])", name)
    site, index = (element[1], json.loads(element[2])) if element else (name, [])
    if group and (group not in result or site not in result[group]):
        return np.empty(0)
    values = result[group][site] if group else variable(result, site)
    draws = flat(values)[:, *index]
    draws = draws[:: math.ceil(len(draws) / MOST_DRAWS) or 1]
    return draws.astype(int) if draws.dtype == bool else draws


def _edges(values: np.ndarray, bins: int, *wider: np.ndarray) -> np.ndarray:
    """Bins over all but the far tails: one for each whole number, if the values are whole."""
    low, high = np.quantile(values, [0.0005, 0.9995])
    for prior in wider:  # Its tails may be too long to show.
        ends = np.quantile(prior, [0.03, 0.97])
        low = min(low, max(ends[0] - np.ptp(ends) / 10, prior.min()))
        high = max(high, min(ends[1] + np.ptp(ends) / 10, prior.max()))
    if high - low < 200 and np.array_equal(values[:10_000], values[:10_000].round()):
        return np.arange(np.floor(low) - 0.5, np.ceil(high) + 1)
    return np.histogram_bin_edges(values[:1], bins, (low, high))


def _histogram(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.histogram(values, edges)[0] / (values.size * np.diff(edges))


def _finite(values: np.ndarray, name: str) -> np.ndarray:
    if not (finite := values[np.isfinite(values)]).size:
        raise ValueError(f"{name!r} has no value in any draw.")
    return finite


def plot_marginal(
    result: xr.DataTree, name: str, *, probability: float = PROBABILITY, ax: Axes | None = None
) -> Axes:
    """A marginal posterior and its credible interval, over the prior if ``simulate`` added it.

    ``name`` may pick an element, as in ``"line[0]"``. Otherwise all elements in use are pooled.
    """
    values, prior = _finite(_numbers(result, name), name), _numbers(result, name, "prior")
    ax, prior, edges = axes_or_new(ax, result), prior[np.isfinite(prior)], _edges(values, BINS)
    if prior.size:
        wide = _edges(values, BINS // 2, prior)
        ax.stairs(_histogram(prior, wide), wide, fill=True, color=GREY, label="Prior")
    heights = _histogram(values, edges)
    # An outline keeps a posterior in sight however much narrower than its prior it is.
    ax.stairs(heights, edges, fill=True, fc=(BLUE, 0.6), ec=BLUE, lw=0.8, label="Posterior")
    ends = np.quantile(values, interval(probability))
    label = f"{100 * probability:g}% credible interval"
    ax.plot(ends, [0, 0], "|-", color="k", lw=2.5, ms=9, clip_on=False, zorder=5, label=label)
    if values.dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel(name, parse_math=False)
    ax.set_ylabel("Probability density")
    legend_above(ax)
    return ax


def _shade(ax: Axes, x: np.ndarray, y: np.ndarray, density: np.ndarray, **options: Any) -> None:
    """Draw ``density[y, x]`` between these edges, with its scale."""
    image = ax.pcolormesh(
        x, y, np.ma.masked_equal(density, 0), cmap=SHADES, rasterized=True, norm=options.pop("norm")
    )
    scale = ax.inset_axes((1.015, 0, 0.018, 1))
    ax.figure.colorbar(image, cax=scale, label="Posterior density", **options)


def plot_joint(result: xr.DataTree, x: str, y: str, *, ax: Axes | None = None) -> Axes:
    """The joint posterior of two quantities, named as for ``plot_marginal``.

    Two sites of one plate give a pair for each active slot.
    """
    first, second = _numbers(result, x), _numbers(result, y)
    if first.shape != second.shape and min(first.ndim, second.ndim) > 1:
        raise ValueError(f"{x!r} and {y!r} differ in shape. Pick an element, as in '{x}[0]'.")
    first, second = np.broadcast_arrays(first.T, second.T)
    both = np.isfinite(first) & np.isfinite(second)
    first, second = _finite(first[both], x), second[both]
    edges = _edges(first, BINS), _edges(second, BINS)
    area = np.ptp(edges[0][:2]) * np.ptp(edges[1][:2])
    density = np.histogram2d(first, second, edges)[0].T / (first.size * area)
    ax = axes_or_new(ax, result)
    _shade(ax, *edges, density, norm=PowerNorm(1, 0))
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    return ax


def draw_curves(
    ax: Axes,
    x: Float[np.ndarray, " point"],
    curves: Float[np.ndarray, "draw point"],
    table: Any,
    levels: Float[np.ndarray, " edge"],
    probability: float = PROBABILITY,
) -> None:
    """The density of curves at each ``x``, with the ``mean``, ``low`` and ``high`` of ``table``."""
    density = np.array([_histogram(column, levels) for column in curves.T]).T
    # The root keeps the wide, faint parts in sight beside the sharp ones.
    norm = PowerNorm(0.5, 0, np.quantile(density.max(0), 0.9) or None)
    _shade(
        ax, np.hstack([x[0], (x[1:] + x[:-1]) / 2, x[-1]]), levels, density, norm=norm, extend="max"
    )
    ax.plot(x, table["mean"], color=MEAN_COLOUR, linewidth=1.2, zorder=4, label="Mean")
    lines = ax.plot(x, table["low"], "k--", x, table["high"], "k--", linewidth=0.6, zorder=3)
    lines[0].set_label(f"{100 * probability:g}% credible band")
    ax.set_ylim(levels[0], levels[-1])


def plot_band(
    result: xr.DataTree, name: str, label: str, known: Known | None = None, ax: Axes | None = None
) -> Axes:
    """The density of a stored curve, with its mean, its band, and any ``known`` (x, value)."""
    ax, table, curves = axes_or_new(ax, result), band(result, name), flat(variable(result, name))
    low, high = np.quantile(curves, [0.01, 0.99], axis=0)
    edges = np.histogram_bin_edges([], LEVELS, (low.min(), high.max()))
    draw_curves(ax, table.index.to_numpy(), curves, table, edges)
    if known is not None:
        ax.plot(*in_order(known), color=KNOWN_COLOUR, lw=1.2, zorder=5, label="Known")
    ax.set(xlim=table.index[[0, -1]], ylabel=label)
    legend_above(ax)
    return ax


def _positions(x: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    at = np.arange(shape[0] if shape else 0) if x is None else np.asarray(x, float)
    if at.ndim != 1 or at.shape != shape:
        raise ValueError(
            f"Give one x for each value of a curve; got shapes {at.shape} and {shape}."
        )
    return at


def plot_prediction(
    prediction: xr.Dataset, x: ArrayLike | None = None, *, ax: Axes | None = None
) -> Axes:
    """The density of a curve from ``bg.predict``, with its mean and credible band."""
    at = _positions(x, prediction["mean"].shape)
    order = at.argsort()
    ax, curve = axes_or_new(ax, prediction), prediction.isel(axis_0=order)
    low, high = float(curve["low"].min()), float(curve["high"].max())
    margin = 0.15 * (high - low)
    levels = np.histogram_bin_edges([], LEVELS, (low - margin, high + margin))
    draw_curves(ax, at[order], curve["draws"].to_numpy(), curve, levels, curve.attrs["probability"])
    legend_above(ax)
    return ax


def plot_predictive_check(
    result: xr.DataTree,
    name: str | None = None,
    x: ArrayLike | None = None,
    *,
    probability: float = PROBABILITY,
    ax: Axes | None = None,
) -> Axes:
    """The data, over the interval of their replicates from ``bg.simulate``."""
    name, observed, copies = replicates(result, name)
    at = _positions(x, observed.shape)
    ax, order = axes_or_new(ax, result), at.argsort()
    at, observed = at[order], observed[order]
    median, low, high = np.quantile(copies, [0.5, *interval(probability)], axis=0)[:, order]
    label = f"{100 * probability:g}% predictive interval"
    ax.fill_between(at, low, high, color=BLUE, alpha=0.25, lw=0, label=label)
    ax.plot(at, median, color=BLUE, linewidth=1, label="Median")
    outside = (observed < low) | (high < observed)
    ax.plot(at[~outside], observed[~outside], "k.", ms=3, label="Data")
    label = f"Outside ({outside.sum()} of {np.isfinite(observed).sum()})"
    ax.plot(at[outside], observed[outside], "x", color=RED, ms=4, label=label)
    ax.set_xlabel("Datum" if x is None else "x")
    ax.set_ylabel(name, parse_math=False)
    legend_above(ax)
    return ax
