"""What a process model leaves, and the record that survives later erosion."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as apart
from jaxtyping import Array, Float

# A slice holds this share of its well's thickness more, so that an empty one has a mean.
TRACE = 1e-6
BLOCK, LANES = 10, 32


class Layers(NamedTuple):
    """Each step's deposit as it was laid down. Heights are metres above the first surface.

    Attributes:
        floor: The height of the surface after the step's erosion, and before its deposit.
        thickness: That of the deposit.
        grain_size: Its arithmetic mean, in µm.
        classes: Its thickness in each class, if the model knows it.
    """

    floor: Float[Array, "step cell"]
    thickness: Float[Array, "step cell"]
    grain_size: Float[Array, "step cell"]
    classes: Float[Array, "step grain cell"] | None = None

    @classmethod
    def of_classes(cls, floor: Array, classes: Array, sizes: Array) -> "Layers":
        """One step's, from the thickness of each class."""
        thickness = reduce(jnp.add, classes)
        moment = sum(size * part for size, part in zip(sizes, classes, strict=True))
        return cls(floor, thickness, (moment + 1e-12 * sizes[0]) / (thickness + 1e-12), classes)

    def surfaces(self) -> Float[Array, "step+1 cell"]:
        """The preserved base of each layer, and the top of the last."""
        heights = jnp.vstack([self.floor, self.floor[-1] + self.thickness[-1]])
        return jax.lax.associative_scan(jnp.minimum, heights, reverse=True)

    def total(self) -> Float[Array, " cell"]:
        """The preserved thickness."""
        lowest = self.floor
        while len(lowest) > 1:  # On a CPU, min(0) takes ten times as long.
            half = (len(lowest) + 1) // 2
            lowest = apart(jnp.minimum(lowest[:half], lowest[-half:]))
        return self.floor[-1] + self.thickness[-1] - lowest[0]


def slice_means(
    surfaces: Float[Array | np.ndarray, "step+1 well"],
    values: Float[Array | np.ndarray, "step well"],
    low: Float[Array | np.ndarray, "well slice"],
    high: Float[Array | np.ndarray, "well slice"],
) -> Float[Array, "well slice"]:
    """The mean of the layers' values between two shares of each well's thickness, from its base.

    Unlike the value at a point, it changes continuously with the layers.
    """
    count = len(values)
    # The trace stands in for a well that has no deposit.
    heights = surfaces - surfaces[0] + TRACE * jnp.linspace(0, 1, count + 1, dtype="f4")[:, None]
    shares = heights / heights[-1]

    def in_rows(array: Any) -> Float[Array, "well 1 row lane"]:
        """XLA fuses a sum with its terms, and vectorises them, only over short axes."""
        padded = jnp.pad(array.T, [(0, 0), (0, -count % LANES)])
        return apart(padded.reshape(len(padded), 1, -1, LANES))

    bases, tops, values = map(in_rows, (shares[:-1], shares[1:], values))
    overlap = jnp.minimum(tops, high[..., None, None]) - jnp.maximum(bases, low[..., None, None])
    return apart((jnp.maximum(overlap, 0) * values).sum((2, 3))) / (high - low)


def accumulate(step: Callable[[Any, Any], tuple[Any, Layers]], state: Any, forcing: Any) -> Layers:
    """``jax.lax.scan``'s layers. XLA compiles a loop as one function only if it writes little."""
    steps = len(jax.tree.leaves(forcing)[0])
    blocks = -(-steps // BLOCK)
    order = np.minimum(np.arange(blocks * BLOCK), steps - 1).reshape(blocks, BLOCK)
    forcing = jax.tree.map(lambda array: array[order], forcing)
    _, layers = jax.lax.scan(partial(jax.lax.scan, step), state, forcing)
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:])[:steps], layers)
