"""Tempered SMC and nested sampling, by BlackJAX, with errors from independent runs."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.ns import base as nested
from blackjax.ns import integrator
from blackjax.smc import base as smc
from blackjax.smc import ess, resampling, solver
from scipy import stats

from bayesgeo.inference.cores import usable_cores
from bayesgeo.inference.evidence.population import Mover, Particles, Population
from bayesgeo.inference.prior import log_mean
from bayesgeo.inference.progress import Progress
from bayesgeo.posterior.batches import take

RUNS, FEWEST_PARTICLES, MOST_PARTICLES = 12, 128, 2**17
# Runs that agree exactly have seen only a plateau, so they are believed only at this size.
SURELY_FLAT = 2**13
# Each step of SMC keeps this share of the particles effective.
KEPT_EFFECTIVE = 0.7
# Nested sampling ends when the live points hold less than this share of the evidence.
REMAINDER = 1e-4


class OutOfTime(Exception):
    pass


@jax.jit
def _next_step(log_likelihood: Any, room: Any) -> Any:
    def in_logarithm(function: Any, _: Any, largest: Any) -> Any:
        """Under the prior, log likelihoods can span hundreds of orders of magnitude."""
        return jnp.exp(solver.dichotomy(lambda t: function(jnp.exp(t)), -700.0, jnp.log(largest)))

    bounded = jnp.maximum(log_likelihood, -1e290)
    return ess.ess_solver(lambda x: x, bounded, KEPT_EFFECTIVE, room, in_logarithm)


def tempered_smc(population: Population, check: Callable[[], None]) -> float:
    """Resample, sweep and reweight, from the prior to the posterior (Del Moral et al. 2006)."""
    state, power, total = smc.init(population.particles, {}), 0.0, population.log_share
    step = 0.0

    def update(keys: Any, particles: Particles, _: Any) -> tuple[Particles, None]:
        nonlocal step
        # Chosen before the sweeps, so that it hardly depends on the weights that it gives.
        step = float(_next_step(particles.loglikelihood, 1 - power))
        return population.moved(particles, power) if power else particles, None

    while power < 1:
        check()
        key = jax.random.key(population.random.integers(2**62))
        state, info = smc.step(
            key, state, update, lambda moved: step * moved.loglikelihood, resampling.systematic
        )
        power, total = min(power + step, 1.0), total + float(info.log_likelihood_increment)
    return total


def nested_sampling(population: Population, check: Callable[[], None]) -> float:
    """Replace the worse half of the live points by better ones, again and again (Skilling 2006)."""

    def worse_half(state: nested.NSState) -> tuple[Any, Any]:
        likelihood = np.asarray(state.particles.loglikelihood)
        order = likelihood.argsort()
        # Points that tie must leave together (Fowlie et al. 2021), but some must stay.
        floor = min(likelihood[order[len(order) // 2 - 1]], np.unique(likelihood)[-2])
        return (order[: np.sum(likelihood <= floor)],) * 2

    def replace(key: Any, state: nested.NSState, floor: Any) -> tuple[Particles, None]:
        alive = np.flatnonzero(np.asarray(state.particles.loglikelihood > floor))
        parents = np.resize(population.random.permutation(alive), population.size - len(alive))
        return population.moved(take(jax.device_get(state.particles), parents), 0.0, floor), None

    step = nested.build_kernel(worse_half, replace)
    state = nested.NSState(jax.device_put(population.particles))
    sums = integrator.init_integrator(state.particles)
    while sums.logZ_live > sums.logZ + np.log(REMAINDER) and np.ptp(state.particles.loglikelihood):
        check()
        state, info = step(jax.random.key(0), state)
        sums = _integrate(sums, state.particles, info.particles)
    return float(np.logaddexp(sums.logZ, sums.logZ_live)) + population.log_share


_integrate = jax.jit(integrator.update_integrator)


def replicated(
    run: Callable[[Population, Callable[[], None]], float],
    mover: Mover,
    seed: int,
    target: float,
    deadline: float,
    progress: Progress,
) -> tuple[float, float]:
    """The log evidence from independent runs, and its error.

    The population grows until the error is under ``target``, and only the last size counts.
    """
    found, size = (np.nan, np.inf), FEWEST_PARTICLES

    def check() -> None:
        if time.monotonic() > deadline:
            raise OutOfTime

    def one(number: int) -> float:
        with jax.enable_x64():
            return run(Population(mover, size, np.random.default_rng([seed, size, number])), check)

    with ThreadPoolExecutor(usable_cores()) as pool:
        while True:
            progress.show("Sampling", f"{RUNS} runs of {size:,} particles")
            try:
                runs = np.array(list(pool.map(one, range(RUNS))))
            except OutOfTime:
                return found
            # Widened so that two errors cover as often as they would if the spread were known.
            widening = stats.t.ppf(stats.norm.cdf(2), RUNS - 1) / 2
            error = widening * runs.std(ddof=1) / RUNS**0.5
            # SMC is unbiased in the evidence, and nested sampling in its logarithm.
            mean = runs.max() + log_mean(np.exp(runs - runs.max()))[0]
            found = runs.mean() if run is nested_sampling else mean, error
            flat = np.ptp(runs) < 1e-9 and size < SURELY_FLAT
            if (error <= target and not flat) or size >= MOST_PARTICLES:
                return found
            growth = 8 if flat else min(2 ** int(np.ceil(np.log2(1.3 * (error / target) ** 2))), 8)
            size = min(growth * size, MOST_PARTICLES)
