"""Facies as truncated Gaussian fields, whose covariances are fitted to an indicator variogram."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int

from bayesgeo.facies import latent, statistics, truncation
from bayesgeo.facies.conditions import UNKNOWN, Conditions, Proportions, split
from bayesgeo.facies.fields import Spectra, filtered
from bayesgeo.facies.grid import Grid
from bayesgeo.facies.method import Batch, Curves, Method
from bayesgeo.facies.variogram import Variogram
from bayesgeo.tables.table import InputError

MOST_DATA = 5000
# Chains that share their random numbers have forgotten their starts once they are this close.
FORGOTTEN = 0.05
# Sweeps end, forgotten or not, at this many or at this many products of two data.
FIRST_SWEEPS, MOST_SWEEPS, MOST_WORK = 4, 5000, 2e9


@partial(jax.jit, static_argnums=(0, 1, 2))
def _facies(
    rule: truncation.Rule,
    sides: tuple[int, ...],
    padded: tuple[int, ...],
    power: Float[Array, "field z y half"],
    cuts: Float[Array, "cut #z #y #x"],
    cells: Int[Array, "3 datum"],
    precision: Float[Array, "datum datum field"],
    values: Float[Array, "datum field"],
    seed: Array,
) -> Int[Array, "z y x"]:
    """Each field is drawn freely, and then its misfit at the data is kriged away."""

    def field(facies: Array, index: Array) -> tuple[Array, None]:
        key = jax.random.fold_in(jax.random.key(seed, impl="philox4x32"), index)
        drawn = filtered(jax.random.normal(key, padded, "float32"), jnp.sqrt(power[index]))
        if len(values):
            weights = precision[..., index] @ (values[:, index] - drawn[*cells])
            spikes = jnp.zeros_like(drawn).at[*cells].set(weights.astype("float32"))
            drawn += filtered(spikes, power[index])
        drawn = drawn[: sides[0], : sides[1], : sides[2]]
        if rule == "ordered":
            return (drawn > cuts).sum(0, dtype="int8"), None
        return facies + ((facies == index) & (drawn > cuts[index])), None

    return jax.lax.scan(field, jnp.zeros(sides, "int8"), jnp.arange(len(power)))[0]


class Plurigaussian(Method):
    """The default for a variogram, which is that of every facies's indicator.

    Args:
        proportions: By code. Their order is that of the ``rule``.
        rule: With ``"independent"``, any facies may touch any other, and earlier ones cut across
            later ones. With ``"ordered"``, each touches only those beside it in the order.
    """

    def __init__(
        self, variogram: Variogram, proportions: Proportions, rule: truncation.Rule = "independent"
    ) -> None:
        if rule not in ("independent", "ordered"):
            raise InputError(f'The rule must be "independent" or "ordered", not {rule!r}.')
        self.variogram, self.rule = variogram, rule
        self.codes, self.proportions = split(proportions)

    def variograms(self, grid: Grid) -> Curves:
        """One field cannot give several facies the same variogram, so then there is no target."""
        count = len(self.codes)
        free = self.rule == "ordered" and count > 2
        return {} if free else statistics.modelled(self.variogram, grid, count)

    def unsettled(self, history: pd.DataFrame, cells: int) -> tuple[float, float]:
        return float(history["gap"].iloc[-1]), FORGOTTEN

    def prepare(self, given: Conditions, width: int) -> Callable[[np.random.Generator], Batch]:
        if given.size > MOST_DATA:
            raise InputError(f"Data fill {given.size:,} cells; this method takes {MOST_DATA:,}.")
        grid, cells = given.grid, given.cells
        fields = truncation.latent(self.variogram, np.asarray(given.proportions), self.rule, grid)
        spectra = Spectra.of(fields, grid)
        cuts = truncation.thresholds(given.local.astype(float), self.rule)
        at_data = np.broadcast_to(cuts, (len(cuts), *grid.sides))[:, *cells]
        covariance = spectra.covariances(cells)
        matrices = (np.moveaxis(own, 0, -1) for own in (covariance, np.linalg.inv(covariance)))
        low, high = np.moveaxis(truncation.boxes(at_data, self.rule), -1, 1)
        first = np.append(given.hard[given.hard != UNKNOWN], given.soft.argmax(1))
        with jax.enable_x64():
            data = latent.Data(*jax.device_put((*matrices, low, high, given.soft)))
            starts = [latent.start(data, jnp.tile(first[:, None], width), q) for q in (0.1, 0.9)]
            history: dict[str, list] = (
                _gaps(data, *starts) if given.size else {"sweep": [0], "gap": [0.0]}
            )
            shared = jax.device_put((spectra.power, cuts.astype("float32"), cells, data.precision))

        def make(random: np.random.Generator) -> Batch:
            seed, *seeds = random.integers(2**31, size=width + 1)
            with jax.enable_x64():
                state = starts[0]
                if given.size:
                    state = latent.advance(data, state, seed, history["sweep"][-1])
                each = zip(np.moveaxis(np.asarray(state.values), -1, 0), seeds, strict=True)
                draw = partial(_facies, self.rule, grid.sides, spectra.sides, *shared)
                facies = np.array([draw(*own) for own in each])
            facies[:, *cells] = np.asarray(state.facies).T  # Rounding may have crossed a threshold.
            return Batch(facies, {name: np.array(own) for name, own in history.items()})

        return make


def _gaps(data: latent.Data, low: latent.State, high: latent.State) -> dict[str, list]:
    """The root mean square gap between chains from two starts, until it closes."""
    most = np.clip(MOST_WORK / len(low.values) ** 2, 100, MOST_SWEEPS)
    sweeps, gaps = [0], []
    while True:
        gaps.append(float(np.sqrt(np.mean(np.square(np.subtract(low.values, high.values))))))
        if (sweeps[-1] and gaps[-1] < FORGOTTEN) or sweeps[-1] >= most:
            return {"sweep": sweeps, "gap": gaps}
        more = max(sweeps[-1] // 3, FIRST_SWEEPS)
        low, high = (latent.advance(data, own, np.int64(len(gaps)), more) for own in (low, high))
        sweeps.append(sweeps[-1] + more)
