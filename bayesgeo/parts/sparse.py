"""A known sparse matrix, such as the lengths of rays in pixels, applied to many chains at once."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float, UInt32
from scipy import sparse

from bayesgeo.parts.variable_plate import ModelError

ROWS_A_TILE, ENTRIES_A_ROW = 64, 8


class Tiles(NamedTuple):
    """The entries in dense tiles. Rows of like length share a ``band``, so little is padding."""

    band: UInt32[np.ndarray, " tile"]
    column: UInt32[np.ndarray, "tile entry row"]
    weight: Float[np.ndarray, "tile entry row"]
    place: UInt32[np.ndarray, " row"]


def _tiled(matrix: Any) -> Tiles:
    lengths = np.diff(matrix.indptr)
    order = np.argsort(-lengths, kind="stable")
    tiles = np.maximum(-(-lengths[order[::ROWS_A_TILE]] // ENTRIES_A_ROW), 1)
    place = np.argsort(order)
    band, row = np.divmod(np.repeat(place, lengths), ROWS_A_TILE)
    tile, entry = np.divmod(
        np.arange(matrix.nnz) - np.repeat(matrix.indptr[:-1], lengths), ENTRIES_A_ROW
    )
    index = (tile + (np.cumsum(tiles) - tiles)[band], entry, row)
    shape = (tiles.sum(), ENTRIES_A_ROW, ROWS_A_TILE)
    # Padding reads a zero that is put after the vector, as any true entry may be infinite.
    column, weight = np.full(shape, matrix.shape[1], np.uint32), np.zeros(shape)
    column[index], weight[index] = matrix.indices, matrix.data
    bands = np.repeat(np.arange(len(tiles), dtype=np.uint32), tiles)
    return Tiles(bands, column, weight, place.astype(np.uint32))


def _multiply(tiles: Tiles, vectors: Float[Array, "column chain"]) -> Float[Array, "row chain"]:
    vectors = jax.lax.optimization_barrier(jnp.pad(vectors, [(0, 1), (0, 0)]))

    def add(bands: Array, tile: Any) -> tuple[Array, None]:
        band, column, weight = tile
        total = (vectors.at[column].get(mode="promise_in_bounds") * weight[..., None]).sum(0)
        return jax.lax.dynamic_update_index_in_dim(bands, bands[band] + total, band, 0), None

    shape = -(-len(tiles.place) // ROWS_A_TILE), ROWS_A_TILE, vectors.shape[1]
    bands, _ = jax.lax.scan(add, jnp.zeros(shape), tiles[:3])
    return bands.reshape(-1, shape[2]).at[tiles.place].get(mode="promise_in_bounds")


# A primitive of its own, so that neither `vmap` nor `grad` falls back on gathers and scatters.
_PRODUCT = Primitive("sparse_product")


def _evaluate(vectors: Array, *arrays: Any) -> Array:
    return _multiply(Tiles(*arrays[:4]), vectors)


def _shape(vectors: Any, *arrays: Any) -> Any:
    return vectors.update(shape=(arrays[3].shape[0], vectors.shape[1]))


def _transpose(cotangent: Any, vectors: Any, *arrays: Array) -> list[Any]:
    return [_PRODUCT.bind(ad.instantiate_zeros(cotangent), *arrays[4:], *arrays[:4]), *[None] * 8]


def _with_chains_last(operands: Any, axes: Any) -> tuple[Array, int]:
    """Each entry then meets all the chains' values side by side, as one vector operation."""
    if any(axis is not None for axis in axes[1:]):
        return jax.vmap(_evaluate, tuple(axes))(*operands), 0
    vectors = jnp.moveaxis(operands[0], axes[0], 1)
    product = _PRODUCT.bind(vectors.reshape(len(vectors), -1), *operands[1:])
    return product.reshape(len(product), *vectors.shape[1:]), 1


_PRODUCT.def_impl(jax.jit(_evaluate))
_PRODUCT.def_abstract_eval(_shape)
mlir.register_lowering(_PRODUCT, mlir.lower_fun(_evaluate, multiple_results=False))
ad.defjvp(_PRODUCT, lambda tangent, vectors, *arrays: _PRODUCT.bind(tangent, *arrays), *[None] * 8)
ad.primitive_transposes[_PRODUCT] = _transpose
batching.primitive_batchers[_PRODUCT] = _with_chains_last


class SparseMatrix(NamedTuple):
    """From ``bg.sparse_matrix``. It is a constant: ``matrix @ vector`` has no gradient in it."""

    rows: Tiles
    columns: Tiles

    def __matmul__(self, vector: Float[Array, "column ..."]) -> Float[Array, "row ..."]:
        vector = jnp.asarray(vector, float)
        if vector.ndim not in (1, 2) or len(vector) != len(self.columns.place):
            raise ModelError(
                f"The matrix has {len(self.columns.place)} columns; got shape {vector.shape}."
            )
        arrays = map(jnp.asarray, (*self.rows, *self.columns))
        product = _PRODUCT.bind(vector.reshape(len(vector), -1), *arrays)
        return product.reshape(-1, *vector.shape[1:])


def sparse_matrix(matrix: Any) -> SparseMatrix:
    """Prepare a SciPy sparse matrix, or a dense one full of zeros. Call it outside the model."""
    if np.ndim(matrix) != 2 or 0 in np.shape(matrix):
        raise ModelError(f"A matrix needs rows and columns; got shape {np.shape(matrix)}.")
    matrix = sparse.csr_array(matrix, dtype=float)
    if not np.isfinite(matrix.data).all():
        raise ModelError("The matrix holds NaN or infinity. Give 0 where there is no entry.")
    return SparseMatrix(_tiled(matrix), _tiled(matrix.T.tocsr()))
