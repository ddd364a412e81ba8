"""Reads wells: their units, and the data that belong to each."""

import re
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesgeo.basin.columns import FILL, KINDS, WANTED, frames_of, joined, key_of, kinds_in
from bayesgeo.basin.options import Reading
from bayesgeo.basin.units import units_of
from bayesgeo.basin.well import Well
from bayesgeo.tables.columns import refuse_codes, require_filled
from bayesgeo.tables.finding import read_tables
from bayesgeo.tables.table import InputError, listed
from bayesgeo.thermochron import reading as thermochron
from bayesgeo.thermochron.samples import Sample

SURFACE = 10.0  # °C
BEYOND = 0.01  # The share of its depth by which the last unit is stretched to reach the data.
RAW, CORRECTED = re.compile(r"b\.?h\.?t|bottom.?hole"), re.compile(r"(?<!un)(?<!not )corr|horner")


def _is_raw(label: Any) -> bool:
    return bool(RAW.search(key_of(label)) and not CORRECTED.search(key_of(label)))


def _data(rows: pd.DataFrame, kind: str, notes: list[str]) -> pd.DataFrame:
    if gaps := rows[kind].isna().sum():
        notes.append(f"{gaps:,} rows have no {kind}.")
    rows = rows.dropna(subset=kind)
    require_filled(rows, "depth", cure=FILL)
    refuse_codes(rows, kind)
    raw = np.array([kind == "temperature" and _is_raw(own) for own in rows["type"]], bool)
    error = rows[f"{kind}_error"].fillna(rows["any_error"])
    table = rows[["place", "depth"]].assign(value=rows[kind], error=error, raw=raw)
    if repeats := (twice := table.duplicated(["depth", "value"])).sum():
        notes.append(f"Left out: {repeats:,} exact repeats of a {kind} at one depth.")
    if kind == "temperature" and len(rows):
        notes.append(
            f"Of the temperatures, {raw[~twice].sum()} are taken as raw bottom-hole readings, "
            f"and {(~raw)[~twice].sum()} as true."
        )
    return table[~twice].astype({"depth": float, "value": float, "error": float})


def _surface(rows: pd.DataFrame, reading: Reading, notes: list[str]) -> np.ndarray:
    if len(rows) and reading.surface_temperature is not None:
        raise InputError("Give surface_temperature as a setting or as a table, not both.")
    if rows.empty:
        value = SURFACE if reading.surface_temperature is None else reading.surface_temperature
        notes.append(f"The surface is taken to have stayed at {value:g} °C.")
        return np.array([[0, value]])
    require_filled(rows, *KINDS["surface"], cure=FILL)
    if (twice := rows["age"].duplicated()).any():
        raise InputError(f"{rows['place'][twice].iloc[0]}: this age is given twice.")
    return rows.sort_values("age")[["age", "surface_temperature"]].to_numpy(float)


def _reaching(units: pd.DataFrame, depths: pd.Series, notes: list[str]) -> pd.DataFrame:
    """``depths`` are indexed by their places."""
    base, deepest = units["bottom"].iloc[-1], max(depths, default=0)
    if deepest > (1 + BEYOND) * base:
        raise InputError(
            f"{depths.idxmax()}: {deepest:g} m is below the last unit, which ends at {base:g} m."
        )
    if deepest > base:
        notes.append(
            f"The last unit is taken on from {base:g} to {deepest:g} m, to reach the data."
        )
    return units.assign(bottom=[*units["bottom"][:-1], max(base, deepest)])


def _samples(tracks: Sequence[Any], reading: Reading) -> list[Sample]:
    if not tracks:
        return []
    samples = thermochron.read(*tracks, columns=reading.track_columns, values=reading.track_values)
    if flat := [sample.name for sample in samples if sample.height_from != "depth"]:
        raise InputError(f"The samples {listed(flat)} need a depth.")
    return samples


