"""From a well to the posterior of its heat flow, or to what a given history predicts."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import ArrayLike

from bayesgeo.basin import results
from bayesgeo.basin.model import Data, HeatFlow
from bayesgeo.basin.moves import Offset
from bayesgeo.basin.options import Settings
from bayesgeo.basin.tables import STEPS, Tables, time_steps
from bayesgeo.basin.well import Well
from bayesgeo.inference.bound import sample_nodes
from bayesgeo.inference.kernels import ReversibleJump
from bayesgeo.inference.moves.block_walk import BlockWalk
from bayesgeo.inference.moves.cycle import Cycle
from bayesgeo.inference.moves.move import Move
from bayesgeo.inference.moves.nodes import NodeBirthDeath, NodeWalk
from bayesgeo.inference.moves.random_walk import RandomWalk
from bayesgeo.inference.position import Position
from bayesgeo.tables.table import InputError

WATCHED_AGES = 12
JUMPS, WALKS = 6, 12
FINER = 8


def move(model: HeatFlow, data: Data) -> Move:
    laws = model.laws(data)
    block = ("today", *(name for name, law in laws.items() if not law.shape()))
    alone = {"eroded_share": 2 * model.erosions, "provenance": (len(data.sampled) + 1) // 2}
    alone |= dict.fromkeys(model.solvers.unknowns if model.solvers else (), len(data.sampled))
    moves = (
        NodeBirthDeath("k", "time", "value", model.fixed, repeats=JUMPS),
        NodeWalk("k", "time", "value", model.fixed, bold=True, repeats=WALKS),
        BlockWalk(block, repeats=len(block)),
        *(RandomWalk(name, repeats=count) for name, count in alone.items() if count),
    )
    cycle = Cycle(moves, repeats=sum(move.repeats for move in moves))
    return Offset(cycle, model.nodes, repeats=cycle.repeats) if model.erosions else cycle


@lru_cache(maxsize=8)
def kernel(model: HeatFlow, move: Move) -> ReversibleJump:
    """Kept, so that a well that is fitted again shares its compiled code."""
    ages = model.start * (np.arange(WATCHED_AGES) + 0.5) / WATCHED_AGES

    def watched(position: Position, key: PRNGKeyArray) -> dict[str, Array]:
        return {"heat_flow": model.flux(position.values, ages)}

    return ReversibleJump(model, moves=[move], default_moves=False, derived=watched)


def fit(well: Well, **options: Any) -> xr.DataTree:
    """Sample the history of the heat flow through a well's base, until it has converged.

    Args:
        well: From ``read``, which also takes its erosions.
        options: ``seed``, ``ess`` and the other settings of ``bg.sample``, and these:

            - ``heat_flow``: the range of the nodes, in mW/m².
            - ``conductivity_error``: the standard deviation of a factor on conductivity, 0.1.
            - ``kinetics``: one scheme for reflectance, or several that are equally likely.
            - ``transient``: whether the sediments take time to warm.
            - ``horizons``: the depths whose entry into the ``oil_window`` (0.6 %Ro) is timed.
            - ``mean_nodes``: the mean of the Poisson prior on k, 5; ``max_nodes``: its bound.

    Returns:
        The draws of ``k``, the ``heat_flow`` by age, each ``eroded`` thickness, the probability of
        each of the ``kinetics``, the ``entry`` of each horizon, and the noise.
    """
    settings = Settings.taken(options)
    well.horizons(settings.horizons)
    data = Data.of(well, settings)

    def kernel_for(bound: int) -> ReversibleJump:
        model = HeatFlow.of(well, settings, data, bound)
        return kernel(model, move(model, data))

    result = sample_nodes(kernel_for, data, settings.mean_nodes, settings.max_nodes, **options)
    results.complete(
        result, HeatFlow.of(well, settings, data, result.attrs["max_nodes"]), well, data
    )
    return result


def predict(
    well: Well,
    heat_flow: float | Sequence[tuple[float, float]],
    depths: ArrayLike,
    *,
    transient: bool = False,
) -> pd.DataFrame:
    """Today's ``temperature``, and %Ro under each scheme, at some depths.

    ``heat_flow`` is basal, in mW/m²: one number, or a list of (age, value). An erosion whose
    thickness is a range takes its middle.
    """
    nodes = np.array(heat_flow if np.ndim(heat_flow) else [(0, heat_flow)], float)
    nodes, depths = nodes[nodes[:, 0].argsort(stable=True)], np.ravel(depths).astype(float)
    if not ((depths >= 0) & (depths <= well.base)).all():
        raise InputError(f"Depths must be from 0 to the base of the well, {well.base:g} m.")
    ages = np.unique([*time_steps(well, FINER * STEPS), *nodes[:, 0].clip(0, well.start)])
    well = well.with_eroded(sum(erosion.thickness) / 2 for erosion in well.uncertain)
    tables, settings = Tables.of(well, ages, depths, transient), Settings()
    model = HeatFlow(settings, well.start, 0, None, 0)

    @jax.jit
    def run(tables: Tables, flux: Array) -> tuple[Array, Array]:
        paths = tables.temperatures(flux / 1000, jax.numpy.ones(()), jax.numpy.zeros(0))
        return paths[0], model.log_reflectances(tables, paths)

    with jax.enable_x64():
        temperature, logs = jax.device_get(run(tables, np.interp(ages, *nodes.T)))
    columns = {
        "temperature": temperature,
        **dict(zip(settings.kinetics, np.exp(logs), strict=True)),
    }
    return pd.DataFrame(columns, pd.Index(depths, name="depth"), dtype=float)
