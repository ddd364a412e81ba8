"""Stands a few weighted grains in for many that are alike in age and in error."""

import heapq
from itertools import count

import numpy as np
from jaxtyping import Float

FEWEST, GRAINS_A_CLUSTER = 384, 12


def clustered(
    age: Float[np.ndarray, " grain"], error: Float[np.ndarray, " grain"], padded: int
) -> Float[np.ndarray, "3 cluster"]:
    """Each cluster's age, error and number of grains. The most scattered is halved, in turn."""
    numbers = count()

    def entry(rows: np.ndarray) -> tuple[float, int, np.ndarray, np.ndarray]:
        own = np.array([age[rows] / error[rows].min(), 2 * np.log(error[rows])])
        scatter = own.var(1)
        widest = own[scatter.argmax()]
        lower = widest < widest.mean()
        divisible = 0 < lower.sum() < len(rows)
        return -len(rows) * scatter.sum() * divisible, next(numbers), rows, lower

    wanted, heap = max(FEWEST, padded // GRAINS_A_CLUSTER), [entry(np.arange(len(age)))]
    while len(heap) < wanted and heap[0][0] < 0:
        *_, rows, lower = heapq.heappop(heap)
        for half in (rows[lower], rows[~lower]):
            heapq.heappush(heap, entry(half))
    found = np.array(
        [(age[r].mean(), np.exp(np.log(error[r]).mean()), len(r)) for *_, r, _ in heap]
    ).T
    found = np.pad(found, ((0, 0), (0, wanted - len(heap))), "wrap")
    found[2, len(heap) :] = 0
    return found
