"""Reads points, grids and variograms from GSLIB files and from tables."""

import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesgeo.facies import gslib
from bayesgeo.facies.grid import Grid
from bayesgeo.facies.variogram import Variogram
from bayesgeo.tables.files import WORKBOOKS, decoded, opening
from bayesgeo.tables.finding import read_table
from bayesgeo.tables.numbers import numbers
from bayesgeo.tables.table import InputError, listed, same

UNIT = r"( ?[(\[].*[)\]]|[ _](in )?(k?m|ft|met(er|re)s?))?"
TITLES = {
    "x": rf"(x[ _-]?(loc(ation)?|coord(inate)?)?|east(ing)?){UNIT}",
    "y": rf"(y[ _-]?(loc(ation)?|coord(inate)?)?|north(ing)?){UNIT}",
    "z": rf"(z[ _-]?(loc(ation)?|coord(inate)?)?|elev(ation)?){UNIT}",
    "mask": r"mask|active",
    "facies": r"(litho)?facies([ _]code)?|code|lithology|rock([ _]?type)?|category",
}
CODE = re.compile(r"(?:p|prob(?:ability)?|proportion|facies)?[ _(]*(\d+)\)?")
SHAPES = {1: "spherical", 2: "exponential", 3: "gaussian"}
Columns = Mapping[Any, str]
Wanted = Callable[[list[Any]], list[Any]]


def _meaning(title: str, columns: Columns) -> Any:
    """An axis, ``facies``, the code whose probability it holds, or else the title itself."""
    if named := [name for name, given in columns.items() if same(given, title)]:
        return named[0]
    plain = " ".join(title.casefold().split())
    if code := CODE.fullmatch(plain):
        return int(code[1])
    known = (
        name for name, own in TITLES.items() if name not in columns and re.fullmatch(own, plain)
    )
    return next(known, f"'{title}'")


def _axes(names: list[Any]) -> list[Any]:
    return [name for name in "xyz" if name in names]


def _read(
    path: Path, columns: Columns, values: Wanted, what: str | None, axes: str
) -> tuple[pd.DataFrame, tuple[int, ...] | None]:
    """The coordinates and the ``values`` that are wanted, with NaN for those that are missing."""

    def chosen(titles: list[str]) -> list[int]:
        names = [_meaning(title, columns) for title in titles]
        others = [name for name in names if name not in _axes(names) and name != "''"]
        wanted = values(others)
        if values is _codes and not _axes(names) and wanted and wanted != others:
            raise InputError(
                f"{path}: if any of {listed(titles)} are coordinates, name them x, y, z."
            )
        if not wanted and (what or others):
            cure = (
                f"Which holds {what or 'the mask'}? Rename it, or name it in the study's columns."
            )
            raise InputError(f"{path} has the columns {listed(titles)}. {cure}")
        wanted = [*_axes(names), *wanted]
        if twice := [
            t for t, n in zip(titles, names, strict=True) if n in wanted and names.count(n) > 1
        ]:
            raise InputError(
                f"{path}: the columns {listed(twice)} mean the same. Keep one of each."
            )
        return [names.index(name) for name in wanted]

    def is_header(titles: list[str]) -> bool:
        return set(axes) <= {_meaning(title, columns) for title in titles}

    contents = None if path.suffix.lower() in {".csv", *WORKBOOKS} else gslib.read(path)
    if contents:
        frame = contents.table.iloc[:, chosen(list(contents.table))]
    else:
        table = read_table(path, is_header, f"the columns {listed(list(axes))}")
        indices = chosen(table.header)
        found = numbers(table, table.rows, indices, gaps=True)
        frame = pd.DataFrame(found.T, columns=[table.header[index] for index in indices])
    frame = frame.rename(columns=lambda title: _meaning(title, columns))
    frame = frame.dropna(how="all") if _axes(list(frame)) else frame
    for name in frame:
        if name not in _axes(list(frame)):
            frame[name] = frame[name].mask(gslib.is_missing(frame[name].to_numpy()))
        elif (gaps := frame[name].isna()).any():
            raise InputError(f"{path}: datum {gaps.argmax() + 1:,} has no {name}.")
    return frame, contents.shape if contents else None


