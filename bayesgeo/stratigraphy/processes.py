"""The settings of the process models, which are checked without loading JAX."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from jaxtyping import Float
from pydantic import Field

from bayesgeo.stratigraphy import climate
from bayesgeo.stratigraphy.basin import YEARS, Basin
from bayesgeo.tables.settings import Strict
from bayesgeo.tables.table import InputError

if TYPE_CHECKING:
    from bayesgeo.stratigraphy.layers import Layers

STORM_YEARS = 1.0


class Process(Strict):
    """A forward model. A user's own subclasses this, with its settings as fields."""

    # The fields that an inversion may treat as unknown. They reach `layers` as JAX scalars.
    uncertain: ClassVar[tuple[str, ...]] = ()

    def ages(self, basin: Basin) -> Float[np.ndarray, " step+1"]:
        """The ages at which steps begin and end, oldest first."""
        return np.linspace(basin.start, basin.end, basin.steps + 1)

    def check(self, basin: Basin) -> None:
        """Raise ``InputError`` if the model would be unstable on this basin."""

    def layers(self, basin: Basin, sea_level: Any, supply: Any) -> "Layers":
        """What each step leaves, given both histories at ``ages``. It must be written in JAX."""
        raise NotImplementedError

    def rival(self, basin: Basin, sea_level: Any, supply: Any, key: Any) -> "Layers":
        """The layers of a random model that is as plausible. How rivals differ from ``layers``
        shapes the model's error. By default they do not differ."""
        return self.layers(basin, sea_level, supply)


class Waves(Process):
    """BARSIM, a wave-dominated shoreface (Storms et al. 2002), with the constants of pyBarSim.

    Attributes:
        switches: ``"exact"`` follows pyBarSim. ``"soft"`` is smooth, and several times faster.
        storms, storm_seed: Whether every second step is a storm, and which sequence of them.
        erosion: Metres at the shoreline in each fair-weather step, whatever its length.
        travel: A factor on the distance that each grain size travels.
        fallout: Mud that settles on the shelf, in metres for each unit of time.
        washover: The share of the sand that crosses a narrow barrier.
        tide: The amplitude of the tides that fill a lagoon, in metres.
    """

    uncertain: ClassVar[tuple[str, ...]] = ("erosion", "travel", "fallout")

    name: Literal["waves"] = "waves"
    switches: Literal["soft", "exact"] = "soft"
    storms: bool = True
    storm_seed: int = Field(default=0, ge=0, lt=2**32)
    fair_height: float = Field(default=1.5, ge=0.2, le=10)
    storm_height: float = Field(default=6.0, ge=0.2, le=20)
    erosion: float = Field(default=0.1, ge=0)
    travel: float = Field(default=1.5, gt=0)
    fallout: float = Field(default=0.0, ge=0)
    washover: float = Field(default=0.0, ge=0, le=1)
    tide: float = Field(default=0.0, ge=0, le=20)

    def ages(self, basin: Basin) -> Float[np.ndarray, " step+1"]:
        ages = super().ages(basin)
        if self.storms:
            ages[1:-1:2] = ages[2::2] + STORM_YEARS / YEARS[basin.time_unit]
        return ages

    def weather(self, basin: Basin) -> climate.Weather:
        seed = self.storm_seed if self.storms else None
        heights = (self.fair_height, self.storm_height)
        return climate.weather(basin.steps, seed, *heights, basin.grain_sizes[0])

    def check(self, basin: Basin) -> None:
        if (self.washover or self.tide) and self.switches != "exact":
            raise InputError('Washover and tides have thresholds, so they need switches = "exact".')
        if not (np.diff(self.ages(basin)) < 0).all():
            raise InputError(
                "A storm lasts a year, so two steps must last longer. Use fewer steps."
            )
        weather = self.weather(basin)
        factor = min(self.travel, 1) if self.washover else self.travel
        shortest = factor * weather.reach.min() * climate.travel(basin.grain_sizes[-1])
        if basin.width >= shortest:
            least = int(basin.width * (basin.cells - 1) / shortest) + 2
            raise InputError(
                f"Cells are {basin.width:.0f} m wide, but the coarsest grains travel only "
                f"{shortest:.0f} m, which makes the model unstable. Use at least {least} cells."
            )
        # The cube in the law of erosion triples its response to depth.
        most = (weather.base * self.fair_height / weather.height).min() / 3
        if self.erosion >= most:
            raise InputError(f"erosion over {most:.2g} m a step would overshoot the wave base.")

    def layers(self, basin: Basin, sea_level: Any, supply: Any) -> "Layers":
        from bayesgeo.stratigraphy.waves import run

        return run(self, basin, sea_level, supply)

    def rival(self, basin: Basin, sea_level: Any, supply: Any, key: Any) -> "Layers":
        """Exact switches, and the storms in another order."""
        from bayesgeo.stratigraphy.waves import run, shuffled

        exact = self.model_copy(update={"switches": "exact"})
        return run(exact, basin, sea_level, supply, shuffled(self.weather(basin), key))


class Diffusion(Process):
    """A river-fed margin, where sediment of several grain sizes diffuses downslope.

    Attributes:
        land, sea: The diffusivities on land and just offshore, in m² for each unit of time.
        decay_depth: The depth over which the marine diffusivity falls by e. By default it is level.
        transition: The depth over which one gives way to the other. By default, the mean drop of
            the profile across one cell.
        sorting: Mobility goes as grain size to the power of minus this.
        active_layer: The thickness of the mixed surface layer. By default, twice the transition.
    """

    uncertain: ClassVar[tuple[str, ...]] = ("land", "sea", "decay_depth", "transition", "sorting")

    name: Literal["diffusion"] = "diffusion"
    land: float = Field(gt=0)
    sea: float = Field(gt=0)
    decay_depth: float | None = Field(default=None, gt=0)
    transition: float | None = Field(default=None, gt=0)
    sorting: float = Field(default=0.5, ge=0, le=2)
    active_layer: float | None = Field(default=None, gt=0)

    def check(self, basin: Basin) -> None:
        if self.transition is None and not np.ptp(basin.surface):
            raise InputError("The profile is flat, so give the transition, in metres.")

    def layers(self, basin: Basin, sea_level: Any, supply: Any) -> "Layers":
        from bayesgeo.stratigraphy.diffusion import run

        return run(self, basin, sea_level, supply)

    def rival(self, basin: Basin, sea_level: Any, supply: Any, key: Any) -> "Layers":
        """Diffusivity that varies along the section and through time."""
        from bayesgeo.stratigraphy.diffusion import run, uneven

        return run(self, basin, sea_level, supply, uneven(basin, key))
