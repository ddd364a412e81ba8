"""The modes of a smooth posterior, each with Laplace's approximation to its mass."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.linalg import cho_solve, solve_triangular
from scipy.special import logsumexp

from bayesgeo.inference.arguments import Bound
from bayesgeo.inference.climbing import climb
from bayesgeo.inference.moves.coordinates import Coordinates, Vector
from bayesgeo.inference.position import Position
from bayesgeo.inference.prior import log_fixed_counts, numbered_key, specimen
from bayesgeo.inference.program import Program
from bayesgeo.inference.smoothness import smooth_sites

PRIOR_DRAWS = 4096
# A round of the search looks at this many draws, and climbs from twice ``STARTS`` of them.
SURVEYED, SHORTLISTED, STARTS, MOST_ROUNDS = 32_768, 4096, 64, 6
MOST_NUMBERS, MOST_MODES, NEWTON_STEPS = 1000, 64, 8
# The search goes on until every mode with this share of the mass has been reached this often.
NOTABLE, ARRIVALS = 1e-3, 4
# A climb that ends at no peak is ignored if it ends this far below the highest.
FAR_BELOW = 30.0

Points = Float[np.ndarray, "point number"]


def is_smooth(program: Program) -> bool:
    """Whether every unknown is continuous, with second derivatives, and there are not too many."""
    latent = program.structure.latent
    few = sum(math.prod(site.shape) for site in latent.values()) <= MOST_NUMBERS
    return few and not program.structure.counts and len(smooth_sites(program, 2)) == len(latent)


class Landscape:
    """A model's densities in unconstrained coordinates, less any unused slots."""

    def __init__(self, bound: Bound, seed: int) -> None:
        def coordinates(program: Program, number: Any) -> tuple[Coordinates, Any]:
            drawn = specimen(program, numbered_key(number, 0))
            position = Position(program, program.point(drawn.values), drawn.values)
            return Coordinates(position, list(program.structure.latent)), drawn

        def from_prior(program: Program, number: Any) -> Any:
            place, drawn = coordinates(program, number)
            return place.vector, place.active, drawn.weight, drawn.log_likelihood

        def densities(program: Program) -> Callable[[Vector], tuple[Array, Array, Array]]:
            place, _ = coordinates(program, 0)

            def at(vector: Vector) -> tuple[Array, Array, Array]:
                """The log prior and likelihood, and the part of the prior due to fixed counts."""
                whole = jnp.zeros(len(place.vector)).at[self._used].set(vector)
                prior, likelihood, jacobian = place.densities(whole)
                trace = program.trace(place.moved(whole)[0].values)
                return prior + jacobian, likelihood, log_fixed_counts(trace)

            return at

        def height(program: Program) -> Callable[[Vector], Array]:
            at = densities(program)
            return lambda vector: jnp.add(*at(vector)[:2])

        def shape(program: Program, vector: Vector) -> Any:
            def slope(vector: Vector) -> Any:
                value, gradient = jax.value_and_grad(height(program))(vector)
                return gradient, (value, gradient)

            hessian, (value, gradient) = jax.jacfwd(slope, has_aux=True)(vector)
            return value, gradient, hessian

        self._from_prior, self._random = bound.each(from_prior), np.random.default_rng([seed, 1])
        self._used = np.flatnonzero(self._from_prior(np.arange(1))[1][0])
        self.weights = np.empty(0)  # Of every draw so far: the probability of the fixed counts.
        points, _ = self.prior_points(PRIOR_DRAWS)
        self.scale = np.ptp(np.nanquantile(points, [0.16, 0.84], axis=0), axis=0) / 2
        self.densities = bound.each(lambda program, vector: densities(program)(vector))
        self._climb = bound.each(lambda program, item: climb(height(program), *item), 1)
        self.shape = bound.each(shape, 1)

    def climb(self, starts: Points) -> Points:
        return self._climb((starts, np.broadcast_to(self.scale, starts.shape)))

    def prior_points(self, count: int) -> tuple[Points, np.ndarray]:
        """Fresh draws from the prior, and their log likelihoods."""
        points, _, weights, likelihood = self._from_prior(self._random.integers(2**62, size=count))
        self.weights = np.append(self.weights, weights)
        return points[:, self._used], likelihood


