"""The jobs and findings of a minimum age."""

from functools import partial
from typing import Any

import xarray as xr

import bayesgeo as bg
from bayesgeo.ages.options import checked_positive
from bayesgeo.ages.reading import Sample
from bayesgeo.studies.ages import each_sample, in_unit
from bayesgeo.studies.job import Exhibit, Findings, Job, later
from bayesgeo.studies.report import with_interval
from bayesgeo.studies.study import MinimumAgeStudy

FILES = "minimum_age.svg", "radial.svg", "parameters.csv"
TITLES = {
    "minimum_age": "Minimum age ({})",
    "proportion": "Share of grains with that age",
    "dispersion": "Dispersion of the others' log ages",
    "offset": "Their peak above it, in log age",
}


def jobs(study: MinimumAgeStudy) -> list[Job]:
    def job(sample: Sample) -> Job:
        grains = checked_positive(sample.age, sample.error)
        fit = partial(
            in_unit, later("ages.fit_minimum", *grains, parameters=study.parameters), sample.unit
        )
        return Job(
            sample.name, len(sample.age), sample.notes, FILES, fit, partial(_examine, sample)
        )

    return each_sample(study, job)


def _examine(sample: Sample, result: xr.DataTree) -> Findings:
    table, unit = bg.summary(result)[["median", "low", "high"]], sample.unit
    table = table.loc[[name for name in TITLES if name in table.index]]
    median, low, high = table.loc["minimum_age"]
    near = int((sample.age - 2 * sample.error <= median).sum())
    answer = [
        f"The minimum age, and so the maximum age of deposition, is "
        f"{with_interval(median, low, high)} {unit}.",
        f"Of the grains, {near:,} {'is' if near == 1 else 'are'} younger than it or within 2σ. "
        "It assumes that none has lost lead, and leaves out errors that all grains share.",
    ]
    shown = table.apply(lambda row: with_interval(*row), axis=1).to_frame("Value")
    shown = shown.rename(lambda name: TITLES[name].format(unit)).rename_axis("Quantity")

    def marginal(ax: Any) -> None:
        bg.plot_marginal(result, "minimum_age", ax=ax).set_xlabel(f"Minimum age ({unit})")

    radial = partial(bg.ages.plot_peaks, result, {"Minimum age": median}, unit=unit)
    figures = [
        Exhibit("minimum_age", "The posterior of the minimum age.", marginal),
        Exhibit("radial", "A radial plot of the grains, with a line to the minimum age.", radial),
    ]
    each = table.to_dict("index")
    answers = {"unit": unit, "minimum_age": each["minimum_age"], "parameters": each}
    return Findings(
        answer, "Medians and 95% intervals.", shown, answers, figures, {"parameters": table}
    )
