"""Plots of a borehole's result. Each draws on ``ax``, or on new axes, and returns them."""

import xarray as xr
from matplotlib.axes import Axes

from bayesgeo.posterior.bands import Known
from bayesgeo.posterior.densities import plot_band
from bayesgeo.posterior.plots import axes_or_new, legend_above

MOST_NAMED = 8


def plot_history(
    result: xr.DataTree, *, known: Known | None = None, ax: Axes | None = None
) -> Axes:
    """The density of the surface's anomaly. ``known`` lists the (year, K) of another history."""
    ax = plot_band(result, "anomaly", "Departure from the baseline (K)", known, ax)
    ax.set_xlabel("Year")
    return ax


def plot_logs(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Each log less its mean steady profile, with the 95% band of its prediction."""
    ax, rows = axes_or_new(ax, result), result["observed_data"].to_dataset().to_dataframe()
    for number, (name, own) in enumerate(rows.groupby("log", sort=False)):
        colour, label = f"C{number % 10}", " " + str(name).replace("$", r"\$")
        ax.fill_betweenx(own["depth"], own["low"], own["high"], color=colour, alpha=0.3, lw=0)
        ax.plot(
            own["temperature"] - own["steady"], own["depth"], ".", color=colour, ms=3, label=label
        )
    ax.axvline(0, color="0.7", lw=0.8, zorder=0)
    ax.set(xlabel="Departure from the steady profile (K)", ylabel="Depth (m)")
    ax.set_ylim(1.03 * rows["depth"].max(), 0)
    if rows["log"].nunique() <= MOST_NAMED:
        legend_above(ax)
    return ax
