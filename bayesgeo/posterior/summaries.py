"""Means and credible intervals of a posterior's quantities, and checks of its predictions."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesgeo.posterior.conditioning import given
from bayesgeo.posterior.diagnostics import PROBABILITY, interval, mean_error
from bayesgeo.posterior.draws import FOLLOWS, SLOT, flat, slots_in_use

STATISTICS: Mapping[str, Callable[[np.ndarray], Any]] = {
    "mean": np.mean,
    "sd": np.std,
    "least": np.min,
    "greatest": np.max,
}


def _of_fixed_size(result: xr.DataTree, options: Mapping[str, Any]) -> xr.Dataset:
    """The variables whose elements mean the same in every draw. The rest of a plate is cut off."""
    posterior = given(result, **options)["posterior"].to_dataset()
    posterior = posterior.drop_vars([name for name, v in posterior.items() if FOLLOWS in v.attrs])
    for plate, counts in slots_in_use(posterior).items():
        if np.ptp(counts) > 0:
            posterior = posterior.drop_dims(plate + SLOT)
        elif posterior[plate + SLOT].attrs.keys() & {"exchangeable", "relabelled"}:
            posterior = posterior.isel({plate + SLOT: slice(int(counts.flat[0]))})
        elif counts.flat[0] > 1 and options:
            raise ValueError(
                f"This result does not say whether the slots of {plate!r} swap roles. Name a site "
                "to sort them by, with order_by=."
            )
        else:
            posterior = posterior.drop_dims(plate + SLOT)
    # What is left with gaps belongs to an inner plate, or to one of several models.
    return posterior.drop_vars([name for name, v in posterior.items() if not _whole_elements(v)])


def _whole_elements(values: xr.DataArray) -> bool:
    """Whether each element is there in every draw or in none, and some in every draw."""
    missing = np.isnan(flat(values))
    return bool(np.array_equal(missing.any(0), missing.all(0)) and not missing.all())


def expected_model(result: xr.DataTree, /, **counts: Any) -> xr.Dataset:
    """The posterior mean of each variable (Gallagher et al. 2009, equation 7).

    Slots have a mean only at one count, which is given as to ``bg.given``. Over all counts, the
    expected model is the mean of a function of them, from ``bg.predict``.
    """
    return _of_fixed_size(result, counts).mean(("chain", "draw"), skipna=False)


def summary(
    result: xr.DataTree, /, *, probability: float = PROBABILITY, **counts: Any
) -> pd.DataFrame:
    """Each number's ``mean`` with its Monte Carlo ``error``, ``sd``, ``median`` and interval.

    The credible interval, from ``low`` to ``high``, has equal tails. Slots are included only at
    one count, which is given as to ``bg.given``: ``bg.summary(result, k=3)``.
    """
    levels, rows = [0.5, *interval(probability)], {}
    for name, values in _of_fixed_size(result, counts).data_vars.items():
        for index in np.ndindex(values.shape[2:]):
            series = np.ascontiguousarray(values.to_numpy()[:, :, *index], float)
            if not np.isnan(series[0, 0]):
                moments = series.mean(), mean_error(series), series.std()
                rows[f"{name}{list(index) or ''}"] = *moments, *np.quantile(series, levels)
    columns = ["mean", "error", "sd", "median", "low", "high"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("quantity")


def replicates(result: xr.DataTree, name: str | None) -> tuple[str, np.ndarray, np.ndarray]:
    """An observed site's name, its data as one row, and a row for each replicate of them."""
    if "posterior_predictive" not in result or "observed_data" not in result:
        raise ValueError("Add replicated data first: result = bg.simulate(model, result, *data).")
    data, predicted = result["observed_data"].data_vars, result["posterior_predictive"].data_vars
    names = [str(n) for n in data if n in predicted and predicted[n].shape[2:] == data[n].shape]
    if (name := name or (names[0] if len(names) == 1 else "")) not in names:
        raise ValueError(f"Name one of the sites replicated at the data's own points: {names}.")
    observed = data[name].to_numpy().astype(float).ravel()
    return name, observed, flat(predicted[name]).reshape(-1, observed.size)


def predictive_check(
    result: xr.DataTree,
    name: str | None = None,
    statistics: Mapping[str, Callable[[np.ndarray], Any]] = STATISTICS,
    *,
    probability: float = PROBABILITY,
) -> pd.DataFrame:
    """Statistics of the ``observed`` data, beside their interval in replicates from ``simulate``.

    ``p_value`` is the share of replicates that exceed the data, with ties counted as half. Near 0
    or 1 it marks a feature of the data that the model does not reproduce.
    """
    _, observed, copies = replicates(result, name)
    known, rows = np.isfinite(observed), {}
    for title, statistic in statistics.items():
        value = float(statistic(observed[known]))
        spread = np.array([statistic(copy[known]) for copy in copies], float)
        beyond = (np.sign(spread - value).mean() + 1) / 2
        rows[title] = value, *np.quantile(spread, interval(probability)), beyond
    columns = ["observed", "low", "high", "p_value"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("statistic")
