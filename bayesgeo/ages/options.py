"""The choices and limits of an age mixture, apart from the model so as to need no JAX."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from bayesgeo.tables.table import InputError

Family = Literal["skew-t", "skew-normal", "normal", "zero-width"]
Priors = Literal["geological", "richardson-green"]

# The parameters that each family has besides its weight.
PARAMETERS: dict[str, tuple[str, ...]] = {
    "skew-t": ("position", "spread", "skew", "tail"),
    "skew-normal": ("position", "spread", "skew"),
    "normal": ("position", "spread"),
    "zero-width": ("position",),
}

DEFAULT_BOUND = 30
LARGEST_BOUND = 240
FEWEST_GRAINS, MOST_GRAINS = 5, 20_000


def checked_grains(
    age: ArrayLike, error: ArrayLike, family: Family, priors: Priors
) -> tuple[np.ndarray, np.ndarray]:
    """Ages and errors as arrays of one length, if a mixture of this family can be fitted."""
    age, error = (np.ma.filled(np.ma.asarray(values, float), np.nan) for values in (age, error))
    if age.ndim != 1 or error.shape not in ((), age.shape):
        raise InputError(
            f"Give a list of ages and as many errors; got shapes {age.shape} and {error.shape}."
        )
    error = np.broadcast_to(error, age.shape)
    if not FEWEST_GRAINS <= len(age) <= MOST_GRAINS:
        raise InputError(
            f"A mixture needs {FEWEST_GRAINS} to {MOST_GRAINS:,} grains; got {len(age):,}."
        )
    exact = family != "zero-width" and not error.any()
    for wrong, rule in [
        (~np.isfinite(age + error), "Ages and errors must be finite numbers"),
        ((error <= 0) & (not exact), "Errors must be positive"),
    ]:
        if wrong.any():
            first = wrong.argmax()
            raise InputError(f"{rule}; index {first} holds {age[first]:g} ± {error[first]:g}.")
    if exact and np.ptp(age) == 0:
        raise InputError("The ages are all equal and have no errors, so they have no scale.")
    if exact and priors == "geological" and len(np.unique(age)) < len(age):
        raise InputError(
            "Equal ages with no error would let a component shrink onto them without limit. "
            "Give their rounding as an error: the rounding step divided by √12."
        )
    return age, error
