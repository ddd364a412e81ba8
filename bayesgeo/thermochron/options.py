"""The choices of a thermal model, apart from the solvers so as to need no JAX."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from bayesgeo.tables.settings import Ends, Strict, within
from bayesgeo.tables.table import InputError

TrackModel = Literal["ketcham2007", "ketcham1999", "laslett1987"]
HeliumModel = Literal["rdaam", "farley2000", "zrdaam", "reiners2004"]
Kinetic = Literal["dpar", "cl", "oh", "rmr0"]
Range = tuple[float, float]

MINERALS = {
    "rdaam": "apatite",
    "farley2000": "apatite",
    "zrdaam": "zircon",
    "reiners2004": "zircon",
}
DEFAULT_DPAR, OLDEST = 2.0, 4600.0
MOST_BOXES, MOST_POPULATIONS, LARGEST_BOUND = 12, 6, 160


def require_choice(name: str, value: object, choices: Any) -> None:
    if value not in get_args(choices):
        raise InputError(f"{name} must be one of {get_args(choices)}; got {value!r}.")


Times = Annotated[Ends, within(0, OLDEST)]
Temperatures = Annotated[Ends, within(-100, 1000)]
Gradients = Annotated[Ends, within(0, 500)]


class Box(Strict):
    """The history has a node within these ranges, in Ma and °C. One number fixes a coordinate."""

    time: Times
    temperature: Temperatures


class CommonSettings(Strict):
    """What a user may say of any history. The manual describes each."""

    start: float | None = Field(default=None, gt=0, le=OLDEST)
    temperature: Temperatures | None = None
    present: Temperatures | None = None
    boxes: tuple[Box, ...] = Field(default=(), max_length=MOST_BOXES)
    gradient: Gradients | None = None
    present_gradient: Gradients | None = None
    mean_nodes: float = Field(default=5.0, ge=0.5, le=30)
    max_nodes: int | None = Field(default=None, ge=1, le=LARGEST_BOUND)
    populations: tuple[float, ...] | None = Field(default=None, max_length=MOST_POPULATIONS - 1)
    steps: int | None = Field(default=None, ge=16, le=1000)


class Settings(CommonSettings):
    """What may also be said of a sample's or a profile's history."""

    deposition: Times | None = None
    max_rate: float | None = Field(default=None, gt=0)
    cooling_only: bool = False
