"""Tables of a section's posterior."""

from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from bayesgeo.posterior.diagnostics import PROBABILITY, interval
from bayesgeo.posterior.draws import flat

Name = Literal["sea_level", "supply"]


def history(
    result: xr.DataTree, name: Name = "sea_level", probability: float = PROBABILITY
) -> pd.DataFrame:
    """By age: the ``mean`` of sea level or supply, its ``median``, and a credible interval."""
    draws = flat(result["posterior"][name])
    median, low, high = np.quantile(draws, [0.5, *interval(probability)], axis=0)
    columns = {"mean": draws.mean(0), "median": median, "low": low, "high": high}
    return pd.DataFrame(columns, result["posterior"]["age"].to_index())


def fit_table(result: xr.DataTree) -> pd.DataFrame:
    """Each datum as it was fitted, with the median and 95% interval of its prediction.

    Logs are in φ. ``low`` and ``high`` are shares of a well's thickness, from its base.
    """
    groups = [result[name].to_dataset().to_dataframe() for name in ("observed_data", "predicted")]
    return pd.concat(groups, axis=1).set_index("type")
