"""Fitting thermal histories, from Python and from the command line."""

import subprocess
import sys
from pathlib import Path

import arviz
import jax
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from test_command_line import HOSTILE, MODELS, command, summary

import bayesgeo as bg
from bayesgeo.parts.histories import History
from bayesgeo.tables.table import InputError
from bayesgeo.thermochron import fitting, grains
from bayesgeo.thermochron.likelihood import Solvers
from bayesgeo.thermochron.measurements import Measurements
from bayesgeo.thermochron.options import Settings
from bayesgeo.thermochron.priors import prior_of, top_down
from bayesgeo.thermochron.summaries import misfits, nodes

mpl.use("agg")
thermochron = bg.thermochron
PATH = [0, 30, 60], [10, 40, 130]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_the_example_finds_its_reheating():
    assert command("run", MODELS / "thermal", "--out", "out").exit_code == 0
    found, result = summary("out"), arviz.from_netcdf("out/posterior.nc")
    assert found["good_fit"]
    assert "Synthetic data" in Path("out/report.html").read_text()
    history = thermochron.history(result, [0, 10, 25, 70])
    assert np.all((history["low"] < [10, 42, 90, 15]) & (history["high"] > [10, 42, 90, 15]))
    assert history["mean"][25] > history["mean"][70] + 30
    # The truth last cooled through 60 °C at 15.6 Ma.
    cooling = found["cooling"][0]
    assert cooling["probability"] > 0.99
    assert cooling["low"] < 15.6 < cooling["high"]


@pytest.mark.long
def test_real_hefty_files_converge_with_defaults(shared):
    files = sorted(shared.glob("data/thermochron/hefty/BC_*"))
    assert command("thermal", *files, "--out", "out").exit_code == 0
    found = summary("out")
    assert found["n_data"] == 26 + 68
    assert all(abs(row["misfit"]) < 3 for row in found["fit"])
    assert "geometry factor of 0.5" in Path("out/report.html").read_text()


@pytest.mark.long
def test_a_poor_fit_is_said_first_and_constraints_hold():
    """Lengths that have hardly annealed cannot come from a rock that is now at 70 °C."""
    table = thermochron.simulate([0, 40, 41], [5, 5, 150], tracks=60)
    table.assign(sample=HOSTILE).to_csv("rock.csv", index=False)
    limits = "--present", 70, 70, "--cooling-only", "--max-rate", 8, "--start", 100
    done = command("thermal", "rock.csv", *limits, "--out", "out")
    assert done.exit_code == 0
    assert "The fit is poor" in done.stdout
    assert not summary("out")["good_fit"]
    assert "<b>" not in Path("out/report.html").read_text()
    posterior = arviz.from_netcdf("out/posterior.nc")["posterior"]
    rise, duration = (np.diff(posterior[name]) for name in ("node_temperature", "node_time"))
    assert np.all((rise >= 0) & (rise <= 8 * duration + 1e-9))


@pytest.mark.slow
def test_a_borehole_of_published_summaries_gives_its_gradient():
    time, temperature, depths = np.array([0, 20, 80]), np.array([10, 55, 10]), [0, 500, 1000, 1500]
    rows = []
    for depth in depths:
        path = temperature + np.array([25, 35, 35]) * depth / 1000
        tracks = thermochron.fission_tracks(time, path)
        age, length = float(tracks.age), float(tracks.mean_length)
        rows.append((f"d{depth}", depth, age, 0.03 * age, length, 0.1))
    columns = ["sample", "depth", "ft_age", "ft_age_error", "mean_length", "mean_length_error"]
    samples = thermochron.read(pd.DataFrame(rows[::-1], columns=columns))
    result = thermochron.fit(samples, start=80, present=10, present_gradient=25)
    low, high = np.quantile(result["posterior"]["gradient"], [0.025, 0.975])
    assert 20 < low < 35 < high
    assert thermochron.history(result, 0, sample="d1000")["mean"].item() == pytest.approx(35)
    assert not list(misfits(result))


def test_each_sediment_has_its_own_past_before_deposition():
    rows = [("young", 0, 20, 20), ("old", 1000, 60, 60)]
    table = pd.DataFrame(rows, columns=["sample", "depth", "deposition_min", "deposition_max"])
    samples = top_down(thermochron.read(table.assign(ft_age=50, ft_age_error=5)))
    settings = Settings(start=100, gradient=30, present_gradient=20, present=10)
    model = fitting.model_of(samples, prior_of(samples, settings), 48, 1)
    draw = {"k": 0, "time": np.zeros(1), "temperature": np.zeros(1), "provenance_1": 0.5}
    draw |= {"start_temperature": 100, "deposition_1_temperature": 5, "deposition_2_temperature": 8}
    young, old = (
        np.interp([0, 20, 60, 100], *row) for row in zip(*model.histories(draw), strict=True)
    )
    np.testing.assert_allclose(young[:3], [10, 5, 160], atol=1e-3)
    np.testing.assert_allclose(old, [30, 35, 8, 100], atol=1e-3)


def formation(*ages):
    rows = [(f"s{n}", 500 * n, *ends) for n, ends in enumerate(ages)]
    table = pd.DataFrame(rows, columns=["sample", "depth", "deposition_min", "deposition_max"])
    return thermochron.read(table.assign(ft_age=60 - table["depth"] / 50, ft_age_error=6))


