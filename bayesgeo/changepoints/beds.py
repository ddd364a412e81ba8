"""Jumps that add or remove a thin bed: two boundaries, neither of which is any use alone."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.inference.moves.choice import uniform_index
from bayesgeo.inference.moves.move import Jump, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program

FLANK = 4  # A window is compared with this many times its own length on each side.
# Each boundary lies a log-uniform distance from the chosen point: from this share of the mean
# spacing, up to this share of the extent.
NEAREST, FARTHEST = 0.1, 0.05


def attention(y: Float[np.ndarray, "point curve"]) -> Float[np.ndarray, " row"]:
    """The running probability of choosing each point: high where a window stands out on both sides.

    ``y`` is in order, with a range of 1 and NaN for missing values.
    """
    steps = [np.abs(np.diff(curve[~np.isnan(curve)])) for curve in y.T]
    noise = np.array([max(np.median(step), 1e-4) for step in steps])
    sums = np.pad(
        np.stack([~np.isnan(y), np.nan_to_num(y / noise)]).cumsum(1), [(0, 0), (1, 0), (0, 0)]
    )
    points, weights = np.arange(len(y)), np.zeros(len(y))
    for width in 3 ** np.arange(int(np.log(len(y)) / np.log(3))):
        offsets = width * np.array([-FLANK, 0, 1, 1 + FLANK]) - width // 2
        counts, totals = np.diff(sums[:, np.clip(points + offsets[:, None], 0, len(y))], axis=1)
        before, within, after = totals / np.maximum(counts, 1)
        beyond = within - np.clip(within, np.minimum(before, after), np.maximum(before, after))
        squared = (counts[1] * beyond**2).sum(1)
        # Capped, so that the clearest beds do not take every proposal.
        weights += np.exp(np.minimum(squared / 4, np.log(len(y)))) / width
    return np.pad(weights.cumsum(), (1, 0)) / weights.sum()


@dataclass(frozen=True)
class BedBirthDeath(Jump):
    """Puts a boundary on each side of a point chosen by ``attention``, or removes such a pair."""

    name = "birth and death of a bed"

    def ignores_order(self, program: Program) -> bool:
        return True

    def draw(self, key: PRNGKeyArray, program: Program) -> Float[Array, " 3"]:
        return jax.random.uniform(key, (3,))

    def _range(self, series: Any) -> Array:
        return jnp.log(jnp.array([NEAREST / jnp.isfinite(series.x).sum(), FARTHEST]))

    def _point(self, series: Any, running: Array) -> Array:
        return jnp.asarray(series.x)[jnp.searchsorted(series.attention, running, side="right") - 1]

    def _span(self, series: Any, ends: Array) -> Array:
        return jnp.asarray(series.attention)[jnp.searchsorted(series.x, ends)]

    def _log_ratio(self, series: Any, ends: Array, point: Array, larger: Array) -> Array:
        """That of the birth, or NaN if it cannot be made.

        A death picks one of ``larger - 1`` pairs, and then a point between them by its attention.
        """
        low, high = self._range(series)
        distances = jnp.log((ends - point) * np.array([-1, 1]))
        share = jnp.diff(self._span(series, ends))[0]
        log_ratio = jnp.log(larger / share * (high - low) ** 2) + distances.sum()
        return jnp.where(jnp.all((low <= distances) & (distances <= high)), log_ratio, jnp.nan)

    def up(self, position: Position, noise: Array) -> Proposal:
        series, places = position.program.args[0], position["place"]
        point, (low, high) = self._point(series, noise[0]), self._range(series)
        ends = point + np.array([-1, 1]) * jnp.exp(low + (high - low) * noise[1:])
        crowded = (position.active("changes") & (ends[0] < places) & (places < ends[1])).any()
        born = position.append("changes", {"place": ends[0]}).append("changes", {"place": ends[1]})
        log_ratio = self._log_ratio(series, ends, point, born["changes"])
        return Proposal(born, jnp.where(crowded, -jnp.inf, log_ratio))

    def down(self, position: Position, noise: Array) -> Proposal:
        series, count = position.program.args[0], position["changes"]
        order = jnp.argsort(jnp.where(position.active("changes"), position["place"], jnp.inf))
        slots = order[uniform_index(count - 1, noise[1]) + np.arange(2)]
        ends = position["place"][slots]
        first, last = self._span(series, ends)
        log_ratio = self._log_ratio(
            series, ends, self._point(series, first + noise[0] * (last - first)), count
        )
        return Proposal(
            position.remove("changes", slots.max()).remove("changes", slots.min()), -log_ratio
        )
