"""From the observations of a section to the posterior of sea level and supply."""

from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray

from bayesgeo.inference.bound import first_bound, sample_nodes
from bayesgeo.inference.checkpoints import Checkpoint
from bayesgeo.inference.driver import sample
from bayesgeo.inference.kernels import ReversibleJump
from bayesgeo.inference.lanes import clock
from bayesgeo.inference.moves.end_bend import EndBend
from bayesgeo.inference.moves.linearised import LinearisedNodes
from bayesgeo.inference.moves.move import Move
from bayesgeo.inference.position import Position
from bayesgeo.inference.progress import Progress
from bayesgeo.posterior.diagnostics import collected_doubts
from bayesgeo.stratigraphy import model_error
from bayesgeo.stratigraphy.basin import Basin
from bayesgeo.stratigraphy.blocking import blocked
from bayesgeo.stratigraphy.measurements import Measurements
from bayesgeo.stratigraphy.model import CURVES, SectionModel
from bayesgeo.stratigraphy.observations import Observations
from bayesgeo.stratigraphy.options import Settings, prior_of
from bayesgeo.stratigraphy.processes import Process, Waves
from bayesgeo.stratigraphy.results import complete

# Both histories must converge at this many ages, evenly spaced.
WATCHED_AGES = 12
PROPOSALS, BENDS = 32, 6
# A section with several modes needs a short ladder, and longer than other models are given.
HOTTEST, MINUTES = 0.5, 60
# Of the prior on the nodes. Spare slots cost little beside the solver, and a second run much.
TAIL = 1e-5
PILOT = 100  # Sweeps.
SHARED_WITH_PILOT = "seed", "ess", "num_chains", "cores", "max_minutes", "checkpoint"


def moves(model: SectionModel) -> list[Move]:
    curves = model.linearisation
    return [LinearisedNodes(curves, repeats=PROPOSALS), EndBend(curves, repeats=BENDS)]


@lru_cache(maxsize=8)
def kernel(model: SectionModel) -> ReversibleJump:
    """Kept, so that like sections share compiled code."""
    edges = np.linspace(model.basin.end, model.basin.start, WATCHED_AGES + 1)

    def watched(position: Position, key: PRNGKeyArray) -> dict[str, Array]:
        curves = model.curves(position.values, (edges[1:] + edges[:-1]) / 2)
        return dict(zip(CURVES, curves, strict=True))

    search = model.linearisation.search
    return ReversibleJump(
        model, moves=moves(model), default_moves=False, derived=watched, search=search
    )


def _model_errors(
    model: SectionModel, data: Measurements, options: dict[str, Any]
) -> dict[str, np.ndarray]:
    """From a short run that ignores them. The full run reuses its compiled code."""
    shared = {name: own for name, own in options.items() if name in SHARED_WITH_PILOT}
    shared["max_sweeps"] = min(PILOT, options.get("max_sweeps") or PILOT)
    with Progress(options.get("progress_bar", True)) as progress, collected_doubts():
        progress.show("Learning the model's error")
        pilot = sample(kernel(model), data, annotate=False, progress_bar=False, **shared)
        return model_error.examples(model, data, pilot)


def fit(
    data: Observations, basin: Basin, process: Process | None = None, **options: Any
) -> xr.DataTree:
    """Sample the sea level and supply that made a section, until they have converged.

    Args:
        data: From ``read``.
        process: The forward model. By default, ``Waves()``.
        options: ``seed``, ``ess`` and the other settings of ``bg.sample``, and these:

            - ``sea_level``, ``supply``: the ranges of the nodes, in m and m² a unit of time.
            - ``unknown``: a range for each setting of the process that is to be inferred.
            - ``mean_nodes``: the mean of the Poisson priors, 5; ``max_nodes``: their bound.
            - ``resolution``: the thickness in metres over which logs are averaged.
            - ``model_error``: whether to allow for the error of the process, as by default.
            - ``realizations``: how many sections to draw from the posterior, 20.

    Returns:
        The draws of ``sea_level`` and ``supply`` by age, their numbers of free nodes ``k`` and
        ``supply_k``, and the noise; and the groups ``best``, ``expected`` and ``realizations``.
    """
    settings, process = Settings.taken(options), Waves() if process is None else process
    blocks = blocked(data, basin, settings.resolution)
    prior = prior_of(blocks, basin, process, settings)
    measurements = Measurements.of(blocks, basin, process.ages(basin))
    if not any(map(options.get, ("parallel_tempering", "evidence_error"))):
        options.setdefault("hottest", HOTTEST)
    options["checkpoint"] = Checkpoint.of(options.get("checkpoint"))
    deadline = clock() + 60 * options.setdefault("max_minutes", MINUTES)
    if settings.model_error and type(process).rival is not Process.rival:
        bound = settings.max_nodes or first_bound(settings.mean_nodes, TAIL)
        errors = _model_errors(SectionModel(process, basin, prior, bound), measurements, options)
        measurements = Measurements.of(blocks, basin, process.ages(basin), errors)
        options["max_minutes"] = max(deadline - clock(), 0) / 60
    result = sample_nodes(
        lambda bound: kernel(SectionModel(process, basin, prior, bound)),
        measurements,
        settings.mean_nodes,
        settings.max_nodes,
        TAIL,
        counts=[curve.plate for curve in CURVES.values()],
        **options,
    )
    model = SectionModel(process, basin, prior, result.attrs["max_nodes"])
    complete(result, model, blocks, measurements, settings.realizations)
    return result
