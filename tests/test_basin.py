"""Basins: the physics against published and analytic values, the readers, and the example."""

import json
import tomllib
from dataclasses import replace
from pathlib import Path

import arviz
import jax
import numpy as np
import pandas as pd
import pytest
from proofs import LIMIT, law_error
from scipy import stats
from test_command_line import MODELS, command, summary

import bayesgeo as bg
from bayesgeo.basin import burial, heat
from bayesgeo.basin.maturity import MYR
from bayesgeo.basin.model import Data, HeatFlow
from bayesgeo.basin.options import Settings
from bayesgeo.basin.well import Layer

EXAMPLE, ROER = MODELS / "basin", Path(__file__).parents[1] / "benchmarks/roer"
UNITS = "unit,top,bottom,top age,bottom age,lithology\n"
SCHEMES = {"EasyRo": "easy_ro", "basinRo": "basin_ro", "EasyRoDL": "easy_ro_dl"}


@pytest.fixture
def read(tmp_path):
    def read(*tables, **options):
        paths = [tmp_path / f"{number}.csv" for number in range(len(tables))]
        for path, table in zip(paths, tables, strict=True):
            path.write_text(table)
        return bg.basin.read(*paths, **options)[0]

    return read


def test_reflectance_matches_quadrature(shared):
    answers = json.loads((shared / "answers/stratigraphy-and-vitrinite.json").read_text())
    for case in answers["vitrinite"]["cases"]:
        elapsed, temperature = np.transpose(case["time_myr_temperature_c"])
        for title, name in SCHEMES.items():
            found = bg.basin.vitrinite_reflectance(elapsed[-1] - elapsed, temperature, name)
            assert found == pytest.approx(case["quadrature"][title], abs=1e-4), case["name"]


def test_a_steady_temperature_matures_the_rock():
    assert bg.basin.vitrinite_reflectance([100, 0], [100, 100]) == pytest.approx(0.7190, abs=1e-4)


@pytest.mark.parametrize(
    ("rock", "grains", "laid"), [("shale", 399.7386, 823.2858), ("sand", 366.4445, 664.5194)]
)
def test_decompaction(read, rock, grains, laid):
    well = read(f"{UNITS}A,0,2000,0,10,chalk\nB,2000,2500,10,20,{rock}")
    found = burial.Rock.of(Layer(0, 1, {rock: 1}, 0, 1), well).grains(*np.array([2000.0, 500]))
    assert found == pytest.approx(grains, abs=1e-4)
    column = burial.bury(well, np.zeros((1, 0)), np.array([0, 10, 20.0]), np.zeros(0))
    np.testing.assert_allclose(column.thickness[0].sum(1), [2500, laid, 0], atol=1e-4)


def test_erosion_removes_its_section_and_compaction_stays(read):
    well = read(f"{UNITS}A,0,1000,60,100,shale", erosion=[{"ages": [30, 10], "thickness": 1500}])
    column = burial.bury(well, np.array([[1500.0]]), np.array([0, 10, 20, 30, 60.0]), np.zeros(0))
    *later, laid = column.thickness[0].sum(1)
    np.testing.assert_allclose(later, [1000, 1000, 1750, 2500])
    rock = burial.Rock.of(well.layers()[-1], well)
    grains = rock.grains(*np.array([1500.0, 1000]))
    assert laid == pytest.approx(rock.thickness(np.array(0.0), grains))


def test_later_cover_does_not_thicken_an_eroded_section(read):
    units = f"{UNITS}A,0,3000,0,5,sand\nB,3000,4000,60,100,shale"
    well = read(units, erosion=[{"ages": [30, 10], "thickness": 1000}])
    column = burial.bury(well, np.array([[1000.0]]), np.array([0, 10, 30.0]), np.zeros(0))
    assert np.diff(column.thickness[0].sum(1))[1] == pytest.approx(1000)


def test_an_outcrop_was_once_buried(read):
    well = read(f"{UNITS}A,0,1000,90,100,shale", erosion=[{"ages": [50, 0], "thickness": 3000}])
    outcrop, beneath = bg.basin.predict(well, 70, [0, 0.01])["easy_ro"]
    assert 1 < outcrop == pytest.approx(beneath, abs=0.001)


