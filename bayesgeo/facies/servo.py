"""Steers a batch's mean proportions, zone by zone, and its share of contacts along each axis.

All realizations share one bias, so each is still free to differ from the target.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.cluster.vq import vq

from bayesgeo.facies.conditions import Conditions

ZONES, SAMPLE = 24, 5000
# A proportional and integral controller, on the log ratios of targets to what is found.
GAIN, STILL, INTEGRAL, FLOOR = 0.15, 0.03, 0.3, 0.02


def zones_of(
    given: Conditions,
) -> tuple[Int[np.ndarray, "z y x"], Float[np.ndarray, "zone facies"]]:
    """Cells of like target proportions, and the mean target of each zone."""
    targets = given.local.reshape(len(given.codes), -1).T
    sample = targets[np.random.default_rng(0).integers(len(targets), size=SAMPLE)]
    centres, distance = [sample.mean(0)], np.full(SAMPLE, np.inf)
    while len(centres) < ZONES:  # Each new centre is the target farthest from all so far.
        distance = np.minimum(distance, np.linalg.norm(sample - centres[-1], axis=1))
        if distance.max() < FLOOR:
            break
        centres.append(sample[distance.argmax()])
    zone = np.unique(vq(targets, np.array(centres))[0], return_inverse=True)[1]
    means = np.transpose([np.bincount(zone, own) / np.bincount(zone) for own in targets.T])
    zone = zone.astype("int8").reshape(given.local.shape[1:])
    return np.broadcast_to(zone, given.grid.sides), means


def contacts(nodes: Int[np.ndarray, "z y x ..."]) -> Float[np.ndarray, " 3"]:
    """Along each axis, the share of adjacent pairs whose facies differ."""
    lines = (np.moveaxis(nodes, axis, 0) for axis in range(3))
    return np.array([np.count_nonzero(own[1:] != own[:-1]) / max(own[1:].size, 1) for own in lines])


class Bias(NamedTuple):
    """Added to a facies's log weight: by zone, and for each like neighbour along each axis."""

    facies: Float[np.ndarray, "zone facies"]
    alike: Float[np.ndarray, " 3"]


class Servo:
    """``usual`` are the proportions that no bias would give. Without them, it only watches."""

    def __init__(self, targets: Float[np.ndarray, "zone facies"], usual: np.ndarray | None) -> None:
        self.targets, self.steering, self.last = targets, usual is not None, np.zeros(0)
        first = 0 * targets if usual is None else np.log((targets + FLOOR) / (usual + FLOOR))
        self.total = self.bias = Bias(first.astype("float32"), np.zeros(3, "float32"))

    def aim(self, variogram: Float[np.ndarray, " 3"] | None) -> None:
        """Begins a grid, with any target for its variogram at one node along each axis."""
        self.variogram = variogram
        if variogram is None:
            # A grid that is still empty would answer far too much to what the last one needed.
            self.total = self.bias = Bias(*(0 * own for own in self.bias))

    def observe(
        self, nodes: Int[np.ndarray, "z y x realization"], zone: Int[np.ndarray, "z y x"]
    ) -> list[float]:
        """Sets the bias for the next sweep. Gives the proportions, and the share of contacts."""
        zones, count = self.targets.shape
        if zones == 1:
            counts = np.array([[np.count_nonzero(nodes == number) for number in range(count)]])
        else:
            pairs = zone[..., None].astype("int16") * count + nodes
            counts = np.bincount(pairs.ravel(), minlength=zones * count).reshape(zones, count)
        unlike, long = contacts(nodes), np.greater(nodes.shape[:3], 1)
        if self.steering:
            found = (counts + self.targets) / (counts.sum(1, keepdims=True) + 1)
            sill = counts.sum(1) @ (1 - (self.targets**2).sum(1)) / counts.sum()
            wanted = unlike if self.variogram is None else sill * self.variogram
            short = np.log((self.targets + FLOOR) / (found + FLOOR))
            rough = long * np.log((unlike + FLOOR / 10) / (wanted + FLOOR / 10))
            # The more nodes a sweep changes, the more they answer to a bias.
            same = self.last.shape == nodes.shape
            changed = np.count_nonzero(nodes != self.last) / nodes.size if same else 1
            self.last, gain = nodes, GAIN / (changed + STILL)
            steps = Bias((gain * short).astype("float32"), (gain * rough).astype("float32"))
            self.total = Bias(*(a + INTEGRAL * b for a, b in zip(self.total, steps, strict=True)))
            self.bias = Bias(*(a + b for a, b in zip(self.total, steps, strict=True)))
        return [*counts.sum(0) / counts.sum(), unlike.sum() / max(long.sum(), 1)]
