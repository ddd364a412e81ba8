"""What realizations must honour, checked and laid on the grid. Facies are numbered from 0 here."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.special import softmax

from bayesgeo.facies.grid import Grid, spelt
from bayesgeo.tables.table import InputError, listed

UNKNOWN, MOST_FACIES, LARGEST_CODE = -1, 64, 32767
ROUNDING = 0.011  # By which probabilities may miss a sum of 1.
LEAST = 1e-6

Proportions = Mapping[int, float]


def checked_codes(codes: Any) -> tuple[int, ...]:
    values = np.asarray(codes)
    numeric = values.dtype.kind in "biuf"
    if not numeric or not np.all((values % 1 == 0) & (values >= 0) & (values <= LARGEST_CODE)):
        shown = listed(values.tolist())
        raise InputError(f"Facies codes must be whole numbers from 0 to {LARGEST_CODE}: {shown}.")
    if not 2 <= len(set(values)) == len(values) <= MOST_FACIES:
        raise InputError(f"There must be 2 to {MOST_FACIES} facies, not {len(set(values)):,}.")
    return tuple(map(int, values))


def summing_to_one(values: Any, what: str) -> Float[np.ndarray, "facies *place"]:
    values = np.asarray(values, "float32" if np.ndim(values) > 2 else float)
    total = values.sum(0)
    if (wrong := ~((np.abs(total - 1) <= ROUNDING) & (values >= 0).all(0))).any():
        first = values.reshape(len(values), -1)[:, wrong.argmax()]
        place = f" at place {wrong.argmax() + 1:,}" if total.size > 1 else ""
        raise InputError(
            f"The {what} must be from 0 to 1 and sum to 1, but are {spelt(first)}{place}."
        )
    return values / total


def split(proportions: Proportions) -> tuple[tuple[int, ...], Float[np.ndarray, " facies"]]:
    """The codes in order, and their shares."""
    shares = summing_to_one(list(proportions.values()), "proportions")
    if not shares.all():
        raise InputError("Leave out a facies whose proportion is 0.")
    return checked_codes(list(proportions)), shares


def by_code(given: Proportions | list[float], codes: Collection[int]) -> dict[int, float]:
    """In the order of ``codes``. A list is in the order of increasing code."""
    named = dict(zip(sorted(codes), given, strict=False)) if isinstance(given, list) else given
    if len(given) != len(codes) or set(named) != set(codes):
        raise InputError(f"Give a proportion for each of the facies {listed(list(codes))}.")
    return {code: named[code] for code in codes}


@dataclass(frozen=True, eq=False)
class Conditions:
    """``soft`` holds likelihoods at ``soft_cells``. ``trend`` broadcasts over the grid."""

    grid: Grid
    codes: tuple[int, ...]
    hard: Int[np.ndarray, "z y x"]
    active: Bool[np.ndarray, "z y x"]
    soft_cells: Int[np.ndarray, " soft"]
    soft: Float[np.ndarray, "soft facies"]
    trend: Float[np.ndarray, "facies #z #y #x"] | None
    proportions: Float[np.ndarray, " facies"] | None

    @property
    def size(self) -> int:
        return int((self.hard != UNKNOWN).sum()) + len(self.soft)

    @property
    def cells(self) -> Int[np.ndarray, "3 datum"]:
        """The (z, y, x) of the hard data, and then of the soft."""
        flat = np.append(np.flatnonzero(self.hard != UNKNOWN), self.soft_cells)
        return np.array(np.unravel_index(flat, self.grid.sides))

    @property
    def local(self) -> Float[np.ndarray, "facies #z #y #x"]:
        """The target proportions by cell, which are equal where the model states none."""
        even = np.full(len(self.codes), 1 / len(self.codes))
        overall = even if self.proportions is None else self.proportions
        return overall[:, None, None, None] if self.trend is None else self.trend


def _on_grid(values: Any, grid: Grid, what: str, leading: tuple[int, ...] = ()) -> np.ndarray:
    """A map of (y, x) serves every layer."""
    values, allowed = np.asarray(values), [grid.sides, grid.sides[1:], (1, *grid.sides[1:])]
    if values.shape not in [(*leading, *shape) for shape in allowed]:
        wanted = (*leading, *grid.shape[::-1])
        raise InputError(f"The {what} has the shape {values.shape}, not {wanted}, with x last.")
    return values.reshape(*leading, -1, *grid.sides[1:])


def _cells(table: pd.DataFrame, grid: Grid, what: str, others: Sequence[Any]) -> np.ndarray:
    axes = list("xyz"[: len(grid.shape)])
    if missing := [name for name in (*axes, *others) if name not in table]:
        raise InputError(f"The {what} need the columns {listed(missing)}.")
    if "z" not in axes and "z" in table and table["z"].nunique() > 1:
        raise InputError(f"The {what} lie at several z, so give the grid a third axis.")
    return grid.index(table[axes].to_numpy(float), what)


def _hard(table: pd.DataFrame, grid: Grid, codes: tuple[int, ...]) -> Int[np.ndarray, " cell"]:
    cells, hard = _cells(table, grid, "hard data", ["facies"]), np.full(grid.size, UNKNOWN, "int8")
    numbers = pd.Index(codes).get_indexer(table["facies"])
    if (numbers < 0).any():
        strange = listed(table["facies"][numbers < 0].unique().tolist())
        raise InputError(f"The hard data hold {strange}, but the facies are {listed(codes)}.")
    hard[cells] = numbers
    if (clash := hard[cells] != numbers).any():
        both = table[cells == cells[clash][0]].drop_duplicates("facies")
        points = map(spelt, both[list("xyz"[: len(grid.shape)])].to_numpy(float))
        raise InputError(
            f"Hard data of facies {listed(both['facies'].tolist())} share a cell, at "
            f"{' and '.join(points)}. Use smaller cells, or keep one."
        )
    return hard


def _calibrated(secondary: np.ndarray, hard: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Probabilities given a variable that is normal in each facies, with one pooled variance."""
    values, numbers = np.broadcast_to(secondary, hard.shape)[hard >= 0], hard[hard >= 0]
    counts = np.bincount(numbers, minlength=len(shares))
    if counts.min() < 2:
        raise InputError("A secondary variable needs two hard data of each facies to calibrate it.")
    means = np.bincount(numbers, values) / counts
    variance = ((values - means[numbers]) ** 2).sum() / (len(values) - len(shares))
    variance += LEAST * (secondary.var() or 1)
    scores = np.subtract.outer(means, secondary) ** 2 / (-2 * variance)
    return softmax(scores + np.log(shares)[:, None, None, None], axis=0).astype("float32")


