"""Basal heat flow with an unknown number of nodes, as a NumPyro program."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax.lax import optimization_barrier as apart
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float, Int

from bayesgeo.basin.maturity import SCHEMES, doses
from bayesgeo.basin.moves import Peaks
from bayesgeo.basin.options import Settings
from bayesgeo.basin.tables import Tables, knots, time_steps
from bayesgeo.basin.well import Well
from bayesgeo.parts.histories import History, history
from bayesgeo.parts.variable_plate import variable_plate
from bayesgeo.thermochron.grains import age_statistics
from bayesgeo.thermochron.likelihood import TRACK_STEPS, Solvers
from bayesgeo.thermochron.measurements import Measurements
from bayesgeo.thermochron.samples import Sample

POINTS = 2  # Of quadrature, in each step.
# Close reflectances are interpolated over this depth times the greatest heat flow, in m mW/m².
KNOT_RISE = 10_000
TAILS = 4.0  # The degrees of freedom of the errors' Student t law.
# The medians of the noise beyond the stated errors, in ln %Ro and °C, and their spread.
NOISE, NOISE_SPREAD = {"reflectance": 0.1, "temperature": 4.0}, 0.7
COOLING = 10.0  # The scale of the half-normal law of how cold raw bottom-hole temperatures read.
SOURCE = 130.0  # °C, from which a sample's grains cooled before they were deposited.
SOURCE_AGES = 4  # The cooling began at most this many times as long ago as the sample's age.
Values = Mapping[str, Any]


class Observed(NamedTuple):
    """Each datum lies a ``share`` of the way from a ``row`` of depths to the next."""

    row: Int[np.ndarray, " datum"]
    share: Float[np.ndarray, " datum"]
    value: Float[np.ndarray, " datum"]
    error: Float[np.ndarray, " datum"]

    @classmethod
    def of(cls, rows: np.ndarray, depth: np.ndarray, value: np.ndarray, error: np.ndarray) -> Self:
        place = np.interp(depth, rows, np.arange(len(rows))) if len(depth) else depth
        return cls(place.astype(int), (place % 1).astype("float32"), value, error)

    def read(self, by_row: Float[Array, "... row"]) -> Float[Array, "... datum"]:
        above, below = (by_row.at[..., self.row + n].get(mode="clip") for n in (0, 1))
        return apart(above + self.share * (below - above))

    def log_likelihood(self, predicted: Array, noise: Array) -> Array:
        return (
            dist.StudentT(TAILS, predicted, jnp.hypot(self.error, noise))
            .log_prob(self.value)
            .sum(-1)
        )


class Data(NamedTuple):
    tables: Tables
    reflective: Int[np.ndarray, " depth"]  # The tables' depths at which reflectance is found.
    reflectance: Observed  # Its logarithm.
    temperature: Observed
    raw: Float[np.ndarray, " datum"]
    sampled: Int[np.ndarray, " sample"]
    oldest: Float[np.ndarray, " sample"]
    tracks: Measurements
    peaks: Peaks

    @classmethod
    def of(cls, well: Well, settings: Settings) -> Self:
        found = knots(well, KNOT_RISE / settings.heat_flow[1])
        depths = np.unique([*found, *well.temperatures["depth"], *well.sample_depths])
        depths = depths if well.size else np.array([well.base])
        tables = Tables.of(well, time_steps(well), depths, settings.transient)

        def columns(table: pd.DataFrame) -> np.ndarray:
            return table[["depth", "value", "error"]].fillna(0).to_numpy(float).T

        depth, value, error = columns(well.reflectance)
        reflectance = Observed.of(found, depth, np.log(value), error / value)
        temperature = Observed.of(depths, *columns(well.temperatures))
        sampled = np.searchsorted(depths, well.sample_depths)
        ages = [np.nanmax([0, *s.helium["age"], _typical_age(s)]) for s in well.samples]
        oldest = SOURCE_AGES * np.maximum(ages, tables.deposited[sampled])
        raw, tracks = well.temperatures["raw"].to_numpy(float), Measurements.of(well.samples, None)
        return cls(
            tables,
            np.searchsorted(depths, found),
            reflectance,
            temperature,
            raw,
            sampled,
            oldest,
            tracks,
            Peaks.of(well),
        )


def _typical_age(sample: Sample) -> float:
    return age_statistics(sample).central_age if len(sample.ages) else 0.0


@dataclass(frozen=True)
class HeatFlow:
    """The nodes hold heat flow over the factor on conductivity, which is all that the data see."""

    settings: Settings
    start: float
    erosions: int
    solvers: Solvers | None
    max_nodes: int

    @classmethod
    def of(cls, well: Well, settings: Settings, data: Data, max_nodes: int) -> Self:
        steps = int(np.ceil((len(data.tables.ages) + 24) / TRACK_STEPS))
        helium = any(len(sample.helium) for sample in well.samples)
        steps = max(steps, len(data.tables.ages) + 8) if helium else steps
        solvers = Solvers.of(well.samples, steps) if well.samples else None
        return cls(settings, well.start, len(well.uncertain), solvers, max_nodes)

    @property
    def fixed(self) -> tuple[tuple[float, str], ...]:
        return (0.0, "today"), (self.start, "first")

    def laws(self, data: Data) -> dict[str, dist.Distribution]:
        """The priors of the unknowns that are no nodes."""
        laws = {
            f"{name}_noise": dist.LogNormal(np.log(median), NOISE_SPREAD)
            for name, median in NOISE.items()
            if len(getattr(data, name).value)
        }
        if len(data.raw):
            laws["cooling"] = dist.HalfNormal(COOLING)
        if self.settings.conductivity_error:
            laws["conductivity"] = dist.LogNormal(0.0, self.settings.conductivity_error)
        for name, count in {"eroded_share": self.erosions, "provenance": len(data.sampled)}.items():
            laws |= {name: dist.Uniform(0.0, 1.0).expand([count])} if count else {}
        return laws

    def nodes(self, values: Values) -> History:
        active = np.arange(self.max_nodes) < values["k"]
        ends = [(age, values[name]) for age, name in self.fixed]
        return history(values["time"], values["value"], active, fixed=ends)

    def flux(self, values: Values, ages: Any) -> Float[Array, " age"]:
        """In mW/m²."""
        return values.get("conductivity", 1) * self.nodes(values).linear(ages)

    def temperatures(self, values: Values, tables: Tables) -> Float[Array, "age depth"]:
        factor, eroded = values.get("conductivity", 1.0), values.get("eroded_share", jnp.zeros(0))
        return tables.temperatures(self.flux(values, tables.ages) / 1000, factor, eroded)

    def log_reflectances(
        self, tables: Tables, paths: Array, rows: Any = slice(None), by_age: bool = False
    ) -> Float[Array, "scheme *age depth"]:
        durations = jnp.diff(jnp.minimum(tables.ages, tables.deposited[rows, None]))
        durations, paths = durations.astype("float32"), paths.T[rows].astype("float32")
        if by_age:
            ends = jnp.stack([paths[:, :-1].T, paths[:, 1:].T], -1)
            steps = doses(durations.T[..., None], ends, POINTS)
            total = jnp.pad(jax.lax.cumsum(steps, reverse=True), [(0, 1), (0, 0), (0, 0)])
        else:
            total = doses(durations, paths, POINTS)
        return jnp.stack([SCHEMES[name].log_reflectance(total) for name in self.settings.kinetics])

    @staticmethod
    def histories(values: Values, paths: Array, data: Data) -> History:
        """Each sample's, with its cooling in the source before deposition."""
        deposited = data.tables.deposited[data.sampled]
        source = deposited + values["provenance"] * (data.oldest - deposited)
        time = jnp.minimum(data.tables.ages, deposited[:, None])
        value = jnp.pad(paths[:, data.sampled].T, [(0, 0), (0, 1)], constant_values=SOURCE)
        return History(jnp.column_stack([time, source]), value)

    @partial(jax.jit, static_argnums=0)
    def judged(self, values: Values, data: Data) -> tuple[Array, Float[Array, " scheme"]]:
        """The log likelihood, and the probability of each scheme of kinetics."""
        paths, total = apart(self.temperatures(values, data.tables)), jnp.zeros(())
        by_scheme = jnp.zeros(len(self.settings.kinetics))
        if len(data.reflective):
            each = apart(self.log_reflectances(data.tables, paths, data.reflective))
            noise = values["reflectance_noise"]
            by_scheme = data.reflectance.log_likelihood(data.reflectance.read(each), noise)
        if len(data.raw):
            read = data.temperature.read(paths[0]) - values["cooling"] * data.raw
            total += data.temperature.log_likelihood(read, values["temperature_noise"])
        if self.solvers:
            terms = self.solvers.log_likelihood(
                self.histories(values, paths, data), values, data.tracks
            )
            total += sum(term.sum() for term in terms.values())
        return total + logsumexp(by_scheme, b=1 / len(by_scheme)), jax.nn.softmax(by_scheme)

    def __call__(self, data: Data) -> None:
        within = dist.Uniform(*self.settings.heat_flow)
        count = dist.Poisson(self.settings.mean_nodes)
        with variable_plate("k", count, max_size=self.max_nodes) as active:
            values = {
                "k": active.sum(),
                "time": numpyro.sample("time", dist.Uniform(0.0, self.start)),
                "value": numpyro.sample("value", within),
            }
        laws = {"today": within, "first": within} | self.laws(data)
        values |= {name: numpyro.sample(name, law) for name, law in laws.items()}
        values |= self.solvers.sample(data.tracks) if self.solvers else {}
        numpyro.factor("well", self.judged(values, data)[0])
