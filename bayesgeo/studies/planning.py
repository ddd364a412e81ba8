"""Checks every input and gives every job a folder, before any sampling."""

import itertools
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from bayesgeo.studies.job import Job
from bayesgeo.studies.outcomes import INDEX
from bayesgeo.studies.outputs import file_names
from bayesgeo.studies.resuming import Unfinished, digest
from bayesgeo.studies.study import Study, data_files
from bayesgeo.tables.table import InputError

RESULTS = Path("results")
RESERVED_ON_WINDOWS = re.compile(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)")


class Task(NamedTuple):
    job: Job
    study: Study
    folder: Path
    unfinished: Unfinished
    number: int


def folder_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """A plain name for each, distinct even on a file system that ignores letter case."""
    used, folders = {name.casefold() for name in taken}, []
    for name in names:
        plain = re.sub(r"[^\w .()+-]", "_", name)[:60].strip(". ") or "_"
        plain = RESERVED_ON_WINDOWS.sub(r"\1_", plain)
        numbered = (plain if n == 1 else f"{plain}-{n}" for n in itertools.count(1))
        folders.append(next(folder for folder in numbered if folder.casefold() not in used))
        used.add(folders[-1].casefold())
    return folders


def _within(folder: Path, names: Sequence[str]) -> list[Path]:
    return [folder] if len(names) == 1 else [folder / name for name in folder_names(names, INDEX)]


def jobs_of(study: Study) -> list[Job]:
    """Each built-in model has a module of its name, which is loaded only if it is used."""
    module = "own_model" if isinstance(study.model, Path) else study.model
    jobs = import_module(f"bayesgeo.studies.{module}").jobs(study)
    if all(job.refusal for job in jobs):
        raise InputError(jobs[0].refusal)
    return jobs


def _default_folders(names: list[str], marks: list[str], overwrite: bool) -> list[Path]:
    """New ones in results/, but for a study that was left unfinished in one."""
    existing, folders = sorted(RESULTS.glob("*")), list[Path]()
    for name, mark in zip(names, marks, strict=True):
        left = [own for own in existing if Unfinished(own, mark).path.exists()]
        taken = [own.name for own in folders + existing * (not overwrite)]
        fresh = RESULTS / folder_names([name], taken)[0]
        folders.append(next((own for own in left if own not in folders), fresh))
    return folders


def _require_free(tasks: Sequence[Task], inputs: list[Path], overwrite: bool) -> None:
    """The folders of one study. What the same command left unfinished may be replaced."""
    unfinished = tasks[0].unfinished
    overwrite |= unfinished.path.exists()
    paths = [task.folder / name for task in tasks for name in file_names(task.job)]
    for path in paths + [unfinished.folder / name for name in INDEX] * (len(tasks) > 1):
        if path.exists() and any(path.samefile(data) for data in inputs):
            raise InputError(f"The results would replace the data in {path}. Choose another --out.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another --out, or give --overwrite.")
    if not overwrite:
        unfinished.require_no_other()


def what_was_read(jobs: Sequence[Job]) -> Iterator[str]:
    """The notes that all jobs share, and then a line for each job."""
    counts = Counter(note for job in jobs for note in dict.fromkeys(job.notes))
    good = sum(not job.refusal for job in jobs)
    shared = [note for note, count in counts.items() if count == good > 1]
    yield from shared
    for job in jobs:
        own = " ".join(note for note in job.notes if note not in shared)
        said = f"refused. {job.refusal}" if job.refusal else f"{job.n_data:,} observations. {own}"
        yield f"{job.name}: {said}".rstrip()


def plan(
    studies: Sequence[tuple[str, Study]], every: list[list[Job]], out: Path | None, overwrite: bool
) -> list[Task]:
    """The tasks of some named studies' jobs. Without ``out``, each gets a folder in results/."""
    names = [name for name, _ in studies]
    marks = [digest(study) for _, study in studies]
    folders = _default_folders(names, marks, overwrite) if out is None else _within(out, names)
    inputs, tasks = [path for _, study in studies for path in data_files(study)], list[Task]()
    try:
        for (_, study), jobs, folder, mark in zip(studies, every, folders, marks, strict=True):
            places = _within(folder, [job.name for job in jobs])
            unfinished = Unfinished(folder, mark)
            own = [Task(job, study, places[n], unfinished, n) for n, job in enumerate(jobs)]
            _require_free(own, inputs, overwrite)
            tasks += own
        for task in tasks:
            task.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=task.folder).close()
            task.unfinished.open()
    except OSError as error:
        raise InputError(
            f"Cannot write to {error.filename}: {error.strerror}. Choose another --out."
        ) from error
    return tasks
