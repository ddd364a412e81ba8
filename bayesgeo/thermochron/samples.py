"""A sample's measurements, checked and in the forms that the model takes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesgeo.tables.columns import require_filled
from bayesgeo.tables.table import InputError
from bayesgeo.thermochron.decay import SHARE_OF_147SM, SHARE_OF_238U
from bayesgeo.thermochron.options import DEFAULT_DPAR, MINERALS, Kinetic, Range
from bayesgeo.thermochron.projection import PROJECTIONS, project_lengths

MOST_GRAINS, MOST_TRACKS, MOST_HELIUM = 2000, 5000, 200
# The helium models for grains with U and Th, and without.
DAMAGED = {"apatite": "rdaam", "zircon": "zrdaam"}
UNDAMAGED = {"apatite": "farley2000", "zircon": "reiners2004"}
# With no damage, U and Th only set how far alphas travel. These, in ppm, stand in for them.
NOMINAL = {"u": 20.0, "th": 20.0}


@dataclass(frozen=True, eq=False)
class Sample:
    """One rock. Errors are one standard deviation.

    ``ages`` has a row for each grain dated by fission tracks: ``ns``, with ``ni`` if there is an
    external detector, and the ``scale`` that turns Myr into Ns / Ni or Ns; or else ``age``,
    ``minus`` and ``plus``. It and ``lengths`` have each row's ``kinetic`` value.
    ``height`` rises upward, in km or, for ``"offset"``, in °C. Its place on a map is in
    ``degrees`` of longitude and latitude, or is a ``projected_position``.
    """

    name: str
    ages: pd.DataFrame = field(repr=False)
    lengths: pd.DataFrame = field(repr=False)
    helium: pd.DataFrame = field(repr=False)
    mean_length: tuple[float, float] | None
    calibration_error: float
    track_model: str
    kinetic: Kinetic
    kinetic_value: float
    kinetic_error: float
    initial_length: float | None
    projected: bool
    californium: bool
    profile: str | None
    height: float | None
    height_from: str | None
    degrees: tuple[float, float] | None
    projected_position: tuple[float, float] | None
    deposition: Range | None
    surface: Range | None
    present: Range | None
    notes: list[str] = field(repr=False)

    @property
    def n_data(self) -> int:
        return len(self.ages) + len(self.lengths) + len(self.helium) + bool(self.mean_length)

    @property
    def has_tracks(self) -> bool:
        return self.n_data > len(self.helium)


def _need(rows: pd.DataFrame, *names: str, cure: str = "") -> None:
    usual = "Add that column, or give --column {}=NAME or --value {}=VALUE."
    require_filled(rows, *names, cure=cure or usual)


def _one(rows: pd.DataFrame, name: str, default: Any = None) -> Any:
    """The value of a column that holds for a whole sample."""
    values = rows[name].dropna()
    if values.nunique() > 1:
        other = values.index[values != values.iloc[0]][0]
        raise InputError(
            f"{rows['place'][other]}: {name} is {values[other]}, but {values.iloc[0]} in another "
            "row of the sample. Give each sample its own name in a column named sample."
        )
    return values.iloc[0] if len(values) else default


def _pair(rows: pd.DataFrame, *names: str) -> tuple[float, float] | None:
    values = [float(value) for name in names if (value := _one(rows, name)) is not None]
    if len(values) == 1:
        raise InputError(f"{rows['place'].iloc[0]}: give both {' and '.join(names)}.")
    return (values[0], values[1]) if values else None


def _range(rows: pd.DataFrame, name: str) -> Range | None:
    ends = _pair(rows, f"{name}_min", f"{name}_max")
    return (min(ends), max(ends)) if ends else None


def _once(rows: pd.DataFrame, columns: list[str], notes: list[str]) -> pd.DataFrame:
    """The rows with a ``columns[0]``. A value on all those of a file is one measurement."""
    rows = rows[rows[columns[0]].notna()]
    repeats = rows.duplicated(["file", *columns])
    repeats &= (~repeats).groupby(rows["file"]).transform("sum") == 1
    if repeats.any():
        notes.append(f"Left out: repeats of a {columns[0]} that is the same on each row.")
    return rows[~repeats]


def _counts(rows: pd.DataFrame, notes: list[str]) -> tuple[pd.DataFrame, float]:
    """The grains, and the relative error that they share."""
    _need(rows, "zeta")
    if (wrong := rows["ns"] % 1 > 0).any():
        raise InputError(f"{rows['place'][wrong].iloc[0]}: ns must be a whole number of tracks.")
    scale = 1e6 / (rows["geometry"].fillna(0.5) * rows["zeta"])
    errors = [rows["zeta_error"] / rows["zeta"]]
    if rows["ni"].notna().any() or rows["uranium"].isna().all():
        _need(rows, "ni", "rho_d")
        if not rows["ni"].sum():
            raise InputError(
                f"{rows['place'].iloc[0]}: no grain has an induced track, so none has an age."
            )
        grains = {"ni": rows["ni"], "scale": scale / rows["rho_d"], "scale_error": 0.0}
        errors.append((rows["rho_d_error"] / rows["rho_d"]).fillna(rows["nd"] ** -0.5))
    else:
        _need(rows, "area", "uranium")
        error = rows["uranium_error"].fillna(0) / rows["uranium"]
        grains = {"scale": scale * rows["area"] * rows["uranium"], "scale_error": error}
        factor = _one(rows, "geometry", 0.5)
        other = 1.5 - factor
        notes.append(
            f"LA-ICP-MS ages take a geometry factor of {factor:g} beside zeta. If the pooled age "
            f"is {factor / other:g} times the laboratory's, give --value geometry={other:g}."
        )
    if rows["zeta_error"].isna().all():
        notes.append("Zeta has no error given, so it is taken as exact.")
    shared = math.hypot(*(error.fillna(0).mean() for error in errors))
    return pd.DataFrame({"ns": rows["ns"], **grains}), shared


def _ages(rows: pd.DataFrame, notes: list[str]) -> tuple[pd.DataFrame, float]:
    """Counts if there are any, else the ages of grains, else that of the sample."""
    counted = _once(rows, ["ns", "ni", "area", "uranium"], notes)
    dated = _once(rows, ["ft_age", "ft_age_error", "ft_age_minus", "ft_age_plus"], notes)
    sizes = dated.groupby("file")["file"].transform("size")
    finer = counted if len(counted) else dated[sizes > 1] if (sizes > 1).any() else dated
    if len(dated.index.difference(finer.index)):
        notes.append("Where counts or single-grain ages are given, summaries of them are not used.")
    if len(counted):
        return _counts(counted, notes)
    errors = {
        side: finer[f"ft_age_{side}"].fillna(finer["ft_age_error"]) for side in ("minus", "plus")
    }
    _need(finer.assign(ft_age_error=errors["minus"] + errors["plus"]), "ft_age_error")
    return pd.DataFrame({"age": finer["ft_age"], **errors}), 0.0


def _lengths(rows: pd.DataFrame, model: str, notes: list[str]) -> tuple[pd.DataFrame, bool]:
    """The lengths, and whether they are projected."""
    tracks = rows[rows["length"].notna()]
    angles = tracks["angle"].notna().any() and model != "laslett1987"
    form = _one(rows, "lengths", "project" if angles else "measured")
    if model == "laslett1987" and form == "projected":
        raise InputError(f"{rows['place'].iloc[0]}: Laslett's model has no projected lengths.")
    if form != "project" or model == "laslett1987" or tracks.empty:
        return tracks[["length"]], form == "projected"
    _need(tracks, "angle", cure="Add it, or give --value lengths=measured to use no angles.")
    notes.append("Lengths are projected onto the c-axis.")
    along = project_lengths(tracks["length"], tracks["angle"], _one(rows, "etchant", 5.5))
    return tracks[[]].assign(length=along), True


def _mean_length(rows: pd.DataFrame) -> tuple[float, float] | None:
    summaries = rows[rows["mean_length"].notna()]
    if summaries.empty or rows["length"].notna().any():
        return None
    error = summaries["length_sd"] / summaries["n_lengths"] ** 0.5
    summaries = summaries.assign(mean_length_error=summaries["mean_length_error"].fillna(error))
    cure = "Give it or n_lengths with length_sd: as a column, or as in --value n_lengths=100."
    _need(summaries, "mean_length_error", cure=cure)
    return float(_one(summaries, "mean_length")), float(_one(summaries, "mean_length_error"))


def _kinetics(rows: pd.DataFrame, kinetic: Kinetic | None, notes: list[str]) -> tuple[Any, Any]:
    """The measure of resistance that most rows give, and each row's value."""
    known = rows[["dpar", "rmr0", "cl", "oh"]].count()
    kinetic = kinetic or known.idxmax()
    values = rows[kinetic]
    if len(rows) and not known[kinetic]:
        if kinetic != "dpar":
            _need(rows, kinetic)
        notes.append(f"No kinetics are given, so Dpar is taken to be {DEFAULT_DPAR:g} µm.")
        return kinetic, values.fillna(DEFAULT_DPAR)
    if values.isna().any():
        notes.append(f"Rows with no {kinetic} take the mean of their sample.")
    if kinetic == "dpar" and _one(rows, "etchant", 5.5) == 5:
        values = 0.9231 * values + 0.2515
        notes.append("Dpar is converted from a 5 M etch to 5.5 M.")
    return kinetic, values.fillna(values.mean())


