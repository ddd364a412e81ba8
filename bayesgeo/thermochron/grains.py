"""What the grains of a sample say of its fission-track age.

The work is done in the spontaneous tracks that a unit of today's uranium has left, which is
(exp(λt) - 1) / λ: the *clock*, in Myr.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import ndimage, special, stats

from bayesgeo.thermochron.decay import LAMBDA
from bayesgeo.thermochron.samples import Sample

# The scale of the half-normal prior on how far true ages scatter, in their logarithm.
DISPERSION = 0.3
DISPERSIONS = DISPERSION * np.linspace(0.1, 2.1, 21) ** 2
LOG_CLOCKS = np.arange(-9.0, 12.0, 0.004)
# A likelihood is tabulated at sinh(u) widths from its centre, for these u.
KNOTS = np.linspace(-7, 7, 256)
WIDTH = 0.02
# Counts by laser are treated as if each had this many times as many induced tracks.
MANY = 1e6


def clock(age: Any) -> np.ndarray:
    return np.expm1(LAMBDA * age) / LAMBDA


def age_at(clock: Any) -> np.ndarray:
    return np.log1p(LAMBDA * clock) / LAMBDA


def log_clocks(grains: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each grain's own estimate, with its standard error. Half a track stands for none."""
    if grains["ns"].isna().all():
        age, minus, plus = grains[["age", "minus", "plus"]].to_numpy().T
        age = np.maximum(age, plus / 10)
        error = np.where(minus < age, (minus + plus) / 2 / age, np.log1p(plus / age))
        uneven = (minus < age) & (minus != plus)
        error[uneven] = np.log((age + plus)[uneven] / (age - minus)[uneven]) / 2
        return np.log(clock(age)), error
    ns, ni, scale, error = grains[["ns", "ni", "scale", "scale_error"]].to_numpy().T
    half = 0.5 * ((ns == 0) | (ni == 0))
    variance = 1 / (ns + half) + np.nan_to_num(1 / (ni + half)) + error**2
    return np.log((ns + half) / np.nan_to_num(ni + half, nan=1) / scale), np.sqrt(variance)


def _log_likelihoods(grains: pd.DataFrame) -> Float[np.ndarray, "grain clock"]:
    """Of each grain at each of ``LOG_CLOCKS``, up to a constant."""
    if grains["ns"].notna().any():
        ns, ni, scale = grains[["ns", "ni", "scale"]].to_numpy().T[..., None]
        odds = LOG_CLOCKS + np.log(scale)
        # Given their sum, two Poisson counts are binomial, whatever the grain's uranium.
        rest = np.where(np.isnan(ni), np.exp(odds), (ns + ni) * np.logaddexp(0, odds))
        return ns * odds - rest
    age, minus, plus = grains[["age", "minus", "plus"]].to_numpy().T[..., None]
    true = age_at(np.exp(LOG_CLOCKS))
    with np.errstate(all="ignore"):
        # A symmetric error comes from a relative one. An uneven pair marks an interval's ends.
        younger = np.where(minus == plus, minus / age, -np.log1p(-minus / age))
        older = np.where(minus == plus, plus / age, np.log1p(plus / age))
        relative = np.log(true / age) / np.where(true < age, younger, older)
        absolute = (true - age) / np.where((true < age) & (minus > 0), minus, plus)
    return -(np.where((minus > 0) & (minus < age), relative, absolute) ** 2) / 2


def likelihood_curve(
    grains: pd.DataFrame, dispersed: bool = True
) -> tuple[float, Float[np.ndarray, " knot"]]:
    """The centre and the table of a population's log likelihood, against its log clock.

    Each grain's own log clock is normal about the population's. Those, and their dispersion, are
    integrated out.
    """
    if grains.empty:
        return 0.0, np.zeros(len(KNOTS))
    logs, spacing = _log_likelihoods(grains), LOG_CLOCKS[1] - LOG_CLOCKS[0]
    each = np.exp(logs - logs.max(1, keepdims=True))
    for row, error in zip(each, grains["scale_error"].fillna(0), strict=True):
        if error > spacing:
            row[:] = ndimage.gaussian_filter1d(row, min(error, 2) / spacing, mode="nearest")

    def at(places: np.ndarray, spread: float) -> np.ndarray:
        # A wide dispersion needs only a coarse grid.
        starts = np.arange(0, len(LOG_CLOCKS), max(int(spread / spacing / 4), 1))
        sizes = np.diff(starts, append=len(LOG_CLOCKS))
        middles: Any = np.add.reduceat(LOG_CLOCKS, starts) / sizes
        distance: Any = middles[:, None] - places.clip(middles[0], middles[-1])
        distance = distance / spread
        kernel = np.exp(-np.minimum(distance**2, 1200) / 2)
        binned = np.add.reduceat(each, starts, 1)
        return np.log(binned @ (kernel / (sizes @ kernel)) + 1e-300).sum(0)

    estimates, errors = log_clocks(grains)
    centre = float(np.average(estimates, weights=1 / (errors**2 + 0.1**2)))
    spreads = DISPERSIONS if dispersed else DISPERSIONS[:1]
    weights = stats.halfnorm.pdf(spreads, scale=DISPERSION) * np.sqrt(spreads)
    tables = [at(centre + WIDTH * np.sinh(KNOTS), spread) for spread in spreads]
    return centre, special.logsumexp(tables, 0, b=weights[:, None] / weights.sum())


