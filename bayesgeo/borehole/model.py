"""One history of the surface above several logs, as a NumPyro program.

Given the nodes' ages, the temperatures are linear in the nodes' anomalies and in each log's
baseline and gradient. Those have normal priors, and are integrated out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax.lax import optimization_barrier as apart
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from bayesgeo.borehole.conduction import responses
from bayesgeo.borehole.options import Settings
from bayesgeo.borehole.reading import Log
from bayesgeo.parts.histories import History
from bayesgeo.parts.noise import ExponentialCorrelation
from bayesgeo.parts.variable_plate import variable_plate
from bayesgeo.tables.table import InputError

# The priors' means and deviations, of the baseline in °C and of the gradient in K/m.
MEANS, DEVIATIONS = np.array([10, 0.025]), np.array([30, 0.05])
MOST_DEPTHS, BUCKET = 192, 32
Values = Mapping[str, Any]


class Logs(NamedTuple):
    """Padded to one length. ``thermal_depth`` is the depth in a rock of the mean conductivity, and
    ``curvature`` is what heat production takes off the steady temperature."""

    depth: Float[np.ndarray, "*log depth"]
    thermal_depth: Float[np.ndarray, "*log depth"]
    curvature: Float[np.ndarray, "*log depth"]
    temperature: Float[np.ndarray, "*log depth"]
    used: Bool[np.ndarray, "*log depth"]
    earlier: Float[np.ndarray, "*log"]  # Than the latest log, in years.
    conductivity: Float[np.ndarray, "*log"]

    @classmethod
    def of(cls, logs: Sequence[Log], settings: Settings) -> Self:
        """A log of many depths is averaged down to ``MOST_DEPTHS``."""
        most, rows = min(max(len(log.depth) for log in logs), MOST_DEPTHS), []
        latest = max(log.logged for log in logs)
        for log in logs:
            if settings.heat_production and log.conductivity is None:
                raise InputError(f"heat_production needs the conductivity of {log.name!r}.")
            if latest - log.logged >= settings.years:
                raise InputError(f"{log.name!r} was logged before the history starts. Raise years.")
            depth = np.asarray(log.depth, float)
            resistance = np.diff(depth, prepend=0) / (
                1 if log.conductivity is None else log.conductivity
            )
            mean = depth[-1] / resistance.sum()
            made = 1e-6 * settings.heat_production * (depth - np.diff(depth, prepend=0) / 2)
            columns = (
                depth,
                mean * resistance.cumsum(),
                (made * resistance).cumsum(),
                log.temperature,
            )
            group = np.arange(len(depth)) * min(most, len(depth)) // len(depth)
            spare = most + -most % BUCKET - int(group[-1]) - 1
            means = [
                np.pad(np.bincount(group, own) / np.bincount(group), (0, spare), "edge")
                for own in columns
            ]
            used = np.arange(len(means[0])) <= group[-1]
            rows.append(
                (*means, used, latest - log.logged, np.nan if log.conductivity is None else mean)
            )
        return cls(*map(np.array, zip(*rows, strict=True)))

    def steady(self, baseline: Any, gradient: Any) -> Array:
        return baseline + gradient * self.thermal_depth - self.curvature


class Solved(NamedTuple):
    """The linear unknowns' posterior, in units of their priors, as triangular equations."""

    log_likelihood: Float[Array, ""]
    root: Float[Array, "node+1 node+1"]
    rows: Float[Array, "log 2 node+3"]


