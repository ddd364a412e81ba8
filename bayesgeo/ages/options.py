"""The choices and limits of an age mixture, apart from the model so as to need no JAX."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, BeforeValidator, Field

from bayesgeo.ages.choices import Family, Priors
from bayesgeo.tables.settings import Strict, wide
from bayesgeo.tables.table import InputError

# The parameters that each family has besides its weight.
PARAMETERS: dict[str, tuple[str, ...]] = {
    "skew-t": ("position", "spread", "skew", "tail"),
    "skew-normal": ("position", "spread", "skew"),
    "normal": ("position", "spread"),
    "zero-width": ("position",),
}

DEFAULT_BOUND = 30
LARGEST_BOUND = 240
FEWEST_GRAINS, MOST_GRAINS, MOST_SAMPLES = 5, 20_000, 20_000
MOST_SHARING = 40  # Samples.
DISCORDANCE = -5.0, 20.0  # Percent.


class Reading(Strict):
    """How to read a file of ages. ``read`` describes each."""

    sigma: Literal[1, 2] | None = None
    samples: Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = []
    sheet: str | None = None
    age_column: str | None = None
    error_column: str | None = None
    sample_column: str | None = None
    errors: Path | None = None
    one_sample: bool = False
    cutoff: float = Field(default=1000.0, gt=0)
    discordance: Annotated[tuple[float, float], AfterValidator(wide)] | None = None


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
            "Give their rounding as an error: the rounding step divided by √12. Or use the priors "
            "richardson-green."
        )
    return age, error


def checked_samples(
    samples: Mapping[str, Any], family: Family
) -> tuple[np.ndarray, np.ndarray, None, np.ndarray]:
    """The ages and errors of samples that are to share components, and each grain's sample."""
    if not 2 <= len(samples) <= MOST_SHARING:
        raise InputError(f"2 to {MOST_SHARING} samples can share components; got {len(samples)}.")
    if len(units := {own.unit for own in samples.values() if hasattr(own, "unit")}) > 1:
        raise InputError(f"The samples are in different units, {sorted(units)}. Use one.")
    pairs = ((own.age, own.error) if hasattr(own, "age") else own for own in samples.values())
    ages, errors = zip(*(checked_grains(a, e, family, "geological") for a, e in pairs), strict=True)
    age, error = checked_grains(np.hstack(ages), np.hstack(errors), family, "geological")
    return age, error, None, np.repeat(np.arange(len(ages)), list(map(len, ages)))


def checked_positive(age: ArrayLike, error: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """For a model of the logarithms."""
    age, error = checked_grains(age, error, "zero-width", "geological")
    if (age <= 0).any():
        raise InputError(f"A minimum age needs positive ages; one is {age.min():g}.")
    return age, error


def checked_counts(sample: Any) -> np.ndarray:
    """Which grains of a sample of ``thermochron.read`` say anything of their age."""
    grains = sample.ages
    if grains.empty or grains["ns"].isna().all():
        raise InputError(
            f"Sample {sample.name!r} has no counts of tracks. `bayesgeo ages` fits ages."
        )
    counted = (grains["ns"] + grains["ni"] != 0).to_numpy()
    if counted.sum() < FEWEST_GRAINS:
        raise InputError(f"Sample {sample.name!r} has under {FEWEST_GRAINS} grains with tracks.")
    return counted
