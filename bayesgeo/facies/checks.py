"""Whether realizations have met their targets."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Int

from bayesgeo.facies import statistics
from bayesgeo.facies.conditions import UNKNOWN, Conditions
from bayesgeo.facies.method import Curves, Method
from bayesgeo.facies.servo import zones_of

# What each may miss by, besides three standard errors.
PROPORTION, TREND, VARIOGRAM = 0.02, 0.05, 0.15
MOST_CHECKED, STRIPS = 32, 4
MANY = 30  # Data that count for as much as the stated proportions.

Realizations = Int[np.ndarray, "realization z y x"]
Rows = dict[str, tuple[Any, Any, Any]]  # The target, what was found, and the tolerance.


def _error(values: np.ndarray) -> np.ndarray:
    return values.std(0) / np.sqrt(max(len(values) - 1, 1))


def _rms(values: Any) -> float:
    return float(np.sqrt(np.nanmean(np.square(values))))


def _scatter(facies: Realizations, given: Conditions, measure: Callable, across: int) -> Any:
    """Data hold every realization to one outcome, which strays from the model as any single one
    would. That scatter is estimated from strips of the grid."""
    if not given.size:
        return 0
    strips = [np.array_split(own, STRIPS, across) for own in facies[:STRIPS]]
    values = [measure(strip) for own in strips for strip in own if (strip != UNKNOWN).any()]
    return np.ma.masked_invalid(values).std(0).filled(0) / np.sqrt(STRIPS - 1)


def _proportions(facies: Realizations, given: Conditions) -> Rows:
    count, (zone, targets) = len(given.codes), zones_of(given)
    zone, size = zone[given.active].astype("int16"), len(targets)
    counts = [
        np.bincount(zone * count + own[given.active], minlength=size * count) for own in facies
    ]
    cells, found = np.bincount(zone, minlength=size), np.reshape(counts, (-1, size, count))
    overall, target = found.sum(1) / len(zone), cells @ targets / len(zone)
    # Data rightly pull the proportions toward their own.
    shares = partial(statistics.proportions, count=count)
    pull = 3 * np.maximum(*(_scatter(facies, given, shares, axis) for axis in (1, 2))) + 0 * target
    if hard := np.count_nonzero(given.hard != UNKNOWN):
        pull += np.abs(shares(given.hard) - target) * hard / (hard + MANY)
    if soft := len(given.soft):
        stated = given.soft * given.proportions
        stated /= stated.sum(1, keepdims=True)
        pull += np.abs(stated.mean(0) - target) * soft / (soft + MANY)
    each = zip(target, overall.mean(0), PROPORTION + 3 * _error(overall) + pull, strict=True)
    rows: Rows = {f"proportion {code}": row for code, row in zip(given.codes, each, strict=True)}
    if size > 1:
        weight = np.sqrt(cells * size / len(zone))[:, None]
        errors = (found / np.maximum(cells, 1)[:, None] - targets) * weight
        rows["trend error"] = 0, _rms(errors.mean(0)), TREND + 3 * _rms(_error(errors)) + pull.max()
    return rows


def _variograms(facies: Realizations, target: Curves, given: Conditions) -> tuple[Rows, xr.Dataset]:
    variables: dict[str, Any] = {}
    misfits, errors = [], []
    for axis, curve in target.items():
        name, longest = "zyx"[axis], curve.shape[1]
        measure = partial(
            statistics.variogram, shares=given.proportions, axis=axis, longest=longest
        )
        found = np.array([measure(own) for own in facies])
        misfits.append(_rms(found.mean(0) - curve))
        errors.append(_rms(np.hypot(_error(found), _scatter(facies, given, measure, 1 + axis % 2))))
        dims = "code", f"lag_{name}"
        variables |= {name: (("draw", *dims), found), f"{name}_target": (dims, curve)}
        variables[dims[1]] = dims[1], given.grid.cell[2 - axis] * np.arange(1, longest + 1)
    row = 0, _rms(misfits), VARIOGRAM + 3 * _rms(errors)
    return {"variogram error": row}, xr.Dataset(variables, {"code": list(given.codes)})


def checked(
    facies: Realizations, history: pd.DataFrame, model: Method, given: Conditions
) -> dict[str, xr.Dataset]:
    """The groups ``diagnostics``, and ``variograms`` if the model has some."""
    rows: Rows = {"unsettled": (0, *model.unsettled(history, facies.size))}
    groups, facies = {}, facies[:MOST_CHECKED]
    if given.proportions is not None:
        rows |= _proportions(facies, given)
        # A trend changes the variogram.
        if given.trend is None and (target := model.variograms(given.grid)):
            row, groups["variograms"] = _variograms(facies, target, given)
            rows |= row
    table = pd.DataFrame.from_dict(rows, "index", float, ["target", "found", "tolerance"])
    table["met"] = (~((table["found"] - table["target"]).abs() > table["tolerance"])).astype(int)
    return groups | {"diagnostics": xr.Dataset.from_dataframe(table.rename_axis("quantity"))}


def failures(diagnostics: xr.Dataset) -> str:
    return "; ".join(
        f"{row.Index} is {row.found:.3g}, not {row.target:.3g} ± {row.tolerance:.2g}"
        for row in diagnostics.to_dataframe().query("met == 0").itertuples()
    )
