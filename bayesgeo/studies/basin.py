"""The jobs and findings of a basin's heat flow."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import bayesgeo as bg
from bayesgeo.basin.options import KINETICS, Reading, Settings
from bayesgeo.basin.summaries import misfits
from bayesgeo.basin.well import Well
from bayesgeo.posterior.bands import against, levels
from bayesgeo.studies.job import Exhibit, Findings, Job, later
from bayesgeo.studies.report import beside_known, most_probable, verdict, with_interval
from bayesgeo.studies.study import BasinStudy
from bayesgeo.tables.table import InputError

FIGURES = ("heat_flow", "burial", "reflectance", "temperature", "ages", "maturation", "count")
TABLES = ("heat_flow", "oil_window", "fit", "track_fit")
FILES = (*(f"{name}.svg" for name in FIGURES), *(f"{name}.csv" for name in TABLES))
# These notes change what is fitted, so they join the answer.
WEIGHTY = ("Left out", "Corrected", "The surface is taken", "Of the temperatures")
SHOWN_AGES, NEAR = 11, 0.05


def jobs(study: BasinStudy) -> list[Job]:
    reading = study.model_dump(include=set(Reading.model_fields))
    return [
        _job(study, well)
        for well in bg.basin.read(*study.data, tracks=study.tracks, sheet=study.sheet, **reading)
    ]


def _job(study: BasinStudy, well: Well) -> Job:
    if not well.size:
        raise InputError(f"Well {well.name!r} has no reflectance, temperature or apatite to fit.")
    well.horizons(study.horizons)
    low, high = study.heat_flow
    notes = [
        *well.notes,
        f"Heat flow through {well.base:g} m has a prior from {low:g} to {high:g} mW/m², "
        "times the factor on conductivity.",
    ]
    fit = later("basin.fit", well, **study.model_dump(include=set(Settings.model_fields)))
    return Job(well.name, well.size, notes, FILES, fit, partial(_examine, study, well))


def _about_oil(table: pd.DataFrame, threshold: float) -> Iterator[str]:
    for depth, (probability, _, *when) in table.iterrows():
        timing = f", at {with_interval(*when)} Ma" if probability >= 0.05 else ""
        yield (
            f"The rock at {depth:g} m has reached {threshold:g} %Ro "
            f"with probability {probability:.2f}{timing}."
        )


def _figures(study: BasinStudy, well: Well, result: xr.DataTree) -> list[Exhibit]:
    plots: dict[str, tuple[str, Any]] = {
        "heat_flow": (
            "The density of basal heat flow. Where the rocks were cool, the band is the prior's.",
            partial(bg.basin.plot_heat_flow, known=study.known),
        ),
        "burial": ("The base of each unit, and the mean temperature.", bg.basin.plot_burial),
        "reflectance": ("Reflectance down the well.", bg.basin.plot_reflectance),
        "temperature": ("Temperature down the well.", bg.basin.plot_temperature),
    }
    if "predicted" in result:
        plots["ages"] = (
            "Predicted ages with 95% intervals, against observed ones with ±2 errors.",
            bg.thermochron.plot_ages,
        )
    plots["maturation"] = "The reflectance of each horizon through time.", bg.basin.plot_maturation
    plots["count"] = "The number of free nodes, with ±2 Monte Carlo errors.", bg.plot_count
    return [
        Exhibit(name, caption, partial(plot, result)) for name, (caption, plot) in plots.items()
    ]


def _examine(study: BasinStudy, well: Well, result: xr.DataTree) -> Findings:
    posterior, flow = result["posterior"].to_dataset(), bg.basin.heat_flow(result)
    (good, sentence), oil = verdict(list(misfits(result))), bg.basin.oil_window(result)
    today = levels(posterior["heat_flow"].sel(age=0))
    kinetics = posterior["kinetics"].mean(["chain", "draw"]).to_series().to_dict()
    eroded: list[dict[str, Any]] = [
        {"ages": erosion.ages[::-1]} | levels(posterior["eroded"][..., number])
        for number, erosion in enumerate(well.uncertain)
    ]
    answer = [sentence, f"Basal heat flow today is {with_interval(**today)} mW/m²."]
    answer += _about_oil(oil, study.oil_window)
    answer += [
        f"From {ages[0]:g} to {ages[1]:g} Ma, {with_interval(*rest)} m were eroded."
        for ages, *rest in (own.values() for own in eroded)
    ]
    if len(kinetics) > 1 and len(well.reflectance):
        chances = ", ".join(f"{KINETICS[name]} {chance:.2f}" for name, chance in kinetics.items())
        answer.append(f"The probabilities of the kinetics are: {chances}.")
    low, high = study.heat_flow
    if (
        not low + NEAR * (high - low)
        < flow["median"].min()
        <= flow["median"].max()
        < high - NEAR * (high - low)
    ):
        answer.append(
            "Heat flow reaches an end of its prior range, so widen heat_flow and run again."
        )
    others = [name for name in posterior if str(name).endswith("_noise")] + ["cooling"] * int(
        well.temperatures["raw"].any()
    )
    answers: dict[str, Any] = {
        "good_fit": good,
        "heat_flow_today": today,
        "kinetics": kinetics,
        "eroded": eroded,
    }
    answers |= {
        "oil_window": oil.reset_index().to_dict("records"),
        **{str(n): levels(posterior[n]) for n in others},
    }
    if study.known:
        answers["known"] = against(flow, study.known)
        answer.append(beside_known(answers["known"], "mW/m²"))
    answer += [
        most_probable(bg.count_probabilities(result), "free nodes"),
        *(n for n in well.notes if n.startswith(WEIGHTY)),
    ]
    rows = flow.iloc[np.linspace(0, len(flow) - 1, SHOWN_AGES).astype(int), 1:]
    shown = (
        rows.apply(lambda row: with_interval(*row), axis=1)
        .rename("{:.4g}".format)
        .to_frame("Heat flow (mW/m²)")
    )
    tables = {"heat_flow": flow, "oil_window": oil, "fit": bg.basin.fit_table(result)}
    tables |= {"track_fit": bg.thermochron.fit_table(result)} if "predicted" in result else {}
    return Findings(
        answer,
        "Medians and 95% intervals.",
        shown.rename_axis("Age (Ma)"),
        answers,
        _figures(study, well, result),
        tables,
    )