def _one(name: str) -> Wanted:
    return lambda names: [name] if name in names else names * (len(names) == 1)


def _codes(names: list[Any]) -> list[Any]:
    return [name for name in names if isinstance(name, int)]


def read_hard(path: str | Path, columns: Columns | None = None) -> pd.DataFrame:
    """The ``x``, ``y``, any ``z`` and ``facies`` of points. ``attrs["skipped"]`` had no facies."""
    frame, _ = _read(Path(path), columns or {}, _one("facies"), "the facies", "xy")
    frame = frame.set_axis([*frame.columns[:-1], "facies"], axis=1)
    kept = frame.dropna().reset_index(drop=True)
    if kept.empty:
        raise InputError(f"{path} has no row with a facies.")
    kept.attrs["skipped"] = len(frame) - len(kept)
    return kept.astype({"facies": int}) if (kept["facies"] % 1 == 0).all() else kept


def read_soft(path: str | Path, columns: Columns | None = None) -> pd.DataFrame:
    """Points with a probability for each code, in columns titled as ``1``, ``p1`` or ``P(1)``."""
    return _read(Path(path), columns or {}, _codes, "probabilities, titled as p0, p1", "xy")[0]


def read_vertical(
    path: str | Path, grid: Grid, columns: Columns | None = None
) -> dict[int, np.ndarray]:
    """Proportions by ``z``, titled as in ``read_soft``, and joined by straight lines."""
    frame, _ = _read(Path(path), columns or {}, _codes, "proportions, titled as p0, p1", "z")
    if "z" not in frame or not frame["z"].is_unique or "z" not in grid.coordinates:
        raise InputError(
            f"{path}: a vertical curve needs one row for each z, and a grid with layers."
        )
    frame, z, half = frame.sort_values("z"), grid.coordinates["z"], grid.cell[2] * 0.501
    if frame["z"].min() > z[0] + half or frame["z"].max() < z[-1] - half:
        raise InputError(f"{path}: z must span the layers, from {z[0]:g} to {z[-1]:g}.")
    return {code: np.interp(z, frame["z"], frame[code]) for code in _codes(list(frame))}


def _own_grid(points: pd.DataFrame, path: Path) -> Grid:
    levels = [np.unique(points[name]) for name in points]
    spacing = [np.diff(own).min() if len(own) > 1 else 1.0 for own in levels]
    steps = [(own - own[0]) / side for own, side in zip(levels, spacing, strict=True)]
    if np.abs((every := np.concatenate(steps)) - every.round()).max() > 0.25:
        raise InputError(f"{path}: the points do not lie on a regular grid.")
    settings = {"spacing": spacing, "origin": [own[0] for own in levels]}
    return Grid.checked(settings | {"shape": [round(own[-1]) + 1 for own in steps]}, str(path))


