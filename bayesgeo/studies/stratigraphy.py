"""The job and findings of sea level and supply from a section."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import bayesgeo as bg
from bayesgeo.posterior.bands import against, levels
from bayesgeo.stratigraphy.blocking import blocked
from bayesgeo.stratigraphy.columns import Reading
from bayesgeo.stratigraphy.options import Settings, prior_of
from bayesgeo.stratigraphy.reading import read
from bayesgeo.stratigraphy.summaries import Name, fit_table, history
from bayesgeo.studies.job import Exhibit, Findings, Job, later
from bayesgeo.studies.report import beside_known, credible_range, most_probable, with_interval
from bayesgeo.studies.study import StratigraphyStudy

NAMES: dict[Name, str] = {"sea_level": "Sea level", "supply": "Supply"}
TYPES = {
    "log": "logs",
    "unit": "thickness in wells",
    "thickness": "thickness between wells",
    "date": "dates",
}
FIGURES = ("section", "wheeler", "expected", "uncertainty", "logs", "thickness", "models", "count")
FILES = (
    *(f"{name}.svg" for name in (*NAMES, *FIGURES)),
    *(f"{name}.csv" for name in (*NAMES, "fit", "noise")),
    "expected.nc",
    "realizations.nc",
)
# A fit is poor if its noise or misfit is this many times the errors that were stated or expected.
POOR = 2.5
# A history presses on its prior if its median comes this near an end, as a share of the range.
NEAR, SHOWN_AGES = 0.03, 11


def jobs(study: StratigraphyStudy) -> list[Job]:
    data = read(
        *study.data, sheet=study.sheet, **study.model_dump(include=set(Reading.model_fields))
    )
    blocks = blocked(data, study.basin, study.resolution)
    prior = prior_of(blocks, study.basin, study.process, study)
    notes = [*data.notes, *blocks.notes, prior.describe(study.basin)]
    settings = study.model_dump(include=set(Settings.model_fields))
    fit = later("stratigraphy.fit", data, study.basin, study.process, **settings)
    return [Job(study.data[0].stem, blocks.size, notes, FILES, fit, partial(_examine, study))]


def _figures(study: StratigraphyStudy, result: xr.DataTree, logged: bool) -> list[Exhibit]:
    plots = bg.stratigraphy
    captions: dict[str, tuple[str, Any]] = {
        name: (
            f"{title}: the posterior density, mean and 95% interval.",
            partial(plots.plot_history, name=name, known=study.known.get(name)),
        )
        for name, title in NAMES.items()
    }
    captions |= {
        "section": ("The section that fits best, with time lines and wells.", plots.plot_section),
        "wheeler": (
            "Its Wheeler diagram. Grey was eroded, and white is a hiatus.",
            plots.plot_wheeler,
        ),
        "expected": (
            "The expected section. Lines show where sediment has probability 0.05 and 0.95.",
            plots.plot_expected,
        ),
        "uncertainty": (
            "The uncertainty of its grain size.",
            partial(plots.plot_expected, uncertainty=True),
        ),
        "logs": (
            "Observed logs, and the median and 95% interval of the predicted.",
            plots.plot_logs,
        ),
        "thickness": ("The fit to thickness, with 95% intervals.", plots.plot_thickness),
        "models": ("The log-likelihood after warm-up, and three of the models.", plots.plot_models),
        "count": (
            "The free nodes of sea level (k) and of supply, with ±2 Monte Carlo errors.",
            lambda result, ax: bg.plot_count(result, "k", "supply_k", ax=ax),
        ),
    }
    return [
        Exhibit(name, caption, partial(plot, result))
        for name, (caption, plot) in captions.items()
        if logged or name != "logs"
    ]


def _noise(result: xr.DataTree, fit: pd.DataFrame) -> pd.DataFrame:
    units = {"log": "φ", "unit": "m", "thickness": "m", "date": result.attrs["time_unit"]}
    rows = {
        name: levels(result["posterior"][f"{name}_noise"])
        | {
            "expected": float((own["error"] ** 2).mean() ** 0.5),
            "model_error": float(result["posterior"][f"{name}_model_error"].median()),
            "misfit": float(((own["observed"] - own["median"]) ** 2).mean() ** 0.5),
            "unit": units[name],
            "data": len(own),
        }
        for name, own in fit.groupby("type", sort=False)
    }
    return pd.DataFrame.from_dict(rows, "index").rename_axis("type")


def _about(
    name: Name, table: pd.DataFrame, result: xr.DataTree, found: dict[str, float]
) -> Iterator[str]:
    (low, high), title = result.attrs[f"{name}_range"], NAMES[name]
    unit = "m" if name == "sea_level" else f"m²/{result.attrs['time_unit']}"
    yield (
        f"{title} ran from {table['mean'].min():.3g} to {table['mean'].max():.3g} {unit}. Its 95% "
        f"band is on average {found['width']:.2g} {unit} wide, which is {found['share']:.0%} of "
        "the prior's range."
    )
    margin = NEAR * (high - low)
    floor = name == "supply" and low == 0
    if table["median"].max() > high - margin or (
        table["median"].min() < low + margin and not floor
    ):
        yield f"{title} reaches an end of its prior range, so widen {name} and run again."
    if "error" in found:
        yield beside_known(found, unit)


def _examine(study: StratigraphyStudy, result: xr.DataTree) -> Findings:
    run, fit, answer = result.attrs, fit_table(result), list[str]()
    tables: dict[str, pd.DataFrame] = {name: history(result, name) for name in NAMES}
    answers: dict[str, Any] = {}
    for name in NAMES:
        width = float((tables[name]["high"] - tables[name]["low"]).mean())
        answers[name] = {"width": width, "share": width / np.ptp(run[f"{name}_range"])}
        answers[name] |= against(tables[name], study.known[name]) if name in study.known else {}
        answer += _about(name, tables[name], result, answers[name])
    noise, supply = _noise(result, fit), bg.count_probabilities(result, "supply_k")
    worst = noise[["median", "misfit"]].max(axis=1)
    poor = [TYPES[name] for name in noise.index[worst > POOR * noise["expected"]]]
    sizes, errors = (
        ", ".join(
            f"{own[key]:.2g} {own['unit']} in {TYPES[name]}" for name, own in noise.iterrows()
        )
        for key in ("median", "model_error")
    )
    settings = {name: levels(result["posterior"][name]) for name in study.unknown}
    answer += [
        f"The noise is {sizes}.",
        *[f"The bands also allow for the model's own error: {errors}."] * study.model_error,
        *[f"The fit to {' and '.join(poor)} is poor, so the bands may miss the truth."]
        * bool(poor),
        most_probable(bg.count_probabilities(result), "free nodes of sea level"),
        f"That of supply is {credible_range(supply)}.",
        *(f"The process's {name} is {with_interval(**own)}." for name, own in settings.items()),
        *[f"These depend on the bound of {run['max_nodes']} nodes, which is reached."]
        * run["bound_binds"],
    ]
    answers |= {
        "p_supply_k": supply["probability"].to_dict(),
        "good_fit": not poor,
        "noise": noise.to_dict("index"),
        "process": settings,
        **{name: run[name] for name in ("prior", "time_unit", "resolution", "max_nodes")},
    }
    rows = np.unique(np.linspace(0, len(tables["supply"]) - 1, SHOWN_AGES).round().astype(int))
    shown = pd.DataFrame(
        {
            title: tables[name].iloc[rows[::-1], 1:].apply(lambda row: with_interval(*row), axis=1)
            for name, title in NAMES.items()
        }
    )
    shown = shown.rename("{:g}".format).rename_axis(f"Age ({run['time_unit']})")
    caption = f"Sea level in m and supply in m²/{run['time_unit']}: medians and 95% intervals."
    grids = {
        name: result[name].to_dataset().assign_attrs(converged=int(run["converged"]))
        for name in ("expected", "realizations")
    }
    figures = _figures(study, result, "log" in noise.index)
    return Findings(
        answer, caption, shown, answers, figures, tables | {"fit": fit, "noise": noise}, grids
    )
