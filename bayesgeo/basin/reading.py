"""Reads wells from tables, each of which is known by its columns."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesgeo.basin.options import Reading
from bayesgeo.basin.well import LITHOLOGIES, Lithology, Well
from bayesgeo.tables.columns import (
    AGE,
    DEGREES,
    DEPTH,
    Column,
    Schema,
    refuse_codes,
    require_filled,
    words,
)
from bayesgeo.tables.finding import read_tables
from bayesgeo.tables.table import InputError, Table, listed, same
from bayesgeo.thermochron import reading as thermochron
from bayesgeo.thermochron.samples import Sample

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
    "reflectance_error": Column(0, 5, PERCENT, "vr unc 1sigma|vr error|ro error"),
    "temperature": Column(-60, 400, DEGREES, "temp|bht"),
    "temperature_error": Column(0, 100, DEGREES, "temperature unc 1sigma"),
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
SURFACE = 10.0  # °C
ROUNDING = 0.011  # By which a unit's lithologies may miss a sum of 1.
BEYOND = 0.01  # The share of its depth by which the last unit is stretched to reach the data.
RAW, CORRECTED = re.compile(r"b\.?h\.?t|bottom.?hole"), re.compile(r"(?<!un)(?<!not )corr|horner")
FILL = "Fill it in, or delete the row."
Frames = Mapping[str, list[pd.DataFrame]]


def _key(name: Any) -> str:
    return " ".join(str(name).casefold().replace("_", " ").split())


def _is_raw(label: Any) -> bool:
    return bool(RAW.search(_key(label)) and not CORRECTED.search(_key(label)))


def _kinds(titles: list[str], reading: Reading) -> list[str]:
    names = set(map(Schema(COLUMNS, CURE).meaning, titles))
    names |= {name for name, own in reading.columns.items() if any(same(own, t) for t in titles)}
    found = [kind for kind, needed in KINDS.items() if needed <= names]
    return [kind for kind in found if kind != "ages" or "units" not in found]


def _lithologies(frames: list[pd.DataFrame]) -> dict[str, Lithology]:
    given: dict[str, Lithology] = {}
    for frame in frames:
        require_filled(frame, *KINDS["lithologies"], cure=FILL)
        for _, row in frame.iterrows():
            if (name := _key(row["lithology"])) in given:
                raise InputError(f"{row['place']}: {name!r} is given twice.")
            usual = LITHOLOGIES[name] if name == "water" else Lithology(0, 0, 0)
            given[name] = usual._replace(**row.reindex(Lithology._fields).dropna())
    return LITHOLOGIES | given


def _frames(
    tables: list[Table], reading: Reading, notes: list[str]
) -> tuple[Frames, dict[str, Lithology]]:
    """Lithologies are read first, as they name the columns of the units' shares."""
    frames, kinds = (
        defaultdict[str, list[pd.DataFrame]](list),
        [_kinds(table.header, reading) for table in tables],
    )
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


def _joined(frames: Frames, kind: str, *columns: str) -> pd.DataFrame:
    whole = pd.concat(frames[kind] or [pd.DataFrame()], ignore_index=True)
    return whole.reindex(columns=list(dict.fromkeys([*whole, "place", "well", *columns])))


def _shares(row: pd.Series, lithologies: Collection[str]) -> dict[str, float]:
    own = f"{row['described']}: unit {row['unit']!r}"
    rocks = [name for name in lithologies if name != "water"]
    known = f"The lithologies are {listed(rocks, 30)}; add a table of others."
    shares = {n: share for n in lithologies if (share := row.get(f"share {n}", 0)) > 0}
    if pd.notna(name := row.get("lithology")) and not shares:
        if _key(name) not in rocks:
            raise InputError(f"{own} is of the unknown lithology {name!r}. {known}")
        return {_key(name): 1.0}
    if abs((total := sum(shares.values())) - 1) > ROUNDING:
        raise InputError(f"{own} has known lithologies that add up to {total:.3g}, not 1. {known}")
    return {name: share / total for name, share in shares.items()}


