"""A well's rocks and measurements, checked. Lengths are in metres, ages in Ma, and the rest SI."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from bayesgeo.basin.options import MOST_EROSIONS, MOST_UNCERTAIN, Erosion
from bayesgeo.tables.table import InputError, listed
from bayesgeo.thermochron.samples import Sample

# Depths and ages that agree this closely are taken to meet.
TOUCHING_DEPTH, TOUCHING_AGE = 0.11, 1e-6
MOST_UNITS, MOST_DEPTHS, MOST_SAMPLES = 300, 300, 30


class Lithology(NamedTuple):
    """Porosity is ``porosity * exp(-decay * depth)``. The rest are those of the grains."""

    porosity: float
    decay: float
    conductivity: float
    density: float = 2650.0
    heat_capacity: float = 900.0
    heat_production: float = 1.25e-6


# Compaction is from Sclater and Christie (1980). Conductivities are usual values, not constants.
LITHOLOGIES = {
    "shale": Lithology(0.63, 0.51e-3, 2.5, 2700),
    "sand": Lithology(0.49, 0.27e-3, 3.5),
    "sandstone": Lithology(0.49, 0.27e-3, 3.5),
    "chalk": Lithology(0.70, 0.71e-3, 3.2, 2710),
    "shaly sand": Lithology(0.56, 0.39e-3, 3.0, 2680),
    "water": Lithology(0, 0, 0.65, 1025, 4181, 0),
}


class Layer(NamedTuple):
    """A unit, or an eroded section, with the share of each lithology in it."""

    top_age: float
    bottom_age: float
    shares: Mapping[str, float]
    top: float
    bottom: float
    erosion: Erosion | None = None


@dataclass(frozen=True, eq=False)
class Well:
    """From ``read``.

    Attributes:
        units: From the top down: ``unit``, ``top``, ``bottom``, ``top_age``, ``bottom_age``, the
            ``shares`` of lithologies, and a ``place`` for messages.
        surface: The (age, °C) of the surface.
        reflectance: ``depth``, ``value`` in %Ro, and ``error``, which may be NaN.
        temperatures: Likewise in °C, and whether each is ``raw`` from the bottom of the hole.
        samples: Those with fission tracks or helium ages.
    """

    name: str
    units: pd.DataFrame = field(repr=False)
    lithologies: Mapping[str, Lithology] = field(repr=False)
    surface: Float[np.ndarray, "node 2"] = field(repr=False)
    reflectance: pd.DataFrame = field(repr=False)
    temperatures: pd.DataFrame = field(repr=False)
    samples: Sequence[Sample] = field(repr=False)
    erosion: Sequence[Erosion]
    notes: tuple[str, ...] = field(repr=False)

    def __post_init__(self) -> None:
        if (
            len(self.units) > MOST_UNITS
            or len(self.depths) > MOST_DEPTHS
            or len(self.samples) > MOST_SAMPLES
        ):
            raise InputError(
                f"Well {self.name!r} may have {MOST_UNITS} units, data at {MOST_DEPTHS} depths, "
                f"and {MOST_SAMPLES} samples of apatite. Average or join some."
            )
        if len(self.erosion) > MOST_EROSIONS or len(self.uncertain) > MOST_UNCERTAIN:
            raise InputError(
                f"A well may have {MOST_EROSIONS} erosions, {MOST_UNCERTAIN} of them uncertain."
            )
        if faults := list(self._faults()):
            raise InputError(" ".join([*faults[:6], "Mend the file, or give corrections."]))
        self.layers()

    @property
    def start(self) -> float:
        return float(self.units["bottom_age"].iloc[-1])

    @property
    def base(self) -> float:
        return float(self.units["bottom"].iloc[-1])

    @property
    def sample_depths(self) -> Float[np.ndarray, " sample"]:
        return np.array([-1000 * (sample.height or 0) for sample in self.samples]).round(6)

    @property
    def depths(self) -> Float[np.ndarray, " depth"]:
        """Those with data."""
        return np.unique(
            np.hstack([self.reflectance["depth"], self.temperatures["depth"], self.sample_depths])
        )

    @property
    def uncertain(self) -> list[Erosion]:
        return [erosion for erosion in self.erosion if np.ptp(erosion.thickness)]

    @property
    def size(self) -> int:
        return len(self.reflectance) + len(self.temperatures) + sum(s.n_data for s in self.samples)

    def horizons(self, chosen: Sequence[float]) -> Float[np.ndarray, " horizon"]:
        """By default, the base."""
        if max(depths := chosen or (self.base,)) > self.base:
            raise InputError(
                f"The horizons of {self.name!r} must lie above its base, {self.base:g} m."
            )
        return np.unique(depths)

    def with_eroded(self, thicknesses: Iterable[float]) -> "Well":
        """With these in place of the ranges of the uncertain erosions."""
        given = {
            e: e.model_copy(update={"thickness": (t, t)})
            for e, t in zip(self.uncertain, thicknesses, strict=True)
        }
        return replace(self, erosion=[given.get(erosion, erosion) for erosion in self.erosion])

    def _faults(self) -> Iterator[str]:
        above, bottom, age = "the surface", 0.0, 0.0
        for row in self.units.itertuples():
            own = f"{row.place}: unit {row.unit!r} of {self.name!r}"
            if row.bottom <= row.top:
                yield f"{own} has its bottom at {row.bottom:g} m, no deeper than its top."
            if row.bottom_age <= row.top_age:
                yield f"{own} has a bottom age of {row.bottom_age:g} Ma, no older than its top's."
            if abs(row.top - bottom) > TOUCHING_DEPTH:
                how = "overlaps" if row.top < bottom else "leaves a gap under"
                yield (
                    f"{own} begins at {row.top:g} m, so it {how} {above}, "
                    f"which ends at {bottom:g} m."
                )
            if row.top_age < age - TOUCHING_AGE:
                yield (
                    f"{own} has a top age of {row.top_age:g} Ma, younger than {above} above it, "
                    f"which began at {age:g} Ma."
                )
            above, bottom, age = repr(row.unit), row.bottom, row.bottom_age

    def layers(self) -> list[Layer]:
        """From the top down, with each eroded section in its unconformity."""
        units = self.units[["top_age", "bottom_age", "shares", "bottom"]].itertuples(index=False)
        waiting = sorted(self.erosion, key=lambda e: e.ages)
        layers = list[Layer]()
        young = 0.0
        top = 0.0
        for top_age, bottom_age, shares, bottom in units:
            while waiting and waiting[0].ages[0] < top_age:
                erosion = waiting.pop(0)
                old = min(top_age, waiting[0].ages[0]) if waiting else top_age
                first, last = erosion.deposited or (erosion.ages[1], old)
                if not young <= erosion.ages[0] < erosion.ages[1] <= first < last <= old:
                    raise InputError(
                        f"Well {self.name!r} has room from {old:g} to {young:g} Ma for a section "
                        f"to be laid down and then eroded, which {erosion.ages[::-1]} does not fit."
                    )
                if (name := erosion.lithology) and name.casefold() not in self.lithologies:
                    raise InputError(
                        f"There is no lithology {name!r}: {listed(list(self.lithologies))}."
                    )
                layers.append(
                    Layer(
                        first, last, {name.casefold(): 1.0} if name else shares, top, top, erosion
                    )
                )
                young = last
            layers.append(Layer(top_age, bottom_age, shares, top, bottom))
            young, top = bottom_age, bottom
        if waiting:
            raise InputError(
                f"The erosion at {waiting[0].ages[::-1]} Ma is in no unconformity of {self.name!r}."
            )
        return layers

    def deposited(self, depths: Float[np.ndarray, " depth"]) -> Float[np.ndarray, " depth"]:
        """The age of the rock at each depth. At a boundary, it is that of the unit above."""
        row = self.units.iloc[
            np.searchsorted(self.units["bottom"], depths).clip(0, len(self.units) - 1)
        ]
        share = ((depths - row["top"]) / (row["bottom"] - row["top"])).clip(0, 1)
        return (row["top_age"] + share * (row["bottom_age"] - row["top_age"])).to_numpy()
