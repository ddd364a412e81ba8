"""The age mixture as a NumPyro program, after Jasra et al. (2006)."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpy.typing import ArrayLike

from bayesgeo.ages.choices import Family, Priors
from bayesgeo.ages.families import component_density, count_likelihood, draw_true_ages
from bayesgeo.ages.options import DEFAULT_BOUND, LARGEST_BOUND, PARAMETERS
from bayesgeo.inference.arguments import padding
from bayesgeo.parts.slot_sum import slot_sum
from bayesgeo.parts.variable_plate import variable_plate, with_event_axes

# The ranges of the uniform priors on a component's form. The tail runs from 50 degrees of
# freedom, which is all but normal, to 3, where the variance is still finite.
FORMS = {"skew": (-1.0, 1.0), "tail": (1 / 50, 1 / 3)}

# Peaks of counts lie within this factor of the grains' own ages, or are old enough to leave this
# many tracks in all the grains that have none.
COUNT_MARGIN, FEWEST_TRACKS = 3.0, 0.02

# Richardson and Green's alpha and g.
PRECISION_SHAPE, RATE_SHAPE = 2.0, 0.2


class GammaPrecision(dist.Distribution):
    """A standard deviation whose inverse square is Gamma(PRECISION_SHAPE, rate).

    NumPyro's ``PowerTransform`` gives the same law, at several times the cost of a whole jump.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {"rate": dist.constraints.positive}
    support = dist.constraints.positive

    def __init__(self, rate: Any) -> None:
        self.rate = rate
        super().__init__(batch_shape=jnp.shape(rate))

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return jax.lax.rsqrt(dist.Gamma(PRECISION_SHAPE, self.rate).sample(key, sample_shape))

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        scale = math.log(2 / math.gamma(PRECISION_SHAPE)) + PRECISION_SHAPE * jnp.log(self.rate)
        return scale - (2 * PRECISION_SHAPE + 1) * jnp.log(value) - self.rate / value**2


class Grains(NamedTuple):
    """Ages with 1 sigma errors, and the range that scales the priors.

    Grains not ``counted`` are padding, which lets samples of like size share compiled code.
    Exact values have a single error of 0, which spares a square root for each. With ``counts`` of
    fission tracks, ages and errors only guide the moves. ``sample`` numbers each grain's own.
    """

    age: Float[Array, " grain"]
    error: Float[Array, " #grain"]
    counted: Float[Array, " grain"]
    youngest: Float[Array, ""]
    oldest: Float[Array, ""]
    least_position: Float[Array, ""]
    counts: Float[Array, "grain 3"] | None = None
    sample: Int[Array, " grain"] | None = None
    clusters: Float[Array | np.ndarray, "3 cluster"] | None = None
    coarse: bool | None = None

    @classmethod
    def of(
        cls, age: ArrayLike, error: ArrayLike, counts: Any = None, sample: Any = None
    ) -> "Grains":
        """Sorted by age. The range runs from the least age - error to the greatest age + error."""
        age, error = np.broadcast_arrays(np.asarray(age, float), np.asarray(error, float))
        order = np.lexsort((error, age))
        age, error = age[order], error[order]
        added = 0, padding(age.size)
        youngest, oldest = (age - error).min(), (age + error).max()
        if counts is not None:
            spontaneous, induced, scale = np.transpose(counts)
            # Together, grains with no track speak of ages far below that of any one.
            rate = (induced * scale)[spontaneous == 0].sum()
            youngest = 1 / max(COUNT_MARGIN / age[0], rate / FEWEST_TRACKS)
            oldest = age[-1] * COUNT_MARGIN
        rows = np.pad(order, added, "wrap")
        least_position = max(2 * youngest - oldest, 0.0 if age[0] >= 0 else -np.inf)
        fields: Any = (
            np.pad(age, added, "wrap"),
            np.pad(error, added, "wrap") if error.any() else np.zeros(1),
            np.pad(np.ones(age.size), added),
            *map(np.asarray, (youngest, oldest, least_position)),
            *(None if own is None else np.asarray(own)[rows] for own in (counts, sample)),
        )
        return cls(*fields)

    def rough(self) -> tuple["Grains"]:
        """The model's arguments with ``clusters`` in place of the grains, and a quicker density."""
        assert self.clusters is not None
        age, error, counted = jnp.asarray(self.clusters)
        return (self._replace(age=age, error=error, counted=counted, coarse=True),)

    def own(self, weight: Array) -> Array:
        """Of a component's weight in each sample, that in each grain's own."""
        return weight if self.sample is None else jnp.asarray(weight)[self.sample]

    def sizes(self, samples: int) -> Array:
        """How many grains each sample has."""
        if self.sample is None:
            return self.counted.sum()
        return jax.ops.segment_sum(self.counted, self.sample, samples)

    @property
    def span(self) -> Float[Array, ""]:
        return self.oldest - self.youngest

    @property
    def middle(self) -> Float[Array, ""]:
        return (self.youngest + self.oldest) / 2

    @property
    def rate_of_rate(self) -> Float[Array, ""]:
        """Richardson and Green's h."""
        return 10 / self.span**2


