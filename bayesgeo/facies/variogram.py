"""Nested, anisotropic variograms in GSLIB's conventions."""

from typing import Annotated, Literal, Self

import numpy as np
from jaxtyping import Float
from pydantic import Field, model_validator

from bayesgeo.tables.settings import Strict

Lags = Float[np.ndarray, "*lag 3"]
Shape = Literal["spherical", "exponential", "gaussian", "cubic"]
# The multiple of its range beyond which each correlation is under 1/400.
SUPPORT = {"spherical": 1.0, "exponential": 2.0, "gaussian": 1.42, "cubic": 1.0}


class Structure(Strict):
    """One of a variogram's nested parts.

    Attributes:
        ranges: Practical ranges along the major, minor and third axes. The last given repeats.
        angles: In degrees: the major axis's azimuth clockwise from +y, its dip (negative
            downward), and the roll about it. With none, the major axis is **y**.
    """

    shape: Shape = "spherical"
    contribution: float = Field(default=1.0, gt=0)
    ranges: tuple[Annotated[float, Field(gt=0)], ...] = Field(min_length=1, max_length=3)
    angles: tuple[float, ...] = Field(default=(), max_length=3)

    @property
    def axes(self) -> Float[np.ndarray, "axis 3"]:
        """The major, minor and third axes, each as long as its range."""
        angles = np.radians([*self.angles, 0, 0, 0][:3])
        (sin_a, sin_d, sin_t), (cos_a, cos_d, cos_t) = np.sin(angles), np.cos(angles)
        level, up = np.array([[-cos_a, sin_a, 0], [-sin_a * sin_d, -cos_a * sin_d, cos_d]])
        major = [sin_a * cos_d, cos_a * cos_d, sin_d]
        unit = np.array([major, level * cos_t + up * sin_t, up * cos_t - level * sin_t])
        return unit * np.array([*self.ranges, *self.ranges[-1:] * 2][:3])[:, None]

    def correlation(self, lags: Lags) -> Float[np.ndarray, "*lag"]:
        h = np.linalg.norm(lags @ np.linalg.inv(self.axes), axis=-1)
        if self.shape in ("exponential", "gaussian"):
            return np.exp(-3 * (h if self.shape == "exponential" else h**2))
        h = np.minimum(h, 1)
        if self.shape == "spherical":
            return 1 - h * (1.5 - 0.5 * h**2)
        return 1 - h**2 * (7 - h * (8.75 - h**2 * (3.5 - 0.75 * h**2)))


class Variogram(Strict):
    """A ``nugget`` and ``structures``. Only their shares of the sill matter."""

    structures: tuple[Structure, ...] = ()
    nugget: float = Field(default=0.0, ge=0)

    @model_validator(mode="after")
    def _has_sill(self) -> Self:
        if not (self.structures or self.nugget):
            raise ValueError("give a structure or a nugget")
        return self

    @classmethod
    def of(cls, shape: Shape, *ranges: float, angles: tuple[float, ...] = ()) -> Self:
        """One structure, with no nugget."""
        return cls(structures=(Structure(shape=shape, ranges=ranges, angles=angles),))

    def correlation(self, lags: Lags) -> Float[np.ndarray, "*lag"]:
        """One less the variogram, in units of its sill, at lags of (x, y, z)."""
        total = self.nugget * ~np.any(lags, axis=-1)
        total = sum((s.contribution * s.correlation(lags) for s in self.structures), total)
        return total / (self.nugget + sum(s.contribution for s in self.structures))

    def reach(self, *, whole: bool = False) -> Float[np.ndarray, " 3"]:
        """How far along x, y and z the ranges extend, or the ``whole`` of the correlation."""
        each = [np.linalg.norm(s.axes, axis=0) * SUPPORT[s.shape] ** whole for s in self.structures]
        return np.max([np.zeros(3), *each], axis=0)
