"""Adds to the draws of the nodes all that the summaries and plots need."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.basin import burial, heat
from bayesgeo.basin.model import Data, HeatFlow, Values
from bayesgeo.basin.tables import Tables
from bayesgeo.basin.well import Well
from bayesgeo.posterior.bands import quantiles
from bayesgeo.posterior.batches import Batched, add_to_draws
from bayesgeo.posterior.draws import draws_of, thinned
from bayesgeo.thermochron import results as thermochron

AGES, PROFILE, PREDICTED_DRAWS, WIDTH = 201, 60, 1000, 16


def _entry(ages: Any, logs: Float[Array, "age horizon"], threshold: float) -> Array:
    """When each maturity reached the threshold, and NaN if it has not."""
    crossed = jax.vmap(lambda own: jnp.interp(np.log(threshold), own[::-1], ages[::-1]), 1)(logs)
    return jnp.where(logs[0] >= np.log(threshold), crossed, jnp.nan)


def _add_draws(result: xr.DataTree, model: HeatFlow, well: Well, data: Data) -> None:
    """Each draw's heat flow, its kinetics, and the maturity of the horizons under those."""
    ages, depths = np.linspace(well.start, 0, AGES), well.horizons(model.settings.horizons)
    tables = Tables.of(well, data.tables.ages, depths, model.settings.transient)
    low, high = np.reshape([erosion.thickness for erosion in well.uncertain], (-1, 2)).T

    def derived(data: Data, tables: Tables, draw: Values, key: PRNGKeyArray) -> dict[str, Array]:
        chances = model.judged(draw, data)[1]
        scheme = jax.random.categorical(key, jnp.log(chances))
        logs = model.log_reflectances(tables, model.temperatures(draw, tables), by_age=True)[scheme]
        found = {"heat_flow": model.flux(draw, ages), "kinetics": chances, "scheme": scheme}
        found |= {
            "entry": _entry(tables.ages, logs, model.settings.oil_window),
            "maturity": jnp.exp(logs),
        }
        return found | ({"eroded": low + (high - low) * draw["eroded_share"]} if len(low) else {})

    result["posterior"] = result["posterior"].to_dataset().drop_dims("heat_flow_dim_0")
    dims = {"heat_flow": ["age"], "kinetics": ["name"], "eroded": ["erosion"], "entry": ["horizon"]}
    add_to_draws(
        result, derived, dims | {"maturity": ["step", "horizon"]}, data, tables, width=WIDTH
    )
    coordinates = {
        "age": ages,
        "name": list(model.settings.kinetics),
        "horizon": depths,
        "step": tables.ages,
    }
    result["posterior"] = result["posterior"].to_dataset().assign_coords(coordinates)


def _bands(draws: np.ndarray, dimension: str, prefix: str = "") -> dict[str, Any]:
    return {prefix + name: (dimension, own) for name, own in quantiles(draws).items()}


def _add_predictions(result: xr.DataTree, model: HeatFlow, well: Well, data: Data) -> None:
    depths = np.unique([*np.linspace(0, well.base, PROFILE), *well.units["bottom"], *well.depths])
    tables = Tables.of(well, data.tables.ages, depths, model.settings.transient)

    def predicted(data: Data, tables: Tables, draw: Values) -> Any:
        paths, tracks = model.temperatures(draw, tables), None
        logs = model.log_reflectances(tables, paths)[draw["scheme"]]
        if model.solvers:
            nodes = model.histories(draw, model.temperatures(draw, data.tables), data)
            tracks = model.solvers.predict(nodes, draw, data.tracks)
        return jnp.exp(logs), paths, tracks

    kept = thinned(result, 1, PREDICTED_DRAWS).drop_dims(["age", "horizon"])
    draws = draws_of(kept, zeroed=True)
    reflectance, paths, tracks = Batched(predicted, data, tables, width=WIDTH)(draws)
    profile = _bands(reflectance, "depth", "reflectance_") | _bands(
        paths[:, 0], "depth", "temperature_"
    )
    result["profile"] = xr.Dataset(profile, {"depth": depths})

    rows = pd.concat(
        {"reflectance": well.reflectance, "temperature": well.temperatures}, names=["kind", None]
    )
    rows, places = rows.reset_index("kind"), np.searchsorted(depths, rows["depth"])
    raw = rows["raw"].eq(True).to_numpy()
    read = paths[:, 0, places] - np.outer(draws.get("cooling", np.zeros(len(paths))), raw)
    columns = {name: ("datum", rows[name].to_numpy(float)) for name in ("depth", "value", "error")}
    columns |= {"kind": ("datum", rows["kind"].to_numpy(str)), "raw": ("datum", raw)}
    result["fit"] = xr.Dataset(
        columns
        | _bands(np.where(rows["kind"] == "reflectance", reflectance[:, places], read), "datum")
    )
    if well.samples:
        result["observed_data"] = observed = thermochron.observed(well.samples, None)
        result["predicted"] = thermochron.predicted(well.samples, observed, data.tracks, tracks)
        result.attrs["kinetic"] = well.samples[0].kinetic

    mean = well.with_eroded(draws["eroded"].mean(0) if well.uncertain else ())
    eroded = [[erosion.thickness[0] for erosion in mean.erosion]]
    buried = heat.below(burial.bury(well, np.array(eroded), tables.ages, depths).thickness[0])[
        :, tables.places
    ]
    variables = {
        "buried": (("age", "depth"), buried),
        "temperature": (("age", "depth"), paths.mean(0)),
    }
    about = {
        "deposited": ("depth", tables.deposited),
        "boundary": ("depth", np.isin(depths, well.units["bottom"])),
    }
    result["burial"] = xr.Dataset(variables | about, {"age": tables.ages, "depth": depths})


def complete(result: xr.DataTree, model: HeatFlow, well: Well, data: Data) -> None:
    _add_draws(result, model, well, data)
    _add_predictions(result, model, well, data)
    del result["constant_data"]
    result.attrs |= {"oil_window": model.settings.oil_window, "well": well.name}
