"""Reads samples of grain ages from tables as laboratories and spreadsheets save them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from bayesgeo.ages import grouping, layouts, screening, values
from bayesgeo.ages.layouts import Part
from bayesgeo.ages.options import FEWEST_GRAINS, MOST_GRAINS, MOST_SAMPLES, Reading
from bayesgeo.tables.numbers import refuse_statistics
from bayesgeo.tables.table import InputError, Row, listed, same, text


@dataclass(frozen=True, eq=False)
class Sample:
    """One sample's grains, in the file's order. ``notes`` say how the file was understood."""

    name: str
    age: Float[np.ndarray, " grain"]
    error: Float[np.ndarray, " grain"]  # 1 sigma, in the unit of the ages.
    unit: str
    rows: list[int]
    grains: list[str] | None
    notes: list[str]


class Group(NamedTuple):
    """The rows of one sample, which may be asked for by its ``alias`` too."""

    name: str
    alias: str
    part: Part
    rows: list[Row]
    notes: list[str]


def _reasons(left_out: dict[int, str]) -> list[str]:
    rows = defaultdict(list)
    for number, reason in sorted(left_out.items()):
        rows[reason].append(number)
    return [
        f"Rows {reason} ({len(own):,}) were left out: {listed(own)}."
        for reason, own in rows.items()
    ]


def _leave_out_references(
    part: Part,
    rows: list[Row],
    names: list[str],
    headed: dict[int, str],
    reading: Reading,
    left_out: dict[int, str],
) -> None:
    """They may be known by their sample's name, their heading or their own label."""
    named: dict[str, list[Row]] = defaultdict(list)
    for name, row in zip(names, rows, strict=True):
        label = "" if part.columns.grain is None else text(row[1][part.columns.grain])
        stray = "" if name and label.startswith(name) else grouping.stem(label)
        for own in {name, stray, headed[row[0]] or part.name} if row[0] not in left_out else ():
            named[own].append(row)
    for name, group in sorted(named.items()):
        if (age := screening.reference_age(name)) and not any(
            same(name, n) for n in reading.samples
        ):
            ages = values.measured(part.table, group, part.columns.ages[0], reading.sigma).in_ma[0]
            if screening.are_of_age(ages, age):
                left_out |= {number: f"of the reference material {name!r}" for number, _ in group}


def _groups(part: Part, default: str, reading: Reading) -> Iterator[Group]:
    table, left_out = part.table, dict[int, str]()
    columns = grouping.settled(table, part.columns)
    part, headed = part._replace(columns=columns), grouping.under_headings(table, columns, left_out)
    rows = [row for row in table.rows if row[0] in headed and row[0] not in left_out]
    left_out |= {n: "with no age" for n, row in rows if all(row[i] == "" for i in columns.dated)}
    refuse_statistics(table, rows := [row for row in rows if row[0] not in left_out])
    names, by_label = grouping.from_columns(table, rows, columns), columns.sample is None
    screening.screen(table, rows, left_out)
    _leave_out_references(part, rows, names, headed, reading, left_out)

    kept = [(name, row) for name, row in zip(names, rows, strict=True) if row[0] not in left_out]
    prefixes = list(dict.fromkeys(name for name, _ in kept))
    # Headings name the samples, unless the labels part each heading's grains further.
    pairs = {(headed[row[0]], name) for name, row in kept}
    finer = len(prefixes) == len(pairs) > len({heading for heading, _ in pairs})
    unnamed = by_label and not finer
    groups: dict[str, list[Row]] = defaultdict(list)
    for name, row in kept:
        given = "" if reading.one_sample else headed[row[0]] if unnamed else name
        groups[given or part.name or default].append(row)
    notes = values.rule(table, columns, reading)
    if by_label and len(groups) > 1 and not unnamed:
        notes.append("Samples are named by how their labels begin; --one-sample would join them.")
    for name, own in groups.items():
        alias = prefixes[0] if len(prefixes) == len(groups) == 1 else name
        yield Group(name, alias, part, own, notes + _reasons(left_out))