@dataclass(frozen=True)
class Mixture:
    """A mixture of 1 to ``max_components`` components, to be called on ``Grains``.

    docs/ages.md states the priors. Each scales with the range of the ages, so that the answer
    does not depend on their unit. Several ``samples`` share the components, and each weighs
    them in its own way.
    """

    family: Family = "skew-t"
    max_components: int = DEFAULT_BOUND
    priors: Priors = "geological"
    samples: int = 1

    def __post_init__(self) -> None:
        for name, choices in [("family", Family), ("priors", Priors)]:
            if (chosen := getattr(self, name)) not in get_args(choices):
                raise ValueError(f"{name} must be one of {get_args(choices)}; got {chosen!r}.")
        if not 1 <= self.max_components <= LARGEST_BOUND:
            raise ValueError(
                f"max_components must be 1 to {LARGEST_BOUND}; got {self.max_components}."
            )

    @property
    def parameters(self) -> tuple[str, ...]:
        return PARAMETERS[self.family]

    @property
    def hyperparameters(self) -> tuple[str, ...]:
        if "spread" not in self.parameters:
            return ()
        geological = self.priors == "geological"
        return ("typical_spread", "spread_scatter") if geological else ("precision_rate",)

    def _position_prior(self, grains: Grains) -> dist.Distribution:
        if grains.counts is not None:
            return dist.LogUniform(grains.youngest, grains.oldest)
        if self.priors == "richardson-green":
            return dist.Normal(grains.middle, grains.span)
        return dist.Uniform(grains.least_position, grains.oldest + grains.span)

    def _spread_prior(self, grains: Grains) -> dist.Distribution:
        if self.priors == "richardson-green":
            rate = numpyro.sample("precision_rate", dist.Gamma(RATE_SHAPE, grains.rate_of_rate))
            return GammaPrecision(rate)
        typical = numpyro.sample("typical_spread", dist.LogNormal(jnp.log(grains.span / 20), 1.0))
        scatter = numpyro.sample("spread_scatter", dist.LogNormal(0.0, 0.3))
        return dist.LogNormal(jnp.log(typical), scatter)

    def __call__(self, grains: Grains) -> None:
        priors = {
            "weight": dist.Exponential(1.0),
            "position": self._position_prior(grains),
            **{name: dist.Uniform(*bounds) for name, bounds in FORMS.items()},
        }
        if self.samples > 1:
            priors["weight"] = dist.Exponential(np.ones(self.samples)).to_event(1)
        if "spread" in self.parameters:
            priors["spread"] = self._spread_prior(grains)
        with variable_plate("k", dist.DiscreteUniform(1, self.max_components)) as active:
            weight, *shape = (numpyro.sample(n, priors[n]) for n in ("weight", *self.parameters))

        def term(weight: Array, *shape: Array) -> Array:
            return grains.own(weight) * likelihood(grains, *shape)

        total = slot_sum("density", term, active, weight, *shape)
        log_normaliser = (grains.sizes(self.samples) * jnp.log(in_use(active, weight).sum(0))).sum()
        numpyro.factor("grains", (grains.counted * log_density(total)).sum() - log_normaliser)


def in_use(active: Array, values: Array) -> Array:
    """With 0 in the unused slots."""
    return jnp.where(with_event_axes(active, values.ndim - 1), values, 0)


def likelihood(grains: Any, *shape: Any, component: Any = None, **named: Any) -> Array:
    """Of each of some ``grains``, under one component or under its own ``component``."""
    if grains.counts is None:
        coarse = bool(getattr(grains, "coarse", False))
        return component_density(*grains[:2], *shape, **named, component=component, coarse=coarse)
    [position] = *shape, *named.values()
    return count_likelihood(grains.counts, position if component is None else position[component])


def log_density(density: Float[Array, " grain"]) -> Float[Array, " grain"]:
    """The logarithm, with a floor so that a start far from some grain is still finite."""
    return jnp.log(jnp.maximum(density, jnp.finfo(density.dtype).tiny))


def simulate(
    key: PRNGKeyArray, error: Float[Array, " grain"], weight: Float[Array, " slot"], **shape: Array
) -> Float[Array, " grain"]:
    """Synthetic measured ages, one for each error. A NaN weight marks an unused slot."""
    choice, true, noise = jax.random.split(key, 3)
    chosen = jax.random.categorical(choice, jnp.log(jnp.nan_to_num(weight)), shape=error.shape)
    ages = draw_true_ages(true, **{name: value[chosen] for name, value in shape.items()})
    return ages + error * jax.random.normal(noise, error.shape)
