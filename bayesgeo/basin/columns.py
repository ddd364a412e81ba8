"""The tables that describe wells, each of which is known by its columns."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayesgeo.basin.options import Reading
from bayesgeo.basin.well import LITHOLOGIES, Lithology
from bayesgeo.tables.columns import (
    AGE,
    DEGREES,
    DEPTH,
    Column,
    Schema,
    require_filled,
    words,
)
from bayesgeo.tables.table import InputError, Table, same

CURE = 'columns = {{ {} = "..." }}'
PERCENT = {"ro": 1}
COLUMNS = {
    "well": Column(choices=(), also="borehole|well name"),
    "unit": Column(choices=(), also="strat unit|formation"),
    "top": Column(0, 15_000, DEPTH, "depth top|top depth"),
    "bottom": Column(0, 15_000, DEPTH, "depth bottom|bottom depth|base|base depth|depth base"),
    "top_age": Column(0, 4600, AGE, "age top"),
    "bottom_age": Column(0, 4600, AGE, "age bottom|base age|age base"),
    "lithology": Column(choices=()),
    "porosity": Column(0, 0.9, also="surface porosity"),
    "decay": Column(0, 0.01, {"1m": 1, "1km": 1e-3}, "compressibility"),
    "conductivity": Column(0.1, 10, {"wmk": 1}, "thermal conductivity"),
    "density": Column(900, 5000, {"kgm3": 1, "gcm3": 1e3}),
    "heat_capacity": Column(300, 5000, {"jkgk": 1}),
    "heat_production": Column(0, 5e-5, {"wm3": 1, "uwm3": 1e-6}),
    "age": Column(0, 4600, AGE),
    "surface_temperature": Column(-60, 60, DEGREES),
    "depth": Column(0, 15_000, DEPTH, "tvd"),
    "reflectance": Column(0.1, 10, PERCENT, "vr|ro|vitrinite reflectance"),
    "reflectance_error": Column(0, 5, PERCENT, "vr unc|vr error|ro error"),
    "temperature": Column(-60, 400, DEGREES, "temp|bht"),
    "temperature_error": Column(0, 100, DEGREES, "temperature unc"),
    "any_error": Column(0, 100, DEGREES | PERCENT, "error"),
    "type": Column(choices=(), also="data type"),
}
KINDS = {
    "units": {"top", "bottom"},
    "ages": {"unit", "top_age", "bottom_age"},
    "lithologies": {"lithology", "porosity", "decay", "conductivity"},
    "surface": {"age", "surface_temperature"},
    "reflectance": {"depth", "reflectance"},
    "temperature": {"depth", "temperature"},
}
WANTED = (
    "the columns of units (top, bottom), their ages (unit, top age, bottom age), lithologies "
    "(lithology, porosity, decay, conductivity), the surface (age, surface temperature), or data "
    "(depth, with reflectance or temperature)"
)
FILL = "Fill it in, or delete the row."
Frames = Mapping[str, list[pd.DataFrame]]


def key_of(name: Any) -> str:
    return " ".join(str(name).casefold().replace("_", " ").split())


def kinds_in(titles: list[str], reading: Reading) -> list[str]:
    names = set(map(Schema(COLUMNS, CURE).meaning, titles))
    names |= {name for name, own in reading.columns.items() if any(same(own, t) for t in titles)}
    found = [kind for kind, needed in KINDS.items() if needed <= names]
    return [kind for kind in found if kind != "ages" or "units" not in found]


def _lithologies(frames: list[pd.DataFrame]) -> dict[str, Lithology]:
    given: dict[str, Lithology] = {}
    for frame in frames:
        require_filled(frame, *KINDS["lithologies"], cure=FILL)
        for _, row in frame.iterrows():
            if (name := key_of(row["lithology"])) in given:
                raise InputError(f"{row['place']}: {name!r} is given twice.")
            usual = LITHOLOGIES[name] if name == "water" else Lithology(0, 0, 0)
            given[name] = usual._replace(**row.reindex(Lithology._fields).dropna())
    return LITHOLOGIES | given


def frames_of(
    tables: list[Table], reading: Reading, notes: list[str]
) -> tuple[Frames, dict[str, Lithology]]:
    """Lithologies are read first, as they name the columns of the units' shares."""
    frames = defaultdict[str, list[pd.DataFrame]](list)
    kinds = [kinds_in(table.header, reading) for table in tables]
    schema = Schema(COLUMNS, CURE)
    schema.require_known(reading.columns, "columns")
    described = (t for t, own in zip(tables, kinds, strict=True) if "lithologies" in own)
    lithologies = _lithologies([schema.read(table, reading.columns, []) for table in described])
    shares = {
        f"share {n}": Column(0, 1, also=" ".join(words(n))) for n in lithologies if n != "water"
    }
    for table, own in zip(tables, kinds, strict=True):
        frame = Schema(shares | COLUMNS, CURE).read(table, reading.columns, notes)
        if "any_error" in frame and {"reflectance", "temperature"} <= {*own}:
            raise table.error("title its errors 'reflectance error' and 'temperature error'.")
        if "temperature" in own:
            title = table.header[schema.positions(table, reading.columns)["temperature"]]
            frame["type"] = frame["type"].fillna(title) if "type" in frame else title
        for kind in own:
            if any(
                frame.drop(columns="place").equals(other.drop(columns="place"))
                for other in frames[kind]
            ):
                raise table.error("it repeats another table. Give each once.")
            frames[kind].append(frame)
    return frames, lithologies


def joined(frames: Frames, kind: str, *columns: str) -> pd.DataFrame:
    whole = pd.concat(frames[kind] or [pd.DataFrame()], ignore_index=True)
    return whole.reindex(columns=list(dict.fromkeys([*whole, "place", "well", *columns])))
