"""Reads a model's structure from one abstract run: its sites, plates, sums and cells."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.extend.core import Literal, get_opaque_trace_state
from numpyro import handlers
from numpyro.primitives import Messenger

from bayesgeo.parts.slot_sum import SLOT_SUM
from bayesgeo.parts.variable_plate import COUNTS, ENCLOSING, FILLED, ModelError
from bayesgeo.parts.voronoi import CELLS

Trace = Mapping[str, dict[str, Any]]


@dataclass(frozen=True)
class Site:
    """An unknown or a deterministic quantity. ``plates`` run from the outermost inward.

    It is ``bounded`` if each of its numbers lies in an interval.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    event_dim: int
    discrete: bool
    plates: tuple[str, ...]
    axis_names: Mapping[int, str]
    elementwise: bool = False
    bounded: bool = False
    improper: bool = False
    scaled: bool = False


@dataclass(frozen=True)
class Plate:
    """A variable plate, known by the name of its count. ``sites`` include nested ones."""

    low: int
    size: int
    dim: int
    sites: tuple[str, ...]
    parents: tuple[str, ...]


@dataclass(frozen=True)
class Sum:
    """A slot sum. A change to any site in ``shared`` outdates every one of its terms."""

    plate: str
    own: frozenset[str]
    shared: frozenset[str]


@dataclass(frozen=True)
class Cells:
    """A Voronoi field. A change to any site in ``geometry`` moves its cells.

    ``site`` and ``value`` name its arguments if they are the ``plate``'s own sites, untransformed.
    ``fixed`` says that its points are known.
    """

    plate: str
    site: str | None
    value: str | None
    geometry: frozenset[str]
    fixed: bool


@dataclass(frozen=True, eq=False)
class Structure:
    """What a sampler needs to know of a model."""

    latent: Mapping[str, Site]
    deterministic: Mapping[str, Site]
    plates: Mapping[str, Plate]
    sums: Mapping[str, Sum]
    cells: Mapping[str, Cells]
    observed: Mapping[str, Site]
    likelihood_sites: frozenset[str]

    @property
    def sites(self) -> Mapping[str, Site]:
        """Those that a draw holds."""
        return {**self.latent, **self.deterministic}

    @property
    def counts(self) -> list[str]:
        """The plates whose size is unknown: not those conditioned on."""
        return [name for name in self.plates if name in self.latent]


def is_latent(site: Mapping[str, Any]) -> bool:
    return bool(site["type"] == "sample" and not site["is_observed"])


def is_fixed_count(site: Mapping[str, Any]) -> bool:
    """A count that is conditioned on chooses the model, so its density belongs to the prior."""
    return bool(site["type"] == "sample" and site["is_observed"] and COUNTS in site["infer"])


def is_datum(site: Mapping[str, Any]) -> bool:
    return site["type"] == "sample" and not is_latent(site) and not is_fixed_count(site)


def is_improper(law: Any) -> bool:
    """Whether drawing from ``law`` fails, or disagrees with its ``log_prob``."""
    if isinstance(law, dist.ExpandedDistribution | dist.Independent):
        return is_improper(law.base_dist)
    return isinstance(law, dist.ImproperUniform | dist.MaskedDistribution)


class Assign(Messenger):
    """Gives each unknown the value that ``choose`` returns for its site, and names each field."""

    def __init__(self, choose: Callable[[dict[str, Any]], Any]) -> None:
        self.choose, self.fields, self.level = choose, 0, get_opaque_trace_state()
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        # What is computed within the model's own `vmap` or `jit` cannot be taken out of it.
        if msg["type"] == CELLS and get_opaque_trace_state() == self.level:
            self.fields += 1
            msg["name"] = f"{CELLS} {self.fields}"
        if is_latent(msg):
            if msg["value"] is None:
                msg["value"], msg[FILLED] = self.choose(msg), True
            else:
                # The model fixed this site itself, with `substitute`.
                msg["is_observed"] = True


def site_log_density(site: Mapping[str, Any]) -> jax.Array:
    """A sample site's log density by batch element: 0 in unused slots, -inf off its support."""
    law, value = site["fn"], site["value"]
    density = law.log_prob(value)
    # A mask may hide missing observations, which lie in no support.
    if jnp.size(value) and (is_latent(site) or not is_improper(law)):
        density = jnp.where(law.support(value), density, -jnp.inf)
    if site["scale"] is not None:
        density = jnp.where(site["scale"] == 0, 0, site["scale"] * density)
    plates = site["infer"].get(ENCLOSING)
    return jnp.where(plates[-1].active, density, 0) if plates else density


def log_likelihood(trace: Trace) -> jax.Array:
    observed = [site for site in trace.values() if is_datum(site)]
    return sum((site_log_density(site).sum() for site in observed), jnp.zeros(()))


def _placeholder(site: Mapping[str, Any]) -> jax.Array:
    law = site["fn"]
    shape = law.shape(site["kwargs"].get("sample_shape", ()))
    return jnp.zeros(shape, int if law.support.is_discrete else float)


def is_elementwise(law: Any) -> bool:
    """Whether ``law`` is continuous, with no constraint that ties its numbers together."""
    support = law.support
    while isinstance(support, dist.constraints.independent):
        support = support.base_constraint
    return bool(not support.is_discrete and support.event_dim == 0)


