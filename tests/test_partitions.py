"""Fitting regions, from Python and from the command line."""

import runpy
from pathlib import Path

import arviz
import matplotlib as mpl
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from test_command_line import HOSTILE, MODELS, command, summary

import bayesgeo as bg
from bayesgeo.partitions.maps import map_of
from bayesgeo.partitions.options import Settings
from bayesgeo.partitions.priors import prior_of
from bayesgeo.parts.voronoi import nearest_site
from bayesgeo.tables.table import InputError

mpl.use("agg")
partitions = bg.partitions
AGES = {"ft_age": 30, "ft_age_error": 3}
PATH = [0, 30, 60], [10, 40, 130]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_the_example_finds_its_four_regions():
    truth = runpy.run_path(str(MODELS / "partitions/make_synthetic_survey.py"))
    assert command("run", MODELS / "partitions", "--out", "out").exit_code == 0
    found, result = summary("out"), arviz.from_netcdf("out/posterior.nc")
    assert found["most_probable_occupied"] == 4
    assert found["good_fit"]
    groups, true = partitions.groups(result), truth["places"](2006)["region"].to_numpy()
    np.testing.assert_array_equal(partitions.together(result) > 0.5, true[:, None] == true)
    np.testing.assert_array_equal(pd.factorize(groups["region"])[0], pd.factorize(true)[0])
    for sample in np.unique(true, return_index=True)[1]:
        rock = partitions.at(result, *groups[["x", "y"]].iloc[sample], 500)
        band = bg.thermochron.history(rock, [5, 15], probability=0.999)
        expected = np.interp([5, 15], *truth["HISTORIES"][true[sample]])
        assert np.all((band["low"] < expected) & (expected < band["high"]))
    # The way between two samples of different regions crosses a boundary in every draw.
    grid = xr.load_dataset("out/boundaries.nc")["boundary_probability"]
    ends = groups[["x", "y"]].iloc[[0, 2]].to_numpy()
    way = xr.Dataset(
        {n: ("step", np.linspace(*e, 2000)) for n, e in zip("xy", ends.T, strict=True)}
    )
    cells = grid.sel(way, method="nearest").to_dataframe().drop_duplicates(["x", "y"])
    assert cells["boundary_probability"].sum() > 0.95
    assert cells["boundary_probability"].iloc[-1] < cells["boundary_probability"].max()


@pytest.mark.slow
def test_the_helium_ages_of_kings_canyon_converge(shared):
    data = shared / "data/thermochron/tables/KingsCanyon.csv"
    Path("study.toml").write_text(
        f"model = 'partitions'\ndata = '{data}'\n"
        "columns = { radius = 'SIZE' }\nvalues = { ejection = 'corrected' }\n"
    )
    assert command("run", "study.toml", "--out", "out").exit_code == 0
    assert any("ejection = corrected" in line for line in summary("out")["answer"])
    grid = xr.load_dataset("out/boundaries.nc")
    assert pyproj.CRS.from_cf(grid["crs"].attrs).to_epsg() == 4326
    assert grid["lon"].attrs["units"] == "degrees_east"
    assert grid["lon"].min() < -119.13638 < -119.04444 < grid["lon"].max()
    assert grid["boundary_probability"].dims == ("lat", "lon")


@pytest.mark.slow
def test_data_from_one_region_give_one_region():
    random = np.random.default_rng(0)
    places = pd.DataFrame(random.uniform(0, [5e4, 5e4, 1e3], (8, 3)), None, ["x", "y", "elevation"])
    samples = partitions.read(partitions.simulate(places.assign(region=0), [PATH], datum=500))
    result = partitions.fit(samples, nodes=2, start=80)
    assert bg.count_probabilities(result, "occupied")["probability"][1] > 0.9


@pytest.mark.long(only=["1"])
@pytest.mark.parametrize("count", [1, 2])
def test_samples_at_one_spot_share_a_region_and_leave_k_at_its_prior(count):
    table = pd.DataFrame({"sample": [HOSTILE, "b"][:count], "x": 5e5, "y": 4e6, **AGES})
    table.to_csv("spot.csv", index=False)
    Path("study.toml").write_text("model='partitions'\ndata='spot.csv'\nnodes=1\ncrs='EPSG:32611'")
    assert command("run", "study.toml", "--out", "out").exit_code == 0
    found = summary("out")
    assert found["p_occupied"] == {"1": 1}
    assert sum(int(k) * p for k, p in found["p_k"].items()) == pytest.approx(4, abs=0.2)
    assert HOSTILE not in Path("out/report.html").read_text()
    assert pyproj.CRS.from_cf(xr.load_dataset("out/boundaries.nc")["crs"].attrs).to_epsg() == 32611


@pytest.mark.parametrize("centre", [(179, 70), (10, 84), (-70, -30)])
def test_the_nearest_site_is_the_nearest_on_the_sphere(centre):
    degrees = np.random.default_rng(0).uniform(-1, 1, (60, 2)) * (20, 5) + centre
    degrees[:, 0] = (degrees[:, 0] + 180) % 360 - 180
    table = pd.DataFrame(degrees, columns=["Longitude [Deg. E]", "LAT"]).assign(**AGES)
    chart, plane = map_of(partitions.read(table), None, 0.1)
    found = nearest_site(chart.lifted(plane[10:]), chart.lifted(plane[:10]), np.ones(10, bool))
    pairs = np.hstack([np.repeat(degrees[10:], 10, 0), np.tile(degrees[:10], (50, 1))])
    distances = pyproj.Geod(ellps="sphere").inv(*pairs.T)[2].reshape(50, 10)
    np.testing.assert_array_equal(found, distances.argmin(1))
    assert np.ptp(chart.position(plane)[:, 0]) < 40


