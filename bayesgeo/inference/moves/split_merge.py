"""Splitting a part into two near it, and merging two, in any flat plate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm

from bayesgeo.inference.moves.choice import uniform_index, weighted_index
from bayesgeo.inference.moves.move import Outcome, Proposal
from bayesgeo.inference.moves.table import TableJump, read_table, write_table
from bayesgeo.inference.position import Position

SCALE_RANGE = 1.0  # Each proposal scales each column by a log-uniform factor within exp(+-this).


@dataclass(frozen=True)
class SplitMerge(TableJump):
    """Replace a part m by m + u and m - u, or two parts by their mean.

    The sites in ``additive``, such as masses, are shared between the two and summed again. A merge
    favours the partners that a split would be likely to make, and warm-up tunes the size of u.
    """

    additive: Sequence[str] = ()

    @property
    def name(self) -> str:
        return f"split and merge {self.plate}"

    def start(self, position: Position) -> Any:
        direction, spread = super().start(position)
        return direction, spread / 4

    def propose(self, position: Position, noise: Any, memory: Any) -> Proposal:
        (uniforms, key), (upward, scale), sites = noise, memory, self.columns(position)
        normal_key, uniform_key = jax.random.split(key)
        numbers = jax.random.uniform(uniform_key, (len(scale) + 1,))
        choice, jitter = numbers[0], SCALE_RANGE * (2 * numbers[1:] - 1)
        scale = scale * jnp.exp(jitter)
        shares = [[0.5 if s in self.additive else 1.0] * position[s][0].size for s in sites]
        share, slots = np.concatenate(shares), np.arange(len(position[sites[0]]))

        opened, gap = self.shift(position, uniforms, 1)
        parent = uniform_index(position[self.plate], choice)
        parent += parent >= gap.argmax()
        table = read_table(opened, sites)
        offset, centre = scale * jax.random.normal(normal_key, scale.shape), share * table[parent]
        table = jnp.where((slots == parent)[:, None], centre - offset, table)
        split = write_table(opened, sites, jnp.where(gap[:, None], centre + offset, table))

        large = split.where(upward, position)
        gap = jnp.where(upward, gap, self.shift(position, uniforms, -1)[1])
        table, count = read_table(large, sites), large[self.plate] - 1
        leaver = table[gap.argmax()]
        closeness = norm.logpdf((leaver - table) / 2, 0, scale).sum(1)
        closeness = jnp.where((slots <= count) & ~gap, closeness, -jnp.inf)
        weights = jnp.exp(closeness - closeness.max())
        partner = slots == weighted_index(weights, choice)
        table = jnp.where(partner[:, None], (leaver + table) / (2 * share), table)
        merged, _ = self.shift(write_table(position, sites, table), uniforms, -1)

        # The density of the offset cancels against the weight of the true partner.
        log_ratio = jnp.log(count / weights.sum()) - closeness.max() + np.log(2 * share).sum()
        log_ratio = jnp.where(upward, log_ratio, -log_ratio)
        possible = (count > 0) & gap.any()
        return Proposal(
            split.where(upward, merged), jnp.where(possible, log_ratio, -jnp.inf), jitter
        )

    def update(self, memory: Any, proposal: Proposal, outcome: Outcome) -> Any:
        direction, scale = super().update(memory, proposal, outcome)
        return direction, scale * jnp.exp(outcome.rate * outcome.probability * proposal.note)
