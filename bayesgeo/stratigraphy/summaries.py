"""Tables of a section's posterior."""

from typing import Literal

import pandas as pd
import xarray as xr

from bayesgeo.posterior.bands import band
from bayesgeo.posterior.diagnostics import PROBABILITY

Name = Literal["sea_level", "supply"]


def history(
    result: xr.DataTree, name: Name = "sea_level", probability: float = PROBABILITY
) -> pd.DataFrame:
    """By age: the ``mean`` of sea level or supply, its ``median``, and a credible interval."""
    return band(result, name, probability)


def fit_table(result: xr.DataTree) -> pd.DataFrame:
    """Each datum as it was fitted, with the median and 95% interval of its prediction.

    Logs are in φ. ``low`` and ``high`` are shares of a well's thickness, from its base.
    """
    groups = [result[name].to_dataset().to_dataframe() for name in ("observed_data", "predicted")]
    return pd.concat(groups, axis=1).set_index("type")
