"""Rules that turn latent Gaussian fields into facies, and the fields' fitted covariances."""

from typing import Literal

import numpy as np
from jaxtyping import Float
from scipy.integrate import cumulative_trapezoid
from scipy.optimize import least_squares
from scipy.special import ndtr, ndtri

from bayesgeo.facies.grid import Grid
from bayesgeo.facies.variogram import Structure, Variogram

Rule = Literal["independent", "ordered"]
FAR = 12.0  # It stands for infinity.
# An indicator is rougher than its field, so fields mix smooth structures at these times each range.
SCALES = (0.25, 0.5, 0.8, 1.1, 1.4, 1.8, 2.4)
SLIGHT = 2e-3
ANGLES = np.linspace(0, np.pi / 2, 201)


def thresholds(
    shares: Float[np.ndarray, "facies *cell"], rule: Rule
) -> Float[np.ndarray, "cut *cell"]:
    """Ordered, one field is cut between each facies and the next. Independent, each facies but the
    last takes the cells where its own field is low, among those that earlier facies have left."""
    left = np.cumsum(shares[::-1], axis=0)[::-1]
    below = 1 - left[1:] if rule == "ordered" else shares[:-1] / left[:-1]
    return ndtri(below.clip(1e-7, 1 - 1e-7))


def boxes(
    cuts: Float[np.ndarray, "cut *cell"], rule: Rule
) -> Float[np.ndarray, "2 facies field *cell"]:
    """The lower and upper bounds that each facies puts on each field."""
    far = np.full_like(cuts[:1], FAR)
    if rule == "ordered":
        return np.stack([np.concatenate([-far, cuts]), np.concatenate([cuts, far])])[:, :, None]
    later = np.subtract.outer(range(len(cuts) + 1), range(len(cuts)))
    later = later.reshape(*later.shape, *[1] * (cuts.ndim - 1))
    return np.stack([np.where(later > 0, cuts, -FAR), np.where(later == 0, cuts, FAR)])


def _both_within(low: float, high: float) -> Float[np.ndarray, " angle"]:
    """That two normals, of correlation sin(angle), both lie in a range (Plackett's integral)."""
    sine, cosine = np.sin(ANGLES), np.cos(ANGLES)
    across = np.exp(-((high - low) ** 2) / (2 * cosine**2) - low * high / (1 + sine))
    slope = np.exp(-(low**2) / (1 + sine)) + np.exp(-(high**2) / (1 + sine)) - 2 * across
    return (ndtr(high) - ndtr(low)) ** 2 + cumulative_trapezoid(slope, ANGLES, initial=0) / (
        2 * np.pi
    )


def latent(variogram: Variogram, shares: np.ndarray, rule: Rule, grid: Grid) -> list[Variogram]:
    """For each field, the mixture whose indicators come nearest to ``variogram``."""
    low, high = boxes(thresholds(shares, rule), rule)
    tables = np.vectorize(_both_within, signature="(),()->(n)")(low, high)
    parts = [
        Structure(shape="cubic", ranges=tuple(scale * np.array(own.ranges)), angles=own.angles)
        for own in variogram.structures
        for scale in SCALES
    ]
    # Lags along each structure's axes and the grid's, as far as the grid can show them.
    ends = np.vstack([np.diag(variogram.reach()), *(own.axes for own in variogram.structures)])
    cells = np.vstack([np.eye(3), *(np.round(t * ends / grid.cell) for t in np.arange(1, 29) / 20)])
    lags = cells[cells.any(1) & (np.abs(cells) < grid.sides[::-1]).all(1)] * grid.cell
    basis = np.array([*(part.correlation(lags) for part in parts), 0 * lags[:, 0]])
    target = variogram.correlation(lags)

    def mixtures(unknowns: np.ndarray) -> np.ndarray:
        weights = unknowns.reshape(low.shape[1], -1)
        return weights / weights.sum(1, keepdims=True)

    def misfit(unknowns: np.ndarray) -> np.ndarray:
        angles = np.arcsin((mixtures(unknowns) @ basis).clip(0, 1))
        both = [
            [np.interp(a, ANGLES, t) for a, t in zip(angles, own, strict=True)] for own in tables
        ]
        found = (np.prod(both, axis=1) - shares[:, None] ** 2) / (shares * (1 - shares))[:, None]
        # Short lags count for more, as they set the roughness of every boundary.
        errors = (found - target) / np.sqrt(1.1 - target)
        return np.append(errors, unknowns.reshape(low.shape[1], -1).sum(1) - 1)

    first = np.full(low.shape[1] * len(basis), 1 / len(basis))
    fitted = mixtures(least_squares(misfit, first, bounds=(0, 2), ftol=1e-4, max_nfev=60).x)
    return [
        Variogram(
            structures=tuple(
                part.model_copy(update={"contribution": weight})
                for part, weight in zip(parts, own[:-1], strict=True)
                if weight > SLIGHT
            ),
            nugget=own[-1],
        )
        for own in fitted
    ]
