"""A study as it was written, in a file or in a command's options, before it is checked."""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bayesgeo.tables.table import InputError

if TYPE_CHECKING:
    from bayesgeo.studies.study import Study

STUDY_FILE = "study.toml"


class Draft(NamedTuple):
    """A study as the user wrote it in ``source``, whose paths begin at ``folder``."""

    name: str
    settings: dict[str, Any]
    source: str = "options"
    folder: Path = Path()

    def checked(self, sampler: dict[str, Any]) -> tuple[str, "Study"]:
        """Its name and the study, with these settings of the sampler in place of its own."""
        from bayesgeo.studies.study import validate  # `--help` need not wait for every field.

        own = self.settings.get("sampler", {})
        settings = self.settings | {"sampler": own | sampler if isinstance(own, dict) else own}
        return self.name, validate(settings, self.source, self.folder)


def read_study(path: Path) -> Draft:
    """A study file, or the one in a folder."""
    path = path / STUDY_FILE if path.is_dir() else path
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{path} is not a study in TOML: {error}.") from error
    name = path.resolve().parent.name if path.name == STUDY_FILE else path.stem
    return Draft(name, settings, str(path), path.parent)
