"""Kernels that run another at several temperatures: in parallel, or in turn."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.inference import stones
from bayesgeo.inference.cache import Values
from bayesgeo.inference.kernels import Sweeps
from bayesgeo.inference.moves.move import Move, accept
from bayesgeo.inference.program import Program
from bayesgeo.inference.starting import Findings
from bayesgeo.inference.sweep import Chain
from bayesgeo.parts.among_chains import mean_among_chains

SWEEPS_A_ROUND = 20
# An improper prior cannot be sampled, so its ladder stops short.
LEAST_POWER_IF_IMPROPER = 1e-3


class _Wrapper:
    vectorised = True

    def __init__(self, kernel: Sweeps, *settings: Any) -> None:
        self.kernel, self.model, self.attributes = kernel, kernel.model, kernel.attributes
        self.compiled = kernel.compiled.setdefault((type(self), *settings), {})

    def moves(self, program: Program) -> list[Move]:
        return self.kernel.moves(program)


class Ladder(NamedTuple):
    """A chain on each rung, coldest first, and the summed probability of refusing each swap."""

    chains: Chain
    powers: Float[Array, " rung"]
    refusals: Float[Array, " gap"]
    tries: Float[Array, ""]


class Tempered(_Wrapper):
    """Non-reversible parallel tempering (Syed et al. 2022), up to a power of ``hottest``.

    Even and odd pairs swap in turn. Warm-up moves the rungs until all swaps are as often refused.
    """

    def __init__(self, kernel: Sweeps, rungs: int, hottest: float = 0.0) -> None:
        super().__init__(kernel, rungs, hottest)
        self.rungs, self.hottest = rungs, hottest

    def start(self, program: Program, key: PRNGKeyArray, rank: Array) -> tuple[Ladder, Findings]:
        keys = jax.random.split(key, self.rungs)
        chains, findings = jax.vmap(lambda key: self.kernel.start(program, key, rank))(keys)
        powers = np.geomspace(1, self.hottest or LEAST_POWER_IF_IMPROPER, self.rungs)
        if not (self.hottest or any(site.improper for site in program.structure.latent.values())):
            powers[-1] = 0
        return Ladder(chains, jnp.array(powers), jnp.zeros(self.rungs - 1), jnp.zeros(())), findings

    def advance(self, program: Program, ladder: Ladder, adapting: Array) -> Ladder:
        def one(chain: Chain, power: Array) -> Chain:
            return self.kernel.advance(replace(program, power=power), chain, adapting)

        chains = jax.vmap(one)(ladder.chains, ladder.powers)
        sweeps, rungs = chains.sweeps[0], np.arange(self.rungs)
        log_odds = -jnp.diff(ladder.powers) * jnp.diff(chains.point.log_likelihood)
        uniforms = jax.random.uniform(jax.random.fold_in(chains.key[0], 2**30), log_odds.shape)
        swaps = (accept(log_odds, uniforms) & (rungs[:-1] % 2 == sweeps % 2)).astype(int)
        order = rungs + jnp.pad(swaps, (0, 1)) - jnp.pad(swaps, (1, 0))
        # Step sizes stay with the rung that they were tuned to.
        chains = chains._replace(point=jax.tree.map(lambda array: array[order], chains.point))
        refusals = ladder.refusals - jnp.expm1(jnp.minimum(log_odds, 0))
        due = adapting & (sweeps % SWEEPS_A_ROUND == 0)
        placed = _placed(ladder.powers, mean_among_chains(refusals / (ladder.tries + 1)))
        powers = jnp.where(due, placed, ladder.powers)
        return Ladder(chains, powers, ~due * refusals, ~due * (ladder.tries + 1))

    def cold(self, ladder: Ladder) -> Chain:
        """The chain that samples the posterior, charged with the work of all."""
        cold = jax.tree.map(lambda array: array[0], ladder.chains)
        return cold._replace(evaluations=ladder.chains.evaluations.sum())

    def record(self, program: Program, ladder: Ladder) -> tuple[Values, Values]:
        draw, statistics = self.kernel.record(program, cold := self.cold(ladder))
        if self.hottest:  # The evidence needs every power from 0 to 1.
            return draw, statistics
        rungs, key = ladder.chains.point.log_likelihood, jax.random.fold_in(cold.key, 2**30 + 1)
        return draw, statistics | stones.record(program, ladder.powers, rungs, key)


def _placed(powers: Array, refusals: Array) -> Array:
    """Half a step toward the powers that would share the refusals equally."""
    barrier = jnp.pad(jnp.cumsum(refusals + 1e-4), (1, 0))
    # Rungs are spaced in log(power + floor). The floor sinks while the prior is out of reach.
    floor = powers[-2] * jnp.maximum(1 - refusals[-1], 0.1) ** 4
    heights = jnp.log(powers + floor)
    even = jnp.interp(barrier[-1] * np.linspace(0, 1, len(powers)), barrier, heights)
    return powers.at[1:-1].set(jnp.exp((heights + even) / 2)[1:-1] - floor)


class Annealed(_Wrapper):
    """Raises the power geometrically over ``sweeps``, from near the prior up to ``last``."""

    def __init__(self, kernel: Sweeps, sweeps: int, last: float) -> None:
        super().__init__(kernel, sweeps, last)
        self.sweeps, self.last = sweeps, last

    def start(self, program: Program, key: PRNGKeyArray, rank: Array) -> tuple[Any, Findings]:
        chain, findings = self.kernel.start(program, key, rank)
        # At this power, a draw from the prior fits about as well as the best model.
        return (chain, 1 / (1 + jnp.abs(chain.point.log_likelihood))), findings

    def advance(self, program: Program, state: Any, adapting: Array) -> Any:
        chain, first = state
        left = adapting * jnp.maximum(1 - (chain.sweeps + 1) / max(self.sweeps, 1), 0)
        cooled = replace(program, power=self.last * (first / self.last) ** left)
        return self.kernel.advance(cooled, chain, adapting), first

    def cold(self, state: Any) -> Chain:
        return state[0]

    def record(self, program: Program, state: Any) -> tuple[Values, Values]:
        return self.kernel.record(program, state[0])
