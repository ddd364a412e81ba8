"""A regular grid in GSLIB's conventions. Arrays on it are (z, y, x), and vectors (x, y, z)."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from jaxtyping import Float, Int
from pydantic import Field, model_validator

from bayesgeo.tables.settings import Strict
from bayesgeo.tables.table import InputError

MOST_CELLS, MOST_VALUES = 20_000_000, 1_000_000_000


class Grid(Strict):
    """The numbers of cells along x, y and perhaps z.

    Attributes:
        spacing: The sides of a cell. By default, 1.
        origin: The centre of the first cell. By default, half a cell from 0.
    """

    shape: tuple[Annotated[int, Field(ge=1)], ...] = Field(min_length=2, max_length=3)
    spacing: tuple[Annotated[float, Field(gt=0)], ...] | None = None
    origin: tuple[float, ...] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(given and len(given) != len(self.shape) for given in (self.spacing, self.origin)):
            raise ValueError("give a spacing and an origin for each axis of the shape")
        if self.size > MOST_CELLS:
            raise ValueError(f"there are {self.size:,} cells; the limit is {MOST_CELLS:,}")
        return self

    @classmethod
    def of(cls, grid: "Grid | Sequence[int]") -> "Grid":
        return grid if isinstance(grid, Grid) else cls.checked({"shape": grid}, "The grid")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def sides(self) -> tuple[int, int, int]:
        """The shape of an array on it, with z even if it is flat."""
        nx, ny, nz = (*self.shape, 1)[:3]
        return nz, ny, nx

    @property
    def cell(self) -> Float[np.ndarray, " 3"]:
        return np.array([*(self.spacing or ()), 1, 1, 1][:3], float)

    @property
    def first(self) -> Float[np.ndarray, " 3"]:
        return np.append(self.origin or (), self.cell[len(self.origin or ()) :] / 2)

    @property
    def coordinates(self) -> dict[str, np.ndarray]:
        """The centres of the cells, in the order of an array's axes."""
        axes = zip("xyz", self.shape, self.first, self.cell, strict=False)
        return {name: first + side * np.arange(n) for name, n, first, side in reversed(list(axes))}

    def index(
        self, points: Float[np.ndarray, "point axis"], what: str
    ) -> Int[np.ndarray, " point"]:
        """The flat index of each point's cell. The grid's far faces belong to it."""
        axes = len(self.shape)
        position = (points - self.first[:axes]) / self.cell[:axes] + 0.5
        position = position.round(9)
        if (off := ~((position >= 0) & (position <= self.shape)).all(1)).any():
            low = self.first[:axes] - self.cell[:axes] / 2
            raise InputError(
                f"{off.sum():,} of the {what} lie off the grid, the first at "
                f"{spelt(points[off][0])}. The grid runs from {spelt(low)} to "
                f"{spelt(low + self.cell[:axes] * self.shape)}. Set its origin and spacing."
            )
        cells = np.minimum(position.astype(int), np.subtract(self.shape, 1))
        return np.ravel_multi_index(tuple(cells.T[::-1]), self.shape[::-1])

    def require_room(self, realizations: int, bytes_a_cell: int = 1) -> None:
        if not 1 <= realizations <= (most := MOST_VALUES // (self.size * bytes_a_cell)):
            raise InputError(f"On this grid, ask for 1 to {most:,} realizations at a time.")


def spelt(point: np.ndarray) -> str:
    return f"({', '.join(f'{value:.10g}' for value in point)})"


def box(reach: Any) -> Int[np.ndarray, "offset 3"]:
    """Every offset up to ``reach`` either way along each axis, but that of 0."""
    offsets = np.indices([2 * far + 1 for far in reach]).reshape(3, -1).T - reach
    return offsets[offsets.any(1)]
