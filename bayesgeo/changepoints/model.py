"""The change-point model as a NumPyro program, and its move."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float

from bayesgeo.changepoints.options import DEFAULT_BOUND, Prior, Shape
from bayesgeo.changepoints.segments import SHAPES, Ramps, Series, Steps
from bayesgeo.inference.moves.birth_death import BirthDeath
from bayesgeo.inference.moves.boundaries import Segments, between, edges_of, running_sums
from bayesgeo.inference.moves.move import Move
from bayesgeo.inference.moves.random_walk import RandomWalk
from bayesgeo.inference.moves.repartition import Repartition
from bayesgeo.inference.position import Position
from bayesgeo.parts.variable_plate import variable_plate

STEPS_A_SLOT = 3


@dataclass(frozen=True)
class ChangePoints:
    """Curves that change together at unknown places, with their levels integrated out."""

    shape: Shape = "steps"
    prior: Prior = "boundaries"
    max_segments: int = DEFAULT_BOUND
    min_segments: int = 1

    @property
    def voronoi(self) -> bool:
        return self.prior == "voronoi"

    @property
    def plate(self) -> str:
        """Voronoi sites are as many as the segments, and boundaries one fewer."""
        return "k" if self.voronoi else "changes"

    def edges(self, values: Mapping[str, Array]) -> Float[Array, " edge"]:
        places, count = values["place"], values[self.plate]
        if self.voronoi:
            return jnp.hstack([0.0, between(places, count, 1.0), 1.0])
        return edges_of(places, count, 0.0, 1.0)

    def fit(self, series: Series, edges: Array, noise: Array) -> Steps | Ramps:
        sums = jnp.diff(running_sums(series.x, jnp.asarray(series.table))(edges), axis=0)
        return SHAPES[self.shape].fit(series, sums, edges[:-1], edges[1:], noise)

    def __call__(self, series: Series) -> None:
        fewer = not self.voronoi
        counts = dist.DiscreteUniform(self.min_segments - fewer, self.max_segments - fewer)
        with variable_plate(self.plate, counts) as active:
            place = numpyro.sample("place", dist.Uniform(0.0, 1.0))
        k = numpyro.deterministic("k", active.sum() + 1) if fewer else active.sum()
        noise = numpyro.sample("noise", dist.Uniform(*series.noise_range))
        edges = self.edges({"place": place, self.plate: k - fewer})
        scores = self.fit(series, edges, noise).score()
        # In the data's own units, with every level at the curve's mean.
        normaliser = series.table[-1, :, 0] * jnp.log(np.sqrt(2 * np.pi) * noise * series.scale)
        flat = -(series.squares / (2 * noise**2) + normaliser).sum()
        numpyro.factor("y", flat + jnp.where(np.arange(len(scores)) < k, scores, 0).sum())

    def moves(self, curves: int) -> list[Move]:
        walk = partial(SegmentWalk, self.plate, "place", self.voronoi, shape=self.shape)
        noise = RandomWalk("noise", repeats=4 * curves)
        if not self.voronoi:
            return [walk(steps=STEPS_A_SLOT * self.max_segments), noise]
        # Most partitions fit no Voronoi sites, and the more so the more boundaries they have.
        local = BirthDeath("k", repeats=4), RandomWalk("place", repeats=4)
        return [walk(steps=64, lengths=3, repeats=6), *local, noise]


@dataclass(frozen=True, kw_only=True)
class SegmentWalk(Repartition):
    """Walks under the model's own density, less the cost of cutting each level to its prior."""

    shape: Shape

    def segments(self, position: Position, memory: Any) -> Segments:
        series: Series = position.program.args[0]

        def score(sums: Array, left: Array, right: Array) -> Array:
            fitted = SHAPES[self.shape].fit(series, sums, left, right, position["noise"])
            return position.program.power * fitted.rough_score()

        running = running_sums(series.x, jnp.asarray(series.table))
        finest = 1 / jnp.isfinite(series.x).sum()
        return Segments(running, score, self.log_count_prior(position), 0.0, 1.0, finest)