def _traits(law: Any, scale: Any) -> tuple[bool, bool, bool, bool]:
    bounded = hasattr(law.support, "lower_bound") and hasattr(law.support, "upper_bound")
    return is_elementwise(law), bounded and is_elementwise(law), is_improper(law), scale is not None


def _describe(
    trace: Trace,
) -> tuple[dict[str, Site], dict[str, Site], dict[str, Site], dict[str, Plate]]:
    counts = {s["infer"][COUNTS]: name for name, s in trace.items() if COUNTS in s.get("infer", ())}

    def enclosing(name: str) -> tuple[str, ...]:
        plates = trace[name].get("infer", {}).get(ENCLOSING, ())
        if any(slots not in counts for slots in plates):
            raise ModelError(f"Site {name!r} is in a variable plate whose count `block` hides.")
        return tuple(counts[slots] for slots in plates)

    def site(name: str) -> Site:
        message = trace[name]
        value, frames = jnp.asarray(message["value"]), message.get("cond_indep_stack", ())
        if message["type"] == "sample":
            event_dim, discrete = message["fn"].event_dim, message["fn"].support.is_discrete
        else:
            event_dim = max(value.ndim + min((frame.dim for frame in frames), default=0), 0)
            discrete = not jnp.issubdtype(value.dtype, jnp.floating)
        names = {
            axis: frame.name
            for frame in frames
            if (axis := value.ndim - event_dim + frame.dim) >= 0 and value.shape[axis] == frame.size
        }
        traits = _traits(message["fn"], message["scale"]) if message["type"] == "sample" else ()
        return Site(value.shape, value.dtype, event_dim, discrete, enclosing(name), names, *traits)

    latent = {name: site(name) for name in trace if is_latent(trace[name])}
    deterministic = {name: site(name) for name in trace if trace[name]["type"] == "deterministic"}
    plates = {
        name: Plate(
            slots.low,
            slots.size,
            slots.dim,
            tuple(member for member in latent if name in latent[member].plates),
            enclosing(name),
        )
        for slots, name in counts.items()
    }
    return latent, deterministic, {n: site(n) for n in trace if is_datum(trace[n])}, plates


def dependencies(function: Callable[[Any], Any], values: Mapping[str, Any]) -> Any:
    """For each array that ``function`` returns, the names in ``values`` that can reach it."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)(dict(values))
    jaxpr = closed.jaxpr
    reached = {v: frozenset([name]) for v, name in zip(jaxpr.invars, sorted(values), strict=True)}

    def sources(variables: Any) -> frozenset[str]:
        found = (reached.get(v, ()) for v in variables if not isinstance(v, Literal))
        return frozenset().union(*found)

    for equation in jaxpr.eqns:
        reached.update(dict.fromkeys(equation.outvars, sources(equation.invars)))
    return jax.tree.unflatten(jax.tree.structure(shapes), [sources([v]) for v in jaxpr.outvars])


def read_structure(model: Callable[[], Any]) -> Structure:
    """Describe ``model``, which takes no arguments. Call it under a JAX trace: nothing is run."""

    def run(choose: Callable[[dict[str, Any]], Any]) -> Trace:
        with handlers.block(), handlers.trace() as trace, Assign(choose):
            handlers.seed(model, jax.random.key(0))()
        return trace

    first = run(_placeholder)
    latent, deterministic, observed, plates = _describe(first)
    if not latent:
        raise ModelError("The model has no unknowns: every sample site is observed.")
    cacheable: dict[str, tuple[str, frozenset[str]]] = {}
    fields: dict[str, tuple[str, str | None, str | None]] = {}

    def outputs(values: Mapping[str, Any]) -> Any:
        trace, inputs = run(lambda site: values[site["name"]]), {}
        masks = {id(trace[plate]["infer"][COUNTS].active): plate for plate in plates}

        def members(plate: str) -> dict[int, str]:
            return {id(values[member]): member for member in plates[plate].sites}

        for name, site in trace.items():
            if site["type"] == SLOT_SUM and (plate := masks.get(id(site["args"][1]))):
                (term, _, *arguments), own = site["args"], members(plate)
                cacheable[name] = plate, frozenset(own[id(a)] for a in arguments if id(a) in own)
                blank = [jnp.zeros(a.shape[1:], a.dtype) for a in arguments]
                inputs[name] = [term(*blank), *(a for a in arguments if id(a) not in own)]
            if site["type"] == CELLS and (plate := masks.get(id(site["args"][3]))):
                (x, place, value, active), own = site["args"], members(plate)
                fields[name] = plate, own.get(id(place)), own.get(id(value))
                inputs[name] = [jnp.asarray(array) for array in (x, place, active)]
        return log_likelihood(trace), inputs

    shapes = {name: jax.ShapeDtypeStruct(site.shape, site.dtype) for name, site in latent.items()}
    likelihood_sites, inputs = dependencies(outputs, shapes)
    # Updating a total in place of summing afresh loses too many digits in single precision.
    sums = {
        name: Sum(plate, own, frozenset().union(*inputs[name]))
        for name, (plate, own) in cacheable.items()
        if jnp.result_type(float) == jnp.float64
    }
    cells = {
        name: Cells(*names, frozenset().union(*inputs[name]), not inputs[name][0])
        for name, names in fields.items()
    }
    return Structure(latent, deterministic, plates, sums, cells, observed, likelihood_sites)
