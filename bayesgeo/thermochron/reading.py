"""Reads samples from QTQt, HeFTy and IsoplotR files, and from tables."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from bayesgeo.tables.files import WORKBOOKS, decoded, opening, read_sheets
from bayesgeo.tables.finding import HEADER_WITHIN, read_table
from bayesgeo.tables.table import InputError, Table, listed, same, text
from bayesgeo.thermochron import blocks, qtqt
from bayesgeo.thermochron.choices import Unsupported
from bayesgeo.thermochron.columns import (
    COORDINATES,
    MEASURED,
    Value,
    completed,
    meaning,
    require_known,
    rows_of,
)
from bayesgeo.thermochron.options import Kinetic, require_choice
from bayesgeo.thermochron.samples import Sample, sample_of

type Source = str | os.PathLike[str] | pd.DataFrame

LARGEST_FILE, MOST_SAMPLES = 5_000_000, 2000
HEIGHTS = ["offset", "depth", "elevation"]


def _title(rows: Sequence[tuple[int, Sequence[str | float]]]) -> str | None:
    """HeFTy's first line names the sample."""
    cells = [text(cell) for cell in rows[0][1] if cell != ""]
    return cells[0] if len(cells) == 1 and not meaning(cells[0].partition(":")[0]) else None


def _file(
    path: Path, mapping: Mapping[str, str], sheet: str | None, notes: list[str]
) -> pd.DataFrame:
    with opening(path):
        if path.suffix.lower() not in WORKBOOKS:
            if path.stat().st_size > LARGEST_FILE:
                raise InputError(f"{path} is over {LARGEST_FILE // 10**6} MB. Split it into parts.")
            if qtqt.is_qtqt(content := decoded(path)):
                return qtqt.read(str(path), content, notes)
        sheets = read_sheets(path, sheet)
    for source, readings in sheets.items() if len(sheets) == 1 else ():
        for reading in filter(blocks.has_blocks, readings):
            return blocks.read(source, reading, mapping, notes).assign(title=_title(reading[0]))

    def is_header(titles: list[str]) -> bool:
        mapped = (same(t, mapping[name]) for t in titles for name in MEASURED if name in mapping)
        return any(meaning(title) in MEASURED for title in titles) or any(mapped)

    wanted = f"one of {listed(MEASURED)} (name yours as in --column he_age=NAME)"
    table = read_table(path, is_header, wanted, sheet)
    frame = rows_of(table, mapping, notes)
    if "length" in frame and table.rows[0][0] <= HEADER_WITHIN:
        rows = next(rows for rows, mark in sheets[table.source] if mark == table.separator)
        frame["title"] = _title(rows)
    return frame.assign(header=[tuple(table.header)] * len(frame))


def _in_memory(given: pd.DataFrame, mapping: Mapping[str, str], notes: list[str]) -> pd.DataFrame:
    cells = given.astype(object).map(
        lambda c: (
            ""
            if pd.isna(c)
            else c
            if isinstance(c, str)
            else ("no", "yes")[c]
            if isinstance(c, bool)
            else float(c)
        )
    )
    table = Table(
        "The table", list(map(str, given)), list(enumerate(cells.to_numpy().tolist())), None
    )
    if not table.rows or not any(
        meaning(t) in MEASURED or (t and t in mapping.values()) for t in table.header
    ):
        raise table.error(f"it needs rows, and one of the columns {listed(MEASURED)}.")
    return rows_of(table, mapping, notes).assign(header=[tuple(table.header)] * len(given))


def _supported(rows: pd.DataFrame, choice: Unsupported, notes: list[str]) -> pd.DataFrame:
    for reason, count in rows["unsupported"].dropna().value_counts().items():
        notes.append(
            f"Substituted: {count} {reason} are fitted with the default model."
            if choice == "substitute"
            else f"Left out: {count} {reason}, as there is no such model here. To fit them with "
            "the default model, give --unsupported substitute."
        )
    return rows if choice == "substitute" else rows[rows["unsupported"].isna()]


