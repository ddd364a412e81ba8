"""Writing results so that a reader never meets half a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import xarray as xr

FORMAT_VERSION = 1


def provenance() -> dict[str, int | str]:
    """The versions of the format and of the code, for a result's attributes."""
    versions = {f"{name}_version": version(name) for name in ("bayesgeo", "jax", "numpyro")}
    return {"format_version": FORMAT_VERSION, **versions}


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
