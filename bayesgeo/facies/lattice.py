"""Lays one level of a multiple grid out so that a colour's neighbours are contiguous slices.

Cells of one colour are a whole template apart. Each colour is a block of a flat array, with an
unused row, column and layer that stand for everything beyond the grid's edges.
"""

import numpy as np
from jaxtyping import Int


class Lattice:
    """The nodes ``spacing`` apart on a grid of ``sides``. All vectors are (z, y, x).

    A ``rim`` of further nodes goes round them, except along a flat axis.
    """

    def __init__(
        self, sides: tuple[int, ...], spacing: np.ndarray, offsets: np.ndarray, rim: int, chunk: int
    ) -> None:
        self.spacing = spacing
        self.nodes = tuple(slice(None, None, int(step)) for step in spacing)
        self.within, self.rim = -(-np.array(sides) // spacing), rim * np.greater(sides, 1)
        self.inner = tuple(slice(a, a + n) for a, n in zip(self.rim, self.within, strict=True))
        self.shape = self.within + 2 * self.rim
        # Along a flat axis, a neighbour is off the grid however far it lies.
        offsets = offsets.clip(-self.shape, self.shape)
        reach = np.abs(offsets).max(0)
        period = reach + 1
        block = -(-self.shape // period) + (reach > 0)
        strides = np.array([block[1] * block[2], block[2], 1])
        self.chunks = int(-(-block.prod() // chunk))
        margin, length = strides @ (reach > 0), self.chunks * chunk
        self.size = int(2 * margin + period.prod() * length)

        def place(cells: tuple[np.ndarray, ...]) -> np.ndarray:
            pairs = (divmod(own, n) for own, n in zip(cells, period, strict=True))
            within, colour = zip(*pairs, strict=True)
            number = (colour[0] * period[1] + colour[1]) * period[2] + colour[2]
            return (
                margin + number * length + sum(a * b for a, b in zip(within, strides, strict=True))
            )

        colours = np.indices(np.minimum(period, self.shape)).reshape(3, -1, 1)
        around = np.vstack([(0, 0, 0), offsets]).T[:, None]
        # Where each colour's block starts, and then where each of its neighbours' does.
        self.starts: Int[np.ndarray, "colour neighbour+1"] = place(tuple(colours + around))
        self.places: Int[np.ndarray, "z y x"] = place(np.indices(self.shape, sparse=True))

    def rimmed(self, values: np.ndarray, fill: float | None = None) -> np.ndarray:
        """With ``fill`` in the rim, or else the nearest value."""
        widths = [*np.c_[self.rim, self.rim], *[(0, 0)] * (values.ndim - 3)]
        if fill is None:
            return np.pad(values, widths, "edge")
        return np.pad(values, widths, constant_values=fill)

    def flat(self, values: np.ndarray, fill: float, size: int) -> np.ndarray:
        """From values by node, with any further axes last."""
        flat = np.full((size, *values.shape[3:]), fill, values.dtype)
        flat[self.places] = values
        return flat
