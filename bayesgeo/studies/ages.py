"""The jobs and findings of an age mixture."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import bayesgeo as bg
from bayesgeo.ages.options import MOST_SHARING, Reading, checked_grains, checked_samples
from bayesgeo.ages.reading import Sample, read_each
from bayesgeo.posterior.diagnostics import LEAST_ESS
from bayesgeo.studies.job import Exhibit, Findings, Job, later
from bayesgeo.studies.report import credible_range, most_probable, with_interval
from bayesgeo.studies.study import AgesStudy, GrainsStudy
from bayesgeo.tables.table import InputError, listed

FILES = (
    *(f"{name}.svg" for name in ("count", "density", "density_given_k", "memberships", "trace_k")),
    *(f"{name}.csv" for name in ("components", "memberships", "density")),
)
MOST_STACKED = 100
STACK = "Each sample's density of ages with its 95% band, scaled to its own peak."
MEANINGS = {
    "spread": " Spread is the standard deviation of the true ages.",
    "skew": " Skew is the skew-normal's δ, from −1 (a tail of young ages) to 1.",
    "tail": " Tail weight is 1 / degrees of freedom.",
}


def each_sample(study: GrainsStudy, job: Callable[[Sample], Job]) -> list[Job]:
    """A sample with bad input is refused alone."""

    def attempt(name: str, sample: Sample | InputError) -> Job:
        try:
            return Job.refused(name, sample) if isinstance(sample, InputError) else job(sample)
        except InputError as error:
            return Job.refused(name, InputError(f"{study.data}, sample {name!r}: {error}"))

    return [attempt(*pair) for pair in read_each(study.data, study).items()]


def in_unit(fit: Callable[..., xr.DataTree], unit: str, **options: Any) -> xr.DataTree:
    result = fit(**options)
    result["observed_data"]["age"].attrs["units"] = unit
    return result


def jobs(study: AgesStudy) -> list[Job]:
    return [_shared_job(study)] if study.shared else each_sample(study, partial(_job, study))


def _job(study: AgesStudy, sample: Sample) -> Job:
    checked_grains(sample.age, sample.error, study.family, study.priors)
    model = study.model_dump(include={"family", "priors", "max_components"})
    fit = partial(in_unit, later("ages.fit", sample.age, sample.error, **model), sample.unit)
    examine = partial(findings, study.k, grain_table(sample), sample.unit)
    overview = partial(_stacked, sample.unit)
    return Job(sample.name, len(sample.age), sample.notes, FILES, fit, examine, overview)


def _shared_job(study: AgesStudy) -> Job:
    if study.priors != "geological":
        raise InputError("Shared components have the geological priors. Leave out priors.")
    samples = bg.ages.read(study.data, **study.model_dump(include=set(Reading.model_fields)))
    age, *_ = checked_samples(samples, study.family)
    unit = next(iter(samples.values())).unit
    model = study.model_dump(include={"family", "max_components"})
    notes = list(dict.fromkeys(note for sample in samples.values() for note in sample.notes))
    notes.append(f"These samples share the components: {listed(list(samples), MOST_SHARING)}.")
    grains = pd.concat([grain_table(own).assign(sample=name) for name, own in samples.items()])
    fit = partial(in_unit, later("ages.fit_shared", samples, **model), unit)
    files = *FILES, "samples.svg", "proportions.svg", "proportions.csv"
    return Job(
        study.data.stem, len(age), notes, files, fit, partial(_shared, study.k, grains, unit)
    )


def grain_table(sample: Sample) -> pd.DataFrame:
    labels = {"grain": sample.grains} if sample.grains else {}
    columns = labels | {"age": sample.age, "error_1_sigma": sample.error}
    return pd.DataFrame(columns, pd.Index(sample.rows, name="row"))


def _stacked(unit: str, folders: Mapping[str, Path]) -> Exhibit:
    from bayesgeo.ages.plots import stack_height

    curves = {}
    for name, folder in islice(folders.items(), MOST_STACKED):
        curves[name] = table = pd.read_csv(folder / "density.csv", index_col=0)
        table.attrs["converged"] = table.index.name == "age"
    caption = STACK + f" These are the first {MOST_STACKED}." * (len(folders) > MOST_STACKED)
    return Exhibit(
        "index", caption, partial(bg.ages.plot_stack, curves, unit=unit), stack_height(len(curves))
    )


def _shared(k: int | None, grains: pd.DataFrame, unit: str, result: xr.DataTree) -> Findings:
    from bayesgeo.ages.plots import stack_height

    found = chosen_components(result, k)
    common = findings(k, grains, unit, result, found)
    height = stack_height(result["posterior"].sizes["sample"])
    figures = [
        Exhibit("samples", STACK, partial(bg.ages.plot_stack, result, unit=unit), height),
        Exhibit(
            "proportions",
            f"Each sample's median share of each component, given k = {found.k}.",
            partial(bg.ages.plot_proportions, result, found, unit=unit),
            height,
        ),
    ]
    assert found.proportions is not None
    return replace(
        common,
        answers=common.answers
        | {"proportions": found.proportions.reset_index().to_dict("records")},
        figures=figures + common.figures,
        tables=common.tables | {"proportions": found.proportions.reset_index("component")},
    )


def chosen_components(result: xr.DataTree, k: int | None) -> "bg.ages.Components":
    """Given ``k`` if any draw has it, and else the most probable."""
    return bg.ages.components(
        result, k if (result["posterior"]["k"].to_numpy() == k).any() else None
    )


def _shown(table: pd.DataFrame, unit: str) -> pd.DataFrame:
    titles = {
        "age": f"Mean age ({unit})",
        "spread": f"Spread ({unit})",
        "proportion": "Proportion",
        "skew": "Skew",
        "tail": "Tail weight",
    }
    columns = {
        title: table[[name, f"{name}_low", f"{name}_high"]].apply(
            lambda r: with_interval(*r), axis=1
        )
        for name, title in titles.items()
        if name in table
    }
    return pd.DataFrame(columns | {"Grains": table["grains"].map("{:.1f}".format)}).rename_axis(
        "Component"
    )


def findings(
    k: int | None, grains: pd.DataFrame, unit: str, result: xr.DataTree, found: Any = None
) -> Findings:
    counts, occupied = (bg.count_probabilities(result, name) for name in ("k", "occupied"))
    best, family = int(counts["probability"].idxmax()), result.attrs["family"]
    found = found or chosen_components(result, k)
    answer = [
        most_probable(counts, f"{family} components"),
        f"The number of components that own a grain is {credible_range(occupied)}.",
    ]
    if result.attrs["bound_binds"]:
        answer.append(
            f"These depend on the bound of {result.attrs['max_components']}, which k reaches."
        )
    if k and k != found.k:
        answer.append(f"No draw has k = {k}, so it is too improbable to tabulate.")
    if (least := found.table["ess"].min()) <= LEAST_ESS:
        answer.append(
            f"The table for k = {found.k} rests on an ESS of only {least:.0f}, so its intervals "
            "are rough. A larger --ess gives more."
        )
    caption = f"Given k = {found.k}: medians and 95% intervals."
    caption += "".join(text for name, text in MEANINGS.items() if name in found.table)

    memberships = found.memberships.add_prefix("component_")
    curve = bg.ages.density(result, measured=family == "zero-width")
    density = partial(bg.ages.plot_density, result, unit=unit)
    figures = [
        Exhibit(
            "count",
            "The number of components, k, and how many of them own a grain. Lines span ±2 Monte "
            "Carlo errors.",
            partial(bg.plot_count, result, "k", "occupied"),
        ),
        Exhibit(
            "density",
            "The density of ages, averaged over k, and the grains.",
            partial(density, curve=curve),
        ),
        Exhibit("density_given_k", f"The same, given k = {found.k}.", partial(density, found.k)),
        Exhibit(
            "memberships",
            f"Which component each grain belongs to, given k = {found.k}.",
            partial(bg.ages.plot_memberships, result, found, unit=unit),
        ),
        Exhibit("trace_k", "The trace of k.", partial(bg.plot_trace, result, "k")),
    ]
    answers = {
        "unit": unit,
        "family": family,
        "max_components": result.attrs["max_components"],
        "bound_binds": bool(result.attrs["bound_binds"]),
        "p_occupied": occupied["probability"].to_dict(),
        "most_probable_k": best,
        "components_given_k": found.k,
        "components": found.table.reset_index().to_dict("records"),
    }
    tables = {
        "components": found.table,
        "memberships": grains.assign(**{name: own.to_numpy() for name, own in memberships.items()}),
        "density": curve,
    }
    return Findings(answer, caption, _shown(found.table, unit), answers, figures, tables)