def conditions(
    grid: Grid,
    codes: tuple[int, ...],
    proportions: np.ndarray | None,
    *,
    hard: pd.DataFrame | None = None,
    soft: pd.DataFrame | None = None,
    mask: Any = None,
    trend: Mapping[int, Any] | None = None,
    vertical: Mapping[int, Any] | None = None,
    secondary: Any = None,
) -> Conditions:
    """``simulate`` describes the arguments."""
    active = np.ones(grid.sides, bool)
    if mask is not None:
        if not np.isin(mask, (0, 1)).all() or not np.any(mask):
            raise InputError("A mask holds 1 in the cells to simulate, and 0 in the others.")
        active &= _on_grid(mask, grid, "mask").astype(bool)
    fixed = np.full(grid.size, UNKNOWN, "int8") if hard is None else _hard(hard, grid, codes)
    fixed = fixed.reshape(grid.sides)
    shares = np.full(len(codes), 1 / len(codes)) if proportions is None else proportions

    cells, odds = np.zeros(0, int), np.zeros((0, len(codes)))
    if soft is not None:
        cells = _cells(soft, grid, "soft data", codes)
        odds = summing_to_one(soft[list(codes)].to_numpy().T, "soft probabilities").T / shares
        if len(set(cells)) < len(cells):
            raise InputError("Two soft data share a cell. Use smaller cells, or keep one.")
        known = fixed.ravel()[cells]
        if not odds[known >= 0, known[known >= 0]].all():
            raise InputError("A soft datum gives probability 0 to the hard datum in its cell.")
        cells, odds = cells[known < 0], odds[known < 0]

    trends = []
    for what, given in {"trend": trend, "vertical proportions": vertical}.items():
        if given is not None:
            if set(given.keys()) != set(codes):
                raise InputError(f"Give the {what} of each of the facies {listed(codes)}.")
            values = np.array([given[code] for code in codes], "float32")
            if what == "trend":
                values = _on_grid(values, grid, what, (len(codes),))
            elif values.shape[1:] != grid.sides[:1]:
                raise InputError(f"Give {what} for each of {grid.sides[0]} layers, lowest first.")
            else:
                values = values[..., None, None]
            trends.append(summing_to_one(_filled(values, active, shares), what))
    if secondary is not None:
        values = _on_grid(secondary, grid, "secondary variable").astype(float)[None]
        values = _filled(values, active | (fixed >= 0), np.nanmean(values)[None])[0]
        if not np.isfinite(values).all():
            raise InputError("The secondary variable has gaps. Fill them, or mask those cells.")
        trends.append(_calibrated(values, fixed, shares))
    local: Any = None
    for own in trends:  # Each multiplies the odds, as if they were independent given the facies.
        product: Any = np.maximum(own, LEAST)
        if local is not None:
            product = product * (local / shares[:, None, None, None])
        local = (product / product.sum(0)).astype("float32")
    return Conditions(grid, codes, fixed, active, cells, odds, local, proportions)


def _filled(values: np.ndarray, active: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """With ``usual`` in the gaps that the mask hides."""
    across = tuple(axis for axis, size in enumerate(values.shape[1:]) if size == 1)
    gaps = np.isnan(values).any(0) | ~values.any(0)
    hidden = gaps & ~active.any(across, keepdims=True)
    return np.where(hidden, usual[:, None, None, None], values)
