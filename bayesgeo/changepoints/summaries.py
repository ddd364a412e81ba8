"""What the draws say: the curves, where they change, and how noisy they are.

A ``name`` picks a curve, by its label or by its number from 0.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from bayesgeo.posterior.diagnostics import interval

MOST_DRAWS, RESIDUAL_DRAWS = 4000, 32
MOST_CELLS, GRID = 400, 600
# A change is sought where this share of the draws crowd most closely. It claims this many times
# their width on each side, and is listed if its probability is at least the last.
CORE, REACH, LIKELY = 0.3, 4, 0.5
CENTRINGS, WIDENINGS = 3, (2, 4, 8, 16, 32)

Positions = Float[np.ndarray, " position"]
Indices = Int[np.ndarray, " index"]


class Segments(NamedTuple):
    """One curve's straight pieces. Unused ones have no width, and lie at the far end."""

    edges: Float[np.ndarray, "draw segment+1"]
    start: Float[np.ndarray, "draw segment"]
    slope: Float[np.ndarray, "draw segment"]

    def at(self, x: Positions) -> Float[np.ndarray, "draw position"]:
        values = np.empty((len(self.edges), len(x)))
        for row, edges, start, slope in zip(values, *self, strict=True):
            segment = np.searchsorted(edges[1:-1], x)
            row[:] = start[segment] + slope[segment] * (x - edges[segment])
        return values


def curve_index(result: xr.DataTree, name: str | int) -> int:
    if not isinstance(name, str):
        return name
    names = curve_names(result)
    if name not in names:
        raise ValueError(f"No curve is named {name!r}. There are: {names}.")
    return names.index(name)


def curve_names(result: xr.DataTree) -> list[str]:
    """Those of the file, if ``Series.label`` has given them."""
    labels = result["observed_data"]["y"]["curve"].to_numpy().tolist()
    return [label if isinstance(label, str) else f"y[{label}]" for label in labels]


