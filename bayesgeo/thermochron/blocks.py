"""Reads the counts of HeFTy and IsoplotR: constants under their headings, then the grains."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesgeo.tables.finding import HEADER_WITHIN, under_header
from bayesgeo.tables.numbers import numbers
from bayesgeo.tables.table import InputError, Reading, Table, text
from bayesgeo.thermochron.columns import meaning, rows_of

SPOT = re.compile(r"(?i)u\d+")


def _first(reading: Reading, name: str) -> int | None:
    starts = [
        meaning(text(row[0])) if len(row) > 1 else None for _, row in reading[0][:HEADER_WITHIN]
    ]
    return starts.index(name) if name in starts else None


def has_blocks(reading: Reading) -> bool:
    zeta, grains = _first(reading, "zeta"), _first(reading, "ns")
    return zeta is not None and grains is not None and zeta < grains


def _constants(source: str, reading: Reading) -> dict[str, float]:
    """Each pair of rows from zeta to the grains. IsoplotR heads every error ``err``."""
    (rows, separator), found = reading, dict[str, float]()
    block = rows[_first(reading, "zeta") : _first(reading, "ns")]
    for index in range(0, len(block), 2):
        table = under_header(source, block[index : index + 2], separator)
        names = [title for title in table.header if title]
        if names[0].casefold() != "spotsize":
            names = [f"{names[0]} error" if n.casefold() == "err" else n for n in names]
            names = [re.sub(r"(?i)rhod", "rho_d", name) for name in names]
            table = replace(table, header=names + table.header[len(names) :])
            if unknown := [name for name in names if not meaning(name)]:
                raise table.error(f"{unknown[0]!r} is no heading of HeFTy's or IsoplotR's.")
            found |= rows_of(table, {}, []).drop(columns="place").iloc[0].to_dict()
    return found


def _spots(table: Table, constants: dict[str, float], notes: list[str]) -> pd.DataFrame:
    """IsoplotR's grains, with areas in µm², zeta in Myr µm², and uranium from several spots."""
    columns = [index for index, title in enumerate(table.header) if SPOT.fullmatch(title)]
    if columns[-1] + 1 == len(table.header):
        raise table.error("each column of uranium needs its errors in the next.")
    counts, area = numbers(table, table.rows, [0, 1])
    uranium, errors = (
        numbers(table, table.rows, [index + shift for index in columns], gaps=True)
        for shift in (0, 1)
    )
    if (
        wrong := ~(np.nan_to_num(uranium, nan=1) > 0).all(0) | np.isnan(uranium[0] + errors[0])
    ).any():
        raise table.error("give uranium above 0, with its error.", table.rows[wrong.argmax()][0])
    spots, mean = np.isfinite(uranium).sum(0), np.nanmean(uranium, 0)
    zoning = np.nansum((uranium / mean - 1) ** 2) / max((spots - 1).sum(), 1)
    variance = np.maximum(zoning * mean**2, np.nanmean(errors**2, 0)) / spots
    notes.append("Uranium is each grain's mean, with an error from the scatter among its spots.")
    constants |= {name: value / 100 for name, value in constants.items()}
    places = [f"{table.source}, row {number}" for number, _ in table.rows]
    grains = {"ns": counts, "area": 1e-8 * area, "uranium": mean, "uranium_error": variance**0.5}
    return pd.DataFrame({"place": places, **grains})


def read(
    source: str, reading: Reading, mapping: Mapping[str, str], notes: list[str]
) -> pd.DataFrame:
    (rows, separator), constants = reading, _constants(source, reading)
    table = under_header(source, rows[_first(reading, "ns") :], separator)
    if any(map(SPOT.fullmatch, table.header)):
        return _spots(table, constants, notes).assign(**constants)
    frame = rows_of(table, mapping, notes).assign(**constants)
    above = [text(row[0]) for _, row in rows[: _first(reading, "zeta")]]
    methods = [line.casefold() for line in above if line.casefold().startswith("zeta:")]
    if not methods:
        return frame
    if not re.search("traditional|laicpms ratio", methods[0]):
        raise InputError(
            f"{source}: only 'Zeta: Traditional' and 'Zeta: LAICPMS ratio' are known. Save the "
            "counts as a table, with the columns zeta and geometry."
        )
    # HeFTy's files for zircon differ only in having no kinetics.
    if not {"dpar", "cl", "oh", "rmr0"} & set(frame):
        frame["unsupported"] = "counts with no kinetics, which HeFTy takes for zircon"
    return frame
