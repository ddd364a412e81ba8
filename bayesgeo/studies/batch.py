"""Runs the tasks of a command, each of which fails alone, and lists them in an index."""

import json
import traceback
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

import bayesgeo as bg
from bayesgeo.posterior.storage import atomic
from bayesgeo.studies import report
from bayesgeo.studies.outputs import REPORT, SUMMARY, complete
from bayesgeo.studies.planning import INDEX, Task
from bayesgeo.tables.table import InputError
from bayesgeo.tables.writing import write_csv

CONVERGED, FAILED, BAD_INPUT, NOT_CONVERGED = range(4)
OUTCOMES = "converged", "failed", "refused", "not converged"
Echo = Callable[..., None]


def _summary(task: Task, echo: Echo) -> dict[str, Any]:
    job, study, folder, unfinished, number = task
    if unfinished.is_done(number) and (folder / SUMMARY).exists():
        echo(f"{job.name}: finished earlier.", err=True)
        return json.loads((folder / SUMMARY).read_bytes())
    echo(f"{job.name}: {job.n_data:,} observations. {' '.join(job.notes)}", err=True)
    if unfinished.checkpoint(number).exists():
        echo("Carrying on from its checkpoint.", err=True)
    summary = complete(job, study, folder, unfinished.checkpoint(number))
    if summary["converged"]:
        unfinished.mark_done(number)
    return summary


def _attempt(task: Task, echo: Echo) -> tuple[int, list[str]]:
    """A task's status, and what there is to say of it."""
    try:
        summary = _summary(task, echo)
    except Exception as error:
        refused = isinstance(error, InputError | bg.ModelError)
        if not (refused or isinstance(error, OSError)):
            echo(traceback.format_exc(), err=True)
        echo(f"Error: {task.job.name}: {error}", err=True)
        return BAD_INPUT if refused else FAILED, [str(error)]
    sentences = [*summary["warnings"], *summary["answer"]]
    echo("\n".join([*sentences, f"Report: {task.folder / REPORT}"]))
    return CONVERGED if summary["converged"] else NOT_CONVERGED, sentences


def _write_index(folder: Path, tasks: list[Task], outcomes: list[tuple[int, list[str]]]) -> None:
    rows = [
        (task.job.name, task.folder.name, OUTCOMES[status], task.job.n_data, " ".join(sentences))
        for task, (status, sentences) in zip(tasks, outcomes, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["name", "folder", "outcome", "n_data", "answer"])
    with atomic(folder / INDEX[0]) as page, atomic(folder / INDEX[1]) as sheet:
        text = report.template("index.html").render(table=table, title=folder.resolve().name)
        page.write_text(text, "utf-8")
        write_csv(table.set_index("name"), sheet)


def run(tasks: Sequence[Task], echo: Echo) -> int:
    """Returns the exit status: that of the worst outcome."""
    statuses = set()
    for unfinished, group in groupby(tasks, lambda task: task.unfinished):
        own = list(group)
        outcomes = [_attempt(task, echo) for task in own]
        statuses |= {status for status, _ in outcomes}
        if len(own) > 1:
            _write_index(unfinished.folder, own, outcomes)
            echo(f"Index: {unfinished.folder / INDEX[0]}")
    if statuses == {CONVERGED}:
        for unfinished in {task.unfinished for task in tasks}:
            unfinished.close()
    return min(statuses - {CONVERGED}, default=CONVERGED)
