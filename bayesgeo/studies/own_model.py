"""The job and findings of a NumPyro program in the user's own file."""

import inspect
import runpy
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import xarray as xr

import bayesgeo as bg
from bayesgeo.posterior.counts import has_count
from bayesgeo.studies.job import Exhibit, Findings, Job
from bayesgeo.studies.report import credible_range, with_interval
from bayesgeo.studies.study import OwnStudy
from bayesgeo.tables.finding import read_table
from bayesgeo.tables.numbers import numbers
from bayesgeo.tables.table import InputError, listed, same

FILES = ("count.svg", "trace_k.svg", "parameters.csv")
MOST_SHOWN = 40


def _load_model(study: OwnStudy) -> Callable[..., Any]:
    try:
        model = runpy.run_path(str(study.model)).get("model")
    except Exception as error:  # The file is the user's own, and can raise anything.
        lines = [
            f.lineno
            for f in traceback.extract_tb(error.__traceback__)
            if f.filename == str(study.model)
        ]
        place = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{study.model}{place}: {type(error).__name__}: {error}") from error
    if not callable(model):
        raise InputError(f"{study.model} must define a function named `model`.")
    return model


def jobs(study: OwnStudy) -> list[Job]:
    model = _load_model(study)
    parameters = inspect.signature(model).parameters.values()
    # Observations default to None, and leaving them out would silently sample the prior.
    names = [p.name for p in parameters if p.default is p.empty or p.default is None]
    if not names:
        raise InputError(f"{study.model}: `model` must take the data's columns as arguments.")

    def is_header(titles: list[str]) -> bool:
        return all(any(same(title, name) for title in titles) for name in names)

    table = read_table(
        study.data, is_header, f"the model's arguments, {listed(names)}", study.sheet
    )
    columns = numbers(table, table.rows, indices := [table.column(name) for name in names])
    fit = partial(bg.sample, model, **dict(zip(names, columns, strict=True)))
    notes = table.described(indices)
    return [Job(study.data.stem, len(table.rows), notes, FILES, fit, _examine)]


def _examine(result: xr.DataTree) -> Findings:
    table = bg.summary(result)[["median", "low", "high"]]
    answer, figures = [], []
    if has_count(result):
        counts = bg.count_probabilities(result)
        best = counts["probability"].idxmax()
        answer.append(f"The most probable k is {best}, and k is {credible_range(counts)}.")
        figures = [
            Exhibit(
                "count",
                "The posterior of k, ±2 Monte Carlo errors.",
                partial(bg.plot_count, result),
            ),
            Exhibit("trace_k", "The trace of k.", partial(bg.plot_trace, result)),
        ]
    shown = table[:MOST_SHOWN].apply(lambda row: with_interval(*row), axis=1).to_frame("Value")
    return Findings(
        answer,
        "Medians and 95% intervals.",
        shown,
        {"parameters": table.to_dict("index")},
        figures,
        {"parameters": table},
    )
