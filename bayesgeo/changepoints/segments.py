"""A segment's likelihood with its level or line integrated out, from running sums of the data."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erfc, ndtri
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.changepoints.beds import attention
from bayesgeo.changepoints.choices import Shape
from bayesgeo.changepoints.options import Checked

SHORTEST_PADDING = 255
# Past this many standard errors a normal's tail underflows, and is exp(-z^2 / 2) / z to 0.1%.
FAR_TAIL = 35.0
SHORTEST_RAMP = 1e-9  # Of the extent. Rounding would decide the slope of a shorter one.


class Series(NamedTuple):
    """The data in order, with x scaled to 0..1 and each curve to a mean of 0 and a range of 1.

    Row i of ``table`` sums the first i points. It is padded, so that series of like length share
    compiled code.
    """

    x: Float[Array, " point"]
    table: Float[Array, "row curve sum"]
    attention: Float[Array, " row"]
    squares: Float[Array, " curve"]
    level_range: Float[Array, "2 curve"]
    noise_range: Float[Array, "2 curve"]
    centre: Float[Array, " curve"]
    scale: Float[Array, " curve"]

    @classmethod
    def of(cls, checked: Checked, shape: Shape) -> Self:
        order, (low, high) = np.argsort(checked.x, kind="stable"), checked.extent
        x, y = (checked.x[order] - low) / (high - low), checked.y[order]
        centre, scale = np.nanmean(y, 0), np.nanmax(y, 0) - np.nanmin(y, 0)
        running_attention = attention((y - centre) / scale)
        known, y = ~np.isnan(y), np.nan_to_num((y - centre) / scale)
        padding = max(2 ** len(x).bit_length() - 1, SHORTEST_PADDING) - len(x)
        table = running_table(np, x, y, known, shape)
        arrays: list[Any] = [
            # A point at the very end belongs to the last segment.
            np.pad(np.minimum(x, np.nextafter(1, 0)), (0, padding), constant_values=np.inf),
            np.pad(table, [(0, padding), (0, 0), (0, 0)], "edge"),
            np.pad(running_attention, (0, padding), "edge"),
            (y**2).sum(0),
            (checked.level_range.T - centre) / scale,
            checked.noise_range.T / scale,
            centre,
            scale,
        ]
        return cls(*arrays)

    def flat_score(self, noise: Float[Array, " curve"]) -> Float[Array, " curve"]:
        """The log likelihood of levels of 0, in the data's own units."""
        normaliser = self.table[-1, :, 0] * jnp.log(np.sqrt(2 * np.pi) * noise * self.scale)
        return -self.squares / (2 * noise**2) - normaliser


def running_table(numpy: Any, x: Any, y: Any, known: Any, shape: Shape) -> Any:
    """``Series.table``, made with NumPy or with ``jax.numpy``."""
    x = x[:, None] * known
    terms = numpy.stack([known, y] if shape == "steps" else [known, y, x, x * x, x * y], -1)
    start = [(1, 0), (0, 0), (0, 0)]
    table = numpy.pad(terms.cumsum(0), start)
    if shape == "steps":
        return table
    # A short ramp's sums are tiny differences, so what rounding lost is carried beside them.
    lost = numpy.pad((terms - numpy.diff(table, axis=0)).cumsum(0), start)
    return numpy.concatenate([table, lost], -1)


