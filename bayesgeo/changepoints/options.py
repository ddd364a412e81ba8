"""The choices and limits of a change-point model, apart from the model so as to need no JAX."""

from typing import Any, NamedTuple, get_args

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from bayesgeo.changepoints.choices import Shape
from bayesgeo.tables.table import InputError

DEFAULT_BOUND, LARGEST_BOUND = 40, 640
FEWEST_POINTS, MOST_POINTS, MOST_CURVES = 5, 200_000, 16
# The default priors, in units of each curve's range.
LEVEL_MARGIN, LEAST_NOISE = 0.25, 1e-4


class Checked(NamedTuple):
    """A series that can be fitted, with the ends of each prior."""

    x: Float[np.ndarray, " point"]
    y: Float[np.ndarray, "point curve"]
    level_range: Float[np.ndarray, "curve 2"]
    noise_range: Float[np.ndarray, "curve 2"]
    extent: Float[np.ndarray, " 2"]


def _ends(name: str, given: Any, default: np.ndarray) -> np.ndarray:
    if given is None:
        return default
    ends = np.asarray(given, float)
    if ends.shape not in ((2,), default.shape) or not np.all(
        np.isfinite(ends).all(-1) & (ends[..., 0] < ends[..., 1])
    ):
        each = ", or such a pair for each curve" if default.ndim > 1 else ""
        raise InputError(f"{name} must be a low and a higher number{each}; got {given}.")
    return np.broadcast_to(ends, default.shape)


def checked_series(
    x: ArrayLike,
    y: ArrayLike,
    shape: Shape = "steps",
    level_range: ArrayLike | None = None,
    noise_range: ArrayLike | None = None,
    extent: ArrayLike | None = None,
) -> Checked:
    """The series and its priors as arrays, if it can be fitted. NaN in ``y`` is a missing value."""
    if shape not in get_args(Shape):
        raise InputError(f"shape must be one of {get_args(Shape)}; got {shape!r}.")
    if np.asarray(x).dtype.kind in "Mm":
        raise InputError("x holds dates. Give them as numbers, such as decimal years.")
    x, y = (np.ma.filled(np.ma.asarray(values, float), np.nan) for values in (x, y))
    if x.ndim != 1 or y.ndim not in (1, 2) or len(y) != len(x):
        raise InputError(f"Give a row of y for each x; got shapes {x.shape} and {y.shape}.")
    y = y[:, None] if y.ndim == 1 else y
    if not FEWEST_POINTS <= len(x) <= MOST_POINTS or not 1 <= y.shape[1] <= MOST_CURVES:
        raise InputError(
            f"A series needs {FEWEST_POINTS} to {MOST_POINTS:,} points and 1 to {MOST_CURVES} "
            f"curves; got {len(x):,} and {y.shape[1]}."
        )
    if (wrong := ~np.isfinite(x) | np.isinf(y).any(1)).any():
        raise InputError(f"Index {wrong.argmax()} has no finite position, or an infinite value.")
    if np.ptp(x) == 0:
        raise InputError("The positions are all equal, so there is nowhere for a change to lie.")
    for number, curve in enumerate(y.T, 1):
        known = curve[~np.isnan(curve)]
        if len(known) < FEWEST_POINTS or np.ptp(known) == 0:
            raise InputError(
                f"Curve {number} is constant or has under {FEWEST_POINTS} values. Leave it out."
            )
    low, high = np.nanmin(y, 0), np.nanmax(y, 0)
    margin = LEVEL_MARGIN * (high - low)
    levels = _ends("level_range", level_range, np.stack([low - margin, high + margin], 1))
    noise = _ends("noise_range", noise_range, np.outer(high - low, [LEAST_NOISE, 1]))
    ends = _ends("extent", extent, np.array([x.min(), x.max()]))
    if np.any(noise <= 0):
        raise InputError(f"noise_range must be above 0; got {noise_range!r}.")
    if x.min() < ends[0] or ends[1] < x.max():
        raise InputError(f"extent must hold every position, {x.min():g} to {x.max():g}.")
    middle = np.nanmedian(y, 0)
    if (wrong := (middle < levels[:, 0]) | (levels[:, 1] < middle)).any():
        raise InputError(
            f"level_range leaves out most of curve {wrong.argmax() + 1}, which runs from "
            f"{low[wrong][0]:g} to {high[wrong][0]:g}. Widen it."
        )
    return Checked(x, y, levels, noise, ends)
