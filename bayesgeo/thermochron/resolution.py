"""Sampling with as many time steps as prove to be needed, judged by a finer solver."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr

from bayesgeo.inference.checkpoints import Checkpoint
from bayesgeo.inference.driver import MINUTES
from bayesgeo.inference.lanes import clock
from bayesgeo.posterior.batches import Batched
from bayesgeo.posterior.diagnostics import doubt
from bayesgeo.posterior.draws import draws_of, flat, thinned
from bayesgeo.thermochron import results
from bayesgeo.thermochron.measurements import Measurements
from bayesgeo.thermochron.samples import Sample

# Steps are doubled if a finer solver would change the log likelihood by this, from draw to draw.
MOST_STEPS, FINER, TOLERANCE = 192, 3, 0.2
PREDICTED_DRAWS, PATHS_AT_ONCE = 600, 8


def add_predictions(
    result: xr.DataTree,
    model: Any,
    samples: Sequence[Sample],
    bounds: Any,
    data: Measurements,
    rest: Callable[[Any], Any] = lambda nodes: 0.0,
) -> None:
    """Add the data, and what a finer solver predicts of them from ``model.histories``.

    ``rest`` gives any log likelihood of those histories that needs no solver.
    """
    fine = replace(model.solvers, steps=FINER * model.solvers.steps)

    def finer(data: Measurements, draw: Any) -> Any:
        prediction = fine.predict(nodes := model.histories(draw), draw, data)
        terms = [*fine.judge(prediction, draw, data).values(), rest(nodes)]
        return prediction, sum(map(jnp.sum, terms))

    kept, width = thinned(result, 1, PREDICTED_DRAWS), -(-PATHS_AT_ONCE // len(samples))
    prediction, log_likelihood = Batched(finer, data, width=width)(draws_of(kept))
    coarse = flat(result["sample_stats"]["log_likelihood"].sel(draw=kept["draw"]))
    result["observed_data"] = observed = results.observed(samples, bounds)
    result["predicted"] = results.predicted(samples, observed, data, prediction)
    del result["constant_data"]
    # The likelihood of fission-track ages is known only up to a constant.
    result.attrs = {n: v for n, v in result.attrs.items() if "log_evidence" not in str(n)} | {
        "track_model": fine.track_model,
        "kinetic": fine.kinetic,
        "steps": model.solvers.steps,
        "step_error": float(np.std(log_likelihood - coarse)),
    }


def resolved(
    sample: Callable[..., xr.DataTree],
    steps: int | None,
    fixed: bool,
    max_minutes: float = MINUTES,
    **options: Any,
) -> xr.DataTree:
    """Run ``sample(steps, **options)``, doubling the steps while too coarse, unless ``fixed``."""
    deadline = clock() + 60 * max_minutes
    options["checkpoint"] = Checkpoint.of(options.get("checkpoint"))
    while True:
        result = sample(steps, max_minutes=max(deadline - clock(), 0) / 60, **options)
        steps, error = 2 * result.attrs["steps"], result.attrs["step_error"]
        if error <= TOLERANCE or fixed or not result.attrs["converged"]:
            return result
        if steps > MOST_STEPS or clock() + 2 * result.attrs["sampling_time"] > deadline:
            result.attrs["converged"] = 0
            doubt(
                f"Not converged: finer time steps change the log likelihood by {error:.2f}. "
                f"Set steps = {steps}."
            )
            return result
