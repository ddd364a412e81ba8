"""Plots of histories and their fit. Each draws on ``ax``, or on new axes, and returns them."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import ScalarFormatter
from numpy.typing import ArrayLike

from bayesgeo.posterior.densities import draw_curves
from bayesgeo.posterior.plots import BLUE, GREY, RED, axes_or_new, legend_above
from bayesgeo.thermochron import summaries
from bayesgeo.thermochron.grains import age_at, clock
from bayesgeo.thermochron.radial import radial
from bayesgeo.thermochron.summaries import table

GREEN = "#009e73"
MARKERS = {
    summaries.AGE: ("o", BLUE),
    "apatite helium age": ("^", GREEN),
    "zircon helium age": ("D", RED),
}
BEST = {
    "maximum_likelihood": ("Best fit", GREEN),
    "maximum_posterior": ("Most probable", "#0033aa"),
}
LEVELS = 160


def time_axes(ax: Axes, start: float, low: float, high: float) -> None:
    """Time runs to the right, and depth downward."""
    ax.set(xlim=(start, 0), ylim=(high, low), xlabel="Time (Ma)", ylabel="Temperature (°C)")


def plot_history(result: xr.DataTree, sample: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The density of paths, the expected history with its 95% band, the best paths and boxes."""
    ax, curves = axes_or_new(ax, result), summaries.paths(result, sample=sample)
    time, temperature = summaries.nodes(result, sample)
    low, high = result.attrs["temperature"]
    low, high = min(low, np.quantile(curves, 0.001)), max(high, np.quantile(curves, 0.999))
    if len(curves) == 1:
        ax.plot(time[0], temperature[0], color=BLUE, label="History")
    else:
        band = summaries.history(result, sample=sample)
        draw_curves(ax, band.index.to_numpy(), curves, band, np.linspace(low, high, LEVELS + 1))
    for name, draw in summaries.best_draws(result).items():
        label, colour = BEST[name]
        ax.plot(time[draw], temperature[draw], color=colour, lw=0.9, zorder=4, label=label)
    top = sample in (None, result["posterior"]["sample"].to_numpy()[0])
    for young, old, cool, hot in np.reshape(result.attrs["boxes"], (-1, 4)) if top else ():
        ax.add_patch(
            Rectangle((young, cool), old - young, hot - cool, fill=False, lw=1.2, zorder=5)
        )
    time_axes(ax, result.attrs["start"], low, high)
    legend_above(ax)
    return ax


