"""Sea level and supply, each with an unknown number of nodes, as a NumPyro program."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import xarray as xr
from jaxtyping import Array, Float

from bayesgeo.inference.curves import Curve, Curves
from bayesgeo.parts.histories import history
from bayesgeo.parts.variable_plate import variable_plate
from bayesgeo.posterior.draws import draws_of
from bayesgeo.stratigraphy.basin import Basin
from bayesgeo.stratigraphy.layers import Layers
from bayesgeo.stratigraphy.measurements import Measurements
from bayesgeo.stratigraphy.options import Prior
from bayesgeo.stratigraphy.processes import Process
from bayesgeo.stratigraphy.spacing import Spaced

CURVES = {
    name: Curve(plate, f"{name}_age", f"{name}_node", f"{name}_end", f"{name}_start")
    for name, plate in [("sea_level", "k"), ("supply", "supply_k")]
}
Values = Mapping[str, Any]


@dataclass(frozen=True)
class SectionModel:
    """Each history joins a node at either end, and a Poisson number of free ones between."""

    process: Process
    basin: Basin
    prior: Prior
    max_nodes: int

    @cached_property
    def ages(self) -> Float[np.ndarray, " step+1"]:
        return self.process.ages(self.basin)

    @property
    def others(self) -> list[str]:
        return [f"log_{name}" for name, _ in self.prior.unknown]

    def curves(self, values: Values, ages: Any) -> Float[Array, "2 age"]:
        """Sea level and supply. ``values`` holds the unknowns, or one draw."""
        rows = []
        for curve in CURVES.values():
            ends = (self.basin.end, values[curve.first]), (self.basin.start, values[curve.last])
            active = np.arange(self.max_nodes) < values[curve.plate]
            nodes = history(values[curve.time], values[curve.value], active, fixed=ends)
            rows.append(nodes.linear(ages))
        return jnp.stack(rows)

    def draws(self, result: xr.DataTree) -> dict[str, np.ndarray]:
        sites = [*self.others, *(site for curve in CURVES.values() for site in curve)]
        return draws_of(result["posterior"].to_dataset()[sites], zeroed=True)

    def process_with(self, logarithms: Any) -> Process:
        settings = {name: jnp.exp(logarithms[i]) for i, (name, _) in enumerate(self.prior.unknown)}
        return self.process.model_copy(update=settings)

    def _layers(self, curves: Array, logarithms: Any) -> Layers:
        return self.process_with(logarithms).layers(self.basin, *curves)

    def layers(self, values: Values) -> Layers:
        return self._layers(self.curves(values, self.ages), [values[n] for n in self.others])

    def unknowns(self) -> dict[str, Any]:
        weights, values = self.prior.count_weights(np.arange(self.max_nodes + 1)), {}
        for name, curve in CURVES.items():
            within = dist.Uniform(*getattr(self.prior, name))
            with variable_plate(curve.plate, dist.CategoricalProbs(weights / weights.sum())) as on:
                ages = Spaced(self.basin.end, self.basin.start, on)
                values[curve.time] = numpyro.sample(curve.time, ages)
                values[curve.value] = numpyro.sample(curve.value, within)
            values[curve.plate] = on.sum()
            values |= {end: numpyro.sample(end, within) for end in (curve.first, curve.last)}
        for site, (_, ends) in zip(self.others, self.prior.unknown, strict=True):
            values[site] = numpyro.sample(site, dist.Uniform(*np.log(ends)))
        return values

    def __call__(self, data: Measurements) -> None:
        for name, prediction in data.predict(self.layers(self.unknowns()), self.ages).items():
            numpyro.factor(name, data.noise[name].log_likelihood(prediction))

    def _misfit(self, curves: Array, logarithms: Array, data: Measurements) -> Array:
        predicted = data.predict(self._layers(curves[:, ::-1], logarithms), self.ages)
        return jnp.hstack([data.noise[name].misfit(predicted[name]) for name in sorted(predicted)])

    @staticmethod
    def _whiten(misfit: Array, changes: Array, data: Measurements) -> Array:
        noises = [data.noise[name] for name in sorted(data.noise)]
        ends = np.cumsum([len(noise.observed) for noise in noises])[:-1]
        parts = zip(noises, jnp.split(misfit, ends), jnp.split(changes, ends, 1), strict=True)
        return jnp.hstack([noise.whiten(*part) for noise, *part in parts])

    @property
    def linearisation(self) -> Curves:
        return Curves(
            list(CURVES.values()), self.ages[::-1], self._misfit, self._whiten, self.others
        )