def _units(
    name: str,
    rows: pd.DataFrame,
    ages: pd.DataFrame,
    lithologies: Collection[str],
    reading: Reading,
    notes: list[str],
) -> pd.DataFrame:
    """One well's, with what the table of ages and the corrections say of them."""
    rows = rows.assign(unit=rows["unit"].fillna(rows["top"].map("at {:g} m".format)))
    ages = ages[ages["well"].isna() | (ages["well"].map(_key) == _key(name))]
    keys, ages = rows["unit"].map(_key), ages.set_index(ages["unit"].map(_key))
    if len(twice := ages[ages.index.duplicated() & ages.index.isin(keys)]):
        raise InputError(
            f"{twice['place'].iloc[0]}: unit {twice['unit'].iloc[0]!r} is given twice."
        )
    about = ages[~ages.index.duplicated()].reindex(keys).set_axis(rows.index).drop(columns="well")
    # A unit's own rock takes the place of the general one, and is not mixed with it.
    rock = r"^(lithology$|share )"
    general = rows.filter(regex=rock).isna().all(axis=1) & about["place"].notna()
    described = [
        a if g else b for g, a, b in zip(general, about["place"], rows["place"], strict=True)
    ]
    about.loc[~general, about.filter(regex=rock).columns] = np.nan
    rows = rows.combine_first(about.drop(columns="place")).assign(described=described)
    for correction in (c for c in reading.corrections if c.well is None or same(c.well, name)):
        for column, value in correction.model_dump(
            exclude={"unit", "well"}, exclude_none=True
        ).items():
            for index in rows.index[keys == _key(correction.unit)]:
                notes.append(
                    f"Corrected: the {column} of {correction.unit} is {value:g}, "
                    f"not {rows[column][index]:g}."
                )
                rows.loc[index, column] = value
    require_filled(
        rows,
        "top",
        "bottom",
        "top_age",
        "bottom_age",
        cure="Give it here, or in a table of the units' ages.",
    )
    rows = rows.assign(shares=[_shares(row, lithologies) for _, row in rows.iterrows()])
    # Bottoms order the units, as a wrong top would hide among them.
    return rows.sort_values(["bottom", "top"])[
        ["place", "unit", "top", "bottom", "top_age", "bottom_age", "shares"]
    ]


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
        t
        for f in files
        for t in read_tables(Path(f), lambda own: bool(_kinds(own, reading)), WANTED, sheet)
    ]
    frames, lithologies = _frames(tables, reading, notes)
    if not frames["units"]:
        raise InputError("No table holds the units, with the columns top and bottom.")
    samples: list[Sample] = []
    if tracks:
        samples = thermochron.read(
            *tracks, columns=reading.track_columns, values=reading.track_values
        )
    if flat := [sample.name for sample in samples if sample.height_from != "depth"]:
        raise InputError(f"The samples {listed(flat)} need a depth.")
    units, ages = (
        _joined(frames, kind, "unit", "top_age", "bottom_age") for kind in ("units", "ages")
    )
    data = {
        k: _joined(frames, k, "depth", k, f"{k}_error", "any_error", "type")
        for k in ("reflectance", "temperature")
    }
    sampled = pd.DataFrame(
        {"place": [f"Sample {s.name!r}" for s in samples], "well": [s.profile for s in samples]}
    )
    surface = _surface(_joined(frames, "surface"), reading, notes)

    named = [units, *data.values(), sampled]
    names = {_key(name): name for name in reversed(units["well"].dropna().tolist())} or {
        "": Path(files[0]).stem
    }
    for frame in named:
        if len(names) > 1:
            require_filled(frame, "well", cure="With several wells, every row needs one.")
        frame["well"] = (
            frame["well"]
            .map(_key)
            .where(frame["well"].notna() & ("" not in names), next(iter(names)))
        )
    if (
        "" in names
        and pd.concat(
            [pd.Series([s.profile for s in samples]), *(_joined(frames, k)["well"] for k in data)]
        ).nunique()
        > 1
    ):
        raise InputError(
            "The data are from several wells, so the units need a column of wells too."
        )
    measured = {key for frame in named[1:] for key in frame["well"]}
    if strays := sorted(measured - set(names)):
        notes.append(f"Left out: the data of {listed(strays)}, which have no units.")
    mentioned = [
        *reading.wells,
        *(w for e in reading.erosion for w in e.wells),
        *(c.well for c in reading.corrections if c.well),
    ]
    if absent := [name for name in mentioned if _key(name) not in names]:
        raise InputError(
            f"There is no well {absent[0]!r}. There are: {listed(sorted(names.values()))}."
        )
    for correction in reading.corrections:
        within = units[units["well"] == _key(correction.well)] if correction.well else units
        if _key(correction.unit) not in set(within["unit"].map(_key)):
            raise InputError(f"There is no unit {correction.unit!r} to correct.")
    chosen = dict.fromkeys(map(_key, reading.wells)) or [
        k for k in sorted(names) if k in measured or len(names) == 1
    ]
    if not chosen:
        raise InputError("No well has both units and data. Check the spelling of their names.")

    def well(key: str) -> Well:
        own, name = [*notes], names[key]
        column = _units(name, units[units["well"] == key], ages, lithologies, reading, own)
        tables = [_data(rows[rows["well"] == key], kind, own) for kind, rows in data.items()]
        dated = [s for s, mine in zip(samples, sampled["well"] == key, strict=True) if mine]
        own += [note for sample in dated for note in sample.notes]
        depths = {f"Sample {s.name!r}": round(-1000 * (s.height or 0), 6) for s in dated}
        column = _reaching(
            column,
            pd.concat(
                [pd.Series(depths, dtype=float), *(t.set_index("place")["depth"] for t in tables)]
            ),
            own,
        )
        erosion = [e for e in reading.erosion if not e.wells or key in map(_key, e.wells)]
        return Well(
            name,
            column,
            lithologies,
            surface,
            tables[0],
            tables[1],
            dated,
            erosion,
            tuple(dict.fromkeys(own)),
        )

    return [well(key) for key in chosen]