def _sample(group: Group, reading: Reading, notes: list[str]) -> Sample:
    (_, table, columns), name = group.part, group.name
    ages, discordant = values.chosen(table, group.rows, columns, reading)
    left_out = dict[int, str]()
    for reason, wrong in [("that are discordant", discordant), ("with no age", np.isnan(ages.age))]:
        left_out |= {group.rows[index][0]: reason for index in np.flatnonzero(wrong)}
    used = np.array([number not in left_out for number, _ in group.rows])
    rows = [row for row in group.rows if row[0] not in left_out]
    if not FEWEST_GRAINS <= len(rows) <= MOST_GRAINS:
        raise table.error(
            f"a sample needs {FEWEST_GRAINS} to {MOST_GRAINS:,} grains, and {name!r} has "
            f"{len(rows):,}. Choose other samples with --sample."
            + "".join(f" {note}" for note in _reasons(left_out)),
            group.rows[0][0],
        )
    grains = None if columns.grain is None else [text(row[columns.grain]) for _, row in rows]
    notes = [*group.notes, *notes, *_reasons(left_out)]
    return Sample(
        name, ages.age[used], ages.error[used], ages.unit, [n for n, _ in rows], grains, notes
    )


def _wanted(path: Path, groups: list[Group], reading: Reading) -> list[Group]:
    def asked(group: Group, name: str) -> bool:
        return same(name, group.name) or same(name, group.alias)

    for name in reading.samples:
        if not any(asked(group, name) for group in groups):
            if [group.name for group in groups] == [path.stem]:
                raise InputError(
                    f"{path}: no column is named 'sample', so it holds one sample. Drop --sample."
                )
            known = listed([group.name for group in groups])
            raise InputError(f"{path}: there is no sample {name!r}. There are: {known}.")
    groups = [g for g in groups if not reading.samples or any(asked(g, n) for n in reading.samples)]
    seen: dict[str, Group] = {}
    for group in groups:
        if (first := seen.setdefault(group.name.casefold(), group)) is not group:
            apart = first.part.table.source != group.part.table.source
            cure = "Choose one with --sheet." if apart else "Spell them alike, or rename one."
            message = f"{group.name!r} may be the same sample as {first.name!r}. {cure}"
            raise group.part.table.error(message, group.rows[0][0])
    if len(groups) > MOST_SAMPLES:
        raise InputError(f"{path} holds {len(groups):,} samples, over {MOST_SAMPLES:,}. Split it.")
    return groups


def read_each(path: Path, reading: Reading) -> dict[str, Sample | InputError]:
    """Each sample, or what is wrong with it alone."""
    notes, found = list[str](), dict[str, Sample | InputError]()
    parts = layouts.parts(path, reading, notes)
    groups = [group for part in parts for group in _groups(part, path.stem, reading)]
    if not groups:
        raise InputError(
            f"{path}: no row holds an accepted age. A reference material is read only if --sample "
            f"names it. {' '.join(notes)}".strip()
        )
    for group in _wanted(path, groups, reading):
        try:
            found[group.name] = _sample(group, reading, notes)
        except InputError as error:
            found[group.name] = error
    return found


def read(path: str | PathLike[str], **options: Any) -> dict[str, Sample]:
    """The samples of grain ages in a text file or a workbook, by name. Read their ``notes``.

    Args:
        options: Any of these:

            - ``sigma``: whether the errors are 1 or 2 sigma, if the file does not say.
            - ``samples``: the names of those to read. A lone sample is named after the file.
            - ``sheet``, ``age_column``, ``error_column``, ``sample_column``: where to look.
            - ``errors``: a second file of the same shape, which holds the errors.
            - ``one_sample``: whether to take all of a table's grains as one sample.
            - ``cutoff``: with no best age, the age in Ma from which 207Pb/206Pb is used.
            - ``discordance``: the least and greatest to keep, in percent.
    """
    found = read_each(Path(path), Reading.checked(options, "read"))
    for own in found.values():
        if isinstance(own, InputError):
            raise own
    return {name: own for name, own in found.items() if isinstance(own, Sample)}
