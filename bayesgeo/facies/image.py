"""Checks a training image, which needs no JAX."""

from typing import Any

import numpy as np
from jaxtyping import Int

from bayesgeo.facies.conditions import UNKNOWN, checked_codes
from bayesgeo.facies.grid import MOST_CELLS, Grid
from bayesgeo.tables.table import InputError

FEWEST_CELLS = 400


def numbered(image: Any) -> tuple[tuple[int, ...], Int[np.ndarray, "z y x"]]:
    """Its codes, and its cells as places among them. NaN and negative cells are unknown."""
    image = np.asarray(image)
    if image.ndim not in (2, 3) or image.dtype.kind not in "biuf" or image.size > MOST_CELLS:
        raise InputError(f"A training image is a 2D or 3D array of up to {MOST_CELLS:,} codes.")
    known = image >= 0
    if known.sum() < FEWEST_CELLS:
        raise InputError(f"A training image needs at least {FEWEST_CELLS} cells with a facies.")
    codes = checked_codes(np.unique(image[known]))
    numbers = np.where(known, np.searchsorted(codes, image), UNKNOWN).astype("int8")
    return codes, numbers.reshape(-1, *image.shape[-2:])


def require_fit(sides: tuple[int, ...], grid: Grid) -> None:
    if any(own == 1 < wanted for own, wanted in zip(sides, grid.sides, strict=True)):
        raise InputError("The training image is flat along an axis on which the grid is not.")
