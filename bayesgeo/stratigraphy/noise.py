"""The noise of one type of data, with its size, correlation length and model error integrated out.

The covariance is s² C + a² M, where C is that of the stated errors at one of LENGTHS, and M that
of the model's. Both s² and a² are scaled inverse χ². So at each weight w = a / s, s² is too, and
the data are multivariate t.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.lax import optimization_barrier as apart
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray
from scipy.special import gammaln, softmax

# The priors of s and a. The histories hide much of the model's error, so the data would shrink a
# too far if its prior were broad, or centred on 1.
NOISE_DEGREES, MODEL_DEGREES, MODEL_SCALE = 4.0, 8.0, 1.5
WEIGHTS = 2 ** np.arange(-4, 5.5, 0.5)
# Given each weight, s² is SQUARES / χ²(DEGREES).
DEGREES = NOISE_DEGREES + MODEL_DEGREES
SQUARES = NOISE_DEGREES + MODEL_DEGREES * (MODEL_SCALE / WEIGHTS) ** 2
WEIGHT_PRIOR = softmax(-MODEL_DEGREES * np.log(WEIGHTS) - DEGREES / 2 * np.log(SQUARES))
# The correlation lengths that are equally likely beforehand, in slices or stretches.
LENGTHS = np.append(1e-3, 2 ** np.arange(-1, 5.5, 0.5))
PATTERNS = 24  # The principal components of the model's error that are kept.


class Noise(NamedTuple):
    """At each length, a datum's noise is ``kept`` times the last's, plus ``fresh`` times new.

    Where that noise is white, the model's error has orthonormal ``patterns``, along each of which
    the noise has a ``share`` of the variance. ``projections`` whiten a misfit and take its part
    along each pattern at once. ``model_error`` is the root mean square that M stands for.
    """

    observed: Float[np.ndarray, " datum"]
    error: Float[np.ndarray, " datum"]
    kept: Float[np.ndarray, "length datum"]
    fresh: Float[np.ndarray, "length datum"]
    patterns: Float[np.ndarray, "length pattern datum"]
    projections: Float[np.ndarray, "datum length*pattern"]
    share: Float[np.ndarray, "length pattern weight"]
    model_error: Float[np.ndarray, ""]
    constant: Float[np.ndarray, "length weight"]

    @classmethod
    def of(
        cls, table: pd.DataFrame, examples: Float[np.ndarray, "example datum"] | None = None
    ) -> Self:
        """M is the mean outer product of ``examples``. Arrays have one shape with them or not."""
        count, error = len(table), table["error"].to_numpy(float)
        kept = np.zeros((1, count))
        if "place" in table:
            places = table.groupby("well")["place"] if "well" in table else table["place"]
            kept = np.exp(-places.diff().fillna(np.inf).to_numpy(float) / LENGTHS[:, None])
        fresh, root = np.sqrt(1 - kept**2), np.zeros((min(PATTERNS, count), count))
        if examples is not None:
            _, sizes, rows = np.linalg.svd(examples / error, full_matrices=False)
            root[: len(sizes)] = (sizes[:, None] * rows)[:PATTERNS] / len(examples) ** 0.5
        with jax.enable_x64():
            white = np.asarray(_white(root, kept[:, None], fresh[:, None]))
        _, sizes, patterns = np.linalg.svd(white, full_matrices=False)
        projections = patterns / fresh[:, None]
        projections -= np.roll(kept[:, None] * projections, -1, -1)
        share = 1 / (1 + (sizes[..., None] * WEIGHTS) ** 2)
        constant = np.log(share).sum(1) / 2 - np.log(fresh * error).sum(1, keepdims=True)
        constant += gammaln((DEGREES + count) / 2) - gammaln(DEGREES / 2)
        constant += DEGREES / 2 * np.log(SQUARES) - count / 2 * np.log(np.pi)
        constant += np.log(WEIGHT_PRIOR / len(kept))
        return cls(
            table["observed"].to_numpy(float),
            error,
            kept,
            fresh,
            patterns,
            projections.reshape(-1, count).T.copy(),
            share.astype("float32"),
            np.asarray(np.linalg.norm(root * error) / count**0.5),
            constant.astype("float32"),
        )

    def misfit(self, prediction: Float[Array, " datum"]) -> Float[Array, " datum"]:
        return (self.observed - prediction) / self.error

    def _joint(self, misfit: Float[Array, " datum"]) -> tuple[Array, Array]:
        """The log density with each length and weight, and the sum of squares with the prior's."""
        along = apart((misfit @ self.projections).reshape(len(self.kept), -1) ** 2)
        across = _white(misfit, self.kept, self.fresh) ** 2 @ jnp.ones(len(misfit)) - along.sum(1)
        # Nothing cancels from here on, and a CPU has vector instructions for single precision.
        along, across = apart(along.astype("float32")), jnp.maximum(across, 0).astype("float32")
        squares = SQUARES.astype("float32") + across[:, None]
        squares = apart(squares + (self.share * along[..., None]).sum(1))
        return apart(self.constant - (DEGREES + len(misfit)) / 2 * jnp.log(squares)), squares

    def log_likelihood(self, prediction: Float[Array, " datum"]) -> Float[Array, ""]:
        densities = self._joint(self.misfit(prediction))[0].ravel()
        terms = apart(jnp.exp(densities - densities.max()))
        total = jnp.matmul(terms, jnp.ones_like(terms), precision="highest")
        return densities.max().astype(float) + jnp.log(total)

    def whiten(self, misfit: Array, changes: Float[Array, "... datum"]) -> Array:
        """Changes to a misfit, in units of the noise that best explains it."""
        densities, squares = self._joint(misfit)
        length, weight = jnp.unravel_index(densities.argmax(), densities.shape)
        own: Any = self.kept, self.fresh, self.patterns, self.share
        kept, fresh, patterns, share = (jnp.asarray(array)[length] for array in own)
        white = _white(changes, kept, fresh)
        white -= (white @ patterns.T * (1 - jnp.sqrt(share[:, weight]))) @ patterns
        return white * jnp.sqrt((DEGREES + len(misfit)) / squares[length, weight])

    def draw(self, prediction: Array, key: PRNGKeyArray) -> tuple[Array, Array, Array]:
        """Given the prediction: the root mean square noise and model error, and the length."""
        (densities, squares), keys = self._joint(self.misfit(prediction)), jax.random.split(key)
        index = jax.random.categorical(keys[0], densities.ravel())
        length, weight = jnp.unravel_index(index, densities.shape)
        chi_square = jax.random.chisquare(keys[1], DEGREES + len(prediction))
        factor = jnp.sqrt(squares[length, weight] / chi_square)
        model_error = factor * jnp.asarray(WEIGHTS)[weight] * self.model_error
        return factor * (self.error**2).mean() ** 0.5, model_error, jnp.asarray(LENGTHS)[length]


def _white(misfit: Any, kept: ArrayLike, fresh: ArrayLike) -> Array:
    return (misfit - kept * apart(jnp.roll(misfit, 1, -1))) / fresh
