"""The jobs and findings of an age mixture."""

from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

import bayesgeo as bg
from bayesgeo.ages.reading import Sample
from bayesgeo.posterior.diagnostics import LEAST_ESS
from bayesgeo.studies.job import Exhibit, Findings, Job
from bayesgeo.studies.report import credible_range, most_probable, with_interval
from bayesgeo.studies.study import AgesStudy

FILES = (
    *(f"{name}.svg" for name in ("count", "density", "density_given_k", "memberships", "trace_k")),
    *(f"{name}.csv" for name in ("components", "memberships", "density")),
)

MEANINGS = {
    "spread": " Spread is the standard deviation of the true ages.",
    "skew": " Skew is the skew-normal's δ, from −1 (a tail of young ages) to 1.",
    "tail": " Tail weight is 1 / degrees of freedom.",
}


def jobs(study: AgesStudy) -> list[Job]:
    reading = study.model_dump(include={"sigma", "samples", "sheet", "age_column", "error_column"})
    return [
        Job(name, len(s.age), s.notes, FILES, partial(_fit, study, s), partial(_examine, study, s))
        for name, s in bg.ages.read(study.data, **reading).items()
    ]


def _fit(study: AgesStudy, sample: Sample, **options: Any) -> xr.DataTree:
    model = study.model_dump(include={"family", "priors", "max_components"})
    result = bg.ages.fit(sample.age, sample.error, **model, **options)
    result["observed_data"]["age"].attrs["units"] = sample.unit
    return result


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


def _examine(study: AgesStudy, sample: Sample, result: xr.DataTree) -> Findings:
    counts, occupied = (bg.count_probabilities(result, name) for name in ("k", "occupied"))
    best, unit = int(counts["probability"].idxmax()), sample.unit
    visited = counts["probability"].get(study.k, 0) > 0
    found = bg.ages.components(result, study.k if visited else best)
    answer = [
        most_probable(counts, f"{study.family} components"),
        f"The number of components that own a grain is {credible_range(occupied)}.",
    ]
    if result.attrs["bound_binds"]:
        answer.append(
            f"These depend on the bound of {result.attrs['max_components']}, which k reaches."
        )
    if study.k and not visited:
        answer.append(f"No draw has k = {study.k}, so it is too improbable to tabulate.")
    if (least := found.table["ess"].min()) <= LEAST_ESS:
        answer.append(
            f"The table for k = {found.k} rests on an ESS of only {least:.0f}, so its intervals "
            "are rough. A larger --ess gives more."
        )
    caption = f"Given k = {found.k}: medians and 95% intervals."
    caption += "".join(text for name, text in MEANINGS.items() if name in found.table)

    grains = {"grain": sample.grains} if sample.grains else {}
    memberships = pd.DataFrame(grains | {"age": sample.age, "error_1_sigma": sample.error})
    memberships = memberships.join(found.memberships.add_prefix("component_"))
    density = partial(bg.ages.plot_density, result, unit=unit)
    figures = [
        Exhibit(
            "count",
            "The number of components, k, and how many of them own a grain. Lines span ±2 Monte "
            "Carlo errors.",
            partial(bg.plot_count, result, "k", "occupied"),
        ),
        Exhibit("density", "The density of ages, averaged over k, and the grains.", density),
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
        "family": study.family,
        "max_components": result.attrs["max_components"],
        "bound_binds": bool(result.attrs["bound_binds"]),
        "p_occupied": occupied["probability"].to_dict(),
        "most_probable_k": best,
        "components_given_k": found.k,
        "components": found.table.reset_index().to_dict("records"),
    }
    tables = {
        "components": found.table,
        "memberships": memberships.set_axis(pd.Index(sample.rows, name="row")),
        "density": bg.ages.density(result, measured=study.family == "zero-width"),
    }
    return Findings(answer, caption, _shown(found.table, unit), answers, figures, tables)
