"""Synthetic problems whose evidence is known without sampling."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import stats
from scipy.special import logsumexp

import bayesgeo as bg

NOISE, PRIOR_WIDTH = 0.5, 2.0


def linear(design, y=None):
    coefficient = numpyro.sample(
        "coefficient", dist.Normal(0, PRIOR_WIDTH).expand(design.shape[1:])
    )
    numpyro.sample("y", dist.Normal(design @ coefficient, NOISE), obs=y)


def linear_evidence(design, y):
    covariance = PRIOR_WIDTH**2 * design @ design.T + NOISE**2 * np.eye(len(y))
    return stats.multivariate_normal(cov=covariance).logpdf(y)


def linear_data(size, seed=0):
    """Four data for each coefficient, with correlated columns."""
    random = np.random.default_rng(seed)
    design = random.normal(size=(4 * size, size)) + random.normal(size=(4 * size, 1))
    return design, design @ random.normal(0, PRIOR_WIDTH, size) + random.normal(0, NOISE, 4 * size)


DEGREES = 5
COUNT_PRIOR = np.array([0, 0.1, 0.15, 0.2, 0.25, 0.3])


def polynomial(x, y=None):
    with bg.variable_plate("k", dist.Categorical(COUNT_PRIOR)) as active:
        coefficient = numpyro.sample("coefficient", dist.Normal(0, PRIOR_WIDTH))
    curve = x[:, None] ** np.arange(DEGREES) @ jnp.where(active, coefficient, 0)
    numpyro.sample("y", dist.Normal(curve, NOISE), obs=y)


X = np.linspace(-1, 1, 20)
Y = 0.5 + X + 0.8 * X**2 + np.random.default_rng(2).normal(0, NOISE, len(X))
BY_COUNT = np.array([linear_evidence(X[:, None] ** np.arange(k), Y) for k in range(DEGREES + 1)])
POLYNOMIAL_EVIDENCE = logsumexp(BY_COUNT, b=COUNT_PRIOR)

PEAKS = np.array([[-4.0, -4, 3, 1], [4, 3, -2, 0], [0, 5, 5, -5]])
PEAK_WIDTHS, PEAK_MASSES = np.array([0.1, 0.3, 0.6]), np.array([0.5, 0.3, 0.2])


def peaks():
    """Three separate modes, of which the narrowest has the most mass."""
    place = numpyro.sample("place", dist.Uniform(-10, 10).expand([4]))
    each = dist.Normal(PEAKS, PEAK_WIDTHS[:, None]).log_prob(place).sum(1) + np.log(PEAK_MASSES)
    numpyro.factor("fit", jnp.logaddexp.reduce(each))


PEAKS_EVIDENCE = -4 * np.log(20)


def shells():
    """Two rings, about which no normal law fits."""
    place = numpyro.sample("place", dist.Uniform(-6, 6).expand([2]))
    radii = jnp.linalg.norm(place - np.array([[-3.5, 0], [3.5, 0]]), axis=1)
    numpyro.factor("fit", jnp.logaddexp.reduce(dist.Normal(2, 0.1).log_prob(radii)))


SHELLS_EVIDENCE = np.log(2 * 2 * np.pi * 2 / 12**2)
