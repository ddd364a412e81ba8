"""Plots of any posterior. Each draws on ``ax``, or on new axes, and returns them."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesgeo.posterior.counts import count_probabilities
from bayesgeo.posterior.draws import variable

BLUE, GREY, RED = "#0072b2", "#c4c4c4", "#d55e00"
TRACE_POINTS = 400
# A model further behind than this would crowd the close ones together.
WIDEST_LINEAR = 50


def axes_or_new(ax: Axes | None, result: xr.DataTree | xr.Dataset, height: float = 3.5) -> Axes:
    """Axes to draw ``result`` on, marked if it has not converged."""
    if ax is None:
        from matplotlib import pyplot  # Slow to import, and reports do without it.

        ax = pyplot.subplots(figsize=(7, height), layout="constrained")[1]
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
    """Each chain's path through a number, ``"log_likelihood"`` or ``"lp"``, after warm-up."""
    if (values := variable(result, name).to_numpy()).ndim != 2:
        raise ValueError(f"{name!r} is an array. ArviZ's plot_trace draws each of its elements.")
    ax = axes_or_new(ax, result)
    shown = np.arange(0, values.shape[1], max(values.shape[1] // TRACE_POINTS, 1))
    ax.plot(shown * result.attrs["thinning"], values[:, shown].T, linewidth=0.5, alpha=0.7)
    if values.dtype.kind == "i":
        ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.margins(x=0)
    label = "log (likelihood × prior)" if name == "lp" else name.replace("_", " ")
    ax.set(xlabel="Sweep (a line for each chain)", ylabel=label)
    return ax


def _label_rows(ax: Axes, names: pd.Index) -> None:
    ax.set_yticks(range(len(names)), [str(name) for name in names], parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)


def plot_acceptance(result: xr.DataTree, *, ax: Axes | None = None) -> Axes:
    """The share of each move's proposals that were accepted, after warm-up."""
    if "moves" not in result:
        raise ValueError("This result has no moves to show, as NUTS drew it.")
    ax, moves = axes_or_new(ax, result), result["moves"].to_dataset().to_dataframe()
    bars = ax.barh(range(len(moves)), moves["acceptance"], color=BLUE)
    labels = [f"{100 * row.acceptance:.3g}% of {row.proposed:,.0f}" for row in moves.itertuples()]
    ax.bar_label(bars, labels, padding=3, fontsize="small")
    _label_rows(ax, moves.index)
    ax.set(xlim=(0, 1.25), xticks=np.linspace(0, 1, 6), xlabel="Share of proposals accepted")
    return ax


def plot_comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """From the table of ``bg.compare``: each model's support, against the most probable.

    BIC, DIC and LOO are put on the scale of a log Bayes factor, so that higher is better for all.
    """
    ax = axes_or_new(ax, xr.Dataset(attrs={"converged": table["converged"].all()}))
    rows, first = np.arange(len(table)), table.iloc[0]
    errors = 2 * np.hypot(table["error"], first["error"]) * (rows > 0)
    label = (
        "Laplace approximation" if (table["method"] == "laplace").any() else "Evidence, ±2 errors"
    )
    ax.errorbar(table["log_bayes_factor"], rows, xerr=errors, fmt="o", color=BLUE, label=label)
    others = [("bic", -0.5, "−BIC/2", "s"), ("dic", -0.5, "−DIC/2", "^"), ("loo", 1, "LOO", "x")]
    for offset, (column, factor, title, marker) in enumerate(others, 1):
        if table[column].notna().any():
            support = factor * (table[column] - first[column])
            ax.plot(
                support, rows + 0.11 * offset, marker, color="0.35", mfc="none", ms=4, label=title
            )
    for row, probability in enumerate(table["probability"]):
        ax.text(
            1.02, row, f"P = {probability:.3g}", transform=ax.get_yaxis_transform(), va="center"
        )
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    if np.abs(ax.get_xlim()).max() > WIDEST_LINEAR:
        ax.set_xscale("symlog", linthresh=10, linscale=2)
    _label_rows(ax, table.index)
    ax.set_xlabel(f"Natural log of support, against {table.index[0]}", parse_math=False)
    legend_above(ax)
    return ax
