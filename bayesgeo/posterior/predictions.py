"""`bg.predict`: the posterior of any function of the unknowns."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from bayesgeo.posterior.batches import NEEDS_VALUES, Batched, take
from bayesgeo.posterior.diagnostics import PROBABILITY, interval
from bayesgeo.posterior.draws import (
    FEWEST_DRAWS,
    MOST_VALUES,
    SLOT,
    draws_of,
    flat,
    slots_in_use,
    variable,
)

VALUES_A_BATCH, WIDEST_BATCH = 2**18, 1024

Function = Callable[[Mapping[str, Any]], Any]


def _evaluated(result: xr.DataTree, function: Function) -> Iterator[np.ndarray]:
    posterior = result["posterior"].to_dataset()
    draws = draws_of(posterior)
    counts = {name: values for name, values in draws.items() if name + SLOT in posterior.dims}
    counts |= {plate: used.ravel() for plate, used in slots_in_use(posterior).items()}

    def one(item: Any) -> Any:
        masks = {
            f"{plate}_active": np.arange(posterior.sizes[plate + SLOT]).reshape(
                -1, *[1] * count.ndim
            )
            < count
            for plate, count in item[1].items()
        }
        return function(masks | item[0])

    items, total = (draws, counts), posterior.sizes["chain"] * posterior.sizes["draw"]
    try:
        with jax.enable_x64():
            size = jax.eval_shape(lambda item: jnp.asarray(one(item)), take(items, 0)).size
    except NEEDS_VALUES:  # It is plain Python.
        for first in range(0, total, FEWEST_DRAWS):
            rows = range(first, min(first + FEWEST_DRAWS, total))
            with jax.enable_x64():
                part = np.array([one(take(items, row)) for row in rows], float)
            yield part
        return
    width = int(np.clip(VALUES_A_BATCH // max(size, 1), 1, WIDEST_BATCH))
    yield from Batched(lambda item: jnp.asarray(one(item), float), width=width).parts(items)


def predict(
    result: xr.DataTree, function: Function | str, *, probability: float = PROBABILITY
) -> xr.Dataset:
    """The expected prediction and its interval (Gallagher et al. 2009, equations 8 and 9).

    ``function`` takes a dictionary of one draw's values, with each plate's mask as ``k_active``,
    and returns a number or an array. One written in ``jax.numpy`` is far faster than plain Python.
    A stored quantity, such as replicated data from ``bg.simulate``, can be named in its place.

    Returns:
        ``mean`` and ``sd`` over all draws. ``median``, ``low`` and ``high`` are over ``draws``,
        which are evenly spaced, and as many as hold about ten million values.
    """
    levels = [0.5, *interval(probability)]
    source = variable(result, function) if isinstance(function, str) else result["posterior"]
    total = source.sizes["chain"] * source.sizes["draw"]
    if isinstance(function, str):
        parts: Any = np.array_split(flat(source), math.ceil(total / WIDEST_BATCH))
    else:
        parts = _evaluated(result, function)
    kept, seen, sums, squares = [], 0, 0.0, 0.0
    for part in parts:
        if not seen:
            # Sums are taken about one draw, so that a large mean costs the spread no digits.
            origin = np.nan_to_num(part[0].astype(float), posinf=0, neginf=0)
            stride = math.ceil(total / max(MOST_VALUES // max(origin.size, 1), FEWEST_DRAWS))
        away = part - origin
        sums, squares = sums + away.sum(0), squares + np.einsum("d...,d...->...", away, away)
        kept.append(part[-seen % stride :: stride].astype(float))
        seen += len(part)
    draws, dims = np.concatenate(kept), [f"axis_{axis}" for axis in range(origin.ndim)]
    if np.isnan(sums).all():
        raise ValueError(
            "The prediction is NaN in some draws. Unused slots hold NaN: mask them, as in "
            "jnp.where(draw['k_active'], draw['value'], 0)."
        )
    spread = np.sqrt(np.maximum(squares / seen - (sums / seen) ** 2, 0))
    columns = origin + sums / seen, spread, *np.quantile(draws, levels, axis=0)
    names = "mean", "sd", "median", "low", "high"
    variables = {name: (dims, column) for name, column in zip(names, columns, strict=True)}
    attributes = {"probability": probability, "converged": result.attrs["converged"]}
    return xr.Dataset(variables | {"draws": (["sample", *dims], draws)}, attrs=attributes)
