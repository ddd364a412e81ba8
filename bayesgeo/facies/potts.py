"""The simplest Markov random field, and an example of conditionals of one's own."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from bayesgeo.facies.conditions import Conditions, checked_codes
from bayesgeo.facies.gibbs import Conditionals


@dataclass(eq=False)
class Potts(Conditionals):
    """Each like neighbour across a face multiplies a facies's odds by exp(``strength``)."""

    codes: tuple[int, ...]
    strength: float
    sweeps: Sequence[int] = (200,)

    offsets = (1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)

    def __post_init__(self) -> None:
        self.codes = checked_codes(self.codes)

    def parameters(self, level: int, given: Conditions) -> Float[Array, " facies"]:
        return jnp.full(len(self.codes), self.strength, "float32")

    @staticmethod
    def log_weights(
        parameters: Float[Array, " facies"], neighbours: Int[Array, "neighbour cell"]
    ) -> Float[Array, "facies cell"]:
        alike = neighbours == jnp.arange(len(parameters))[:, None, None]
        return parameters[:, None] * alike.sum(1)
