"""From a series to the posterior of its change points."""

from functools import lru_cache, partial
from typing import Any, get_args

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from numpy.typing import ArrayLike
from scipy import stats

from bayesgeo.changepoints.choices import Prior, Shape
from bayesgeo.changepoints.model import ChangePoints
from bayesgeo.changepoints.moves import LONG_SERIES, moves
from bayesgeo.changepoints.options import DEFAULT_BOUND, LARGEST_BOUND, Checked, checked_series
from bayesgeo.changepoints.segments import Series
from bayesgeo.changepoints.summaries import segments
from bayesgeo.inference.bound import sample_under_bound
from bayesgeo.inference.kernels import ReversibleJump
from bayesgeo.inference.position import Position
from bayesgeo.posterior.draws import FEWEST_DRAWS, MOST_POINTS, flat, over_draws, thinned
from bayesgeo.tables.table import InputError

# The first curve must converge at this many places, evenly spaced.
WATCHED_PLACES = 8


def _watched(model: ChangePoints, position: Position, key: PRNGKeyArray) -> dict[str, Array]:
    edges, places = model.edges(position.values), (np.arange(WATCHED_PLACES) + 0.5) / WATCHED_PLACES
    levels = model.segments(position.program.args[0], edges)(position["noise"]).middle()
    return {"level": levels[(edges[1:] <= places[:, None]).sum(1), 0]}


@lru_cache(maxsize=8)
def _kernel(model: ChangePoints, long: bool) -> ReversibleJump:
    """Kept, so that series of like size share compiled code."""
    return ReversibleJump(
        model, moves=moves(model, long), default_moves=False, derived=partial(_watched, model)
    )


@partial(jax.jit, static_argnums=(0, 1))
def _curves(model: ChangePoints, most: int, series: Series, draws: Any, key: PRNGKeyArray) -> Any:
    """For each draw of one chain, its edges and a draw of the levels that were integrated out."""

    def one(values: dict[str, Array], key: PRNGKeyArray) -> Any:
        edges = model.edges(values)[: most + 1]
        return edges, *model.segments(series, edges)(values["noise"]).draw(key)

    return jax.vmap(one)(draws, jax.random.split(key, len(draws["noise"])))


def _in_own_units(
    result: xr.DataTree, model: ChangePoints, series: Series, checked: Checked
) -> xr.Dataset:
    posterior = {name: values.to_numpy() for name, values in result["posterior"].items()}
    k, (low, high) = posterior["k"], checked.extent
    with jax.enable_x64():
        # A stream that no chain has used.
        key = jax.random.fold_in(jax.random.key(result.attrs["seed"], impl="philox4x32"), 2**31)
        given, most = jax.tree.map(jnp.asarray, series), int(k.max())
        chains = [
            _curves(
                model, most, given, {name: values[chain] for name, values in posterior.items()}, own
            )
            for chain, own in enumerate(jax.random.split(key, len(k)))
        ]
    edges, start, end = (np.stack(arrays) for arrays in zip(*chains, strict=True))
    used = np.arange(most) < k[..., None]
    boundary = np.where(used[..., 1:], low + (high - low) * edges[..., 1:-1], np.nan)
    start, end = (
        np.where(used[..., None], series.centre + series.scale * v, np.nan) for v in (start, end)
    )
    draw = "chain", "draw"
    variables = {
        "k": (draw, k),
        "boundary": ((*draw, "change"), boundary),
        "start": ((*draw, "segment", "curve"), start),
        "end": ((*draw, "segment", "curve"), end),
        "noise": ((*draw, "curve"), posterior["noise"] * np.asarray(series.scale)),
    }
    return xr.Dataset(variables, {name: result["posterior"][name] for name in draw})


def _pointwise(result: xr.DataTree, checked: Checked, known: np.ndarray) -> xr.Dataset:
    """The log likelihood of each known value, given levels drawn from their posterior."""
    kept = thinned(result, known.sum(), FEWEST_DRAWS)
    few = xr.DataTree.from_dict({"/": xr.Dataset(attrs=result.attrs), "posterior": kept})
    columns = []
    for index, noise in enumerate(flat(kept["noise"]).T):
        rows = known[:, index]
        residuals = checked.y[rows, index] - segments(few, index).at(checked.x[rows])
        columns.append(stats.norm.logpdf(residuals, scale=noise[:, None]))
    return over_draws({"y": np.hstack(columns)}, kept)


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    shape: Shape = "steps",
    prior: Prior = "boundaries",
    min_segments: int = 1,
    max_segments: int | None = None,
    level_range: ArrayLike | None = None,
    noise_range: ArrayLike | None = None,
    extent: ArrayLike | None = None,
    **options: Any,
) -> xr.DataTree:
    """Sample the change points of one or more curves until they have converged.

    Args:
        x: The positions, such as depths or times, in any order.
        y: A value for each position, or a column for each curve. NaN is a missing value.
        shape: Whether each segment is level, or a straight line of its own.
        prior: Whether the boundaries are uniform, or midway between uniform Voronoi sites.
        min_segments: The least k. Its prior is uniform up to ``max_segments``.
        max_segments: By default it starts at 40, and doubles while it binds.
        level_range: The ends of the levels' prior; by default the curve's range, widened by a
            quarter on each side. One pair, or one for each curve.
        noise_range: Those of the noise's uniform prior; by default 0.0001 to 1 times the range.
        extent: Where boundaries may lie; by default the range of ``x``.
        options: ``seed``, ``ess`` and the other settings of ``bg.sample``.

    Returns:
        The draws of ``k`` (the number of segments), each ``boundary`` in order, the curves at the
        ``start`` and ``end`` of each segment, and their ``noise``.
    """
    checked = checked_series(x, y, shape, level_range, noise_range, extent)
    if prior not in get_args(Prior):
        raise InputError(f"prior must be one of {get_args(Prior)}; got {prior!r}.")
    bound = min(max(DEFAULT_BOUND, 2 * min_segments), LARGEST_BOUND)
    bound = bound if max_segments is None else max_segments
    if not 1 <= min_segments <= bound <= LARGEST_BOUND or bound < 2:
        raise InputError(
            f"min_segments must be from 1 to max_segments, and that from 2 to {LARGEST_BOUND}; "
            f"got {min_segments} and {bound}."
        )
    series = Series.of(checked, shape)
    model = partial(ChangePoints, shape, prior, min_segments=min_segments)
    result = sample_under_bound(
        lambda bound: _kernel(model(bound), checked.y.size >= LONG_SERIES),
        series,
        "max_segments",
        bound,
        LARGEST_BOUND if max_segments is None else None,
        least=min_segments,
        **options,
    )
    result["posterior"] = _in_own_units(
        result, model(result.attrs["max_segments"]), series, checked
    )
    result["observed_data"] = xr.Dataset({"y": (("point", "curve"), checked.y)})
    priors = {name: (("curve", "limit"), getattr(checked, name)) for name in checked._fields[2:4]}
    result["constant_data"] = xr.Dataset({"x": ("point", checked.x), **priors})
    result.attrs |= {"shape": shape, "prior": prior, "min_segments": min_segments}
    result.attrs["extent"] = checked.extent
    if (known := np.isfinite(checked.y)).sum() <= MOST_POINTS:
        result["log_likelihood"] = _pointwise(result, checked, known)
    return result
