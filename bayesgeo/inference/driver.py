"""`bg.sample`: from a model to a converged posterior in ArviZ's layout."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import xarray as xr
from numpyro.infer import HMC, NUTS, init_to_median

from bayesgeo.inference import annotation, defaults, stones
from bayesgeo.inference.arguments import Arguments
from bayesgeo.inference.chains import BLOCK, Chains, Kernel
from bayesgeo.inference.checkpoints import Checkpoint
from bayesgeo.inference.compiler import keeping_compiled_code
from bayesgeo.inference.cores import on_accelerator, usable_cores
from bayesgeo.inference.kernels import Metropolis, ReversibleJump, Sweeps
from bayesgeo.inference.ladders import LEAST_SWAPPING, Ladders
from bayesgeo.inference.lanes import clock
from bayesgeo.inference.nuts import Nuts
from bayesgeo.inference.prior import require_proper
from bayesgeo.inference.progress import Progress
from bayesgeo.inference.results import assemble, evaluations, ladder
from bayesgeo.inference.schedule import (
    WARMUP,
    Budget,
    Condition,
    describe,
    describe_evidence,
    sample_until_converged,
    warm_up,
)
from bayesgeo.inference.smoothness import smooth_sites
from bayesgeo.inference.tempering import Annealed, Tempered
from bayesgeo.posterior.diagnostics import LEAST_ESS, doubt

MINUTES = 15
# More chains fill the processor's vectors, but each must be long enough for R-hat to settle.
FEWEST_CHAINS, MOST_CHAINS_A_CORE, MOST_ON_ACCELERATOR, ESS_A_CHAIN = 8, 16, 1024, 300
SHORT_LADDERS = 4  # In place of those chains. Every rung has a dispersed start of its own.


def sweeping_kernel(model: Any, arguments: Arguments) -> Sweeps:
    """The kernel for ``model`` that can be heated, which NumPyro's own cannot."""
    if isinstance(model, Sweeps):
        return model
    model = model.model if isinstance(model, HMC | Nuts) else model
    _, program = arguments.bind(model)
    if program.structure.counts:
        return ReversibleJump(model)
    return Metropolis(model, moves=defaults.gradient_moves(program, program.structure.latent))


def _fixed_warmup(num_warmup: int | None) -> int:
    return BLOCK * math.ceil((2 * WARMUP if num_warmup is None else num_warmup) / BLOCK)


def choose_kernel(model: Any, arguments: Arguments, num_warmup: int | None) -> Kernel:
    if isinstance(model, Sweeps | Nuts):
        return model
    warmup = _fixed_warmup(num_warmup)
    if isinstance(model, HMC):
        return Nuts(model, warmup)
    if not callable(model):
        raise TypeError(
            "bg.sample takes a model function, or a bg.ReversibleJump, bg.Metropolis or "
            f"numpyro.infer.NUTS kernel; got {type(model).__name__}."
        )
    _, program = arguments.bind(model)
    if program.structure.counts:
        return ReversibleJump(model)
    smooth = len(smooth_sites(program)) == len(program.structure.latent)
    # Starts are dispersed on the prior's own scale, but seldom far out in its tails.
    dispersed = NUTS(model, init_strategy=init_to_median(num_samples=3))
    return Nuts(dispersed, warmup) if smooth else Metropolis(model)


def require(**least_by_name: tuple[float | None, float]) -> None:
    for name, (value, least) in least_by_name.items():
        if value is not None and not least <= value < 2**63:
            raise ValueError(f"{name} must be at least {least}, and finite; got {value}.")


def share_chains(num_chains: int, cores: int) -> tuple[int, int]:
    """How many groups to run, and how many chains each holds."""
    groups = min(cores, num_chains)
    return groups, math.ceil(num_chains / groups)


def _doubts(result: xr.DataTree, verdict: str) -> Iterator[str]:
    if not result.attrs["converged"]:
        yield (
            f"Not converged after {result.attrs['sweeps']:,} sweeps ({verdict}): do not rely on "
            "these draws. Allow more with max_minutes or max_sweeps."
        )
    statistics = result["sample_stats"]
    if "diverging" in statistics and (diverged := int(statistics["diverging"].sum())):
        yield (
            f"{diverged} draws of NUTS diverged or met NaN, so the result may be biased. Check the "
            "forward model, reparameterise, or pass NUTS(model, target_accept_prob=0.95)."
        )
    if "moves" in result and (failed := int(result["moves"]["nan"].sum())):
        share = failed / float(result["moves"]["proposed"].sum())
        yield (
            f"The likelihood was NaN {failed:,} times ({100 * share:.2g}% of proposals), so the "
            "posterior leaves those models out. Mend the forward model, or narrow the prior."
        )