def plot_profile(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Every sample's expected history, with the 95% bands of the highest and the lowest."""
    ax, names = axes_or_new(ax, result), result["posterior"]["sample"].to_numpy().tolist()
    ends = {names[-1]: ("Lowest", RED), names[0]: ("Highest", BLUE)}
    for name in names:
        band = summaries.history(result, sample=name)
        label, colour = ends.get(name, (None, "0.5"))
        ax.plot(band["mean"], color=colour, lw=1.4 if label else 0.7, label=label)
        if label:
            ax.fill_between(band.index, band["low"], band["high"], color=colour, alpha=0.17, lw=0)
    time_axes(ax, result.attrs["start"], *ax.get_ylim())
    legend_above(ax)
    return ax


def plot_cooling(
    result: xr.DataTree,
    temperature: ArrayLike,
    sample: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """When the sample last cooled through each temperature. The area is the chance that it did."""
    ax, edges = axes_or_new(ax, result), np.linspace(0, result.attrs["start"], 121)
    for number, value in enumerate(np.ravel(temperature)):
        when = summaries.cooling_times(result, value, sample)
        colour = (BLUE, RED, GREEN, "k")[number % 4]
        density = np.histogram(when[np.isfinite(when)], edges)[0] / (len(when) * edges[1])
        ax.stairs(
            density, edges, fill=True, fc=(colour, 0.3), ec=colour, lw=1, label=f"{value:g} °C"
        )
    ax.set(xlim=(edges[-1], 0), xlabel="Time (Ma)", ylabel="Probability per Myr")
    legend_above(ax)
    return ax


def _spans(rows: pd.DataFrame) -> np.ndarray:
    return np.array([rows["predicted"] - rows["low"], rows["high"] - rows["predicted"]]).clip(0)


def plot_ages(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Predicted ages with their 95% intervals, against the observed with ±2 errors."""
    ax, rows = axes_or_new(ax, result), summaries.fit_table(result)
    rows = rows[rows["kind"].isin(MARKERS)]
    for kind, own in rows.groupby("kind"):
        marker, colour = MARKERS[kind]
        bars = _spans(own), 2 * own["error"], marker
        style = {"color": colour, "ms": 4, "elinewidth": 0.6, "label": kind.capitalize()}
        ax.errorbar(own["observed"], own["predicted"], *bars, **style)
    largest = 1.05 * max((rows["observed"] + 2 * rows["error"]).max(), rows["high"].max())
    ax.axline((0, 0), slope=1, color=GREY, lw=1, zorder=0)
    ax.set(
        xlim=(0, largest),
        ylim=(0, largest),
        xlabel="Observed age (Ma)",
        ylabel="Predicted age (Ma)",
    )
    legend_above(ax)
    return ax


def plot_helium(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """Observed and predicted helium ages against effective uranium, which sets their damage."""
    ax, grains, rows = axes_or_new(ax, result), table(result, "helium"), summaries.fit_table(result)
    if grains.empty:
        raise ValueError("The result has no helium ages.")
    rows = rows.tail(len(grains)).assign(uranium=(grains["u"] + 0.235 * grains["th"]).to_numpy())
    for kind, own in rows.groupby("kind"):
        (marker, colour), mineral = MARKERS[kind], kind.split()[0].capitalize()
        style: dict[str, Any] = {"fmt": marker, "ms": 4, "elinewidth": 0.6}
        ax.errorbar(
            own["uranium"], own["observed"], 2 * own["error"], color="k", label=mineral, **style
        )
        style |= {"color": colour, "mfc": "none", "label": "Predicted"}
        ax.errorbar(own["uranium"], own["predicted"], _spans(own), **style)
    ax.set(xscale="log", xlabel="Effective uranium, U + 0.235 Th (ppm)", ylabel="Helium age (Ma)")
    ax.set_ylim(bottom=0)
    plain_ticks(ax)
    legend_above(ax)
    return ax


def plain_ticks(ax: Axes) -> None:
    """On a logarithmic x axis, ordinary numbers at 1, 2 and 5."""
    low, high = ax.get_xlim()
    ticks = np.outer(10.0 ** np.arange(-2, 6), [1, 2, 5]).ravel()
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    ticks = ticks[np.log10(ticks) % 1 < 1e-9] if len(ticks) > 8 else ticks
    if len(ticks) > 2:
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        ax.tick_params("x", which="minor", labelbottom=False)
    else:
        ax.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=ScalarFormatter())


def _of_sample(result: xr.DataTree, dimension: str, sample: str | None) -> tuple[Any, Any]:
    """A sample's populations, and its rows along ``dimension``. By default, the first with any."""
    populations, rows = table(result, "population"), table(result, dimension)
    if len(rows):
        owners = populations["sample"][rows["population"]].to_numpy()
        sample = owners[0] if sample is None else sample
        rows = rows[owners == sample]
    if rows.empty:
        raise ValueError(f"There are no fission-track {dimension}s to show.")
    return populations[populations["sample"] == sample], rows


def plot_lengths(result: xr.DataTree, sample: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A sample's confined lengths, under the predicted distribution and its 95% band."""
    (populations, tracks), ax = _of_sample(result, "track", sample), axes_or_new(ax, result)
    density, shares = result["predicted"]["length_density"], tracks["population"].value_counts(True)
    mean, low, high = np.tensordot(density.isel(population=shares.index.to_numpy()), shares, (1, 0))
    label = f"{len(tracks)} tracks, mean {tracks['length'].mean():.2f} µm"
    ax.hist(tracks["length"], range(21), density=True, color=GREY, ec="w", label=label)
    ax.fill_between(density["length"], low, high, color=BLUE, alpha=0.25, lw=0)
    label = f"Predicted, mean {np.average(density['length'], weights=mean):.2f} µm"
    ax.plot(density["length"], mean, color=BLUE, label=label)
    name = "Length along the c-axis" if populations["projected"].any() else "Length"
    ax.set(xlim=(0, 20), xticks=range(0, 21, 2), xlabel=f"{name} (µm)", ylabel="Density (per µm)")
    legend_above(ax)
    return ax


def plot_radial(result: xr.DataTree, sample: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Galbraith's radial plot of a sample's grains: a line from the origin gives a grain's age."""
    (_, grains), ax = _of_sample(result, "grain", sample), axes_or_new(ax, result)
    varied = grains["kinetic"].nunique() > 1
    dots, _ = radial(
        ax,
        grains["log_clock"].to_numpy(),
        1 / grains["log_error"].to_numpy(),
        lambda age: np.log(clock(age)),
        lambda log: age_at(np.exp(log)),
        colour=grains["kinetic"] if varied else BLUE,
    )
    if varied:
        ax.figure.colorbar(
            dots, cax=ax.inset_axes((1.08, 0.1, 0.025, 0.8)), label=result.attrs["kinetic"]
        )
    return ax
