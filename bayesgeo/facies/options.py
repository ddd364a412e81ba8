"""What a study may say of a simulation, apart from the solvers so as to need no JAX."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from bayesgeo.facies.choices import MethodName
from bayesgeo.facies.variogram import Variogram
from bayesgeo.tables.settings import Strict
from bayesgeo.tables.table import InputError, listed

Format = Literal["gslib", "vtk", "csv"]
PropertyName = Annotated[str, Field(pattern=r"^[A-Za-z]\w{0,40}$")]
REALIZATIONS = 20
RESERVED = ("facies", "chain", "draw", "x", "y", "z")


class Property(Strict):
    """The law of a property in one facies. The variogram is that of its normal scores."""

    mean: float
    deviation: float = Field(ge=0)
    variogram: Variogram = Variogram(nugget=1)
    lognormal: bool = False

    @model_validator(mode="after")
    def _positive(self) -> Self:
        if self.lognormal and self.mean <= 0:
            raise ValueError("a lognormal property needs a positive mean")
        return self

    def values(self, scores: np.ndarray) -> np.ndarray:
        if not self.lognormal:
            return self.mean + self.deviation * scores
        variance = np.log1p((self.deviation / self.mean) ** 2)
        return self.mean * np.exp(np.sqrt(variance) * scores - variance / 2)


def require_all(name: str, by_code: Mapping[int, Property], codes: Collection[int]) -> None:
    if name in RESERVED:
        raise InputError(f"A property cannot be named {name!r}.")
    if set(by_code) != set(codes):
        raise InputError(f"Give {name} for each of the facies {listed(list(map(int, codes)))}.")


class Tonnage(Strict):
    property: PropertyName
    cutoff: float
    density: float = Field(default=1.0, gt=0)


class Connection(Strict):
    facies: list[int] = Field(min_length=1)
    wells: list[list[float]] = Field(min_length=2, max_length=30)


class Settings(Strict):
    """The manual describes each."""

    training_image: Path | None = None
    variogram: Path | Variogram | None = None
    method: MethodName | None = None
    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None = None
    origin: tuple[float, ...] | None = None
    proportions: dict[int, float] | list[float] | None = None
    hard: Path | None = None
    soft: Path | None = None
    mask: Path | None = None
    trend: Path | None = None
    vertical: Path | None = None
    secondary: Path | None = None
    columns: dict[Literal["x", "y", "z", "facies", "secondary", "image"], str] = Field(
        default_factory=dict
    )
    realizations: int = Field(default=REALIZATIONS, ge=1)
    properties: dict[PropertyName, dict[int, Property]] = Field(default_factory=dict)
    tonnage: Tonnage | None = None
    connection: Connection | None = None
    export: tuple[Format, ...] = ("gslib", "vtk")

    @model_validator(mode="after")
    def _one_model(self) -> Self:
        if self.training_image and self.variogram:
            raise ValueError("give a training image or a variogram, not both")
        if not (self.training_image or self.variogram or self.hard):
            raise ValueError("give a training image, a variogram, or hard data to fit one to")
        if self.method not in (None, "annealing") and (self.method == "network") != bool(
            self.training_image
        ):
            raise ValueError("the method network is for a training image, and the others are not")
        if self.tonnage and self.tonnage.property not in self.properties:
            raise ValueError("tonnage must name one of the properties")
        return self
