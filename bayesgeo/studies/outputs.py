"""Samples one job and writes its outputs."""

from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr
from pydantic_core import to_json

import bayesgeo as bg
from bayesgeo.posterior.counts import has_count
from bayesgeo.posterior.diagnostics import collected_doubts
from bayesgeo.posterior.storage import atomic, save_posterior
from bayesgeo.studies import report
from bayesgeo.studies.job import Exhibit, Job
from bayesgeo.studies.study import Sampler, Study
from bayesgeo.tables.table import InputError
from bayesgeo.tables.writing import write_csv

POSTERIOR, SUMMARY, REPORT = "posterior.nc", "summary.json", "report.html"


def file_names(job: Job) -> tuple[str, ...]:
    """Every file that the job may write."""
    return POSTERIOR, SUMMARY, REPORT, "trace.svg", *job.files


def require_seen(folder: Path) -> None:
    """A cluster's worker would otherwise leave its results on a disk of its own."""
    if not folder.is_dir():
        raise InputError(f"A worker cannot see {folder}. Choose a folder that all machines share.")


def convergence(result: xr.DataTree, doubts: list[str]) -> dict[str, Any]:
    """The part of a summary that any result has."""
    summary = {"converged": bool(result.attrs["converged"]), "warnings": doubts}
    summary |= {"p_k": {}, "p_k_error": {}}
    if has_count(result):
        counts = bg.count_probabilities(result)
        summary |= {"p_k": counts["probability"].to_dict(), "p_k_error": counts["error"].to_dict()}
    return summary | {
        "diagnostics": result["diagnostics"].to_dataset().to_dataframe().to_dict("index"),
        "format_version": result.attrs["format_version"],
    }


def complete(
    job: Job, study: Study, folder: Path, progress_bar: bool, **driver: Any
) -> dict[str, Any]:
    """Sample, save everything in ``folder``, and return the summary."""
    options = study.sampler.model_dump(exclude_none=True)
    if isinstance(study.sampler, Sampler):  # Facies have a loop of their own.
        options = driver | options
    with collected_doubts() as doubts:
        result = job.fit(progress_bar=progress_bar, **options)
    result.attrs |= {"name": job.name, "study": study.model_dump_json()}
    # The draws are saved first, as they cost the most. What they replace must not outlive them.
    save_posterior(result, folder / POSTERIOR)
    for name in set(file_names(job)) - {POSTERIOR}:
        (folder / name).unlink(missing_ok=True)

    findings = job.examine(result)
    summary = convergence(result, doubts) | {
        "name": job.name,
        "n_data": job.n_data,
        "notes": job.notes,
        "study": study.model_dump(mode="json"),
        "answer": findings.answer,
        **findings.answers,
    }
    figures, trace = list(findings.figures), partial(bg.plot_trace, result, "log_likelihood")
    if "sample_stats" in result:
        figures.append(Exhibit("trace", "The trace of the log-likelihood.", trace))
    images = {exhibit: report.draw(exhibit) for exhibit in figures}
    for name, table in findings.tables.items():
        with atomic(folder / f"{name}.csv") as path:
            write_csv(
                table
                if summary["converged"]
                else table.rename_axis(f"NOT CONVERGED: {table.index.name}"),
                path,
            )
    for name, grid in findings.grids.items():
        with atomic(folder / f"{name}.nc") as path:
            grid.to_netcdf(path, engine="scipy")  # The classic format, which any GIS opens.
    for name, write in findings.writers.items():
        write(folder / name)
    contents = {f"{exhibit.name}.svg": image for exhibit, image in images.items()}
    contents[REPORT] = report.render(summary, result, findings, images).encode()
    contents[SUMMARY] = to_json(summary, indent=2, inf_nan_mode="null")
    for name, content in contents.items():
        with atomic(folder / name) as path:
            path.write_bytes(content)
    return summary
