"""Sampling under a bound on k that is raised while it binds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

from bayesgeo.inference.checkpoints import Checkpoint
from bayesgeo.inference.driver import MINUTES, sample
from bayesgeo.inference.kernels import ReversibleJump
from bayesgeo.inference.lanes import clock
from bayesgeo.inference.schedule import Condition
from bayesgeo.posterior.diagnostics import collected_doubts, doubt
from bayesgeo.posterior.draws import count_prior
from bayesgeo.tables.settings import MOST_NODES

# The bound binds if it has more probability than the first; a run that has not yet converged is
# given up only at the second.
BINDING, CLEARLY_BINDING = 0.001, 0.02
TAIL = 1e-3  # Of the prior on the nodes, which their first bound leaves out.


def sample_under_bound(
    kernel: Callable[[int], ReversibleJump],
    data: Any,
    setting: str,
    bound: int,
    largest: int | None,
    *,
    counts: Sequence[str] = ("k",),
    least: int = 1,
    weights: Callable[[np.ndarray], np.ndarray] = np.ones_like,
    max_minutes: float = MINUTES,
    stop: Condition | None = None,
    fault: Callable[[xr.DataTree], str | None] = lambda result: None,
    **options: Any,
) -> xr.DataTree:
    """Sample ``kernel(bound)``, doubling the bound up to ``largest`` while k reaches it.

    Each of ``counts`` runs from ``least`` to the bound, with a prior that goes as ``weights(k)``.
    ``largest`` is None if the user chose the bound, through the argument named ``setting``.
    ``stop`` applies once the bound can rise no more. ``fault`` says what else is wrong with a
    result whose bound binds, if anything.
    """
    deadline = clock() + 60 * max_minutes
    options["checkpoint"] = Checkpoint.of(options.get("checkpoint"))

    def too_low(draws: Mapping[str, np.ndarray]) -> bool:
        halves = (np.array_split(draws[name], 2, axis=1)[1] for name in counts)
        return any(np.mean(half == bound) > CLEARLY_BINDING for half in halves)

    while True:
        may_rise = largest is not None and bound < largest
        options["max_minutes"] = max(deadline - clock(), 0) / 60
        with collected_doubts() as doubts:
            options |= {"stop": too_low if may_rise else stop, "annotate": False}
            result = sample(kernel(bound), data, **options)
        binds = any((result["posterior"][name] == bound).mean() > BINDING for name in counts)
        may_rise &= "interrupted" not in result.attrs
        if not (binds and largest and may_rise and clock() < deadline):
            break
        bound = min(2 * bound, largest)
        if "ladder" in result and not options.get("parallel_tempering"):
            # More parts will not remove the need for it.
            options |= {"parallel_tempering": True, "simulated_annealing": False}

    wrong = fault(result) if binds else None
    if binds and largest is not None and not wrong:
        wrong = (
            f"k still reaches its bound of {bound}, so its posterior depends on that bound. "
            f"Allow more time, or choose the bound yourself with {setting}."
        )
    if wrong:
        result.attrs["converged"] = 0
        doubt(f"Not converged: {wrong}")
    for message in doubts:
        doubt(message)
    prior = weights(np.arange(least, bound + 1.0))
    result["count_prior"] = xr.merge([count_prior(name, least, prior) for name in counts])
    result.attrs |= {setting: bound, "bound_binds": int(binds)}
    return result


def first_bound(mean: float, tail: float) -> int:
    return int(stats.poisson.isf(tail, mean)) + 2


def sample_nodes(
    kernel: Callable[[int], ReversibleJump],
    data: Any,
    mean: float,
    bound: int | None,
    tail: float = TAIL,
    **options: Any,
) -> xr.DataTree:
    """Sample histories whose free nodes are Poisson. With no ``bound``, it rises as needed."""
    return sample_under_bound(
        kernel,
        data,
        "max_nodes",
        bound or first_bound(mean, tail),
        None if bound else MOST_NODES,
        least=0,
        weights=stats.poisson(mean).pmf,
        **options,
    )
