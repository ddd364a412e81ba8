"""The noise of one type of data, with its size and correlation length integrated out.

The variance is the stated one times DEGREES / χ²(DEGREES), so the data are multivariate t.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray
from scipy.special import gammaln

DEGREES = 4.0
# The correlation lengths that are equally likely beforehand, in slices or stretches.
LENGTHS = np.append(1e-3, 2 ** np.arange(-1, 5.5, 0.5))


class Noise(NamedTuple):
    """At each length, a datum's noise is ``kept`` times the last's, plus ``fresh`` times new."""

    observed: Float[np.ndarray, " datum"]
    error: Float[np.ndarray, " datum"]
    kept: Float[np.ndarray, "length datum"]
    fresh: Float[np.ndarray, "length datum"]
    constant: Float[np.ndarray, " length"]

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        count, error = len(table), table["error"].to_numpy(float)
        kept = np.zeros((1, count))
        if "place" in table:
            places = table.groupby("well")["place"] if "well" in table else table["place"]
            kept = np.exp(-places.diff().fillna(np.inf).to_numpy(float) / LENGTHS[:, None])
        fresh = np.sqrt(1 - kept**2)
        constant = gammaln((DEGREES + count) / 2) - gammaln(DEGREES / 2) - np.log(len(kept))
        constant += DEGREES / 2 * np.log(DEGREES) - count / 2 * np.log(np.pi)
        constant -= np.log(fresh * error).sum(1)
        return cls(table["observed"].to_numpy(float), error, kept, fresh, constant)

    def misfit(self, prediction: Float[Array, " datum"]) -> Float[Array, " datum"]:
        return (self.observed - prediction) / self.error

    def _by_length(self, misfit: Float[Array, " datum"]) -> tuple[Array, Array]:
        """The joint log density with each length, and the sum of squares with the prior's."""
        squares = DEGREES + _white(misfit, self.kept, self.fresh) ** 2 @ jnp.ones(len(misfit))
        return self.constant - (DEGREES + len(misfit)) / 2 * jnp.log(squares), squares

    def log_likelihood(self, prediction: Float[Array, " datum"]) -> Float[Array, ""]:
        return jax.nn.logsumexp(self._by_length(self.misfit(prediction))[0])

    def whiten(self, misfit: Array, changes: Float[Array, "... datum"]) -> Array:
        """Changes to a misfit, in units of the noise that best explains it."""
        densities, squares = self._by_length(misfit)
        best = densities.argmax()
        white = _white(changes, jnp.asarray(self.kept)[best], jnp.asarray(self.fresh)[best])
        return white * jnp.sqrt((DEGREES + len(misfit)) / squares[best])

    def draw(self, prediction: Array, key: PRNGKeyArray) -> tuple[Array, Array]:
        """The factor on the stated errors, and the length, given the prediction."""
        (densities, squares), keys = self._by_length(self.misfit(prediction)), jax.random.split(key)
        index = jax.random.categorical(keys[0], densities)
        variance = squares[index] / jax.random.chisquare(keys[1], DEGREES + len(prediction))
        return jnp.sqrt(variance), jnp.asarray(LENGTHS)[index]


def _white(misfit: Array, kept: ArrayLike, fresh: ArrayLike) -> Array:
    return (misfit - kept * jax.lax.optimization_barrier(jnp.roll(misfit, 1, -1))) / fresh
