"""Writing results so that a reader never meets half a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

FORMAT_VERSION = 1


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the place of ``path`` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save_posterior(result: xr.DataTree, path: Path) -> None:
    """Write a result as NetCDF, which ``arviz.from_netcdf`` opens."""
    with atomic(path) as partial:
        result.to_netcdf(partial, engine="h5netcdf")
