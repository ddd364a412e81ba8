"""The manual's Python examples run as they are written."""

import re
from pathlib import Path

import numpy as np

DOCS = Path(__file__).parents[1] / "docs"


def run_examples(*pages):
    x = np.linspace(0, 10, 12)
    names = {"x": x, "y": 10 * np.sign(x - 4) + np.random.default_rng(0).normal(0, 6, x.size)}
    for page in pages:
        for example in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S):
            exec(example, names)
            assert names["result"].attrs["converged"]
    return names


def test_the_examples_of_own_models_and_moves_run():
    names = run_examples("models.md", "samplers.md")
    assert names["check"], names["check"]
    assert names["shift_check"], names["shift_check"]


def test_the_examples_of_building_blocks_run():
    assert "flow_scale" in run_examples("parts.md")["result"].posterior
