"""Burial with compaction and erosion, in NumPy, as it does not depend on heat flow."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import exprel

from bayesgeo.basin.well import Layer, Lithology, Well

THICKEST, ERODED_CELLS, NEWTON_STEPS = 150.0, 12, 4


class Column(NamedTuple):
    """Cells from the top down. They have no thickness before they are laid, or once eroded.

    Attributes:
        resistance: To heat, in m² K/W.
        capacity, production: Under 1 m², in J/K and in W.
    """

    thickness: Float[np.ndarray, "*case age cell"]
    resistance: Float[np.ndarray, "*case age cell"]
    capacity: Float[np.ndarray, "*case age cell"]
    production: Float[np.ndarray, "*case age cell"]


class Rock(NamedTuple):
    """A mixture. Each property has a value for each of its lithologies."""

    shares: np.ndarray
    parts: Any

    @classmethod
    def of(cls, layer: Layer, well: Well) -> "Rock":
        parts = np.transpose([well.lithologies[name] for name in layer.shares])
        return cls(np.array(list(layer.shares.values())), Lithology(*parts))

    def porosity(self, depth: np.ndarray) -> np.ndarray:
        return np.exp(-self.parts.decay * depth[..., None]) @ (self.shares * self.parts.porosity)

    def grains(self, top: np.ndarray, thickness: np.ndarray) -> np.ndarray:
        """The thickness that the grains alone would have."""
        decay = self.parts.decay
        mean = np.exp(-decay * top[..., None]) * exprel(-decay * thickness[..., None])
        return thickness * (1 - mean @ (self.shares * self.parts.porosity))

    def thickness(self, top: np.ndarray, grains: np.ndarray) -> np.ndarray:
        thickness = grains / (1 - self.porosity(top))
        for _ in range(NEWTON_STEPS):
            thickness -= (self.grains(top, thickness) - grains) / (
                1 - self.porosity(top + thickness)
            )
        return thickness


def _edges(layer: Layer, depths: np.ndarray) -> np.ndarray:
    count = int(np.ceil((layer.bottom - layer.top) / THICKEST))
    inside = depths[(layer.top < depths) & (depths < layer.bottom)]
    return np.unique([*np.linspace(layer.top, layer.bottom, count + 1), *inside])


def _shares(layer: Layer, depths: np.ndarray) -> np.ndarray:
    """How far down a layer the edges of its cells lie."""
    if layer.erosion:
        return np.linspace(0, 1, ERODED_CELLS + 1)
    return (_edges(layer, depths) - layer.top) / (layer.bottom - layer.top)


def places(well: Well, depths: np.ndarray) -> Int[np.ndarray, " depth"]:
    """How many cells lie above each depth. At an unconformity, eroded ones lie below, but not at
    the surface."""
    bottoms = [
        np.full(ERODED_CELLS, own.top) if own.erosion else _edges(own, depths)[1:]
        for own in well.layers()
    ]
    edges = np.hstack([0, *bottoms])
    return np.maximum(np.searchsorted(edges, depths), (edges == 0).sum() - 1)


def _progress(ages: np.ndarray, first: float, last: float) -> np.ndarray:
    return np.clip((first - ages) / (first - last), 0, 1)


def _cells(
    well: Well, eroded: Float[np.ndarray, "case erosion"], ages: np.ndarray, depths: np.ndarray
) -> Iterator[tuple[Rock, np.ndarray, np.ndarray]]:
    """Each cell's rock, thickness and thickness of grains."""
    top = np.zeros((len(eroded), len(ages)))
    for layer in well.layers():
        rock, shares, erosion = Rock.of(layer, well), _shares(layer, depths), layer.erosion
        whole = eroded[:, [well.erosion.index(erosion)]] if erosion else layer.bottom - layer.top
        for upper, lower in pairwise(shares):
            young, old = layer.top_age + np.array([upper, lower]) * (
                layer.bottom_age - layer.top_age
            )
            # Compaction does not reverse, so a cell keeps the porosity of its greatest depth.
            deepest = np.maximum.accumulate(top[:, ::-1], 1)[:, ::-1]
            measured = deepest[
                :, int(np.searchsorted(ages, erosion.ages[1] if erosion else 0)), None
            ]
            grains = rock.grains(measured, np.broadcast_to((lower - upper) * whole, measured.shape))
            grains = grains * _progress(ages, old, young)
            left: Any = 1.0
            if erosion:
                left = 1 - _progress(
                    ages, *(erosion.ages[1] - np.array([upper, lower]) * np.ptp(erosion.ages))
                )
            thickness = left * rock.thickness(deepest, grains)
            yield rock, thickness, left * grains
            top = top + thickness


def bury(
    well: Well, eroded: Float[np.ndarray, "case erosion"], ages: np.ndarray, depths: np.ndarray
) -> Column:
    """The column at each of ``ages``, which rise from 0 and hold the start of every erosion.

    ``eroded`` gives each erosion's thickness. Cells are parted at today's ``depths``.
    """
    water, cells = well.lithologies["water"], []
    for (shares, parts), thickness, grains in _cells(well, eroded, ages, depths):
        solid = grains / np.maximum(thickness, 1e-12)
        conductivity = np.exp(
            solid * (shares @ np.log(parts.conductivity))
        ) * water.conductivity ** (1 - solid)
        capacity = grains * (shares @ (parts.density * parts.heat_capacity))
        capacity += (thickness - grains) * water.density * water.heat_capacity
        cells.append(
            (
                thickness,
                thickness / conductivity,
                capacity,
                grains * (shares @ parts.heat_production),
            )
        )
    return Column(*np.moveaxis(np.array(cells), 0, -1))
