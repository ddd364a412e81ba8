"""What every command guarantees."""

import json
import re
import subprocess
import sys
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import bayesgeo as bg
from bayesgeo.cli import app
from bayesgeo.studies import outputs
from bayesgeo.studies.planning import folder_names

MODELS = Path(__file__).parents[1] / "models"
HOSTILE = "../<b>$x^$"


def command(*arguments):
    return CliRunner().invoke(
        app, [str(argument) for argument in arguments], catch_exceptions=False
    )


def summary(folder):
    return json.loads((Path(folder) / "summary.json").read_text())


@pytest.fixture(autouse=True)
def grains(tmp_path, monkeypatch):
    """Two synthetic samples in grains.csv, in a working folder of their own."""
    monkeypatch.chdir(tmp_path)
    age = np.tile([100.0, 200], 16) + np.random.default_rng(0).normal(0, 2, 32)
    columns = {"sample": np.repeat(["A", HOSTILE], 16), "grain": "=1+1", "age": age, "2s": 4.0}
    pd.DataFrame(columns).to_csv("grains.csv", index=False)


PEAKS = ("ages", "grains.csv", "--family", "zero-width")


@pytest.mark.long
def test_the_example_finds_its_three_components():
    done = command("run", MODELS / "detrital_ages")
    assert done.exit_code == 0
    folder = Path(re.search("Report: (.*)", done.stdout)[1]).parent
    found = summary(folder)
    assert found["converged"]
    assert found["n_data"] == 100
    assert sum(found["p_k"].values()) == pytest.approx(1)
    assert found["p_k"].keys() == found["p_k_error"].keys()
    assert "Synthetic data" in (folder / "report.html").read_text()
    table = bg.ages.components(arviz.from_netcdf(folder / "posterior.nc"), 3).table
    assert np.all((table["age_low"] < [550, 1000, 2600]) & (table["age_high"] > [550, 1000, 2600]))


@pytest.mark.long
def test_a_model_of_ones_own_runs_as_a_study():
    assert command("run", MODELS / "layers", "--out", "out").exit_code == 0
    found = summary("out")
    assert min(map(int, found["p_k"])) == 3
    depth, reading = pd.read_csv(MODELS / "layers/synthetic_log.csv").to_numpy().T
    noise = np.std(reading - np.select([depth < 3, depth < 7], [-10, 12], -2))
    assert found["parameters"]["noise"]["median"] == pytest.approx(noise, rel=0.1)


def test_several_samples_get_a_folder_each_and_their_text_stays_text():
    assert command(*PEAKS, "--out", "out", "--seed", 7).exit_code == 0
    assert sorted(path.name for path in Path().iterdir()) == ["grains.csv", "out"]
    plain, hostile, table, index, stack = sorted(Path("out").iterdir())
    assert "$x^$" in stack.read_text()
    assert list(pd.read_csv(table)["outcome"]) == ["converged"] * 2
    assert "<b>" not in index.read_text()
    assert (summary(plain)["name"], summary(hostile)["name"]) == ("A", HOSTILE)
    page = (hostile / "report.html").read_text()
    assert "&lt;b&gt;$x^$" in page
    assert not re.search(r'<b>|(src|href)="(?!data:)', page)
    memberships = pd.read_csv(plain / "memberships.csv")
    assert set(memberships["grain"]) == {"'=1+1"}
    np.testing.assert_allclose(memberships["component_1"], memberships["age"] < 150, atol=1e-6)
    stored = arviz.from_netcdf(plain / "posterior.nc")
    assert (stored.attrs["seed"], stored.attrs["format_version"]) == (7, 1)
    assert json.loads(stored.attrs["study"])["family"] == "zero-width"
    np.testing.assert_array_equal(stored.constant_data["error"], 2)


def test_a_study_file_and_the_short_command_give_the_same_draws():
    Path("study.toml").write_text(
        'model = "ages"\ndata = "grains.csv"\nfamily = "zero-width"\nsamples = ["A"]'
    )
    command("run", "study.toml", "--out", "long", "--seed", 3)
    command(*PEAKS, "--sample", "A", "--out", "short", "--seed", 3)
    long, short = (arviz.from_netcdf(f"{name}/posterior.nc") for name in ("long", "short"))
    assert long.posterior.equals(short.posterior)


def test_results_are_never_overwritten_unasked():
    one = (*PEAKS, "--sample", "A")
    for seed in (1, 2):
        command(*one, "--seed", seed)
    refused = command(*one, "--out", "results/grains", "--seed", 3)
    assert refused.exit_code == 2
    assert "--overwrite" in refused.stderr
    command(*one, "--out", "results/grains-2", "--seed", 4, "--overwrite")
    seeds = [
        summary(f"results/{name}")["study"]["sampler"]["seed"] for name in ("grains", "grains-2")
    ]
    assert seeds == [1, 4]


