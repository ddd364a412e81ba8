"""Counts what each move achieves, and shares out work among the jumps that compete."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from bayesgeo.inference.moves.move import Move
from bayesgeo.parts.among_chains import agreed_among_chains, mean_among_chains

# Evaluations of the model in a sweep, for all the jumps that compete.
BUDGET = 48
# A jump that is seldom accepted may still be the only way between two modes.
LEAST_SHARE = 0.05
REMEMBERED_SWEEPS = 100


class Tally(NamedTuple):
    """Totals for a move. ``travel`` sums the squared changes in the counts."""

    proposed: Any
    accepted: Any
    failures: Any
    evaluations: Any
    travel: Any

    @classmethod
    def empty(cls, *shape: int) -> Self:
        return cls(*[jnp.zeros(shape)] * len(cls._fields))


def learn(recent: Tally, latest: Tally) -> Tally:
    """A moving average over sweeps and chains."""
    return jax.tree.map(
        lambda old, new: old + (mean_among_chains(new) - old) / REMEMBERED_SWEEPS, recent, latest
    )


def batches(moves: Sequence[Move], recent: Tally, sweeps: Array) -> list[Int[Array, ""]]:
    """How many batches of each competing move this sweep holds. All chains agree on it."""
    competing = np.array([move.compete for move in moves])
    tried = recent.proposed > 0
    cost = jnp.maximum(jnp.where(tried, recent.evaluations / recent.proposed, 1), 1)
    merit = competing * (jnp.where(tried, recent.travel / recent.proposed / cost, 0) + 1e-9) ** 2
    share = LEAST_SHARE + (1 - LEAST_SHARE * competing.sum()).clip(0) * merit / merit.sum()
    each = jnp.where(tried, BUDGET * share / (cost * np.array([m.repeats for m in moves])), 1)
    # A fraction of a batch a sweep is a whole batch in some sweeps.
    turns = (jnp.floor(each * (sweeps + 1)) - jnp.floor(each * sweeps)).astype(int)
    return [agreed_among_chains(turn) for turn in turns]
