"""NumPyro's NUTS behind the driver's interface."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from numpyro.infer import NUTS
from numpyro.infer.hmc import HMCState

from bayesgeo.inference.cache import Values
from bayesgeo.inference.cores import on_accelerator
from bayesgeo.inference.moves.move import Move
from bayesgeo.inference.program import Program
from bayesgeo.inference.starting import Findings, find_start, site_densities


class Nuts:
    """Runs a ``numpyro.infer.NUTS`` or ``HMC`` kernel, whose warm-up has a fixed length."""

    def __init__(self, kernel: NUTS, warmup: int) -> None:
        self.kernel, self.warmup = kernel, warmup
        self.attributes = {"kernel": type(kernel).__name__}
        self.model: Callable[..., Any] = kernel.model
        self.compiled: dict[Any, Any] = {}
        # Vectorised chains all wait for the longest trajectory, which only an accelerator repays.
        self.vectorised = on_accelerator()

    def moves(self, program: Program) -> list[Move]:
        return []

    def _values(self, program: Program, state: HMCState) -> Values:
        constrained = self.kernel.postprocess_fn(program.args, program.kwargs)(state.z)
        return {name: constrained[name] for name in program.structure.latent}

    def start(self, program: Program, key: PRNGKeyArray, rank: Array) -> tuple[HMCState, Findings]:
        state = self.kernel.init(key, self.warmup, None, program.args, program.kwargs)
        if program.structure.plates:
            return state, find_start(program, key, rank)[1]
        densities = site_densities(program.trace(self._values(program, state)))
        return state, Findings(jax.tree.map(jnp.isfinite, densities), {})

    def advance(self, program: Program, state: HMCState, adapting: Array) -> HMCState:
        return self.kernel.sample(state, program.args, program.kwargs)

    def cold(self, state: HMCState) -> None:
        return None

    def record(self, program: Program, state: HMCState) -> tuple[Values, Values]:
        point = program.point(self._values(program, state))
        return program.draw(point.values, point), {
            "lp": point.log_prior + point.log_likelihood,
            "log_likelihood": point.log_likelihood,
            "diverging": state.diverging,
        }
