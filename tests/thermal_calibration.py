"""Simulation-based calibration of thermal histories, on data from the public solvers."""

import jax
import numpy as np
import pandas as pd
from proofs import DRAWS, Calibration, keys, truth_ranks

import bayesgeo as bg
from bayesgeo.inference.prior import prior_draw
from bayesgeo.inference.program import bind
from bayesgeo.thermochron import fitting
from bayesgeo.thermochron.grains import DISPERSION
from bayesgeo.thermochron.measurements import Measurements
from bayesgeo.thermochron.options import Settings
from bayesgeo.thermochron.priors import prior_of

START, DPAR, DPAR_ERROR, ZETA_ERROR = 100.0, 2.2, 0.2, 0.03
TIMES = np.array([2.0, 8, 15, 25, 40, 60, 85])
GRAINS = [(45, 10, 15), (60, 25, 30), (80, 70, 50)]
CASES = {
    "tracks": ([0], {"grains": 15, "tracks": 60}),
    "profile": (
        [1200, 0],
        {"grains": 10, "tracks": 0, "helium": GRAINS, "helium_model": "farley2000"},
    ),
    "damage": ([0], {"grains": 15, "tracks": 60, "helium": GRAINS}),
}


def _samples(case, nodes, truth, random):
    elevations, options = CASES[case]
    options = options | {"helium_dispersion": float(truth.get("apatite_dispersion", 0))}
    tables = []
    for row, (elevation, *path) in enumerate(zip(elevations, *nodes, strict=True)):
        dpar = DPAR + DPAR_ERROR * float(truth["kinetic_shift"][row])
        spread = abs(DISPERSION * random.normal())
        table = bg.thermochron.simulate(
            *path, dpar=dpar, track_dispersion=spread, seed=random, **options
        )
        zeta = table["zeta"] * random.lognormal(0, ZETA_ERROR)
        known = {"dpar": DPAR, "kinetic_error": DPAR_ERROR, "zeta_error": ZETA_ERROR * zeta}
        tables.append(table.assign(sample=f"s{row}", elevation=elevation, zeta=zeta, **known))
    return bg.thermochron.read(pd.concat(tables))


def calibrate(case, datasets, thinning, change=lambda moves: moves):
    random, count = np.random.default_rng(0), len(CASES[case][0])
    level = np.tile([[[0, START]], [[10, 90]]], (1, count, 1))
    first = _samples(case, level, {"kinetic_shift": np.zeros(count)}, random)
    model = fitting.model_of(first, prior_of(first, Settings(start=START, mean_nodes=3)), 48, 14)
    data = Measurements.of(first, None)
    with jax.enable_x64():
        program = bind(model, (data,), {})
        truths = jax.jit(jax.vmap(lambda key: prior_draw(program, key)))(
            keys(2 * datasets)[datasets:]
        )
        truths, nodes = jax.device_get((truths, jax.jit(jax.vmap(model.histories))(truths)))
        cases = (jax.tree.map(lambda a, n=n: a[n], (nodes, truths)) for n in range(datasets))
        each = [Measurements.of(_samples(case, *own, random), None) for own in cases]
    inputs = truths, jax.tree.map(lambda *arrays: np.stack(arrays), *each)

    def statistics(draw):
        others = [draw[name] for name in ("k", "gradient", *model.solvers.unknowns) if name in draw]
        return *others, model.shared(draw).linear(TIMES)

    kernel = bg.ReversibleJump(model, moves=change(fitting.moves(model)), default_moves=False)
    below, tied = truth_ranks(
        kernel,
        (data,),
        lambda _, __, given: (given[0], given[1:]),
        inputs,
        statistics,
        DRAWS,
        thinning,
    )
    return Calibration.of(below, tied, len(TIMES))
