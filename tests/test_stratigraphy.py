"""Fitting a section, from the command line."""

from functools import partial
from pathlib import Path

import arviz
import jax
import jax.numpy as jnp
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpyro.infer.util import log_density
from test_command_line import HOSTILE, MODELS, command, summary

from bayesgeo import stratigraphy
from bayesgeo.stratigraphy import Basin, Diffusion, Waves, drill, grids, simulate
from bayesgeo.stratigraphy.blocking import blocked
from bayesgeo.stratigraphy.measurements import Measurements
from bayesgeo.stratigraphy.model import SectionModel
from bayesgeo.stratigraphy.options import Prior
from bayesgeo.studies.stratigraphy import FILES

mpl.use("agg")
BASIN = Basin(profile=[(0, 15), (7000, -25)], start=2000, cells=16, steps=10, grain_sizes=(20, 200))
SEA = [(2000, -6), (0, 5)]
STUDY = """
model = "stratigraphy"
data = ["wells.csv", "logs.csv", "units.csv", "dates.csv", "thickness.csv"]
units = { x = "m", top = "m", base = "m", depth = "m", thickness = "m", grain_size = "um", age = "yr", top_age = "yr", base_age = "yr" }
sea_level = [-10, 10]
mean_nodes = 0.5
max_nodes = 2
realizations = 3
unknown = { land = [500, 8000] }
basin = { profile = [[0, 15], [7000, -25]], start = 2000, cells = 16, steps = 10, grain_sizes = [20, 200] }
process = { name = "diffusion", land = 1000, sea = 200 }
known = { sea_level = [[2000, -6], [0, 5]] }
"""  # noqa: E501


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.long
def test_a_river_fed_section_gives_its_sea_level_and_diffusivity():
    section = simulate(BASIN, Diffusion(land=2000, sea=200), SEA, 15)
    noise = {"log_noise": 0.3, "thickness_noise": 0.2}
    data = drill(section, [500, 1500, 2500, 3500], horizons=[600, 1200], **noise)
    surfaces = section["elevation"].interp(x=2500)
    depth = float(surfaces[-1] - surfaces.sel(age=1000))
    dates = pd.DataFrame({"well": ["W3"], "depth": depth, "age": 1000})
    for kind, table in (data.tables | {"dates": dates}).items():
        table.replace("W1", HOSTILE).to_csv(f"{kind}.csv", index=False)
    Path("study.toml").write_text(STUDY)
    assert command("run", "study.toml", "--out", "out").exit_code == 0
    found, result = summary("out"), arviz.from_netcdf("out/posterior.nc")
    assert found["good_fit"]
    assert found["sea_level"]["covered"] > 0.8
    assert found["sea_level"]["error"] < 1.5
    assert 1000 < found["process"]["land"]["low"] < 2000 < found["process"]["land"]["high"]
    assert set(FILES) <= {path.name for path in Path("out").iterdir()}
    assert "<b>" not in Path("out/report.html").read_text()
    assert stratigraphy.fit_table(result).loc["date", "median"] == pytest.approx(1000, abs=100)
    drawn = xr.load_dataset("out/realizations.nc")["grain_size"]
    assert drawn.sizes["realization"] == 3
    heights = drawn.sel(x=2500, method="nearest").dropna("elevation", how="all")["elevation"]
    true = section["elevation"].sel(x=2500, method="nearest")
    np.testing.assert_allclose(heights[[0, -1]], true[[0, -1]], atol=1)


def test_the_example_is_read_and_a_well_off_it_is_refused_before_any_sampling():
    for source in (MODELS / "stratigraphy").glob("s*.*"):
        Path(source.name).write_text(source.read_text().replace("W6,11500", "W6,21500"))
    done = command("run", "study.toml", "--out", "out")
    assert done.exit_code == 2
    assert "'W6' has an x off the section" in " ".join(done.stderr.split())


def test_the_posterior_is_the_same_in_other_units_of_time():
    data = drill(simulate(BASIN, Diffusion(land=2000, sea=200), SEA, 15), [2500], horizons=[900])

    def log_odds(years, unit):
        """Of a model with one more node in each history."""
        basin = Basin(**dict(BASIN) | {"start": 2000 / years, "time_unit": unit, "cells": 32})
        model = SectionModel(Waves(), basin, Prior((-9, 9), (0, 30 * years)), 1)
        measured = Measurements.of(blocked(data, basin), basin, model.ages)
        values = {f"{name}_age": np.array([700 / years]) for name in ("sea_level", "supply")}
        values |= {"sea_level_node": np.ones(1), "sea_level_start": -3.0, "sea_level_end": 4.0}
        values |= {f"supply_{end}": 12.0 * years for end in ("start", "end")}
        values |= {"supply_node": np.array([20.0 * years])}
        density = jax.jit(
            lambda k: log_density(model, (measured,), {}, values | {"k": k, "supply_k": k})[0]
        )
        return float(density(1) - density(0))

    with jax.enable_x64():
        assert log_odds(1000, "kyr") == pytest.approx(log_odds(1, "yr"), abs=1e-3)


def test_a_gridded_section_keeps_its_volume_and_is_younger_upward():
    section = simulate(BASIN, Diffusion(land=2000, sea=200), SEA, 15)
    edges = grids.edges_around(section)
    expected, _ = grids.gather([section], edges, 1)
    thickness = expected["presence"].sum("elevation") * np.diff(edges)[0]
    np.testing.assert_allclose(thickness, section["thickness"].sum("layer"), atol=np.diff(edges)[0])
    assert expected["age"].diff("elevation").max() < 1e-6


class Blanket(stratigraphy.Process):
    """Its grains tell the sea level, but those of a rival are off by about a metre's worth."""

    def layers(self, basin, sea_level, supply):
        laid = jnp.outer(supply[1:] / 15, jnp.ones(basin.cells))
        sizes = 100 * 2 ** (-sea_level[1:, None] / 2) * jnp.ones_like(laid)
        return stratigraphy.Layers(laid.cumsum(0) - laid, laid, sizes)

    def rival(self, basin, sea_level, supply, key):
        return self.layers(basin, sea_level + jax.random.normal(key), supply)


@pytest.mark.long
def test_bands_widen_for_an_error_that_no_misfit_shows():
    section = simulate(BASIN, Blanket(), 1.5, 15)
    data = drill(section, [500, 1500, 2500], horizons=[1000], log_noise=0.2, thickness_noise=0.2)
    fit = partial(stratigraphy.fit, data, BASIN, Blanket(), sea_level=(-15, 15), progress_bar=False)
    without, allowing = (
        fit(mean_nodes=0.5, max_nodes=1, model_error=on)["posterior"]["sea_level"].mean("age")
        for on in (False, True)
    )
    assert float(without.std()) < 0.1
    # The offset is all prior: 1.5 times Student's t with 8 degrees of freedom.
    assert float(allowing.std()) == pytest.approx(1.5 * (8 / 6) ** 0.5, rel=0.2)
    assert float(allowing.mean()) == pytest.approx(1.5, abs=0.3)
