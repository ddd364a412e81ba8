"""Synthetic problems whose evidence is known, which the tests use too."""

import runpy
from pathlib import Path
from types import SimpleNamespace

known = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[1] / "tests/evidence_models.py"))
)
