"""The columns of a table of measurements, which every file is read into."""

from collections.abc import Mapping
from typing import get_args

import numpy as np
import pandas as pd

from bayesgeo.tables.columns import AGE, DEGREES, HEIGHT, Column, Schema, words
from bayesgeo.tables.table import InputError, Table
from bayesgeo.thermochron.options import HeliumModel, TrackModel

Value = float | str | bool

SIZE = {"um": 1, "micron": 1, "microns": 1, "mm": 1e3}
PPM = {"ppm": 1, "ugg": 1, "ppb": 1e-3}
ANGLE = dict.fromkeys(["degrees", "deg", "dd", "wgs84"], 1)
EAST = ANGLE | {"e": 1, "dege": 1, "w": -1, "degw": -1}
NORTH = ANGLE | {"n": 1, "degn": 1, "s": -1, "degs": -1}
# Feet are left to a map's reference system, which may be in them.
METRES = {"m": 1, "km": 1e3}
COORDINATES = ("longitude", "latitude", "x", "y")
# Chlorine in atoms per formula unit, for one per cent by weight.
CHLORINE = {"apfu": 1, "wt": 0.2978}
YES_OR_NO = ("yes", "no")


def _age(also: str = "") -> Column:
    return Column(0, 5000, AGE, also)


def _error(also: str = "") -> Column:
    return Column(1e-6, np.inf, AGE, also)


COLUMNS = {
    "sample": Column(choices=(), also="sample id|sample name"),
    "profile": Column(choices=(), also="well|borehole"),
    "mineral": Column(choices=("apatite", "zircon")),
    "elevation": Column(-2e4, 1e4, HEIGHT, "height|altitude"),
    "depth": Column(0, 2e4, HEIGHT),
    "offset": Column(-500, 500, DEGREES),
    "longitude": Column(-360, 360, EAST, "lon|long"),
    "latitude": Column(-90, 90, NORTH, "lat"),
    "x": Column(-1e9, 1e9, METRES, "easting"),
    "y": Column(-1e9, 1e9, METRES, "northing"),
    "ns": Column(0, 1e7),
    "ni": Column(0, 1e9),
    "area": Column(1e-8, 0.1, {"cm2": 1, "um2": 1e-8}),
    "uranium": Column(1e-12, also="pcorr"),
    "uranium_error": Column(also="sig pcorr"),
    "zeta": Column(1e-6),
    "zeta_error": Column(also="sig zeta"),
    "geometry": Column(0.5, 1),
    "rho_d": Column(1e3, 1e10, {"ncm2": 1, "cm2": 1}, "rhod"),
    "rho_d_error": Column(),
    "nd": Column(1),
    "ft_age": _age("aft age"),
    "ft_age_error": _error("ft age sigma|aft age error"),
    "ft_age_minus": Column(0, np.inf, AGE, "aft age stderr min"),
    "ft_age_plus": _error("aft age stderr plus"),
    "length": Column(0.1, 20, SIZE, "track length"),
    "angle": Column(0, 180, DEGREES, "track angle"),
    "mean_length": Column(3, 18, SIZE, "length mean|mtl"),
    "mean_length_error": Column(1e-3, 10, SIZE),
    "length_sd": Column(0.1, 10, SIZE, "length std"),
    "n_lengths": Column(1),
    "dpar": Column(0.3, 10, SIZE),
    "cl": Column(0, 2, CHLORINE),
    "oh": Column(0, 2, {"apfu": 1}),
    "rmr0": Column(0, 0.95),
    "kinetic_error": Column(0, 2),
    "initial_length": Column(14, 18, SIZE, "l0|lo"),
    "track_model": Column(choices=get_args(TrackModel)),
    "lengths": Column(choices=("measured", "projected", "project")),
    "californium": Column(choices=YES_OR_NO),
    "etchant": Column(5, 5.5),
    # Taking off the blank can leave a helium age under 0.
    "he_age": Column(-50, 5000, AGE),
    "he_error": _error("he age sigma|he age error"),
    "ahe_age": Column(-50, 5000, AGE, "ahe"),
    "ahe_error": _error("dahe"),
    "zhe_age": Column(-50, 5000, AGE, "zhe"),
    "zhe_error": _error("dzhe"),
    "ejection": Column(choices=("raw", "corrected")),
    "radius": Column(12, 1e4, SIZE, "halfwidth"),
    "u": Column(0, 1e5, PPM),
    "u238": Column(0, 1e5, PPM),
    "th": Column(0, 1e5, PPM, "th232"),
    "sm": Column(0, 1e5, PPM),
    "sm147": Column(0, 1e5, PPM),
    "crystallization_age": _age("crystallisation age"),
    "helium_model": Column(choices=get_args(HeliumModel)),
    "deposition_min": _age(),
    "deposition_max": _age(),
    "surface_min": Column(-60, 60, DEGREES),
    "surface_max": Column(-60, 60, DEGREES),
    "present_min": Column(-60, 400, DEGREES),
    "present_max": Column(-60, 400, DEGREES),
}
MEASURED = ["ns", "ft_age", "length", "mean_length", "he_age", "ahe_age", "zhe_age"]
EJECTION = {"raw": "raw", "uncorrected": "raw", "corrected": "corrected"}
SCHEMA = Schema(COLUMNS, "--column {}=NAME", EJECTION)
meaning, require_known = SCHEMA.meaning, SCHEMA.require_known


def rows_of(table: Table, mapping: Mapping[str, str], notes: list[str]) -> pd.DataFrame:
    """The table under the standard names and in the standard units."""
    frame = SCHEMA.frame(table, found := SCHEMA.positions(table, mapping), notes)
    if {"depth", "elevation"} <= set(frame) and frame["depth"].notna().any():
        outcrops = not frame["depth"].fillna(0).any()
        frame = frame.drop(columns=["depth"] * outcrops)
        notes += ["Where there is a depth, the elevation is not used."] * (not outcrops)
    titles = (table.header[found[n]] for n in ("he_age", "ahe_age", "zhe_age") if n in found)
    if len(stated := {EJECTION[w] for title in titles for w in words(title) if w in EJECTION}) > 1:
        raise table.error("it mixes raw and corrected helium ages. Put them in two files.")
    if stated and "ejection" not in frame:
        frame["ejection"] = stated.pop()
    return frame


def completed(frame: pd.DataFrame, values: Mapping[str, Value]) -> pd.DataFrame:
    """Every column, with ``values`` in its gaps, if all that it holds is possible."""
    frame = frame.reindex(columns=["place", "file", "title", "unsupported", *COLUMNS])
    # A missing age often comes with an error of 0.
    for age in ("he", "ahe", "zhe"):
        frame.loc[frame[f"{age}_age"].isna(), f"{age}_error"] = np.nan
    frame["dpar"] = frame["dpar"].mask(frame["dpar"] == 0)  # HeFTy's sign that none was measured.
    for name, column in COLUMNS.items():
        kind = object if column.choices is not None else float
        cells = frame[name].astype(kind)
        if name in values:
            value = YES_OR_NO[not values[name]] if isinstance(values[name], bool) else values[name]
            try:
                value = float(value) if kind is float else str(value)
            except ValueError as error:
                raise InputError(f"The value of {name} must be a number; got {value!r}.") from error
            cells = cells.where(cells.notna(), value)
        if column.choices:
            cells = cells.map(lambda cell: cell.casefold() if isinstance(cell, str) else cell)
        SCHEMA.require_possible(
            name, cells, frame["place"].where(frame[name].notna(), "The value given")
        )
        frame[name] = cells
    return frame
