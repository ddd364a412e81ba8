"""The components at one k, matched from draw to draw by the grains that they own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

from bayesgeo.ages.predictive import measurements, select_draws, weighted_densities
from bayesgeo.posterior.diagnostics import INTERVAL

MOST_DRAWS, FEWEST_DRAWS, MOST_PROBABILITIES = 4000, 400, 10_000_000
MOST_ROUNDS = 50
# The table's names for the parameters.
TITLES = {"weight": "proportion", "position": "age"}


@dataclass(frozen=True, eq=False)
class Components:
    """The components given ``k``, numbered from the youngest, from ``draws`` posterior draws.

    ``table`` has each parameter's median and 95% interval, and the expected number of ``grains``.
    ``memberships`` has each grain's probability of belonging to each component.
    """

    k: int
    draws: int
    table: pd.DataFrame
    memberships: pd.DataFrame


def stephens(
    probabilities: Float[np.ndarray, "draw slot grain"], order: Int[np.ndarray, "draw slot"]
) -> Int[np.ndarray, "draw slot"]:
    """Each draw's slots in the order of least Kullback-Leibler divergence from the mean draw.

    This is Stephens' (2000) algorithm, starting from ``order``.
    """
    draws = np.arange(len(order))[:, None]
    for _ in range(MOST_ROUNDS):
        log_mean = np.log(probabilities[draws, order].mean(0) + 1e-12)
        costs = -log_mean @ probabilities.transpose(0, 2, 1)
        before, order = order, np.array([linear_sum_assignment(cost)[1] for cost in costs])
        if np.array_equal(before, order):
            break
    return order


def components(result: xr.DataTree, k: int | None = None) -> Components:
    """Relabel the draws that have ``k`` components, by default the most probable number."""
    age, error = measurements(result)
    if k is None:
        k = int(np.bincount(result["posterior"]["k"].to_numpy().ravel()).argmax())
    most = np.clip(MOST_PROBABILITIES // max(k * len(age), 1), FEWEST_DRAWS, MOST_DRAWS)
    draws = select_draws(result, k, int(most))
    probabilities = weighted_densities(draws, age, error).reshape(-1, k, len(age))
    probabilities += np.finfo(float).tiny
    probabilities /= probabilities.sum(1, keepdims=True)

    order = stephens(probabilities, draws["position"].argsort(1))
    each = np.arange(len(order))[:, None]
    order = order[:, np.median(draws["position"][each, order], axis=0).argsort()]
    memberships = probabilities[each, order].mean(0)
    columns = {"grains": memberships.sum(1)}
    for name, values in draws.items():
        title, summary = (
            TITLES.get(name, name),
            np.quantile(values[each, order], [0.5, *INTERVAL], 0),
        )
        columns |= dict(zip([title, f"{title}_low", f"{title}_high"], summary, strict=True))
    numbers = pd.RangeIndex(1, k + 1, name="component")
    by_grain = pd.DataFrame(memberships.T, pd.RangeIndex(len(age), name="grain"), numbers)
    return Components(k, len(order), pd.DataFrame(columns, numbers), by_grain)