def _identify(units: pd.DataFrame, data: list[pd.DataFrame], unnamed: str) -> dict[str, str]:
    """Turns every row's ``well`` into a key, and gives the name that goes with each key."""
    names = {key_of(name): name for name in reversed(units["well"].dropna().tolist())}
    if not names and pd.concat([frame["well"] for frame in data]).nunique() > 1:
        raise InputError(
            "The data are from several wells, so the units need a column of wells too."
        )
    for frame in (units, *data):
        if len(names) > 1:
            require_filled(frame, "well", cure="With several wells, every row needs one.")
        stated = frame["well"].notna() & bool(names)
        frame["well"] = frame["well"].map(key_of).where(stated, next(iter(names), ""))
    return names or {"": unnamed}


def _require_mentioned(reading: Reading, names: Mapping[str, str], units: pd.DataFrame) -> None:
    """Refuses settings for a well or a unit that is not there."""
    mentioned = [
        *reading.wells,
        *(well for erosion in reading.erosion for well in erosion.wells),
        *(correction.well for correction in reading.corrections if correction.well),
    ]
    if absent := [name for name in mentioned if key_of(name) not in names]:
        present = listed(sorted(names.values()))
        raise InputError(f"There is no well {absent[0]!r}. There are: {present}.")
    for correction in reading.corrections:
        within = units[units["well"] == key_of(correction.well)] if correction.well else units
        if key_of(correction.unit) not in set(within["unit"].map(key_of)):
            raise InputError(f"There is no unit {correction.unit!r} to correct.")


def read(
    *files: str | Path, tracks: Sequence[Any] = (), sheet: str | None = None, **options: Any
) -> list[Well]:
    """The wells in some tables. Of several, those that ``wells`` names, or else that have data.

    Args:
        tracks: Files of fission tracks or helium ages, as ``thermochron.read`` takes them, with a
            depth for each sample. ``track_columns`` and ``track_values`` go with them.
        options: ``erosion``, ``corrections``, ``surface_temperature`` and ``columns``, which the
            manual describes.
    """
    reading, notes = Reading.checked(options, "read"), list[str]()
    tables = [
        table
        for file in files
        for table in read_tables(
            Path(file), lambda own: bool(kinds_in(own, reading)), WANTED, sheet
        )
    ]
    frames, lithologies = frames_of(tables, reading, notes)
    if not frames["units"]:
        raise InputError("No table holds the units, with the columns top and bottom.")
    samples = _samples(tracks, reading)
    units = joined(frames, "units", "unit", "top_age", "bottom_age")
    ages = joined(frames, "ages", "unit", "top_age", "bottom_age")
    data = {
        kind: joined(frames, kind, "depth", kind, f"{kind}_error", "any_error", "type")
        for kind in ("reflectance", "temperature")
    }
    sampled = pd.DataFrame(
        {"place": [f"Sample {s.name!r}" for s in samples], "well": [s.profile for s in samples]}
    )
    surface = _surface(joined(frames, "surface"), reading, notes)

    names = _identify(units, [*data.values(), sampled], Path(files[0]).stem)
    measured = {key for frame in (*data.values(), sampled) for key in frame["well"]}
    if strays := sorted(measured - set(names)):
        notes.append(f"Left out: the data of {listed(strays)}, which have no units.")
    _require_mentioned(reading, names, units)
    chosen = dict.fromkeys(map(key_of, reading.wells)) or [
        key for key in sorted(names) if key in measured or len(names) == 1
    ]
    if not chosen:
        raise InputError("No well has both units and data. Check the spelling of their names.")

    def well(key: str) -> Well:
        own, name = [*notes], names[key]
        column = units_of(name, units[units["well"] == key], ages, lithologies, reading, own)
        reflectance, temperature = (
            _data(rows[rows["well"] == key], kind, own) for kind, rows in data.items()
        )
        dated = list(compress(samples, sampled["well"] == key))
        own += [note for sample in dated for note in sample.notes]
        depths = {f"Sample {s.name!r}": round(-1000 * (s.height or 0), 6) for s in dated}
        others = (table.set_index("place")["depth"] for table in (reflectance, temperature))
        column = _reaching(column, pd.concat([pd.Series(depths, dtype=float), *others]), own)
        erosion = [e for e in reading.erosion if not e.wells or key in map(key_of, e.wells)]
        told = tuple(dict.fromkeys(own))
        return Well(
            name, column, lithologies, surface, reflectance, temperature, dated, erosion, told
        )

    return [well(key) for key in chosen]
