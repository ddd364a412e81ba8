"""How long chains warm up and sample: until they have converged, or the budget ends."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import jax
import numpy as np

from bayesgeo.inference import stones
from bayesgeo.inference.chains import BLOCK, Block, Chains
from bayesgeo.inference.ladders import Cause
from bayesgeo.inference.lanes import clock
from bayesgeo.inference.progress import Progress
from bayesgeo.posterior.diagnostics import (
    LEAST_ESS,
    R_HAT_LIMIT,
    disagree,
    monitored,
    passes,
    r_hat_and_ess,
)

WARMUP = 500
LONGEST_WARMUP = 32 * WARMUP
FIRST_CHECK = 20 * BLOCK
LEAST_GROWTH, MOST_GROWTH = 1.2, 2.0
# Chains get this many sweeps to find one another, and are slow if they would need that many.
PATIENCE, SLOW = 2000, 20_000
# When the store is full, every second draw is dropped and the thinning doubles.
LEAST_STORE, LARGEST_STORE, STORE_PER_ESS = 8000, 400_000, 4

Condition = Callable[[Mapping[str, np.ndarray]], bool]


@dataclass(frozen=True)
class Budget:
    """When to give up: a time on the ``clock``, and a number of sweeps a chain."""

    deadline: float
    sweeps: float

    def spent(self, chains: Chains) -> bool:
        return chains.sweeps >= self.sweeps or clock() > self.deadline


@dataclass
class Sampled:
    """The draws to keep, with R-hat and ESS for each monitored quantity."""

    draws: Block
    thinning: int
    discarded_sweeps: int = 0
    diagnostics: dict[str, tuple[float, float]] = field(default_factory=dict)
    converged: bool = False
    divided: bool = False
    stopped: bool = False
    interrupted: bool = False


def _concatenate(blocks: list[Block]) -> Block:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=1), *blocks)


def _take(draws: Block, kept: slice) -> Block:
    return jax.tree.map(lambda array: array[:, kept], draws)


def warm_up(
    chains: Chains, sweeps: int | None, budget: Budget, progress: Progress, stop: Condition | None
) -> None:
    """Adapt for ``sweeps``; if None, keep doubling that while the likelihood still climbs."""
    least = getattr(chains.kernel, "least_warmup", WARMUP)
    goal, history = least if sweeps is None else sweeps, []
    while chains.sweeps < goal and not budget.spent(chains):
        progress.show("Warming up", f"{chains.sweeps:,} sweeps", chains.sweeps / goal)
        block = chains.run(1, adapting=True)
        history.append(block["sample_stats"]["log_likelihood"])
        if sweeps is None and goal <= chains.sweeps < LONGEST_WARMUP:
            _, before, _, last = np.array_split(np.concatenate(history, axis=1), 4, axis=1)
            climbing = np.any(last.mean(1) - before.mean(1) > 3 * np.median(last.std(1)))
            if climbing and not (stop and stop(block["posterior"])):
                goal *= 2


def _monitored(chains: Chains, draws: Block) -> dict[str, np.ndarray]:
    structure = chains.structure
    quantities = {name: draws["posterior"][name] for name in structure.counts}
    quantities["log_likelihood"] = draws["sample_stats"]["log_likelihood"]
    in_plates = [name for name, site in structure.sites.items() if site.plates]
    return monitored(quantities | draws["posterior"], in_plates)


def _judge(chains: Chains, sampled: Sampled, ess: float, *, thorough: bool) -> Sampled:
    """Fill in the diagnostics. Unless ``thorough``, stop at the first quantity that fails."""
    sampled.converged = True
    for name, series in _monitored(chains, sampled.draws).items():
        if name not in sampled.diagnostics:
            sampled.diagnostics[name] = r_hat_and_ess(series)
        sampled.converged &= bool(passes(*sampled.diagnostics[name], ess))
        if not (sampled.converged or thorough):
            break
    return sampled


def _transient(series: np.ndarray) -> int:
    """How many draws to discard, as some chain began higher than any is in the second half.

    That marks a late arrival. A visit to another mode does not, and must not be discarded.
    """
    half = series.shape[1] // 2
    late = np.median(series[:, :BLOCK], axis=1) > series[:, half:].max()
    on_the_way = np.logical_and.accumulate(series[late] > np.median(series[:, half:]), axis=1)
    return min(2 * int(on_the_way.sum(1).max(initial=0)), half)


def _settled(chains: Chains, draws: Block, thinning: int) -> Sampled:
    """The draws after every chain has arrived, in its fit and from either side in its counts."""
    counts = (draws["posterior"][name] for name in chains.structure.counts)
    series = [sign * count for count in counts if count.ndim == 2 for sign in (1, -1)]
    first = max(map(_transient, [-draws["sample_stats"]["log_likelihood"], *series]))
    return Sampled(_take(draws, slice(first, None)), thinning, first * thinning)


def _shortfall(diagnostics: Mapping[str, tuple[float, float]], ess: float) -> float:
    """How many times longer the run needs to be: R-hat - 1 and 1 / ESS both fall as 1 / length."""
    r_hats, sizes = np.transpose(list(diagnostics.values()))
    ratio = max(ess / sizes.min(), (r_hats.max() - 1) / (R_HAT_LIMIT - 1))
    return float(np.nan_to_num(ratio, nan=np.inf, posinf=np.inf))


def _divided(chains: Chains, sampled: Sampled, cause: Cause) -> bool:
    length = sampled.draws["sample_stats"]["lp"].shape[1]
    if cause == "slowness":
        found = _judge(chains, replace(sampled), LEAST_ESS, thorough=True)
        shortfall = _shortfall(found.diagnostics, LEAST_ESS)
        # A run that is nearly done is not begun again.
        return shortfall > 3 and length * sampled.thinning * shortfall > SLOW
    recent = _monitored(chains, _take(sampled.draws, slice(length // 2, None)))
    return any(map(disagree, recent.values()))


def describe(diagnostics: Mapping[str, tuple[float, float]]) -> str:
    r_hats, sizes = np.transpose(list(diagnostics.values()))
    # Rounded down, so that a value under the limit never reads as the limit.
    return f"R-hat {np.floor(r_hats.max() * 1e4) / 1e4:.4f}, ESS {sizes.min():,.0f}"


def describe_evidence(value: float, error: float) -> str:
    return f", log evidence {value:.2f} ± {error:.3f}"


def sample_until_converged(
    chains: Chains,
    ess: float,
    budget: Budget,
    progress: Progress,
    stop: Condition | None,
    until: Condition | None,
    cause: Cause | None = None,
    evidence_error: float | None = None,
) -> Sampled:
    """Sample in growing stages, whose lengths depend on the draws alone and not on the clock.

    Chains that give ``cause`` for tempering end the run as ``divided``.
    """
    blocks, thinning, goal = [chains.run(1, adapting=False)], 1, FIRST_CHECK
    count, length = blocks[0]["sample_stats"]["lp"].shape
    store = max(max(LEAST_STORE, STORE_PER_ESS * ess) / count, 2 * FIRST_CHECK)
    if evidence_error:
        # Each independent draw of a ladder adds about as much variance as it has rungs.
        rungs = blocks[0]["sample_stats"][stones.STONES].shape[-1] + 1
        store = max(store, min(3 * rungs / evidence_error**2, LARGEST_STORE) / count)
    detail, needed, interrupted = "", 2.0 * goal, False
    while True:
        while length * thinning < goal and not budget.spent(chains):
            # Recording is not free, so thin as soon as the store is sure to fill.
            if length >= store or (length >= 8 * BLOCK and needed > 2 * store * thinning):
                blocks = [_take(_concatenate(blocks), slice((length + 1) % 2, None, 2))]
                length, thinning = (length + 1) // 2, 2 * thinning
            progress.show("Sampling", detail, length * thinning / max(needed, goal))
            try:
                blocks.append(chains.run(thinning, adapting=False))
            except KeyboardInterrupt:
                # A script is meant to end, but a notebook would be left with nothing.
                if not (interrupted := progress.in_notebook):
                    raise
                break
            length += BLOCK
        blocks = [draws := _concatenate(blocks)]
        stopped = bool(stop and stop(draws["posterior"]))
        last = budget.spent(chains) or stopped or interrupted
        sampled = _judge(chains, _settled(chains, draws, thinning), ess, thorough=last)
        detail, shortfall = describe(sampled.diagnostics), _shortfall(sampled.diagnostics, ess)
        if evidence_error:
            value, error = stones.estimate(sampled.draws["sample_stats"])
            detail += describe_evidence(value, error)
            sampled.converged &= error <= evidence_error
            shortfall = max(shortfall, (error / evidence_error) ** 2)
        if sampled.converged and until and not until(sampled.draws["posterior"]):
            sampled.converged, store = False, LEAST_GROWTH * store
        if sampled.converged or last:
            return replace(sampled, stopped=stopped, interrupted=interrupted)
        if cause and length * thinning >= PATIENCE and _divided(chains, sampled, cause):
            return replace(sampled, divided=True)
        needed = length * thinning * min(shortfall, 100)
        goal = int(length * thinning * np.clip(shortfall**0.7, LEAST_GROWTH, MOST_GROWTH))
