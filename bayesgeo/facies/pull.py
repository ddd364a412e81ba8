"""Draws bodies through the data.

A network has never seen a cell that stands alone, and would pass one by. So each datum biases the
nodes around it toward what the training image has there, harder for as long as they disagree.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from bayesgeo.facies.conditions import UNKNOWN, Conditions
from bayesgeo.facies.lattice import Lattice

# In nodes: how far a datum pulls, and within what distance it judges.
REACH, NEAR = 2.0, 1.5
WEAKEST, STRONGEST, RISE, FALL = 0.5, 30.0, 2.0, 0.9
THIN, THICK, FIXED = 12.0, 0.2, 1e5


class Stencil(NamedTuple):
    """The nodes around each datum, and the log of how much likelier each facies there makes it."""

    nodes: Int[np.ndarray, "3 datum node"]
    distance: Float[np.ndarray, "datum node"]
    support: Float[np.ndarray, "lag datum_facies node_facies"]
    lag: Int[np.ndarray, "datum node"]

    @classmethod
    def of(
        cls,
        cells: Int[np.ndarray, "datum 3"],
        lattice: Lattice,
        support: Callable[[np.ndarray], np.ndarray],
    ) -> Self:
        """The lattice's rim must be at least two nodes wide."""
        long, spacing = lattice.rim > 0, lattice.spacing
        nodes = (
            (cells // spacing)[:, None] + np.indices(tuple(1 + 3 * long)).reshape(3, -1).T - long
        )
        lags = nodes * spacing - cells[:, None]
        distinct, lag = np.unique(lags.reshape(-1, 3), axis=0, return_inverse=True)
        distance = np.where(lags.any(-1), np.linalg.norm(lags / spacing, axis=-1), np.inf)
        nodes = np.moveaxis(nodes + lattice.rim, -1, 0)
        return cls(nodes, distance, support(distinct).astype("f4"), lag.reshape(distance.shape))


class Pull:
    """Each realization takes a soft datum to be one facies, drawn by its probabilities."""

    def __init__(self, given: Conditions, width: int, random: np.random.Generator) -> None:
        below = np.cumsum(given.soft * (1 if given.proportions is None else given.proportions), 1)
        uniform = random.random((len(below), 1, width)) * below[:, -1:, None]
        hard = np.tile(given.hard[given.hard != UNKNOWN][:, None], width)
        facies = np.vstack([hard, (below[:, :-1, None] <= uniform).sum(1)])
        self.facies, self.strength = facies[:, None], np.ones(facies.shape, "float32")

    def forces(self, around: Stencil) -> Float[np.ndarray, "datum node realization facies"]:
        weight = np.maximum(1 - (around.distance / REACH) ** 2, 0).astype("float32")
        support = around.support[around.lag[..., None], self.facies]
        own = self.facies[..., None] == np.arange(support.shape[-1])
        fixed = np.float32(FIXED) * (np.isinf(around.distance)[..., None, None] & own)
        return (weight[..., None] * self.strength[:, None])[..., None] * support + fixed

    def observe(self, around: Stencil, nodes: Int[np.ndarray, "z y x realization"]) -> None:
        support = around.support[around.lag[..., None], self.facies, nodes[*around.nodes]]
        score = (np.maximum(NEAR - around.distance, 0)[..., None] * support).sum(1)
        harder = np.minimum(RISE * self.strength + WEAKEST, STRONGEST)
        self.strength = np.where(score < 0, harder, FALL * self.strength)

    def relax(self, edge: Float[np.ndarray, " facies"]) -> None:
        """Once bodies have their shapes, a pull would only keep their edges from the data. But a
        facies that is mostly ``edge`` is too thin to have been placed yet."""
        self.strength = (THIN * np.maximum(edge - THICK, 0)).astype("float32")[self.facies[:, 0]]