def sample(
    model: Callable[..., Any] | ReversibleJump | Metropolis | HMC,
    /,
    *args: Any,
    seed: int = 0,
    ess: float = LEAST_ESS,
    num_chains: int | None = None,
    num_warmup: int | None = None,
    max_minutes: float = MINUTES,
    max_sweeps: int | None = None,
    cores: int | None = None,
    parallel_tempering: bool | int | None = None,
    hottest: float = 0.0,
    simulated_annealing: bool = False,
    evidence_error: float | None = None,
    checkpoint: str | Path | Checkpoint | None = None,
    annotate: bool = True,
    progress_bar: bool = True,
    stop: Condition | None = None,
    until: Condition | None = None,
    **kwargs: Any,
) -> xr.DataTree:
    """Sample the posterior of ``model(*args, **kwargs)`` until it has converged.

    Uses reversible jump if the model has a variable plate, NUTS if its likelihood is smooth,
    and Metropolis-Hastings otherwise. To choose, pass a kernel in place of the model; a
    ``ReversibleJump`` or ``Metropolis`` that is passed again reuses its compiled code.

    Args:
        seed: The same seed gives the same draws on the same machine and versions.
        ess: The effective sample size that every monitored quantity must exceed.
        num_chains: At least this many chains, shared evenly among the cores. By default 8,
            and more for a large ``ess``.
        num_warmup: Sweeps of tuning. By default, until the likelihood stops climbing.
        max_minutes: The run ends after this long, converged or not.
        max_sweeps: The run ends after this many sweeps of each chain, warm-up included.
        cores: How many cores to use. By default, all.
        parallel_tempering: Whether to use it, or with how many rungs. By default it starts if
            chains settle in different modes, unless the kernel has ``default_moves=False``.
        hottest: The power of the likelihood on the last rung. One such as 0.5 makes a short, cheap
            ladder, which gives no evidence, and by default starts whenever chains mix slowly.
        simulated_annealing: Whether to cool from the prior to the posterior during warm-up.
        evidence_error: Temper, and go on until ``bg.evidence(result)`` has an error under this.
        checkpoint: A folder in which to save the run as it goes. The same call carries on from it.
        annotate: Whether to add each datum's log likelihood, and what is known of the plates.
        progress_bar: Whether to show progress on standard error.
        stop: Given the posterior draws at each check; the run ends if it returns True.
        until: Given the draws once all else has converged; the run goes on if it returns False.

    Returns:
        The draws, with NaN in unused slots. ``attrs["converged"]`` is 1 if every monitored
        quantity has R-hat under 1.01 and enough ESS; otherwise a warning is raised too.
    """
    ladders = Ladders.of(model, parallel_tempering, hottest, bool(evidence_error))
    require(seed=(seed, 0), ess=(ess, 1), num_chains=(num_chains, 2), num_warmup=(num_warmup, 0))
    require(cores=(cores, 1), evidence_error=(evidence_error, 1e-4))
    require(parallel_tempering=(ladders.rungs, 2))
    if ladders.rungs and simulated_annealing:
        raise ValueError("Choose tempering or annealing, not both.")
    cores, checkpoint = cores or usable_cores(), Checkpoint.of(checkpoint)
    cores = checkpoint.cores(cores) if checkpoint else cores
    room = MOST_ON_ACCELERATOR if on_accelerator() else MOST_CHAINS_A_CORE * cores
    affordable = min(2 ** math.floor(math.log2(ess / ESS_A_CHAIN)), room)
    warmup = _fixed_warmup(num_warmup)
    settings = {"seed": seed, "target_ess": ess, "cpu_time": 0.0, "evaluations": 0.0}

    with (
        jax.enable_x64(),
        keeping_compiled_code(),
        ThreadPoolExecutor(cores) as pool,
        Progress(progress_bar) as progress,
    ):
        progress.show("Compiling")
        arguments, began = Arguments.split(args, kwargs), None
        kernel = choose_kernel(model, arguments, num_warmup)
        if evidence_error:
            require_proper(arguments.bind(kernel.model).program.structure)
        if simulated_annealing:
            kernel = Annealed(sweeping_kernel(model, arguments), warmup // 2, 1.0)
        while True:
            usual = int(max(FEWEST_CHAINS, affordable))
            if ladders.rungs:
                progress.show("Compiling", f"{ladders.rungs} temperatures")
                kernel = Tempered(sweeping_kernel(model, arguments), ladders.rungs, hottest)
                usual = SHORT_LADDERS if hottest else FEWEST_CHAINS
            count = num_chains or usual
            chains = Chains(kernel, arguments, *share_chains(count, cores), seed, pool, checkpoint)
            began = began or clock()
            budget = Budget(began + 60 * max_minutes, max_sweeps or math.inf)
            fixed = num_warmup is not None or isinstance(kernel, Nuts | Annealed)
            warm_up(chains, warmup if fixed else None, budget, progress, stop)
            warmed, sampled = chains.sweeps, None
            if not (ladders.may_grow and _too_sparse(chains, budget)):
                sampled = sample_until_converged(
                    chains, ess, budget, progress, stop, until, ladders.cause, evidence_error
                )
            chains.journal.save()
            settings["cpu_time"] += chains.journal.cpu_time
            settings["evaluations"] += evaluations(chains) if chains.moves else math.nan
            if sampled and not sampled.divided:
                break
            ladders = ladders.next()
        verdict = describe(sampled.diagnostics)
        if evidence_error:
            verdict += describe_evidence(*stones.estimate(sampled.draws["sample_stats"]))
        unfinished = "Stopped early" if sampled.stopped else "Not converged"
        progress.show("Converged" if sampled.converged else unfinished, verdict, 1)

    settings["warmup_sweeps"] = warmed + sampled.discarded_sweeps
    settings |= {"interrupted": 1} if sampled.interrupted else {}
    settings["sampling_time"] = clock() - began
    result = assemble(chains, sampled, arguments, settings)
    if annotate:
        with jax.enable_x64(), keeping_compiled_code():
            annotation.annotate(result, arguments.bind(kernel.model))
    for message in _doubts(result, verdict):
        doubt(message)
    return result


def _too_sparse(chains: Chains, budget: Budget) -> bool:
    """Whether a ladder that has been placed needs more rungs, and has time for them."""
    chains.run(1, adapting=False)
    swaps = ladder(chains)["acceptance"].to_series()
    return not budget.spent(chains) and swaps.mean() < LEAST_SWAPPING
