"""The reversible-jump and Metropolis-Hastings kernels, for `bg.sample` and for NumPyro's MCMC."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpyro.infer.mcmc import MCMCKernel

from bayesgeo.inference import defaults
from bayesgeo.inference.cache import Point, Values, select
from bayesgeo.inference.moves.move import Move
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program, bind
from bayesgeo.inference.schedule import WARMUP
from bayesgeo.inference.starting import Findings, check_start, find_start
from bayesgeo.inference.sweep import Chain, begin, sweep
from bayesgeo.parts.among_chains import largest_among_chains
from bayesgeo.parts.variable_plate import ModelError


class State(NamedTuple):
    """The state under NumPyro's MCMC. ``potential_energy`` counts active slots only."""

    z: Values
    potential_energy: Float[Array, ""]
    chain: Chain
    num_warmup: Int[Array, ""]


class Sweeps(MCMCKernel):
    """What the kernels share: all but their default moves."""

    sample_field = "z"
    default_fields = ("z",)
    vectorised, needs_tempering, least_warmup = True, False, WARMUP

    def __init__(
        self,
        model: Callable[..., Any],
        *,
        moves: Sequence[Move] = (),
        default_moves: bool = True,
        derived: Callable[[Position, PRNGKeyArray], Mapping[str, Array]] | None = None,
        search: Callable[[Position, PRNGKeyArray], Mapping[str, Array]] | None = None,
    ) -> None:
        if not moves and not default_moves:
            raise ValueError("With default_moves=False, give at least one move in moves=.")
        self.model, self._moves, self.default_moves = model, tuple(moves), default_moves
        self._derived, self._search = derived, search
        self.attributes: dict[str, Any] = {"kernel": type(self).__name__}
        self.compiled: dict[Any, Any] = {}
        self._sample_fn: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"compiled": {}, "_sample_fn": None}

    def _defaults(self, program: Program) -> list[Move]:
        raise NotImplementedError

    def moves(self, program: Program) -> list[Move]:
        """The moves of one sweep, in order."""
        return [*(self._defaults(program) if self.default_moves else ()), *self._moves]

    # The driver's side: pure functions of one chain.

    def start(self, program: Program, key: PRNGKeyArray, rank: Array) -> tuple[Chain, Findings]:
        first, rest = jax.random.split(key)
        values, findings = find_start(program, first, rank)
        return begin(program, self.moves(program), values, rest), findings

    def advance(self, program: Program, chain: Chain, adapting: Array) -> Chain:
        if search := self._search:

            def searched(point: Point) -> Point:
                position = Position(program, point, point.values)
                found = position.set(search(position, jax.random.fold_in(chain.key, 2**31 + 1)))
                possible = program.log_density(new := program.point(found.values)) > -jnp.inf
                return select(possible & first, new, point)

            first = adapting & (chain.sweeps == 0)
            due = largest_among_chains(first.astype(int)) > 0
            chain = chain._replace(point=jax.lax.cond(due, searched, lambda p: p, chain.point))
        return sweep(program, self.moves(program), chain, adapting)

    def cold(self, chain: Chain) -> Chain:
        return chain

    def record(self, program: Program, chain: Chain) -> tuple[Values, Values]:
        point = chain.point
        draw = program.draw(point.values, point)
        if self._derived:
            key = jax.random.fold_in(chain.key, 2**31)
            draw |= self._derived(Position(program, point, point.values), key)
        posterior = point.log_prior + point.log_likelihood
        return draw, {"lp": posterior, "log_likelihood": point.log_likelihood}

    # NumPyro's side.

    def init(
        self,
        rng_key: PRNGKeyArray,
        num_warmup: int,
        init_params: Values | None,
        model_args: tuple[Any, ...],
        model_kwargs: dict[str, Any],
    ) -> State:
        """``init_params`` holds starting values for some or all sites, as the model sees them."""
        program = bind(self.model, model_args, model_kwargs)

        def one(key: PRNGKeyArray, given: Values) -> tuple[State, Findings]:
            chain, findings = self.start(program, key, jnp.array(-1.0))
            if given:
                values = program.filled(chain.point.values | given)
                chain = begin(program, self.moves(program), values, chain.key)
            return _state(chain, jnp.asarray(num_warmup)), findings

        if not jax.dtypes.issubdtype(rng_key.dtype, jax.dtypes.prng_key):
            rng_key = jax.random.wrap_key_data(rng_key)
        state, findings = jax.jit(jax.vmap(one) if rng_key.ndim else one)(
            rng_key, init_params or {}
        )
        if not isinstance(state.potential_energy, jax.core.Tracer):
            check_start(findings)
        self._sample_fn = self._sample_one
        return state

    def _sample_one(self, program: Program, state: State) -> State:
        chain = self.advance(program, state.chain, state.chain.sweeps < state.num_warmup)
        return _state(chain, state.num_warmup)

    def sample(
        self, state: State, model_args: tuple[Any, ...], model_kwargs: dict[str, Any]
    ) -> State:
        one = partial(self._sample_one, bind(self.model, model_args, model_kwargs))
        return (jax.vmap(one) if state.potential_energy.ndim else one)(state)

    def postprocess_fn(
        self, model_args: tuple[Any, ...], model_kwargs: dict[str, Any]
    ) -> Callable[[Values], Values]:
        return bind(self.model, model_args, model_kwargs).draw


def _state(chain: Chain, num_warmup: Array) -> State:
    point = chain.point
    return State(point.values, -point.log_prior - point.log_likelihood, chain, num_warmup)


class ReversibleJump(Sweeps):
    """Reversible-jump MCMC (Green 1995) for a model with variable plates.

    A sweep tries jumps in each plate, a Hamiltonian move and random walks, then ``moves``.
    With ``default_moves=False`` it tries ``moves`` alone. Under ``bg.sample``,
    ``derived(position, key)`` returns further quantities to store, and to check for convergence.
    ``search(position, key)`` returns values for a chain to take as its warm-up begins.
    """

    def _defaults(self, program: Program) -> list[Move]:
        return defaults.moves(program, program.structure.latent)


class Metropolis(Sweeps):
    """Metropolis-Hastings in a fixed dimension. It takes the arguments of ``ReversibleJump``.

    A sweep tries a random walk on each site and one on all together, which need no gradient.
    """

    def _defaults(self, program: Program) -> list[Move]:
        return defaults.walks(program.structure, program.structure.latent)

    def moves(self, program: Program) -> list[Move]:
        if (structure := program.structure).counts:
            raise ModelError(
                f"Metropolis cannot change the size of variable plate {structure.counts[0]!r}. "
                "Use bg.ReversibleJump, or fix the count with numpyro.handlers.condition."
            )
        return super().moves(program)
