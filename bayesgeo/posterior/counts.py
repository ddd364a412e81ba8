"""What a reversible-jump run says of a count: probabilities and Bayes factors, with errors."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesgeo.posterior.diagnostics import ConvergenceWarning, Series, mean_error, r_hat_and_ess

# A new prior is doubted if values that no chain visited could hold this much of its posterior.
MOST_UNSEEN = 0.05


def has_count(result: xr.DataTree) -> bool:
    """Whether each draw holds one whole number named ``k``."""
    count = result["posterior"].get("k")
    return count is not None and count.ndim == 2 and count.dtype.kind == "i"


def _counts(result: xr.DataTree, name: str) -> np.ndarray:
    counts = result["posterior"][name].to_numpy()
    if counts.ndim != 2:
        raise ValueError(f"{name!r} has shape {counts.shape}, not one count for each draw.")
    return counts


def sampled_prior(result: xr.DataTree, name: str) -> pd.Series:
    if "count_prior" not in result or name not in result["count_prior"]:
        raise ValueError(
            f"This result does not hold the prior of {name!r}. It must come from bg.sample with "
            "annotate=True, under proper hyperpriors, and not through bg.given."
        )
    return result["count_prior"][name].to_series().rename_axis(name)


def _prior_ratio(old: pd.Series, prior: Any) -> pd.Series:
    values = old.index.to_numpy()
    if isinstance(prior, Mapping):
        if beyond := [k for k, weight in prior.items() if weight and not old.get(k, 0)]:
            raise ValueError(f"The run's own prior ruled out {beyond}, so it says nothing of them.")
        new = np.array([prior.get(value, 0) for value in values], float)
    elif hasattr(prior, "log_prob"):
        inside = np.asarray(prior.support(values))
        new = np.zeros(len(values))
        new[inside] = np.exp(np.asarray(prior.log_prob(values[inside]), float))
    else:
        new = np.array([prior(int(value)) for value in values], float)
    if not np.all((new >= 0) & (new < np.inf)):
        raise ValueError(f"The weights of a prior must be finite and not negative; got {new}.")
    return (new / old)[old > 0]


def _weights(result: xr.DataTree, name: str, prior: Any) -> Series:
    """Each draw's importance weight under another prior, with a mean of 1."""
    counts, ratio = _counts(result, name), _prior_ratio(sampled_prior(result, name), prior)
    weights = ratio.reindex(counts.ravel()).to_numpy().reshape(counts.shape)
    if not weights.any():
        raise ValueError(f"No draw has a value of {name!r} that the new prior allows. Run again.")
    # A value that was never visited may have had about one effective draw's probability.
    unseen = ratio.drop(np.unique(counts))
    if len(unseen) and unseen.max() > MOST_UNSEEN * weights.mean() * r_hat_and_ess(counts)[1]:
        warnings.warn(
            f"The new prior favours {name} = {unseen.idxmax()}, which no chain visited, so these "
            "probabilities may be wrong. Sample again under that prior.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return weights / weights.mean()


def count_probabilities(result: xr.DataTree, name: str = "k", *, prior: Any = None) -> pd.DataFrame:
    """The posterior ``probability`` of each value of a count, and its Monte Carlo ``error``.

    Another ``prior`` on the count reweights the draws. It is a NumPyro distribution, a dictionary
    of weights or a function of the count, and is cut to the range that the run allowed.
    """
    counts = _counts(result, name)
    weights = 1.0 if prior is None else _weights(result, name, prior)
    values = np.arange(int(np.nanmin(counts)), int(np.nanmax(counts)) + 1)
    rows = []
    for value in values:
        probability = np.mean(weights * (visited := counts == value))
        rows.append((probability, mean_error(weights * (visited - probability))))
    return pd.DataFrame(rows, pd.Index(values, name=name), ["probability", "error"])


def count_bayes_factors(
    result: xr.DataTree, name: str = "k", *, against: int | None = None
) -> pd.DataFrame:
    """Each visited value's Bayes factor ``against`` another, by default the most probable.

    It is the posterior odds over the prior odds (Gallagher et al. 2009, equation 17). ``error``
    is that of its logarithm, and means little for a value with few ``draws``.
    """
    counts, prior = _counts(result, name), sampled_prior(result, name)
    visits = pd.Series(counts.ravel(), name=name).value_counts().sort_index()
    against = visits.idxmax() if against is None else against
    if against not in visits.index:
        raise ValueError(f"No draw has {name} = {against}; there are {visits.index.tolist()}.")
    share = visits / counts.size
    factor = share / share[against] * prior[against] / prior[visits.index]
    reference = (counts == against) / share[against]
    errors = [mean_error((counts == value) / share[value] - reference) for value in visits.index]
    return pd.DataFrame(
        {
            "bayes_factor": factor,
            "log_bayes_factor": np.log(factor),
            "error": errors,
            "draws": visits,
        }
    )


def model_probabilities(result: xr.DataTree) -> pd.DataFrame:
    """The posterior ``probability`` of each of ``bg.Alternatives``, with its ``error``."""
    names = list(result.attrs["models"])
    table = count_probabilities(result, "model").reindex(range(len(names)), fill_value=0.0)
    return table.set_axis(pd.Index(names, name="model"))
