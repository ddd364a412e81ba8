"""The minimum age of a sample, as a maximum age of deposition (Galbraith and Laslett 1993).

A share of the grains has the log age γ. The rest are normal in log age, cut off below γ. With three
parameters, that normal's mean is γ as well.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import xarray as xr
from jax.scipy.special import log_ndtr
from jax.scipy.stats import norm
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from bayesgeo.ages.fitting import add_grains
from bayesgeo.ages.model import Grains
from bayesgeo.ages.options import checked_positive
from bayesgeo.ages.predictive import Measured
from bayesgeo.inference.driver import sample
from bayesgeo.inference.kernels import Metropolis
from bayesgeo.inference.moves.slice import Slice
from bayesgeo.posterior.batches import Batched
from bayesgeo.posterior.draws import draws_of, thinned

POINTWISE_DRAWS = 1000


def log_density(
    log_age: Float[Array, " grain"], error: Any, least: Any, share: Any, dispersion: Any, mean: Any
) -> Float[Array, " grain"]:
    """Of each measured log age, whose ``error`` is the age's relative one."""
    variance = dispersion**2 + error**2
    likeliest = (mean * error**2 + log_age * dispersion**2) / variance
    above = log_ndtr((likeliest - least) * jnp.sqrt(variance) / (dispersion * error))
    older = norm.logpdf(log_age, mean, jnp.sqrt(variance)) + above
    older -= log_ndtr((mean - least) / dispersion)
    youngest = norm.logpdf(log_age, least, error)
    return jnp.logaddexp(jnp.log(share) + youngest, jnp.log1p(-share) + older)


@dataclass(frozen=True)
class MinimumAge:
    """Called on ``Grains`` of log ages and relative errors. Their range scales the priors."""

    parameters: int = 3

    def __call__(self, logs: Grains) -> None:
        ends = logs.youngest - logs.span, logs.oldest
        least = numpyro.sample("log_minimum_age", dist.Uniform(*ends))
        share = numpyro.sample("proportion", dist.Uniform())
        dispersion = numpyro.sample("dispersion", dist.HalfNormal(logs.span))
        mean = least
        if self.parameters == 4:
            mean += numpyro.sample("offset", dist.HalfNormal(logs.span))
        numpyro.deterministic("minimum_age", jnp.exp(least))
        each = log_density(logs.age, logs.error, least, share, dispersion, mean)
        numpyro.factor("grains", (logs.counted * each).sum())


@cache
def kernel(parameters: int) -> Metropolis:
    """Slices reach across the gaps between young grains, which walks of one size do not."""
    return Metropolis(MinimumAge(parameters), moves=[Slice("log_minimum_age")])


def fit_minimum(
    age: ArrayLike, error: ArrayLike, *, parameters: int = 3, **options: Any
) -> xr.DataTree:
    """Sample the minimum age of some grains, until it has converged.

    Args:
        error: The absolute 1 sigma errors, in the unit of the ages.
        parameters: 3, or 4 to let the older grains peak above the minimum.
        options: ``seed``, ``ess`` and the other settings of ``bg.sample``.

    Returns:
        The draws of ``minimum_age``, of the ``proportion`` of grains that have it, and of the
        ``dispersion`` of the others' log ages; with 4 parameters, of their peak's ``offset`` too.
    """
    if parameters not in (3, 4):
        raise ValueError(f"parameters must be 3 or 4; got {parameters!r}.")
    age, error = checked_positive(age, error)
    logs = np.log(age), error / age
    options["annotate"] = False
    result = sample(kernel(parameters), Grains.of(*logs), **options)

    def pointwise(logs: Any, draw: dict[str, Array]) -> Array:
        least = draw["log_minimum_age"]
        return log_density(
            logs[0],
            logs[1],
            least,
            draw["proportion"],
            draw["dispersion"],
            least + draw.get("offset", 0),
        )

    kept = thinned(result, len(age), POINTWISE_DRAWS)
    each = Batched(pointwise, logs)(draws_of(kept))
    add_grains(result, Measured(age, error), each - logs[0], kept)
    return result
