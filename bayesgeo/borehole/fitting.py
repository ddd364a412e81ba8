"""From temperature logs to the posterior of the surface's history."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, PRNGKeyArray

from bayesgeo.borehole.model import Climate, Logs, Values
from bayesgeo.borehole.options import RECENT, Settings
from bayesgeo.borehole.reading import Log, require_distinct
from bayesgeo.inference.bound import sample_nodes
from bayesgeo.inference.kernels import ReversibleJump
from bayesgeo.inference.moves.birth_death import BirthDeath
from bayesgeo.inference.moves.block_walk import BlockWalk
from bayesgeo.inference.moves.move import Move
from bayesgeo.inference.position import Position
from bayesgeo.posterior.bands import band, quantiles
from bayesgeo.posterior.batches import add_to_draws
from bayesgeo.posterior.diagnostics import PROBABILITY
from bayesgeo.posterior.draws import flat

# The history must converge at this many ages, and is stored at that many, evenly in their roots.
WATCHED, STORED = 6, 121
JUMPS, WALKS = 6, 2


def moves(model: Climate, logs: int) -> list[Move]:
    """With the anomalies integrated out, births from the prior are enough to move the ages."""
    walks = [BlockWalk(tuple(model.scales), repeats=WALKS * (1 + 2 * logs))] if model.scales else []
    return [BirthDeath("k", repeats=JUMPS), *walks]


@lru_cache(maxsize=8)
def kernel(model: Climate, logs: int) -> ReversibleJump:
    """Kept, so that like logs share compiled code."""
    ages = model.settings.years * np.linspace(0, 1, WATCHED) ** 2

    def watched(position: Position, key: PRNGKeyArray) -> dict[str, Array]:
        history, *own = model.drawn(position.values, position.program.args[0], key)
        return dict(
            zip(["anomaly", "baseline", "gradient"], [history.linear(ages), *own], strict=True)
        )

    return ReversibleJump(model, moves=moves(model, logs), default_moves=False, derived=watched)


def _complete(result: xr.DataTree, model: Climate, logs: Sequence[Log], data: Logs) -> None:
    ages = model.settings.years * np.linspace(1, 0, STORED) ** 2

    def drawn(data: Logs, draw: Values, key: PRNGKeyArray) -> dict[str, Array]:
        history, baseline, gradient = model.drawn(draw, data, key)
        return {
            "anomaly": history.linear(ages),
            "baseline": baseline,
            "gradient": 1000 * gradient,
            "heat_flow": 1000 * gradient * data.conductivity,
            "transient": model.transient(history, data).astype("float32"),
        }

    posterior = result["posterior"].to_dataset().drop_vars(["anomaly", "baseline", "gradient"])
    for name in {"noise", "correlation"} & set(posterior):
        posterior[name] = ("chain", "draw", "log"), posterior[name].to_numpy()
    result["posterior"] = posterior.drop_dims([d for d in posterior.dims if "_dim_" in str(d)])
    dims = dict.fromkeys(["baseline", "gradient", "heat_flow"], ("log",))
    add_to_draws(result, drawn, dims | {"anomaly": ("year",), "transient": ("log", "row")}, data)
    posterior, names = result["posterior"].to_dataset(), [log.name for log in logs]
    steady = data.steady(
        *(flat(posterior[n])[..., None] / f for n, f in [("baseline", 1), ("gradient", 1000)])
    )
    # The bands are about the mean steady profile, as the data are drawn.
    reduced = flat(posterior["transient"]) + steady - steady.mean(0)
    columns = {"depth": data.depth, "temperature": data.temperature, "steady": steady.mean(0)}
    columns |= quantiles(reduced)
    rows = {name: ("datum", np.asarray(own)[data.used]) for name, own in columns.items()}
    result["observed_data"] = xr.Dataset(
        rows | {"log": ("datum", np.repeat(names, data.used.sum(1)))}
    )
    years = max(log.logged for log in logs) - ages
    result["posterior"] = posterior.drop_vars("transient").assign_coords(year=years, log=names)
    del result["constant_data"]


def fit(logs: Log | Sequence[Log], **options: Any) -> xr.DataTree:
    """Sample the history that some logs share, until it has converged.

    Args:
        options: ``seed``, ``ess`` and the other settings of ``bg.sample``, and these, where one
            number in place of a range fixes the quantity:

            - ``years``: the length of the history, 600.
            - ``diffusivity`` in m²/s, and ``heat_production`` in µW/m³.
            - ``amplitude``, ``noise``, ``correlation``: the ranges of the anomalies' standard
              deviation and of the noise's, in K, and of the noise's correlation length, in m.
            - ``mean_nodes``: the mean of the Poisson prior on k, 5; ``max_nodes``: its bound.

    Returns:
        The draws of ``k`` and of the ``anomaly`` by year; and by log, the ``baseline`` in °C, the
        steady ``gradient`` in K/km, the ``heat_flow`` at the surface in mW/m², and the noise.
    """
    logs, settings = [logs] if isinstance(logs, Log) else list(logs), Settings.taken(options)
    require_distinct(logs)
    data = Logs.of(logs, settings)
    result = sample_nodes(
        lambda bound: kernel(Climate(settings, bound), len(logs)),
        data,
        settings.mean_nodes,
        settings.max_nodes,
        **options,
    )
    _complete(result, Climate(settings, result.attrs["max_nodes"]), logs, data)
    return result


def history(result: xr.DataTree, probability: float = PROBABILITY) -> pd.DataFrame:
    """By year: the ``mean`` anomaly from the baseline in K, its ``median``, and an interval."""
    return band(result, "anomaly", probability)


def recent(result: xr.DataTree) -> np.ndarray:
    """Each draw's mean anomaly in K over the 20 years before the latest log."""
    anomaly = result["posterior"]["anomaly"]
    first, last = anomaly["year"].to_numpy()[[0, -1]]
    edges = np.linspace(max(first, last - RECENT), last, 2 * RECENT + 1)
    return flat(anomaly.interp(year=(edges[1:] + edges[:-1]) / 2).mean("year"))


def warming(result: xr.DataTree, since: float, until: float | None = None) -> np.ndarray:
    """Each draw's change in K from one year to another, or else to the ``recent`` mean."""
    anomaly = result["posterior"]["anomaly"]
    first, last = anomaly["year"].to_numpy()[[0, -1]]

    def at(year: float) -> np.ndarray:
        if not first <= year <= last:
            raise ValueError(f"The history runs from {first:g} to {last:g}.")
        return flat(anomaly.interp(year=year))

    return (recent(result) if until is None else at(until)) - at(since)
