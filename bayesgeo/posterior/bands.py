"""A curve that each draw holds along one coordinate, and single quantities, as tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from bayesgeo.posterior.diagnostics import PROBABILITY, interval
from bayesgeo.posterior.draws import flat, variable

Known = Sequence[tuple[float, float]] | Float[np.ndarray, "point 2"]


def in_order(known: Known) -> Float[np.ndarray, "2 point"]:
    """The places and the values of a known curve."""
    points = np.asarray(known, float)
    return points[points[:, 0].argsort(kind="stable")].T


def quantiles(draws: np.ndarray, probability: float = PROBABILITY) -> dict[str, np.ndarray]:
    """The median and a credible interval, over the first axis."""
    median, low, high = np.quantile(draws, [0.5, *interval(probability)], axis=0)
    return {"median": median, "low": low, "high": high}


def band(result: xr.DataTree, name: str, probability: float = PROBABILITY) -> pd.DataFrame:
    """Along the coordinate of ``name``: its ``mean``, ``median``, and a credible interval."""
    draws = flat(values := variable(result, name))
    columns = {"mean": draws.mean(0)} | quantiles(draws, probability)
    return pd.DataFrame(columns, values[values.dims[-1]].to_index())


def against(table: pd.DataFrame, known: Known) -> dict[str, float]:
    """The root mean square ``error`` of a band's mean, and the share of a truth that it covers."""
    truth = np.interp(table.index, *in_order(known))
    inside = (table["low"] <= truth) & (truth <= table["high"])
    return {"error": float(((table["mean"] - truth) ** 2).mean() ** 0.5), "covered": inside.mean()}


def levels(values: np.typing.ArrayLike) -> dict[str, float]:
    """The median and the 95% interval."""
    return {name: float(value) for name, value in quantiles(np.ravel(values)).items()}
