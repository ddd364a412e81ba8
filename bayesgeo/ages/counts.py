"""Peaks among fission-track grains, from their counts (Galbraith and Green 1990)."""

from typing import Any

import numpy as np
import xarray as xr

from bayesgeo.ages.fitting import sample_mixture
from bayesgeo.ages.options import checked_counts
from bayesgeo.ages.predictive import Measured
from bayesgeo.thermochron.grains import MANY, age_at, log_clocks
from bayesgeo.thermochron.samples import Sample


def measured(sample: Sample) -> Measured:
    """A laser's uranium with a relative error e is as good as 1 / e² induced tracks."""
    grains = sample.ages[checked_counts(sample)]
    ns, ni, scale, error = grains[["ns", "ni", "scale", "scale_error"]].to_numpy(float).T
    laser = np.isnan(ni)
    ni = np.where(laser, 1 / np.maximum(error**2, 1 / MANY), ni)
    logs, errors = log_clocks(grains)
    age = age_at(np.exp(logs))
    return Measured(
        age,
        age * errors,
        np.column_stack([ns, ni, np.divide(scale, ni, scale.copy(), where=laser)]),
    )


def fit_counts(sample: Sample, *, max_components: int | None = None, **options: Any) -> xr.DataTree:
    """Sample an unknown number of peaks in age, each with no width of its own.

    ``sample`` is one of ``bg.thermochron.read``, with counts by external detector or by laser.
    Grains with no spontaneous track count in full. The rest is as for ``fit``.
    """
    result = sample_mixture(measured(sample), "zero-width", "geological", max_components, **options)
    result.attrs["calibration_error"] = sample.calibration_error
    return result
