"""The choices of a basin's model, apart from the solvers so as to need no JAX."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from bayesgeo.tables.settings import Ends, Nodes, Strict, wide, within

Kinetics = Literal["easy_ro", "basin_ro", "easy_ro_dl"]
KINETICS = {"easy_ro": "Easy%Ro", "basin_ro": "basin%Ro", "easy_ro_dl": "Easy%RoDL"}
MOST_EROSIONS, MOST_UNCERTAIN, MOST_HORIZONS = 8, 3, 8


class Erosion(Strict):
    """A section that was laid down within an unconformity, and removed between two ``ages``.

    Attributes:
        thickness: In metres, as it lay before the erosion. A range makes it an unknown.
        deposited: The ages between which it was laid. By default, all the time that there is.
        lithology: By default, that of the unit beneath.
        wells: Those that it applies to. By default, all.
    """

    ages: Annotated[Ends, within(0, 4600)]
    thickness: Annotated[Ends, within(0, 15_000)]
    deposited: Annotated[Ends, within(0, 4600)] | None = None
    lithology: str | None = None
    wells: tuple[str, ...] = ()


class Correction(Strict):
    """What takes the place of a file's values for one unit. With no well, it holds for all."""

    unit: str
    well: str | None = None
    top: float | None = None
    bottom: float | None = None
    top_age: float | None = None
    bottom_age: float | None = None


class Reading(Strict):
    """What a user may say of the files."""

    wells: tuple[str, ...] = ()
    corrections: tuple[Correction, ...] = ()
    erosion: tuple[Erosion, ...] = ()
    surface_temperature: float | None = Field(default=None, ge=-60, le=60)
    columns: dict[str, str] = Field(default_factory=dict)
    track_columns: dict[str, str] = Field(default_factory=dict)
    track_values: dict[str, bool | float | str] = Field(default_factory=dict)


class Settings(Nodes):
    """What a user may say of the inversion. The manual describes each."""

    heat_flow: Annotated[Ends, within(0, 1000), AfterValidator(wide)] = (30.0, 130.0)
    conductivity_error: float = Field(default=0.1, ge=0, le=0.5)
    kinetics: Annotated[
        tuple[Kinetics, ...],
        BeforeValidator(lambda v: (v,) if isinstance(v, str) else v),
        AfterValidator(lambda names: tuple(dict.fromkeys(names))),
        Field(min_length=1),
    ] = get_args(Kinetics)
    transient: bool = False
    horizons: tuple[Annotated[float, Field(ge=0)], ...] = Field(
        default=(), max_length=MOST_HORIZONS
    )
    oil_window: float = Field(default=0.6, ge=0.25, le=4)
