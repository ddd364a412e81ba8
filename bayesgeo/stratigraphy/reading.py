"""Reads wells, logs, units, dates and thickness from tables and LAS files."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesgeo.stratigraphy.columns import KINDS, UNITS, Reading, column, factor, kinds
from bayesgeo.stratigraphy.observations import Observations
from bayesgeo.tables.files import opening
from bayesgeo.tables.finding import read_tables
from bayesgeo.tables.las import read_las
from bayesgeo.tables.nulls import find_nulls
from bayesgeo.tables.numbers import numbers, refuse_statistics
from bayesgeo.tables.table import InputError, Table, listed, text
from bayesgeo.tables.titles import error_level

WANTED = (
    "the columns of wells (well, x, top, base), logs (depth, and grain size or gamma), units "
    "(well, top age, base age, thickness), dates (well, depth, age) or thickness (x, thickness)"
)
FINEST, COARSEST = 0.05, 3e5  # µm


def _tables(path: Path, reading: Reading, sheet: str | None) -> list[Table]:
    def is_header(titles: list[str]) -> bool:
        return bool(kinds([column(title, reading.columns) for title in titles]))

    if path.suffix.lower() != ".las":
        return read_tables(path, is_header, WANTED, sheet)
    with opening(path):
        table = read_las(path)
    if not is_header(table.header):
        raise table.error(
            f"no curves of depth and gamma are among {listed(table.header)}. Name them, as in "
            'columns = { gamma = "GR2" }.'
        )
    return [table]


def _factor(table: Table, index: int, name: str, like: str, reading: Reading) -> float:
    stated = column(table.header[index], reading.columns).unit
    given: Any = reading.units
    unit = stated or given.get(name, "")
    if (found := factor(UNITS[like], unit)) is None:
        usual = {"grain_size": "µm", "gamma": "API"}.get(like, "ka" if "age" in like else "m")
        fault = f"the unit {unit!r} is not known" if unit else "no unit is stated"
        raise table.error(
            f"{fault}. Put one in the header, as in '{name} ({usual})', or give "
            f'units = {{ {name} = "{usual}" }}.',
            column=index,
        )
    if stated and name in given and str(factor(UNITS[like], given[name])) != str(found):
        raise table.error(f"units gives {given[name]!r} for it. Remove one.", column=index)
    return found


def _grain_size(
    table: Table, frame: pd.DataFrame, reading: Reading, notes: list[str]
) -> pd.DataFrame:
    """The rows of a log that have a value."""
    if "gamma" in frame:
        if not reading.gamma:
            raise table.error(
                "a gamma log needs a calibration to grain size. Give pairs of API and µm, as in "
                "gamma = [[30, 250], [120, 5]]."
            )
        api, sizes = np.transpose(reading.gamma)
        gamma = frame.pop("gamma").where(lambda values: values >= 0)
        frame["grain_size"] = np.exp(np.interp(gamma, api, np.log(sizes)))
        notes.append(f"Gamma stands for grain size, by the pairs {reading.gamma} of API and µm.")
    if len(wrong := frame.query("grain_size < @FINEST or grain_size > @COARSEST")):
        size = wrong["grain_size"].iloc[0]
        raise table.error(f"no grain is {size:g} µm. Check the value and the unit.", wrong.index[0])
    kept = frame.dropna(subset="grain_size")
    if kept.empty:
        raise table.error("the log has no values.")
    if gaps := len(frame) - len(kept):
        notes.append(
            f"{table.source}: {gaps:,} rows with no value, or negative gamma, are left out."
        )
    return kept


def _frame(table: Table, kind: str, reading: Reading, notes: list[str]) -> pd.DataFrame:
    """The columns of one kind of table, in metres, years and µm."""
    names = [column(title, reading.columns).name for title in table.header]
    wanted = [name for name in UNITS if name in KINDS[kind]]
    if kind == "logs" and "grain_size" not in names:
        wanted[-1] = "gamma"
    wanted += ["error"] * ("error" in names and kind not in ("wells", "logs"))
    named = ["well"] * ("well" in names and kind != "thickness")
    for name in wanted + named:
        if names.count(name) > 1:
            both = [title for title, own in zip(table.header, names, strict=True) if own == name]
            raise table.error(
                f'{listed(both)} are all {name}. Give columns = {{ {name} = "..." }}.'
            )
    refuse_statistics(table, table.rows)
    indices = [names.index(name) for name in wanted]
    notes += table.described(indices)
    values = numbers(table, table.rows, indices, gaps=True)
    frame = pd.DataFrame(index=[number for number, _ in table.rows])
    for name, index, own in zip(wanted, indices, values, strict=True):
        like = name if name != "error" else "age" if kind == "dates" else "thickness"
        own[np.isin(own, find_nulls(own, ())[0])] = np.nan
        if name not in ("grain_size", "gamma") and (gaps := np.isnan(own)).any():
            fault = "a number is missing, or a null code stands for it."
            raise table.error(fault, frame.index[gaps.argmax()], index)
        scale = _factor(table, index, name, like, reading)
        frame[name] = 1000 * 2.0 ** -own.clip(-99, 99) if np.isnan(scale) else scale * own
        if name == "error":
            frame[name] /= (sigma := error_level(table, index))
            notes.append(f"{table.header[index]!r} was taken as {sigma:g}σ.")
    if kind == "thickness" and ({"top_age", "base_age"} & {*names} or not frame["x"].is_unique):
        raise table.error(
            "a profile gives the whole section's thickness, once at each x. Units need the columns "
            "well, top age, base age and thickness."
        )
    if named:
        frame["well"] = [text(row[index := names.index("well")]) for _, row in table.rows]
        if (blank := frame["well"] == "").any():
            raise table.error("the well has no name.", blank.idxmax(), index)
    used = [table.header[names.index(name)] for name in named + wanted]
    notes.append(f"{table.source} gave {kind}, from the columns {listed(used)}.")
    return _grain_size(table, frame, reading, notes) if kind == "logs" else frame


def _key(name: str) -> str:
    return " ".join(name.casefold().split())


def _named(path: Path, table: Table, frame: pd.DataFrame, wells: dict[str, str]) -> pd.DataFrame:
    """With each well spelt as in the table of wells. A log may take its name from its file."""
    if "well" in frame:
        return frame.assign(well=[wells.get(_key(name), name) for name in frame["well"]])
    names = [name for name in (table.well, path.stem) if name]
    if len(found := {wells[_key(name)] for name in names if _key(name) in wells}) != 1:
        raise table.error(
            f"the log is named {listed(names)}, which must match one of the table of wells: "
            f"{listed(list(wells.values()))}. Rename the file, or add a column of wells."
        )
    return frame.assign(well=found.pop())


def _frames(
    paths: list[Path], reading: Reading, sheet: str | None, notes: list[str]
) -> Iterator[tuple[str, Path, Table, pd.DataFrame]]:
    for path in paths:
        for table in _tables(path, reading, sheet):
            for kind in kinds([column(title, reading.columns) for title in table.header]):
                yield kind, path, table, _frame(table, kind, reading, notes)


def read(*files: str | Path, sheet: str | None = None, **options: Any) -> Observations:
    """The observations in CSV, Excel and LAS files, each of which is known by its columns.

    Args:
        options: ``columns``, the titles of any that are not recognised; ``units``, of those whose
            titles have none; and ``gamma``, pairs of (API, µm) that calibrate a gamma log.
    """
    reading, notes, paths = Reading.checked(options, "read"), list[str](), [Path(f) for f in files]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A file is given twice, which would count its data twice.")
    found = list(_frames(paths, reading, sheet, notes))
    wells = {_key(n): n for kind, *_, frame in found if kind == "wells" for n in frame["well"]}
    tables = defaultdict(list)
    for kind, path, table, frame in found:
        tables[kind].append(frame if kind == "thickness" else _named(path, table, frame, wells))
    joined = {kind: pd.concat(frames, ignore_index=True) for kind, frames in tables.items()}
    return Observations(**joined, time_unit="yr", notes=tuple(dict.fromkeys(notes)))