def test_the_data_are_never_overwritten():
    content = Path("grains.csv").rename("components.csv").read_text()
    assert (
        command("ages", "components.csv", "--sample", "A", "--out", ".", "--overwrite").exit_code
        == 2
    )
    assert Path("components.csv").read_text() == content


def test_a_spent_budget_is_said_first_in_every_output():
    done = command(*PEAKS, "--sample", "A", "--out", "out", "--max-minutes", 1e-9)
    assert done.exit_code == 3
    assert done.stdout.startswith("Not converged")
    assert next(iter(summary("out").items())) == ("converged", False)
    assert not arviz.from_netcdf("out/posterior.nc").attrs["converged"]
    assert re.search(r"<body>\s*<p[^>]*><strong>Not converged", Path("out/report.html").read_text())
    assert all("NOT CONVERGED" in path.read_text()[:20] for path in Path("out").glob("*.csv"))
    assert all("Not converged" in path.read_text() for path in Path("out").glob("*.svg"))


@pytest.mark.parametrize(
    ("arguments", "study", "message"),
    [
        (["ages", "missing.csv"], "", "Cannot read missing.csv"),
        (["ages", "."], "", "Cannot read"),
        (["ages", "grains.csv", "--sigma", 3], "", "sigma"),
        (["ages", "grains.csv", "--ess", "nan"], "", "ess"),
        (["ages", "grains.csv", "--out", "grains.csv"], "", "Cannot write"),
        (["run", "."], "model = ages", "line 1"),
        (
            ["run", "."],
            'model = "ages"\ndata = "grains.csv"\nfamly = "normal"',
            "did you mean 'family'",
        ),
        (["run", "."], 'model = "lost.py"\ndata = "grains.csv"', "lost.py"),
        (["run", MODELS / "detrital_ages", "."], 'model = "ages"\ndata = "no.csv"', "no.csv"),
    ],
)
def test_bad_input_ends_before_any_sampling(arguments, study, message):
    Path("study.toml").write_text(study)
    done = command(*arguments)
    assert done.exit_code == 2
    assert message in done.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["grains.csv", "study.toml"]


def test_bad_input_is_refused_without_loading_jax():
    # ArviZ registers a lazy stand-in named jax, so only jaxlib shows a real import.
    script = (
        "import sys\n"
        "from bayesgeo.cli import app\n"
        "print(app(['ages', 'missing.csv'], standalone_mode=False), 'jaxlib' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["2", "False"]


def test_every_example_is_checked_without_loading_jax():
    studies = [
        str(path.parent)
        for path in MODELS.glob("*/study.toml")
        if not (path.parent / "model.py").exists()
    ]
    script = (
        "import sys\n"
        "from bayesgeo.cli import app\n"
        f"status = app(['run', '--check', *{studies}], standalone_mode=False)\n"
        "print(status, 'jaxlib' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split()[-2:] == ["0", "False"]
    assert done.stdout.count(" observations.") == len(studies)
    assert not Path("results").exists()


def test_help_loads_no_numerical_library():
    script = "import sys, bayesgeo.cli; print(*{'numpy', 'pydantic'} & {*sys.modules})"
    assert not subprocess.check_output([sys.executable, "-c", script]).strip()


def test_folder_names_are_plain_and_distinct():
    assert folder_names(["a/b", "A_B", "..", "NUL"]) == ["a_b", "A_B-2", "_", "NUL_"]


def test_one_sample_fails_alone_and_the_same_command_carries_on(monkeypatch):
    saved = outputs.save_posterior

    def full(result, path):
        if result.attrs["name"] == "A":
            raise OSError(28, "No space left on device")
        saved(result, path)

    with monkeypatch.context() as patch:
        patch.setattr(outputs, "save_posterior", full)
        failed = command(*PEAKS)
    assert failed.exit_code == 1
    assert "A: [Errno 28]" in failed.stderr
    assert list(pd.read_csv("results/grains/index.csv")["outcome"]) == ["failed", "converged"]
    assert command(*PEAKS, "--sample", "A", "--out", "results/grains").exit_code == 2

    resumed = command(*PEAKS)
    assert resumed.exit_code == 0
    assert "Carrying on" in resumed.stderr
    assert f"{HOSTILE}: finished earlier" in resumed.stderr
    assert [path.name for path in Path("results").iterdir()] == ["grains"]
    assert not list(Path("results").rglob(".*"))
    # Alone and unbroken, the sample has the same draws.
    command(*PEAKS, "--sample", "A", "--out", "alone")
    first, second = (arviz.from_netcdf(f"{n}/posterior.nc") for n in ("alone", "results/grains/A"))
    assert first.posterior.equals(second.posterior)
