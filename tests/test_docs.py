"""The manual's Python examples run as they are written."""

import re
from pathlib import Path

import numpy as np

DOCS = Path(__file__).parents[1] / "docs"


def test_the_examples_of_own_models_and_moves_run():
    x = np.linspace(0, 10, 12)
    names = {"x": x, "y": 10 * np.sign(x - 4) + np.random.default_rng(0).normal(0, 6, x.size)}
    for example in re.findall(
        r"```python\n(.*?)```", (DOCS / "models.md").read_text("utf-8"), re.S
    ):
        exec(example, names)
    assert names["result"].attrs["converged"]
    assert 0 < names["result"]["moves"]["acceptance"].sel(move="Shift") < 1
