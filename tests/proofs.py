"""Statistical checks of samplers. Each returns its largest departure, in standard errors."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from arviz_stats.base import array_stats

import bayesgeo as bg
from bayesgeo.inference.checking import LIMIT as LIMIT
from bayesgeo.inference.checking import journeys, shifts, standard_errors
from bayesgeo.inference.compiler import compile_program
from bayesgeo.inference.prior import prior_draw
from bayesgeo.inference.program import bind

# The truth lies outside the range of this many draws 5% of the time.
DRAWS = 39


@dataclass(frozen=True)
class Broken(bg.moves.Move):
    """``move``, with ``fault(before, after)`` added to its log ratio."""

    move: bg.moves.Move
    fault: object

    def ignores_order(self, program):
        return self.move.ignores_order(program)

    def start(self, position):
        return self.move.start(position)

    def draw(self, key, program):
        return self.move.draw(key, program)

    def update(self, memory, proposal, outcome):
        return self.move.update(memory, proposal, outcome)

    def propose(self, position, noise, memory):
        proposal = self.move.propose(position, noise, memory)
        fault = self.fault(position, proposal.position)
        return proposal._replace(log_ratio=proposal.log_ratio + fault)


def jump_ratio_times(factor, plate="k"):
    return lambda before, after: jnp.log(factor) * (after[plate] - before[plate]).sum()


def keys(count):
    return jax.random.split(jax.random.key(1, impl="philox4x32"), count)


def drift(model, moves, *args, observe=None, chains=4000, sweeps=30, power=1.0):
    """Start chains from exact draws of the prior, and see whether ``moves`` shift their law.

    Without ``observe`` the likelihood must be flat, or ``power`` 0.
    """
    with jax.enable_x64():
        program = replace(bind(model, args, {}), power=power)
        before, after, afresh, tally = journeys(program, moves, keys(chains), sweeps, observe)
    accepted, proposed = tally.accepted.sum(0), tally.proposed.sum(0)
    assert np.all(accepted > 0.01 * proposed), "a move that never moves proves nothing"
    assert not tally.failures.any()
    np.testing.assert_allclose(after["log_likelihood"], afresh.log_likelihood, rtol=1e-5, atol=1e-4)
    assert any(not np.array_equal(before[name], after[name], equal_nan=True) for name in before)
    by_slot = not all(move.ignores_order(program) for move in moves)
    return max(map(abs, shifts(before, after, by_slot).values()))


def _z(differences):
    return np.abs(standard_errors(differences))


def truth_ranks(kernel, args, simulate, inputs, statistics, draws=19, thinning=20):
    """How many draws lie below and at the truth, for each of ``inputs`` and each statistic.

    ``simulate(program, key, input)`` gives a truth and its model's arguments. Chains start as
    those of ``bg.sample`` do, knowing nothing of the truth.
    """
    with jax.enable_x64():
        program = bind(kernel.model, args, {})

        def one(key, rank, given):
            *own, chain_key = jax.random.split(key, 3)
            truth, arguments = simulate(program, own, given)
            bound = replace(program, args=arguments)

            def measure(point):
                return jnp.hstack(
                    [point.log_likelihood, *statistics(bound.draw(point.values, point))]
                )

            def advance(chain, adapting):
                chain = jax.lax.fori_loop(
                    0, thinning, lambda _, c: kernel.advance(bound, c, adapting), chain
                )
                return chain, measure(chain.point)

            chain, _ = kernel.start(bound, chain_key, rank)
            _, series = jax.lax.scan(advance, chain, np.arange(-10, draws) < 0)
            return measure(bound.point(truth)), series[-draws:]

        count = len(jax.tree.leaves(inputs)[0])
        given = keys(count), (np.arange(count) + 0.5) / count, inputs
        truth, series = jax.device_get(
            compile_program(jax.jit(jax.vmap(one)).lower(*given))(*given)
        )
    return (series < truth[:, None]).sum(1), (series == truth[:, None]).sum(1)


def unevenness(below, tied, draws):
    lots = np.random.default_rng(0).uniform(size=below.shape)
    uniform = (below + lots * (tied + 1)) / (draws + 1)
    return max(_z(uniform - 1 / 2).max(), _z(np.abs(uniform - 1 / 2) - 1 / 4).max())


class Calibration(NamedTuple):
    unevenness: float
    coverage: float
    coverage_error: float

    @classmethod
    def of(cls, below, tied, banded):
        """Bands are on the last ``banded`` statistics. A tie at an end is within."""
        inside = ((below + tied > 0) & (below < DRAWS))[:, -banded:]
        covered = inside.mean(1)
        error = covered.std() / len(covered) ** 0.5
        return cls(unevenness(below, tied, DRAWS), covered.mean(), error)


def miscalibration(kernel, args, observe, statistics, *, datasets=300, draws=19, thinning=20):
    """Simulation-based calibration (Talts et al. 2018): the truth's rank must be uniform."""

    def simulate(program, own, _):
        truth = prior_draw(program, own[0])
        return truth, observe(own[1], program.draw(truth))

    ranks = truth_ranks(kernel, args, simulate, np.arange(datasets), statistics, draws, thinning)
    print(f"Unevenness {(found := unevenness(*ranks, draws)):.2f}")
    return found


def _probabilities(result, size):
    table = bg.count_probabilities(result).reindex(range(size), fill_value=0)
    return table["probability"].to_numpy(), table["error"].to_numpy()


def count_error(result, exact):
    """Compare p(k) with ``exact[k]``, or with another result."""
    if isinstance(exact, np.ndarray):
        exact_error = 0
    else:
        exact, exact_error = _probabilities(exact, 100)
    found, error = _probabilities(result, len(exact))
    # The estimated error of a value that was hardly visited is itself unreliable.
    floor = 2 / float(result["diagnostics"]["ess"].sel(quantity="k"))
    return np.max(np.abs(found - exact) / np.sqrt(error**2 + exact_error**2 + floor**2))


def law_error(draws, law):
    """Compare the (chain, draw) values of one quantity with the deciles of a SciPy law."""
    levels = np.linspace(0.1, 0.9, 9)
    below = [(np.asarray(draws) < threshold).astype(float) for threshold in law.ppf(levels)]
    return max(abs(b.mean() - p) / array_stats.mcse(b) for b, p in zip(below, levels, strict=True))
