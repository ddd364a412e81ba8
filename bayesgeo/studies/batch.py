"""Runs the tasks of a command, each of which fails alone, and lists them in an index."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from bayesgeo.inference.checkpoints import Checkpoint
from bayesgeo.studies.outcomes import CONVERGED, INDEX, Outcome, write_index
from bayesgeo.studies.outputs import REPORT, SUMMARY, complete, require_seen
from bayesgeo.studies.planning import Task
from bayesgeo.studies.workers import Resources, run_all

Echo = Callable[..., None]


def _work(task: Task, start: Path, **options: Any) -> Outcome:
    """Paths begin at ``start``, as a cluster's worker has a working folder of its own."""
    folder, unfinished = start / task.folder, task.unfinished.under(start)
    require_seen(folder)
    if unfinished.is_done(task.number) and (folder / SUMMARY).exists():
        return Outcome.of(json.loads((folder / SUMMARY).read_bytes()))
    checkpoint = Checkpoint(unfinished.checkpoint(task.number), owner=unfinished.digest)
    summary = complete(task.job, task.study, folder, checkpoint=checkpoint, **options)
    if summary["converged"]:
        unfinished.mark_done(task.number)
    return Outcome.of(summary)


def run(tasks: Sequence[Task], resources: Resources, echo: Echo) -> int:
    """Returns the exit status: that of the worst outcome."""
    for job, _, _, unfinished, number in tasks:
        if unfinished.is_done(number):
            echo(f"{job.name}: finished earlier.", err=True)
        elif unfinished.checkpoint(number).exists():
            echo(f"{job.name}: Carrying on from its checkpoint.", err=True)
    works, outcomes = [partial(_work, task, Path.cwd()) for task in tasks], dict[int, Outcome]()
    for index, outcome in run_all(works, [task.job.n_data for task in tasks], resources, True):
        task, outcomes[index] = tasks[index], outcome
        if not outcome.saved:
            echo(f"{outcome.traceback}Error: {task.job.name}: {outcome.sentences[0]}", err=True)
            continue
        heading = [f"{task.job.name} ({len(outcomes)} of {len(tasks)}):"] * (len(tasks) > 1)
        echo("\n".join([*heading, *outcome.sentences, f"Report: {task.folder / REPORT}"]))

    for unfinished, group in groupby(enumerate(tasks), lambda pair: pair[1].unfinished):
        if len(own := dict(group)) > 1:
            fits = pd.DataFrame(
                [(task.folder.name, task.job.n_data) for task in own.values()],
                [task.job.name for task in own.values()],
                ["folder", "n_data"],
            )
            saved = [task for index, task in own.items() if outcomes[index].saved]
            draw = saved[0].job.overview if saved else None
            overview = draw and draw({task.job.name: task.folder for task in saved})
            write_index(unfinished.folder, fits, [outcomes[index] for index in own], overview)
            echo(f"Index: {unfinished.folder / INDEX[0]}")
    statuses = {outcome.status for outcome in outcomes.values()}
    if all(outcomes[n].status == CONVERGED or task.job.refusal for n, task in enumerate(tasks)):
        for unfinished in {task.unfinished for task in tasks}:
            unfinished.close()
    return min(statuses - {CONVERGED}, default=CONVERGED)
