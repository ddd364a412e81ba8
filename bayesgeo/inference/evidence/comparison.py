"""`bg.compare`: several models of the same data, side by side."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import arviz_stats
import jax
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import softmax

from bayesgeo.inference.arguments import Bound
from bayesgeo.inference.best import best_model
from bayesgeo.inference.driver import MINUTES, require, sample
from bayesgeo.inference.evidence.methods import TARGET_ERROR, Method, evidence
from bayesgeo.inference.prior import model_prior, require_proper
from bayesgeo.posterior.diagnostics import r_hat_and_ess
from bayesgeo.posterior.draws import flat
from bayesgeo.posterior.plots import plot_comparison

# The variance of the deviance, which DIC needs, takes more draws than a mean does.
ESS = 2000


@dataclass(frozen=True)
class Comparison:
    """The ``table``, most probable model first, its ``figure``, and each model's draws."""

    table: pd.DataFrame
    figure: Figure = field(repr=False)
    results: dict[str, xr.DataTree] = field(repr=False)

    def _repr_html_(self) -> str:
        return str(self.table.to_html())


def _require_same_data(bounds: Mapping[str, Bound]) -> None:
    """Among the models that show all their data, as one with a factor does not."""
    shown = {}
    for name, bound in bounds.items():
        if len(observed := bound.observed()) == len(bound.program.structure.observed):
            numbers = np.hstack([[], *(np.ravel(values) for values in observed.values())])
            shown[name] = np.sort(numbers[np.isfinite(numbers)])
    names = list(shown)
    for name in names[1:]:
        first, other = shown[names[0]], shown[name]
        if first.shape != other.shape or not np.allclose(first, other, rtol=1e-6, atol=0):
            raise ValueError(
                f"{names[0]!r} and {name!r} observe different numbers, so their evidences cannot "
                "be compared. Give each the same data: for a model of log(y), observe y under "
                "LogNormal. Fix a parameter by an argument, as `condition` makes it a datum."
            )


def _count_data(bound: Bound) -> int:
    """How many numbers the likelihood is of, less those that are masked."""
    observed, count = bound.observed(), 0
    for name, site in bound.program.structure.observed.items():
        # The value of a factor has a last axis of length 0.
        hidden = math.prod(filter(None, site.shape)) if site.shape != (0,) else 0
        count += int(np.isfinite(observed[name]).sum()) if name in observed else hidden
    return count


def _loo(result: xr.DataTree) -> dict[str, float]:
    """ArviZ's, over the data of every observed site together."""
    sites = result["log_likelihood"].data_vars.values() if "log_likelihood" in result else ()
    columns = [values.to_numpy().reshape(*values.shape[:2], -1) for values in sites]
    if sum(column.shape[2] for column in columns) < 2:
        return dict.fromkeys(("loo", "loo_error", "pareto_k"), math.nan)
    values = np.concatenate(columns, 2)
    # A datum that no unknown bears on needs no weights, and ArviZ cannot smooth them.
    constant = np.ptp(values, axis=(0, 1)) == 0
    group = xr.Dataset({"data": (("chain", "draw", "datum"), values[..., ~constant])})
    efficiency = r_hat_and_ess(values.sum(2))[1] / values[..., 0].size
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The table has its k.
        loo = arviz_stats.loo(
            xr.DataTree.from_dict({"log_likelihood": group}), True, reff=efficiency
        )
    total = loo.elpd + values[0, 0, constant].sum()
    return {"loo": total, "loo_error": loo.se, "pareto_k": float(loo.pareto_k.max())}


def _criteria(bound: Bound, result: xr.DataTree, n_data: int | None) -> dict[str, float]:
    count = n_data or _count_data(bound)
    criteria = {"bic": math.nan, "parameters": math.nan}
    if count and "models" not in result.attrs:
        best = best_model(bound, result, math.log(count) / 2).attrs
        bic = best["parameters"] * math.log(count) - 2 * best["log_likelihood"]
        criteria = {"bic": bic, "parameters": best["parameters"]}
    # The deviance at the mean model means nothing across modes or dimensions; its variance does.
    deviance = -2 * flat(result["sample_stats"]["log_likelihood"])
    return criteria | {"dic": deviance.mean() + deviance.var() / 2} | _loo(result)


def odds_table(log_evidence: pd.Series, error: pd.Series, prior: np.ndarray) -> pd.DataFrame:
    """Equations 15 to 17 of Gallagher et al. (2009), against the most probable model."""
    log_odds = log_evidence + np.log(prior)
    best, probability = log_odds.idxmax(), softmax(log_odds.to_numpy())
    slopes = np.diag(probability) - np.outer(probability, probability)
    return pd.DataFrame(
        {
            "log_evidence": log_evidence,
            "error": error,
            "log_bayes_factor": log_evidence - log_evidence[best],
            "bayes_factor": np.exp(log_evidence - log_evidence[best]),
            "prior_probability": prior,
            "posterior_odds": np.exp(log_odds - log_odds[best]),
            "probability": probability,
            "probability_error": np.sqrt(slopes**2 @ error.to_numpy() ** 2),
        }
    ).loc[log_odds.sort_values(ascending=False).index]


def compare(
    models: Mapping[str, Callable[..., Any]],
    /,
    *args: Any,
    prior_odds: Mapping[str, float] | Sequence[float] | None = None,
    n_data: int | None = None,
    seed: int = 0,
    method: Method = "auto",
    target_error: float = TARGET_ERROR,
    max_minutes: float = MINUTES,
    progress_bar: bool = True,
    ax: Axes | None = None,
    **kwargs: Any,
) -> Comparison:
    """Compare named models, each called with the same arguments, by evidence, BIC, DIC and LOO.

    Args:
        prior_odds: A weight for each model, by name or in order. By default they are equal.
        n_data: The N of BIC, which must be given if the likelihood is one ``numpyro.factor``.
        method: As for ``bg.evidence``, like ``target_error``.
        max_minutes: The limit on each run, of which a model needs one or two.
        ax: Axes for the figure.
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise ValueError("Give two or more models, in a dictionary by name.")
    if isinstance(prior_odds, Mapping):
        if set(prior_odds) != set(models):
            raise ValueError(f"Give prior_odds for {list(models)}; got {list(prior_odds)}.")
        prior_odds = [prior_odds[name] for name in models]
    prior = model_prior(models, prior_odds)
    require(n_data=(n_data, 1))
    options: Any = {"seed": seed, "max_minutes": max_minutes, "progress_bar": progress_bar} | kwargs
    rows: dict[str, dict[str, Any]] = {}
    results = {}
    with jax.enable_x64():
        bounds = {name: Bound.of(model, args, kwargs) for name, model in models.items()}
        for bound in bounds.values():
            require_proper(bound.program.structure)
        _require_same_data(bounds)
        for name, model in models.items():
            found = evidence(model, *args, method=method, target_error=target_error, **options)
            result = found.result or sample(model, *args, ess=ESS, **options)
            converged = found.converged and bool(result.attrs["converged"])
            results[name], rows[name] = (
                result,
                {"log_evidence": found.log_evidence, "error": found.error},
            )
            rows[name] |= _criteria(bounds[name], result, n_data)
            rows[name] |= {"method": found.method, "converged": converged}
    rest = pd.DataFrame.from_dict(rows, "index").rename_axis("model")
    table = odds_table(rest.pop("log_evidence"), rest.pop("error"), prior).join(rest)
    figure: Any = plot_comparison(table, ax=ax).get_figure(root=True)
    return Comparison(table, figure, results)
