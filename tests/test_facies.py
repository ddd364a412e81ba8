"""Training images, responses, files and the command."""

import re
import runpy
from pathlib import Path

import arviz
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import ndimage
from test_command_line import MODELS, command, summary

import bayesgeo as bg
from bayesgeo import facies
from bayesgeo.facies import Grid, Plurigaussian, Property, Variogram
from bayesgeo.tables.table import InputError

mpl.use("agg")
channels = runpy.run_path(MODELS / "facies/make_synthetic_channels.py")["channels"]
MODEL = Plurigaussian(Variogram.of("spherical", 10), {2: 0.6, 300: 0.4})
GSLIB = (
    "2 0.1  -nst, nugget\n1 0.5 30 0 0 -it,cc,ang1,ang2,ang3\n  9 6 2 -ranges\n2 0.4 0 0 0\n4 4 1\n"
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def network():
    return facies.train(10 * channels(0)[:110, :110], steps=3000)


def simulate(model, shape, **options):
    return facies.simulate(model, shape, progress_bar=False, **options)


def draws_of(result):
    return result["posterior"]["facies"].to_numpy()[0]


def test_a_network_learns_the_order_and_length_of_bodies_and_is_saved_whole(network):
    draws = draws_of(simulate(network, (90, 70), realizations=16))
    # A channel never touches the plain, and few cells stand alone.
    low, high = draws[:, 1:], draws[:, :-1]
    assert (low + high == 10).mean() < 0.03 * (low + high == 30).mean()
    for own in draws:
        sizes = np.bincount(ndimage.label(own == 10)[0].ravel())[1:]
        assert sizes[sizes > 200].sum() > 0.8 * sizes.sum()
    network.save("network.npz")
    again = simulate(facies.Network.load("network.npz"), (90, 70), realizations=3)
    np.testing.assert_array_equal(draws_of(again), draws[:3])


def test_a_networks_bodies_pass_through_the_data(network):
    truth = draws_of(simulate(network, (90, 70), seed=1))[0]
    y, x = np.unravel_index(np.random.default_rng(0).permutation(66 * 86)[:50], (66, 86))
    hard = pd.DataFrame({"x": x + 0.5, "y": y + 0.5, "facies": truth[y, x]})
    draws = draws_of(simulate(network, (90, 70), hard=hard))
    assert (draws[:, y, x] == truth[y, x]).all()
    for lag in (1, 3):
        beside = (draws[:, y, x] != draws[:, y, x + lag]).mean()
        assert beside < 1.8 * (draws[..., lag:] != draws[..., :-lag]).mean()


def test_a_network_gives_soft_data_their_probabilities(network):
    soft = pd.DataFrame({"x": [21.5, 61.5], "y": 33.5, 0: [0, 0.5], 10: [1, 0.5], 20: 0})
    draws = draws_of(simulate(network, (90, 70), soft=soft, realizations=32))
    assert (draws[:, 33, 21] == 10).all()
    assert set(draws[:, 33, 61]) == {0, 10}


def test_a_network_follows_a_trend(network):
    sand = np.tile(np.linspace(0.08, 0.36, 70)[:, None], 90)
    trend = {0: 1 - 1.6 * sand, 10: sand, 20: 0.6 * sand}
    found = (draws_of(simulate(network, (90, 70), trend=trend, realizations=32)) == 10).mean((0, 2))
    np.testing.assert_allclose(
        found.reshape(5, -1).mean(1), sand[:, 0].reshape(5, -1).mean(1), atol=0.04
    )


def test_proportions_that_cannot_be_met_are_said_first(network):
    with pytest.warns(bg.ConvergenceWarning, match="Not converged"):
        result = simulate(network, (90, 70), proportions={0: 0.49, 10: 0.5, 20: 0.01})
    facies.write(result, "doubtful.gslib")
    assert Path("doubtful.gslib").read_text().startswith("NOT CONVERGED")
    assert facies.read_grid("doubtful.gslib", column="facies_1").shape == (70, 90)


@pytest.fixture(scope="module")
def block():
    """Three layers, of which one corner is masked."""
    mask = np.ones((3, 20, 30), bool)
    mask[0, 0, 0] = False
    grid = Grid(shape=(30, 20, 3), spacing=(2, 1, 0.5), origin=(101, 200.5, -0.75))
    result = simulate(MODEL, grid, mask=mask, realizations=40)
    smooth = Property(mean=10, deviation=2, lognormal=True, variogram=Variogram.of("spherical", 8))
    facies.fill(result, "grade", {2: Property(mean=0, deviation=1), 300: smooth})
    return result


def test_maps_and_responses(block):
    draws, grade, maps = (
        draws_of(block),
        block["posterior"]["grade"].to_numpy()[0],
        facies.maps(block),
    )
    chance = (draws[:, 1] == 300).mean(0)
    np.testing.assert_allclose(maps["probability"].sel(code=300)[1], chance, rtol=1e-6)
    entropy = -chance * np.log2(chance) - (1 - chance) * np.log2(1 - chance)
    np.testing.assert_allclose(maps["entropy"][1], entropy, rtol=1e-5)
    np.testing.assert_array_equal(maps["most_likely"][1], np.where(chance > 0.5, 300, 2))
    assert maps["most_likely"][0, 0, 0] == -1
    np.testing.assert_allclose(facies.volume(block, [2, 300]), 1799)
    np.testing.assert_allclose(
        facies.tonnage(block, "grade", 9, 2.5), 2.5 * (grade >= 9).sum((1, 2, 3))
    )
    ore = grade[draws == 300]
    assert (ore.mean(), ore.std()) == pytest.approx((10, 2), abs=0.15)
    assert np.nanstd(np.diff(np.where(draws == 300, grade, np.nan), axis=2)) < 1.4


def test_wells_are_connected_only_through_faces(block):
    result = block.isel(draw=[0]).copy(deep=True)
    draws = draws_of(result)
    draws[:] = 2
    draws[0, 1, 5, :11] = draws[0, 2, 5, 10:20] = draws[0, 2, 6, 20:] = 300
    wells = [(101, 205.5), (139, 205.5), (159, 206.5), (101, 205.5, 0.25)]
    joined = facies.connected(result, 300, wells).iloc[0]
    assert list(joined.index[joined]) == ["1-2"]


def test_written_files_hold_the_realizations(block):
    expected = np.where(draws_of(block)[1] < 0, np.nan, draws_of(block)[1])
    for name in ("a.gslib", "a.csv"):
        facies.write(block, name)
        np.testing.assert_array_equal(facies.read_grid(name, column="facies_2"), expected)
    facies.write(block, "a.vtk")
    head, rest = Path("a.vtk").read_bytes().split(b"\nfacies_2 1 1800 short\n")
    assert b"DIMENSIONS 31 21 4\nORIGIN 100.0 200.0 -1.0\nSPACING 2.0 1.0 0.5\n" in head
    np.testing.assert_array_equal(np.frombuffer(rest, ">i2", 1800), draws_of(block)[1].ravel())


@pytest.mark.parametrize(
    "text",
    [
        "x,y,facies\n1.5,2,3\n4,5,1\n",
        "Wells\n\nNorthing (m);Easting (m);Name;Lithofacies\n2;1,5;a;3\n\n5;4;b;1\n7;7;c;\n",
        "2\r\n3\r\nXlocation in m\r\nY\r\nvar\r\n1.5\t2 3.0 \r\n4 5 1\r\n\r\n9 9 -99\r\n",
    ],
)
def test_points_read_alike_however_they_are_saved(text):
    Path("wells.txt").write_bytes(text.encode())
    assert facies.read_hard("wells.txt").to_dict("list") == {
        "x": [1.5, 4],
        "y": [2, 5],
        "facies": [3, 1],
    }


def test_published_files_are_read(shared):
    folder = shared / "data/facies"
    aquifer = facies.read_grid(folder / "Results45_realz_0.SGEMS")
    assert (aquifer.shape, aquifer.mean().round(4)) == ((60, 100, 50), 0.4943)
    samples = facies.read_hard(folder / "B_WLCATsamples.sgems")
    walker = facies.read_grid(folder / "A_WLreferenceCAT.sgems")
    assert (walker[*samples[["y", "x"]].to_numpy(int).T] == samples["facies"]).sum() == 85
    grid = Grid(shape=(97, 117), spacing=(0.05, 0.05), origin=(0.3, 0.1))
    pd.read_csv(folder / "jura_grid.csv")[["Xloc", "Yloc"]].assign(z=0).to_csv(
        "mask.csv", index=False
    )
    assert facies.read_mask("mask.csv", grid).sum() == 5957


def test_the_command_takes_a_gslib_variogram_and_a_third_axis():
    Path("model.par").write_text(GSLIB)
    variogram, _ = facies.read_variogram("model.par")
    assert [(s.shape, s.ranges) for s in variogram.structures] == [
        ("spherical", (9, 6, 2)),
        ("exponential", (4, 4, 1)),
    ]
    Path("wells.csv").write_text("x,y,z,facies\n-9,0.5,0.5,4\n20,3,2.5,7\n")
    options = (
        "--shape",
        30,
        20,
        4,
        "--origin",
        -9,
        0.5,
        0.5,
        "--proportions",
        0.7,
        0.3,
        "--hard",
        "wells.csv",
    )
    assert command("facies", "--variogram", "model.par", *options, "--out", "out").exit_code == 0
    draws = arviz.from_netcdf("out/posterior.nc")["posterior"]["facies"]
    assert draws.shape == (1, 20, 4, 20, 30)
    assert (draws[..., 0, 0, 0] == 4).all()
    assert (draws[..., 2, 3, 29] == 7).all()
    assert summary("out")["proportions"]["4"] == pytest.approx(0.7, abs=0.04)
    assert xr.load_dataset("out/maps.nc")["entropy"][0, 0, 0] == 0


def test_the_example_runs_with_a_saved_network(network):
    network.codes, codes = (0, 1, 2), network.codes
    network.save("network.npz")
    network.codes = codes
    study = (
        (MODELS / "facies/study.toml").read_text().replace("synthetic_image.gslib", "network.npz")
    )
    Path("study.toml").write_text(study)
    Path("synthetic_wells.gslib").write_bytes(
        (MODELS / "facies/synthetic_wells.gslib").read_bytes()
    )
    assert command("run", ".", "--out", "out").exit_code == 0
    responses, found = pd.read_csv("out/responses.csv"), summary("out")
    assert found["n_data"] == 40
    assert found["connected"]["1-2"] == pytest.approx(responses["connected 1-2"].mean())
    assert 0.7 < responses["tonnage"].mean() / responses["area 1"].mean() < 1.1


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [
        ("--hard", "x,y,facies\n1,1,0\n1.2,1.3,1\n", "share a cell"),
        ("--hard", "x,y,facies\n1,1,0\n11,1,1\n", r"off the grid, the first at \(11, 1\)"),
        ("--hard", "x,y,facies\n1,1,5\n", "hold 5, but the facies are 0, 1"),
        ("--hard", "x,y,z,facies\n1,1,0,1\n2,2,1,1\n", "third axis"),
        ("--hard", "x,y,a,b\n1,1,0,1\n", "Which holds the facies"),
        ("--soft", "x,y,p0,p1\n1,1,0.5,0.7\n", "sum to 1"),
        ("--trend", "2 1 1\n2\np0\np1\n0.5 0.5\n0.5 0.5\n", "shape"),
        ("--mask", "10 10 1\n1\nmask\n1\n0\n", "has 2 rows"),
        ("--mask", "10 10 1\n1\nmask\n1\n0 1\n", "each row must hold 1"),
        ("--mask", "x,y,inside,id\n1,1,0,1\n", "Which holds the mask"),
        ("--mask", "x,y,mask\n1,1,1\n3,1,1\n", "coarser than the grid"),
        ("--trend", "t\n4\nE\nN\np0\np1\n1 1 0.5 0.5\n", "are coordinates"),
        ("--secondary", "x,y,code,impedance\n1,1,0,5\n", "Which holds the values"),
        ("--realizations=100000000", None, "realizations at a time"),
        ("--shape=1000000", None, "the limit is"),
    ],
)
def test_bad_input_is_refused_with_its_cause(option, text, message):
    Path("model.toml").write_text(
        "proportions = { 0 = 0.5, 1 = 0.5 }\nstructures = [{ ranges = [4] }]"
    )
    Path("given.txt").write_text(text or "")
    done = command(
        "facies",
        "--variogram",
        "model.toml",
        "--shape",
        10,
        10,
        option,
        *["given.txt"] * bool(text),
    )
    assert done.exit_code == 2
    assert re.search(message, done.stderr)
    assert not Path("results").exists()


def test_a_damaged_network_and_a_continuous_image_are_refused():
    Path("network.npz").write_text("not an archive")
    with pytest.raises(InputError, match="as a trained model"):
        facies.Network.load("network.npz")
    with pytest.raises(InputError, match="whole numbers"):
        facies.train(np.random.default_rng(0).random((30, 30)))
