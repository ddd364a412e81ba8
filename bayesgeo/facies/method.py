"""What every way of simulating facies provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from bayesgeo.facies.conditions import Conditions
from bayesgeo.facies.grid import Grid
from bayesgeo.inference.cores import usable_cores

BATCH_CELLS = 4_000_000  # A batch is narrower than usual if it would hold more than this.
DRIFT = 0.02

Curves = dict[int, Float[np.ndarray, "facies lag"]]


class Batch(NamedTuple):
    """Realizations, and some statistics of them by sweep, which should settle."""

    facies: Int[np.ndarray, "realization z y x"]
    history: dict[str, Float[np.ndarray, " sweep"]]


class Method(ABC):
    """``proportions`` is None if the model does not state them."""

    codes: tuple[int, ...]
    proportions: Float[np.ndarray, " facies"] | None = None
    # Whether a run that misses its targets is refused, and the most realizations in a batch.
    may_drift, widest = False, 16

    @abstractmethod
    def prepare(self, given: Conditions, width: int) -> Callable[[np.random.Generator], Batch]:
        """Does the work that batches share, and gives a function that makes one."""

    def variograms(self, grid: Grid) -> Curves:
        """For each axis of an array, the target at lags of 1, 2, … cells, in units of the sill."""
        return {}

    def unsettled(self, history: pd.DataFrame, cells: int) -> tuple[float, float]:
        """The largest change between the last two quarters of the last grid's sweeps, and the most
        that is allowed when the realizations hold this many ``cells``."""
        last = history.query("level == 0") if "level" in history else history
        quarter = max(len(last) // 4, 1)
        change = last.iloc[-quarter:].mean() - last.iloc[-2 * quarter :].iloc[:quarter].mean()
        return float(change.abs().max()), DRIFT + 2 / cells**0.5

    def batches(self, given: Conditions, count: int, seed: int) -> Iterator[Batch]:
        """Whole batches, so that a realization does not depend on how many follow it."""
        width = int(np.clip(BATCH_CELLS // given.grid.size, 1, self.widest))
        make = self.prepare(given, width)
        generators = np.random.default_rng(seed).spawn(-(-count // width))
        with ThreadPoolExecutor(
            min(usable_cores(), 1 + 2 * BATCH_CELLS // given.grid.size)
        ) as pool:
            yield from pool.map(make, generators)