def test_qtqt_files_give_their_places_and_a_dummy_place_is_refused(shared):
    original = shared / "data/thermochron/qtqt/gerin_test_data.txt"
    lines = original.read_text("latin-1").splitlines()
    Path("placed.txt").write_text("\n".join(["placed", "512000 4100000 800", *lines[2:]]))
    (placed,), (dummy,) = partitions.read("placed.txt"), partitions.read(original)
    prior = prior_of([placed], Settings())
    assert (prior.plane, prior.datum) == (((512000, 4100000),), 800)
    with pytest.raises(InputError, match=r"Gerin.* has no coordinates"):
        prior_of([placed, dummy], Settings())


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"x": [1e3, None], "y": [1e3, None]}, {}, "'b' has no coordinates"),
        ({"x": [10, 11], "y": 45}, {}, "might be in degrees"),
        ({"x": [1e3, 2e3], "y": 45}, {"crs": "EPSG:4326"}, "not longitudes"),
        ({"lon": [10, 11], "lat": 45}, {"crs": "EPSG:32611"}, "no x and y"),
        ({"lon": [10, 11], "lat": 45}, {"crs": "nowhere"}, "crs must be"),
        ({"x": [1e3, 2e3], "y": 45}, {"crs": "EPSG:5703"}, "crs must be"),
        ({"x (ft)": [1e3, 2e3], "y (ft)": 45}, {}, "unit must be"),
        ({"lon": [-119, 119], "lat": 5}, {}, "over 30°"),
        ({"lon": [10, 11], "lat": 45, "elevation": [100, None]}, {}, "no elevation for 'b'"),
        ({"lon": 10, "lat": 45, "deposition_min": 5, "deposition_max": 9}, {}, "depositional"),
        ({"lon": [10, 11], "lat": [45, None]}, {}, "give both longitude and latitude"),
        ({"lon": 45, "lat": [100, 101]}, {}, "latitude is 100"),
    ],
)
def test_bad_places_are_refused_with_their_cause(columns, settings, message):
    with pytest.raises(InputError, match=message):
        partitions.fit(
            partitions.read(pd.DataFrame({"sample": ["a", "b"], **AGES, **columns})), **settings
        )


def test_a_point_off_the_map_stops_the_command_and_writes_nothing():
    pd.DataFrame({"lon": [10, 11], "lat": 45, **AGES}).to_csv("two.csv", index=False)
    Path("study.toml").write_text("model='partitions'\ndata='two.csv'\npoints=[{x=45, y=10.5}]")
    ended = command("run", "study.toml", "--out", "out")
    assert ended.exit_code == 2
    assert "off the map" in ended.output
    assert not Path("out").exists()


def test_unnamed_rows_at_one_height_are_told_apart_by_their_place():
    table = pd.DataFrame({"lon": [10, 11, 10], "lat": 45, "elevation": 5, "ft_age": [30, 31, 32]})
    samples = partitions.read(table.assign(ft_age_error=3))
    assert [(len(sample.ages), sample.degrees) for sample in samples] == [
        (2, (10, 45)),
        (1, (11, 45)),
    ]


def test_unnamed_rows_of_several_tables_are_joined_by_their_place():
    tables = [
        pd.DataFrame({"x": x, "y": 7, "ft_age": np.add(x, 1) / 100}) for x in ([0, 5e3], [9e3, 0])
    ]
    samples = partitions.read(*tables, values={"ft_age_error": 3})
    assert {s.projected_position[0]: len(s.ages) for s in samples} == {0: 2, 5e3: 1, 9e3: 1}


def test_heights_count_from_the_datum_and_the_top_sample_can_be_reset():
    table = pd.DataFrame({"lon": [10, 11], "lat": 45, **AGES})
    level = prior_of(partitions.read(table), Settings(datum=1000))
    steep = prior_of(partitions.read(table.assign(elevation=[0, 4000], depth=0)), Settings())
    assert (level.below, level.history.temperature) == ((0, 0), (0, 160))
    assert (steep.below, steep.history.temperature) == ((2, -2), (0, 220))


@pytest.mark.long
def test_a_measured_present_temperature_holds_and_a_southern_grid_is_drawn():
    well = {"x": 5e4, "y": 3e6, "depth": [2000], "present_min": 68, "present_max": 72}
    result = partitions.fit(partitions.read(pd.DataFrame(well | AGES)), nodes=1, crs="EPSG:2053")
    today = bg.thermochron.history(partitions.regions(result)[1], [0]).iloc[0]
    assert 64 < today["low"] < 68 < 72 < today["high"] < 76
    assert partitions.boundaries(result)["x"].attrs["units"] == "m"


def test_one_history_does_not_need_its_coordinates_to_be_numbers():
    (sample,) = bg.thermochron.read(pd.DataFrame({"latitude": ["27°31'N"], **AGES}))
    assert sample.degrees is None
