"""Compiled chains: vectorised in groups, with one group on each core."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, Protocol

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from bayesgeo.inference.arguments import Arguments, Bound
from bayesgeo.inference.cache import Values
from bayesgeo.inference.checkpoints import Call, Checkpoint, Journal, is_key
from bayesgeo.inference.compiler import compile_program
from bayesgeo.inference.lanes import Bucket, Layout, current_layout, fetched
from bayesgeo.inference.moves.move import Move
from bayesgeo.inference.program import Program
from bayesgeo.inference.starting import Findings, check_start
from bayesgeo.inference.structure import Structure
from bayesgeo.posterior.batches import join, take

BLOCK = 25  # Draws a chain for each call of compiled code.

Block = dict[str, dict[str, np.ndarray]]  # ArviZ group -> name -> (chain, draw, ...)


class Kernel(Protocol):
    """What the driver asks of a kernel. The last four are pure functions of one chain."""

    vectorised: bool
    attributes: dict[str, Any]
    model: Callable[..., Any]
    compiled: dict[Any, Any]

    def moves(self, program: Program) -> list[Move]: ...
    def start(self, program: Program, key: PRNGKeyArray, rank: Array) -> tuple[Any, Findings]: ...
    def advance(self, program: Program, state: Any, adapting: Array, /) -> Any: ...
    def cold(self, state: Any, /) -> Any: ...
    def record(self, program: Program, state: Any, /) -> tuple[Values, Values]: ...


@dataclass(frozen=True)
class _Compiled:
    structure: Structure
    moves: list[str]
    start: Any
    run: Any


def _in_double_precision(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any) -> Any:
        with jax.enable_x64():  # The setting belongs to a thread.
            return function(*args)

    return call


def _compile(
    kernel: Kernel, bound: Bound, width: int, layout: Layout | None, pool: Executor
) -> _Compiled:
    def each(function: Callable[[Any], Any], chains: Any) -> Any:
        if kernel.vectorised:
            return jax.vmap(function)(chains)
        return jax.tree.map(lambda array: array[None], function(take(chains, 0)))

    @bound.with_data
    def start(program: Program, seed: Array, numbers: Array, ranks: Array) -> Any:
        # On a CPU the default generator is a loop, which is slow among vectorised chains.
        key = jax.random.key(seed, impl="philox4x32" if kernel.vectorised else "threefry2x32")
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)
        return each(lambda pair: kernel.start(program, *pair), (keys, ranks))

    @bound.with_data
    def run(program: Program, states: Any, thinning: Array, adapting: Array) -> Any:
        def draw(state: Any, _: None) -> Any:
            state = jax.lax.fori_loop(
                0, thinning, lambda _, state: kernel.advance(program, state, adapting), state
            )
            posterior, statistics = kernel.record(program, state)
            return state, {"posterior": posterior, "sample_stats": statistics}

        return each(lambda state: jax.lax.scan(draw, state, length=BLOCK), states)

    # Tracing stays on this thread, as NumPyro's handlers are global; compiling need not.
    data, program = bound.arguments.data, bound.program
    starting = jax.jit(start).lower(data, np.int64(0), np.arange(width), np.zeros(width))
    compiled_start = pool.submit(_in_double_precision(compile_program), starting, True)
    states = starting.out_info[0]
    compiled_run = (
        Bucket(run, data, states, layout)
        if layout
        else compile_program(jax.jit(run).lower(data, states, np.int64(1), np.True_))
    )
    moves = [move.name for move in kernel.moves(program)]
    return _Compiled(program.structure, moves, compiled_start.result(), compiled_run)


class Chains:
    """``groups`` groups of ``width`` chains each, from dispersed starts."""

    def __init__(
        self,
        kernel: Kernel,
        arguments: Arguments,
        groups: int,
        width: int,
        seed: int,
        pool: Executor,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        if not kernel.vectorised:  # A compiled loop over chains would take longer to compile.
            groups, width = groups * width, 1
        layout = current_layout() if groups == 1 else None
        compiled = kernel.compiled.get((arguments.signature, width, layout))
        if compiled is None:
            arguments = (bound := arguments.bind(kernel.model)).arguments
            compiled = _compile(kernel, bound, width, layout if arguments.signature else None, pool)
            if arguments.signature is not None:
                kernel.compiled[arguments.signature, width, layout] = compiled
        self.structure: Structure = compiled.structure
        self.kernel, self.moves, self.sweeps = kernel, compiled.moves, 0
        self._checkpoint = checkpoint
        self._run, self._map = _in_double_precision(compiled.run), pool.map if groups > 1 else map
        self._data, self._width = jax.device_put(arguments.data), width
        # Every group gets small and large counts, so that all have the same work to do. The first
        # chain has the least count, where a use of unused slots is surest to be seen.
        numbers = np.arange(groups * width).reshape(width, groups).T
        ranks, self._order = numbers / (numbers.size - 0.5), numbers.ravel().argsort()
        started = [
            compiled.start(self._data, np.int64(seed), *pair)
            for pair in zip(numbers, ranks, strict=True)
        ]
        check_start(join([findings for _, findings in started]))
        self.journal = Journal(self._advance, [states for states, _ in started], _fetched)

    def gather(self, read: Callable[[Any], Any]) -> Any:
        """Some part of the state of every chain. ``read`` sees that of one."""
        host = [jax.tree.map(_on_host, states) for states in self.journal.states()]
        chains = [read(take(states, index)) for states in host for index in range(self._width)]
        return jax.tree.map(lambda *arrays: np.stack(arrays), *chains)

    def _advance(self, groups: list[Any], call: Call) -> tuple[list[Any], Block]:
        def group(states: Any) -> Any:
            states, block = self._run(self._data, states, np.int64(call[0]), np.bool_(call[1]))
            return states, jax.device_get(block)

        states, blocks = zip(*self._map(group, groups), strict=True)
        return list(states), take(join(list(blocks)), self._order)

    def run(self, thinning: int, *, adapting: bool) -> Block:
        """``BLOCK`` more draws from every chain, ``thinning`` sweeps apart."""
        block = self.journal.run((thinning, adapting))
        if self._checkpoint and not self.sweeps:
            self.journal.begin(self._checkpoint.stage((self._data, block)), block)
        self.sweeps += BLOCK * thinning
        return block


def _fetched(groups: list[Any]) -> list[Any]:
    return [fetched(states) for states in groups]


def _on_host(array: Array) -> np.ndarray | None:
    return None if is_key(array) else np.asarray(array)
