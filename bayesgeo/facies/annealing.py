"""Simulated annealing toward proportions and indicator variograms, along axes and diagonals."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from bayesgeo.facies import statistics
from bayesgeo.facies.conditions import UNKNOWN, Conditions, Proportions, split
from bayesgeo.facies.grid import Grid
from bayesgeo.facies.image import numbered, require_fit
from bayesgeo.facies.method import Batch, Curves, Method
from bayesgeo.facies.variogram import Variogram
from bayesgeo.tables.table import InputError

DIRECTIONS = (0, 0, 1), (0, 1, 0), (1, 0, 0), (0, 1, 1), (0, 1, -1)
LAGS = (1, 2, 3, 5, 8, 12, 17, 24, 32, 40)
# A sweep redraws the cells in this many groups, and updates the statistics after each.
GROUPS = 64
HOT, COLD, PROPORTIONS = 2.0, 0.01, 20.0


class Problem(NamedTuple):
    """Pairs are counted twice over: all of them, and those with a datum, so that data blend in."""

    groups: Int[Array, "group cell"]
    strides: Int[Array, "2 lag"]
    hard: Bool[Array, " place"]
    unlike: Float[Array, "facies lag"]
    shares: Float[Array, " facies"]


@jax.jit
def _anneal(problem: Problem, state: Array, temperatures: Array, seed: Array) -> tuple[Array, Any]:
    """Place 0 is off the grid, and pads the groups."""
    numbers = jnp.arange(len(problem.shares), dtype="int8")
    key = jax.random.key(seed, impl="philox4x32")
    sills = problem.shares * (1 - problem.shares)
    weights = 1 / (problem.unlike + 0.1 * sills[:, None])

    def around(state: Array, cells: Array) -> tuple[Array, Array]:
        """By kind of pair and lag: how many neighbours each cell has, in all and of each facies."""
        places = jnp.maximum(problem.strides[..., None] + cells, 0)
        near = jnp.where(cells > 0, state[places], UNKNOWN)
        member = jnp.stack([near >= 0, (near >= 0) & problem.hard[places]])
        alike = member[:, None] & (near == numbers[:, None, None, None])
        return member.sum(1, dtype="float32"), alike.sum(2, dtype="float32")

    def own(state: Array, cells: Array) -> Array:
        return (state[cells] == numbers[:, None]).astype("float32")

    def sweep(state: Array, now: Any) -> tuple[Array, Any]:
        def count(cells: Array) -> tuple[Array, Array, Array]:
            (pairs, alike), mine = around(state, cells), own(state, cells)
            unlike = alike + mine[:, None] * (pairs[:, None] - 2 * alike)
            return pairs.sum(-1), unlike.sum(-1), mine.sum(1)

        pairs, unlike, cells = (part.sum(0) for part in jax.lax.map(count, problem.groups))
        # A pair of free cells is met from both its ends.
        twice, pairs = jnp.array([2.0, 1.0], "float32")[:, None, None], pairs[:, None]
        excess = unlike - pairs * problem.unlike, cells - cells.sum() * problem.shares

        def redraw(carry: Any, turn: Any) -> tuple[Any, None]:
            (state, (unlike, held)), (group, key) = carry, turn
            near, alike = around(state, group)
            change = near[:, None] - 2 * alike
            slope = weights * unlike / jnp.maximum(pairs, 20)
            energy = (slope[..., None] * change).sum((0, 2))
            energy += (PROPORTIONS * held / (cells.sum() * sills))[:, None]
            drawn = jax.random.categorical(key, -energy / now[0], 0).astype("int8")
            new = state.at[group].set(jnp.where(group > 0, drawn, UNKNOWN))
            gained = own(new, group) - own(state, group)
            return (
                new,
                (unlike + twice * (change * gained[:, None]).sum(-1), held + gained.sum(1)),
            ), None

        keys = jax.random.split(now[1], GROUPS + 1)
        turns = jax.random.permutation(keys[0], problem.groups), keys[1:]
        (state, _), _ = jax.lax.scan(redraw, (state, excess), turns)
        errors = excess[0][0] / (2 * jnp.maximum(pairs[0], 1) * sills[:, None])
        return state, jnp.sqrt((errors**2).mean())

    return jax.lax.scan(sweep, state, (temperatures, jax.random.split(key, len(temperatures))))


class Annealing(Method):
    """Cools a random image until it has the two-point statistics of a ``target``.

    Args:
        target: A ``Variogram``, with its ``proportions``, or a training image.
    """

    widest = 1

    def __init__(
        self, target: Any, proportions: Proportions | None = None, sweeps: int = 60
    ) -> None:
        self.sweeps = sweeps
        if isinstance(target, Variogram):
            self.target: Any = target
            self.codes, self.proportions = split(proportions or {})
        elif proportions:
            raise InputError("With a training image, give other proportions to simulate.")
        else:
            self.codes, self.target = numbered(target)
            self.proportions = statistics.proportions(self.target, len(self.codes))

    def variograms(self, grid: Grid) -> Curves:
        if isinstance(self.target, Variogram):
            return statistics.modelled(self.target, grid, len(self.codes))
        return statistics.of_image(self.target, len(self.codes), grid)

    def _unlike(self, lags: Int[np.ndarray, "lag 3"], given: Conditions) -> np.ndarray:
        """The share of pairs in which just one cell is of each facies."""
        shares = np.asarray(given.proportions)[:, None]
        if isinstance(self.target, Variogram):
            curves = 1 - self.target.correlation(lags[:, ::-1] * given.grid.cell)
        else:
            pairs = statistics.pairs(self.target, len(shares), lags)
            own = np.asarray(self.proportions)
            unlike = pairs.sum(1) + pairs.sum(2) - 2 * np.diagonal(pairs, 0, 1, 2)
            curves = (unlike / pairs.sum((1, 2))[:, None] / (2 * own * (1 - own))).T
        return 2 * shares * (1 - shares) * curves

    def prepare(self, given: Conditions, width: int) -> Callable[[np.random.Generator], Batch]:
        if given.trend is not None or len(given.soft):
            raise InputError("Annealing takes hard data only. Use the default method.")
        sides = np.array(given.grid.sides)
        if isinstance(self.target, Variogram):
            reach = np.minimum(1.3 * (self.target.reach() / given.grid.cell)[::-1] + 1, sides // 2)
        else:
            require_fit(self.target.shape, given.grid)
            reach = np.minimum(sides, self.target.shape) // 2
        lags = np.array([np.multiply(way, lag) for way in DIRECTIONS for lag in LAGS])
        lags = lags[(np.abs(lags) <= reach).all(1)]
        margin = np.abs(lags).max(0, initial=0) + np.array([0, 0, 1])
        inside = tuple(slice(m, m + n) for m, n in zip(margin, sides, strict=True))
        hard = np.pad(given.hard, np.c_[margin, margin], constant_values=UNKNOWN)
        free = np.flatnonzero(np.pad(given.hard == UNKNOWN, np.c_[margin, margin]))
        strides = np.multiply.outer([1, -1], lags @ hard.strides)
        targets = self._unlike(lags, given).astype("f4"), np.asarray(given.proportions, "f4")
        temperatures = np.geomspace(HOT, COLD, self.sweeps, dtype="float32")

        def make(random: np.random.Generator) -> Batch:
            state = hard.flatten()
            groups = np.append(random.permutation(free), [0] * (-len(free) % GROUPS))
            state[free] = random.choice(len(self.codes), len(free), p=given.proportions)
            groups = np.sort(groups.astype(int).reshape(-1, GROUPS).T)
            problem = Problem(*jax.device_put((groups, strides, hard.ravel() >= 0, *targets)))
            last, errors = _anneal(problem, state, temperatures, random.integers(2**31))
            facies = np.asarray(last).reshape(hard.shape)[inside]
            return Batch(facies[None], {"variogram error": np.asarray(errors)})

        return make