def _gridded(
    path: Path, grid: Grid | None, columns: Columns, wanted: Wanted, what: str | None
) -> dict[Any, np.ndarray]:
    frame, shape = _read(path, columns, wanted, what, "xy")
    axes = _axes(list(frame))
    values = (
        frame.drop(columns=axes) if len(frame.columns) > len(axes) else frame[[]].assign(mask=1)
    )
    if grid and axes:
        if axes[:2] != ["x", "y"]:
            raise InputError(f"{path} needs both x and y, or neither.")
        axes = [name for name in axes if name != "z" or frame["z"].nunique() > 1]
        for name, side in zip(axes, grid.cell, strict=False):
            if len(steps := np.diff(np.unique(frame[name]))) and steps.min() > 1.5 * side:
                raise InputError(f"{path} is coarser than the grid along {name}. Resample it.")
        if len(axes) > len(grid.shape):
            raise InputError(f"{path} has several z, so give the grid a third axis.")
    if len(axes) >= 2:
        grid = grid or _own_grid(frame[axes], path)
        if len(axes) < len(grid.shape):  # A map, which serves every layer.
            grid = Grid(shape=grid.shape[:2], spacing=(*grid.cell[:2],), origin=(*grid.first[:2],))
        cells = grid.index(frame[axes[: len(grid.shape)]].to_numpy(), f"points in {path}")
        if len(np.unique(cells)) < len(cells):
            raise InputError(f"{path}: several rows lie in one cell.")
        values, shape = values.set_axis(cells).reindex(range(grid.size)), grid.shape
    elif shape is None and grid:
        shape = grid.shape if len(values) == grid.size else grid.shape[:2]
    if shape is None:
        raise InputError(f"{path}: put the numbers of cells in the first line, as in 250 250 1.")
    if np.prod(shape) != len(values):
        raise InputError(
            f"{path} has {len(values):,} rows, but {shape} cells need {np.prod(shape):,}."
        )
    sides = shape[1::-1] if shape[2:] == (1,) else shape[::-1]
    return {name: values[name].to_numpy().reshape(sides) for name in values}


def read_grid(
    path: str | Path,
    grid: Grid | None = None,
    column: str | None = None,
    columns: Columns | None = None,
) -> np.ndarray:
    """One variable, with x last and NaN where it is missing.

    The file has a row for each cell in GSLIB's order, or rows with coordinates. ``grid`` is needed
    if the first line does not give the shape. ``column`` titles the variable, and ``columns``
    the axes.
    """
    named = {**(columns or {}), **({"value": column} if column else {})}
    wanted = (lambda names: ["value"] * ("value" in names)) if column else _one("value")
    [values] = _gridded(Path(path), grid, named, wanted, "the values").values()
    return values


def read_mask(path: str | Path, grid: Grid, columns: Columns | None = None) -> np.ndarray:
    """A grid of 1 and 0, or the coordinates of just the cells that are wanted."""
    [values] = _gridded(Path(path), grid, columns or {}, _one("mask"), None).values()
    return np.nan_to_num(values)


def read_trend(
    path: str | Path, grid: Grid, columns: Columns | None = None
) -> dict[int, np.ndarray]:
    """A grid with a proportion for each code, titled as in ``read_soft``."""
    return _gridded(Path(path), grid, columns or {}, _codes, "proportions, titled as p0, p1")


def read_variogram(path: str | Path) -> tuple[Variogram, dict[int, float] | None]:
    """A model and any proportions: from TOML, or from the lines of a GSLIB parameter file."""
    path = Path(path)
    with opening(path):
        content = decoded(path)
    try:
        settings = (
            tomllib.loads(content) if path.suffix.lower() == ".toml" else _parameters(content)
        )
        given = settings.pop("proportions", None)
        shares = given and {int(code): float(share) for code, share in dict(given).items()}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a variogram: {error}.") from error
    return Variogram.checked(settings, str(path)), shares


def _parameters(content: str) -> dict[str, Any]:
    starts = (re.match(rf"([\s,]*{gslib.NUMBER})*", line) for line in content.splitlines())
    rows = [
        [float(n) for n in re.findall(gslib.NUMBER, own[0])] for own in starts if own and own[0]
    ]
    if not rows or [len(row) for row in rows] != [2, *[5, 3] * min(int(rows[0][0]), len(rows))]:
        raise ValueError("give 'nst nugget', then 'it cc ang1 ang2 ang3' and three ranges for each")
    if any(row[0] not in SHAPES for row in rows[1::2]):
        raise ValueError("an indicator's structures are of type 1, 2 or 3")
    for ranges in rows[2::2]:  # In two dimensions, the third range is often left at 0.
        ranges[2] = ranges[2] or ranges[1]
    structures = [
        {"shape": SHAPES[int(kind)], "contribution": share, "angles": angles, "ranges": ranges}
        for (kind, share, *angles), ranges in zip(rows[1::2], rows[2::2], strict=True)
    ]
    return {"nugget": rows[0][1], "structures": structures}
