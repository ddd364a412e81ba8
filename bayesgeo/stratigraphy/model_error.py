"""Examples of a process's error: how far its rivals' predictions lie from its own.

Histories can take up most of such an error, which then shows in no misfit but biases them. This
is Kaipio and Somersalo's approximation error, found near the posterior as it varies widely.
"""

from typing import Any

import jax
import numpy as np
import xarray as xr
from jaxtyping import Array, Float

from bayesgeo.posterior.batches import Batched, take
from bayesgeo.posterior.draws import flat
from bayesgeo.stratigraphy.measurements import Measurements
from bayesgeo.stratigraphy.model import CURVES, SectionModel

EXAMPLES = 128
# A posterior that ignores the error is too narrow, so its histories are spread by this factor.
SPREAD = 2.0
# In medians. A few of those histories cross a threshold, as when a barrier drowns, and would
# outweigh all the rest.
LARGEST = 3.0


def _capped(errors: Float[np.ndarray, "example datum"]) -> Float[np.ndarray, "example datum"]:
    sizes = np.linalg.norm(errors, axis=1, keepdims=True)
    return errors * np.minimum(LARGEST * np.median(sizes) / np.where(sizes > 0, sizes, 1), 1)


def examples(
    model: SectionModel, data: Measurements, pilot: xr.DataTree
) -> dict[str, Float[np.ndarray, "example datum"]]:
    """By type of data, from the half of the ``pilot``'s draws that fit best."""
    fit, seed = flat(pilot["sample_stats"]["log_likelihood"]), pilot.attrs["seed"]
    chosen = np.random.default_rng(seed).choice(np.argsort(fit)[len(fit) // 2 :], EXAMPLES)
    draws = take(model.draws(pilot), chosen)
    curves = Batched(lambda draw: model.curves(draw, model.ages))(draws)
    low, high = np.transpose([getattr(model.prior, name) for name in CURVES])[..., None]
    curves = np.clip(curves.mean(0) + SPREAD * (curves - curves.mean(0)), low, high)

    def difference(data: Measurements, item: Any) -> dict[str, Array]:
        draw, (sea_level, supply), number = item
        process = model.process_with([draw[name] for name in model.others])
        key = jax.random.fold_in(jax.random.key(seed), number)
        rival = data.predict(process.rival(model.basin, sea_level, supply, key), model.ages)
        own = data.predict(process.layers(model.basin, sea_level, supply), model.ages)
        return {name: rival[name] - own[name] for name in own}

    found = Batched(difference, data, width=1)((draws, curves, np.arange(EXAMPLES)))
    if not all(np.isfinite(own).all() for own in found.values()):
        raise ValueError("The process or its rival gave NaN. Mend it, or set model_error to false.")
    return {name: _capped(own) for name, own in found.items()}
