"""What a command leaves in a study's folder until all its fits have converged."""

import hashlib
import shutil
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from bayesgeo.studies.study import Study, data_files
from bayesgeo.tables.table import InputError

UNFINISHED = ".unfinished"


def digest(study: Study) -> str:
    """Of the settings, the bytes of every input, and the code's version."""
    total = hashlib.sha256(f"{study.model_dump_json()} {version('bayesgeo')}".encode())
    for path in [*data_files(study), *[study.model] * isinstance(study.model, Path)]:
        with Path(path).open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:32]


@dataclass(frozen=True)
class Unfinished:
    """The record of one study in ``folder``. Its jobs are known by their numbers."""

    folder: Path
    digest: str

    @property
    def path(self) -> Path:
        return self.folder / UNFINISHED / self.digest

    def under(self, start: Path) -> "Unfinished":
        return Unfinished(start / self.folder, self.digest)

    def require_no_other(self) -> None:
        if any(own.parent != self.path for own in self.path.parent.glob("*/*")):
            raise InputError(
                f"{self.folder} holds an unfinished run with other data or settings. Choose "
                "another --out, or give --overwrite."
            )

    def open(self) -> None:
        if not self.path.exists():
            self.close()
            self.path.mkdir(parents=True)

    def close(self) -> None:
        shutil.rmtree(self.path.parent, ignore_errors=True)

    def checkpoint(self, number: int) -> Path:
        return self.path / str(number)

    def is_done(self, number: int) -> bool:
        return (self.path / f"{number}.done").exists()

    def mark_done(self, number: int) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / f"{number}.done").touch()
        shutil.rmtree(self.checkpoint(number), ignore_errors=True)
