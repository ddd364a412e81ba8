"""The change-point model's moves. Each takes many steps on a cheap density, tested as one."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.changepoints.beds import BedBirthDeath
from bayesgeo.changepoints.model import ChangePoints
from bayesgeo.changepoints.options import DEFAULT_BOUND
from bayesgeo.changepoints.segments import SHAPES, Series
from bayesgeo.inference.moves.birth_death import BirthDeath
from bayesgeo.inference.moves.boundaries import Segments, running_sums
from bayesgeo.inference.moves.move import Move, Proposal, accept
from bayesgeo.inference.moves.random_walk import RandomWalk
from bayesgeo.inference.moves.repartition import Repartition
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program

STEPS_A_SLOT, NOISE_STEPS = 3, 6
LONG_STEP_SHARE = 0.15
# Single births find a thin bed at a rate that falls as the square of the number of points.
LONG_SERIES = 512


@dataclass(frozen=True, kw_only=True)
class SegmentWalk(Repartition):
    """Walks under the model's own density, less the cost of cutting each level to its prior."""

    shape: str

    def ignores_order(self, program: Program) -> bool:
        return True

    def segments(self, position: Position, memory: Any) -> Segments:
        series: Series = position.program.args[0]

        def score(sums: Array, left: Array, right: Array) -> Array:
            fitted = SHAPES[self.shape].fit(series, sums, left, right, position["noise"])
            return position.program.power * fitted.rough_score().sum(-1)

        running = running_sums(series.x, jnp.asarray(series.table))
        finest = 1 / jnp.isfinite(series.x).sum()
        return Segments(running, score, self.log_count_prior(position), 0.0, 1.0, finest)


@dataclass(frozen=True)
class NoiseWalk(Move):
    """Walks the log of every curve's noise at once, as they are independent given the segments."""

    model: ChangePoints

    name = "walk noise"

    def ignores_order(self, program: Program) -> bool:
        return True

    def draw(self, key: PRNGKeyArray, program: Program) -> Float[Array, "step 3 curve"]:
        return jax.random.uniform(key, (NOISE_STEPS, 3, *program.structure.latent["noise"].shape))

    def propose(self, position: Position, noise: Array, memory: None) -> Proposal:
        series: Series = position.program.args[0]
        edges, (low, high) = self.model.edges(position.values), series.noise_range
        used = np.arange(len(edges) - 1) < position[self.model.plate] + (not self.model.voronoi)
        segments = self.model.segments(series, edges)

        def density(value: Array) -> Array:
            scores = jnp.where(used[:, None], segments(value).rough_score(), 0).sum(0)
            tempered = position.program.power * (scores + series.flat_score(value))
            return jnp.where((low < value) & (value < high), tempered, -jnp.inf)

        def step(state: Any, uniforms: Array) -> Any:
            # A standard deviation from n values is known to one part in the root of 2n.
            width = jnp.where(
                uniforms[0] < LONG_STEP_SHARE, 1, 3 / jnp.sqrt(series.table[-1, :, 0])
            )
            change = jnp.minimum(width, jnp.log(high / low)) * (2 * uniforms[1] - 1)
            new = state[0] * jnp.exp(change)
            accepted = accept((tried := density(new)) - state[1] + change, uniforms[2])
            return (jnp.where(accepted, new, state[0]), jnp.where(accepted, tried, state[1])), None

        first = position["noise"], density(position["noise"])
        last, _ = jax.lax.scan(step, first, noise)
        return Proposal(position.set({"noise": last[0]}), (first[1] - last[1]).sum())


def moves(model: ChangePoints, long: bool = True) -> list[Move]:
    """The moves of one sweep, for a series that is ``long`` or not."""
    where = model.plate, "place", model.voronoi
    if not model.voronoi:
        steps = STEPS_A_SLOT * model.max_segments
        beds = [BedBirthDeath(repeats=4)] if long and model.max_segments > 2 else []
        rugged = long or model.max_segments > DEFAULT_BOUND
        redraws = [SegmentWalk(*where, shape=model.shape, redraw=True)] if rugged else []
        return [SegmentWalk(*where, steps, shape=model.shape), *beds, *redraws, NoiseWalk(model)]
    # Most partitions fit no Voronoi sites, and the more so the more boundaries they have.
    walk = SegmentWalk(*where, 64, 3, shape=model.shape, repeats=6)
    return [walk, BirthDeath("k", repeats=4), RandomWalk("place", repeats=4), NoiseWalk(model)]