def _thinned(result: xr.DataTree, site: str, **index: int) -> np.ndarray:
    """Evenly spaced draws from every chain, along one axis."""
    values = result["posterior"][site]
    stride = -(-values.sizes["chain"] * values.sizes["draw"] // MOST_DRAWS)
    kept = values.isel(index | {"draw": slice(None, None, stride)}).to_numpy().astype(float)
    return kept.reshape(kept.shape[0] * kept.shape[1], *kept.shape[2:])


def segments(result: xr.DataTree, name: str | int = 0) -> Segments:
    low, high = result.attrs["extent"]
    inner = np.nan_to_num(_thinned(result, "boundary"), nan=high).clip(low, high)
    edges = np.pad(inner, [(0, 0), (1, 1)], constant_values=(low, high))
    start, end = (_thinned(result, s, curve=curve_index(result, name)) for s in ("start", "end"))
    width = np.diff(edges)
    return Segments(
        edges, start, np.divide(end - start, width, np.zeros_like(width), where=width > 0)
    )


def grid(result: xr.DataTree) -> Positions:
    low, high = result.attrs["extent"]
    return np.linspace(low, high, GRID)


def curve(result: xr.DataTree, name: str | int = 0, x: ArrayLike | None = None) -> pd.DataFrame:
    """The ``mean`` of a curve over all k, and the ``low`` and ``high`` ends of its 95% band.

    By default at evenly spaced positions; an ``x`` outside the extent gives NaN.
    """
    at = grid(result) if x is None else np.atleast_1d(np.asarray(x, float))
    pieces, rows = segments(result, name), []
    for part in np.array_split(at, len(at) // GRID + 1):
        values = pieces.at(part)
        rows.append(np.column_stack([values.mean(0), *np.quantile(values, interval(), axis=0)]))
    table = np.concatenate(rows)
    table[(at < pieces.edges[0, 0]) | (at > pieces.edges[0, -1])] = np.nan
    return pd.DataFrame(table, pd.Index(at, name="x"), ["mean", "low", "high"])


def _distinct_positions(result: xr.DataTree) -> Positions:
    return np.unique(result["constant_data"]["x"].to_numpy())


def change_probability(result: xr.DataTree, cells: int | None = None) -> pd.DataFrame:
    """The ``probability`` of at least one change in each cell, from ``low`` to ``high``.

    The cells are equal, and by default as many as the gaps between the points, up to 400.
    """
    cells = cells or min(len(_distinct_positions(result)) - 1, MOST_CELLS)
    low, high = result.attrs["extent"]
    edges, hits = np.linspace(low, high, cells + 1), np.zeros(cells)
    for boundary in result["posterior"]["boundary"].to_numpy():
        cell = np.searchsorted(edges[1:-1], boundary)
        first = ~np.isnan(boundary) & (np.diff(cell, prepend=-1) > 0)
        hits += np.bincount(cell[first], minlength=cells)
    columns = {"low": edges[:-1], "high": edges[1:]}
    columns["probability"] = hits / result["posterior"]["k"].size
    return pd.DataFrame(columns, pd.Index((edges[:-1] + edges[1:]) / 2, name="x"))


def _nearest(x: Positions, draw: Indices, centre: float, reach: float) -> Indices:
    """The index in ``x`` of each draw's boundary nearest the centre, if it is within reach."""
    inside = np.arange(*np.searchsorted(x, [centre - reach, centre + reach]))
    inside = inside[np.abs(x[inside] - centre).argsort()]
    return inside[np.unique(draw[inside], return_index=True)[1]]


def _with_outskirts(
    x: Positions, draw: Indices, draws: int, centre: float, reach: float
) -> Indices:
    """The nearest boundaries, from beyond the reach too where they stand in for those within it.

    A change's own tail is used mostly by draws that have nothing nearer. A neighbouring change,
    like the background, is as common in the other draws.
    """
    claimed = _nearest(x, draw, centre, reach)
    for factor in WIDENINGS:
        if len(claimed) == draws:
            break
        near = np.arange(*np.searchsorted(x, [centre - factor * reach, centre + factor * reach]))
        counts = np.bincount(draw[near], minlength=draws)
        member = np.isin(np.arange(draws), draw[claimed])
        if np.mean(counts[~member] > 0) - np.mean(counts[member] > 1) > LIKELY:
            claimed = _nearest(x, draw, centre, factor * reach)
    return claimed


def _crowds(x: Positions, draw: Indices, draws: int, spacing: float) -> list[Indices]:
    """For each place where most draws have a boundary, its members' indices in ascending ``x``."""
    core, found, pools = int(np.ceil(CORE * draws)), [], [np.arange(len(x))]
    while pools:
        if len(pool := pools.pop()) < LIKELY * draws:
            continue
        free = x[pool]
        widths = free[core - 1 :] - free[: len(free) - core + 1]
        first = int(widths.argmin())
        centre, reach = free[first + core // 2], REACH * widths[first] + spacing
        # A draw gives up one boundary only, so both sides of a thin bed are found.
        for _ in range(CENTRINGS):
            claimed = _nearest(free, draw[pool], centre, reach)
            centre = np.quantile(free[claimed], 0.5, method="lower")
        claimed = _with_outskirts(free, draw[pool], draws, centre, reach)
        if len(claimed) >= LIKELY * draws:
            found.append(pool[claimed])
        # Leftovers from the two sides of a change do not add up to another.
        pool = np.delete(pool, claimed)
        pools += np.split(pool, [np.searchsorted(x[pool], centre)])
    return sorted(found, key=lambda members: np.median(x[members]))


def changes(result: xr.DataTree) -> pd.DataFrame:
    """The changes that are more likely than not, over all k.

    ``probability`` is the share of draws with a boundary near a change; no boundary counts twice.
    Of those, ``x`` is the median position, with a 95% interval from ``x_low`` to ``x_high``, and
    each ``jump`` is the median of a curve's value just after it less that just before.
    """
    boundary = _thinned(result, "boundary")
    draw, slot = np.nonzero(~np.isnan(boundary))
    order = boundary[draw, slot].argsort()
    draw, slot = draw[order], slot[order]
    x, spacing = boundary[draw, slot], float(np.median(np.diff(_distinct_positions(result))))
    members = _crowds(x, draw, len(boundary), spacing)
    table = pd.DataFrame(
        np.reshape([np.quantile(x[found], [0.5, *interval()]) for found in members], (-1, 3)),
        pd.RangeIndex(1, len(members) + 1, name="change"),
        ["x", "x_low", "x_high"],
    )
    table["probability"] = [len(found) / len(boundary) for found in members]
    for index, name in enumerate(curve_names(result)):
        start, end = (_thinned(result, site, curve=index) for site in ("start", "end"))
        jump = start[draw, slot + 1] - end[draw, slot]
        table[f"jump {name}"] = [np.median(jump[found]) for found in members]
    return table


def noise(result: xr.DataTree) -> pd.DataFrame:
    """Each curve's ``noise`` with its 95% interval, and its number of ``values``.

    ``autocorrelation`` is that of neighbouring residuals, which the model takes to be 0.
    """
    x, y = result["constant_data"]["x"].to_numpy(), result["observed_data"]["y"].to_numpy()
    order, rows = x.argsort(kind="stable"), []
    for index, values in enumerate(y.T):
        known = order[~np.isnan(values[order])]
        # Residuals from single draws: the mean curve follows the noise, and so hides correlation.
        few = (part[:: len(part) // RESIDUAL_DRAWS + 1] for part in segments(result, index))
        residuals = values[known] - Segments(*few).at(x[known])
        correlation = np.mean([row[1:] @ row[:-1] / (row @ row) for row in residuals])
        draws = result["posterior"]["noise"].isel(curve=index).to_numpy()
        rows.append((*np.quantile(draws, [0.5, *interval()]), len(known), correlation))
    columns = ["noise", "noise_low", "noise_high", "values", "autocorrelation"]
    return pd.DataFrame(rows, pd.Index(curve_names(result), name="curve"), columns)