def _helium(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    kinds = {"he": rows["mineral"], "ahe": "apatite", "zhe": "zircon"}
    parts = []
    for kind, mineral in kinds.items():
        columns = [f"{kind}_age", f"{kind}_error", "radius", "u", "u238", "th"]
        part = _once(rows.assign(mineral=mineral), columns, notes)
        _need(part, f"{kind}_error", "mineral")
        parts.append(part.assign(age=part[f"{kind}_age"], error=part[f"{kind}_error"]))
    grains = pd.concat(parts, ignore_index=True)
    cure = "Say whether the ages are corrected: --value ejection=raw, or ejection=corrected."
    _need(grains, "ejection", cure=cure)
    _need(grains, "radius")
    grains["u"] = grains["u"].fillna(grains["u238"] / SHARE_OF_238U)
    grains["sm"] = grains["sm"].fillna(grains["sm147"] / SHARE_OF_147SM).fillna(0)
    analysed = grains["u"].fillna(0) + grains["th"].fillna(0) > 0
    default = grains["mineral"].map(DAMAGED).where(analysed, grains["mineral"].map(UNDAMAGED))
    # A model that is given for every row applies to its own mineral.
    own = grains["helium_model"].map(MINERALS) == grains["mineral"]
    grains["model"] = grains["helium_model"].where(own, default)
    damaged = grains["model"].isin(DAMAGED.values())
    _need(grains.assign(u=grains["u"].where(analysed))[damaged], "u", "th")
    for model in grains["model"][~analysed & ~own].unique():
        notes.append(f"With no U and Th, {MINERALS[model]} has no radiation damage: {model}.")
    for name, nominal in NOMINAL.items():
        grains[name] = grains[name].fillna(0).where(analysed, nominal)
    grains = grains.assign(
        corrected=grains["ejection"] == "corrected", formed=grains["crystallization_age"]
    )
    columns = ["age", "error", "mineral", "model", "radius", "u", "th", "sm", "corrected", "formed"]
    return grains[columns]


def sample_of(name: str, rows: pd.DataFrame, kinetic: Kinetic | None, notes: list[str]) -> Sample:
    """From the ``completed`` rows of one sample."""
    counted = rows[["ns", "ft_age", "length", "mean_length"]].notna().any(axis=1)
    zircon = counted & (rows["mineral"] == "zircon")
    if zircon.any():
        notes.append("Left out: fission tracks in zircon, which have no model here.")
    apatite = rows[counted & ~zircon]
    model = _one(apatite, "track_model", "ketcham2007")
    if _one(apatite, "etchant", 5.5) not in PROJECTIONS:
        raise InputError(f"Sample {name!r}: etchant must be 5 or 5.5, in moles per litre.")
    ages, calibration = _ages(apatite, notes)
    lengths, projected = _lengths(apatite, model, notes)
    used = ages.index.union(lengths.index)
    kinetic, values = _kinetics(apatite.loc[used] if len(used) else apatite, kinetic, notes)
    helium = _helium(rows, notes)
    for table, most in [(ages, MOST_GRAINS), (lengths, MOST_TRACKS), (helium, MOST_HELIUM)]:
        if len(table) > most:
            raise InputError(
                f"Sample {name!r} has over {MOST_GRAINS:,} fission-track ages, {MOST_TRACKS:,} "
                f"lengths or {MOST_HELIUM} helium ages. Name the samples in a column."
            )
    factors = {"offset": -1, "depth": -1e-3, "elevation": 1e-3}
    height_from = next((column for column in factors if rows[column].notna().any()), None)
    return Sample(
        name,
        ages.reindex(columns=["ns", "ni", "scale", "scale_error", "age", "minus", "plus"]).assign(
            kinetic=values[ages.index]
        ),
        lengths.assign(kinetic=values[lengths.index]),
        helium,
        _mean_length(apatite),
        calibration,
        model,
        kinetic,
        float(values.mean()),
        float(_one(apatite, "kinetic_error", 0)),
        None if np.isnan(initial := apatite["initial_length"].mean()) else float(initial),
        projected,
        _one(apatite, "californium") == "yes",
        _one(rows, "profile"),
        factors[height_from] * float(_one(rows, height_from)) if height_from else None,
        height_from,
        _pair(rows, "longitude", "latitude"),
        _pair(rows, "x", "y"),
        _range(rows, "deposition"),
        _range(rows, "surface"),
        _range(rows, "present"),
        list(dict.fromkeys(notes)),
    )
