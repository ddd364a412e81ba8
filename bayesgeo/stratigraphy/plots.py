"""Plots of the histories and of the fit. Each draws on ``ax``, or on new axes, and returns them."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bayesgeo.posterior.bands import Known
from bayesgeo.posterior.densities import plot_band
from bayesgeo.posterior.plots import BLUE, RED, axes_or_new, legend_above, plot_trace
from bayesgeo.stratigraphy.summaries import Name, fit_table

MOST_LOGS = 12
MARKS = {"Worst": "#999999", "Typical": "#e69f00", "Best": "black"}


def _label(result: xr.DataTree, name: Name) -> str:
    return "Sea level (m)" if name == "sea_level" else f"Supply (m²/{result.attrs['time_unit']})"


def _ages(ax: Axes, result: xr.DataTree) -> np.ndarray:
    ages = result["posterior"]["age"].to_numpy()
    ax.set(xlim=(ages[-1], ages[0]), xlabel=f"Age ({result.attrs['time_unit']})")
    return ages


def plot_history(
    result: xr.DataTree,
    name: Name = "sea_level",
    *,
    known: Known | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The posterior density of sea level or supply, its mean and its 95% interval.

    ``known`` lists the (age, value) of a history to compare it with.
    """
    ax = plot_band(result, name, _label(result, name), known, ax)
    _ages(ax, result)
    return ax


def _panel(ax: Axes, *box: float) -> Axes:
    ax.set_axis_off()
    panel = ax.inset_axes(box)  # type: ignore[arg-type]
    panel.spines[["top", "right"]].set_visible(False)
    panel.tick_params(labelsize="small")
    return panel


def plot_models(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """The log-likelihood along each chain, with the worst, a typical and the best model."""
    ax, fits = axes_or_new(ax, result), result["sample_stats"]["log_likelihood"].to_numpy()
    trace = plot_trace(result, "log_likelihood", ax=_panel(ax, 0, 0, 0.46, 1))
    trace.set_title("", loc="left")
    panels: dict[Name, Axes] = {
        "sea_level": _panel(ax, 0.58, 0.55, 0.42, 0.45),
        "supply": _panel(ax, 0.58, 0, 0.42, 0.45),
    }
    order = fits.ravel().argsort()[[0, fits.size // 2, -1]]
    for (label, colour), index in zip(MARKS.items(), order, strict=True):
        at = np.unravel_index(index, fits.shape)
        sweep = at[1] * result.attrs["thinning"]
        trace.plot(sweep, fits[at], "o", color=colour, mec="white", label=label, clip_on=False)
        for name, panel in panels.items():
            panel.plot(_ages(panel, result), result["posterior"][name].to_numpy()[at], color=colour)
            panel.set_ylabel(_label(result, name), fontsize="small")
    panels["sea_level"].set(xlabel="", xticklabels=[])
    legend_above(trace)
    return ax


def plot_logs(result: xr.DataTree, *wells: str, ax: Axes | None = None) -> Axes:
    """Observed and predicted grain size down the named wells, by default the first twelve."""
    ax, logs = axes_or_new(ax, result), fit_table(result).query("type == 'log'")
    places = result["wells"].to_dataset().to_dataframe().sort_values("x")
    logged = [name for name in places.index if name in set(logs["well"])]
    if not logged or not set(wells) <= set(logged):
        raise ValueError(f"The wells with logs are {logged}.")
    names, sizes = wells or logged[:MOST_LOGS], 1000 * 2 ** -logs[["observed", "lower", "upper"]]
    thickness = places["base"] - places["top"]
    for number, name in enumerate(names):
        panel = _panel(ax, number / len(names), 0, 0.88 / len(names), 1)
        own = logs.query("well == @name")
        height = thickness[name] * (own["low"] + own["high"]) / 2
        observed, median, *band = (
            1000 * 2 ** -own[["observed", "median", "lower", "upper"]].to_numpy().T
        )
        panel.fill_betweenx(height, *band, color=BLUE, alpha=0.3, linewidth=0)
        panel.plot(median, height, color=BLUE, linewidth=1)
        panel.plot(observed, height, ".", color="black", markersize=3)
        panel.set_title(name, fontsize="small", parse_math=False)
        panel.set(xlim=(0, 1.05 * sizes.max(axis=None)), ylim=(0, thickness[list(names)].max()))
        panel.set(ylabel="Height above the base (m)") if number == 0 else panel.set_yticklabels([])
    ax.text(0.5, -0.14, "Mean grain size (µm)", transform=ax.transAxes, ha="center")
    return ax


def plot_thickness(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Predicted against observed thickness, of the units and between the wells."""
    ax, table = axes_or_new(ax, result), fit_table(result)
    for name, label, colour in [("unit", "In wells", BLUE), ("thickness", "Between wells", RED)]:
        if len(own := table[table.index == name]):
            spread = np.abs(own[["lower", "upper"]].to_numpy().T - own["median"].to_numpy())
            ax.errorbar(own["observed"], own["median"], spread, fmt=".", color=colour, label=label)
    ax.axline((0, 0), slope=1, color="0.6", linewidth=0.8)
    ax.set(xlabel="Observed thickness (m)", ylabel="Predicted thickness (m)")
    legend_above(ax)
    return ax
