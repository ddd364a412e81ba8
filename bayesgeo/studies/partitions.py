"""The job and findings of thermal histories that differ among regions."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import bayesgeo as bg
from bayesgeo.partitions.options import LARGEST_BOUND, Settings
from bayesgeo.partitions.priors import describe, prior_of
from bayesgeo.posterior.diagnostics import interval
from bayesgeo.studies import thermal
from bayesgeo.studies.job import Exhibit, Findings, Job, later
from bayesgeo.studies.report import credible_range, most_probable, with_interval
from bayesgeo.studies.study import MOST_POINTS, PartitionsStudy
from bayesgeo.tables.table import listed
from bayesgeo.thermochron.samples import Sample

FIGURES = ("boundaries", "count", "together", "gradients", "ages", "trace_lp", "trace_occupied")
FILES = (
    *(f"region_{n}.svg" for n in range(1, LARGEST_BOUND + 1)),
    *(f"point_{n}.svg" for n in range(1, MOST_POINTS + 1)),
    *(f"{name}.svg" for name in FIGURES),
    *(f"{name}.csv" for name in ("groups", "together", "history", "cooling", "gradients", "fit")),
    "boundaries.nc",
)
# A sample's region is called doubtful under this probability.
SURE = 0.8


def jobs(study: PartitionsStudy) -> list[Job]:
    samples = thermal.chosen_samples(study, coordinates=True)
    prior = prior_of(samples, study)
    for point in study.points:
        prior.map.inside((point.x, point.y))
    notes = [*thermal.notes_of(samples), describe(prior)]
    fit = later("partitions.fit", samples, **study.model_dump(include=set(Settings.model_fields)))
    examine = partial(_examine, study, samples, notes)
    return [Job(study.data[0].stem, sum(s.n_data for s in samples), notes, FILES, fit, examine)]


def _figures(result: xr.DataTree, places: dict[str, xr.DataTree], sloping: bool) -> list[Exhibit]:
    captions: dict[str, tuple[str, Any]] = {
        "boundaries": (
            "Where regions meet. Between two samples a boundary may lie anywhere, and around a "
            "region with no samples it is the prior's.",
            bg.partitions.plot_boundaries,
        ),
        "count": (
            "The number of regions that hold samples, and of all regions (k), with ±2 errors.",
            lambda result, ax: bg.plot_count(result, "occupied", "k", ax=ax),
        ),
        "together": ("The chance that two samples share a region.", bg.partitions.plot_together),
        "gradients": ("Each region's palaeogeotherm.", bg.partitions.plot_gradients),
        "ages": (thermal.AGES_CAPTION, bg.thermochron.plot_ages),
        "trace_lp": ("The trace of the log posterior.", partial(bg.plot_trace, name="lp")),
        "trace_occupied": (
            "The trace of the number of regions that hold samples.",
            partial(bg.plot_trace, name="occupied"),
        ),
    }
    figures = [
        Exhibit(name, caption, partial(plot, result))
        for name, (caption, plot) in captions.items()
        if sloping or name != "gradients"
    ]
    histories = [
        Exhibit(
            name.replace(" ", "_"),
            f"The history of {name}" + f" at {own.attrs['elevation']:.0f} m" * sloping + ".",
            partial(bg.partitions.plot_region, own),
        )
        for name, own in places.items()
    ]
    return [*figures[:3], *histories, *figures[3:]]


def _about_groups(groups: pd.DataFrame) -> Iterator[str]:
    for number, own in groups.groupby("region"):
        yield f"Region {number} holds {listed(list(own.index), 12)}."
    if len(doubtful := groups.index[groups["probability"] < SURE]):
        yield f"The region of {listed(list(doubtful), 12)} is in doubt (probability under {SURE})."


def _shown(cooling: pd.DataFrame, gradients: pd.DataFrame | None) -> pd.DataFrame:
    cells = {
        key: with_interval(*when) if probability >= 0.5 else "unlikely"
        for key, (probability, _, *when) in cooling.iterrows()
    }
    table = pd.Series(cells).unstack(sort=False).rename(columns="Through {:g} °C".format)
    if gradients is not None:
        table["Gradient"] = [with_interval(*row) for row in gradients.to_numpy()]
    return table.rename(str.capitalize).rename_axis("Place")


def _examine(
    study: PartitionsStudy, samples: Sequence[Sample], notes: list[str], result: xr.DataTree
) -> Findings:
    run, groups = result.attrs, bg.partitions.groups(result)
    places = {f"region {n}": own for n, own in bg.partitions.regions(result).items()}
    for number, point in enumerate(study.points, 1):
        places[f"point {number}"] = bg.partitions.at(result, point.x, point.y, point.elevation)
    through, levels = thermal.crossings(study, result), [0.5, *interval()]

    def each(summary: Any) -> pd.DataFrame:
        return pd.concat({name: summary(own) for name, own in places.items()}, names=["place"])

    cooling = each(partial(bg.thermochron.cooling, temperature=through))
    tables = {
        "groups": groups,
        "together": bg.partitions.together(result),
        "history": each(bg.thermochron.history).reset_index("time"),
        "cooling": cooling.reset_index("temperature"),
        "fit": bg.thermochron.fit_table(result),
    }
    if sloping := len({sample.height for sample in samples}) > 1:
        rows = [np.quantile(own["posterior"]["gradient"], levels) for own in places.values()]
        index = pd.Index(places, name="place")
        tables["gradients"] = pd.DataFrame(rows, index, ["median", "low", "high"])
    occupied, (good, verdict) = bg.count_probabilities(result, "occupied"), thermal.verdict(result)
    others = thermal.others_of(result, thermal.DISPERSIONS)
    answer = [
        most_probable(occupied, "regions that hold samples", "it"),
        verdict,
        *_about_groups(groups),
        *thermal.about_others(others, samples),
        f"With those that hold no sample, k is {credible_range(bg.count_probabilities(result))}.",
        *[f"These depend on the bound of {run['max_regions']}, which k reaches."]
        * run["bound_binds"],
        *(note for note in notes if note.startswith((*thermal.WEIGHTY, "Assumed"))),
    ]
    answers = {
        "p_occupied": occupied["probability"].to_dict(),
        "p_occupied_error": occupied["error"].to_dict(),
        "most_probable_occupied": int(occupied["probability"].idxmax()),
        "good_fit": good,
        "groups": groups.to_dict("index"),
        "cooling": cooling.reset_index().to_dict("records"),
        "gradients": tables["gradients"].to_dict("index") if sloping else {},
        **others,
        **{name: run[name] for name in ("prior", "datum", "max_regions", "steps", "step_error")},
    }
    caption = (
        "When each region last cooled through each temperature, in Ma, at the mean elevation of "
        f"its samples{', and its gradient in °C/km' * sloping}: medians and 95% intervals."
    )
    shown, figures = _shown(cooling, tables.get("gradients")), _figures(result, places, sloping)
    grids = {"boundaries": bg.partitions.boundaries(result)}
    return Findings(answer, caption, shown, answers, figures, tables, grids)
