"""Galbraith's radial plot, in which a line from the origin through a grain gives its age."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.ticker import MaxNLocator

from bayesgeo.posterior.plots import BLUE, GREY


def radial(
    ax: Axes,
    logs: Float[np.ndarray, " grain"],
    precision: Float[np.ndarray, " grain"],
    log_of: Callable[[Any], Any],
    age_of: Callable[[Any], Any],
    unit: str = "Ma",
    colour: Any = BLUE,
) -> tuple[PathCollection, Callable[[Any], np.ndarray]]:
    """Returns the grains' dots, and the function that places one of the ``logs`` on the scale."""
    centre = np.average(logs, weights=precision**2)
    margin = min(0.1, 3 / np.median(precision))
    ends = logs.min() - margin, logs.max() + margin
    # On the page, y is scaled so that the ages span about 70 degrees.
    scale = min(0.7 / np.abs(np.subtract(ends, centre)).max(), precision.max() / 6)
    x, y = precision, scale * (logs - centre) * precision
    radius = 1.12 * np.hypot(x, y).max()

    def arc(log: Any, length: float = 1) -> np.ndarray:
        angle = np.arctan(scale * (log - centre))
        return length * radius * np.array([np.cos(angle), np.sin(angle)])

    ax.plot(*arc(np.linspace(*ends, 100)), "k", lw=0.8)
    ages = age_of(np.array(ends))
    ticks = np.outer(10.0 ** np.arange(-3, 10), [1, 2, 5]).ravel()
    ticks = ticks if ages[1] > 8 * ages[0] else np.array(MaxNLocator(6).tick_values(*ages))
    for age in ticks[(ages[0] <= ticks) & (ticks <= ages[1])]:
        ax.plot(*np.transpose([arc(log_of(age), r) for r in (1, 1.02)]), "k", lw=0.8)
        across, up = arc(log_of(age), 1.04)
        ax.text(across, up, f"{age:g} {unit}", va="center", fontsize="small")
    ax.fill_between([0, radius], -2 * scale, 2 * scale, color=GREY, alpha=0.35, lw=0)
    dots = ax.scatter(x, y, 16, colour, ec="k", lw=0.3, zorder=3)
    ax.set(xlim=(0, 1.3 * radius), aspect="equal", xlabel="Precision (1 / relative error)")
    roomy = 4 * scale > 0.06 * radius
    ax.set_yticks(scale * np.array([-2, 0, 2]), ["−2", "", "2"] if roomy else ["", "±2", ""])
    ax.set_ylabel("Standardised estimate")
    ax.spines["left"].set_bounds(-2 * scale, 2 * scale)
    return dots, arc
