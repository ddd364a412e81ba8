"""Lays the data, and what histories predict of them, out as groups of a result."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from bayesgeo.thermochron import grains, tracks
from bayesgeo.thermochron.likelihood import Prediction
from bayesgeo.thermochron.measurements import Measurements, populations
from bayesgeo.thermochron.samples import Sample


def _table(dimension: str, parts: Sequence[pd.DataFrame]) -> xr.Dataset:
    """Rows along ``dimension``, whose name is put before that of each column."""
    if not (parts := [part for part in parts if len(part)]):
        return xr.Dataset()
    table = pd.concat(parts, ignore_index=True).infer_objects()
    columns = {name: np.array(column.tolist()) for name, column in table.items()}
    return xr.Dataset(
        {f"{dimension}_{name}": (dimension, array) for name, array in columns.items()}
    )


def _population(sample: Sample, ages: pd.DataFrame, lengths: pd.Series) -> dict[str, Any]:
    row: dict[str, Any] = dict.fromkeys(grains.Statistics._fields, np.nan)
    row |= grains.statistics(ages, sample.calibration_error)._asdict() if len(ages) else {}
    mean, error = (lengths.mean(), lengths.sem()) if len(lengths) else (np.nan, np.nan)
    return row | {"mean_length": mean, "mean_length_error": error, "projected": sample.projected}


def observed(samples: Sequence[Sample], bounds: Sequence[float] | None) -> xr.Dataset:
    rows, dated, confined, helium = list[dict[str, Any]](), [], [], []
    for sample in samples:
        helium.append(sample.helium.assign(sample=sample.name))
        if not sample.has_tracks:
            continue
        values, of_grain, of_track = populations(sample, bounds)
        if len(sample.ages):
            log_clock, error = grains.log_clocks(sample.ages)
            estimates = {"log_clock": log_clock, "log_error": error}
            dated.append(sample.ages.assign(population=len(rows) + of_grain, **estimates))
        confined.append(sample.lengths.assign(population=len(rows) + of_track))
        for number, value in enumerate(values):
            row = _population(
                sample,
                sample.ages[of_grain == number],
                sample.lengths["length"][of_track == number],
            )
            if sample.mean_length and number == 0:
                row["mean_length"], row["mean_length_error"] = sample.mean_length
            rows.append(
                {
                    "sample": sample.name,
                    "kinetic": value,
                    "summarised": bool(sample.mean_length),
                    **row,
                }
            )
    parts = {
        "population": [pd.DataFrame(rows)],
        "grain": dated,
        "track": confined,
        "helium": helium,
    }
    heights = [np.nan if sample.height is None else sample.height for sample in samples]
    return xr.merge(
        [
            *(_table(dimension, frames) for dimension, frames in parts.items()),
            xr.Dataset({"height": ("sample", heights)}, {"sample": [s.name for s in samples]}),
        ]
    )


def predicted(
    samples: Sequence[Sample], seen: xr.Dataset, data: Measurements, prediction: Prediction
) -> xr.Dataset:
    """From a ``prediction`` with a leading axis of draws, in the order of the rows ``seen``."""
    (apatite, ages), variables = prediction, dict[str, Any]()
    if apatite is not None and data.apatite is not None:
        clocks, means, densities = [], [], []
        for row, number in enumerate(data.apatite.sample):
            sample = samples[int(number)]
            own = slice(int((seen["population_sample"] == sample.name).sum()))
            weights = apatite.mixture[:, row, own]
            visible, total = np.einsum("dpm,pom->odp", weights, data.apatite.moments[row, own])
            mean = total / visible
            if sample.mean_length:  # It is of all the populations together.
                mean[:, 0] = mean @ data.apatite.share[row, own]
            with jax.enable_x64():
                initial = data.apatite.initial[row, own]
                densities.append(tracks.distribution(weights, initial, sample.projected))
            clocks.append(apatite.clock[:, row, own])
            means.append(mean)
        variables["track_age"] = ("draw", "population"), grains.age_at(np.hstack(clocks))
        variables["mean_length"] = ("draw", "population"), np.hstack(means)
        density = np.quantile(np.hstack(densities), [0.025, 0.975], axis=0)
        bands = np.stack([np.hstack(densities).mean(0), *density])
        variables["length_density"] = ("statistic", "population", "length"), bands
        variables |= {"length": tracks.BINS, "statistic": ["mean", "low", "high"]}
    if ages:
        each = np.empty((len(next(iter(ages.values()))), seen.sizes["helium"]))
        for model, group in data.helium.items():
            each[:, seen["helium_model"] == model] = ages[model][:, group.measured]
        variables["helium_age"] = ("draw", "helium"), each
    return xr.Dataset(variables)
