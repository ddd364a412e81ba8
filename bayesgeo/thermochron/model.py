"""A thermal history with an unknown number of nodes, as a NumPyro program."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array

from bayesgeo.parts.histories import History, history
from bayesgeo.parts.variable_plate import variable_plate
from bayesgeo.thermochron.likelihood import Solvers
from bayesgeo.thermochron.measurements import Measurements
from bayesgeo.thermochron.options import Range
from bayesgeo.thermochron.priors import Prior

Values = Mapping[str, Any]
# Samples of one depositional age are parted by this share of it.
TIE = 2e-7


@dataclass(frozen=True)
class ThermalHistory:
    """Straight lines through ``k`` free nodes and the fixed ones, shared by a profile's samples.

    The nodes describe the highest sample that has been deposited (Gallagher et al. 2005).
    """

    prior: Prior
    solvers: Solvers
    max_nodes: int

    @property
    def fixed(self) -> dict[str, tuple[Range, Range]]:
        """The ranges of time and temperature of the nodes that are always there."""
        prior = self.prior
        boxes = {f"box_{number}": box for number, box in enumerate(prior.boxes, 1)}
        boxes |= {
            f"deposition_{n}": p.deposition for n, p in enumerate(prior.places, 1) if p.deposition
        }
        ends = {
            "present": ((0.0, 0.0), prior.present),
            "start": ((prior.start,) * 2, prior.temperature),
        }
        return ends | {name: (box.time, box.temperature) for name, box in boxes.items()}

    @property
    def node_ranges(self) -> dict[str, Range]:
        return {
            f"{name}_{axis}": ends
            for name, pair in self.fixed.items()
            for axis, ends in zip(("time", "temperature"), pair, strict=True)
        }

    @property
    def fixed_sites(self) -> tuple[tuple[str | float, str | float], ...]:
        """The ``fixed`` nodes, as the moves on nodes take them."""
        given = {
            name: name if low < high else low for name, (low, high) in self.node_ranges.items()
        }
        return tuple((given[f"{name}_time"], given[f"{name}_temperature"]) for name in self.fixed)

    @property
    def crossing(self) -> list[str]:
        """The times of fixed nodes that may change their order, which ``NodeWalk`` would keep."""
        times = {name: ends for name, ends in self.node_ranges.items() if name.endswith("_time")}
        return [
            name
            for name, (low, high) in times.items()
            if low < high and sum(low < last and first < high for first, last in times.values()) > 1
        ]

    @property
    def attributes(self) -> dict[str, Any]:
        """What the summaries and plots need of the prior."""
        return {
            "start": self.prior.start,
            "temperature": np.array(self.prior.temperature),
            "boxes": np.ravel([list(self.fixed.values())[2:]]),
        }

    @property
    def other_ranges(self) -> dict[str, Range]:
        """Those of the profile. A provenance lies some share of the way back to the start."""
        prior = self.prior
        ranges = {"gradient": prior.gradient, "present_gradient": prior.present_gradient}
        for number, place in enumerate(prior.places, 1):
            ranges |= {f"present_temperature_{number}": place.present} if place.present else {}
            ranges |= {f"provenance_{number}": (0.0, 1.0)} if place.detached else {}
        if all(place.present for place in prior.places[1:]):
            del ranges["present_gradient"]
        return ranges if len(prior.places) > 1 else {}

    def depositions(self, values: Values) -> dict[str, Array]:
        """Their times, sorted so that each sample is older than those above it."""
        names = [f"{name}_time" for name in self.fixed if name.startswith("deposition")]
        times = jnp.sort(jnp.array([values.get(n, self.node_ranges[n][0]) for n in names], float))
        return dict(zip(names, times * (1 + TIE * np.arange(len(names))), strict=True))

    def _known(self, values: Values) -> dict[str, Any]:
        ranges = self.node_ranges | self.other_ranges
        return {n: values.get(n, ends[0]) for n, ends in ranges.items()} | self.depositions(values)

    def shared(self, values: Values) -> History:
        """The nodes in order. ``values`` holds the unknowns, or one draw."""
        known = self._known(values)
        fixed = [(known[f"{name}_time"], known[f"{name}_temperature"]) for name in self.fixed]
        active = np.arange(self.max_nodes) < values["k"]
        return history(values["time"], values["temperature"], active, fixed=fixed)

    def histories(self, values: Values) -> History:
        """Each sample's nodes, in a row of its own."""
        (time, temperature), places = self.shared(values), self.prior.places
        if len(places) == 1:
            return History(time[None], temperature[None])
        known = self._known(values)
        below = np.array([place.below for place in places])[:, None]
        deposited = jnp.array(
            [
                known[f"deposition_{n}_time"] if p.detached else np.inf
                for n, p in enumerate(places, 1)
            ]
        )[:, None]
        top = jnp.where(time <= deposited, below, np.inf).min(0)
        today = [
            known.get(
                f"present_temperature_{n}",
                temperature[0] + known.get("present_gradient", 0) * p.below,
            )
            for n, p in enumerate(places, 1)
        ]
        own = temperature + known["gradient"] * (below - top)
        own = jnp.where(np.arange(len(time)) == 0, jnp.array(today)[:, None], own)
        time = jnp.broadcast_to(time, own.shape)
        if not any(place.detached for place in places):
            return History(time, own)
        # Before deposition, each sample cooled in a straight line from the top of the range.
        rows = []
        for number, (place, *row) in enumerate(zip(places, time, own, strict=True), 1):
            last: Any = row[0][-1], row[1][-1]
            if place.detached:
                when, surface = (
                    known[f"deposition_{number}_{axis}"] for axis in ("time", "temperature")
                )
                row = [jnp.minimum(row[0], when), jnp.where(row[0] < when, row[1], surface)]
                source = when + known[f"provenance_{number}"] * (self.prior.start - when)
                last = source, self.prior.temperature[1]
            rows.append([jnp.append(nodes, end) for nodes, end in zip(row, last, strict=True)])
        return History(*jnp.array(rows).swapaxes(0, 1))

    def obeys(self, nodes: History) -> Array:
        rise, duration = jnp.diff(nodes.value), jnp.diff(nodes.time)
        cools = rise >= 0 if self.prior.cooling_only else True
        steady = jnp.abs(rise) <= self.prior.max_rate * duration if self.prior.max_rate else True
        return jnp.all(cools & steady)

    def count_weights(self, k: np.ndarray) -> np.ndarray:
        """Poisson's. Only one order in k! cools throughout, which is made up for."""
        factorials = np.array([math.factorial(int(n)) for n in k], float)
        return self.prior.mean_nodes**k / (1 if self.prior.cooling_only else factorials)

    def unknowns(
        self, plate: str, others: Mapping[str, Range], count: int | None = None
    ) -> dict[str, Any]:
        """Sample the nodes, in a ``plate`` that may have a fixed ``count``, and some ``others``."""
        weights = self.count_weights(np.arange(self.max_nodes + 1.0))
        law = dist.CategoricalProbs(weights / weights.sum())
        with variable_plate(plate, dist.DiscreteUniform(count, count) if count else law) as active:
            time = numpyro.sample("time", dist.Uniform(0.0, self.prior.start))
            temperature = numpyro.sample("temperature", dist.Uniform(*self.prior.temperature))
        values = {plate: active.sum(0), "time": time, "temperature": temperature}
        for name, (low, high) in (self.node_ranges | dict(others)).items():
            values |= {name: numpyro.sample(name, dist.Uniform(low, high))} if low < high else {}
        return values

    def __call__(self, data: Measurements) -> None:
        prior = self.prior
        values = self.unknowns("k", self.other_ranges) | self.solvers.sample(data)
        if prior.cooling_only or prior.max_rate:
            numpyro.factor("constraints", jnp.where(self.obeys(self.shared(values)), 0, -jnp.inf))
        for name, term in self.solvers.log_likelihood(self.histories(values), values, data).items():
            numpyro.factor(name, term.sum())
