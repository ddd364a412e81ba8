"""Convergence diagnostics, and the posterior of a count with its Monte Carlo error."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from jaxtyping import Float

R_HAT_LIMIT, LEAST_ESS = 1.01, 400
DISAGREEMENT, SETTLED_ESS = 1.1, 50
INTERVAL = (0.025, 0.975)

Series = Float[np.ndarray, "chain draw"]


def monitored(draws: Mapping[str, np.ndarray], in_plates: Collection[str]) -> dict[str, Series]:
    """The scalar series that must converge.

    Slots swap roles, so a site in a variable plate is summarised over its active slots.
    """
    series = {}
    for name, values in draws.items():
        flat = np.asarray(values, float).reshape(*values.shape[:2], -1)
        if name in in_plates:
            active = np.maximum(np.isfinite(flat).sum(-1), 1)
            series[f"{name} (mean)"] = np.nansum(flat, -1) / active
            series[f"{name} (mean square)"] = np.nansum(flat**2, -1) / active
        elif values.ndim == 2:
            series[name] = flat[..., 0]
        else:
            for element, index in enumerate(np.ndindex(values.shape[2:])):
                series[f"{name}{list(index)}"] = flat[..., element]
    return series


def r_hat_and_ess(series: Series) -> tuple[float, float]:
    """Rank-normalised split R-hat and bulk ESS (Vehtari et al. 2021).

    A quantity with one value in every draw of every chain has nothing left to converge.
    """
    # Ranks are all that is used, so an undefined value can stand above the rest.
    series = np.nan_to_num(series, nan=np.finfo(float).max)
    if np.all(series == series.flat[0]):
        return 1.0, float(series.size)
    with np.errstate(all="ignore"):
        return float(array_stats.rhat(series)), float(array_stats.ess(series))


def disagree(series: Series) -> bool:
    """Whether chains differ although each has settled, which slow mixing alone does not explain."""
    if not r_hat_and_ess(series)[0] > DISAGREEMENT:
        return False
    # One chain has no R-hat, so each is cut in two.
    halves = series[:, : series.shape[1] // 2 * 2].reshape(len(series), 2, -1)
    return bool(np.median([r_hat_and_ess(chain)[1] for chain in halves]) > SETTLED_ESS)


def passes(r_hat: Any, ess: Any, target: float) -> Any:
    return (r_hat < R_HAT_LIMIT) & (ess > target)


def has_count(result: xr.DataTree) -> bool:
    """Whether each draw holds one whole number named ``k``."""
    count = result["posterior"].get("k")
    return count is not None and count.ndim == 2 and count.dtype.kind == "i"


def count_probabilities(result: xr.DataTree, name: str = "k") -> pd.DataFrame:
    """The posterior ``probability`` of each value of a count, and its Monte Carlo ``error``."""
    counts = result["posterior"][name].to_numpy()
    if counts.ndim != 2:
        raise ValueError(f"{name!r} has shape {counts.shape}, not one count for each draw.")
    values = np.arange(int(np.nanmin(counts)), int(np.nanmax(counts)) + 1)
    rows = []
    for value in values:
        visited = (counts == value).astype(float)
        error = float(array_stats.mcse(visited)) if 0 < visited.mean() < 1 else 0.0
        rows.append((visited.mean(), error))
    return pd.DataFrame(rows, pd.Index(values, name=name), ["probability", "error"])


def model_probabilities(result: xr.DataTree) -> pd.DataFrame:
    """The posterior ``probability`` of each of ``bg.Alternatives``, with its ``error``."""
    names = list(result.attrs["models"])
    table = count_probabilities(result, "model").reindex(range(len(names)), fill_value=0.0)
    return table.set_axis(pd.Index(names, name="model"))
