"""From a model and its data to realizations that have been checked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesgeo.facies import checks
from bayesgeo.facies.conditions import UNKNOWN, Conditions, Proportions, by_code, conditions, split
from bayesgeo.facies.grid import Grid
from bayesgeo.facies.method import Method
from bayesgeo.facies.options import REALIZATIONS
from bayesgeo.inference.compiler import keeping_compiled_code
from bayesgeo.inference.progress import Progress
from bayesgeo.posterior.diagnostics import doubt
from bayesgeo.posterior.storage import provenance
from bayesgeo.tables.table import InputError

# Checks need a few realizations, unless these many cells make one enough.
FEWEST, AMPLE = 8, 2_000_000
# Conditionals that may drift are first tried on a grid of this shape. A tiny grid is exempt.
PILOT, TINY = (48, 48, 8), 12


def simulate(
    model: Method,
    grid: Grid | Sequence[int],
    *,
    realizations: int = REALIZATIONS,
    proportions: Proportions | None = None,
    seed: int = 0,
    progress_bar: bool = True,
    **data: Any,
) -> xr.DataTree:
    """Draw realizations, and check them against their targets.

    Args:
        model: From ``train``, or a ``Plurigaussian``, ``Annealing``, ``IndicatorKriging``,
            ``Potts`` or your own ``Conditionals``.
        grid: A ``Grid``, or the numbers of cells along x, y and perhaps z.
        proportions: By code, in place of the model's.
        data: Any of these. Arrays have x last, and a map of (y, x) serves every layer.

            - ``hard``: a table of ``x``, ``y``, perhaps ``z``, and ``facies``.
            - ``soft``: a table of coordinates, with a column of probabilities for each code.
            - ``trend``, ``vertical``: by code, its proportion in each cell, or in each layer.
            - ``secondary``: an array of a variable that the hard data calibrate.
            - ``mask``: an array that is true in the cells that are wanted.

    Returns:
        ``posterior["facies"]`` in your codes, with -1 in masked cells; ``diagnostics``; and the
        ``history`` by sweep. ``attrs["converged"]`` is 1 if every check is met.
    """
    shares = model.proportions
    if proportions is not None:
        _, shares = split(by_code(proportions, model.codes))
    given = conditions(Grid.of(grid), tuple(model.codes), shares, **data)
    return realize(model, given, realizations, seed=seed, progress_bar=progress_bar)


def _draw(
    model: Method, given: Conditions, count: int, seed: int, progress: Progress
) -> xr.DataTree:
    total, batches, histories = max(count, min(FEWEST, AMPLE // given.grid.size)), [], []
    progress.show("Simulating")
    for facies, history in model.batches(given, total, seed):
        batches.append(np.where(given.active, facies, UNKNOWN))
        histories.append(pd.DataFrame(history))
        done = min(len(batches) * len(facies), total)
        progress.show("Simulating", f"{done:,} of {total:,}", done / total)
    facies, history = np.concatenate(batches), pd.concat(histories).groupby(level=0).mean()
    batches.clear()
    history = history.set_index(history.pop("sweep") if "sweep" in history else history.index + 1)
    groups = checks.checked(facies, history, model, given)

    coordinates = given.grid.coordinates
    codes = np.array([*given.codes, UNKNOWN], np.min_scalar_type(-max(given.codes) - 1))
    draws = np.empty((1, count, *given.grid.shape[::-1]), codes.dtype)
    for draw, own in zip(draws[0], facies, strict=False):
        draw[:] = codes[own].reshape(draw.shape)
    cells = np.nonzero((given.hard != UNKNOWN).reshape(draws.shape[2:]))
    hard = {name: axis[own] for (name, axis), own in zip(coordinates.items(), cells, strict=True)}
    hard["facies"] = codes[given.hard[given.hard != UNKNOWN]]
    attributes = provenance() | {
        "converged": int(groups["diagnostics"]["met"].all()),
        "method": type(model).__name__,
        "codes": np.array(given.codes),
        "grid": given.grid.model_dump_json(),
        "seed": seed,
    }
    numbers = {"chain": [0], "draw": np.arange(count)}
    return xr.DataTree.from_dict(
        {
            "/": xr.Dataset(attrs=attributes),
            "posterior": xr.Dataset(
                {"facies": ((*numbers, *coordinates), draws)}, numbers | coordinates
            ),
            "observed_data": xr.Dataset({name: ("datum", own) for name, own in hard.items()}),
            "history": xr.Dataset.from_dataframe(history.rename_axis("sweep")),
            **groups,
        }
    )


def _refuse_drift(result: xr.DataTree) -> None:
    if not result.attrs["converged"]:
        raise InputError(
            "Clipped kriging conditionals drift from this model "
            f"({checks.failures(result['diagnostics'].to_dataset())}). "
            'Use Plurigaussian, which is method = "gaussian".'
        )


def realize(
    model: Method, given: Conditions, count: int, *, seed: int = 0, progress_bar: bool = True
) -> xr.DataTree:
    given.grid.require_room(count)
    guarded = model.may_drift and given.grid.size > TINY
    with keeping_compiled_code(), Progress(progress_bar) as progress:
        if guarded and given.grid.size > np.prod(
            shape := np.minimum(given.grid.sides[::-1], PILOT)
        ):
            small = Grid(shape=tuple(shape), spacing=tuple(given.grid.cell))
            _refuse_drift(
                _draw(model, conditions(small, given.codes, given.proportions), 1, seed, progress)
            )
        result = _draw(model, given, count, seed, progress)
    if guarded:
        _refuse_drift(result)
    if not result.attrs["converged"]:
        unmet = checks.failures(result["diagnostics"].to_dataset())
        doubt(f"Not converged: {unmet}. The data may conflict with the model, or need more sweeps.")
    return result
