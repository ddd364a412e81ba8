"""Lyster's conditionals: simple indicator kriging from a fixed template, clipped to [0, 1]."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from bayesgeo.facies import statistics
from bayesgeo.facies.conditions import Conditions, Proportions, split
from bayesgeo.facies.gibbs import Conditionals
from bayesgeo.facies.grid import Grid, box
from bayesgeo.facies.method import Curves
from bayesgeo.facies.variogram import Variogram


class Weights(NamedTuple):
    """A row for each way in which edges cut the template, known by its neighbours' sum of tags."""

    tags: Int[np.ndarray, " neighbour"]
    sums: Int[np.ndarray, " pattern"]
    weights: Float[np.ndarray, "pattern neighbour"]
    proportions: Float[np.ndarray, " facies"]


class IndicatorKriging(Conditionals):
    """P(k) = p_k + Σ w_j (I_jk - p_k). It honours only ranges of a cell or two.

    Args:
        variogram: That of every indicator, or a function from lags of (x, y, z) to correlations.
        radius: The template's reach along x, y and z, in cells.
        scaled: Whether to divide the weights by 1 + their sum, which gives Lyster's Table 1.
    """

    may_drift = True

    def __init__(
        self,
        variogram: Variogram | Callable[[np.ndarray], np.ndarray],
        proportions: Proportions,
        radius: tuple[int, int, int] = (2, 2, 1),
        scaled: bool = False,
    ) -> None:
        self.codes, self.proportions = split(proportions)
        self.variogram, self.radius, self.scaled = variogram, np.array(radius), scaled
        self.offsets = box(radius)

    def parameters(self, level: int, given: Conditions) -> Weights:
        correlation = getattr(self.variogram, "correlation", self.variogram)
        offsets, sides = np.asarray(self.offsets), np.array(given.grid.sides[::-1])
        sides, lags = np.minimum(sides, 2 * self.radius + 1), offsets * given.grid.cell
        places = np.indices(sides.tolist()).reshape(3, -1).T[:, None] + offsets
        patterns = ((places >= 0) & (places < sides)).all(-1)
        among, toward = correlation(lags - lags[:, None]), correlation(lags)  # type: ignore[operator]
        weights = np.zeros(patterns.shape)
        for row, known in zip(weights, patterns, strict=True):
            row[known] = np.linalg.lstsq(among[known][:, known], toward[known])[0]
        weights /= 1 + self.scaled * weights.sum(1, keepdims=True)
        tags = np.random.default_rng(0).integers(2**31 // len(offsets), size=len(offsets))
        return Weights(tags, patterns @ tags, weights, np.asarray(given.proportions))

    @staticmethod
    def log_weights(
        parameters: Weights, neighbours: Int[Array, "neighbour cell"]
    ) -> Float[Array, "facies cell"]:
        tags, sums, weights, shares = map(jnp.asarray, parameters)
        own = weights.T @ (sums[:, None] == tags @ (neighbours >= 0))
        indicators = neighbours == jnp.arange(len(shares))[:, None, None]
        kriged = shares[:, None] * (1 - own.sum(0)) + (own * indicators).sum(1)
        return jnp.log(jnp.clip(kriged, 0, 1))

    def variograms(self, grid: Grid) -> Curves:
        known = self.variogram
        return (
            statistics.modelled(known, grid, len(self.codes))
            if isinstance(known, Variogram)
            else {}
        )
