"""Statistical checks of samplers. Each returns its largest departure, in standard errors."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from arviz_stats.base import array_stats
from numpyro import handlers

import bayesgeo as bg
from bayesgeo.inference.program import bind
from bayesgeo.inference.sweep import begin, sweep

# A right sampler passes a hundred such comparisons 999 times in 1,000.
LIMIT = 4.5


@dataclass(frozen=True)
class Broken(bg.Move):
    """``move``, with ``fault(before, after)`` added to its log ratio."""

    move: bg.Move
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


def prior_draw(program, key):
    """Every unknown, drawn by NumPyro itself."""
    trace = handlers.trace(handlers.seed(program.model, key)).get_trace(*program.args)
    return {name: trace[name]["value"] for name in program.structure.latent}


def _z(differences):
    spread = differences.std(0)
    return np.abs(differences.mean(0)) * np.sqrt(len(differences)) / np.where(spread, spread, 1)


def _features(draws, reference, by_slot):
    """How many of a site's values lie below each of some thresholds."""
    for name, values in draws.items():
        values, known = (
            np.asarray(v[name], float).reshape(len(values), -1) for v in (draws, reference)
        )
        for threshold in np.unique(np.nanquantile(known, [0, 0.05, 0.25, 0.5, 0.75, 0.95])):
            below = (values <= threshold).astype(float)
            yield below.sum(1, keepdims=True) / np.maximum(
                np.isfinite(values).sum(1, keepdims=True), 1
            )
            if by_slot:
                yield below


def drift(model, moves, *args, observe=None, chains=4000, sweeps=30):
    """Start chains from exact draws of the prior, and see whether ``moves`` shift their law.

    Without ``observe`` the likelihood must be flat. With it, each chain is given its own data,
    ``observe(key, draw)``, so that its start is an exact draw from its own posterior. The chains
    are independent, so the standard errors are exact, and a move need not be ergodic by itself.
    """
    with jax.enable_x64():
        program = bind(model, args, {})

        def one(key):
            prior_key, other_key, data_key, direction_key, chain_key = jax.random.split(key, 5)
            values, bound = prior_draw(program, prior_key), program
            if observe:
                bound = replace(program, args=observe(data_key, program.draw(values)))
            first = begin(bound, moves, values, chain_key)
            # Step sizes taken from the chain's own start would make its kernel depend on that.
            other = begin(bound, moves, prior_draw(program, other_key), chain_key)
            # At equilibrium a jump is as likely to be heading down as up.
            upward = iter(jax.random.bernoulli(direction_key, shape=(len(moves),)))
            memories = jax.tree.map(
                lambda m: next(upward) if m.dtype == bool else m, other.memories
            )
            first = first._replace(memories=memories)
            last = jax.lax.fori_loop(0, sweeps, lambda _, c: sweep(bound, moves, c, False), first)
            ends = [
                bound.draw(point.values) | {"log_likelihood": point.log_likelihood}
                for point in (first.point, last.point)
            ]
            return *ends, last.tally, bound.point(last.point.values).log_likelihood

        before, after, tally, afresh = jax.device_get(jax.jit(jax.vmap(one))(keys(chains)))
    proposed, accepted, failed = tally.sum(0).T
    assert np.all(accepted > 0.01 * proposed), "a move that never moves proves nothing"
    assert not failed.any()
    np.testing.assert_allclose(after["log_likelihood"], afresh, rtol=1e-5, atol=1e-4)
    assert any(not np.array_equal(before[name], after[name], equal_nan=True) for name in before)
    by_slot = not all(move.ignores_order(program) for move in moves)
    start, end = (np.hstack(list(_features(draws, before, by_slot))) for draws in (before, after))
    return _z(end - start).max()


def miscalibration(kernel, args, observe, statistics, *, datasets=300, draws=19, thinning=20):
    """Simulation-based calibration (Talts et al. 2018): the truth's rank must be uniform.

    Chains start as those of ``bg.sample`` do, knowing nothing of the truth.
    """
    with jax.enable_x64():
        program = bind(kernel.model, args, {})

        def one(key, rank):
            prior_key, data_key, chain_key = jax.random.split(key, 3)
            truth = prior_draw(program, prior_key)
            bound = replace(program, args=observe(data_key, program.draw(truth)))

            def measure(point):
                return jnp.stack(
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

        ranks = (np.arange(datasets) + 0.5) / datasets
        truth, series = jax.device_get(jax.jit(jax.vmap(one))(keys(datasets), ranks))
    below, tied = (series < truth[:, None]).sum(1), (series == truth[:, None]).sum(1)
    uniform = (below + np.random.default_rng(0).uniform(size=below.shape) * (tied + 1)) / (
        draws + 1
    )
    return max(_z(uniform - 1 / 2).max(), _z(np.abs(uniform - 1 / 2) - 1 / 4).max())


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
