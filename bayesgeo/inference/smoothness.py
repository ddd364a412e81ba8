"""Finds the sites in which a model's density has a gradient, without running it."""

from typing import Any
from weakref import WeakKeyDictionary

import jax

from bayesgeo.inference.program import Program, log_prior
from bayesgeo.inference.structure import Structure, dependencies, log_likelihood

_FOUND: WeakKeyDictionary[Structure, dict[int, tuple[str, ...]]] = WeakKeyDictionary()
_REFUSALS = ValueError, TypeError, NotImplementedError  # How JAX refuses to differentiate.
_COTANGENT = "cotangent of the likelihood"


def smooth_sites(program: Program, order: int = 1) -> tuple[str, ...]:
    """The continuous sites in which the likelihood has a gradient, or that it does not use.

    A site that enters only through comparisons, as a Voronoi site does, has none. No site is
    smooth if JAX cannot take the derivatives of this ``order``, 1 or 2.
    """
    found = _FOUND.setdefault(program.structure, {})
    if order not in found:
        found[order] = _search(program, order)
    return found[order]


def _search(program: Program, order: int) -> tuple[str, ...]:
    structure = program.structure
    continuous = [name for name, site in structure.latent.items() if not site.discrete]

    def derivatives(inputs: dict[str, Any]) -> Any:
        def densities(free: dict[str, Any]) -> Any:
            trace = program.run(lambda site: (inputs | free)[site["name"]])
            return log_likelihood(trace), log_prior(trace)

        def gradient(free: dict[str, Any]) -> Any:
            pull_back = jax.vjp(densities, free)[1]
            return pull_back((inputs[_COTANGENT], 0.0))[0]

        free = {name: inputs[name] for name in continuous}
        if order == 2:  # Some refusals come only once the tangent is batched.
            tangents = jax.tree.map(lambda value: value[None], free)
            jax.vmap(lambda tangent: jax.jvp(gradient, (free,), (tangent,)))(tangents)
        return gradient(free)

    shapes = {name: jax.ShapeDtypeStruct(s.shape, s.dtype) for name, s in structure.latent.items()}
    try:
        reached = dependencies(derivatives, shapes | {_COTANGENT: 1.0})
    except _REFUSALS:
        return ()
    rough = {name for name in structure.likelihood_sites if _COTANGENT not in reached.get(name, ())}
    rough = rough.union(*(cells.geometry for cells in structure.cells.values()))
    return tuple(name for name in continuous if name not in rough)
