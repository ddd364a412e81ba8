"""Reads the draws of a result, and adds to it what model choice needs."""

import math
from collections.abc import Mapping

import numpy as np
import xarray as xr

SLOT = "_slot"
# The attribute of a variable outside a plate that changes with the order of its slots.
FOLLOWS = "follows_slots_of"
# What has a value for each draw and each point is kept for fewer draws, to stay near these sizes:
# the first in a summary, and the second in a result.
MOST_VALUES, MOST_STORED = 10_000_000, 2_000_000
FEWEST_DRAWS, MOST_POINTS = 1000, 50_000


def stored(name: str) -> str:
    """A DataTree reserves the slash, which `scope` puts in names."""
    return name.replace("/", ".")


def flat(values: xr.DataArray | xr.DataTree) -> np.ndarray:
    """The chains, laid end to end."""
    array = values.to_numpy()
    return array.reshape(math.prod(array.shape[:2]), *array.shape[2:])


def draws_of(posterior: xr.Dataset, *, zeroed: bool = False) -> dict[str, np.ndarray]:
    """Every quantity, flat. If ``zeroed``, with 0 in unused slots."""
    draws = {str(name): flat(values) for name, values in posterior.items()}
    return {name: np.nan_to_num(own) for name, own in draws.items()} if zeroed else draws


def variable(result: xr.DataTree, name: str) -> xr.DataArray:
    """A quantity with a value in each draw, from whichever group has it."""
    groups = [
        result[g] for g in ("posterior", "sample_stats", "posterior_predictive") if g in result
    ]
    for group in groups:
        if name in group.data_vars:
            return group.data_vars[name]
    raise ValueError(
        f"The result has no {name!r}. It has {[n for g in groups for n in g.data_vars]}."
    )


def slots_in_use(posterior: xr.Dataset) -> dict[str, np.ndarray]:
    """For each outermost variable plate, how many of its slots each (chain, draw) uses."""
    counts = {}
    for values in posterior.data_vars.values():
        if slots := [str(dim) for dim in values.dims if str(dim).endswith(SLOT)]:
            plate = slots[-1].removesuffix(SLOT)
            if plate in posterior and posterior[plate].ndim == 2:
                counts[plate] = posterior[plate].to_numpy()
            elif len(slots) == 1 and plate not in posterior:  # Its count was conditioned on.
                used = values.notnull().any(set(values.dims) - {"chain", "draw", slots[0]})
                counts[plate] = used.sum(slots[0]).to_numpy()
    return counts


def thinned(result: xr.DataTree, points: int, most: float = math.inf) -> xr.Dataset:
    """Evenly spaced draws of the posterior: as many as can each have ``points`` values."""
    posterior = result["posterior"].to_dataset()
    allowed = min(max(MOST_STORED // max(points, 1), FEWEST_DRAWS), most)
    stride = math.ceil(posterior.sizes["chain"] * posterior.sizes["draw"] / allowed)
    return posterior.isel(draw=slice(None, None, stride))


def over_draws(arrays: Mapping[str, np.ndarray], like: xr.Dataset) -> xr.Dataset:
    """Arrays with a row for each of the draws of ``like``, laid out as a group of a result."""
    leading, variables = (like.sizes["chain"], like.sizes["draw"]), {}
    for name, array in arrays.items():
        dims = [f"{stored(name)}_dim_{axis}" for axis in range(array.ndim - 1)]
        variables[stored(name)] = (
            ("chain", "draw", *dims),
            array.reshape(*leading, *array.shape[1:]),
        )
    return xr.Dataset(variables, {"chain": like["chain"], "draw": like["draw"]})


def count_prior(name: str, low: int, weights: np.ndarray) -> xr.Dataset:
    """For the group ``count_prior``: the prior of a count, from its least value on."""
    dim = f"{name}_value"
    return xr.Dataset({name: (dim, weights / weights.sum())}, {dim: low + np.arange(len(weights))})
