"""Stationary Gaussian fields by the fast Fourier transform, on a grid padded so as not to wrap."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import fft

from bayesgeo.facies.grid import Grid
from bayesgeo.facies.variogram import Variogram

# Padding may multiply the cells by this, or bring them to that many, or double each side.
MOST_PADDING, AFFORDABLE = 4, 2_000_000
JITTER = 1e-5  # A nugget that keeps kriging well conditioned.


class Spectra(NamedTuple):
    """The power spectra of some fields of unit variance, on a padded grid of ``sides``."""

    sides: tuple[int, ...]
    power: Float[np.ndarray, "field z y half"]

    @classmethod
    def of(cls, variograms: Sequence[Variogram], grid: Grid) -> Self:
        sides, cell = np.array(grid.sides), grid.cell[::-1]
        reach = np.max([own.reach(whole=True)[::-1] for own in variograms], axis=0)
        whole = np.minimum(reach / cell, AFFORDABLE).astype(int) * (sides > 1)
        reach, most = whole.copy(), max(MOST_PADDING * grid.size, AFFORDABLE)
        while np.prod(sides + reach, dtype=float) > most and (reach > sides).any():
            axis = (reach / sides).argmax()
            reach[axis] = max(0.9 * reach[axis], sides[axis])
        padded = tuple(fft.next_fast_len(int(n), real=True) for n in sides + reach)
        # A covariance that is cut short turns back at half the padded side, as a step would ring.
        z, y, x = (
            np.arange(n) - n // 2 if far < full else np.arange(-far, far + 1)
            for far, full, n in zip(reach, whole, padded, strict=True)
        )
        plane = np.stack(np.broadcast_arrays(x, y[:, None], 0), -1)
        wrapped, powers = np.ix_(y % padded[1], x % padded[2]), []
        for variogram in variograms:
            covariance = np.zeros(padded)
            for layer in z:
                own = variogram.correlation((plane + np.array([0, 0, layer])) * grid.cell)
                np.add.at(covariance[layer % padded[0]], wrapped, own)
            power = np.maximum(fft.rfftn(covariance).real, 0) + JITTER
            powers.append((power / fft.irfftn(power, padded)[0, 0, 0]).astype("float32"))
        return cls(padded, np.array(powers))

    def covariances(
        self, cells: Int[np.ndarray, "3 datum"]
    ) -> Float[np.ndarray, "field datum datum"]:
        """Exactly those of the fields that are drawn."""
        lags = tuple(own[:, None] - own for own in cells.astype("int32"))
        return np.array([fft.irfftn(own.astype(float), self.sides)[lags] for own in self.power])


def filtered(
    values: Float[Array, "z y x"], gain: Float[Array, "z y half"]
) -> Float[Array, "z y x"]:
    """With the root of the power, it turns white noise into a field. With the power, it spreads
    each value by the covariance."""
    return jnp.fft.irfftn(gain * jnp.fft.rfftn(values), values.shape)
