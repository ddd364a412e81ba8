"""Convergence diagnostics and Monte Carlo errors."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

R_HAT_LIMIT, LEAST_ESS = 1.01, 400
DISAGREEMENT, SETTLED_ESS = 1.1, 50
PROBABILITY = 0.95


Series = Float[np.ndarray, "chain draw"]


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


_DOUBTS = ContextVar[list[str] | None]("doubts", default=None)


@contextmanager
def collected_doubts() -> Iterator[list[str]]:
    """Holds back this thread's doubts. ``warnings.catch_warnings`` would take every thread's."""
    token = _DOUBTS.set(doubts := list[str]())
    try:
        yield doubts
    finally:
        _DOUBTS.reset(token)


def doubt(message: str) -> None:
    """Raises a ``ConvergenceWarning`` at the user's own line, unless doubts are being collected."""
    if (doubts := _DOUBTS.get()) is None:
        package = str(Path(__file__).parents[1])
        warnings.warn(message, ConvergenceWarning, skip_file_prefixes=(package,))
    else:
        doubts.append(message)


def _array_stats() -> Any:
    from arviz_stats.base import array_stats  # It takes a second, which checking input need not.

    return array_stats


def interval(probability: float = PROBABILITY) -> tuple[float, float]:
    """The quantiles at the ends of a credible interval with equal tails."""
    if not 0 < probability < 1:
        raise ValueError(f"probability must lie between 0 and 1, as 0.95 does; got {probability}.")
    return (1 - probability) / 2, (1 + probability) / 2


def mean_error(series: Series) -> float:
    """The Monte Carlo standard error of the mean."""
    # ArviZ takes a series that spans under 1e-15 for a constant, whatever its units.
    spread = series.std()
    return float(spread * _array_stats().mcse(series / spread)) if spread > 0 else 0.0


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
        return float(_array_stats().rhat(series)), float(_array_stats().ess(series))


def disagree(series: Series) -> bool:
    """Whether chains differ although each has settled, which slow mixing alone does not explain."""
    if not r_hat_and_ess(series)[0] > DISAGREEMENT:
        return False
    # One chain has no R-hat, so each is cut in two.
    halves = series[:, : series.shape[1] // 2 * 2].reshape(len(series), 2, -1)
    return bool(np.median([r_hat_and_ess(chain)[1] for chain in halves]) > SETTLED_ESS)


def passes(r_hat: Any, ess: Any, target: float) -> Any:
    return (r_hat < R_HAT_LIMIT) & (ess > target)
