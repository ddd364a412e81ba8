"""`bg.sample`: from a model to a converged posterior in ArviZ's layout."""

import math
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import xarray as xr
from numpyro.infer import HMC, NUTS

from bayesgeo.inference.arguments import Arguments
from bayesgeo.inference.chains import BLOCK, Chains, Kernel, usable_cores
from bayesgeo.inference.kernels import Metropolis, ReversibleJump
from bayesgeo.inference.nuts import Hamiltonian, is_smooth
from bayesgeo.inference.progress import Progress
from bayesgeo.inference.results import assemble
from bayesgeo.inference.schedule import (
    WARMUP,
    Budget,
    Condition,
    describe,
    sample_until_converged,
    warm_up,
)
from bayesgeo.posterior.diagnostics import LEAST_ESS

MINUTES = 15
# More chains fill the processor's vectors, but each must be long enough for R-hat to settle.
FEWEST_CHAINS, MOST_CHAINS_A_CORE, ESS_A_CHAIN = 8, 16, 300


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


def _choose_kernel(model: Any, arguments: Arguments, warmup: int) -> Kernel:
    if isinstance(model, ReversibleJump | Metropolis):
        return model
    if isinstance(model, HMC):
        return Hamiltonian(model, warmup)
    if not callable(model):
        raise TypeError(
            "bg.sample takes a model function, or a bg.ReversibleJump, bg.Metropolis or "
            f"numpyro.infer.NUTS kernel; got {type(model).__name__}."
        )
    _, program = arguments.bind(model)
    if program.structure.counts:
        return ReversibleJump(model)
    return Hamiltonian(NUTS(model), warmup) if is_smooth(program) else Metropolis(model)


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
        progress_bar: Whether to show progress on standard error.
        stop: Given the posterior draws at each check; the run ends if it returns True.
        until: Given the draws once all else has converged; the run goes on if it returns False.

    Returns:
        The draws, with NaN in unused slots. ``attrs["converged"]`` is 1 if every monitored
        quantity has R-hat under 1.01 and enough ESS; otherwise a warning is raised too.
    """
    for name, value, least in [
        ("seed", seed, 0),
        ("ess", ess, 1),
        ("num_chains", num_chains, 2),
        ("num_warmup", num_warmup, 0),
        ("cores", cores, 1),
    ]:
        if value is not None and not least <= value < 2**63:
            raise ValueError(f"{name} must be at least {least}, and finite; got {value}.")
    cores = cores or usable_cores()
    if num_chains is None:
        affordable = 2 ** math.floor(math.log2(ess / ESS_A_CHAIN))
        num_chains = int(max(min(affordable, MOST_CHAINS_A_CORE * cores), FEWEST_CHAINS))
    groups = min(cores, num_chains)
    width = math.ceil(num_chains / groups)
    warmup = BLOCK * math.ceil((2 * WARMUP if num_warmup is None else num_warmup) / BLOCK)

    with jax.enable_x64(), ThreadPoolExecutor(groups) as pool, Progress(progress_bar) as progress:
        progress.show("Compiling")
        arguments = Arguments.split(args, kwargs)
        kernel = _choose_kernel(model, arguments, warmup)
        chains = Chains(kernel, arguments, groups, width, seed, pool)
        began = time.monotonic()
        budget = Budget(began + 60 * max_minutes, max_sweeps or math.inf)
        fixed = num_warmup is not None or isinstance(kernel, Hamiltonian)
        warm_up(chains, warmup if fixed else None, budget, progress)
        warmed = chains.sweeps
        sampled = sample_until_converged(chains, ess, budget, progress, stop, until)
        verdict = describe(sampled.diagnostics)
        progress.show("Converged" if sampled.converged else "Not converged", verdict, 1)

    settings = {
        "seed": seed,
        "target_ess": ess,
        "warmup_sweeps": warmed + sampled.discarded_sweeps,
        "sampling_time": time.monotonic() - began,
        "cpu_time": chains.cpu_time,
    }
    result = assemble(kernel, chains, sampled, arguments, settings)
    if not sampled.converged:
        warnings.warn(
            f"Not converged after {chains.sweeps:,} sweeps ({verdict}): do not rely on these "
            "draws. Allow more with max_minutes or max_sweeps.",
            ConvergenceWarning,
            stacklevel=2,
        )
    if (
        "diverging" in (statistics := sampled.draws["sample_stats"])
        and statistics["diverging"].any()
    ):
        warnings.warn(
            f"{statistics['diverging'].sum()} draws of NUTS diverged, so the result may be biased. "
            "Reparameterise, or pass NUTS(model, target_accept_prob=0.95).",
            ConvergenceWarning,
            stacklevel=2,
        )
    return result
