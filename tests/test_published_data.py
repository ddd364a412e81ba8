"""Published samples, and other programs' answers for them."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import bayesgeo as bg
from bayesgeo.cli import app


@pytest.mark.long(only=["galaxy"])
@pytest.mark.parametrize("name", ["galaxy", "enzyme", "acidity"])
def test_richardson_and_green_posteriors_match_nmix(shared, name):
    values = np.loadtxt(shared / f"data/ages/{name}.csv", skiprows=1)
    answers = json.loads((shared / "answers/ages.json").read_text())
    nmix = answers["richardson_green"]["nmix_fortran"][name]["p_k_from_1"]
    result = bg.ages.fit(
        values, 0, family="normal", priors="richardson-green", max_components=30, ess=20_000
    )
    found = bg.count_probabilities(result)["probability"].reindex(range(1, 31), fill_value=0)
    np.testing.assert_allclose(found, nmix, atol=0.015)


def run(shared, folder, file, *options):
    path = shared / "data/ages" / file
    done = CliRunner().invoke(
        app, ["ages", str(path), "--sigma", "1", "--out", str(folder), *options]
    )
    assert done.exit_code == 0, done.output
    return json.loads((folder / "summary.json").read_text())


@pytest.mark.long(only=["ludwig"])
@pytest.mark.parametrize(
    ("file", "options", "grains"),
    [
        ("mount_tom.csv", [], 50),
        ("ludwig_mixture.csv", [], 28),
        ("natal_group.csv", ["--sample", "SA12/06"], 156),
        ("detritalpy_example1.xlsx", ["--sample", "POR-2"], 97),
    ],
)
def test_real_samples_converge_with_defaults(shared, tmp_path, file, options, grains):
    summary = run(shared, tmp_path, file, *options)
    assert summary["converged"]
    assert summary["n_data"] == grains


@pytest.mark.long
def test_zero_width_components_give_ludwigs_peaks(shared, tmp_path):
    summary = run(shared, tmp_path, "ludwig_mixture.csv", "--family", "zero-width", "--ess", "4000")
    ages = [component["age"] for component in summary["components"]]
    # These are the likelihood's peaks. By quadrature the posterior medians are 0.02 and 0.01 older.
    assert ages == pytest.approx([260.06, 263.09], abs=0.03)


@pytest.mark.parametrize(
    ("file", "options", "samples", "grains"),
    [
        ("natal_group.csv", {"sigma": 1}, 8, 1290),
        ("detritalpy_example1.xlsx", {"sigma": 1}, 12, 1184),
        ("gonzalez_leon_sonora.csv", {}, 1, 38),
        ("dzmda_2sigma.xlsx", {"age_column": "2SJU227"}, 1, 338),
    ],
)
def test_every_grain_is_read(shared, file, options, samples, grains):
    found = bg.ages.read(shared / "data/ages" / file, **options)
    assert (len(found), sum(len(sample.age) for sample in found.values())) == (samples, grains)


@pytest.mark.parametrize(
    ("file", "cure"),
    [("book_cliffs_large_n.xlsx", "says 1 sigma"), ("namib_ages.csv", "--errors")],
)
def test_a_wrong_level_and_ages_with_no_errors_are_refused(shared, file, cure):
    with pytest.raises(bg.InputError, match=f"{file}.*{cure}"):
        bg.ages.read(shared / "data/ages" / file, sigma=2)
