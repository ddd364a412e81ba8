"""The manual's Python examples run as they are written."""

import re
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest

mpl.use("agg")
DOCS = Path(__file__).parents[1] / "docs"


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


def test_the_examples_of_own_models_and_moves_run():
    names = run_examples("models.md", "samplers.md")
    assert names["check"], names["check"]
    assert names["shift_check"], names["shift_check"]


def test_the_examples_of_summaries_run():
    names = run_examples("models.md", "summaries.md", first=True)
    assert names["best"]["k"] == 2
    assert names["peak"]["k"] == np.bincount(np.ravel(names["result"].posterior["k"])).argmax()


def test_the_examples_of_model_choice_run():
    assert run_examples("evidence.md")["comparison"].table.index[0] == "line"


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


def test_the_examples_of_building_blocks_run():
    assert "flow_scale" in run_examples("parts.md")["result"].posterior
