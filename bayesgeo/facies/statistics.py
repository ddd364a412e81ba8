"""Statistics of realizations, whose facies are numbered from 0, with -1 in unused cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy import fft

from bayesgeo.facies.grid import Grid
from bayesgeo.facies.method import Curves
from bayesgeo.facies.variogram import Variogram

Facies = Int[np.ndarray, "z y x"]
LONGEST_LAG, IMAGE_LAG, MOST_CELLS = 40, 10, 300_000


def proportions(facies: Facies, count: int) -> Float[np.ndarray, " facies"]:
    cells = np.array([np.count_nonzero(facies == number) for number in range(count)])
    return cells / cells.sum()


def variogram(
    facies: Facies, shares: Any, axis: int, longest: int
) -> Float[np.ndarray, "facies lag"]:
    """Indicator variograms along an axis, over the sills p (1 - p), and NaN where there is no pair.

    On a large grid they are taken along a sample of its lines.
    """
    lines = np.moveaxis(facies, axis, 0).reshape(facies.shape[axis], -1)
    lines = np.ascontiguousarray(lines[:, :: facies.size // MOST_CELLS | 1])
    used, found = lines >= 0, np.empty((len(shares), longest))
    indicators = [lines == number for number in range(len(shares))]
    for lag in range(1, longest + 1):
        both = used[lag:] & used[:-lag]
        unlike = [np.count_nonzero((own[lag:] ^ own[:-lag]) & both) for own in indicators]
        found[:, lag - 1] = np.divide(unlike, 2 * np.count_nonzero(both) or np.nan)
    return found / (shares * (1 - shares))[:, None]


def longest_lags(sides: Sequence[int], reach: Sequence[float] | np.ndarray) -> dict[int, int]:
    """By axis: up to ``reach`` cells, within half the grid."""
    most = (
        min(max(round(far), 2), side // 2, LONGEST_LAG)
        for side, far in zip(sides, reach, strict=True)
    )
    return {axis: lag for axis, lag in enumerate(most) if lag}


def modelled(model: Variogram, grid: Grid, count: int) -> Curves:
    """The curves that ``variogram`` should find, up to the range."""
    steps = np.diag(grid.cell)[::-1]
    lags = longest_lags(grid.sides, (model.reach() / grid.cell)[::-1])
    return {
        axis: np.tile(1 - model.correlation(np.outer(range(1, n + 1), steps[axis])), (count, 1))
        for axis, n in lags.items()
    }


def of_image(image: Facies, count: int, grid: Grid) -> Curves:
    """A training image's curves, over the lags that its networks see best."""
    lags = longest_lags(np.minimum(grid.sides, image.shape).tolist(), [IMAGE_LAG] * 3)
    return {axis: variogram(image, proportions(image, count), axis, n) for axis, n in lags.items()}


def pairs(
    image: Facies, count: int, lags: Int[np.ndarray, "lag 3"]
) -> Float[np.ndarray, "lag from to"]:
    """How often one facies lies at each lag of (z, y, x) from another."""
    sides = [
        fft.next_fast_len(int(n), real=True) for n in image.shape + np.abs(lags).max(0, initial=0)
    ]
    spectra = [fft.rfftn((image == number).astype("float32"), sides) for number in range(count)]
    counts = [[fft.irfftn(a.conj() * b, sides)[*lags.T] for b in spectra] for a in spectra]
    return np.moveaxis(np.round(counts).clip(0), -1, 0).astype(float)
