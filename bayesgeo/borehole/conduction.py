"""How changes at the surface diffuse into a uniform half-space. Times are years before logging."""

import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as apart
from jax.scipy.special import erfc
from jaxtyping import Array, ArrayLike, Float

from bayesgeo.borehole.options import DIFFUSIVITY

YEAR = 31_557_600.0  # s
# A segment shorter than this share of its age is a step.
BRIEF = 1e-7


def responses(
    depth: Float[ArrayLike, " depth"], age: Float[Array, " node"], diffusivity: ArrayLike
) -> Float[Array, "node depth"]:
    """What 1 K at each node adds. Ages rise; a negative one is after the log, and is not felt."""
    past = jnp.maximum(age, 1e-30)[:, None]
    u = apart(jnp.minimum(depth * apart(0.5 / jnp.sqrt(YEAR * diffusivity * past)), 20))
    step = apart(erfc(u)) * (age >= 0)[:, None]
    ramp = apart(past * ((1 + 2 * u**2) * step - 2 / np.pi**0.5 * u * jnp.exp(-(u**2))))
    width = jnp.diff(age)[:, None]
    long = width > BRIEF * past[1:]
    # The mean response to a step within each segment, between those before the first and last.
    means = jnp.where(long, jnp.diff(ramp, axis=0) / jnp.where(long, width, 1), step[1:])
    return apart(jnp.diff(jnp.vstack([0 * step[0], apart(means), step[-1]]), axis=0))


def perturbation(
    depth: Float[ArrayLike, " depth"],
    age: Float[ArrayLike, " node"],
    anomaly: Float[ArrayLike, " node"],
    diffusivity: ArrayLike = DIFFUSIVITY,
) -> Float[Array, " depth"]:
    """The departure in K from the steady profile, at each ``depth`` in metres.

    The surface's ``anomaly`` is linear between nodes at each ``age``, in years before logging and
    in either order. It is 0 before the oldest, and level after the youngest.
    """
    age, anomaly = jnp.asarray(age, float), jnp.asarray(anomaly, float)
    if age.ndim != 1 or age.shape != anomaly.shape:
        raise ValueError(f"Give an anomaly for each age; got shapes {age.shape}, {anomaly.shape}.")
    age, anomaly = (jnp.where(age[0] >= age[-1], own[::-1], own) for own in (age, anomaly))
    weights = responses(
        jnp.asarray(depth, float), jnp.append(jnp.minimum(age[0], 0), age), diffusivity
    )
    return jnp.where((jnp.diff(age) >= 0).all(), jnp.append(anomaly[0], anomaly) @ weights, jnp.nan)
