"""A study: a model, its data and every setting, validated before anything runs."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from bayesgeo.ages.choices import Family, Priors
from bayesgeo.ages.options import LARGEST_BOUND
from bayesgeo.ages.options import Reading as AgesReading
from bayesgeo.basin.options import Reading as BasinReading
from bayesgeo.basin.options import Settings as BasinSettings
from bayesgeo.borehole.options import Reading as BoreholeReading
from bayesgeo.borehole.options import Settings as BoreholeSettings
from bayesgeo.changepoints.choices import Prior, Shape
from bayesgeo.changepoints.options import LARGEST_BOUND as MOST_SEGMENTS
from bayesgeo.facies.options import Settings as FaciesSettings
from bayesgeo.partitions.options import Settings as PartitionSettings
from bayesgeo.stratigraphy.basin import Basin
from bayesgeo.stratigraphy.columns import Reading
from bayesgeo.stratigraphy.options import Settings as SectionSettings
from bayesgeo.stratigraphy.processes import Diffusion, Waves
from bayesgeo.tables.settings import Strict
from bayesgeo.tables.table import InputError
from bayesgeo.thermochron.choices import Unsupported
from bayesgeo.thermochron.options import Kinetic
from bayesgeo.thermochron.options import Settings as ThermalSettings

MOST_POINTS = 20

Count = Annotated[int, Field(ge=1, le=LARGEST_BOUND)]
Range = tuple[float, float]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Files = Annotated[list[Path], BeforeValidator(_listed), Field(min_length=1)]
Known = Annotated[list[Range], Field(min_length=1)]


class Seed(Strict):
    seed: int = Field(default=0, ge=0, lt=2**63)


class Sampler(Seed):
    """Arguments of ``bg.sample``. Those left out keep its defaults."""

    ess: float | None = Field(default=None, ge=1, le=1e6)
    num_chains: int | None = Field(default=None, ge=2, le=4096)
    num_warmup: int | None = Field(default=None, ge=0, le=10**9)
    max_minutes: float | None = Field(default=None, gt=0)
    max_sweeps: int | None = Field(default=None, ge=1)
    cores: int | None = Field(default=None, ge=1)
    parallel_tempering: bool | None = None


class _Study(Strict):
    sheet: str | None = None
    description: str = ""
    sampler: Sampler = Sampler()


class _OneFile(_Study):
    data: Path


class GrainsStudy(_OneFile, AgesReading):
    pass


class _Components(Strict):
    """``k`` is the number of components to tabulate."""

    max_components: Count | None = None
    k: Count | None = None


class AgesStudy(GrainsStudy, _Components):
    """A mixture of grain ages for each sample, or one that is ``shared`` by all."""

    model: Literal["ages"]
    family: Family = "skew-t"
    priors: Priors = "geological"
    shared: bool = False


class MinimumAgeStudy(GrainsStudy):
    """The minimum age of each sample."""

    model: Literal["minimum_age"]
    parameters: Literal[3, 4] = 3


class ChangepointsStudy(_OneFile):
    """Curves that change at shared positions. A range is for all curves, or one for each."""

    model: Literal["changepoints"]
    x_column: str | None = None
    curves: list[str] = []
    nulls: list[float] = []
    shape: Shape = "steps"
    prior: Prior = "boundaries"
    min_segments: int = Field(default=1, ge=1, le=MOST_SEGMENTS)
    max_segments: int | None = Field(default=None, ge=2, le=MOST_SEGMENTS)
    level_range: Range | list[Range] | None = None
    noise_range: Range | list[Range] | None = None
    extent: Range | None = None


class SamplesStudy(_Study):
    """How to read files of thermochronology."""

    data: Files
    samples: list[str] = []
    columns: dict[str, str] = {}
    values: dict[str, bool | float | str] = {}
    kinetic: Kinetic | None = None
    unsupported: Unsupported = "omit"


class TrackPeaksStudy(SamplesStudy, _Components):
    """Peaks among the fission-track counts of each sample."""

    model: Literal["track_peaks"]


class HistoriesStudy(SamplesStudy):
    """``through`` lists the temperatures whose crossing is to be timed."""

    through: Annotated[list[float], BeforeValidator(_listed), Field(max_length=8)] = []


class ThermalStudy(HistoriesStudy, ThermalSettings):
    """The thermal history of each sample or profile."""

    model: Literal["thermal"]
    separate: bool = False


class Point(Strict):
    x: float
    y: float
    elevation: float | None = Field(default=None, ge=-2e4, le=1e4)


class PartitionsStudy(HistoriesStudy, PartitionSettings):
    """Thermal histories by region, and at some ``points`` of the map."""

    model: Literal["partitions"]
    points: list[Point] = Field(default=[], max_length=MOST_POINTS)


class StratigraphyStudy(_Study, SectionSettings, Reading):
    """Sea level and supply from a section. ``known`` histories are set beside the result."""

    model: Literal["stratigraphy"]
    data: Files
    basin: Basin
    process: Annotated[Waves | Diffusion, Field(discriminator="name")] = Waves()
    known: dict[Literal["sea_level", "supply"], Known] = {}


class BasinStudy(_Study, BasinSettings, BasinReading):
    """Heat flow through time at each of some wells. A ``known`` history is set beside it."""

    model: Literal["basin"]
    data: Files
    tracks: Annotated[list[Path], BeforeValidator(_listed)] = []
    known: Known | None = None


class BoreholeStudy(_Study, BoreholeSettings, BoreholeReading):
    """The history of the surface above some logs. A ``known`` one is set beside it."""

    model: Literal["borehole"]
    data: Files
    separate: bool = False
    known: Known | None = None


class FaciesStudy(FaciesSettings):
    """Realizations of facies on a grid."""

    model: Literal["facies"]
    description: str = ""
    sampler: Seed = Seed()

    @property
    def data(self) -> list[Path]:
        return [value for _, value in self if isinstance(value, Path)]


class OwnStudy(_OneFile):
    """The function ``model`` in a Python file, called with the columns that it names."""

    model: Path


Study = (
    AgesStudy
    | MinimumAgeStudy
    | TrackPeaksStudy
    | ChangepointsStudy
    | ThermalStudy
    | PartitionsStudy
    | StratigraphyStudy
    | FaciesStudy
    | BasinStudy
    | BoreholeStudy
    | OwnStudy
)
BUILT_IN: dict[str, type[Study]] = {
    "ages": AgesStudy,
    "minimum_age": MinimumAgeStudy,
    "track_peaks": TrackPeaksStudy,
    "changepoints": ChangepointsStudy,
    "thermal": ThermalStudy,
    "partitions": PartitionsStudy,
    "stratigraphy": StratigraphyStudy,
    "facies": FaciesStudy,
    "basin": BasinStudy,
    "borehole": BoreholeStudy,
}


def data_files(study: Study) -> list[Path]:
    others = _listed(getattr(study, "tracks", [])) + _listed(getattr(study, "errors", None) or [])
    return [*_listed(study.data), *others]


def validate(settings: dict[str, Any], source: str, folder: Path = Path()) -> Study:
    """The study that ``settings`` describe, with its paths taken from ``folder``."""
    model = str(settings.get("model"))
    kind = OwnStudy if model.endswith(".py") else BUILT_IN.get(model)
    if kind is None:
        names = " or ".join(f'"{name}"' for name in BUILT_IN)
        raise InputError(f'{source}: set model = {names}, or name a file as in model = "model.py".')
    study = kind.checked(settings, source)
    paths: dict[str, Any] = {name: folder / v for name, v in study if isinstance(v, Path)}
    for name in ("data", "tracks"):
        if isinstance(files := dict(study).get(name), list):
            paths[name] = [folder / path for path in files]
    return study.model_copy(update=paths)
