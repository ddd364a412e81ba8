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
# The hottest rung should fit better than a draw from the prior half of the time. It may stray by
# this many standard errors, and by a little more as ties are broken by rounding.
DISCREPANT, ROUNDING = 5.0, 0.01
# A standard error above this says that the rung hardly moves.
STUCK = 0.05


def record(
    program: Program,
    powers: Float[Array, " rung"],
    log_likelihood: Float[Array, " rung"],
    key: PRNGKeyArray,
) -> Values:
    """The log weights that carry each pair of rungs to the power midway between them.

    Meeting halfway has far less variance than one whole step. The hottest rung keeps to where the
    likelihood is finite. A draw from the prior tells how much of it that is, and tests that rung.
    """
    if without_proper_prior(program.structure):
        return {}
    half, drawn = -jnp.diff(powers) / 2, specimen(program, key)
    possible = jnp.isfinite(drawn.log_likelihood)
    excess = jnp.where(possible, jnp.sign(log_likelihood[-1] - drawn.log_likelihood), 0)
    return {
        STONES: jnp.stack([half * log_likelihood[1:], -half * log_likelihood[:-1]]),
        SPECIMEN: jnp.stack([possible, drawn.weight, drawn.weight * excess]),
    }


def estimate(statistics: Mapping[str, np.ndarray]) -> tuple[float, float]:
    """The log evidence and its standard error. Each chain has its own powers, and estimate.

    The error is infinite if the hottest rung is not seen to fit the data as the prior does.
    """
    stones, signs = statistics[STONES], np.array([[1.0], [-1.0]])
    means = logsumexp(stones, axis=1, keepdims=True) - np.log(stones.shape[1])
    by_chain = (signs * means).sum((2, 3))
    # To first order the estimate is the mean of this series, in which rungs' errors are summed.
    series = by_chain + (signs * np.exp(stones - means)).sum((2, 3))
    between = by_chain.std(ddof=1) / len(by_chain) ** 0.5
    finite, weight, excess = np.moveaxis(statistics[SPECIMEN], -1, 0)
    possible, error = log_mean(finite, weight)
    departure, doubt = abs(excess.mean()) / weight.mean(), mean_error(excess) / weight.mean()
    if departure > DISCREPANT * doubt + ROUNDING or doubt > STUCK:
        error = np.inf
    return float(by_chain.mean() + possible), float(
        np.hypot(max(mean_error(series), between), error)
    )
