"""A sum over a variable plate's parts, whose terms samplers may cache."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float
from numpyro.primitives import apply_stack

from bayesgeo.parts.variable_plate import ModelError, with_event_axes

SLOT_SUM = "slot_sum"


def _evaluate(term: Callable[..., Array], active: Array, *values: Array) -> Array:
    terms = jax.vmap(term)(*values)
    return jnp.where(with_event_axes(active, terms.ndim - 1), terms, 0).sum(0)


def slot_sum(
    name: str,
    term: Callable[..., Float[Array, "*shape"]],
    active: Bool[Array, " slot"],
    *values: Float[Array, "slot ..."],
) -> Float[Array, "*shape"]:
    """Sum ``term(values[0][j], values[1][j], ...)`` over the active slots ``j``.

    When a move changes one part, reversible jump evaluates that part's term alone. For this
    to apply, pass ``active`` and the plate's sites as they come, and transform them inside
    ``term``. Anything else gives the same result at the cost of evaluating every term.
    """
    if jnp.ndim(active) != 1:
        raise ModelError(
            f"slot_sum {name!r} needs the one-dimensional `active` of an outermost variable "
            f"plate; got shape {jnp.shape(active)}."
        )
    message = {
        "type": SLOT_SUM,
        "name": name,
        "fn": _evaluate,
        "args": (term, active, *values),
        "kwargs": {},
        "value": None,
    }
    result: Any = apply_stack(message)["value"]
    return result
