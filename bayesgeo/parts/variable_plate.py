"""A NumPyro plate whose size is itself a random variable."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array, Bool, Float, Int
from numpyro.distributions import constraints
from numpyro.primitives import _PYRO_STACK, Messenger

# Keys under a site's "infer" entry, through which samplers learn the model's structure.
ENCLOSING = "variable_plates"
COUNTS = "counts_slots_of"
FILLED = "unused_slots_filled"


class ModelError(ValueError):
    """A model that cannot be sampled as it is written."""


@dataclass(eq=False)
class Slots:
    """One variable plate in one run of a model."""

    low: int
    size: int
    dim: int = -1
    active: Any = None


class TruncatedCount(dist.Distribution):
    """A prior on a count, renormalised over ``low..high``."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    pytree_data_fields = ("log_probabilities",)
    pytree_aux_fields = ("low", "high")

    def __init__(self, prior: dist.Distribution, low: int, high: int) -> None:
        self.low, self.high = low, high
        counts = np.arange(low, high + 1).reshape(-1, *(1,) * len(prior.batch_shape))
        table = jnp.moveaxis(prior.log_prob(counts), 0, -1)
        self.log_probabilities = jax.nn.log_softmax(table)
        super().__init__(batch_shape=prior.batch_shape)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(self.low, self.high)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Int[Array, "..."]:
        shape = sample_shape + self.batch_shape
        return self.low + jax.random.categorical(key, self.log_probabilities, shape=shape)

    def log_prob(self, value: Any, intermediates: Any = None) -> Float[Array, "..."]:
        chosen = jnp.asarray(value)[..., None] == np.arange(self.low, self.high + 1)
        return jnp.where(chosen, self.log_probabilities, -jnp.inf).max(-1)


def with_event_axes(mask: Any, event_dim: int) -> Any:
    """Give an array over a site's batch shape the trailing axes of its values."""
    return mask.reshape(mask.shape + (1,) * event_dim)


def _bounded(name: str, prior: dist.Distribution, max_size: int | None) -> tuple[Any, Slots]:
    support: Any = prior.support
    if not support.is_discrete or prior.event_shape:
        raise ModelError(
            f"The prior of variable plate {name!r} must be on whole numbers, such as "
            f"dist.DiscreteUniform(1, 20); got {type(prior).__name__}."
        )
    if isinstance(support, type(constraints.boolean)):
        support = constraints.integer_interval(0, 1)
    low = int(np.min(support.lower_bound))
    high = int(np.max(support.upper_bound)) if hasattr(support, "upper_bound") else None
    size = min((bound for bound in (high, max_size) if bound is not None), default=None)
    if size is None:
        raise ModelError(
            f"The prior of variable plate {name!r} has no upper bound. "
            "Give max_size=, the largest count to allow."
        )
    if not 0 <= low <= size or size < 1:
        raise ModelError(
            f"Variable plate {name!r} would count from {low} to {size}. The smallest count "
            "must be 0 or more, and the largest at least 1 and no less than the smallest."
        )
    return (prior if size == high else TruncatedCount(prior, low, size)), Slots(low, size)


class _Member(Messenger):
    """Tags each site with the plate, and takes NaN out of its unused slots."""

    def __init__(self, slots: Slots) -> None:
        self.slots = slots
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] in ("sample", "deterministic"):
            infer = msg.get("infer") or {}
            msg["infer"] = {**infer, ENCLOSING: (self.slots, *infer.get(ENCLOSING, ()))}

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == "sample" and ENCLOSING in msg["infer"]:
            _fill_unused(msg)


class _Outermost(_Member):
    """Fills unused slots before an enclosing trace takes its copy of the site."""

    def process_message(self, msg: dict[str, Any]) -> None:
        pass

    # NumPyro has no public way to act after `substitute` and before `trace`.
    def __enter__(self) -> None:
        _PYRO_STACK.insert(0, self)

    def __exit__(self, *exception: object) -> None:
        _PYRO_STACK.remove(self)


def _fill_unused(msg: dict[str, Any]) -> None:
    if msg.get(FILLED):
        return
    msg[FILLED] = True
    active, law = msg["infer"][ENCLOSING][-1].active, msg["fn"]
    if msg["is_observed"]:
        msg["fn"] = law.mask(active)
    value = jnp.asarray(msg["value"])
    if value.size and jnp.issubdtype(value.dtype, jnp.floating):
        unused = jnp.isnan(value) & ~with_event_axes(active, law.event_dim)
        value = jnp.where(unused, law.support.feasible_like(jnp.zeros_like(value)), value)
        # Stored draws of a discrete site are floats only so that they can hold NaN.
        whole = law.support.is_discrete and not msg["is_observed"]
        msg["value"] = value.astype(int) if whole else value


class _Enclosing(Messenger):
    """Reads the variable plates around a count, even where `block` hides the site."""

    plates: tuple[Slots, ...] = ()

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        self.plates = msg.get("infer", {}).get(ENCLOSING, ())


@contextmanager
def variable_plate(
    name: str, prior: dist.Distribution, *, max_size: int | None = None
) -> Iterator[Bool[Array, "slot ..."]]:
    """A plate with an unknown number of parts.

    Samples the count ``name`` from ``prior``, and gives every site inside one slot for each
    part that there could be. Yields ``active``, which is True for the first ``name`` slots;
    the model must make no use of the others.

    ``max_size`` cuts the prior off and renormalises it, and is needed if it has no upper
    bound. Plates nest: the inner count has one entry per outer slot, the inner axis goes
    leftmost, and the inner ``active`` includes the outer one.
    """
    prior, slots = _bounded(name, prior, max_size)
    enclosing = _Enclosing()
    with enclosing:
        count = numpyro.sample(name, prior, infer={COUNTS: slots})
    plate = numpyro.plate(f"{name}_slot", slots.size)
    slots.dim = plate.dim
    slots.active = np.arange(slots.size).reshape(-1, *(1,) * (-plate.dim - 1)) < jnp.asarray(count)
    if enclosing.plates:
        slots.active &= enclosing.plates[-1].active
    with _Outermost(slots), plate, _Member(slots):
        yield slots.active
