import os
from pathlib import Path

import jax
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of published data and answers, which is kept beside the checkout."""
    if not SHARED.is_dir():
        reason = "needs the published data in ../shared"
        pytest.fail(reason) if os.environ.get("CI") == "true" else pytest.skip(reason)
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def own_compilation_cache(tmp_path_factory):
    """Keeps the command line's cache out of the user's folder."""
    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("cache")))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Notebooks are long. Of a long test's cases, those that ``only`` leaves out are slow."""
    for item in items:
        if item.path.suffix == ".ipynb":
            item.add_marker("long")
        mark = item.get_closest_marker("long")
        only = tuple(mark.kwargs.get("only", ())) if mark else ()
        if only and not item.callspec.id.startswith(only):
            item.add_marker("slow")
