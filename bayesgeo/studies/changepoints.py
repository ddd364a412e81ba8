"""The job and findings of a change-point model."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import bayesgeo as bg
from bayesgeo.changepoints.options import MOST_CURVES, checked_series
from bayesgeo.changepoints.reading import Series
from bayesgeo.studies.job import Exhibit, Findings, Job
from bayesgeo.studies.report import most_probable, with_interval
from bayesgeo.studies.study import ChangepointsStudy
from bayesgeo.tables.dates import iso
from bayesgeo.tables.table import InputError, listed

# Curves are numbered, as their names need not suit a file. All numbers are listed, so that a run
# with fewer curves leaves no figure of the run that it replaces.
FILES = (
    *(f"curve_{number}.svg" for number in range(1, MOST_CURVES + 1)),
    *(f"{name}.svg" for name in ("change_probability", "count", "trace_k")),
    *(f"{name}.csv" for name in ("changes", "change_probability", "curves", "noise")),
)
CHECKED = {"shape", "level_range", "noise_range", "extent"}
POSITIONS = ["x", "x_low", "x_high", "low", "high"]
MOST_NAMED = 10
# Extra segments soak up much of the noise's correlation, so this much left over is a lot.
CORRELATED = 0.2


def jobs(study: ChangepointsStudy) -> list[Job]:
    if study.min_segments > (study.max_segments or study.min_segments):
        raise InputError("min_segments is over max_segments. Lower one or raise the other.")
    reading = study.model_dump(include={"x_column", "curves", "nulls", "sheet"})
    series = bg.changepoints.read(study.data, **reading)
    try:
        checked_series(series.x, series.y, **study.model_dump(include=CHECKED))
    except InputError as error:
        raise InputError(f"{study.data}: {error} {series.notes[0]}") from error
    fit, examine = partial(_fit, study, series), partial(_examine, series)
    return [
        Job(study.data.stem, int(np.isfinite(series.y).sum()), series.notes, FILES, fit, examine)
    ]


def _fit(study: ChangepointsStudy, series: Series, **options: Any) -> xr.DataTree:
    model = study.model_dump(include=CHECKED | {"prior", "min_segments", "max_segments"})
    return series.label(bg.changepoints.fit(series.x, series.y, **model, **options))


def _place(series: Series, median: float, low: float, high: float) -> str:
    if not series.dates:
        return with_interval(median, low, high)
    timespec = "days" if high - low > 3 else "minutes" if high - low > 0.01 else "seconds"
    return "{} ({} to {})".format(*(iso(day, timespec) for day in (median, low, high)))


def _dated(series: Series, table: pd.DataFrame) -> pd.DataFrame:
    """The table with its positions as dates, if the file's were."""
    if not series.dates:
        return table
    columns = table.reset_index()
    dates = {name: columns[name].map(iso) for name in POSITIONS if name in columns}
    return columns.assign(**dates).set_index(table.index.name)


def _shown(series: Series, changes: pd.DataFrame) -> pd.DataFrame:
    places = [_place(series, *row) for row in changes[["x", "x_low", "x_high"]].to_numpy()]
    columns = {f"At {series.x_name}": places}
    columns["Probability"] = [f"{value:.2f}" for value in changes["probability"]]
    for name in series.curves:
        columns[f"Jump in {name}"] = [f"{value:+.4g}" for value in changes[f"jump {name}"]]
    return pd.DataFrame(columns, changes.index.rename("Change"))


def _about_changes(series: Series, shown: pd.DataFrame) -> str:
    if shown.empty:
        return "No single change is more likely than not."
    count = "One change is" if len(shown) == 1 else f"{len(shown)} changes are"
    if len(shown) > MOST_NAMED:
        return f"{count} more likely than not; the report and changes.csv list them."
    places = "; ".join(f"{row[0]}, probability {row[1]}" for row in shown.to_numpy())
    return f"{count} more likely than not. In {series.x_name!r}, with 95% intervals: {places}."


def _about_noise(noise: pd.DataFrame) -> list[str]:
    levels = "; ".join(f"{with_interval(*row[1:4])} in {row[0]!r}" for row in noise.itertuples())
    sentences = [f"The standard deviation of the noise is {levels}."]
    # Few values can be correlated by chance.
    limit = np.maximum(CORRELATED, 2.5 / np.sqrt(noise["values"]))
    if len(correlated := noise["autocorrelation"][noise["autocorrelation"] > limit]):
        sentences.append(
            f"The residuals of {listed(list(correlated.index), MOST_CURVES)} are strongly "
            f"autocorrelated (up to {correlated.max():.2f} between neighbours). The model takes "
            "the noise to be independent, so it counts too many changes and is too sure of them. "
            "Average or thin the data to their true resolution, or fit ramps if they have trends."
        )
    return sentences


def _figures(series: Series, result: xr.DataTree) -> list[Exhibit]:
    curves = [
        Exhibit(
            f"curve_{index + 1}",
            f"The posterior density of {name}, averaged over k, with its data. The band is for the "
            "curve itself, without the noise.",
            partial(bg.changepoints.plot_curve, result, index),
        )
        for index, name in enumerate(series.curves)
    ]
    return [
        *curves,
        Exhibit(
            "change_probability",
            "The probability of a change at each position. A likely change gathers the "
            "probability of the cells around it.",
            partial(bg.changepoints.plot_change_probability, result),
        ),
        Exhibit(
            "count",
            "The number of segments, k, which is one more than the number of changes. Lines span "
            "±2 Monte Carlo errors.",
            partial(bg.plot_count, result),
        ),
        Exhibit("trace_k", "The trace of k.", partial(bg.plot_trace, result, "k")),
    ]


def _examine(series: Series, result: xr.DataTree) -> Findings:
    counts, run = bg.count_probabilities(result), result.attrs
    changes, noise = bg.changepoints.changes(result), bg.changepoints.noise(result)
    shown = _shown(series, changes)
    answer = [most_probable(counts, "segments"), _about_changes(series, shown)]
    if run["bound_binds"]:
        answer.append(f"These depend on the bound of {run['max_segments']}, which k reaches.")
    answer += _about_noise(noise)
    caption = (
        "The likely changes, over all k: the median position with its 95% interval, the "
        "probability of a change near it, and the median jump towards greater positions."
    )
    bands = [
        bg.changepoints.curve(result, index).add_suffix(f" {name}")
        for index, name in enumerate(series.curves)
    ]
    tables = {
        "changes": _dated(series, changes),
        "change_probability": _dated(series, bg.changepoints.change_probability(result)),
        "curves": _dated(series, pd.concat(bands, axis=1)),
        "noise": noise,
    }
    answers = {
        "x_column": series.x_name,
        "curves": series.curves,
        "shape": run["shape"],
        "prior": run["prior"],
        "max_segments": int(run["max_segments"]),
        "bound_binds": bool(run["bound_binds"]),
        "most_probable_k": int(counts["probability"].idxmax()),
        "changes": tables["changes"].reset_index().to_dict("records"),
        "noise": noise.to_dict("index"),
    }
    return Findings(answer, caption, shown, answers, _figures(series, result), tables)