@dataclass(frozen=True)
class Climate:
    """Ages are uniform in their square root, as depth is."""

    settings: Settings
    max_nodes: int

    @property
    def scales(self) -> list[str]:
        """The sites that are not fixed."""
        return [
            name
            for name in ("amplitude", "noise", "correlation")
            if np.ptp(getattr(self.settings, name))
        ]

    def _scale(self, values: Values, name: str, shape: tuple[int, ...] = ()) -> Array:
        return (
            values[name]
            if name in self.scales
            else jnp.full(shape, getattr(self.settings, name)[0])
        )

    def ages(self, values: Values) -> Float[Array, " node"]:
        """In years before the latest log, rising. Unused nodes repeat the start."""
        roots = jnp.where(np.arange(self.max_nodes) < values["k"], values["root_age"], 1)
        return self.settings.years * jnp.hstack([0, jnp.sort(roots), 1]) ** 2

    def _responses(self, log: Logs, ages: Array) -> Float[Array, "node depth"]:
        return responses(log.depth, ages - log.earlier, self.settings.diffusivity)

    def solved(self, values: Values, data: Logs) -> Solved:
        ages, amplitude = self.ages(values), self._scale(values, "amplitude")

        def one(log: Logs, noise: Array, length: Array) -> tuple[Array, Array, Array]:
            own = DEVIATIONS[:, None] * jnp.stack([jnp.ones_like(log.depth), log.thermal_depth])
            design: list[Any] = [
                own,
                amplitude * self._responses(log, ages),
                log.temperature - log.steady(*MEANS),
            ]
            gaps = jnp.where(log.used[1:], jnp.diff(log.depth) / length, 50)
            correlation = ExponentialCorrelation.of(slice(None), gaps)
            white = correlation.whiten(apart(jnp.vstack(design))) * (log.used / noise)
            gram, rows = white @ white.T + np.diag(np.arange(len(white)) < 2), []
            for index in range(2):  # The first steps of Cholesky's method remove the log's own two.
                rows.append(gram[index] / jnp.sqrt(gram[index, index]))
                gram -= jnp.outer(rows[-1], rows[-1])
            size = (
                log.used.sum() * jnp.log(noise * np.sqrt(2 * np.pi))
                + correlation.log_determinant / 2
            )
            return gram[2:, 2:], jnp.stack(rows), size + jnp.log(rows[0][0] * rows[1][1])

        scales = (
            self._scale(values, name, data.earlier.shape) for name in ("noise", "correlation")
        )
        grams, rows, sizes = jax.vmap(one)(data, *scales)
        root = jnp.linalg.cholesky(grams.sum(0) + np.eye(len(ages) + 1), symmetrize_input=False)
        squares = root[-1, -1] ** 2 - 1
        return Solved(-sizes.sum() - jnp.log(jnp.diag(root)[:-1]).sum() - squares / 2, root, rows)

    def drawn(self, values: Values, data: Logs, key: PRNGKeyArray) -> tuple[History, Array, Array]:
        """The history, and each log's baseline and gradient, from their law given the rest."""
        (_, root, rows), keys = self.solved(values, data), jax.random.split(key)
        normal = jax.random.normal(keys[0], (len(root) - 1,))
        nodes = solve_triangular(root[:-1, :-1], root[-1, :-1] + normal, lower=True, trans=1)
        left = rows[..., -1] - rows[..., 2:-1] @ nodes + jax.random.normal(keys[1], rows.shape[:2])
        gradient = left[:, 1] / rows[:, 1, 1]
        baseline = (left[:, 0] - rows[:, 0, 1] * gradient) / rows[:, 0, 0]
        anomaly = (
            self._scale(values, "amplitude")
            * nodes[jnp.minimum(np.arange(len(nodes)), values["k"] + 1)]
        )
        own = MEANS[:, None] + DEVIATIONS[:, None] * jnp.stack([baseline, gradient])
        return History(self.ages(values), anomaly), own[0], own[1]

    def transient(self, history: History, data: Logs) -> Float[Array, "log depth"]:
        return jax.vmap(lambda log: history.value @ self._responses(log, history.time))(data)

    def __call__(self, data: Logs) -> None:
        count = dist.Poisson(self.settings.mean_nodes)
        with variable_plate("k", count, max_size=self.max_nodes) as active:
            values = {"k": active.sum(), "root_age": numpyro.sample("root_age", dist.Uniform(0, 1))}
        for name in self.scales:
            law = dist.LogUniform(*getattr(self.settings, name))
            values[name] = numpyro.sample(
                name, law.expand(() if name == "amplitude" else data.earlier.shape)
            )
        numpyro.factor("temperature", self.solved(values, data).log_likelihood)
