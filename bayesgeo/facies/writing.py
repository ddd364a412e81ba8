"""Writes realizations for other programs."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from bayesgeo.facies import gslib
from bayesgeo.facies.conditions import UNKNOWN
from bayesgeo.facies.summaries import grid_of, maps, realizations
from bayesgeo.posterior.storage import atomic, save_posterior
from bayesgeo.tables.table import InputError

VTK_TYPES = {"i": ("short", ">i2"), "f": ("float", ">f4")}


def _columns(result: xr.DataTree) -> dict[str, np.ndarray]:
    return {
        f"{name}_{number}": own.ravel()
        for name, draws in realizations(result).items()
        for number, own in enumerate(draws.to_numpy(), 1)
    }


def _vtk(result: xr.DataTree, path: Path, doubt: str) -> None:
    """The legacy format, whose binary numbers are big-endian."""
    grid, summary = grid_of(result), maps(result)
    arrays = {name: summary[name].to_numpy() for name in ("most_likely", "entropy")}
    arrays |= {
        f"probability_{own['code'].item()}": own.to_numpy() for own in summary["probability"]
    }
    vectors = {
        "DIMENSIONS": np.add(grid.sides[::-1], 1),
        "ORIGIN": grid.first - grid.cell / 2,
        "SPACING": grid.cell,
    }
    lines = ["# vtk DataFile Version 3.0", f"{doubt}Facies", "BINARY", "DATASET STRUCTURED_POINTS"]
    lines += [f"{name} {' '.join(map(str, own.tolist()))}" for name, own in vectors.items()]
    arrays |= _columns(result)
    lines += [f"CELL_DATA {grid.size}", f"FIELD cells {len(arrays)}", ""]
    with atomic(path) as partial, partial.open("wb") as file:
        file.write("\n".join(lines).encode())
        for name, values in arrays.items():
            kind, stored = VTK_TYPES[values.dtype.kind]
            file.write(f"{'_'.join(name.split())} 1 {grid.size} {kind}\n".encode())
            file.write(values.astype(stored).tobytes() + b"\n")


def write(result: xr.DataTree, path: str | Path) -> None:
    """By the suffix: ``.gslib`` or ``.sgems``, ``.csv``, ``.vtk`` for ParaView, or ``.nc``."""
    path, grid = Path(path), grid_of(result)
    doubt, suffix = "" if result.attrs["converged"] else "NOT CONVERGED: ", path.suffix.lower()
    if suffix == ".nc":
        save_posterior(result, path)
    elif suffix == ".vtk":
        _vtk(result, path, doubt)
    elif suffix in (".gslib", ".sgems", ".csv"):
        columns = _columns(result)
        if (masked := columns["facies_1"] == UNKNOWN).any():
            columns = {
                n: np.where(masked, np.int16(gslib.MISSING), own) for n, own in columns.items()
            }
        table = pd.DataFrame(columns)
        if suffix != ".csv":
            shape = grid.sides[::-1]
            title = f"{doubt}({'x'.join(map(str, shape))})" if doubt else " ".join(map(str, shape))
            return gslib.write(table, path, title)
        places = pd.MultiIndex.from_product(
            list(grid.coordinates.values()), names=list(grid.coordinates)
        )
        table = table.set_axis(places.reorder_levels(places.names[::-1]))[~masked]
        with atomic(path) as partial:
            table.rename(columns=lambda name: doubt + name).to_csv(partial, float_format="%.10g")
    else:
        raise InputError(f"{path} must end in .gslib, .sgems, .csv, .vtk or .nc.")


def write_points(table: pd.DataFrame, path: str | Path) -> None:
    """A table of numbers as GSLIB points."""
    gslib.write(table, path, "Points")
