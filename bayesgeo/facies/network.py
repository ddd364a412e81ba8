"""Conditionals that small networks have learned from a training image, one for each grid."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from bayesgeo.facies import statistics
from bayesgeo.facies.conditions import Conditions
from bayesgeo.facies.gibbs import Conditionals
from bayesgeo.facies.grid import Grid
from bayesgeo.facies.image import require_fit
from bayesgeo.facies.method import Curves
from bayesgeo.posterior.storage import atomic
from bayesgeo.tables.table import InputError

FORMAT_VERSION = 1
# By level, finest first. Bodies take their shape on one grid, where log weights are sharpened to
# close their gaps. Many sweeps of coarser grids would line them up.
SWEEPS, SHAPING, SHARPNESS = (3, 4, 40, 2, 1), 2, 1.5
RAREST = 0.05

Weights = dict[str, Any]


def logits(
    parameters: Weights, neighbours: Int[Array, "neighbour cell"]
) -> Float[Array, "facies cell"]:
    """Facies are the corners of a simplex, and an unknown cell is its centre."""
    others = jnp.arange(1, len(parameters["bias2"]), dtype="int8")[:, None, None]
    inputs = (neighbours == others).astype("float32") - (neighbours == 0).astype("float32")
    values = inputs.reshape(-1, neighbours.shape[1])
    for layer in range(3):
        values = jax.nn.relu(values) if layer else values
        values = parameters[f"matrix{layer}"] @ values + parameters[f"bias{layer}"][:, None]
    return values


@dataclass(eq=False)
class Network(Conditionals):
    """A trained model, from ``train`` or ``load``.

    Attributes:
        image: The training image, with facies numbered from 0.
        spacings: Those of each level's nodes, finest first, in cells along (z, y, x).
    """

    codes: tuple[int, ...]
    image: Int[np.ndarray, "z y x"]
    offsets: Int[np.ndarray, "neighbour 3"]
    spacings: Int[np.ndarray, "level 3"]
    weights: Weights

    fills, steered, rim = True, True, 3
    log_weights = staticmethod(logits)

    def __post_init__(self) -> None:
        self.proportions = statistics.proportions(self.image, len(self.codes))
        self.sweeps = SWEEPS[: len(self.spacings)][::-1]

    def parameters(self, level: int, given: Conditions) -> Weights:
        require_fit(self.image.shape, given.grid)
        own = {name: array[level] for name, array in self.weights.items()}
        factor = SHARPNESS if level == SHAPING else 1
        return own | {name: factor * own[name] for name in ("matrix2", "bias2")}

    def spacing(self, level: int) -> Int[np.ndarray, " 3"]:
        return self.spacings[level]

    def roughness(self, level: int) -> Float[np.ndarray, " 3"] | None:
        """Sweeps would otherwise straighten bodies. Finer grids would answer with ragged edges."""
        if level < SHAPING:
            return None
        pairs = statistics.pairs(self.image, len(self.codes), np.diag(self.spacings[level]))
        unlike = 1 - np.trace(pairs, 0, 1, 2) / np.maximum(pairs.sum((1, 2)), 1)
        return unlike / (1 - np.square(np.asarray(self.proportions)).sum())

    def support(self, lags: Int[np.ndarray, "lag 3"]) -> Float[np.ndarray, "lag facies facies"]:
        pairs = statistics.pairs(self.image, len(self.codes), lags) + 1e-9
        apart = pairs.sum(1, keepdims=True) * pairs.sum(2, keepdims=True)
        return np.log(pairs * pairs.sum((1, 2), keepdims=True) / apart + RAREST)

    def variograms(self, grid: Grid) -> Curves:
        return statistics.of_image(self.image, len(self.codes), grid)

    def save(self, path: str | Path) -> None:
        """As a NumPy archive, which holds the training image too."""
        arrays = {name: getattr(self, name) for name in ("codes", "image", "offsets", "spacings")}
        with atomic(Path(path)) as partial, partial.open("wb") as file:
            np.savez_compressed(file, format_version=FORMAT_VERSION, **arrays, **self.weights)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            with np.load(path) as archive:
                saved = dict(archive)
            if saved.pop("format_version") > FORMAT_VERSION:
                raise ValueError("a later version of bayesgeo saved it")
            codes, *arrays = (saved.pop(n) for n in ("codes", "image", "offsets", "spacings"))
        except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"Cannot read {path} as a trained model: {error}.") from error
        return cls(tuple(codes.tolist()), arrays[0], arrays[1], arrays[2], saved)
