"""ESS(k) per CPU-second on the change-point benchmark, beside BayesBay and the ANU C library."""

import json
from functools import partial

import numpy as np
import numpyro
import numpyro.distributions as dist
import peer
from rates import HEADER, ours, theirs

import bayesgeo as bg

SEEDS = range(3)
C_LIBRARY = {"voronoi": 4.8, "boundaries": 795}
PRIORS = {"min_segments": 2, "max_segments": 40, "level_range": (-35, 35), "noise_range": (0.1, 20)}


def layers(x, y=None):
    with bg.variable_plate("k", dist.DiscreteUniform(2, 40)) as active:
        site = numpyro.sample("site", dist.Uniform(0, 10))
        value = numpyro.sample("value", dist.Uniform(-35, 35))
    sigma = numpyro.sample("sigma", dist.Uniform(0.1, 20))
    numpyro.sample("y", dist.Normal(bg.voronoi(x, site, value, active), sigma), obs=y)


if __name__ == "__main__":
    answers = json.loads((peer.SHARED / "answers/changepoints.json").read_text())
    exact = {p: np.array([answers[p]["p_k"].get(str(k), 0) for k in range(100)]) for p in C_LIBRARY}
    scale = peer.machine_scale()
    print({prior: f"C, scaled: {scale * rate:.3g}" for prior, rate in C_LIBRARY.items()})
    print(HEADER)
    theirs(peer.run, peer.layers_problem, 200_000).show("BayesBay, voronoi", exact["voronoi"])
    built_in = partial(bg.changepoints.fit, **PRIORS)
    for name, prior, fit, ess in [
        ("bg.sample", "voronoi", partial(bg.sample, layers), 2000),
        ("built in", "voronoi", partial(built_in, prior="voronoi"), 4000),
        ("built in", "boundaries", built_in, 50_000),
    ]:
        for seed in SEEDS:
            row = ours(fit, *peer.steps(), ess=ess, seed=seed)
            row.show(f"{name}, {prior}, seed {seed}", exact[prior])
