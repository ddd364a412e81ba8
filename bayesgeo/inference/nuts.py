"""NumPyro's NUTS behind the driver's interface, and the test of whether it suits a model."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from numpyro.infer import NUTS
from numpyro.infer.hmc import HMCState

from bayesgeo.inference.moves.move import Move
from bayesgeo.inference.program import Program, Values
from bayesgeo.inference.starting import Findings, find_start
from bayesgeo.inference.structure import Structure, log_likelihood


class Hamiltonian:
    """Runs a ``numpyro.infer.NUTS`` or ``HMC`` kernel, whose warm-up has a fixed length."""

    def __init__(self, kernel: NUTS, warmup: int) -> None:
        self.kernel, self.warmup = kernel, warmup
        self.model: Callable[..., Any] = kernel.model
        self.compiled: dict[Any, Any] = {}

    def moves(self, structure: Structure) -> list[Move]:
        return []

    def _init(self, program: Program, key: PRNGKeyArray) -> HMCState:
        return self.kernel.init(key, self.warmup, None, program.args, program.kwargs)

    def start(self, program: Program, key: PRNGKeyArray, rank: Array) -> tuple[HMCState, Findings]:
        return self._init(program, key), find_start(program, key, rank)[1]

    def advance(self, program: Program, state: HMCState, adapting: Array) -> HMCState:
        return self.kernel.sample(state, program.args, program.kwargs)

    def record(self, program: Program, state: HMCState) -> tuple[Values, Values]:
        constrained = self.kernel.postprocess_fn(program.args, program.kwargs)(state.z)
        point = program.point({name: constrained[name] for name in program.structure.latent})
        return program.draw(point.values, point), {
            "lp": point.log_prior + point.log_likelihood,
            "log_likelihood": point.log_likelihood,
            "diverging": state.diverging,
        }


def is_smooth(program: Program) -> bool:
    """Whether the likelihood has a gradient in every site that it depends on.

    A site that enters only through comparisons, as a Voronoi site does, has none.
    """
    structure = program.structure
    if any(site.discrete for site in structure.latent.values()):
        return False

    def gradient(key: PRNGKeyArray) -> Values:
        values, _ = find_start(program, key, jnp.array(-1.0))
        return jax.grad(lambda v: log_likelihood(program.run(lambda s: v[s["name"]])))(values)

    try:
        gradients = jax.jit(jax.vmap(gradient))(jax.random.split(jax.random.key(0), 8))
    except (ValueError, NotImplementedError):  # How JAX refuses to differentiate.
        return False
    return all(jnp.any(jnp.abs(gradients[site]) > 0) for site in structure.likelihood_sites)