def _names(rows: pd.DataFrame, stems: Mapping[int, str]) -> pd.Series:
    """Each row's sample. With no name, rows are told apart by their file and their place."""
    if (
        wrong := rows["sample"].isna() & (rows.groupby("file")["sample"].transform("count") > 0)
    ).any():
        raise InputError(f"{rows['place'][wrong].iloc[0]}: the sample has no name. Fill it in.")
    names = rows["sample"].astype(object).fillna(rows["title"]).fillna(rows["file"].map(stems))
    unnamed = rows["sample"].isna()
    varies = rows.groupby("file")[[*COORDINATES, *HEIGHTS]].transform("nunique") > 1
    # Coordinates would make too long a name, so the first row at a place stands for them.
    own = rows["place"].str.rpartition(", ")[2]
    own = own if len(stems) == 1 else "file " + (rows["file"] + 1).astype(str) + ", " + own
    first = own.groupby([rows[column] for column in varies], dropna=False).transform("first")
    several = unnamed & varies[list(COORDINATES)].any(axis=1)
    names, unnamed = names.mask(several, first), unnamed & ~several
    for column in HEIGHTS:
        several = unnamed & rows[column].notna() & varies[column]
        names = names.mask(several, rows[column].map(f"{column} {{:g}}".format))
        unnamed &= ~several
    # Spellings that differ only in letter case or spacing are one sample.
    names = names.groupby(names.map(lambda name: " ".join(name.casefold().split()))).transform(
        "first"
    )
    dated = names[rows[[name for name in MEASURED if "length" not in name]].notna().any(axis=1)]
    return (
        names.mask(unnamed & ~names.isin(dated), dated.iloc[0]) if dated.nunique() == 1 else names
    )


def read(
    *sources: Source,
    columns: Mapping[str, str] | None = None,
    values: Mapping[str, Value] | None = None,
    kinetic: Kinetic | None = None,
    unsupported: Unsupported = "omit",
    sheet: str | None = None,
    coordinates: bool = False,
) -> list[Sample]:
    """The samples in some files or DataFrames. What several hold on one sample is joined.

    Args:
        columns: The heading of each column that has not its standard name, such as
            ``{"ahe_age": "Age"}``.
        values: What to assume where a column is missing or empty, such as ``{"radius": 60}``.
        kinetic: The measure of resistance to use. By default, that which most rows give.
        unsupported: Whether data that ask for a model which bayesgeo lacks are left out, or
            fitted with the default one. Either way, ``notes`` says so.
        sheet: The sheet of a workbook.
        coordinates: Whether to read the columns of map positions.
    """
    columns, values = columns or {}, values or {}
    require_known(columns, "columns")
    require_known(values, "values")
    require_choice("unsupported", unsupported, Unsupported)
    if kinetic:
        require_choice("kinetic", kinetic, Kinetic)
    mapping = ({} if coordinates else dict.fromkeys(COORDINATES, "")) | dict(columns)
    frames, stems, notes = list[pd.DataFrame](), {}, {}
    for number, source in enumerate(sources):
        notes[number] = noted = list[str]()
        if isinstance(source, pd.DataFrame):
            frame, stems[number] = _in_memory(source, mapping, noted), "sample"
        else:
            frame, stems[number] = _file(Path(source), mapping, sheet, noted), Path(source).stem
        content = frame.drop(columns=["place", "title"], errors="ignore")
        if any(
            content.equals(other[content.columns]) for other in frames if set(content) <= set(other)
        ):
            raise InputError(f"{source} repeats the data of another file. Give each once.")
        frames.append(frame.assign(file=number))
    if not frames:
        raise InputError("Give at least one file.")
    rows = pd.concat(frames, ignore_index=True)
    titles = {title for header in set(rows.get("header", pd.Series()).dropna()) for title in header}
    if absent := [t for t in columns.values() if not any(same(t, title) for title in titles)]:
        raise InputError(f"No table has a column named {absent[0]!r}.")
    rows = completed(rows, values)
    assumed = [f"Assumed where not given: {', '.join(f'{n} = {v}' for n, v in values.items())}."]
    if (empty := rows[MEASURED].isna().all(axis=1)).any():
        assumed.append(f"Left out: {empty.sum()} rows with no fission-track or helium data.")
    rows = rows[~empty]
    groups = rows.groupby(_names(rows, stems), sort=False) if len(rows) else []
    if not 0 < len(groups) <= MOST_SAMPLES:
        said = " ".join(note for noted in notes.values() for note in noted)
        raise InputError(
            f"Give 1 to {MOST_SAMPLES:,} samples with data; found {len(groups):,}. {said}"
        )
    samples = []
    for name, own in groups:
        noted = [note for file in own["file"].unique() for note in notes[file]] + assumed[
            not values :
        ]
        samples.append(sample_of(name, _supported(own, unsupported, noted), kinetic, noted))
    return samples
