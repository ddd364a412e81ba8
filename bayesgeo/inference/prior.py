"""Draws from a model's prior, and the check that it has one."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.inference.cache import Values
from bayesgeo.inference.program import Program
from bayesgeo.inference.structure import (
    Structure,
    Trace,
    is_fixed_count,
    log_likelihood,
    site_log_density,
)
from bayesgeo.parts.variable_plate import ModelError


class Specimen(NamedTuple):
    """A draw from the prior. Its ``weight`` is the probability of any counts that are fixed."""

    values: Values
    weight: Float[Array, ""]
    log_likelihood: Float[Array, ""]


def without_proper_prior(structure: Structure) -> list[str]:
    return [name for name, site in structure.latent.items() if site.improper or site.scaled]


def require_proper(structure: Structure) -> None:
    if sites := without_proper_prior(structure):
        raise ModelError(
            "The evidence is defined, and models can be compared, only under proper, unscaled "
            f"priors. Give {sites} one."
        )


def numbered_key(seed: Any, number: Any) -> PRNGKeyArray:
    # On a CPU the default generator is a loop, which is slow among vectorised chains.
    return jax.random.fold_in(jax.random.key(seed, impl="philox4x32"), number)


def prior_draw(program: Program, key: PRNGKeyArray) -> Values:
    """Every unknown, drawn by its own distribution. One with an improper prior is NaN."""
    latent = program.structure.latent
    keys = dict(zip(latent, jax.random.split(key, len(latent)), strict=True))

    def draw(site: dict[str, Any]) -> Array:
        if (layout := latent[site["name"]]).improper:
            return jnp.full(layout.shape, 0 if layout.discrete else jnp.nan)
        return site["fn"].sample(keys[site["name"]], site["kwargs"]["sample_shape"])

    trace = program.run(draw)
    return {name: trace[name]["value"].astype(latent[name].dtype) for name in latent}


def log_fixed_counts(trace: Trace) -> Array:
    fixed = (site_log_density(site).sum() for site in trace.values() if is_fixed_count(site))
    return sum(fixed, jnp.zeros(()))


def specimen(program: Program, key: PRNGKeyArray) -> Specimen:
    trace = program.trace(values := prior_draw(program, key))
    return Specimen(values, jnp.exp(log_fixed_counts(trace)), log_likelihood(trace))


def log_mean(values: np.ndarray, weights: Any = 1.0) -> tuple[float, float]:
    """The log of a weighted mean of independent values, and its standard error."""
    weights = np.broadcast_to(weights, values.shape) / np.mean(weights)
    if not (mean := np.mean(weights * values)) > 0:
        return -np.inf, np.inf
    return float(np.log(mean)), float(np.std(weights * (values / mean - 1)) / values.size**0.5)


def model_prior(models: Mapping[str, Any], odds: Sequence[float] | None) -> np.ndarray:
    """The prior probability of each model."""
    weights = np.ones(len(models)) if odds is None else np.array(odds, float)
    if weights.shape != (len(models),) or not np.all((weights > 0) & (weights < np.inf)):
        raise ValueError(f"Give a positive prior probability for each model; got {odds}.")
    return weights / weights.sum()
