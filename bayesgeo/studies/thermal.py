"""The jobs and findings of a thermal history."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import bayesgeo as bg
from bayesgeo.posterior.bands import levels
from bayesgeo.studies import report
from bayesgeo.studies.job import Exhibit, Findings, Job, later
from bayesgeo.studies.report import most_probable, with_interval
from bayesgeo.studies.study import HistoriesStudy, SamplesStudy, ThermalStudy
from bayesgeo.tables.table import InputError, listed, same
from bayesgeo.thermochron.options import Settings
from bayesgeo.thermochron.priors import MOST_IN_PROFILE, describe, prior_of, profiles, top_down
from bayesgeo.thermochron.samples import Sample

# Samples are numbered from the top, as their names need not suit a file.
FILES = (
    *(f"{name}_{n}.svg" for name in ("lengths", "radial") for n in range(1, MOST_IN_PROFILE + 1)),
    *(f"{name}.svg" for name in ("history", "profile", "gradient", "cooling", "ages", "helium")),
    *(f"{name}.svg" for name in ("count", "trace_k")),
    *(f"{name}.csv" for name in ("history", "cooling", "fit", "track_ages")),
)
READING = {"columns", "values", "kinetic", "unsupported", "sheet"}
# These notes change what is fitted, so they join the answer.
WEIGHTY = ("Left out", "Substituted", "With no U and Th", "LA-ICP-MS")
THROUGH = 60.0, 110.0, 180.0
DISPERSIONS = ("apatite_dispersion", "zircon_dispersion")
AGES_CAPTION = (
    "Predicted ages with 95% intervals, against observed ages with ±2 errors. Fission tracks give "
    "the central age of each kinetic population."
)


def chosen_samples(study: SamplesStudy, **options: Any) -> list[Sample]:
    samples = bg.thermochron.read(*study.data, **study.model_dump(include=READING), **options)
    names = [sample.name for sample in samples]
    if absent := [name for name in study.samples if not any(same(name, n) for n in names)]:
        raise InputError(f"There is no sample {absent[0]!r}. There are: {listed(names)}.")
    return [s for s in samples if not study.samples or any(same(n, s.name) for n in study.samples)]


def notes_of(samples: Sequence[Sample]) -> list[str]:
    return list(dict.fromkeys(note for sample in samples for note in sample.notes))


def crossings(study: HistoriesStudy, result: xr.DataTree) -> list[float]:
    low, high = result.attrs["temperature"]
    return study.through or [t for t in THROUGH if low < t < high] or [(low + high) / 2]


def jobs(study: ThermalStudy) -> list[Job]:
    return [
        _job(study, name or study.data[0].stem, top_down(group))
        for name, group in profiles(chosen_samples(study), study.separate).items()
    ]


def _job(study: ThermalStudy, name: str, samples: Sequence[Sample]) -> Job:
    notes = notes_of(samples)
    if len(samples) > 1:
        notes.append(
            f"The {len(samples)} samples are one vertical profile, with {samples[0].name} at its "
            "top; --separate would fit each alone."
        )
    notes.append(describe(prior_of(samples, study), samples))
    fit = later("thermochron.fit", samples, **study.model_dump(include=set(Settings.model_fields)))
    examine = partial(_examine, study, samples, notes)
    return Job(name, sum(sample.n_data for sample in samples), notes, FILES, fit, examine)


def _about_cooling(cooling: pd.DataFrame, subject: str) -> Iterator[str]:
    for temperature, (probability, _, *when) in cooling.iterrows():
        timing = f", last at {with_interval(*when)} Ma" if probability >= 0.05 else ""
        chance = f"with probability {probability:.2f}"
        yield f"{subject} has cooled through {temperature:g} °C {chance}{timing}."


def verdict(result: xr.DataTree) -> tuple[bool, str]:
    """Whether the fit is good, and a sentence that says so."""
    from bayesgeo.thermochron.summaries import misfits

    return report.verdict(list(misfits(result)), "no age or distribution of lengths is in conflict")


def _about_tracks(ages: pd.DataFrame) -> Iterator[str]:
    if len(ages) == 1 and (row := ages.iloc[0])["grains"] > 1:
        yield (
            f"The pooled fission-track age is {row.pooled_age:.4g} ± {row.pooled_error:.2g} Ma and "
            f"the central age {row.central_age:.4g} ± {row.central_error:.2g} Ma (1σ), with a "
            f"dispersion of {100 * row.dispersion:.0f}% and P(χ²) = {row.p_value:.2g}."
        )
    if len(ages) and (mixed := list(ages.index[ages["p_value"] < 0.05])):
        yield (
            f"The grains of {listed(mixed)} scatter more than their errors allow. What kinetics do "
            "not explain is fitted as dispersion, though it may come from different sources."
        )


def others_of(result: xr.DataTree, names: Sequence[str]) -> dict[str, dict[str, float]]:
    """The median and the 95% interval of those of the named unknowns that the result has."""
    posterior = result["posterior"].to_dataset()
    return {name: levels(posterior[name]) for name in names if name in posterior}


def about_others(others: dict[str, dict[str, float]], samples: Sequence[Sample]) -> Iterator[str]:
    for name, values in others.items():
        if name == "gradient":
            unit = "times the offsets" if samples[0].height_from == "offset" else "°C/km"
            yield f"The palaeogeothermal gradient is {with_interval(**values)} {unit}."
        else:
            mineral, spread = name.partition("_")[0], with_interval(**values)
            yield f"Beyond their errors, {mineral} helium ages scatter by {spread} in log age."


def _figures(
    samples: Sequence[Sample], result: xr.DataTree, through: Sequence[float]
) -> list[Exhibit]:
    plots, top, figures = bg.thermochron, samples[0].name, []

    def add(name: str, caption: str, plot: Any, *args: Any) -> None:
        figures.append(Exhibit(name, caption, partial(plot, result, *args)))

    add(
        "history",
        f"The density of the paths of {top}, with their mean (the expected history) and the two "
        "best draws. Before the last total reset, and far below a later peak, the data say nothing "
        "and the band is the prior's.",
        plots.plot_history,
    )
    if len(samples) > 1:
        add("profile", "Each sample's expected history, with 95% bands.", plots.plot_profile)
    if "gradient" in result["posterior"]:
        add("gradient", "The palaeogeothermal gradient.", bg.plot_marginal, "gradient")
    add("cooling", f"When {top} last cooled through each temperature.", plots.plot_cooling, through)
    add("ages", AGES_CAPTION, plots.plot_ages)
    if any(
        sample.helium["model"].str.endswith("rdaam").any()
        for sample in samples
        if len(sample.helium)
    ):
        add("helium", "Helium ages against effective uranium.", plots.plot_helium)
    for number, sample in enumerate(samples, 1):
        if len(sample.lengths):
            caption = f"The confined lengths of {sample.name}, and the prediction's 95% band."
            add(f"lengths_{number}", caption, plots.plot_lengths, sample.name)
        if len(sample.ages) > 1:
            caption = f"The grains of {sample.name}. With one age, 95% would lie in the grey band."
            add(f"radial_{number}", caption, plots.plot_radial, sample.name)
    add("count", "The number of free nodes, k. Lines span ±2 Monte Carlo errors.", bg.plot_count)
    add("trace_k", "The trace of k.", bg.plot_trace, "k")
    return figures


def _shown(fit: pd.DataFrame, kinetic: str) -> pd.DataFrame:
    columns = {
        "Measurement": [
            row.kind + f", {kinetic} {row.kinetic:.2f}" * bool(np.isfinite(row.kinetic))
            for row in fit.itertuples()
        ],
        "Observed": [f"{row.observed:.4g} ± {row.error:.2g}" for row in fit.itertuples()],
        "Predicted": [with_interval(*row) for row in fit[["predicted", "low", "high"]].to_numpy()],
        "Misfit": [f"{value:+z.1f}" for value in fit["misfit"]],
    }
    return pd.DataFrame(columns, pd.Index(fit["sample"], name="Sample"))


def _examine(
    study: ThermalStudy, samples: Sequence[Sample], notes: list[str], result: xr.DataTree
) -> Findings:
    thermochron, run, counts = bg.thermochron, result.attrs, bg.count_probabilities(result)
    through, others = crossings(study, result), others_of(result, ["gradient", *DISPERSIONS])
    cooling, fit = thermochron.cooling(result, through), thermochron.fit_table(result)
    rows = {s.name: thermochron.age_statistics(s)._asdict() for s in samples if len(s.ages)}
    ages = pd.DataFrame.from_dict(rows, "index").rename_axis("sample")
    subject = "The sample" if len(samples) == 1 else f"The top sample, {samples[0].name},"
    good, sentence = verdict(result)
    answer = [
        sentence,
        *_about_cooling(cooling, subject),
        *about_others(others, samples),
        *_about_tracks(ages),
        most_probable(counts, "free nodes"),
        *[f"These depend on the bound of {run['max_nodes']}, which k reaches."]
        * run["bound_binds"],
        *(note for note in notes if note.startswith(WEIGHTY)),
    ]
    histories = {s.name: thermochron.history(result, sample=s.name) for s in samples}
    tables = {"history": pd.concat(histories, names=["sample"]).reset_index("time")}
    tables |= {"cooling": cooling, "fit": fit} | ({"track_ages": ages} if len(ages) else {})
    answers = {
        "samples": list(histories),
        "good_fit": good,
        "most_probable_k": int(counts["probability"].idxmax()),
        "cooling": cooling.reset_index().to_dict("records"),
        "track_ages": ages.to_dict("index"),
        **others,
        "fit": fit.to_dict("records"),
        "history": histories[samples[0].name].iloc[::10].reset_index().to_dict("list"),
        **{name: run[name] for name in ("prior", "max_nodes", "steps", "step_error")},
    }
    caption = (
        "Ages in Ma and lengths in µm, with one standard error; the prediction's median and 95% "
        "interval; and observed less predicted, in errors."
    )
    figures = _figures(samples, result, through)
    return Findings(answer, caption, _shown(fit, run["kinetic"]), answers, figures, tables)
