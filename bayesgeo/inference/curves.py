"""Piecewise-linear histories that feed one forward model, and how its misfit responds to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as apart
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from bayesgeo.inference.cache import Values, select
from bayesgeo.inference.position import Position
from bayesgeo.parts.variable_plate import ModelError

# A search descends from this many draws of the prior, each in this many steps.
STARTS, DESCENTS = 4, 30
# The penalty on a curve's roughness falls between these, which finds the broad shape first.
SMOOTHING = 3000.0, 10.0
NUDGE = 0.015  # Of a prior's range.


class Curve(NamedTuple):
    """The names of a history's plate, of its two sites, and of the values at its two ends."""

    plate: str
    time: str
    value: str
    first: str
    last: str


class Nodes(NamedTuple):
    """Each curve's two ends and then its slots. Time and value run from 0 to 1."""

    time: Float[Array, "curve node"]
    value: Float[Array, "curve node"]
    used: Bool[Array, "curve node"]

    def tents(self, peak: Float[Array, "curve n"], time: Any) -> Float[Array, "curve n time"]:
        """Each is 1 at its ``peak``, and falls to 0 at the nodes on either side."""
        own, used, peak = self.time[:, None], self.used[:, None], peak[..., None]
        rise = 1 / (peak - jnp.where(used & (own < peak), own, -1).max(-1, keepdims=True))
        fall = 1 / (peak - jnp.where(used & (own > peak), own, 2).min(-1, keepdims=True))
        away, (rise, fall) = time - peak, apart((rise, fall))
        return jnp.maximum(1 + jnp.minimum(away * rise, away * fall), 0)

    def basis(self, time: Any) -> Float[Array, "curve node time"]:
        """What each node's value adds to its curve."""
        return self.tents(self.time, time) * self.used[..., None]


class Scale(NamedTuple):
    """The priors' ranges, within which values run from 0 to 1."""

    low: Array
    width: Array

    @classmethod
    def of(cls, position: Position, sites: Sequence[str]) -> "Scale":
        supports = [position.prior(site).support for site in sites]
        low = jnp.array([jnp.min(support.lower_bound) for support in supports], float)
        return cls(low, jnp.array([jnp.max(s.upper_bound) for s in supports], float) - low)

    def shares(self, values: Array) -> Array:
        return ((values.T - self.low) / self.width).T

    def values(self, shares: Array) -> Array:
        return (self.low + self.width * shares.T).T


