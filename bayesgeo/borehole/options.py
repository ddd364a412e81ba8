"""The choices of a borehole's model, apart from the solver so as to need no JAX."""

from typing import Annotated, Literal

from pydantic import Field

from bayesgeo.tables.settings import Ends, Nodes, Strict, within

DIFFUSIVITY = 1e-6  # m²/s
MOST_LOGS = 30
# The last few years have not reached a log, so warming is taken to the mean of this many.
RECENT = 20


class Reading(Strict):
    """What a user may say of the files."""

    logged: float | None = Field(default=None, ge=1800, le=2200)
    conductivity: float | None = Field(default=None, ge=0.1, le=10)
    shallowest: float = Field(default=20.0, ge=0)
    columns: dict[Literal["depth", "temperature", "conductivity", "logged", "name"], str] = Field(
        default_factory=dict
    )


class Settings(Nodes):
    """What a user may say of the inversion. The manual describes each."""

    years: float = Field(default=600.0, ge=10, le=200_000)
    diffusivity: float = Field(default=DIFFUSIVITY, ge=1e-7, le=1e-5)
    heat_production: float = Field(default=0.0, ge=0, le=30)
    amplitude: Annotated[Ends, within(1e-3, 50)] = (0.2, 5.0)
    noise: Annotated[Ends, within(1e-4, 10)] = (0.003, 1.0)
    correlation: Annotated[Ends, within(1e-3, 1e4)] = (0.5, 100.0)
