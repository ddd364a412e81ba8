"""Runs many fits side by side on one device, each in a lane of the same compiled code.

Each fit is the ordinary driver in a thread of its own, and only one thread runs at a time. When all
are waiting for a block of draws, one call makes the blocks of all whose data have the same shape.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bayesgeo.inference.compiler import compile_program
from bayesgeo.parts.among_chains import vmap_over_fits
from bayesgeo.posterior.batches import take

# Of an accelerator's memory, what one bucket may take. Several are alive at once.
MEMORY_SHARE = 0.2


class Layout(NamedTuple):
    """How many ``lanes`` are wanted, and how many ``processes`` share the devices."""

    lanes: int
    processes: int = 1


class Seat(NamedTuple):
    """Stands for the states of some chains, which stay on the device between blocks."""

    bucket: "Bucket"
    lane: int


class Request(NamedTuple):
    bucket: "Bucket"
    data: Any
    states: Any
    adapting: bool


class Evicted(BaseException):
    """Ends the fits of a bucket that failed. Each is run again alone, to fail only by itself."""


def _spare_bytes(layout: Layout) -> float:
    statistics = jax.local_devices()[0].memory_stats() or {}  # A CPU keeps none.
    return MEMORY_SHARE * statistics.get("bytes_limit", np.inf) / layout.processes


class Bucket:
    """``run(data, states, thinning, adapting)`` for many fits, shared evenly among the devices."""

    def __init__(self, run: Callable[..., Any], data: Any, states: Any, layout: Layout) -> None:
        devices = jax.local_devices()
        mesh, by_lane = Mesh(np.array(devices), ("lane",)), PartitionSpec("lane")
        sharding = NamedSharding(mesh, by_lane)
        self.clear()

        def one(data: Any, states: Any, adapting: Any) -> Any:
            return run(data, states, 1, adapting)

        def stack(*one: Any) -> Any:
            return jax.tree.map(lambda leaf: jax.lax.broadcast(leaf, (self.size,)), one)

        def put(stacked: Any, lane: Any, *one: Any) -> Any:
            return jax.tree.map(lambda lanes, leaf: lanes.at[lane].set(leaf), stacked, one)

        each = -(-layout.lanes // len(devices))
        while True:
            self.size = each * len(devices)
            shapes = jax.eval_shape(lambda *one: stack(*one), data, states, np.True_)
            local = jax.shard_map(
                lambda *lanes: vmap_over_fits(one, *take(lanes, 0))(*lanes),
                mesh=mesh,
                in_specs=by_lane,
                out_specs=by_lane,
                check_vma=False,
            )
            self._run = compile_program(jax.jit(local, in_shardings=sharding).lower(*shapes))
            use: Any = self._run.memory_analysis()
            needed = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes
            if each == 1 or needed <= _spare_bytes(layout):
                break
            each = max(int(0.9 * each * _spare_bytes(layout) / needed), 1)
        self._stack, self._take = jax.jit(stack, out_shardings=sharding), jax.jit(take)
        self._put = jax.jit(put, donate_argnums=0, out_shardings=sharding)

    def clear(self) -> None:
        self._data: Any = None
        self._states: Any = None

    def __call__(self, data: Any, states: Any, thinning: int, adapting: bool) -> tuple[Seat, Any]:
        """Waits for one fit's block. Lanes thin differently, so each is thinned here."""
        fit, blocks = threading.current_thread(), []
        assert isinstance(fit, Fit)
        for _ in range(thinning):
            states, block = fit.wait_for(Request(self, data, states, adapting))
            blocks.append(block)
        kept = slice(thinning - 1, None, thinning)
        return states, jax.tree.map(lambda *arrays: np.hstack(arrays)[:, kept].copy(), *blocks)

    def serve(self, requests: list[Request]) -> list[tuple[Seat, Any] | None]:
        """A block for each request that has a lane, or can get one. Idle lanes run on unread."""
        lanes = [r.states.lane if isinstance(r.states, Seat) else None for r in requests]
        free, adapting = sorted(set(range(self.size)) - set(lanes)), np.zeros(self.size, bool)
        for index, request in enumerate(requests):
            if lanes[index] is None and free:
                lanes[index], own = free.pop(), jax.device_get((request.data, request.states))
                held = self._stack(*own) if self._data is None else (self._data, self._states)
                self._data, self._states = self._put(held, lanes[index], *own)
            if lanes[index] is not None:
                adapting[lanes[index]] = request.adapting
        self._states, blocks = self._run(self._data, self._states, adapting)
        blocks = jax.device_get(blocks)
        return [None if n is None else (Seat(self, n), take(blocks, n)) for n in lanes]

    def states(self, lane: int) -> Any:
        return self._take(self._states, lane)


