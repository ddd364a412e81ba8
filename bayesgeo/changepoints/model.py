"""The change-point model as a NumPyro program."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float

from bayesgeo.changepoints.choices import Prior, Shape
from bayesgeo.changepoints.options import DEFAULT_BOUND
from bayesgeo.changepoints.segments import SHAPES, Ramps, Series, Steps
from bayesgeo.inference.moves.boundaries import between, edges_of, running_sums
from bayesgeo.parts.variable_plate import variable_plate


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

    def segments(self, series: Series, edges: Array) -> Callable[[Array], Steps | Ramps]:
        """The posterior of the segments' levels, as a function of the noise."""
        sums = jnp.diff(running_sums(series.x, jnp.asarray(series.table))(edges), axis=0)
        return partial(SHAPES[self.shape].fit, series, sums, edges[:-1], edges[1:])

    def __call__(self, series: Series) -> None:
        fewer = not self.voronoi
        counts = dist.DiscreteUniform(self.min_segments - fewer, self.max_segments - fewer)
        with variable_plate(self.plate, counts) as active:
            place = numpyro.sample("place", dist.Uniform(0.0, 1.0))
        k = numpyro.deterministic("k", active.sum() + 1) if fewer else active.sum()
        noise = numpyro.sample("noise", dist.Uniform(*series.noise_range))
        edges = self.edges({"place": place, self.plate: k - fewer})
        scores = self.segments(series, edges)(noise).score().sum(-1)
        explained = jnp.where(np.arange(len(scores)) < k, scores, 0).sum()
        numpyro.factor("y", series.flat_score(noise).sum() + explained)