class Steps(NamedTuple):
    """The posterior of each segment's level: a normal, cut to the uniform prior."""

    mean: Float[Array, "*segment curve"]
    variance: Float[Array, "*segment curve"]
    observed: Any
    level_range: Float[Array, "2 curve"]

    @classmethod
    def fit(cls, series: Series, sums: Array, left: Array, right: Array, noise: Array) -> Self:
        count = jnp.maximum(sums[..., 0], 1)
        return cls(sums[..., 1] / count, noise**2 / count, sums[..., 0] > 0, series.level_range)

    @property
    def error(self) -> Array:
        return jnp.sqrt(self.variance)

    def _log_width(self) -> Array:
        squared = 2 * np.pi * self.variance / (self.level_range[1] - self.level_range[0]) ** 2
        return jax.lax.optimization_barrier(jnp.log(jax.lax.optimization_barrier(squared))) / 2

    def _distances(self) -> tuple[Array, Array]:
        """How far the mean lies beyond the prior's nearer end, and beyond its farther one."""
        low, high = self.level_range
        away = jnp.abs(self.mean - (low + high) / 2)
        return away - (high - low) / 2, away + (high - low) / 2

    def _total(self, beyond: Array, log_share: Array) -> Array:
        gain = (self.mean**2 - beyond**2) / self.variance / 2
        return jnp.where(self.observed, gain + log_share, 0)

    def rough_score(self) -> Float[Array, "*segment curve"]:
        """``score``, as if all of the posterior lay at its mode."""
        beyond = jnp.maximum(self._distances()[0], 0)
        return self._total(beyond, jnp.minimum(self._log_width(), 0))

    def _tails(self) -> tuple[Array, Array, Array]:
        """Twice the normal's mass past each end, and the nearer's distance in standard errors."""
        near, far = (distance / self.error for distance in self._distances())
        return erfc(jnp.minimum(near, FAR_TAIL) / 2**0.5), erfc(far / 2**0.5), near

    def score(self) -> Float[Array, "*segment curve"]:
        """The log likelihood, less that of a level of 0."""
        inner, outer, near = self._tails()
        near = jnp.maximum(near, FAR_TAIL)
        log_mass = jnp.log((inner - outer) / 2 * FAR_TAIL / near) - (near**2 - FAR_TAIL**2) / 2
        return self._total(jnp.zeros(()), self._log_width() + log_mass)

    def middle(self) -> Float[Array, "*segment curve"]:
        return self.mean

    def draw(self, key: PRNGKeyArray) -> tuple[Array, Array]:
        """The curve at the start and the end of each segment."""
        (low, high), (inner, outer, near) = self.level_range, self._tails()
        uniform = 1 - jax.random.uniform(key, self.mean.shape)
        inward = -ndtri((outer + uniform * (inner - outer)) / 2)
        inward = jnp.where(near < FAR_TAIL, inward, jnp.sqrt(near**2 - 2 * jnp.log(uniform)))
        fitted = self.mean + jnp.where(self.mean > (low + high) / 2, -1, 1) * inward * self.error
        level = jnp.where(self.observed, fitted, low + uniform * (high - low))
        return level, level


class Ramps(NamedTuple):
    """The normal posterior of each segment's middle level, and of its rise given that level."""

    level: Float[Array, "*segment curve"]
    level_precision: Float[Array, "*segment curve"]
    rise: Float[Array, "*segment curve"]
    rise_precision: Float[Array, "*segment curve"]
    coupling: Float[Array, "*segment curve"]
    prior_mean: Float[Array, " curve"]
    prior_variance: Float[Array, " curve"]

    @classmethod
    def fit(cls, series: Series, sums: Array, left: Array, right: Array, noise: Array) -> Self:
        count, y, x, xx, xy = jnp.moveaxis(sums[..., :5] + sums[..., 5:], -1, 0)
        centre, length = (left + right)[..., None] / 2, (right - left)[..., None]
        length = jnp.maximum(length, SHORTEST_RAMP)
        # Sums in u, which runs from -1/2 to 1/2 along the segment.
        u = jnp.clip((x - centre * count) / length, -count / 2, count / 2)
        uu = (xx - centre * (2 * x - centre * count)) / length**2
        uu = jnp.clip(uu, u**2 / jnp.maximum(count, 1), count / 4)
        uy, weight = (xy - centre * y) / length, noise**-2
        low, high = series.level_range
        mean, variance = (low + high) / 2, (high - low) ** 2 / 12
        rise_precision = weight * uu + 1 / (2 * variance)
        rise, coupling = weight * uy / rise_precision, weight * u / rise_precision
        level_precision = weight * (count - coupling * u) + 1 / variance
        level = (weight * (y - coupling * uy) + mean / variance) / level_precision
        return cls(level, level_precision, rise, rise_precision, coupling, mean, variance)

    def score(self) -> Float[Array, "*segment curve"]:
        """The log likelihood, less that of a line at 0."""
        gain = self.level**2 * self.level_precision + self.rise**2 * self.rise_precision
        narrowing = 2 * self.prior_variance**2 * self.level_precision * self.rise_precision
        return (gain - self.prior_mean**2 / self.prior_variance - jnp.log(narrowing)) / 2

    def rough_score(self) -> Float[Array, "*segment curve"]:
        return self.score()

    def middle(self) -> Float[Array, "*segment curve"]:
        return self.level

    def draw(self, key: PRNGKeyArray) -> tuple[Array, Array]:
        """The curve at the start and the end of each segment."""
        first, second = jax.random.normal(key, (2, *self.level.shape))
        level = self.level + first / jnp.sqrt(self.level_precision)
        rise = self.rise - self.coupling * level + second / jnp.sqrt(self.rise_precision)
        return level - rise / 2, level + rise / 2


SHAPES: dict[str, type[Steps | Ramps]] = {"steps": Steps, "ramps": Ramps}
