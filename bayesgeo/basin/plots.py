"""Plots of a well's result. Each draws on ``ax``, or on new axes, and returns them."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from bayesgeo.basin.summaries import fit_table
from bayesgeo.posterior.bands import Known
from bayesgeo.posterior.densities import plot_band
from bayesgeo.posterior.diagnostics import interval
from bayesgeo.posterior.draws import flat
from bayesgeo.posterior.plots import BLUE, RED, axes_or_new, legend_above

ISOTHERMS = 20.0  # °C apart


def plot_heat_flow(
    result: xr.DataTree, *, known: Known | None = None, ax: Axes | None = None
) -> Axes:
    """The density of basal heat flow. ``known`` lists the (age, mW/m²) of another history."""
    ax = plot_band(result, "heat_flow", "Basal heat flow (mW/m²)", known, ax)
    ax.set_xlabel("Age (Ma)")
    return ax


def plot_burial(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """The base of each unit through time, at the mean eroded thickness, with the mean isotherms."""
    ax, burial = axes_or_new(ax, result), result["burial"].to_dataset()
    ages, depths = (own.to_numpy() for own in xr.broadcast(burial["age"], burial["buried"]))
    temperature = burial["temperature"].to_numpy()
    steps = ISOTHERMS * np.arange(
        temperature.min() // ISOTHERMS, temperature.max() // ISOTHERMS + 2
    )
    filled = ax.contourf(ages, depths, temperature, steps, cmap="YlOrRd")
    ax.figure.colorbar(filled, ax=ax, label="Temperature (°C)", pad=0.02)
    ax.plot(burial["age"], depths[:, burial["boundary"]], color="black", linewidth=0.35)
    ax.set(
        xlim=(ages.max(), 0), ylim=(1.03 * depths.max(), 0), xlabel="Age (Ma)", ylabel="Depth (m)"
    )
    return ax


def _profile(result: xr.DataTree, kind: str, label: str, ax: Axes | None) -> Axes:
    ax, profile, rows = axes_or_new(ax, result), result["profile"], fit_table(result)
    low, high = (profile[f"{kind}_{end}"] for end in ("low", "high"))
    ax.fill_betweenx(profile["depth"], low, high, color=BLUE, alpha=0.3, lw=0, label="95% band")
    ax.plot(profile[f"{kind}_median"], profile["depth"], color=BLUE, label="Median")
    for raw, own in rows[rows.index == kind].groupby("raw"):
        style = (
            {"color": RED, "label": "Raw bottom-hole"}
            if raw
            else {"color": "k", "label": "Measured"}
        )
        ax.errorbar(own["value"], own["depth"], None, own["error"].fillna(0), ".", lw=0.6, **style)  # type: ignore[arg-type]
    ax.set(xlabel=label, ylabel="Depth (m)", ylim=(1.03 * float(profile["depth"].max()), 0))
    legend_above(ax)
    return ax


def plot_reflectance(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Predicted and measured reflectance down the well, with the stated errors."""
    ax = _profile(result, "reflectance", "Vitrinite reflectance (%Ro)", ax)
    ax.set_xscale("log")
    ax.xaxis.set(
        major_locator=LogLocator(subs=(1, 1.5, 2, 3, 5, 7)),
        major_formatter=ScalarFormatter(),
        minor_formatter=NullFormatter(),
    )
    return ax


def plot_temperature(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Today's predicted and measured temperature down the well, with the stated errors."""
    return _profile(result, "temperature", "Temperature (°C)", ax)


def plot_maturation(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Each horizon's reflectance through time, with its 95% band and the oil window."""
    ax, posterior = axes_or_new(ax, result), result["posterior"]
    ages = posterior["step"]
    bands = np.quantile(flat(posterior["maturity"]), [0.5, *interval()], axis=0)
    for depth, (median, low, high) in zip(
        posterior["horizon"].to_numpy(), np.moveaxis(bands, -1, 0), strict=True
    ):
        [line] = ax.plot(ages, median, label=f"{depth:g} m")
        ax.fill_between(ages, low, high, color=line.get_color(), alpha=0.25, lw=0)
    ax.axhline(result.attrs["oil_window"], color="k", linestyle="--", lw=0.8, label="Oil window")
    ax.set(
        xlim=(float(ages.max()), 0), ylim=(0, None), xlabel="Age (Ma)", ylabel="Reflectance (%Ro)"
    )
    legend_above(ax)
    return ax