@dataclass
class Mode:
    """A normal law whose covariance is ``root @ root.T``, and the log of the mass it stands for."""

    mean: Float[np.ndarray, " number"]
    root: Float[np.ndarray, "number number"]
    log_mass: float
    arrivals: int = 0

    @property
    def log_volume(self) -> float:
        return float(np.log(np.diag(self.root)).sum())

    def whiten(self, points: Points) -> Points:
        return solve_triangular(self.root, (points - self.mean).T, lower=True, check_finite=False).T


def _peak(landscape: Landscape, point: np.ndarray) -> Mode | None:
    """Finish a climb by Newton's method, if it has ended at a peak."""
    for _ in range(NEWTON_STEPS):
        value, gradient, hessian = (array[0] for array in landscape.shape(point[None]))
        try:
            factor = np.linalg.cholesky(-hessian), True
            step = cho_solve(factor, gradient)
            root = np.linalg.cholesky(cho_solve(factor, np.eye(len(point))))
        except ValueError:  # It is not positive definite, or not finite.
            return None
        if gradient @ step < 1e-6:
            mode = Mode(point + step, root, value + len(point) / 2 * np.log(2 * np.pi))
            mode.log_mass += mode.log_volume
            return mode
        point = point + step
    return None


def _known(modes: list[Mode], point: np.ndarray) -> Mode | None:
    return next((mode for mode in modes if np.sum(mode.whiten(point) ** 2) < 0.25), None)


def log_total(modes: list[Mode]) -> float:
    return float(logsumexp([mode.log_mass for mode in modes]))


def _isolated(points: Points) -> np.ndarray:
    """Of points in order from the best, those farthest from any better one (Preuss 2010).

    Such a point lies in a basin of its own, however small a part of the prior that is.
    """
    squares, nearest = (points**2).sum(1), np.full(len(points), np.inf)
    for first in range(1, len(points), STARTS):
        rows = np.arange(first, min(first + STARTS, len(points)))
        distances = (
            squares[rows, None] + squares[: rows[-1]] - 2 * points[rows] @ points[: rows[-1]].T
        )
        nearest[rows] = np.where(np.arange(rows[-1]) < rows[:, None], distances, np.inf).min(1)
    return np.argsort(-nearest)[:STARTS]


def _starts(landscape: Landscape) -> Points:
    """Fresh draws from the prior: some at random, and some that outdo their neighbours."""
    points, likelihood = landscape.prior_points(SURVEYED)
    possible = np.isfinite(likelihood + points.sum(1))
    points, likelihood = points[possible], likelihood[possible]
    best = points[np.argsort(-likelihood)[:SHORTLISTED]]
    return np.vstack([points[:STARTS], best[_isolated((best - best[:1]) / landscape.scale)]])


def _arrive(landscape: Landscape, modes: list[Mode], end: np.ndarray) -> bool:
    """Count a climb's end toward its mode, which may be new. False if it is at no peak."""
    mode = _known(modes, end)
    if not mode and len(modes) < MOST_MODES and (peak := _peak(landscape, end)):
        mode = _known(modes, peak.mean) or peak
        if mode is peak:
            modes.append(peak)
    if mode:
        mode.arrivals += 1
    return bool(mode)


def find_modes(landscape: Landscape) -> tuple[list[Mode], bool]:
    """The modes reached from draws of the prior, and whether they seem to be all there are."""
    modes: list[Mode] = []
    highest = stranded = -np.inf
    for _ in range(MOST_ROUNDS):
        if not len(starts := _starts(landscape)):
            break
        ends = landscape.climb(starts)
        heights = np.nan_to_num(sum(landscape.densities(ends)[:2]), nan=-np.inf, neginf=-np.inf)
        highest = max(highest, heights.max())
        for index in np.argsort(-heights):
            if not _arrive(landscape, modes, ends[index]):
                stranded = max(stranded, heights[index])
        if not modes or stranded > highest - FAR_BELOW:
            break
        least = log_total(modes) + np.log(NOTABLE)
        if all(mode.arrivals >= ARRIVALS for mode in modes if mode.log_mass > least):
            return modes, True
    return modes, False