def uniform(ages=1, cells=60):
    """3 km at 2 W/(m K), 2 MJ/(m³ K) and 1 µW/m³."""
    thickness = np.full((ages, cells), 3000 / cells)
    return burial.Column(thickness, thickness / 2, 2e6 * thickness, 1e-6 * thickness)


def test_steady_heat():
    each, made = heat.steady(uniform())[:, 0, -1]
    assert 10 + (0.060 - 0.003) * each + made == pytest.approx(97.75)


def test_transient_heat_follows_a_step_at_the_base():
    ages, depth = np.linspace(0, 0.1, 801), np.linspace(0, 3000, 61)
    flux = np.where(ages < 0.1, 0.077, 0.057)
    with jax.enable_x64():
        found = np.asarray(heat.transient(uniform(801), ages, np.full(801, 10.0), flux))
    assert found[-1, -1] == pytest.approx(97.75)
    n = np.arange(50)[:, None]
    mu = (2 * n + 1) * np.pi / 6000
    series = (-1) ** n * np.sin(mu * depth) * np.exp(-1e-6 * mu**2 * 0.1 * MYR) / mu**2
    np.testing.assert_allclose(
        found[0] - found[-1], 0.01 * (depth - series.sum(0) / 1500), atol=0.02
    )


def study(folder, **changes):
    settings = tomllib.loads((folder / "study.toml").read_text()) | changes
    files, tracks = ([folder / n for n in settings.get(key, ())] for key in ("data", "tracks"))
    names = {"erosion", "corrections", "surface_temperature", "track_values"} & set(settings)
    return bg.basin.read(*files, tracks=tracks, **{name: settings[name] for name in names})


@pytest.mark.parametrize("transient", [False, True])
def test_the_samplers_tables_agree_with_fine_steps(transient):
    [well], settings = study(EXAMPLE), Settings(transient=transient)
    data = Data.of(well, settings)
    model = HeatFlow.of(well, settings, data, 1)
    values = {"k": 1, "time": np.array([93.0]), "value": np.array([100.0]), "today": 50.0}
    values |= {"first": 70.0, "eroded_share": np.array([0.53])}

    def run(data):
        paths = model.temperatures(values, data.tables)
        return paths[0], model.log_reflectances(data.tables, paths)

    with jax.enable_x64():
        temperature, logs = jax.device_get(jax.jit(run)(data))
    history = [(0, 50), (93, 100), (200, 70)]
    fine = bg.basin.predict(well.with_eroded([1325]), history, well.depths, transient=transient)
    np.testing.assert_allclose(temperature, fine.pop("temperature"), atol=0.2)
    np.testing.assert_allclose(np.exp(logs).T, fine, rtol=0.01)


def test_close_reflectances_are_interpolated_but_not_across_an_unconformity():
    [well], depths = study(EXAMPLE), np.arange(10.0, 3000, 10)
    table = pd.DataFrame({"depth": depths, "value": 1.0, "error": np.nan})
    well = replace(well.with_eroded([2000]), reflectance=table, temperatures=well.temperatures[:0])
    data = Data.of(well, Settings())
    model = HeatFlow.of(well, Settings(), data, 1)
    values = {"k": 0, "time": np.ones(1), "value": np.ones(1), "today": 50.0, "first": 120.0}

    def run(data):
        paths = model.temperatures(values, data.tables)
        return data.reflectance.read(model.log_reflectances(data.tables, paths, data.reflective))

    with jax.enable_x64():
        found = np.exp(jax.jit(run)(data)).T
    fine = bg.basin.predict(well, [(0, 50), (200, 120)], depths).drop(columns="temperature")
    assert len(data.reflective) < len(depths) / 5
    assert fine["easy_ro"][1110] > 1.5 * fine["easy_ro"][1100]
    np.testing.assert_allclose(found, fine, rtol=0.015)


