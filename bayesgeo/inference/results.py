"""Lays a finished run out as ArviZ expects it."""

import inspect
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from bayesgeo.inference import stones
from bayesgeo.inference.arguments import Arguments
from bayesgeo.inference.chains import Chains, Kernel
from bayesgeo.inference.schedule import Sampled
from bayesgeo.inference.structure import Site
from bayesgeo.inference.tempering import Tempered
from bayesgeo.posterior.draws import stored
from bayesgeo.posterior.storage import provenance


def dataset(
    arrays: Mapping[str, np.ndarray], sites: Mapping[str, Site], leading: tuple[str, ...]
) -> xr.Dataset:
    variables = {}
    for name, array in arrays.items():
        known = sites[name].axis_names if name in sites else {}
        axes = range(array.ndim - len(leading))
        dims = [stored(known.get(axis, f"{name}_dim_{axis}")) for axis in axes]
        variables[stored(name)] = ((*leading, *dims), array)
    bare = xr.Dataset(variables)
    return bare.assign_coords({dim: np.arange(size) for dim, size in bare.sizes.items()})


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


def ladder(chains: Chains) -> xr.Dataset:
    """Each rung's power, and how often it swaps with the next hotter, over all chains."""
    powers, refusals, tries = chains.gather(lambda state: state[1:])
    swaps = np.append(1 - refusals.sum(0) / max(tries.sum(), 1), np.nan)
    return xr.Dataset({"power": ("rung", powers.mean(0)), "acceptance": ("rung", swaps)})


def _moves(chains: Chains) -> xr.Dataset:
    tally = jax.tree.map(sum, chains.gather(lambda state: chains.kernel.cold(state).tally))
    columns = {
        "proposed": tally.proposed,
        "acceptance": tally.accepted / np.maximum(tally.proposed, 1),
        "nan": tally.failures,
        "evaluations": tally.evaluations,
    }
    variables = {name: ("move", column) for name, column in columns.items()}
    return xr.Dataset(variables, {"move": chains.moves})


def evaluations(chains: Chains) -> float:
    """How often the chains have run the forward model, in warm-up too."""
    return float(chains.gather(lambda state: chains.kernel.cold(state).evaluations).sum())


def assemble(
    chains: Chains, sampled: Sampled, arguments: Arguments, settings: dict[str, Any]
) -> xr.DataTree:
    kernel = chains.kernel
    structure = chains.structure
    groups = {
        group: dataset(arrays, structure.sites, ("chain", "draw"))
        for group, arrays in sampled.draws.items()
    }
    if stones.STONES in (statistics := sampled.draws["sample_stats"]):
        value, error = stones.estimate(statistics)
        settings = settings | {"log_evidence": value, "log_evidence_error": error}
        groups["sample_stats"] = groups["sample_stats"][["lp", "log_likelihood"]]
    data = _constant_data(kernel, arguments)
    observed = {site: data[site] for site in structure.observed if site in data}
    groups["observed_data"] = dataset(observed, {}, ())
    groups["constant_data"] = dataset({n: a for n, a in data.items() if n not in observed}, {}, ())
    r_hat, ess = np.transpose(list(sampled.diagnostics.values()))
    groups["diagnostics"] = xr.Dataset(
        {"r_hat": ("quantity", r_hat), "ess": ("quantity", ess)},
        {"quantity": list(sampled.diagnostics)},
    )
    if chains.moves:
        groups["moves"] = _moves(chains)
    if isinstance(kernel, Tempered):
        groups["ladder"] = ladder(chains)
    attributes = settings | {
        "converged": int(sampled.converged),
        **kernel.attributes,
        "sweeps": chains.sweeps,
        "thinning": sampled.thinning,
        **provenance(),
    }
    filled = {name: group for name, group in groups.items() if group.data_vars}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **filled})
