"""Finds the numbers that stand for no value, such as -999.25."""

import re
from collections.abc import Collection

import numpy as np
from jaxtyping import Float

# -999, 9999.9, -999.25, -99.99 and their kin.
NINES = re.compile(r"-?9{3,}(\.9+|\.25)?|-99\.9+")
CERTAIN = (-999.25, -9999.25)
# Fill values such as NetCDF's 9.97e36 are at least this large.
HUGE = 1e30
REPEATED = 3


def is_apart(value: float, others: Float[np.ndarray, " value"], ranges: float) -> bool:
    """Whether ``value`` lies outside the others by more than this share of their range."""
    if not others.size:
        return True
    margin = ranges * np.ptp(others)
    return not others.min() - margin <= value <= others.max() + margin


def find_nulls(
    values: Float[np.ndarray, " row"], given: Collection[float]
) -> tuple[list[float], list[float]]:
    """The null codes among ``values``, and the numbers that may be either codes or data."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    certain = np.isin(distinct, [*given, *CERTAIN])
    suspect = np.array(
        [abs(v) >= HUGE or bool(NINES.fullmatch(f"{v:.7g}")) for v in distinct], bool
    )
    rest = distinct[~certain & ~suspect]
    nulls, doubtful = distinct[certain].tolist(), []
    for value, count in zip(distinct[suspect & ~certain], counts[suspect & ~certain], strict=True):
        # A large value is more often real than a negative one, so it must lie farther out.
        if is_apart(value, rest, 0.1 if value < 0 else 1):
            nulls.append(float(value))
        elif value < 0 or count >= REPEATED:
            doubtful.append(float(value))
    # A logging tool may write a code of its own, which shows as one far value that recurs.
    if len(rest) > 10:
        for value, others in [(rest[0], rest[1:]), (rest[-1], rest[:-1])]:
            if counts[distinct == value] >= REPEATED and is_apart(value, others, 1):
                doubtful.append(float(value))
    return nulls, doubtful
