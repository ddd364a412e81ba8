"""`bg.given`: the posterior at chosen counts, with its slots relabelled."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from bayesgeo.posterior.draws import FOLLOWS, SLOT, flat, slots_in_use
from bayesgeo.posterior.relabelling import matching_order

# These describe the whole run, and would mislead about a part of it.
WHOLE_RUN = ("diagnostics", "count_prior", "log_evidence", "log_evidence_error")


def _matching(draws: xr.Dataset, values: Mapping[str, int]) -> xr.DataArray:
    kept = xr.ones_like(draws["chain"] + draws["draw"], bool)
    for name, value in values.items():
        if name not in draws or draws[name].ndim != 2:
            scalars = [name for name, array in draws.data_vars.items() if array.ndim == 2]
            raise ValueError(f"Give the value of one of {scalars}; got {name!r}.")
        kept &= draws[name] == value
    return kept


def _selected(group: xr.Dataset, kept: xr.DataArray) -> xr.Dataset:
    """The kept draws as one chain, numbered alike in every group however it is thinned."""
    numbers = kept.copy(data=np.cumsum(kept.to_numpy()).reshape(kept.shape) - 1)
    chain, draw = np.nonzero(kept.sel(draw=group["draw"]).to_numpy())
    rows = {"chain": xr.Variable("row", chain), "draw": xr.Variable("row", draw)}
    labels = numbers.sel(draw=group["draw"]).to_numpy()[chain, draw]
    picked = group.drop_vars(["chain", "draw"]).isel(rows).rename(row="draw")
    return picked.assign_coords(draw=labels).expand_dims(chain=[0])


def _relabelled(posterior: xr.Dataset, plate: str, count: int, order_by: str | None) -> xr.Dataset:
    dim = plate + SLOT
    members = {
        name: flat(values.transpose("chain", "draw", dim, ...))[:, :count]
        for name, values in posterior.data_vars.items()
        if dim in values.dims
    }
    if order_by in members:
        if members[order_by].ndim != 2:
            raise ValueError(f"order_by needs one number for each slot; {order_by!r} has more.")
        order = members[order_by].argsort(1)
    else:
        columns = [values.reshape(len(values), count, -1) for values in members.values()]
        order = matching_order(np.concatenate(columns, 2))
    relabelled = posterior.drop_vars(posterior.filter_by_attrs(**{FOLLOWS: plate}).data_vars)
    for name, values in members.items():
        layout = posterior[name].transpose("chain", "draw", dim, ...)
        whole = flat(layout).copy()
        whole[:, :count] = values[np.arange(len(order))[:, None], order]
        relabelled[name] = layout.copy(data=whole.reshape(layout.shape)).transpose(
            *posterior[name].dims
        )
    return relabelled.assign_coords({dim: posterior[dim].assign_attrs(relabelled=1)})


def given(result: xr.DataTree, /, *, order_by: str | None = None, **values: int) -> xr.DataTree:
    """The draws in which each named count, or other whole number, has its value: ``k=3``.

    If any draw is left out, the rest are laid end to end as one chain. Where a plate then has one
    size, and the model treats its slots alike, they are relabelled so that a slot means the same
    part in every draw. ``order_by`` names a site to sort them by, in place of that matching.
    """
    posterior = result["posterior"].to_dataset()
    kept = _matching(posterior, values)
    if not kept.any():
        ranges = {name: np.unique(posterior[name])[[0, -1]].tolist() for name in values}
        raise ValueError(f"No draw has {values}. The draws span {ranges}.")

    groups = {name: group.to_dataset() for name, group in result.children.items()}
    attributes = dict(result.attrs)
    if not kept.all():
        for name in (name for name, group in groups.items() if "draw" in group.dims):
            mask = _matching(result["prior"].to_dataset(), values) if "prior" in name else kept
            groups[name] = _selected(groups[name], mask)
        groups = {name: group for name, group in groups.items() if name not in WHOLE_RUN}
        attributes = {name: value for name, value in attributes.items() if name not in WHOLE_RUN}

    posterior, ordered = groups["posterior"], False
    for plate, counts in slots_in_use(posterior).items():
        slots = posterior[plate + SLOT]
        asked = order_by in posterior and slots.name in posterior[order_by].dims
        due = slots.attrs.get("exchangeable") and not slots.attrs.get("relabelled")
        if np.ptp(counts) == 0 and (asked or due):
            ordered |= asked
            if counts.flat[0] > 1:
                posterior = _relabelled(posterior, plate, int(counts.flat[0]), order_by)
    if order_by and not ordered:
        raise ValueError(
            f"order_by must be a site of a plate whose count is given; got {order_by!r}."
        )
    groups["posterior"] = posterior
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **groups})
