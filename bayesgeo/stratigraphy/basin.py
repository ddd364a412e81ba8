"""The place and time of a section, which every process model takes. It needs no JAX."""

from typing import Annotated, Literal, Self

import numpy as np
from jaxtyping import Float
from pydantic import AfterValidator, Field, model_validator

from bayesgeo.tables.settings import Strict

TimeUnit = Literal["h", "d", "yr", "kyr", "Myr"]
YEARS: dict[str, float] = {"h": 1 / 8766, "d": 1 / 365.25, "yr": 1.0, "kyr": 1e3, "Myr": 1e6}
MOST_CELLS, MOST_STEPS, MOST_CLASSES = 2000, 5000, 8


def _rising(points: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    if len(points) < 2 or not (np.diff([first for first, _ in points]) > 0).all():
        raise ValueError("give two or more pairs, whose first numbers increase")
    return points


Points = Annotated[tuple[tuple[float, float], ...], AfterValidator(_rising)]
GrainSize = Annotated[float, Field(ge=1, le=2000)]


class Basin(Strict):
    """A cross-shore section with the land at low x. Lengths are in metres.

    Attributes:
        profile: The (x, elevation) of the surface at the start, joined by straight lines.
        start, end: The ages between which the section was deposited, in ``time_unit``.
        subsidence: Its rate, downward: one number, or pairs of (x, rate).
        grain_sizes, fractions: The classes in µm, and their shares of the supply and substrate.
    """

    profile: Points
    start: float
    end: float = 0.0
    time_unit: TimeUnit = "yr"
    cells: int = Field(default=200, ge=8, le=MOST_CELLS)
    steps: int = Field(default=200, ge=1, le=MOST_STEPS)
    subsidence: float | Points = 0.0
    grain_sizes: tuple[GrainSize, ...] = Field(
        default=(5.0, 50.0, 125.0, 250.0), min_length=1, max_length=MOST_CLASSES
    )
    fractions: tuple[Annotated[float, Field(gt=0)], ...] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.start <= self.end:
            raise ValueError("start and end are ages, so start must be the greater")
        if self.profile[0][1] < self.profile[-1][1]:
            raise ValueError("the profile must fall from the land at low x to the sea at high x")
        if not (np.diff(self.grain_sizes) > 0).all():
            raise ValueError("grain_sizes must increase")
        if self.fractions and (
            len(self.fractions) != len(self.grain_sizes) or abs(sum(self.fractions) - 1) > 0.011
        ):
            raise ValueError("give a fraction for each grain size, and make them sum to 1")
        return self

    @property
    def x(self) -> Float[np.ndarray, " cell"]:
        return np.linspace(self.profile[0][0], self.profile[-1][0], self.cells)

    @property
    def width(self) -> float:
        """That of a cell."""
        return (self.profile[-1][0] - self.profile[0][0]) / (self.cells - 1)

    @property
    def shares(self) -> Float[np.ndarray, " grain"]:
        given = np.array(self.fractions or np.ones(len(self.grain_sizes)))
        return given / given.sum()

    @property
    def surface(self) -> Float[np.ndarray, " cell"]:
        return np.interp(self.x, *np.transpose(self.profile))

    @property
    def subsidence_rate(self) -> Float[np.ndarray, " cell"]:
        if isinstance(self.subsidence, tuple):
            return np.interp(self.x, *np.transpose(self.subsidence))
        return np.full(self.cells, self.subsidence)

    def basement(self, age: Float[np.ndarray, "*age"] | float) -> Float[np.ndarray, "*age cell"]:
        """The elevation to which the first surface has subsided."""
        return self.surface - np.multiply.outer(self.start - np.asarray(age), self.subsidence_rate)
