"""Moves a population of models with a kernel's own sweeps, so that it may have any model."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from scipy.stats import rankdata

from bayesgeo.inference.arguments import Bound
from bayesgeo.inference.cache import Values
from bayesgeo.inference.compiler import compile_program
from bayesgeo.inference.kernels import Sweeps
from bayesgeo.inference.prior import Specimen, log_mean, numbered_key, specimen
from bayesgeo.inference.program import Program
from bayesgeo.inference.sweep import Chain, begin, with_random_directions
from bayesgeo.parts.variable_plate import ModelError
from bayesgeo.posterior.batches import WIDTH, join, take

# Particles are swept until their densities have kept less than this correlation, and as long again.
FORGOTTEN, MOST_SWEEPS = 0.3, 25
# Tuning goes on at the rate of this sweep of a warm-up.
TUNING_AGE = 20
MOST_PRIOR_DRAWS = 2**21


class Particles(NamedTuple):
    """The names are those that BlackJAX reads."""

    position: Values
    logdensity: Any
    loglikelihood: Any


def _tuning(chain: Any) -> Chain:
    """What a chain has learned, apart from where it is."""
    return chain._replace(point=None, key=None)


class Mover:
    """The compiled code, which any number of populations and threads share."""

    def __init__(self, kernel: Sweeps, bound: Bound) -> None:
        def start(program: Program, values: Values) -> Chain:
            return _tuning(begin(program, kernel.moves(program), values, numbered_key(0, 0)))

        def advance(
            program: Program, target: Any, tuning: Chain, values: Values, seed: Array
        ) -> Any:
            power, floor, sweeps, adapting = target
            program, key = replace(program, power=power, floor=floor), numbered_key(seed, 0)
            chain = tuning._replace(point=program.point(values), key=jax.random.fold_in(key, 0))
            chain = with_random_directions(chain, jax.random.fold_in(key, 1))
            chain = jax.lax.fori_loop(
                0, sweeps, lambda _, c: kernel.advance(program, c, adapting), chain
            )
            return _tuning(chain), Particles(*chain.point[:3])

        self.specimens = bound.each(lambda program, seed: specimen(program, numbered_key(seed, 0)))
        self.start = bound.each(start)
        seeds, self._data = np.arange(WIDTH), jax.device_put(bound.arguments.data)
        values = self.specimens(seeds).values
        example = self._data, _target(0, 0, 0, False), self.start(values), values, seeds
        vectorised = jax.vmap(bound.with_data(advance), (None, None, 0, 0, 0))
        self._advance = compile_program(jax.jit(vectorised).lower(*example))

    def advance(self, target: Any, tuning: Chain, values: Values, seeds: np.ndarray) -> Any:
        return jax.device_get(self._advance(self._data, target, tuning, values, seeds))


def _target(power: float, floor: float, sweeps: int, adapting: bool) -> tuple[Any, ...]:
    return np.float64(power), np.float64(floor), np.int64(sweeps), np.bool_(adapting)


def _correlation(before: np.ndarray, after: np.ndarray) -> float:
    ranks = rankdata([before, after], axis=1)
    return float(np.corrcoef(ranks)[0, 1]) if ranks.std(1).all() else 0.0


class Population:
    """Draws from the prior where the likelihood is finite, which is ``log_share`` of it."""

    def __init__(self, mover: Mover, size: int, random: np.random.Generator) -> None:
        self.mover, self.random, self.size = mover, random, size
        kept: list[Specimen] = []
        possible: list[np.ndarray] = []
        weights = []
        while sum(len(part.weight) for part in kept) < size:
            if len(possible) * size > MOST_PRIOR_DRAWS:
                raise ModelError(
                    "Too few draws from the prior have a finite likelihood. Narrow the prior to "
                    "where the model is defined."
                )
            drawn = mover.specimens(self._seeds(size))
            possible.append(np.isfinite(drawn.log_likelihood))
            weights.append(drawn.weight)
            kept.append(take(drawn, possible[-1]))
        self.log_share = log_mean(np.concatenate(possible), np.concatenate(weights))[0]
        drawn = join(kept)
        rows = np.arange(size)
        if np.ptp(drawn.weight) > 0:
            rows = random.choice(len(drawn.weight), size, p=drawn.weight / drawn.weight.sum())
        values = take(drawn.values, rows)
        self.tuning = mover.start(take(values, slice(WIDTH)))
        self.particles = Particles(values, np.zeros(size), drawn.log_likelihood[rows])

    def _seeds(self, count: int) -> np.ndarray:
        return self.random.integers(2**62, size=count)

    def _tune(self, particles: Particles, power: float, floor: float) -> int:
        """Adapt on copies of some particles. Returns how many sweeps they took to forget."""
        rows = self.random.choice(len(particles.loglikelihood), WIDTH)
        values = take(particles.position, rows)
        self.tuning = self.tuning._replace(sweeps=np.minimum(self.tuning.sweeps, TUNING_AGE))
        _, first = self.mover.advance(_target(power, floor, 0, True), self.tuning, values, rows)
        now = first
        for sweeps in range(1, MOST_SWEEPS):
            target, seeds = _target(power, floor, 1, True), self._seeds(WIDTH)
            self.tuning, now = self.mover.advance(target, self.tuning, now.position, seeds)
            if (
                max(_correlation(*pair) for pair in zip(first[1:], now[1:], strict=True))
                < FORGOTTEN
            ):
                return sweeps
        return MOST_SWEEPS

    def moved(self, particles: Particles, power: float, floor: float = -np.inf) -> Particles:
        """Sweep under the prior times the likelihood to the ``power``, above a ``floor`` in it.

        The particles themselves are swept with frozen tuning, which leaves that law unchanged.
        """
        particles = jax.device_get(particles)
        target = _target(power, floor, 2 * self._tune(particles, power, floor), False)
        count, parts = len(particles.loglikelihood), []
        for first in range(0, count, WIDTH):
            values = take(particles.position, np.minimum(first + np.arange(WIDTH), count - 1))
            parts.append(self.mover.advance(target, self.tuning, values, self._seeds(WIDTH))[1])
        return take(join(parts), slice(count))
