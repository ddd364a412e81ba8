"""Fills each facies with its own continuous property, such as grade or porosity."""

from collections.abc import Mapping

import jax
import numpy as np
import xarray as xr

from bayesgeo.facies.fields import Spectra, filtered
from bayesgeo.facies.options import Property, require_all
from bayesgeo.facies.summaries import grid_of


def fill(result: xr.DataTree, name: str, by_code: Mapping[int, Property], *, seed: int = 0) -> None:
    """Add the property ``name`` to each realization. It is independent between facies."""
    grid, facies = grid_of(result), result["posterior"]["facies"]
    require_all(name, by_code, result.attrs["codes"])
    values, draw = np.full(facies.shape, np.nan, "float32"), jax.jit(filtered)
    inside = tuple(map(slice, grid.sides))
    for code, own in by_code.items():
        random = np.random.default_rng([seed, code, *name.encode()])
        spectra = Spectra.of([own.variogram], grid)
        root = np.sqrt(spectra.power[0])
        for filled, codes in zip(values[0], facies.to_numpy()[0], strict=True):
            field = np.asarray(draw(random.standard_normal(spectra.sides, "float32"), root))
            filled[codes == code] = own.values(field[inside].reshape(codes.shape)[codes == code])
    result["posterior"][name] = xr.Variable(facies.dims, values)
