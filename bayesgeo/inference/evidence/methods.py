"""`bg.evidence`: the marginal likelihood, by a method that suits the model."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import jax
import xarray as xr
from numpyro.infer import HMC

from bayesgeo.inference.arguments import Bound
from bayesgeo.inference.compiler import keeping_compiled_code
from bayesgeo.inference.driver import MINUTES, require, sample, sweeping_kernel
from bayesgeo.inference.evidence.importance import importance_sampling
from bayesgeo.inference.evidence.modes import Landscape, find_modes, is_smooth, log_total
from bayesgeo.inference.evidence.population import Mover
from bayesgeo.inference.kernels import Sweeps
from bayesgeo.inference.prior import log_mean, require_proper
from bayesgeo.inference.progress import Progress
from bayesgeo.parts.variable_plate import ModelError
from bayesgeo.posterior.diagnostics import ConvergenceWarning

Method = Literal["auto", "importance", "stepping-stone", "smc", "nested", "laplace"]

TARGET_ERROR = 0.05
# Beyond this, rungs overlap too little for the error itself to be known.
LARGEST_KNOWN_ERROR = 0.3
# Whatever its weights, importance sampling exceeds the truth by this only once in e^this runs.
IMPLAUSIBLE_EXCESS, ERRORS = 5.0, 4.0


@dataclass(frozen=True)
class Evidence:
    """The natural log of the evidence, and its Monte Carlo standard ``error``.

    The error of Laplace's approximation is unknown, and NaN. Stepping-stone keeps its run, which
    is a sample of the posterior, as ``result``.
    """

    log_evidence: float
    error: float
    method: str
    converged: bool
    result: xr.DataTree | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        verdict = "" if self.converged else "NOT CONVERGED: "
        if self.method == "laplace":
            return f"{verdict}log evidence ≈ {self.log_evidence:.2f} (Laplace approximation)"
        return f"{verdict}log evidence {self.log_evidence:.3f} ± {self.error:.3f} ({self.method})"


def _of_run(result: xr.DataTree) -> Evidence:
    if "log_evidence" not in result.attrs:
        raise ValueError(
            "This result holds no evidence, which needs a whole run with tempering and proper "
            "priors. Pass the model and its data instead, or sample with evidence_error=0.05."
        )
    value, error = (float(result.attrs[name]) for name in ("log_evidence", "log_evidence_error"))
    converged = bool(result.attrs["converged"]) and error < LARGEST_KNOWN_ERROR
    return Evidence(value, error, "stepping-stone", converged, result)


def _from_modes(
    bound: Bound, method: Method, seed: int, target: float, deadline: float, progress: Progress
) -> tuple[Evidence | None, float]:
    """The estimate, if there is a mode; and a value that the log evidence surely exceeds."""
    progress.show("Finding the modes")
    landscape = Landscape(bound, seed)
    modes, complete = find_modes(landscape)
    if not modes:
        return None, -math.inf
    if method == "laplace":
        value = log_total(modes) - log_mean(landscape.weights)[0]
        return Evidence(value, math.nan, method, complete), -math.inf
    progress.show("Sampling", f"{len(modes)} mode{'s' * (len(modes) > 1)}")
    value, error, trusted = importance_sampling(landscape, modes, seed, target, deadline)
    found = Evidence(value, error, "importance", complete and trusted and error <= target)
    return found, value - (ERRORS * error if trusted else IMPLAUSIBLE_EXCESS)


def _estimate(
    model: Any, bound: Bound, method: Method, seed: int, target: float, minutes: float, shown: bool
) -> Evidence:
    deadline, first, least = time.monotonic() + 60 * minutes, None, -math.inf
    with Progress(shown) as progress:
        if method in ("smc", "nested"):
            from bayesgeo.inference.evidence import sequential  # BlackJAX is slow to import.

            progress.show("Compiling")
            run = sequential.tempered_smc if method == "smc" else sequential.nested_sampling
            mover = Mover(sweeping_kernel(model, bound.arguments), bound)
            value, error = sequential.replicated(run, mover, seed, target, deadline, progress)
            return Evidence(value, error, method, bool(error <= target))
        if method != "stepping-stone" and is_smooth(bound.program):
            first, least = _from_modes(bound, method, seed, target, deadline, progress)
    if first and (first.converged or method != "auto"):
        return first
    if method in ("importance", "laplace"):
        raise ModelError(
            f"method={method!r} needs a posterior with peaks, in up to 1,000 continuous unknowns "
            "with second derivatives. Fix any count with numpyro.handlers.condition, or leave "
            "method unset."
        )
    args, kwargs = bound.program.args, bound.program.kwargs
    minutes = max(deadline - time.monotonic(), 0) / 60
    options: Any = {"seed": seed, "max_minutes": minutes, "progress_bar": shown}
    found = _of_run(sample(model, *args, evidence_error=target, **options, **kwargs))
    # Then tempering has missed a mode, and there may be others as hard to find.
    missed = found.log_evidence + ERRORS * found.error < least
    return replace(first, converged=False) if first and missed else found


def evidence(
    model: Callable[..., Any] | Sweeps | HMC | xr.DataTree,
    /,
    *args: Any,
    seed: int = 0,
    method: Method = "auto",
    target_error: float = TARGET_ERROR,
    max_minutes: float = MINUTES,
    progress_bar: bool = True,
    **kwargs: Any,
) -> Evidence:
    """The evidence p(d | H) of ``model(*args, **kwargs)`` (Gallagher et al. 2009, equation 14).

    It takes a model or a kernel, as ``bg.sample`` does, or a result that used tempering. It sums
    over every count, except those that are conditioned on. Priors must be proper.

    Args:
        method: By default, importance sampling about the modes of a smooth posterior if its checks
            pass, and otherwise stepping-stone. ``"smc"`` and ``"nested"`` suit any model too.
            ``"laplace"`` is only an approximation.
        target_error: It works until the standard error of the log evidence is under this.
        max_minutes: It ends after this long, with a warning if it has not converged.
    """
    if method not in get_args(Method):
        raise ValueError(f"method must be one of {get_args(Method)}; got {method!r}.")
    require(seed=(seed, 0), target_error=(target_error, 1e-4), max_minutes=(max_minutes, 0))
    if isinstance(model, xr.DataTree):
        if method not in ("auto", "stepping-stone"):
            raise ValueError(f"method={method!r} needs the model and its data, not a result.")
        found = _of_run(model)
    else:
        with jax.enable_x64(), keeping_compiled_code():
            bound = Bound.of(model, args, kwargs)
            require_proper(bound.program.structure)
            found = _estimate(model, bound, method, seed, target_error, max_minutes, progress_bar)
    if not found.converged:
        warnings.warn(
            f"{found}. Do not rely on it: allow more time with max_minutes, or try another method.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return found