@pytest.mark.slow
def test_samples_of_one_formation_are_each_deposited_at_the_surface_in_order():
    result = thermochron.fit(formation((90, 110), (90, 110), (80, 120)), ess=100)
    times = [result["posterior"][f"deposition_{n}_time"].to_numpy().ravel() for n in (1, 2, 3)]
    assert np.all(np.diff(times, axis=0) > 0)
    for number, own in enumerate(times):
        draws = zip(own, *nodes(result, f"s{number}"), strict=True)
        assert all(-1e-6 < np.interp(*draw) < 20 + 1e-6 for draw in draws)
    for top in [(130, 140), (np.nan, np.nan)]:
        with pytest.raises(InputError, match="'s0' must be deposited later"):
            thermochron.fit(formation(top, (90, 110)))


def test_the_lengths_of_a_hot_sample_are_likeliest_at_its_own_temperature():
    """A sixth of these tracks would be too short to see."""
    table = thermochron.simulate([0, 100], [105, 10], grains=1, tracks=3000)
    [sample] = thermochron.read(table)
    data, solvers = Measurements.of([sample], None), Solvers.of([sample], 48)
    trials = np.arange(99.0, 109)
    paths = (History(np.array([[0.0, 100]]), np.array([[today, 10]])) for today in trials)
    scores = [solvers.log_likelihood(path, {}, data)["track_lengths"].item() for path in paths]
    assert trials[np.argmax(scores)] == 105
    fit = thermochron.fit_table(thermochron.predict([0, 100], [105, 10], sample))
    assert abs(fit["misfit"].iloc[1]) < 3


def test_the_likelihood_of_counts_matches_direct_integration():
    ns, ni = np.array([3, 20, 0, 41]), np.array([30, 60, 12, 90])
    [sample] = thermochron.read(pd.DataFrame({"ns": ns, "ni": ni, "zeta": 350, "rho_d": 1e6}))
    centre, curve = grains.likelihood_curve(sample.ages)
    normal, weights = np.polynomial.hermite_e.hermegauss(80)

    def direct(log_clock):
        def given(spread):
            ratio = np.exp(log_clock + spread * normal[:, None]) / 175
            each = weights @ stats.binom.pmf(ns, ns + ni, ratio / (1 + ratio))
            return each.prod() * stats.halfnorm.pdf(spread, scale=0.3)

        return np.log(integrate.quad(given, 0, 2, epsabs=0)[0])

    knots = np.array([70, 90, 128, 165, 180])
    exact = [direct(centre + grains.WIDTH * np.sinh(u)) for u in grains.KNOTS[knots]]
    assert np.ptp(exact) > 0.5
    assert np.ptp(curve[knots] - exact) < 0.02


@pytest.mark.long
def test_a_given_history_predicts_what_the_solvers_do_and_is_drawn():
    table = thermochron.simulate(*PATH, helium=[(60, 20, 20)], helium_dispersion=0)
    [sample] = thermochron.read(table)
    prediction = thermochron.predict(*PATH, sample)
    tracks = thermochron.fission_tracks(*PATH)
    expected = [tracks.age, tracks.mean_length, thermochron.helium_age(*PATH)]
    np.testing.assert_allclose(thermochron.fit_table(prediction)["predicted"], expected, rtol=0.005)
    assert not list(misfits(prediction))
    assert list(misfits(thermochron.predict([0, 200], [10, 60], sample)))
    assert thermochron.cooling(prediction, 85)["time"].item() == pytest.approx(45)
    assert thermochron.plot_lengths(prediction).has_data()
    assert len(thermochron.plot_forward(*PATH).axes) == 3
    assert not jax.config.x64_enabled


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": 50, "boxes": [{"time": (60, 70), "temperature": 20}]}, "raise start"),
        ({"present": 50, "cooling_only": True, "deposition": (30, 40)}, "obeys cooling_only"),
        ({"max_rate": 1, "boxes": [{"time": 5, "temperature": 100}]}, "obeys max_rate"),
        ({"temperature": 20}, "must be a range"),
        ({"present": (0, 5000)}, "present"),
    ],
)
def test_impossible_settings_are_refused_before_sampling(options, message):
    with pytest.raises(InputError, match=message):
        thermochron.fit(thermochron.read(thermochron.simulate(*PATH)), **options)


def test_bad_input_stops_the_command_and_writes_nothing():
    Path("he.csv").write_text("ahe_age,ahe_error,radius\n30,2,60\n")
    for more, message in [
        ((), "ejection"),
        (("--box", "1,2"), "--box"),
        (("--value", "r=1"), "'r'"),
    ]:
        done = command("thermal", "he.csv", *more)
        assert (done.exit_code, message in done.stderr) == (2, True), done.stderr
    assert [path.name for path in Path().iterdir()] == ["he.csv"]


def test_models_run_when_arviz_was_imported_first():
    """ArviZ leaves a lazy NumPyro behind, which an import of its parts does not fill."""
    code = "import arviz, bayesgeo as bg; bg.thermochron.fit; import numpyro; numpyro.factor"
    subprocess.run([sys.executable, "-c", code], check=True)
