"""The jobs and findings of past climate from boreholes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import bayesgeo as bg
from bayesgeo.borehole.options import RECENT, Reading, Settings
from bayesgeo.borehole.reading import Log, read, require_distinct
from bayesgeo.posterior.bands import against, levels
from bayesgeo.studies.job import Exhibit, Findings, Job, later
from bayesgeo.studies.report import beside_known, most_probable, with_interval
from bayesgeo.studies.study import BoreholeStudy

FILES = ("history.svg", "logs.svg", "count.svg", "history.csv", "logs.csv", "fit.csv")
SINCE = (1500, 1800, 1900)
QUANTITIES = {
    "baseline": "Baseline (°C)",
    "gradient": "Gradient (K/km)",
    "heat_flow": "Heat flow (mW/m²)",
    "noise": "Noise (K)",
    "correlation": "Its length (m)",
}
POOR = 0.1  # K of misfit, beyond which a log is not one of conduction alone.


def jobs(study: BoreholeStudy) -> list[Job]:
    logs = read(
        *study.data, sheet=study.sheet, **study.model_dump(include=set(Reading.model_fields))
    )
    return [_job(study, group) for group in ([[log] for log in logs] if study.separate else [logs])]


def _job(study: BoreholeStudy, logs: list[Log]) -> Job:
    require_distinct(logs)
    notes = list(dict.fromkeys(note for log in logs for note in log.notes))
    notes += ["The logs share one history; --separate would fit each alone."] * (len(logs) > 1)
    notes.append(
        f"The history is {study.years:g} years long; the diffusivity is {study.diffusivity:g} m²/s."
    )
    fit = later("borehole.fit", logs, **study.model_dump(include=set(Settings.model_fields)))
    name = logs[0].name if len(logs) == 1 else study.data[0].stem
    size = sum(len(log.depth) for log in logs)
    return Job(name, size, notes, FILES, fit, partial(_examine, study, logs))


def _published(log: Log) -> list[tuple[float, float]]:
    years = np.minimum(np.arange(1500, 2001, 100), log.logged)
    return list(zip(years, np.append(0, np.diff(years) / 100 * log.trends).cumsum(), strict=True))


def _examine(study: BoreholeStudy, logs: Sequence[Log], result: xr.DataTree) -> Findings:
    posterior, history = result["posterior"].to_dataset(), bg.borehole.history(result)
    first, last = history.index[[0, -1]]
    warming = {
        year: levels(bg.borehole.warming(result, year))
        for year in SINCE
        if first <= year < last - RECENT
    }
    above = levels(bg.borehole.recent(result))
    answer = [
        f"From {max(first, last - RECENT):.0f} to {last:.0f}, the ground was on average "
        f"{with_interval(**above)} K above its long-term baseline."
    ]
    answer += [
        f"It had warmed by {with_interval(**own)} K since {year}." for year, own in warming.items()
    ]
    published = {log.name: log.published_warming for log in logs if log.trends}
    answer += [
        f"The published trends of {name} add up to {total:.2f} K since 1500."
        for name, total in published.items()
    ]
    fit = result["observed_data"].to_dataset().to_dataframe().set_index("log")
    fit[["median", "low", "high"]] = fit[["median", "low", "high"]].add(fit["steady"], axis=0)
    misfit = ((fit["temperature"] - fit["median"]) ** 2).groupby("log").mean() ** 0.5
    answer += [
        f"The fit to {name} is poor, by {misfit[name]:.2f} K. Water or rock may disturb it."
        for name in misfit.index[misfit > POOR]
    ]
    by_log = {
        log.name: {n: levels(posterior[n].sel(log=log.name)) for n in QUANTITIES if n in posterior}
        for log in logs
    }
    shown = pd.DataFrame.from_dict(
        {
            name: {
                QUANTITIES[n]: with_interval(**v)
                if np.isfinite(v["low"])
                else "needs a conductivity"
                for n, v in own.items()
            }
            for name, own in by_log.items()
        },
        "index",
    )
    answers: dict[str, Any] = {
        "above_baseline": above,
        "warming_since": warming,
        "published": published,
    }
    answers |= {
        "logs": by_log,
        "good_fit": bool((misfit <= POOR).all()),
        "misfit": misfit.to_dict(),
    }
    caption = "The density of the surface's history, with its mean and 95% band."
    known = study.known
    if known:
        answers["known"] = against(history, known)
        answer.append(beside_known(answers["known"], "K"))
    elif len(logs) == 1 and published:
        caption, known = f"{caption} The known line is the published one.", _published(logs[0])
    answer.append(most_probable(bg.count_probabilities(result), "free nodes"))
    figures = [
        Exhibit("history", caption, partial(bg.borehole.plot_history, result, known=known)),
        Exhibit(
            "logs",
            "Each log less its steady profile, with the fit's 95% band.",
            partial(bg.borehole.plot_logs, result),
        ),
        Exhibit(
            "count",
            "The number of free nodes, with ±2 Monte Carlo errors.",
            partial(bg.plot_count, result),
        ),
    ]
    each = pd.json_normalize(list(by_log.values()), sep="_").set_axis(pd.Index(by_log, name="log"))
    tables = {"history": history, "logs": each, "fit": fit}
    return Findings(
        answer, "Medians and 95% intervals.", shown.rename_axis("Log"), answers, figures, tables
    )
