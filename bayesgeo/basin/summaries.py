"""Tables of a well's posterior."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from bayesgeo.posterior.bands import band, levels
from bayesgeo.posterior.diagnostics import PROBABILITY, mean_error
from bayesgeo.thermochron import summaries

# A fit is poor if its noise is over this, in ln %Ro and °C, or a datum is that many errors away.
NOISY, FAR = {"reflectance": 0.2, "temperature": 10.0}, 4.0
UNITS = {"reflectance": "%Ro", "temperature": "°C"}


def heat_flow(result: xr.DataTree, probability: float = PROBABILITY) -> pd.DataFrame:
    """By age: the ``mean`` basal heat flow in mW/m², its ``median``, and a credible interval."""
    return band(result, "heat_flow", probability)


def oil_window(result: xr.DataTree) -> pd.DataFrame:
    """For each horizon, the ``probability`` that it has entered the oil window, with its Monte
    Carlo ``error``, and given that it has, the age at which it did."""
    rows = {}
    for ages in result["posterior"]["entry"].transpose("horizon", ...):
        did = np.isfinite(ages.to_numpy())
        when = levels(ages.to_numpy()[did] if did.any() else np.nan)
        rows[ages["horizon"].item()] = {
            "probability": did.mean(),
            "error": mean_error(1.0 * did),
        } | when
    return pd.DataFrame.from_dict(rows, "index").rename_axis("depth")


def fit_table(result: xr.DataTree) -> pd.DataFrame:
    """Each reflectance and temperature beside the median and 95% interval of its prediction.

    ``misfit`` is observed less predicted, in units of its error and the inferred noise together.
    """
    rows = result["fit"].to_dataset().to_dataframe()
    names = [kind for kind in NOISY if f"{kind}_noise" in result["posterior"]]
    noise = rows["kind"].map(
        {kind: float(result["posterior"][f"{kind}_noise"].median()) for kind in names}
    )
    relative, error = rows["kind"] == "reflectance", rows["error"].fillna(0)
    away = np.log((rows["value"] / rows["median"]).where(relative)).where(
        relative, rows["value"] - rows["median"]
    )
    return rows.assign(
        misfit=away / np.hypot(error.mask(relative, error / rows["value"]), noise.astype(float))
    ).set_index("kind")


def misfits(result: xr.DataTree) -> Iterator[str]:
    """A phrase for each way in which the fit is poor."""
    rows = fit_table(result)
    for kind in rows.index.unique():
        if (noise := float(result["posterior"][f"{kind}_noise"].median())) > NOISY[kind]:
            amount = f"{100 * noise:.0f}%" if kind == "reflectance" else f"{noise:.0f} °C"
            yield f"{kind} scatters by {amount} beyond its errors"
    for row in rows[rows["misfit"].abs() > FAR].itertuples():
        yield (
            f"the {row.Index} at {row.depth:g} m is {row.value:.3g} {UNITS[row.Index]}, "
            f"but {row.median:.3g} is predicted"
        )
    if "predicted" in result:
        yield from summaries.misfits(result)