@dataclass(frozen=True, eq=False)
class Curves:
    """Histories with a node at either end of ``times``, and some ``others`` of the unknowns.

    Every site needs a bounded prior, and all plates one size.

    Args:
        times: Those at which the forward model reads the curves, in increasing order.
        misfit: ``misfit(curves, others, *model_arguments)`` gives the residuals, in units of
            their stated errors, from each curve's values at ``times`` and those of ``others``.
        whiten: ``whiten(misfit, changes, *model_arguments)`` divides rows of changes to a misfit
            by the noise that goes with it, where that is inferred.

    Both functions only guide proposals, so they need not be exact.
    """

    curves: Sequence[Curve]
    times: Float[np.ndarray, " time"]
    misfit: Callable[..., Array]
    whiten: Callable[..., Array] = lambda misfit, changes, *_: changes
    others: Sequence[str] = ()

    @property
    def shares(self) -> Float[np.ndarray, " time"]:
        return (self.times - self.times[0]) / np.ptp(self.times)

    def time(self, share: Array) -> Array:
        return self.times[0] + share * np.ptp(self.times)

    def slots(self, position: Position) -> int:
        structure = position.program.structure
        sites = [*self.others, *(site for curve in self.curves for site in curve[1:])]
        if not all(site in structure.latent and structure.latent[site].bounded for site in sites):
            raise ModelError(f"Each of {sites} must be an unknown with a bounded prior.")
        sizes = {len(position[curve.time]) for curve in self.curves}
        if len(sizes) > 1 or not (np.diff(self.times) > 0).all():
            raise ModelError("The curves' plates must be of one size, and times must increase.")
        return sizes.pop()

    def scales(self, position: Position) -> tuple[Scale, Scale]:
        return Scale.of(position, [c.value for c in self.curves]), Scale.of(position, self.others)

    def read(self, position: Position) -> tuple[Nodes, Float[Array, " other"]]:
        scale, other_scale = self.scales(position)
        time = jnp.stack([position[curve.time] for curve in self.curves])
        time = jnp.hstack(
            [np.tile([0, 1], (len(time), 1)), (time - self.times[0]) / np.ptp(self.times)]
        )
        rows = [[position[site] for site in (c.first, c.last, c.value)] for c in self.curves]
        value = scale.shares(jnp.stack([jnp.hstack(row) for row in rows]))
        counts = jnp.stack([position[curve.plate] for curve in self.curves])
        used = jnp.arange(-2, time.shape[1] - 2) < counts[:, None]
        others = other_scale.shares(jnp.array([position[site] for site in self.others]))
        return apart(Nodes(jnp.where(used, time, 0.5), jnp.where(used, value, 0), used)), others

    def sites(self, position: Position, value: Float[Array, "curve node"], others: Array) -> Values:
        """The values of the nodes and the other unknowns, by site."""
        scale, other_scale = self.scales(position)
        found = dict(zip(self.others, other_scale.values(others), strict=True))
        for curve, row in zip(self.curves, scale.values(value), strict=True):
            found |= {curve.first: row[0], curve.last: row[1], curve.value: row[2:]}
        return found

    def exchanged(
        self,
        position: Position,
        scale: Scale,
        leaves: Bool[Array, " curve"],
        slot: Array,
        arrives: Bool[Array, " curve"],
        time: Array,
        value: Array,
    ) -> Position:
        """The node in ``slot`` leaves some curves, and one arrives in some. Its ``time`` and
        ``value`` run from 0 to 1."""
        values = scale.values(value)
        for curve, left, come, own in zip(self.curves, leaves, arrives, values, strict=True):
            part = {curve.time: self.time(time), curve.value: own}
            position = position.remove(curve.plate, slot).where(left, position)
            position = position.append(curve.plate, part).where(come, position)
        return position

    def response(
        self, position: Position, curves: Array, others: Array, shapes: Any, sign: Any
    ) -> tuple[Float[Array, " datum"], Float[Array, "input datum"]]:
        """The misfit, and its slope as each curve takes on each of ``shapes``, and by ``others``.

        Differences need no gradient, and see past ripples.
        """
        scale, other_scale = self.scales(position)
        size = len(curves) * len(shapes)

        def misfit(nudges: Array) -> Array:
            nudged = curves + nudges[:size].reshape(len(curves), -1) @ shapes
            rest = other_scale.values(others + nudges[size:])
            return self.misfit(scale.values(nudged), rest, *position.program.args)

        inputs = size + len(others)
        runs = jax.lax.map(misfit, sign * NUDGE * np.eye(inputs + 1, inputs, -1))
        slopes = (runs[1:] - runs[0]) / (sign * NUDGE)
        return runs[0], jnp.where(jnp.isfinite(slopes), slopes, 0)

    def search(self, position: Position, key: PRNGKeyArray) -> Values:
        """A place to start from: the best of a few descents by Levenberg and Marquardt's method.

        All slots but one hold a node, at times that are about evenly spaced.
        """
        slots, count, keys = self.slots(position), len(self.curves), jax.random.split(key)
        used, inner = np.arange(-2, slots) < slots - 1, np.arange(1, slots + 1)
        jitter = jax.random.uniform(keys[0], (slots,), minval=-0.25, maxval=0.25)
        time = jnp.hstack([0, 1, jnp.where(used[2:], (inner + jitter) / slots, 0.5)])
        shapes = Nodes(time[None], time[None], jnp.array(used)[None]).basis(self.shares)[0]
        size = count * len(time)
        steps = np.diff(np.eye(slots + 2)[[0, *range(2, slots + 1), 1]], axis=0)
        rough = np.pad(np.kron(np.eye(count), steps.T @ steps), (0, len(self.others)))

        def descend(state: Any, turn: Array) -> tuple[Any, Array]:
            best, trial, damping = state
            curves = trial[:size].reshape(count, -1) @ shapes
            new = trial, *self.response(position, curves, trial[size:], shapes, 1 - 2 * (turn % 2))
            penalty = rough * jnp.geomspace(*SMOOTHING, DESCENTS)[turn]

            def cost(point: Array, misfit: Array, _: Array) -> Array:
                # The noise is unknown, so it is the root mean square of the misfit.
                return len(misfit) * jnp.log(misfit @ misfit + 1) + point @ penalty @ point

            better = cost(*new) < jnp.where(turn > 0, cost(*best), jnp.inf)
            point, misfit, slopes = best = select(better, new, best)
            damping = jnp.clip(damping * jnp.where(better, 0.3, 6), 10, 1e6)
            weight = len(misfit) / (misfit @ misfit + 1)
            matrix = weight * slopes @ slopes.T + penalty + damping * np.eye(len(point))
            step = jnp.linalg.solve(matrix, weight * slopes @ misfit + penalty @ point)
            return (best, jnp.clip(point - step, 0.01, 0.99), damping), cost(*best)

        def from_start(start: Array) -> tuple[Array, Array]:
            blank = jax.eval_shape(
                lambda: self.response(position, shapes[:count], start[size:], shapes, 1)
            )
            best = start, *jax.tree.map(lambda array: jnp.full_like(array, jnp.inf), blank)
            ((point, *_), *_), costs = jax.lax.scan(
                descend, (best, start, 300.0), jnp.arange(DESCENTS)
            )
            return point, jnp.nan_to_num(costs[-1], nan=jnp.inf)

        points, costs = jax.lax.map(from_start, jax.random.uniform(keys[1], (STARTS, len(rough))))
        point = points[costs.argmin()]
        found = self.sites(position, point[:size].reshape(count, -1), point[size:])
        for curve in self.curves:
            found |= {curve.plate: jnp.array(slots - 1), curve.time: self.time(time[2:])}
        return found
