"""A model bound to its arguments, and the evaluation of its density."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from numpyro import handlers
from numpyro.primitives import Messenger

from bayesgeo.inference.cache import Cache, CellCache, Edits, Point, Values, select
from bayesgeo.inference.structure import (
    Assign,
    Structure,
    Trace,
    is_datum,
    log_likelihood,
    read_structure,
    site_log_density,
)
from bayesgeo.parts.variable_plate import COUNTS, ENCLOSING, with_event_axes


class Evaluation(NamedTuple):
    """A proposal's densities, and ``settle(accepted)``, which gives the chain's next point."""

    log_prior: Float[Array, ""]
    log_likelihood: Float[Array, ""]
    settle: Callable[[Any], Point]
    summed_afresh: set[str]


@dataclass(frozen=True, eq=False)
class Program:
    """A NumPyro model with its arguments and its structure.

    Chains sample the prior times the likelihood to the ``power``, which tempering lowers.
    Nested sampling keeps the log likelihood above a ``floor``.
    """

    model: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    structure: Structure
    power: Any = 1.0
    floor: Any = None

    @property
    def tempered(self) -> bool:
        """Whether the power may be other than 1."""
        return not isinstance(self.power, float)

    def log_density(self, point: "Point | Evaluation") -> Float[Array, ""]:
        """The density that chains sample, or -inf if the prior or likelihood is not finite."""
        total = point.log_prior + self.power * point.log_likelihood
        above = True if self.floor is None else point.log_likelihood > self.floor
        return jnp.where(jnp.isfinite(total) & above, total, -jnp.inf)

    def run(self, choose: Callable[[dict[str, Any]], Any], cache: Messenger | None = None) -> Trace:
        """Trace the model, with ``choose(site)`` as the value of each unknown."""
        with handlers.block(), handlers.trace() as trace, cache or Messenger(), Assign(choose):
            self.model(*self.args, **self.kwargs)
        return trace

    def trace(self, values: Values, current: Point | None = None) -> Trace:
        """Trace the model at ``values``; at the ``current`` point its sums are reused."""
        cache = current and Cache(self.structure, current, Edits())
        return self.run(lambda site: values[site["name"]], cache)

    def point(self, values: Values, current: Point | None = None) -> Point:
        """Evaluate the model at ``values``; at the ``current`` point its sums are reused."""
        cache = Cache(self.structure, current, Edits())
        trace = self.run(lambda site: values[site["name"]], cache)
        sums = {name: keep(jnp.array(True)) for name, keep in cache.keep.items()}
        return Point(values, log_prior(trace), log_likelihood(trace), sums, cache.cells)

    def _proposed(self, values: Values, edits: Edits, cache: Messenger) -> tuple[Trace, Array]:
        """Trace a proposal, and give its log prior. No solver sees a value off the support."""
        latent, penalties = self.structure.latent, []

        def choose(site: dict[str, Any]) -> Array:
            name, support = site["name"], site["fn"].support
            value = values[name]
            walked = latent[name].discrete and name not in self.structure.plates
            if name not in edits.sites and not (walked and name in edits.slot_sites):
                return value
            inside, plates = support(value), site["infer"].get(ENCLOSING)
            unused = ~plates[-1].active if plates else False
            penalties.append(jnp.where(jnp.all(inside | unused), 0, -jnp.inf))
            harmless = support.feasible_like(value).astype(value.dtype)
            return jnp.where(with_event_axes(inside, support.event_dim), value, harmless)

        trace = self.run(choose, cache)
        return trace, log_prior(trace) + sum(penalties)

    def differentiable(self, values: Values, current: Point, edits: Edits) -> tuple[Array, Array]:
        """The log prior and likelihood of a proposal, in a form that JAX can differentiate."""
        trace, prior = self._proposed(values, edits, CellCache(self.structure, current, edits))
        return prior, log_likelihood(trace)

    def evaluate(self, values: Values, current: Point, edits: Edits, certain: bool) -> Evaluation:
        """Evaluate a proposal, reusing whatever of ``current`` its ``edits`` leave valid.

        If acceptance is ``certain``, cached terms are overwritten in place.
        """
        cache = Cache(self.structure, current, edits, certain, self.tempered)
        trace, prior = self._proposed(values, Edits() if certain else edits, cache)
        affected = self.structure.likelihood_sites & edits.touched
        likelihood = log_likelihood(trace) if affected else current.log_likelihood

        def settle(accepted: Array) -> Point:
            kept = select(accepted, (values, prior, likelihood), current[:3])
            sums = {name: keep(accepted) for name, keep in cache.keep.items()}
            return Point(*kept, sums, select(accepted, cache.cells, current.cells))

        return Evaluation(prior, likelihood, settle, cache.afresh if certain else set())

    def draw(self, values: Values, current: Point | None = None) -> Values:
        """The unknowns and deterministic sites as they are stored: NaN in unused slots."""
        trace, draw = self.trace(values, current), {}
        for name, site in self.structure.sites.items():
            draw[name] = jnp.asarray(trace[name]["value"])
            if site.plates:
                active = trace[site.plates[-1]]["infer"][COUNTS].active
                if active.ndim <= len(site.shape):
                    active = with_event_axes(active, site.event_dim)
                    draw[name] = jnp.where(active, draw[name], jnp.nan)
        return draw

    def filled(self, draw: Values, key: Any = None) -> Values:
        """The inverse of ``draw``, with no NaN in unused slots. A ``key`` draws what is missing."""
        latent = self.structure.latent

        def choose(site: dict[str, Any]) -> Array:
            name, law = site["name"], site["fn"]
            if name in draw:
                value = jnp.asarray(draw[name])
                value = jnp.where(
                    jnp.isnan(value), law.support.feasible_like(jnp.zeros_like(value)), value
                )
            else:
                own = jax.random.fold_in(key, list(latent).index(name))
                value = law.sample(own, site["kwargs"]["sample_shape"])
            return value.astype(latent[name].dtype)

        trace = self.run(choose)
        return {name: trace[name]["value"] for name in latent}


def bind(model: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Program:
    """Read the structure of ``model`` under these arguments, without computing anything."""
    found = []
    jax.eval_shape(lambda: found.append(read_structure(lambda: model(*args, **kwargs))))
    return Program(model, args, kwargs, found[0])


def log_prior(trace: Trace) -> Array:
    # Adding arrays of one shape first leaves one reduction a plate, not one a site.
    by_shape: dict[tuple[int, ...], Any] = {}
    sites = (site for site in trace.values() if site["type"] == "sample" and not is_datum(site))
    for density in map(site_log_density, sites):
        by_shape[jnp.shape(density)] = by_shape.get(jnp.shape(density), 0.0) + density
    return sum((jnp.sum(density) for density in by_shape.values()), jnp.zeros(()))
