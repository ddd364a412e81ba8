"""Shares independent fits among this machine's cores, the lanes of its GPUs, or a cluster."""

import gc
import os
import signal
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from functools import partial
from typing import Any, NamedTuple

import jax
import loky

from bayesgeo.inference.compiler import keeping_compiled_code
from bayesgeo.inference.cores import on_accelerator
from bayesgeo.inference.lanes import Layout, current_layout, side_by_side
from bayesgeo.parts.variable_plate import ModelError
from bayesgeo.studies.outcomes import BAD_INPUT, FAILED, Outcome
from bayesgeo.tables.table import InputError

# Several processes feed an accelerator, as the diagnostics and reports of its fits need cores.
LANES, MOST_FEEDERS, FITS_A_FEEDER = 128, 8, 16
FITS_A_LANE = 4  # In one share of the work.
ATTEMPTS = 3

Work = Callable[..., Outcome]  # Takes ``progress_bar`` and ``cores``.
Share = dict[int, Work]

_TURN = threading.Lock()  # NumPyro's handlers are global, and a cluster's worker may have threads.


class Resources(NamedTuple):
    """What the user allows. Those left out are chosen for the machine."""

    client: Any = None
    cores: int | None = None
    lanes: int | None = None


@keeping_compiled_code()
def _attempt(work: Work, **options: Any) -> Outcome:
    try:
        return work(**options)
    except (InputError, ModelError) as error:
        return Outcome(BAD_INPUT, [str(error)])
    except Exception as error:
        trace = "" if isinstance(error, OSError) else traceback.format_exc()
        return Outcome(FAILED, [str(error) or type(error).__name__], traceback=trace)
    finally:
        # Draws lie in cycles of few objects, which would pile up. In a lane they have aged.
        gc.collect(2 if current_layout() else 1)


def _run(share: Share, layout: Layout, **options: Any) -> Iterator[tuple[int, Outcome]]:
    numbers, works = list(share), [partial(_attempt, work, **options) for work in share.values()]
    if layout.lanes == 1:
        return ((number, work()) for number, work in zip(numbers, works, strict=True))
    return ((numbers[index], outcome) for index, outcome in side_by_side(works, layout))


def _run_quietly(share: Share, layout: Layout, cores: int) -> list[tuple[int, Outcome]]:
    with _TURN:
        return list(_run(share, layout, cores=cores, progress_bar=False))


def _follow(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
    gc.set_threshold(200_000)


class _Process(loky.ProcessPoolExecutor):
    """One worker to a pool, since a worker that dies takes its whole pool with it."""

    def __init__(self, cores: int) -> None:
        threads: tuple[str, ...] = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
        # XLA would pass small steps among as many threads as the machine has cores.
        threads += ("PJRT_NPROC",) * (not on_accelerator())
        environment = dict.fromkeys(threads, str(cores)) | {
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "LOKY_MAX_MEMORY_LEAK_SIZE": "2e9",  # Compiled code alone passes its default.
        }
        if cache := jax.config.jax_compilation_cache_dir:
            environment["JAX_COMPILATION_CACHE_DIR"] = cache
        super().__init__(1, initializer=_follow, initargs=(os.getpid(),), env=environment)

    def shutdown(self, wait: bool = True, **_: Any) -> None:
        super().shutdown(kill_workers=True)


def _dispatch(
    shares: list[Share], start: Callable[[], Executor], count: int, run: Callable[[Share], Any]
) -> Iterator[tuple[int, Outcome]]:
    """Keeps ``count`` executors busy. The fits of one that dies are tried again, each alone."""
    queue, idle = deque((share, 1) for share in shares), list[Executor]()
    running: dict[Future[Any], tuple[Executor, Share, int]] = {}
    try:
        while queue or running:
            while queue and len(running) < count:
                executor, (share, attempt) = idle.pop() if idle else start(), queue.popleft()
                try:
                    running[executor.submit(run, share)] = executor, share, attempt
                except BrokenExecutor:  # It died while it was idle.
                    executor.shutdown(wait=False)
                    queue.appendleft((share, attempt))
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                executor, share, attempt = running.pop(future)
                if not (error := "cancelled" if future.cancelled() else future.exception()):
                    idle.append(executor)
                    yield from future.result()
                    continue
                executor.shutdown(wait=False)
                if attempt == ATTEMPTS:
                    cause = f"Its worker failed {ATTEMPTS} times: {error}"
                    yield from ((number, Outcome(FAILED, [cause])) for number in share)
                else:
                    parts = [share] if attempt == 1 else [{n: work} for n, work in share.items()]
                    queue.extendleft((part, attempt + 1) for part in parts)
    finally:
        for executor in idle + [executor for executor, *_ in running.values()]:
            executor.shutdown(wait=False)


def _arranged(count: int, resources: Resources) -> tuple[Layout, int]:
    """The processes and lanes for ``count`` fits, and the cores of each fit."""
    client, cores, lanes = resources
    if client:
        return Layout(lanes or 1), 1
    cores = cores or loky.cpu_count()
    if on_accelerator():
        processes = max(min(cores, MOST_FEEDERS, count // FITS_A_FEEDER), 1)
        return Layout(lanes or min(LANES, -(-count // processes)), processes), 1
    # A process with a single fit would spend most of its time starting.
    processes = max(min(cores, count // (lanes or 2)), 1)
    return Layout(lanes or 1, processes), 1 if (lanes or 1) > 1 else cores // processes


def run_all(
    works: Sequence[Work], sizes: Sequence[int], resources: Resources, progress_bar: bool
) -> Iterator[tuple[int, Outcome]]:
    """Each work's index and outcome, as it ends. Those of like ``sizes`` are kept together."""
    layout, cores = _arranged(len(works), resources)
    if layout.processes == 1 and not resources.client:
        alone = progress_bar and layout.lanes == 1
        return _run(dict(enumerate(works)), layout, cores=cores, progress_bar=alone)
    # The largest go first, so that no worker is left with one at the end.
    order = sorted(range(len(works)), key=lambda number: -sizes[number])
    even = -(-len(works) // layout.processes)
    length = 1 if layout.lanes == 1 else min(FITS_A_LANE * layout.lanes, even)
    parts = (order[first : first + length] for first in range(0, len(order), length))
    shares = [{number: works[number] for number in part} for part in parts]
    run = partial(_run_quietly, layout=layout, cores=cores)
    if resources.client:
        start = partial(resources.client.get_executor, pure=False)
        return _dispatch(shares, start, len(shares), run)
    return _dispatch(shares, partial(_Process, cores), layout.processes, run)
