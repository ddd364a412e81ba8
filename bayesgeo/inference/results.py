"""Lays a finished run out as ArviZ expects it."""

import inspect
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import jax
import numpy as np
import xarray as xr

from bayesgeo.inference.arguments import Arguments
from bayesgeo.inference.chains import Chains, Kernel
from bayesgeo.inference.nuts import Hamiltonian
from bayesgeo.inference.schedule import Sampled
from bayesgeo.inference.structure import Site
from bayesgeo.posterior.storage import FORMAT_VERSION


def _stored(name: str) -> str:
    """A DataTree reserves the slash, which `scope` puts in names."""
    return name.replace("/", ".")


def _dataset(
    arrays: Mapping[str, np.ndarray], sites: Mapping[str, Site], leading: tuple[str, ...]
) -> xr.Dataset:
    variables = {}
    for name, array in arrays.items():
        known = sites[name].axis_names if name in sites else {}
        axes = range(array.ndim - len(leading))
        dims = [_stored(known.get(axis, f"{name}_dim_{axis}")) for axis in axes]
        variables[_stored(name)] = ((*leading, *dims), array)
    dataset = xr.Dataset(variables)
    return dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()})


def _constant_data(kernel: Kernel, arguments: Arguments) -> dict[str, np.ndarray]:
    """The model's array arguments, by the names that its signature gives them."""
    args, kwargs = arguments.join(arguments.data)
    parameters = inspect.signature(kernel.model).parameters.values()
    names = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
    names += [f"argument_{index}" for index in range(len(names), len(args))]
    named = dict(zip(names, args, strict=False)) | kwargs
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(named)
        if any(leaf is array for array in arguments.data)
    }


def assemble(
    kernel: Kernel, chains: Chains, sampled: Sampled, arguments: Arguments, settings: dict[str, Any]
) -> xr.DataTree:
    structure = chains.structure
    sites = {**structure.latent, **structure.deterministic}
    groups = {
        group: _dataset(arrays, sites, ("chain", "draw")) for group, arrays in sampled.draws.items()
    }
    data = _constant_data(kernel, arguments)
    observed = {site: data[site] for site in structure.observed if site in data}
    groups["observed_data"] = _dataset(observed, {}, ())
    groups["constant_data"] = _dataset({n: a for n, a in data.items() if n not in observed}, {}, ())
    r_hat, ess = np.transpose(list(sampled.diagnostics.values()))
    groups["diagnostics"] = xr.Dataset(
        {"r_hat": ("quantity", r_hat), "ess": ("quantity", ess)},
        {"quantity": list(sampled.diagnostics)},
    )
    if moves := kernel.moves(structure):
        proposed, accepted, failed = chains.gather(lambda state: state.tally).sum(0).T
        columns = {"proposed": proposed, "acceptance": accepted / proposed, "nan": failed}
        groups["moves"] = xr.Dataset(
            {name: ("move", column) for name, column in columns.items()},
            {"move": [move.name for move in moves]},
        )
    attributes = settings | {
        "converged": int(sampled.converged),
        "kernel": type(kernel.kernel if isinstance(kernel, Hamiltonian) else kernel).__name__,
        "sweeps": chains.sweeps,
        "thinning": sampled.thinning,
        "format_version": FORMAT_VERSION,
        **{f"{name}_version": version(name) for name in ("bayesgeo", "jax", "numpyro")},
    }
    filled = {name: group for name, group in groups.items() if group.data_vars}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **filled})
