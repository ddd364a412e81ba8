"""The evidence by importance sampling, from a mixture fitted to the modes."""

import time

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import gammaln, logsumexp, softmax

from bayesgeo.inference.evidence.modes import Landscape, Mode, Points
from bayesgeo.inference.prior import log_mean

DRAWS, FITTING_ROUNDS, FINAL_ROUNDS, MOST_ROUNDS = 8192, 4, 4, 500
# Draws come from the modes' normals, from Student's t about them, and from the prior.
SHARES, FREEDOM = np.array([0.6, 0.3, 0.1]), 4.0
# A fitted covariance counts the one before as this many draws for each dimension.
INERTIA = 10
# The weights are trusted if this share of the draws are effective, and the weights are either
# bounded by this many times their mean, or have a Pareto tail that leaves their variance finite.
LEAST_EFFICIENCY, BOUNDED, HEAVIEST_TAIL = 0.05, 20.0, 0.5


def _shares(modes: list[Mode]) -> np.ndarray:
    """Every mode gets some draws, as its mass may be underrated."""
    return 0.9 * softmax([mode.log_mass for mode in modes]) + 0.1 / len(modes)


def _draw(landscape: Landscape, modes: list[Mode], random: np.random.Generator) -> Points:
    normal, heavy, prior = random.multinomial(DRAWS, SHARES).tolist()
    points = random.normal(size=(normal + heavy, len(modes[0].mean)))
    points[normal:] /= np.sqrt(random.chisquare(FREEDOM, (heavy, 1)) / FREEDOM)
    chosen = random.choice(len(modes), len(points), p=_shares(modes))
    for index, mode in enumerate(modes):
        points[chosen == index] = mode.mean + points[chosen == index] @ mode.root.T
    return np.vstack([points, landscape.prior_points(prior)[0]])


def _log_density(mode: Mode, points: Points) -> np.ndarray:
    """Of a mode's normal and t together, times their ``SHARES``."""
    squares, size = (mode.whiten(points) ** 2).sum(1), len(mode.mean)
    normal = -(squares + size * np.log(2 * np.pi)) / 2
    heavy = (
        gammaln((FREEDOM + size) / 2) - gammaln(FREEDOM / 2) - size / 2 * np.log(FREEDOM * np.pi)
    )
    heavy = heavy - (FREEDOM + size) / 2 * np.log1p(squares / FREEDOM)
    return np.logaddexp(normal + np.log(SHARES[0]), heavy + np.log(SHARES[1])) - mode.log_volume


def _weigh(
    landscape: Landscape, modes: list[Mode], points: Points
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's log weight, and its log density under each mode's part of the mixture."""
    prior, likelihood, fixed_counts = landscape.densities(points)
    with np.errstate(all="ignore"):
        parts = np.log(_shares(modes))[:, None] + [_log_density(mode, points) for mode in modes]
        mixture = np.logaddexp(logsumexp(parts, 0), prior - fixed_counts + np.log(SHARES[2]))
        log_weights = prior + likelihood - mixture
    return np.where(np.isfinite(log_weights), log_weights, -np.inf), parts


def _refitted(mode: Mode, points: Points, log_weights: np.ndarray) -> Mode:
    """Move the mode's law toward the weighted points, as far as their number warrants."""
    weights, white = softmax(log_weights), mode.whiten(points)
    effective, size = 1 / (weights**2).sum(), len(mode.mean)
    mean = effective / (effective + INERTIA) * weights @ white
    trust = effective / (effective + INERTIA * size)
    covariance = trust * (weights * (white - mean).T) @ (white - mean) + (1 - trust) * np.eye(size)
    root = mode.root @ np.linalg.cholesky(covariance)
    return Mode(mode.mean + mode.root @ mean, root, float(logsumexp(log_weights)))


def _efficiency(log_weights: np.ndarray) -> float:
    return float(1 / (softmax(log_weights) ** 2).sum() / len(log_weights))


def _trusted(log_weights: np.ndarray) -> bool:
    if not _efficiency(log_weights) > LEAST_EFFICIENCY:
        return False
    bounded = softmax(log_weights).max() * len(log_weights) < BOUNDED
    # ArviZ takes log likelihoods, whose weights are their reciprocals.
    return bool(bounded or array_stats.psislw(-log_weights)[1] < HEAVIEST_TAIL)


def importance_sampling(
    landscape: Landscape, modes: list[Mode], seed: int, target: float, deadline: float
) -> tuple[float, float, bool]:
    """The log evidence, its standard error, and whether the weights can be trusted.

    The mixture is fitted first, and then fixed, so that the estimate is unbiased.
    """
    random = np.random.default_rng(seed)
    for _ in range(FITTING_ROUNDS):
        log_weights, parts = _weigh(landscape, modes, points := _draw(landscape, modes, random))
        if _efficiency(log_weights) > SHARES[0] or not (kept := np.isfinite(log_weights)).any():
            break
        owned = log_weights[kept] + parts[:, kept] - logsumexp(parts[:, kept], 0)
        modes = [_refitted(mode, points[kept], own) for mode, own in zip(modes, owned, strict=True)]

    fixed_counts, rounds = log_mean(landscape.weights), []
    for number in range(1, MOST_ROUNDS + 1):
        rounds.append(_weigh(landscape, modes, _draw(landscape, modes, random))[0])
        if number % FINAL_ROUNDS:
            continue
        log_weights = np.concatenate(rounds)
        value, error = log_mean(np.exp(log_weights - log_weights.max()))
        trusted = _trusted(log_weights)
        if not trusted or error < target / 2 or time.monotonic() > deadline:
            break
    value += log_weights.max() - fixed_counts[0]
    return value, float(np.hypot(error, fixed_counts[1])), trusted
