"""Matches the exchangeable slots of one draw with those of the others."""

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

PILOT_DRAWS, MOST_ROUNDS, MOST_BEGINNINGS, BATCH = 1000, 20, 6, 4096
LEAST_SPREAD = 1e-6  # Of a column's spread over all slots.

Table = Float[np.ndarray, "draw slot column"]
Order = Int[np.ndarray, "draw label"]


def _moments(table: Table, order: Order) -> tuple[np.ndarray, np.ndarray]:
    labelled = np.take_along_axis(table, order[..., None], 1)
    return labelled.mean(0), labelled.std(0) + LEAST_SPREAD


def _assign(table: Table, mean: np.ndarray, spread: np.ndarray) -> Order:
    columns = table.transpose(0, 2, 1)
    costs = spread**-2 @ columns**2 - 2 * (mean / spread**2) @ columns
    order = costs.argmin(2)
    for draw in np.flatnonzero((np.diff(np.sort(order)) == 0).any(1)):
        order[draw] = linear_sum_assignment(costs[draw])[1]
    return order


def _labels(pilot: Table, column: int) -> tuple[np.ndarray, np.ndarray]:
    """Each label's mean and spread, from a beginning in order of one column."""
    order = pilot[..., column].argsort(1)
    for _ in range(MOST_ROUNDS):
        mean, spread = _moments(pilot, order)
        before, order = order, _assign(pilot, mean, spread)
        if np.array_equal(before, order):
            break
    rising = mean[:, column].argsort()
    return mean[rising], spread[rising]


def matching_order(table: Table) -> Order:
    """For each draw, the slot that gets each label, so that labels are as compact as can be.

    Each label has a normal law, and draws and laws are fitted to each other in turn (Celeux 1998).
    Labels rise in the column that separates them best.
    """
    pilot = np.nan_to_num(table[:: max(len(table) // PILOT_DRAWS, 1)])
    centre, scale = pilot.mean((0, 1)), np.where(np.ptp(pilot, (0, 1)), pilot.std((0, 1)), 1)
    pilot = (pilot - centre) / scale
    tried = [_labels(pilot, column) for column in range(min(table.shape[2], MOST_BEGINNINGS))]
    mean, spread = min(tried, key=lambda labels: np.log(labels[1]).sum())
    rising = mean[:, np.argmax(mean.std(0) / spread.mean(0))].argsort()
    batches = (np.nan_to_num(table[first : first + BATCH]) for first in range(0, len(table), BATCH))
    return np.concatenate([_assign((b - centre) / scale, mean, spread) for b in batches])[:, rising]
