"""Checks every input and gives every job a folder, before any sampling."""

import itertools
import re
import tempfile
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from bayesgeo.studies.job import Job
from bayesgeo.studies.outputs import file_names
from bayesgeo.studies.study import Study, data_files
from bayesgeo.tables.table import InputError

RESULTS = Path("results")
RESERVED_ON_WINDOWS = re.compile(r"(?i)^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)")


class Task(NamedTuple):
    job: Job
    study: Study
    folder: Path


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
    return [folder] if len(names) == 1 else [folder / name for name in folder_names(names)]


def _jobs(study: Study) -> list[Job]:
    """Each built-in model has a module of its name, which is loaded only if it is used."""
    module = "own_model" if isinstance(study.model, Path) else study.model
    return import_module(f"bayesgeo.studies.{module}").jobs(study)


def plan(studies: Sequence[tuple[str, Study]], out: Path | None, overwrite: bool) -> list[Task]:
    """The tasks of some named studies. Without ``out``, each gets a new folder in results/."""
    names = [name for name, _ in studies]
    if out is None:
        taken = [] if overwrite else [path.name for path in RESULTS.glob("*")]
        folders = [RESULTS / name for name in folder_names(names, taken)]
    else:
        folders = _within(out, names)
    tasks = []
    for (_, study), folder in zip(studies, folders, strict=True):
        jobs = _jobs(study)
        places = _within(folder, [job.name for job in jobs])
        tasks += [Task(job, study, place) for job, place in zip(jobs, places, strict=True)]

    inputs = [path for _, study in studies for path in data_files(study)]
    try:
        for path in (task.folder / name for task in tasks for name in file_names(task.job)):
            if path.exists() and any(path.samefile(data) for data in inputs):
                raise InputError(
                    f"The results would replace the data in {path}. Choose another --out."
                )
            if path.exists() and not overwrite:
                raise InputError(f"{path} exists. Choose another --out, or give --overwrite.")
        for task in tasks:
            task.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=task.folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write to {error.filename}: {error.strerror}. Choose another --out."
        ) from error
    return tasks
