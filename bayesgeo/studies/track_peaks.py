"""The jobs and findings of a mixture of fission-track counts."""

from dataclasses import replace
from functools import partial

import pandas as pd
import xarray as xr

import bayesgeo as bg
from bayesgeo.ages.options import checked_counts
from bayesgeo.studies import ages
from bayesgeo.studies.job import Exhibit, Findings, Job, later
from bayesgeo.studies.study import TrackPeaksStudy
from bayesgeo.studies.thermal import chosen_samples
from bayesgeo.tables.table import InputError
from bayesgeo.thermochron.samples import Sample

FILES = *ages.FILES, "radial.svg"


def jobs(study: TrackPeaksStudy) -> list[Job]:
    return [_job(study, sample) for sample in chosen_samples(study)]


def _job(study: TrackPeaksStudy, sample: Sample) -> Job:
    try:
        counted = checked_counts(sample)
    except InputError as error:
        return Job.refused(sample.name, error)
    blank = [f"Left out: {(~counted).sum()} grains with no tracks at all."] * (not counted.all())
    fit = later("ages.fit_counts", sample, max_components=study.max_components)
    examine = partial(_examine, study.k, sample.ages.reset_index(drop=True)[counted])
    return Job(sample.name, int(counted.sum()), [*sample.notes, *blank], FILES, fit, examine)


def _examine(k: int | None, counts: pd.DataFrame, result: xr.DataTree) -> Findings:
    found = ages.chosen_components(result, k)
    grains = counts.filter(["ns", "ni"]).set_axis(pd.Index(counts.index + 1, name="grain"))
    common = ages.findings(
        k, grains.assign(age=result["observed_data"]["age"].values), "Ma", result, found
    )
    peaks = {f"{row.age:.3g} Ma, {row.proportion:.0%}": row.age for row in found.table.itertuples()}
    caption = f"A radial plot of the grains, with a line to each peak given k = {found.k}."
    radial = Exhibit("radial", caption, partial(bg.ages.plot_peaks, result, peaks))
    note = f" Ages include the {result.attrs['calibration_error']:.1%} error of calibration."
    return replace(common, caption=common.caption + note, figures=[radial, *common.figures])
