"""The stepping-stone estimate of the evidence (Xie et al. 2011), from a tempered run's rungs."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import logsumexp

from bayesgeo.inference.cache import Values
from bayesgeo.inference.prior import log_mean, specimen, without_proper_prior
from bayesgeo.inference.program import Program
from bayesgeo.posterior.diagnostics import mean_error

STONES, SPECIMEN = "stepping stones", "prior specimen"


def record(
    program: Program,
    powers: Float[Array, " rung"],
    log_likelihood: Float[Array, " rung"],
    key: PRNGKeyArray,
) -> Values:
    """The log weights that carry each pair of rungs to the power midway between them.

    Meeting halfway has far less variance than one whole step. The hottest rung keeps to where the
    likelihood is finite, so a draw from the prior is needed to tell how much of it that is.
    """
    if without_proper_prior(program.structure):
        return {}
    half, drawn = -jnp.diff(powers) / 2, specimen(program, key)
    return {
        STONES: jnp.stack([half * log_likelihood[1:], -half * log_likelihood[:-1]]),
        SPECIMEN: jnp.stack([jnp.isfinite(drawn.log_likelihood), drawn.weight]),
    }


def estimate(statistics: Mapping[str, np.ndarray]) -> tuple[float, float]:
    """The log evidence and its standard error. Each chain has its own powers, and estimate."""
    stones, signs = statistics[STONES], np.array([[1.0], [-1.0]])
    means = logsumexp(stones, axis=1, keepdims=True) - np.log(stones.shape[1])
    by_chain = (signs * means).sum((2, 3))
    # To first order the estimate is the mean of this series, in which rungs' errors are summed.
    series = by_chain + (signs * np.exp(stones - means)).sum((2, 3))
    between = by_chain.std(ddof=1) / len(by_chain) ** 0.5
    possible, error = log_mean(*np.moveaxis(statistics[SPECIMEN], -1, 0))
    return float(by_chain.mean() + possible), float(
        np.hypot(max(mean_error(series), between), error)
    )
