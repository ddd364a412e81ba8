"""Experimental indicator variograms of scattered data, and a model fitted to them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.spatial import KDTree

from bayesgeo.facies.variogram import Shape, Structure, Variogram
from bayesgeo.tables.table import InputError

AXES = ("major", "minor", "third")
MOST_POINTS, FEWEST_PAIRS = 5000, 10


def experimental_variogram(
    data: pd.DataFrame,
    *,
    angles: Sequence[float] = (),
    reach: Sequence[float] | None = None,
    lags: int = 12,
    tolerance: float = 30.0,
) -> pd.DataFrame:
    """The indicator variogram of ``x``, ``y``, perhaps ``z``, and ``facies``, pooled over facies.

    Args:
        angles: Those of the axes along which pairs are sought, as in ``Structure``.
        reach: The longest lag along each axis. By default, a third of the data's extent.
        tolerance: The greatest angle between a pair and an axis, in degrees, once each axis is
            scaled by its reach.

    Returns:
        By axis and class: the mean ``lag``, the ``variogram`` in units of its sill, and ``pairs``.
    """
    if not 2 <= len(data) <= MOST_POINTS or data["facies"].nunique() < 2:
        raise InputError(f"A variogram needs 2 to {MOST_POINTS:,} data, of at least two facies.")
    unit = Structure(ranges=(1,), angles=tuple(angles)).axes
    points = data.reindex(columns=list("xyz"), fill_value=0).to_numpy(float) @ unit.T
    longest = np.ptp(points, axis=0) / 3 if reach is None else np.append(reach, [0, 0])[:3]
    longest = np.where(longest > 1e-9 * longest.max(), longest, np.inf)
    first, second = KDTree(points / longest).query_pairs(1, output_type="ndarray").T
    apart, codes = np.abs(points[first] - points[second]) / longest, data["facies"].to_numpy()
    length = np.linalg.norm(apart, axis=1)
    sill = 1 - (data["facies"].value_counts(normalize=True) ** 2).sum()
    pair, axis = np.nonzero(apart > length[:, None] * np.cos(np.radians(tolerance)))
    pairs = {
        "axis": np.array(AXES)[axis],
        "class": np.ceil(length[pair] * lags).astype(int),
        "lag": length[pair] * longest[axis],
        "variogram": (codes[first] != codes[second])[pair] / sill,
    }
    classes = pd.DataFrame(pairs).groupby(["axis", "class"])
    table = classes.mean().assign(pairs=classes.size())
    table.attrs["angles"] = tuple(angles)
    return table


def fit_variogram(experimental: pd.DataFrame, shape: Shape = "spherical") -> Variogram:
    """A nugget and one structure, by least squares with weights of pairs over lag squared.

    An axis with no pairs takes the range of the one before it.
    """
    table = experimental.query("pairs >= @FEWEST_PAIRS")
    angles = experimental.attrs.get("angles", ())
    axis = np.array([AXES.index(name) for name in table.index.get_level_values("axis")], int)
    seen, lag = np.unique(axis), table["lag"].to_numpy()
    if len(table) < len(seen) + 2:
        raise InputError("There are too few pairs to fit a variogram. Give one, or more data.")
    lags = lag[:, None] * Structure(ranges=(1,), angles=angles).axes[axis]
    longest = np.array([lag[axis == own].max() for own in seen])
    weights = np.sqrt(table["pairs"].to_numpy()) * longest[np.searchsorted(seen, axis)] / lag

    def model(unknowns: np.ndarray) -> Variogram:
        ranges = (longest * unknowns[1:])[
            np.maximum(np.searchsorted(seen, range(3), "right") - 1, 0)
        ]
        part = Structure(shape=shape, contribution=1 - unknowns[0], ranges=ranges, angles=angles)
        return Variogram(structures=(part,), nugget=unknowns[0])

    def misfit(unknowns: np.ndarray) -> np.ndarray:
        return weights * (1 - model(unknowns).correlation(lags) - table["variogram"].to_numpy())

    bounds = np.transpose([(0, 0.99), *[(0.01, 10)] * len(seen)])
    return model(least_squares(misfit, [0.05, *[0.6] * len(seen)], bounds=bounds).x)
