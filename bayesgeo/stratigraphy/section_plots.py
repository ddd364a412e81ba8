"""Plots of sections. Each draws on ``ax``, or on new axes, and returns them."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import LogLocator, NullLocator, ScalarFormatter
from scipy.ndimage import convolve1d

from bayesgeo.posterior.plots import RED, axes_or_new

COLOURS = "cividis"
# The view leaves out where the section is thinner than this share of its greatest thickness.
THIN = 0.08


def _parts(source: xr.DataTree | xr.Dataset) -> tuple[xr.Dataset, dict[str, float]]:
    """The section, and the x of its wells."""
    if isinstance(source, xr.Dataset):
        return source, {}
    return source["best"].to_dataset(), source["wells"]["x"].to_series().to_dict()


def _frame(ax: Axes, section: xr.Dataset, wells: dict[str, float]) -> slice:
    """Shows the wells and the body of the section, whose cells it returns."""
    x, total = section["x"].to_numpy(), section["thickness"].sum("layer").to_numpy()
    places = [*x[total >= THIN * total.max()], *wells.values()]
    margin = 0.05 * np.ptp(places) + x[1] - x[0]
    first, last = max(min(places) - margin, x[0]), min(max(places) + margin, x[-1])
    ax.set(xlim=(first, last), xlabel="Distance (m)")
    for name, place in wells.items():
        ax.axvline(place, color="0.15", linewidth=0.6)
        style: dict[str, Any] = {"fontsize": "small", "ha": "center", "parse_math": False}
        ax.text(place, 1.01, name, transform=ax.get_xaxis_transform(), **style)
    return slice(*np.searchsorted(x, [first, last]))


def _elevations(ax: Axes, section: xr.Dataset, shown: slice) -> None:
    surfaces = section["elevation"].to_numpy()
    low, high = surfaces[:, shown].min(), surfaces[:, shown].max()
    ax.fill_between(section["x"], surfaces[0], 2 * low - high, color="0.9", linewidth=0)
    ax.set(ylim=(low, high + 0.05 * (high - low) + 1e-9), ylabel="Elevation (m)")


def _sizes(ax: Axes, x: Any, y: Any, sizes: Any, section: xr.Dataset, shown: slice) -> None:
    """Colours by grain size, between the finest and coarsest that matter by volume."""
    own, weights = (section[n].to_numpy()[:, shown].ravel() for n in ("grain_size", "thickness"))
    low, high = np.quantile(own, [0.01, 0.999], weights=weights + 1e-12, method="inverted_cdf")
    scale = LogNorm(min(low, 0.9 * high), high)
    mesh = ax.pcolormesh(x, y, sizes, cmap=COLOURS, norm=scale, rasterized=True)
    if np.isclose(low, high, rtol=1e-4):
        return
    bar = ax.figure.colorbar(mesh, ax=ax, label="Mean grain size (µm)", pad=0.02)
    bar.locator = LogLocator(subs=(1, 1.5, 2, 3, 5, 7))
    bar.formatter, bar.minorlocator = ScalarFormatter(), NullLocator()


def _between(values: np.ndarray) -> np.ndarray:
    """Values at the edges of the cells."""
    padded = np.concatenate([values[..., :1], values, values[..., -1:]], -1)
    return (padded[..., 1:] + padded[..., :-1]) / 2


def plot_section(source: xr.DataTree | xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """A simulated section, or a result's best, coloured by grain size, with ten time lines."""
    ax, (section, wells) = axes_or_new(ax, source), _parts(source)
    shown, surfaces = _frame(ax, section, wells), section["elevation"].to_numpy()
    edges = _between(surfaces)
    # Where a layer pinches out, it is drawn into the next cell with its own colour.
    weight = section["thickness"].to_numpy() + 1e-12
    moment = weight * section["grain_size"].to_numpy()
    sizes = convolve1d(moment, [1, 20, 1]) / convolve1d(weight, [1, 20, 1])
    _sizes(ax, _between(section["x"].to_numpy()) + 0 * edges, edges, sizes, section, shown)
    lines = surfaces[np.linspace(0, len(surfaces) - 1, 11).astype(int)]
    ax.plot(section["x"], lines.T, color="black", linewidth=0.35)
    _elevations(ax, section, shown)
    return ax


def plot_wheeler(source: xr.DataTree | xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """What is preserved, by age. Grey was deposited and later eroded, and white is a hiatus."""
    ax, (section, wells) = axes_or_new(ax, source), _parts(source)
    shown, x = _frame(ax, section, wells), _between(section["x"].to_numpy())
    # Pairs of steps are joined, as a storm is too brief to be seen.
    pairs = section[["thickness", "deposited"]].assign(
        moment=section["thickness"] * section["grain_size"]
    )
    pairs = pairs.drop_vars("layer_age").coarsen(layer=2, boundary="pad").sum()
    ages = np.append(section["age"][:-1:2], section["age"][-1])
    least = 1e-3 * float(pairs["deposited"].max())
    eroded = np.where(pairs["deposited"] > least, 0.25, np.nan)
    ax.pcolormesh(x, ages, eroded, cmap="Greys", vmin=0, vmax=1, rasterized=True)
    _sizes(
        ax, x, ages, pairs["moment"] / pairs["thickness"].where(lambda t: t > least), section, shown
    )
    ax.plot(section["shoreline"], section["age"], color=RED, linewidth=1.2, label="Shoreline")
    ax.set(ylim=(ages[0], ages[-1]), ylabel=f"Age ({source.attrs['time_unit']})")
    ax.legend(loc="upper left", fontsize="small", framealpha=1)
    return ax


def plot_expected(
    result: xr.DataTree, *, uncertainty: bool = False, ax: Axes | None = None
) -> Axes:
    """The posterior mean of grain size, or its standard deviation.

    Lines bound where there is sediment with probability 0.05 and 0.95.
    """
    ax, (section, wells), grid = axes_or_new(ax, result), _parts(result), result["expected"]
    shown, place = _frame(ax, section, wells), (grid["x"], grid["elevation"])
    if uncertainty:
        values = grid["deviation"].to_numpy()
        most = np.nanquantile(np.append(values[:, shown], 0), 0.99)
        mesh = ax.pcolormesh(*place, values, cmap="magma_r", vmin=0, vmax=most, rasterized=True)
        ax.figure.colorbar(mesh, ax=ax, label="Standard deviation (φ)", pad=0.02, extend="max")
    else:
        _sizes(ax, *place, grid["grain_size"], section, shown)
    ax.contour(*place, grid["presence"], [0.05, 0.95], colors="black", linewidths=0.35)
    _elevations(ax, section, shown)
    return ax
