"""How fast this machine is beside the one on which the compiled peers were timed.

Green's Nmix is on no package index, so its rates are carried over in proportion to BayesBay's
proposals per second on a change-point problem, which was 10,400 on that machine.
"""

import time
from pathlib import Path

import bayesbay
import numpy as np

SHARED = Path(__file__).resolve().parents[2] / "shared"
REFERENCE_RATE = 10_400


def bayesbay_proposals_per_second(proposals: int = 100_000) -> float:
    x, y = np.loadtxt(SHARED / "data/changepoints/steps.csv", delimiter=",", skiprows=1).T
    value = bayesbay.prior.UniformPrior("value", -35, 35, perturb_std=3, perturb_std_birth=5)
    cells = bayesbay.discretization.Voronoi1D(
        "cells", 0, 10, 0.3, n_dimensions_min=2, n_dimensions_max=40, parameters=[value]
    )

    def forward(state):
        sites, values = state["cells"]["discretization"], state["cells"]["value"]
        return cells.interpolate_tessellation(sites, values, x)

    target = bayesbay.likelihood.Target("y", y, std_min=0.1, std_max=20, std_perturb_std=0.6)
    inversion = bayesbay.BayesianInversion(
        bayesbay.parameterization.Parameterization(cells),
        bayesbay.likelihood.LogLikelihood([target], [forward]),
        n_chains=1,
        save_dpred=False,
    )
    began = time.process_time()
    inversion.run(n_iterations=proposals, verbose=False, parallel_config={"n_jobs": 1})
    return proposals / (time.process_time() - began)
