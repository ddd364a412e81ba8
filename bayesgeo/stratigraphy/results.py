"""Adds to the draws of the nodes all that the summaries and plots need."""

from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Array

from bayesgeo.posterior.batches import Batched, take
from bayesgeo.posterior.diagnostics import interval
from bayesgeo.posterior.draws import flat
from bayesgeo.stratigraphy import grids
from bayesgeo.stratigraphy.blocking import Blocked
from bayesgeo.stratigraphy.measurements import Measurements
from bayesgeo.stratigraphy.model import CURVES, SectionModel
from bayesgeo.stratigraphy.simulation import section_of

MOST_AGES, AVERAGED, WIDTH = 201, 200, 4
PLACES = ["well", "x", "low", "high", "top_age", "base_age", "observed", "error"]


def _observed(data: Blocked) -> xr.Dataset:
    table = pd.concat(data.types, names=["type", None]).reindex(columns=PLACES).reset_index("type")
    table["x"] = table["x"].fillna(table["well"].map(data.wells["x"]))
    words = {name: table[name].fillna("").to_numpy(str) for name in ("type", "well")}
    numbers = {name: table[name].to_numpy(float) for name in PLACES[1:]}
    return xr.Dataset({name: ("datum", values) for name, values in (words | numbers).items()})


def _add_draws(
    result: xr.DataTree, model: SectionModel, data: Blocked, measurements: Measurements, draws: Any
) -> None:
    """Each draw's histories and noise, and the quantiles of the predictions."""
    ages = np.linspace(model.basin.end, model.basin.start, min(len(model.ages), MOST_AGES))
    spacing = {"log": data.resolution, "thickness": data.stretch}

    def derived(measurements: Measurements, draw: dict[str, Array]) -> Any:
        predicted = measurements.predict(model.layers(draw), model.ages)
        found = dict(zip(CURVES, model.curves(draw, ages), strict=True))
        key = jax.random.fold_in(jax.random.key(result.attrs["seed"]), draw["number"])
        for name, own in zip(data.types, jax.random.split(key, len(predicted)), strict=True):
            noise, error, length = measurements.noise[name].draw(predicted[name], own)
            found |= {f"{name}_noise": noise, f"{name}_model_error": error}
            found |= {f"{name}_length": length * spacing[name]} if name in spacing else {}
        return found, [predicted[name].astype("float32") for name in data.types]

    found, predicted = Batched(derived, measurements, width=WIDTH)(draws)
    posterior = result["posterior"].to_dataset().drop_dims([f"{name}_dim_0" for name in CURVES])
    for name, values in found.items():
        dims = ("chain", "draw", "age")[: values.ndim + 1]
        posterior[name] = dims, values.reshape(*posterior["k"].shape, *values.shape[1:])
    for (name, _), site in zip(model.prior.unknown, model.others, strict=True):
        posterior[name] = np.exp(posterior[site])
    result["posterior"] = posterior.assign_coords(age=ages)
    levels = np.quantile(np.hstack(predicted), [0.5, *interval()], axis=0)
    names = "median", "lower", "upper"
    result["predicted"] = xr.Dataset({n: ("datum", v) for n, v in zip(names, levels, strict=True)})


def _add_sections(result: xr.DataTree, model: SectionModel, draws: Any, count: int) -> None:
    run = Batched(lambda draw: (model.curves(draw, model.ages), model.layers(draw)), width=1)

    def section(index: np.integer) -> xr.Dataset:
        return section_of(model.basin, model.ages, *take(run(take(draws, [index])), 0))

    result["best"] = best = section(flat(result["sample_stats"]["log_likelihood"]).argmax())
    total = len(draws["number"])
    chosen = np.random.default_rng(result.attrs["seed"]).permutation(total)[: max(count, AVERAGED)]
    edges = grids.edges_around(best)
    result["expected"], result["realizations"] = grids.gather(map(section, chosen), edges, count)


def complete(
    result: xr.DataTree, model: SectionModel, data: Blocked, measurements: Measurements, count: int
) -> None:
    draws = model.draws(result)
    draws["number"] = np.arange(len(draws["k"]))
    _add_draws(result, model, data, measurements, draws)
    _add_sections(result, model, draws, count)
    result["observed_data"] = _observed(data)
    result["wells"] = xr.Dataset(
        {name: ("well", data.wells[name].to_numpy(float)) for name in ("x", "top", "base")},
        {"well": data.wells.index.to_numpy(str)},
    )
    result.attrs |= {
        "prior": model.prior.describe(model.basin),
        "time_unit": model.basin.time_unit,
        "basin": model.basin.model_dump_json(),
        "process": repr(model.process),
        "unknown": " ".join(name for name, _ in model.prior.unknown),
        "resolution": data.resolution,
        **{f"{name}_range": np.array(getattr(model.prior, name)) for name in CURVES},
    }