class Statistics(NamedTuple):
    """Ages and their standard errors in Ma, and the χ² test of one common age."""

    grains: int
    pooled_age: float
    pooled_error: float
    central_age: float
    central_error: float
    dispersion: float
    chi_squared: float
    p_value: float


def _from_counts(grains: pd.DataFrame) -> tuple[float, ...]:
    """Galbraith's (2005) estimates: clocks, their relative variances, the dispersion and χ²."""
    ns, ni, scale, error = grains[["ns", "ni", "scale", "scale_error"]].to_numpy().T
    laser = np.isnan(ni)
    exposure = np.where(laser, scale, ni * scale)
    unit = exposure.sum() / (MANY * max(ns.sum(), 1) if laser.all() else ni.sum())
    ni, total = exposure / unit, max(ns.sum(), 0.5)
    ns, ni, error = (array[ns + ni > 0] for array in (ns, ni, error))
    m, share, spread = ns + ni, total / (total + ni.sum()), 0.15
    variance = m * share * (1 - share) + (m * share * error) ** 2
    chi_squared = ((ns - m * share) ** 2 / variance).sum()
    pooled = (
        total / ni.sum() / unit,
        1 / total + 1 / ni.sum() + ((ni * error) ** 2).sum() / ni.sum() ** 2,
    )
    for _ in range(30):
        binomial = share * (1 - share)
        weights = m / (binomial + (m - 1) * binomial**2 * (spread**2 + error**2))
        spread *= math.sqrt((weights**2 * (ns / m - share) ** 2).sum() / weights.sum())
        share = np.average(ns / m, weights=weights) or share
    central = share / (1 - share) / unit, 1 / ((share * (1 - share)) ** 2 * weights.sum())
    return *pooled, *central, spread, chi_squared


def _from_ages(grains: pd.DataFrame) -> tuple[float, ...]:
    """The same for ages that are normal in their logarithm."""
    (logs, errors), spread = log_clocks(grains), 0.15
    mean = pooled = np.average(logs, weights=errors**-2)
    for _ in range(30):
        weights = 1 / (errors**2 + spread**2)
        spread *= math.sqrt((weights**2 * (logs - mean) ** 2).sum() / weights.sum())
        mean = np.average(logs, weights=weights)
    chi_squared = (((logs - pooled) / errors) ** 2).sum()
    return (
        np.exp(pooled),
        1 / (errors**-2).sum(),
        np.exp(mean),
        1 / weights.sum(),
        spread,
        chi_squared,
    )


def statistics(grains: pd.DataFrame, calibration_error: float) -> Statistics:
    estimate = _from_counts if grains["ns"].notna().any() else _from_ages
    *clocks, spread, chi_squared = estimate(grains)
    ages = []
    for value, variance in (clocks[:2], clocks[2:]):
        ages += [age := float(age_at(value)), age * math.sqrt(variance + calibration_error**2)]
    p_value = stats.chi2.sf(chi_squared, np.sum(grains["ns"] + grains["ni"] != 0) - 1)
    return Statistics(len(grains), *ages, *map(float, (spread, chi_squared, p_value)))


def age_statistics(sample: Sample) -> Statistics:
    """A sample's pooled and central fission-track ages, and whether its grains share one age."""
    if sample.ages.empty:
        raise ValueError(f"Sample {sample.name!r} has no fission-track ages.")
    return statistics(sample.ages, sample.calibration_error)
