"""A well's units, from their depths, their ages, their lithologies and any corrections."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from bayesgeo.basin.columns import key_of
from bayesgeo.basin.options import Reading
from bayesgeo.tables.columns import require_filled
from bayesgeo.tables.table import InputError, listed, same

ROUNDING = 0.011  # By which a unit's lithologies may miss a sum of 1.


def _shares(row: pd.Series, lithologies: Collection[str]) -> dict[str, float]:
    own = f"{row['described']}: unit {row['unit']!r}"
    rocks = [name for name in lithologies if name != "water"]
    known = f"The lithologies are {listed(rocks, 30)}; add a table of others."
    shares = {n: share for n in lithologies if (share := row.get(f"share {n}", 0)) > 0}
    if pd.notna(name := row.get("lithology")) and not shares:
        if key_of(name) not in rocks:
            raise InputError(f"{own} is of the unknown lithology {name!r}. {known}")
        return {key_of(name): 1.0}
    if abs((total := sum(shares.values())) - 1) > ROUNDING:
        raise InputError(f"{own} has known lithologies that add up to {total:.3g}, not 1. {known}")
    return {name: share / total for name, share in shares.items()}


def units_of(
    name: str,
    rows: pd.DataFrame,
    ages: pd.DataFrame,
    lithologies: Collection[str],
    reading: Reading,
    notes: list[str],
) -> pd.DataFrame:
    """One well's, with what the table of ages and the corrections say of them."""
    rows = rows.assign(unit=rows["unit"].fillna(rows["top"].map("at {:g} m".format)))
    ages = ages[ages["well"].isna() | (ages["well"].map(key_of) == key_of(name))]
    keys, ages = rows["unit"].map(key_of), ages.set_index(ages["unit"].map(key_of))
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
            for index in rows.index[keys == key_of(correction.unit)]:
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
