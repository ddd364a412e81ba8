"""Finds the sites in which a model's density has a gradient, without running it."""

from typing import Any
from weakref import WeakKeyDictionary

import jax

from bayesgeo.inference.program import Program
from bayesgeo.inference.structure import Structure, dependencies, log_likelihood

_FOUND: WeakKeyDictionary[Structure, tuple[str, ...]] = WeakKeyDictionary()
_COTANGENT = "cotangent of the likelihood"


def smooth_sites(program: Program) -> tuple[str, ...]:
    """The continuous sites in which the likelihood has a gradient, or that it does not use.

    A site that enters only through comparisons, as a Voronoi site does, has none.
    """
    if program.structure not in _FOUND:
        _FOUND[program.structure] = _search(program)
    return _FOUND[program.structure]


def _search(program: Program) -> tuple[str, ...]:
    structure = program.structure
    continuous = [name for name, site in structure.latent.items() if not site.discrete]

    def gradient(inputs: dict[str, Any]) -> Any:
        def likelihood(free: dict[str, Any]) -> Any:
            return log_likelihood(program.run(lambda site: (inputs | free)[site["name"]]))

        pull_back = jax.vjp(likelihood, {name: inputs[name] for name in continuous})[1]
        return pull_back(inputs[_COTANGENT])[0]

    shapes = {name: jax.ShapeDtypeStruct(s.shape, s.dtype) for name, s in structure.latent.items()}
    try:
        reached = dependencies(gradient, shapes | {_COTANGENT: 1.0})
    except (ValueError, NotImplementedError):  # How JAX refuses to differentiate.
        return ()
    rough = {name for name in structure.likelihood_sites if _COTANGENT not in reached.get(name, ())}
    rough = rough.union(*(cells.geometry for cells in structure.cells.values()))
    return tuple(name for name in continuous if name not in rough)