@pytest.mark.long
def test_the_example_recovers_its_history(tmp_path):
    assert command("run", EXAMPLE, "--out", tmp_path).exit_code == 0
    found = summary(tmp_path)
    assert found["good_fit"]
    assert found["known"]["covered"] > 0.9
    # The doubt in conductivity alone puts the ends a factor of 1.48 apart.
    low, high = (found["heat_flow_today"][end] for end in ("low", "high"))
    assert low < 55 < high < 1.65 * low
    assert 500 < found["eroded"][0]["low"] < 1500 < found["eroded"][0]["high"]
    assert found["kinetics"]["easy_ro"] > 0.5
    upper, lower = found["oil_window"]
    assert 70 < upper["median"] < lower["median"] < 200
    result = arviz.from_netcdf(tmp_path / "posterior.nc")
    assert bg.basin.heat_flow(result)["median"][0] == found["heat_flow_today"]["median"]
    # The rocks were too cool at first to record anything.
    assert law_error(result["posterior"]["first"], stats.uniform(30, 100)) < LIMIT


def test_the_roer_valley_is_refused_as_saved_and_read_when_corrected(shared):
    with pytest.raises(bg.InputError, match=r"row \d+: unit 'ATRT'.*overlaps.*'RBSHN'.*younger"):
        study(ROER, corrections=[])
    counts = {well.name: (len(well.units), len(well.samples)) for well in study(ROER)}
    assert counts == {"BKZ-01": (36, 4), "KDK-01": (34, 5), "NDW-01": (41, 4), "WWK-01": (38, 8)}


@pytest.mark.slow
def test_fission_tracks_join_the_fit(shared):
    result = bg.basin.fit(study(ROER)[1])
    assert result.attrs["converged"]
    rows = bg.thermochron.fit_table(result).query("kind == 'fission-track age'")
    assert rows["misfit"].abs().max() < 3


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ("B,90,200,10,20,sand", "row 3.*overlaps"),
        ("B,110,200,10,20,sand", "row 3.*gap"),
        ("B,100,200,5,20,sand", "row 3.*younger"),
        ("B,100,200,20,10,sand", "row 3.*no older"),
        ("B,100,200,10,20,cheese", "row 3.*unknown lithology 'cheese'"),
    ],
)
def test_bad_units_are_refused_by_row(read, second, cause):
    with pytest.raises(bg.InputError, match=cause):
        read(f"{UNITS}A,0,100,0,10,shale\n{second}")


def test_raw_temperatures_are_known_by_their_labels(read):
    labels = ["raw B.H.T.", "Bottom-hole (uncorrected)", "BHT corrected", "Horner BHT", "DST"]
    rows = "".join(f"\n{10 + depth},30,{label}" for depth, label in enumerate(labels))
    units = f"{UNITS}A,0,100,0,10,shale"
    assert list(read(units, f"depth,temp,type{rows}").temperatures["raw"]) == [1, 1, 0, 0, 0]
    assert read(units, "depth,BHT (C)\n50,30").temperatures["raw"].all()


def test_a_units_own_rock_and_well_come_before_the_general_table(read):
    units = "well,unit,top,bottom,sand,shale\nX,A,0,100,0.9,0.1\nX,B,100,200,,"
    ages = "well,unit,top age,bottom age,lithology\nY,A,0,3,chalk\nX,A,0,5,shale\n,B,5,9,chalk"
    found = read(units, ages).units
    assert list(found["shares"]) == [{"sand": 0.9, "shale": 0.1}, {"chalk": 1}]
    assert list(found["bottom_age"]) == [5, 9]


def test_an_erosion_needs_an_unconformity(read):
    with pytest.raises(bg.InputError, match="no unconformity"):
        read(f"{UNITS}A,0,100,0,10,shale", erosion=[{"ages": [6, 4], "thickness": 50}])


def test_spelling_and_units_do_not_change_a_well(read):
    clean = read(f"{UNITS}A,0,100,0,10,shale\nB,100,250,10,20,sand", "depth,vr\n200,0.5\n100,0.4")
    other = read(
        "My well\n\nFORMATION;Top (km);Base (km);Top age (ka);Base age (ka);Shale;Sand\n"
        "B;0,1;0,25;10000;20000;0;1\nA;0;0,1;0;10000;1;0",
        "Depth (km)\tRo (%)\n0.2\t0.5\n0.1\t0.4",
    )
    for name in ("units", "reflectance"):
        tables = (
            getattr(w, name).drop(columns="place").reset_index(drop=True) for w in (clean, other)
        )
        pd.testing.assert_frame_equal(*tables)
