"""The evidence by importance sampling, from a mixture fitted to the modes."""

import time
from dataclasses import replace

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import logsumexp, softmax

from bayesgeo.inference.evidence.modes import Landscape, Mode, Points
from bayesgeo.inference.prior import log_mean

DRAWS, FITTING_ROUNDS, FINAL_ROUNDS, MOST_ROUNDS = 8192, 4, 4, 500
# Draws come from the modes' normals, from those widened as far as the prior, and from the prior.
NORMAL, WIDENED, PRIOR, WIDTHS = 0.55, 0.35, 0.1, 24
WIDTH_SHARES = np.append(NORMAL, np.full(WIDTHS, WIDENED / WIDTHS))
# A fitted covariance counts the one before as this many draws for each dimension.
INERTIA = 10
# The weights are trusted if this share of the draws are effective, and the weights are either
# bounded by this many times their mean, or have a Pareto tail that leaves their variance finite.
LEAST_EFFICIENCY, BOUNDED, HEAVIEST_TAIL = 0.05, 20.0, 0.5


def _shares(modes: list[Mode]) -> np.ndarray:
    """Every mode gets some draws, as its mass may be underrated."""
    return 0.9 * softmax([mode.log_mass for mode in modes]) + 0.1 / len(modes)


def _widths(landscape: Landscape, mode: Mode) -> np.ndarray:
    """Factors on a mode's spread. They find a heavy tail, or a broad hill under a narrow peak."""
    widest = max(np.max(landscape.scale / np.linalg.norm(mode.root, axis=1)), 4)
    return widest ** np.linspace(0, 1, WIDTHS + 1) ** 1.5


def _draw(landscape: Landscape, modes: list[Mode], random: np.random.Generator) -> Points:
    *counts, from_prior = random.multinomial(DRAWS, [*(1 - PRIOR) * _shares(modes), PRIOR]).tolist()
    points = [landscape.prior_points(from_prior)[0]]
    for mode, count in zip(modes, counts, strict=True):
        widths = random.choice(_widths(landscape, mode), (count, 1), p=WIDTH_SHARES / (1 - PRIOR))
        points.append(
            mode.mean + widths * random.normal(size=(count, len(mode.mean))) @ mode.root.T
        )
    return np.vstack(points)


def _log_density(landscape: Landscape, mode: Mode, points: Points) -> np.ndarray:
    squares, widths = (mode.whiten(points) ** 2).sum(1, keepdims=True), _widths(landscape, mode)
    normals = -(squares / widths**2 + len(mode.mean) * np.log(2 * np.pi * widths**2)) / 2
    return logsumexp(normals, 1, WIDTH_SHARES) - mode.log_volume


def _weigh(
    landscape: Landscape, modes: list[Mode], points: Points
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's log weight, and its log density under each mode's part of the mixture."""
    prior, likelihood, fixed_counts = landscape.densities(points)
    with np.errstate(all="ignore"):
        parts = np.log(_shares(modes))[:, None] + [
            _log_density(landscape, m, points) for m in modes
        ]
        mixture = np.logaddexp(logsumexp(parts, 0), prior - fixed_counts + np.log(PRIOR))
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


def _fitted(landscape: Landscape, peaks: list[Mode], random: np.random.Generator) -> list[Mode]:
    """Where the peaks fit badly, each gains a twin that is fitted to weighted draws.

    The peaks stay, as a twin may move away to the greater mass around one.
    """
    modes = peaks
    for _ in range(FITTING_ROUNDS):
        log_weights, parts = _weigh(landscape, modes, points := _draw(landscape, modes, random))
        if _efficiency(log_weights) > NORMAL or not (kept := np.isfinite(log_weights)).any():
            break
        owned = log_weights[kept] + parts[:, kept] - logsumexp(parts[:, kept], 0)
        twins = zip(modes[-len(peaks) :], owned[-len(peaks) :], strict=True)
        modes = [
            replace(peak, log_mass=logsumexp(own)) for peak, own in zip(peaks, owned, strict=False)
        ]
        modes += [_refitted(twin, points[kept], own) for twin, own in twins]
    return modes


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
    random, rounds = np.random.default_rng(seed), []
    modes = _fitted(landscape, modes, random)
    for number in range(1, MOST_ROUNDS + 1):
        rounds.append(_weigh(landscape, modes, _draw(landscape, modes, random))[0])
        if number % FINAL_ROUNDS:
            continue
        log_weights = np.concatenate(rounds)
        value, error = log_mean(np.exp(log_weights - log_weights.max()))
        trusted = _trusted(log_weights)
        if not trusted or error < target / 2 or time.monotonic() > deadline:
            break
    fixed_counts = log_mean(landscape.weights)
    value += log_weights.max() - fixed_counts[0]
    return value, float(np.hypot(error, fixed_counts[1])), trusted