def fetched(states: Any) -> Any:
    return states.bucket.states(states.lane) if isinstance(states, Seat) else states


class Fit(threading.Thread):
    """Work that runs only between a call of ``resume`` and its own next request."""

    def __init__(self, work: Callable[[], Any], layout: Layout) -> None:
        super().__init__(daemon=True)
        self.work, self.layout = work, layout
        self.seconds = self.resumed = 0.0  # Spent on it before now, and when that was.
        self.inbox, self._outbox = SimpleQueue[Any](), SimpleQueue[Any]()
        self.start()

    def run(self) -> None:
        try:
            self._receive()
            self._outbox.put(self.work())
        except BaseException as error:
            self._outbox.put(error)

    def _receive(self) -> Any:
        return _raised(self.inbox.get())

    def wait_for(self, request: Request) -> Any:
        self._outbox.put(request)
        return self._receive()

    def resume(self, answer: Any) -> Any:
        """Its next request, or what the work returned."""
        self.resumed = time.monotonic()
        self.inbox.put(answer)
        message = self._outbox.get()
        self.seconds += time.monotonic() - self.resumed
        return message if isinstance(message, Evicted) else _raised(message)


def _raised(message: Any) -> Any:
    if isinstance(message, BaseException):
        raise message
    return message


def clock() -> float:
    """Seconds, which for a fit in a lane stand still while it waits on others."""
    fit, now = threading.current_thread(), time.monotonic()
    return fit.seconds + now - fit.resumed if isinstance(fit, Fit) else now


def _serve(bucket: Bucket, requests: dict[Fit, Request]) -> dict[Fit, Any]:
    began = time.monotonic()
    try:
        with jax.enable_x64():
            served = dict(zip(requests, bucket.serve(list(requests.values())), strict=True))
    except Exception:
        bucket.clear()
        return {fit: Evicted() for fit in requests}
    for fit in filter(served.get, served):
        fit.seconds += time.monotonic() - began
    return {fit: answer for fit, answer in served.items() if answer}


def current_layout() -> Layout | None:
    """None unless this thread's fit is one of several that run side by side."""
    fit = threading.current_thread()
    return fit.layout if isinstance(fit, Fit) else None


def side_by_side(works: Sequence[Callable[[], Any]], layout: Layout) -> Iterator[tuple[int, Any]]:
    """Each work's index and result, as it ends. Its lane then goes to the next."""
    queue, answers = deque(enumerate(works)), dict[Fit, Any]()
    indices, waiting = dict[Fit, int](), dict[Fit, Request]()
    try:
        while queue or indices:
            while answers or (queue and len(indices) < layout.lanes):
                if not answers:
                    index, work = queue.popleft()
                    indices[fit := Fit(work, layout)], answers[fit] = index, None
                fit, answer = answers.popitem()
                if isinstance(message := fit.resume(answer), Request):
                    waiting[fit] = message
                else:
                    yield indices.pop(fit), fit.work() if isinstance(message, Evicted) else message
            for bucket in dict.fromkeys(request.bucket for request in waiting.values()):
                answers |= _serve(bucket, {f: r for f, r in waiting.items() if r.bucket is bucket})
            waiting = {fit: request for fit, request in waiting.items() if fit not in answers}
    finally:
        for fit in indices:
            fit.inbox.put(SystemExit())
