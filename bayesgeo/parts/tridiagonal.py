"""The solver of implicit steps on a line."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.lax.linalg import tridiagonal_solve
from jaxtyping import Array, Float


def _library(lower: Array, diagonal: Array, upper: Array, given: Array) -> Array:
    return tridiagonal_solve(lower, diagonal, upper, given[..., None])[..., 0]


def _thomas(*system: Array) -> Array:
    """Elimination on all systems at once, where LAPACK would take them in turn."""

    def eliminate(last: Any, row: Any) -> Any:
        lower, diagonal, upper, given = row
        pivot = 1 / (diagonal - lower * last[0])
        return ((upper * pivot, (given - lower * last[1]) * pivot),) * 2

    def substitute(last: Array, row: Any) -> Any:
        return (row[1] - row[0] * last,) * 2

    rows = [array.T for array in system]
    zero = jnp.zeros_like(rows[0][0])
    _, reduced = jax.lax.scan(eliminate, (zero, zero), rows)
    return jax.lax.scan(substitute, zero, reduced, reverse=True)[1].T


def solve(*system: Float[Array, "*batch row"]) -> Float[Array, "*batch row"]:
    """From the lower, main and upper diagonals and the right-hand side, with no pivoting."""
    return jax.lax.platform_dependent(*system, cpu=_thomas, default=_library)
