"""The change-point command, and its summaries of draws whose answers are known."""

import re
import subprocess
import sys
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from test_command_line import HOSTILE, MODELS, command, summary

import bayesgeo as bg


@pytest.fixture(autouse=True)
def flow(tmp_path, monkeypatch):
    """A synthetic series in flow.csv that rises on 1 March, in a working folder of its own."""
    monkeypatch.chdir(tmp_path)
    date = pd.date_range("2024-01-01", periods=120)
    value = 10 * (date >= "2024-03-01") + np.random.default_rng(0).normal(0, 1, len(date))
    pd.DataFrame({"Date": date, HOSTILE: value})[::-1].to_csv("flow.csv", index=False)


def test_the_example_finds_its_beds():
    assert command("run", MODELS / "changepoints", "--out", "out").exit_code == 0
    found = summary("out")
    assert (found["n_data"], found["most_probable_k"]) == (394, 5)
    changes = pd.DataFrame(found["changes"])
    np.testing.assert_allclose(changes["x"], [12.1, 19.6, 31.1, 42.6], atol=0.5)
    np.testing.assert_allclose(changes["jump Gamma (API)"], [50, -35, 0, 50], atol=8)
    noise = [curve["noise"] for curve in found["noise"].values()]
    np.testing.assert_allclose(noise, [12, 0.06], rtol=0.15)
    assert "autocorrelated" not in " ".join(found["answer"])
    stored = arviz.from_netcdf("out/posterior.nc")
    assert bg.changepoints.curve(stored, "Gamma (API)", 15)["mean"].item() == pytest.approx(95, 0.1)


@pytest.mark.long
def test_dates_stay_dates_and_names_stay_text():
    Path("out").mkdir()
    Path("out/curve_2.svg").touch()
    done = command("changepoints", "flow.csv", "--out", "out", "--overwrite")
    assert done.exit_code == 0
    assert done.stdout.startswith("The most probable number of segments is 2")
    assert pd.read_csv("out/changes.csv")["x"].item().startswith("2024-02-29")
    assert [path.name for path in Path("out").glob("curve_*")] == ["curve_1.svg"]
    page = Path("out/report.html").read_text()
    assert "&lt;b&gt;$x^$" in page
    assert not re.search(r'<b>|(src|href)="(?!data:)', page)


def test_a_misfit_is_reported_and_a_spent_budget_is_said_first():
    pd.DataFrame({"x": range(120), "y": np.sin(np.arange(120) / 2)}).to_csv("wave.csv")
    options = ("--max-segments", 2, "--max-minutes", 1e-9, "--out", "out")
    done = command("changepoints", "wave.csv", *options)
    assert done.exit_code == 3
    assert done.stdout.startswith("Not converged")
    assert "strongly autocorrelated" in done.stdout
    assert all("NOT CONVERGED" in path.read_text()[:20] for path in Path("out").glob("*.csv"))
    assert all("Not converged" in path.read_text() for path in Path("out").glob("*.svg"))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('curves = ["level"]', "no column is named 'level'"),
        ('shape = "splines"', "shape"),
        ("min_segments = 5\nmax_segments = 4", "min_segments"),
        ("noise_range = [2, 1]", "noise_range"),
        ("level_range = [[0, 1], [0, 1]]", "level_range"),
        ("extent = [0, 1]", "extent"),
    ],
)
def test_bad_settings_end_before_any_sampling(setting, message):
    Path("study.toml").write_text(f'model = "changepoints"\ndata = "flow.csv"\n{setting}')
    done = command("run", ".")
    assert done.exit_code == 2
    assert message in done.stderr
    assert not Path("results").exists()


def test_planning_does_not_load_jax():
    script = (
        "import sys\n"
        "from bayesgeo.cli import app\n"
        "code = app(['changepoints', 'flow.csv', '--out', 'flow.csv'], standalone_mode=False)\n"
        "print(code, 'jaxlib' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["2", "False"]


def result_with(boundary):
    """A result on 0 to 100 with these boundaries, where segment j rises from 10 j to 10 j + 1."""
    boundary = np.sort(boundary, axis=1)[None]
    k, slots = 1 + np.isfinite(boundary).sum(-1), np.arange(boundary.shape[-1] + 1)
    start = np.where(slots < k[..., None], 10.0 * slots, np.nan)[..., None]
    each, x = ("chain", "draw"), np.arange(101.0)
    posterior = {
        "k": (each, k),
        "boundary": ((*each, "change"), boundary),
        "start": ((*each, "segment", "curve"), start),
        "end": ((*each, "segment", "curve"), start + 1),
    }
    groups = {
        "/": xr.Dataset(attrs={"extent": [0.0, 100.0]}),
        "posterior": xr.Dataset(posterior),
        "constant_data": xr.Dataset({"x": ("point", x)}),
        "observed_data": xr.Dataset({"y": (("point", "curve"), x[:, None])}),
    }
    return xr.DataTree.from_dict(groups)


@pytest.fixture(scope="module")
def known():
    """A bed one point thick, a vague change, a doubtful one, and an unlikely one."""
    random = np.random.default_rng(0)
    boundary = random.uniform([10, 11, 0, 80, 90], [11, 12, 0, 81, 91], (4000, 5))
    boundary[:, 2] = random.normal(50, 4, 4000)
    return result_with(np.where(random.random((4000, 5)) < [1, 1, 1, 0.7, 0.2], boundary, np.nan))


def test_likely_changes_have_the_places_and_probabilities_of_the_draws(known):
    table = bg.changepoints.changes(known)
    np.testing.assert_allclose(table["x"], [10.5, 11.5, 50, 80.5], atol=0.2)
    np.testing.assert_allclose(table["probability"], [1, 1, 1, 0.7], atol=0.03)
    np.testing.assert_allclose(table.loc[3, ["x_low", "x_high"]], [42.2, 57.8], atol=0.5)
    np.testing.assert_allclose(table["jump y[0]"], 9)


def test_a_certain_change_keeps_the_draws_in_its_tail():
    random = np.random.default_rng(0)
    boundary = random.random((4000, 1)) + random.choice([40, 45], (4000, 1), p=[0.8, 0.2])
    assert bg.changepoints.changes(result_with(boundary))["probability"].tolist() == [1]


def test_draws_with_no_boundary_give_no_change():
    flat = result_with(np.empty((10, 0)))
    assert bg.changepoints.changes(flat).empty
    assert not bg.changepoints.change_probability(flat)["probability"].any()
    np.testing.assert_allclose(bg.changepoints.curve(flat, x=50)["mean"], 0.5)


def test_two_boundaries_in_a_cell_count_once(known):
    table = bg.changepoints.change_probability(known, 10)
    np.testing.assert_allclose(
        table["probability"], [0, 1, 0, 0, 0.5, 0.5, 0, 0, 0.7, 0.2], atol=0.03
    )


def test_a_curve_runs_straight_within_each_segment():
    line = bg.changepoints.curve(result_with([[50, np.nan]]), x=[0, 25, 75, 100, 101])
    np.testing.assert_allclose(line["mean"], [0, 0.5, 10.5, 11, np.nan])
