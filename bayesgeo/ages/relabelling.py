"""The components at one k, matched from draw to draw by the grains that they own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

from bayesgeo.ages.predictive import (
    CURVE_DRAWS,
    Draws,
    Measured,
    measurements,
    sample_names,
    select_draws,
    weighted_densities,
)
from bayesgeo.posterior.batches import take
from bayesgeo.posterior.diagnostics import interval, r_hat_and_ess

MOST_DRAWS, MOST_LANDMARKS, MOST_ROUNDS = 4000, 256, 50
# The table's names for the parameters.
TITLES = {"weight": "proportion", "position": "age"}


@dataclass(frozen=True, eq=False)
class Components:
    """The components given ``k``, numbered from the youngest.

    ``table`` has each parameter's median and 95% interval, the expected number of ``grains``,
    and the ``ess`` that they rest on. ``memberships`` has each grain's probability of belonging
    to each component. Where samples share the components, ``proportions`` has each one's own.
    """

    table: pd.DataFrame
    memberships: pd.DataFrame
    proportions: pd.DataFrame | None = None

    @property
    def k(self) -> int:
        return len(self.table)


def stephens(
    probabilities: Float[np.ndarray, "draw slot grain"], order: Int[np.ndarray, "draw slot"]
) -> Int[np.ndarray, "draw slot"]:
    """Each draw's slots in the order of least Kullback-Leibler divergence from the mean draw.

    This is Stephens' (2000) algorithm, starting from ``order``.
    """
    draws, slots = order.shape
    rows = probabilities.reshape(draws * slots, -1).astype("float32")
    for _ in range(MOST_ROUNDS):
        chosen = (order.T[..., None] == np.arange(slots)).reshape(slots, -1)
        log_mean = np.log(chosen @ rows / draws + 1e-12)
        costs = (-log_mean @ rows.T).reshape(slots, draws, slots).swapaxes(0, 1)
        before, order = order, np.array([linear_sum_assignment(cost)[1] for cost in costs])
        if np.array_equal(before, order):
            break
    return order


def _memberships(draws: Draws, grains: Measured) -> Float[np.ndarray, "draw slot grain"]:
    terms = weighted_densities(draws, grains).reshape(*draws["weight"].shape, -1)
    terms += np.finfo(float).tiny
    return np.divide(terms, terms.sum(1, keepdims=True), out=terms)


def _landmarks(age: np.ndarray) -> Int[np.ndarray, " landmark"]:
    """Grains evenly spaced in rank and in age, so that large and small components both own some."""
    order = age.argsort()
    if len(age) <= MOST_LANDMARKS:
        return order
    by_age = np.searchsorted(age[order], np.linspace(age.min(), age.max(), MOST_LANDMARKS // 2))
    return order[np.union1d(by_age, np.linspace(0, len(age) - 1, MOST_LANDMARKS // 2).astype(int))]


def relabel(posterior: Any, grains: Measured, k: int | None = None) -> Draws:
    """The draws with ``k`` components, each component in one slot, from the youngest on."""
    if k is None:
        k = int(np.bincount(np.ravel(posterior["k"])).argmax())
    draws, landmarks = select_draws(posterior, k, MOST_DRAWS), _landmarks(grains.age)
    order = stephens(_memberships(draws, take(grains, landmarks)), draws["position"].argsort(1))
    order = order[:, np.median(np.take_along_axis(draws["position"], order, 1), axis=0).argsort()]
    return take(draws, (np.arange(len(order))[:, None], order))


def effective_sizes(draws: Draws) -> Float[np.ndarray, " slot"]:
    """Each relabelled component's least ESS, with the chains laid end to end."""
    plain = (values.T for values in draws.values() if values.ndim == 2)
    sizes = [[r_hat_and_ess(series[None])[1] for series in values] for values in plain]
    return np.nan_to_num(np.min(sizes, axis=0), nan=1)


def _summarised(title: str, values: np.ndarray) -> dict[str, np.ndarray]:
    summary = np.quantile(values, [0.5, *interval()], 0).reshape(3, -1)
    return dict(zip([title, f"{title}_low", f"{title}_high"], summary, strict=True))


def components(result: xr.DataTree, k: int | None = None) -> Components:
    """Relabel the draws that have ``k`` components, by default the most probable number."""
    draws = relabel(result["posterior"], grains := measurements(result), k)
    (count, k), sizes = draws["weight"].shape, effective_sizes(draws)
    fewer = take(draws, slice(None, None, max(count // CURVE_DRAWS, 1)))
    memberships = np.hstack([_memberships(fewer, tile).mean(0) for tile in grains.tiles()])
    numbers, proportions = pd.RangeIndex(1, k + 1, name="component"), None
    if names := sample_names(result):
        index = pd.MultiIndex.from_product([names, numbers], names=["sample", "component"])
        by_sample = draws.pop("proportion").transpose(0, 2, 1)
        proportions = pd.DataFrame(_summarised("proportion", by_sample), index)
    # An error of calibration moves all the components together.
    calibration = result.attrs.get("calibration_error", 0.0)
    draws["position"] *= np.random.default_rng(0).lognormal(0, calibration, (count, 1))
    columns = {"grains": memberships.sum(1)}
    for name, values in draws.items():
        columns |= _summarised(TITLES.get(name, name), values)
    by_grain = pd.DataFrame(memberships.T, pd.RangeIndex(len(grains.age), name="grain"), numbers)
    return Components(pd.DataFrame(columns | {"ess": sizes}, numbers), by_grain, proportions)
