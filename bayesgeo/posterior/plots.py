"""Plots of any posterior. Each draws on ``ax``, or on new axes, and returns them."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesgeo.posterior.diagnostics import count_probabilities

BLUE, GREY, RED = "#0072b2", "#c4c4c4", "#d55e00"
TRACE_POINTS = 400


def axes_or_new(ax: Axes | None, result: xr.DataTree) -> Axes:
    """Axes to draw ``result`` on, marked if it has not converged."""
    if ax is None:
        from matplotlib import pyplot  # Slow to import, and reports do without it.

        ax = pyplot.subplots(figsize=(7, 3.5), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    if not result.attrs["converged"]:
        ax.set_title("Not converged", loc="left", color=RED, pad=20)
    return ax


def legend_above(ax: Axes) -> None:
    """A legend in one row, where it hides nothing."""
    ax.legend(
        frameon=False,
        ncols=4,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        fontsize="small",
        borderaxespad=0,
    )


def plot_count(result: xr.DataTree, *names: str, ax: Axes | None = None) -> Axes:
    """The posterior of each named count, by default ``k``, with ±2 Monte Carlo errors."""
    ax, names = axes_or_new(ax, result), names or ("k",)
    width = 0.8 / len(names)
    for index, name in enumerate(names):
        table = count_probabilities(result, name)
        centres = table.index + width * (index - (len(names) - 1) / 2)
        colour = (BLUE, GREY, RED)[index % 3]
        ax.bar(
            centres, table["probability"], width, yerr=2 * table["error"], color=colour, label=name
        )
    ax.xaxis.set_major_locator(MaxNLocator(20, integer=True, min_n_ticks=1))
    ax.set(xlabel="Number" if len(names) > 1 else names[0], ylabel="Posterior probability")
    if len(names) > 1:
        ax.legend(frameon=False)
    return ax


def plot_trace(result: xr.DataTree, name: str = "k", *, ax: Axes | None = None) -> Axes:
    """Each chain's path through a scalar quantity, or ``"log_likelihood"``, after warm-up."""
    ax = axes_or_new(ax, result)
    values = result["posterior" if name in result["posterior"] else "sample_stats"][name].to_numpy()
    shown = np.arange(0, values.shape[1], max(values.shape[1] // TRACE_POINTS, 1))
    ax.plot(shown * result.attrs["thinning"], values[:, shown].T, linewidth=0.5, alpha=0.7)
    if values.dtype.kind == "i":
        ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.margins(x=0)
    ax.set(xlabel="Sweep (a line for each chain)", ylabel=name.replace("_", " "))
    return ax
