"""A prior on the ages of nodes that seldom puts two close together, after Green (1995)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from scipy.special import gammaln

# The k + 1 gaps are Dirichlet with this concentration. At 1 the ages would be independent, and the
# posterior would be strewn with spikes too brief for any section to record.
EVENNESS = 3


class Spaced(dist.Distribution):
    """The ages in a variable plate. Those in use share their joint density; others are uniform."""

    pytree_data_fields = ("low", "high", "active")

    def __init__(self, low: float, high: float, active: Bool[Array, " slot"]) -> None:
        self.low, self.high, self.active = low, high, active
        super().__init__(batch_shape=active.shape)

    @property
    def support(self) -> Any:
        return dist.constraints.interval(self.low, self.high)

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        keys, shape = jax.random.split(key, 3), (*sample_shape, len(self.active) + 1)
        gaps = jax.random.exponential(keys[0], (EVENNESS, *shape)).sum(0)
        ends = jnp.cumsum(gaps * jnp.append(True, self.active), -1)
        spare = jax.random.uniform(keys[1], ends[..., :-1].shape)
        order = jnp.where(self.active, spare, 1).argsort(-1)
        shares = jnp.take_along_axis(ends[..., :-1] / ends[..., -1:], order, -1)
        shares = jnp.where(self.active, shares, jax.random.uniform(keys[2], spare.shape))
        return self.low + (self.high - self.low) * shares

    def log_prob(self, value: Float[Array, "... slot"]) -> Float[Array, "... slot"]:
        shares = jnp.where(self.active, (value - self.low) / (self.high - self.low), 1)
        ahead = shares[..., None, :] - shares[..., None]
        gaps = jnp.minimum(jnp.where(ahead > 0, ahead, 1).min(-1), 1 - shares)
        n, k = np.arange(len(self.active) + 1) + 1, self.active.sum()
        constant = jnp.asarray(gammaln(EVENNESS * n) - n * gammaln(EVENNESS) - gammaln(n))[k]
        common = constant + (EVENNESS - 1) * jnp.log(shares.min(-1, keepdims=True))
        own = (EVENNESS - 1) * jnp.log(gaps) + common / jnp.maximum(k, 1)
        return jnp.where(self.active, own, 0) - jnp.log(self.high - self.low)
