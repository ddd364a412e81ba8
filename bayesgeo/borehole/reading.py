"""Reads temperature logs from NOAA's files and from plain tables."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from bayesgeo.borehole.options import MOST_LOGS, RECENT, Reading
from bayesgeo.tables.columns import DEGREES, DEPTH, Column, Schema, refuse_codes, require_filled
from bayesgeo.tables.files import WORKBOOKS, decoded
from bayesgeo.tables.numeric import read_numeric_table
from bayesgeo.tables.table import InputError, listed

SCHEMA = Schema(
    {
        "depth": Column(0, 15_000, DEPTH, "dept|z"),
        "temperature": Column(-80, 400, DEGREES, "temp|t|temp meas"),
        "conductivity": Column(0.1, 10, {"wmk": 1}, "thermal conductivity"),
        "logged": Column(1800, 2200, also="year"),
        "name": Column(choices=(), also="borehole|well|site|log"),
    },
    'columns = {{ {} = "..." }}',
)
NUMBER = r"(-?\d+(?:[.,]\d*)?)"
HEADING = {
    "logged": rf"Date of (?:logging|measurement) \(year\):[ \t]*{NUMBER}",
    "conductivity": rf"conductivity \(W/m/K\):[ \t]*{NUMBER}",
}
TREND = re.compile(rf"(?m)^#\s*(?:1[6-9]|20)th\s+{NUMBER}")
FEWEST = 5


@dataclass(frozen=True, eq=False)
class Log:
    """Temperatures in °C at depths in metres.

    Attributes:
        logged: The year, with its fraction.
        conductivity: In W/(m K): one number, or one for the rock down to each depth.
        trends: Any that were published, in K for each century from the 16th to the 20th.
    """

    name: str
    depth: Float[np.ndarray, " depth"] = field(repr=False)
    temperature: Float[np.ndarray, " depth"] = field(repr=False)
    logged: float
    conductivity: Any = None
    trends: tuple[float, ...] = ()
    notes: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if np.shape(self.depth) != np.shape(self.temperature) or np.size(self.depth) < FEWEST:
            raise InputError(f"Log {self.name!r} needs a temperature at {FEWEST} or more depths.")
        if (
            not np.isfinite(np.append(self.depth, self.temperature)).all()
            or (np.diff(self.depth) <= 0).any()
        ):
            raise InputError(f"Log {self.name!r} needs finite numbers, at depths that increase.")

    @property
    def published_warming(self) -> float | None:
        """From 1500 to the middle of the ``RECENT`` years before logging, by the ``trends``."""
        centuries = np.clip((self.logged - RECENT / 2 - np.arange(1500, 2000, 100)) / 100, 0, 1)
        return float(centuries @ self.trends) if self.trends else None


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _log(name: str, rows: pd.DataFrame, stated: dict[str, Any], reading: Reading) -> Log:
    given = {key: getattr(reading, key) for key in HEADING}
    for key in (key for key in HEADING if key in rows):
        require_filled(rows, key, cure="Fill it in.")
        stated = stated | {key: rows[key]}
    found: dict[str, Any] = {
        key: stated.get(key) if value is None else value for key, value in given.items()
    }
    if found["logged"] is None or len(years := np.unique(found["logged"])) > 1:
        raise InputError(
            f"{name!r} needs one year of logging. Give --logged, or a column named logged."
        )
    if (twice := rows["depth"].duplicated()).any():
        raise InputError(
            f"{rows['place'][twice].iloc[0]}: this depth is given twice. If the file holds several "
            "logs, tell them apart in a column named borehole."
        )
    notes = [
        f"{name}: the settings take the place of the file's {key}."
        for key in HEADING
        if given[key] and key in stated
    ]
    kept = rows[rows["depth"] >= reading.shallowest].sort_values("depth")
    if dropped := len(rows) - len(kept):
        notes.append(
            f"{name}: {dropped:,} rows above {reading.shallowest:g} m feel the seasons, "
            "and are left out."
        )
    conductivity = found["conductivity"]
    conductivity = conductivity[kept.index].to_numpy() if np.ndim(conductivity) else conductivity
    arrays = (kept[key].to_numpy() for key in ("depth", "temperature"))
    return Log(
        name,
        next(arrays),
        next(arrays),
        float(years[0]),
        conductivity,
        stated["trends"],
        tuple(notes),
    )


def _logs(path: Path, reading: Reading, sheet: str | None) -> Iterator[Log]:
    table = read_numeric_table(path, sheet)
    notes = list[str]()
    rows = SCHEMA.read(table, dict(reading.columns), notes)  # type: ignore[arg-type]
    if missing := [name for name in ("depth", "temperature") if name not in rows]:
        cure = SCHEMA.cure.format(missing[0])
        raise table.error(
            f"none of {listed(table.header)} is {missing[0]}. Rename it, or give {cure}."
        )
    heading = "" if path.suffix.lower() in WORKBOOKS else decoded(path)
    matches = {key: re.search(pattern, heading, re.IGNORECASE) for key, pattern in HEADING.items()}
    stated: dict[str, Any] = {key: _number(match[1]) for key, match in matches.items() if match}
    Reading.checked(stated, str(path))
    trends = tuple(map(_number, TREND.findall(heading)))
    stated["trends"] = trends if len(trends) == 5 else ()
    refuse_codes(rows, "temperature")
    if gaps := rows["temperature"].isna().sum():
        notes.append(f"{table.source}: {gaps:,} rows with no temperature are left out.")
    site = re.search(r"Site_Name:[ \t]*(\S.*)", heading)
    rows = rows.assign(name=rows.get("name", site[1].strip() if site else path.stem))
    require_filled(rows := rows.dropna(subset="temperature"), "depth", "name", cure="Fill it in.")
    for _, own in rows.groupby(rows["name"].str.casefold(), sort=False):
        log = _log(own["name"].iloc[0], own, stated, reading)
        yield replace(log, notes=(*notes, *log.notes))


def read(*files: str | Path, sheet: str | None = None, **options: Any) -> list[Log]:
    """The logs in NOAA's files, or in tables of depth and temperature.

    Args:
        options: ``logged``, the year; ``conductivity`` in W/(m K); ``shallowest``, the depth above
            which rows are left out, 20 m; and ``columns``, the titles of any not recognised.
    """
    reading = Reading.checked(options, "read")
    logs = [log for file in files for log in _logs(Path(file), reading, sheet)]
    if not logs:
        raise InputError("There is no log with a temperature.")
    return logs


def require_distinct(logs: list[Log]) -> None:
    """Of logs that are to be fitted together."""
    if not 0 < len(logs) <= MOST_LOGS:
        raise InputError(
            f"One history takes 1 to {MOST_LOGS} logs. Give --separate to fit each alone."
        )
    for number, log in enumerate(logs):
        for other in logs[:number]:
            if log.name == other.name or np.array_equal(log.temperature, other.temperature):
                raise InputError(
                    f"Logs {other.name!r} and {log.name!r} have one name or the same temperatures, "
                    "which would count twice. Rename or remove one, or give --separate."
                )
