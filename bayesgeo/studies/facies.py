"""The job and findings of a facies simulation."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import bayesgeo as bg
from bayesgeo.facies import reading, summaries, writing
from bayesgeo.facies.conditions import Conditions, by_code, conditions, split
from bayesgeo.facies.grid import Grid
from bayesgeo.facies.image import numbered, require_fit
from bayesgeo.facies.options import require_all
from bayesgeo.facies.variogram import Variogram
from bayesgeo.posterior.diagnostics import interval
from bayesgeo.studies.job import Exhibit, Findings, Job
from bayesgeo.studies.report import with_interval
from bayesgeo.studies.study import FaciesStudy
from bayesgeo.tables.table import InputError, listed

TRAINED = "network.npz"
FIGURES = ("realization_1", "realization_2", "most_likely", "entropy", "variograms", "history")
MOST_MAPS = 6


def _titles(study: FaciesStudy, *names: str) -> dict[str, str]:
    return {name: title for name, title in study.columns.items() if name in names}


def _data(study: FaciesStudy, grid: Grid, notes: list[str]) -> dict[str, Any]:
    places, named = _titles(study, "x", "y", "z"), _titles(study, "x", "y", "z", "facies")
    readers: dict[str, Callable[[Path], Any]] = {
        "hard": partial(reading.read_hard, columns=named),
        "soft": partial(reading.read_soft, columns=places),
        "mask": partial(reading.read_mask, grid=grid, columns=places),
        "trend": partial(reading.read_trend, grid=grid, columns=places),
        "vertical": partial(reading.read_vertical, grid=grid, columns=places),
        "secondary": partial(
            reading.read_grid, grid=grid, column=study.columns.get("secondary"), columns=places
        ),
    }
    data = {name: read(path) for name, read in readers.items() if (path := getattr(study, name))}
    for name, own in data.items():
        held = f"{len(own):,} rows of {listed(list(own))}" if hasattr(own, "columns") else "a grid"
        notes.append(f"Read {held} from {getattr(study, name)}, for {name}.")
    if "hard" in data and (skipped := data["hard"].attrs["skipped"]):
        notes.append(f"{skipped:,} rows of {study.hard} have no facies, and are left out.")
    if data.keys() & {"trend", "vertical", "secondary"}:
        notes.append("The trend sets the proportions, in place of the overall ones.")
    return data


def _variogram(
    study: FaciesStudy, hard: pd.DataFrame | None, notes: list[str]
) -> tuple[Variogram, dict[int, float]]:
    variogram, stated = study.variogram, None
    if isinstance(variogram, Path):
        variogram, stated = reading.read_variogram(variogram)
    if variogram is None:
        variogram = bg.facies.fit_variogram(bg.facies.experimental_variogram(hard))
        ranges = dict(zip("yxz"[: len(study.shape)], variogram.structures[0].ranges, strict=False))
        notes.append(
            f"The variogram was fitted to the data: spherical, with nugget {variogram.nugget:.2f}"
            f" and ranges of {', '.join(f'{far:.3g} along {n}' for n, far in ranges.items())}."
        )
    if not stated and hard is not None:
        stated = hard["facies"].value_counts(normalize=True).sort_index().to_dict()
        notes += ["The proportions are those of the hard data."] * (not study.proportions)
    if isinstance(study.proportions, list):
        return variogram, by_code(study.proportions, stated or range(len(study.proportions)))
    if not (proportions := study.proportions or stated):
        raise InputError("A variogram needs the facies's proportions, or hard data to give them.")
    return variogram, proportions


def _model(
    study: FaciesStudy, grid: Grid, hard: Any, notes: list[str]
) -> tuple[Any, dict[int, float]]:
    """A function from a seed to the model, and the proportions by code."""
    facies = bg.facies
    if study.training_image is None:
        variogram, proportions = _variogram(study, hard, notes)
        name = {"kriging": "IndicatorKriging", "annealing": "Annealing"}.get(str(study.method))
        rule = {"rule": "ordered"} if study.method == "ordered" else {}
        return lambda _: getattr(facies, name or "Plurigaussian")(
            variogram, proportions, **rule
        ), proportions
    trained = None
    if study.training_image.suffix.lower() == ".npz":
        trained = facies.Network.load(study.training_image)
        image = np.array([*trained.codes, -1])[trained.image]
    else:
        image = reading.read_grid(
            study.training_image, None, study.columns.get("image"), _titles(study, "x", "y", "z")
        )
    codes, numbers = numbered(image)
    require_fit(numbers.shape, grid)
    counts = np.bincount(numbers[numbers >= 0])
    proportions = by_code(study.proportions or list(counts / counts.sum()), codes)
    if study.method == "annealing":
        return lambda _: facies.Annealing(image), proportions
    return lambda seed: trained or facies.train(image, seed=seed), proportions


def jobs(study: FaciesStudy) -> list[Job]:
    grid = Grid.checked(study.model_dump(include=set(Grid.model_fields)), "The grid")
    grid.require_room(study.realizations, 1 + 4 * len(study.properties))
    notes = [f"The grid has {' × '.join(map(str, grid.shape))} cells."]
    data = _data(study, grid, notes)
    make, proportions = _model(study, grid, data.get("hard"), notes)
    given, made = conditions(grid, *split(proportions), **data), list[Any]()
    for name, laws in study.properties.items():
        require_all(name, laws, given.codes)
    if study.connection:
        summaries.well_cells(grid, study.connection.wells)
        summaries.known(given.codes, study.connection.facies)

    def fit(seed: int, progress_bar: bool) -> xr.DataTree:
        from bayesgeo.facies.simulation import realize  # Only once the input is known to be good.

        made.append(make(seed))
        result = realize(made[0], given, study.realizations, seed=seed, progress_bar=progress_bar)
        for name, laws in study.properties.items():
            bg.facies.fill(result, name, laws, seed=seed)
        return result

    figures = *FIGURES, *_map_names(study, given)
    files = [*(f"{name}.svg" for name in figures), *(f"realizations.{own}" for own in study.export)]
    files += ["responses.csv", "maps.nc", *[TRAINED] * _trains(study)]
    name = study.data[0].stem if study.data else "facies"
    return [Job(name, given.size, notes, tuple(files), fit, partial(_examine, study, given, made))]


def _trains(study: FaciesStudy) -> bool:
    image = study.training_image
    return image is not None and image.suffix.lower() != ".npz" and study.method != "annealing"


def _map_names(study: FaciesStudy, given: Conditions) -> dict[str, tuple[Any, ...]]:
    shown = given.codes[1:] if len(given.codes) == 2 else given.codes[:MOST_MAPS]
    maps: dict[str, tuple[Any, ...]] = {
        f"probability_{code}": (f"The probability of facies {code}.", "plot_probability", code)
        for code in shown
    }
    maps |= {
        f"property_{name}": (f"{name} in the first realization.", "plot_realization", 0, name)
        for name in study.properties
    }
    return maps


def _figures(study: FaciesStudy, given: Conditions, result: xr.DataTree) -> list[Exhibit]:
    plots: dict[str, tuple[Any, ...]] = {
        f"realization_{n + 1}": (f"Realization {n + 1}. Dots are hard data.", "plot_realization", n)
        for n in range(min(study.realizations, 2))
    }
    plots |= _map_names(study, given) | {
        "most_likely": ("The most likely facies.", "plot_most_likely"),
        "entropy": ("The entropy, which is 0 where all realizations agree.", "plot_entropy"),
    }
    if "variograms" in result:
        plots["variograms"] = "Indicator variograms, with their targets dashed.", "plot_variograms"
    if result["history"].sizes["sweep"] > 1:
        plots["history"] = "The statistics by sweep, with any targets dashed.", "plot_history"
    return [
        Exhibit(name, caption, partial(getattr(bg.facies, plot), result, *arguments))
        for name, (caption, plot, *arguments) in plots.items()
    ]


def _examine(
    study: FaciesStudy, given: Conditions, made: list[Any], result: xr.DataTree
) -> Findings:
    size = "volume" if len(study.shape) == 3 else "area"
    responses = pd.DataFrame(
        {f"{size} {code}": summaries.volume(result, code) for code in given.codes}
    )
    shares = responses / responses.sum(axis=1).iloc[0]
    answer = [
        f"In {study.realizations:,} realizations, the mean proportions of facies "
        f"{listed(given.codes)} are {', '.join(f'{share:.3f}' for share in shares.mean())}."
    ]
    if study.tonnage:
        responses["tonnage"] = own = summaries.tonnage(result, *dict(study.tonnage).values())
        amount = with_interval(*own.quantile([0.5, *interval()]))
        answer.append(f"The tonnage at {study.tonnage.cutoff:g} or more is {amount}.")
    levels = responses.quantile([0.5, *interval()]).set_axis(["median", "low", "high"])
    shown = levels.apply(lambda own: with_interval(*own)).to_frame("Median (95% interval)")
    answers = {
        "proportions": dict(zip(given.codes, shares.mean(), strict=True)),
        "responses": levels.to_dict(),
    }
    if study.connection:
        joined = summaries.connected(result, study.connection.facies, study.connection.wells)
        responses = responses.join(joined.add_prefix("connected ").astype(int))
        answers["connected"] = joined.mean().to_dict()
        chances = ", ".join(f"{pair} with probability {p:.2f}" for pair, p in joined.mean().items())
        answer.append(f"Wells are connected: {chances}.")
    writers = {f"realizations.{own}": partial(writing.write, result) for own in study.export}
    return Findings(
        answer,
        "Over the realizations, in the units of the grid.",
        shown.rename_axis("Response"),
        answers,
        _figures(study, given, result),
        {"responses": responses.rename(lambda number: number + 1)},
        {"maps": summaries.maps(result)},
        writers | ({TRAINED: made[0].save} if _trains(study) else {}),
    )
