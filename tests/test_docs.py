"""The manual's Python examples run as they are written."""

import re
import runpy
from operator import attrgetter
from pathlib import Path

import lasio
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

import bayesgeo as bg

mpl.use("agg")
ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def run_examples(*pages, first=False):
    """With ``first``, only the first example of the first page is run."""
    x = np.linspace(0, 10, 12)
    names = {"x": x, "y": 10 * np.sign(x - 4) + np.random.default_rng(0).normal(0, 6, x.size)}
    for page in pages:
        examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S)
        for example in examples[: 1 if first and page == pages[0] else None]:
            exec(example, names)
            assert names["result"].attrs["converged"]
    return names


@pytest.mark.long
def test_the_model_in_the_readme_runs():
    k = run_examples("../README.md")["result"].posterior["k"]
    # Integration over the prior gives one layer a probability of 0.0007, and k a mean of 4.0.
    assert (k == 1).mean() < 0.005
    assert k.mean() == pytest.approx(4, abs=0.25)


@pytest.mark.long
def test_the_examples_of_ages_and_change_points_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grains = pd.read_csv(ROOT / "models/detrital_ages/synthetic_ages.csv")
    grains.assign(Sample="POR-2").to_csv("grains.csv", index=False)
    assert run_examples("ages.md")["found"].k == 3
    depth, gamma, density = pd.read_csv(ROOT / "models/changepoints/synthetic_log.csv").T.to_numpy()
    log = lasio.LASFile()
    for curve in [("DEPT", depth, "m"), ("GR", gamma, "API"), ("RHOB", density, "g/cm3")]:
        log.append_curve(*curve)
    log.write("well.las")
    assert run_examples("changepoints.md")["result"].posterior["k"].min() > 1


@pytest.mark.parametrize("page", ["api.md", "study_files.md"])
def test_the_reference_is_that_of_the_source(page):
    written = runpy.run_path(DOCS / "make_reference.py")["PAGES"][page]()
    assert written == (DOCS / page).read_text("utf-8"), "Run python docs/make_reference.py."


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(DOCS.glob("*.md"))], ids=lambda p: p.name
)
def test_every_link_name_and_test_that_a_page_cites_exists(page):
    text = page.read_text("utf-8")
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / (target or page.name)
        assert path.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings]
    for name in re.findall(r"\bbg\.(\w+(?:\.\w+)?)", text):
        attrgetter(name)(bg)
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/test_*.py"))
    assert [n for n in re.findall(r"`(test_\w+)`", text) if f"def {n}(" not in tests] == []


@pytest.mark.slow
def test_the_examples_of_own_models_and_moves_run():
    names = run_examples("models.md", "samplers.md")
    assert names["check"], names["check"]
    assert names["shift_check"], names["shift_check"]


@pytest.mark.long
def test_the_examples_of_summaries_run():
    names = run_examples("models.md", "summaries.md", first=True)
    assert names["best"]["k"] == 2
    assert names["peak"]["k"] == np.bincount(np.ravel(names["result"].posterior["k"])).argmax()


@pytest.mark.slow
def test_the_examples_of_model_choice_run():
    assert run_examples("evidence.md")["comparison"].table.index[0] == "line"


@pytest.mark.slow
def test_the_examples_of_thermal_histories_run():
    cool, resistant = run_examples("thermal.md")["tracks"].age
    assert 25 < cool < resistant < 100


@pytest.mark.slow
def test_the_example_of_regions_runs():
    names = run_examples("partitions.md")
    assert list(names["partitions"].groups(names["result"])["region"]) == [1, 1, 2, 2]


@pytest.mark.slow
def test_the_examples_of_sections_run():
    names = run_examples("stratigraphy.md")
    table = names["stratigraphy"].history(names["result"])
    truth = 3 - table.index / 400
    assert ((table["low"] < truth) & (truth < table["high"])).mean() > 0.8
    assert np.abs(table["mean"] - truth).mean() < 0.5
    np.testing.assert_allclose(names["blanket"]["thickness"].sum() * 7000 / 31, 15 * 2000)


def test_the_examples_of_facies_run():
    names = run_examples("facies.md")
    assert names["limit"][0].round(4) == 0.0721
    assert 0.09 < names["pores"].mean() < 0.14
    stripes = names["stripes"]["posterior"]["facies"].to_numpy()
    assert np.abs(np.diff(stripes)).mean() < 0.3 * np.abs(np.diff(stripes, axis=-2)).mean()


@pytest.mark.slow
def test_the_example_of_boreholes_runs():
    low, high = np.quantile(run_examples("borehole.md")["rise"], [0.025, 0.975])
    assert 0 < low < 14 / 15 < high


def test_the_example_of_batches_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mean = run_examples("batches.md")["result"]["posterior"]["x"].mean()
    assert float(mean) == pytest.approx(4, abs=0.05)


@pytest.mark.slow
def test_the_examples_of_building_blocks_run():
    assert "flow_scale" in run_examples("parts.md")["result"].posterior
