"""The Gibbs sampler of a small grid as a Markov chain over all its states."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal, NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse
from scipy.special import softmax

from bayesgeo.facies.conditions import UNKNOWN, conditions
from bayesgeo.facies.gibbs import IMPOSSIBLE, Conditionals
from bayesgeo.facies.grid import Grid
from bayesgeo.tables.table import InputError

MOST_STATES = 4096


class Chain(NamedTuple):
    """``transitions[i, j]`` is the probability of going from ``states[i]`` to ``states[j]``."""

    states: Int[np.ndarray, "state *grid"]
    transitions: Float[np.ndarray, "state state"]
    limit: Float[np.ndarray, " state"]


def exact(
    model: Conditionals,
    grid: Grid | Sequence[int],
    *,
    hard: pd.DataFrame | None = None,
    scan: Literal["random", "fixed"] = "random",
) -> Chain:
    """Every state that honours ``hard``, with the first cell changing fastest.

    A step redraws one cell at random, or with ``scan="fixed"`` all of them in order.
    """
    grid, count = Grid.of(grid), len(model.codes)
    given = conditions(grid, model.codes, model.proportions, hard=hard)
    free = np.argwhere(given.hard == UNKNOWN)
    if not 0 < len(free) * np.log2(count) <= np.log2(MOST_STATES):
        raise InputError(f"An exact analysis needs a free cell, and at most {MOST_STATES} states.")
    numbers, powers = np.arange(count ** len(free)), count ** np.arange(len(free))
    digits = numbers[:, None] // powers % count
    states = np.tile(given.hard, (len(numbers), 1, 1, 1))
    states[:, *free.T] = digits
    offsets = model.array_offsets
    margin = np.abs(offsets).max()
    padded = np.pad(states, [(0, 0), *[(margin, margin)] * 3], constant_values=UNKNOWN)
    parameters, steps = model.parameters(0, given), []
    for cell, power, digit in zip(free, powers, digits.T, strict=True):
        with jax.enable_x64():
            neighbours = jax.device_put(padded[:, *(cell + margin + offsets).T].T)
            scores = model.log_weights(parameters, neighbours)
        chances = softmax(np.maximum(np.asarray(scores, float), IMPOSSIBLE), axis=0)
        after = numbers + (np.arange(count)[:, None] - digit) * power
        steps.append(sparse.csr_array((chances.ravel(), (np.tile(numbers, count), after.ravel()))))
    whole = sum(steps) / len(steps) if scan == "random" else reduce(lambda a, b: a @ b, steps)
    transitions = whole.toarray()  # type: ignore[union-attr]
    system = np.eye(len(numbers)) - transitions.T + 1
    if np.linalg.cond(system, 1) > 1e12:
        raise InputError("Some states cannot reach others, so the limit depends on the start.")
    limit = np.linalg.solve(system, np.ones(len(numbers))).clip(0)
    return Chain(np.array(model.codes)[states].reshape(-1, *grid.shape[::-1]), transitions, limit)
