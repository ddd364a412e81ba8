"""Whether realizations have met their targets."""

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Int

from bayesgeo.facies import statistics
from bayesgeo.facies.conditions import UNKNOWN, Conditions
from bayesgeo.facies.method import Method
from bayesgeo.facies.servo import zones_of

# What each may miss by, besides three standard errors of the mean over the realizations.
PROPORTION, TREND, VARIOGRAM = 0.02, 0.05, 0.15
MOST_CHECKED = 32


def _error(values: np.ndarray) -> np.ndarray:
    return values.std(0) / np.sqrt(max(len(values) - 1, 1))


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.nanmean(values**2)))


def _proportions(facies: np.ndarray, given: Conditions) -> dict[str, tuple[float, float, float]]:
    count = len(given.codes)
    zone, targets = zones_of(given)
    zone, size = zone[given.active].astype("int16"), len(targets)
    counts = [
        np.bincount(zone * count + own[given.active], minlength=size * count) for own in facies
    ]
    cells = np.bincount(zone, minlength=size)
    found = np.reshape(counts, (-1, size, count))
    overall, target = found.sum(1) / len(zone), cells @ targets / len(zone)
    # Data rightly pull the proportions toward their own.
    pull = 0 * target
    if (given.hard != UNKNOWN).any():
        pull += np.abs(statistics.proportions(given.hard, count) - target)
    if len(given.soft):
        stated = given.soft * given.proportions
        pull += np.abs((stated / stated.sum(1, keepdims=True)).mean(0) - target)
    slack = PROPORTION + 3 * _error(overall) + pull
    rows = {
        f"proportion {code}": row
        for code, row in zip(
            given.codes, zip(target, overall.mean(0), slack, strict=True), strict=True
        )
    }
    if size > 1:
        weight = np.sqrt(cells * size / len(zone))[:, None]
        errors = (found / np.maximum(cells, 1)[:, None] - targets) * weight
        rows["trend error"] = 0, _rms(errors.mean(0)), TREND + 3 * _rms(_error(errors)) + pull.max()
    return rows


def checked(
    facies: Int[np.ndarray, "realization z y x"],
    history: pd.DataFrame,
    model: Method,
    given: Conditions,
) -> dict[str, xr.Dataset]:
    """The groups ``diagnostics``, and ``variograms`` if the model has some."""
    change, most = model.unsettled(history, facies.size)
    rows, groups, facies = {"unsettled": (0.0, change, most)}, {}, facies[:MOST_CHECKED]
    if given.proportions is not None:
        rows |= _proportions(facies, given)
    # A trend changes the variogram.
    if (
        given.proportions is not None
        and given.trend is None
        and (target := model.variograms(given.grid))
    ):
        lags = {axis: curve.shape[1] for axis, curve in target.items()}
        each = [statistics.variograms(own, given.proportions, lags) for own in facies]
        found = {axis: np.array([own[axis] for own in each]) for axis in target}
        misfit = _rms(np.array([_rms(found[axis].mean(0) - target[axis]) for axis in target]))
        noise = _rms(np.array([_rms(_error(own)) for own in found.values()]))
        rows["variogram error"] = 0, misfit, VARIOGRAM + 3 * noise
        variables = {}
        for axis, own in found.items():
            name = "zyx"[axis]
            dims = "code", f"lag_{name}"
            variables |= {name: (("draw", *dims), own), f"{name}_target": (dims, target[axis])}
            variables[dims[1]] = dims[1], given.grid.cell[2 - axis] * np.arange(1, lags[axis] + 1)
        groups["variograms"] = xr.Dataset(variables, {"code": list(given.codes)})
    table = pd.DataFrame.from_dict(rows, "index", columns=["target", "found", "tolerance"])
    table["met"] = (~((table["found"] - table["target"]).abs() > table["tolerance"])).astype(int)
    return groups | {"diagnostics": xr.Dataset.from_dataframe(table.rename_axis("quantity"))}


def failures(diagnostics: xr.Dataset) -> str:
    return "; ".join(
        f"{row.Index} is {row.found:.3g}, not {row.target:.3g} ± {row.tolerance:.2g}"
        for row in diagnostics.to_dataframe().query("met == 0").itertuples()
    )
