"""BayesBay on the benchmarks' problems, and how fast this machine is beside another.

The compiled peers are on no package index, so their rates are carried over in proportion to
BayesBay's proposals per second on the change-point problem, which was 10,400 on their machine.
"""

import random
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import bayesbay
import numpy as np

SHARED = Path(__file__).resolve().parents[2] / "shared"
REFERENCE_RATE = 10_400
SAVED = 2000  # Draws from each chain.


class Run(NamedTuple):
    """What is watched, by chain and draw, after a burn-in of a fifth, and what it all cost."""

    draws: np.ndarray
    cpu_time: float
    proposals: int


def steps():
    return np.loadtxt(SHARED / "data/changepoints/steps.csv", delimiter=",", skiprows=1).T


def layers_problem():
    x, y = steps()
    value = bayesbay.prior.UniformPrior("value", -35, 35, perturb_std=3, perturb_std_birth=5)
    cells = bayesbay.discretization.Voronoi1D(
        "cells", 0, 10, 0.3, n_dimensions_min=2, n_dimensions_max=40, parameters=[value]
    )

    def forward(state):
        sites, values = state["cells"]["discretization"], state["cells"]["value"]
        return cells.interpolate_tessellation(sites, values, x)

    target = bayesbay.likelihood.Target("y", y, std_min=0.1, std_max=20, std_perturb_std=0.6)
    return [cells], bayesbay.likelihood.LogLikelihood([target], [forward])


def cell_count(results):
    return results["cells.n_dimensions"]


def _chain(problem, proposals, seed, watch=cell_count):
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002  BayesBay draws from the global generators.
    spaces, likelihood, *starts = problem()
    inversion = bayesbay.BayesianInversion(
        bayesbay.parameterization.Parameterization(spaces),
        likelihood,
        n_chains=1,
        walkers_starting_states=starts or None,
        save_dpred=False,
    )
    began = time.process_time()
    inversion.run(
        n_iterations=proposals,
        burnin_iterations=proposals // 5,
        save_every=max(proposals // SAVED, 1),
        verbose=False,
        parallel_config={"n_jobs": 1},
    )
    cpu_time = time.process_time() - began
    return watch(inversion.get_results()), cpu_time


def run(problem, proposals, chains=4, watch=cell_count):
    """``proposals`` in each chain, a process to each core."""
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        runs = pool.map(partial(_chain, problem, proposals, watch=watch), range(chains))
        draws, times = zip(*runs, strict=True)
    return Run(np.array(draws, float), sum(times), proposals * chains)


def machine_scale(proposals=100_000):
    rate = statistics.median(proposals / _chain(layers_problem, proposals, s)[1] for s in range(3))
    print(
        f"BayesBay makes {rate:,.0f} proposals a second: a scale of {rate / REFERENCE_RATE:.2f}.\n"
    )
    return rate / REFERENCE_RATE
