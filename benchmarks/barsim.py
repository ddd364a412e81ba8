"""pyBarSim on the example's basin, and BayesBay driving it with bayesgeo's prior and likelihood."""

import math
import runpy
from pathlib import Path

import bayesbay
import jax
import numpy as np
from pybarsim import BarSim2D
from scipy import stats

from bayesgeo import stratigraphy
from bayesgeo.stratigraphy.blocking import blocked
from bayesgeo.stratigraphy.fitting import WATCHED_AGES
from bayesgeo.stratigraphy.measurements import Measurements
from bayesgeo.stratigraphy.simulation import section_of
from bayesgeo.stratigraphy.spacing import EVENNESS

EXAMPLE = runpy.run_path(
    Path(__file__).parents[1] / "models/stratigraphy/make_synthetic_section.py"
)
BASIN, STUDY, observe = (EXAMPLE[name] for name in ("BASIN", "STUDY", "observe"))
NAMES, AGES = ("sea_level", "supply"), stratigraphy.Waves().ages(BASIN)
KNOWN = [np.array(sorted(STUDY["known"][name]), float) for name in NAMES]
WATCHED = BASIN.start * (np.arange(WATCHED_AGES) + 0.5) / WATCHED_AGES
CORE = {"tidal_amplitude": 0.0, "washover_fraction": 0.0, "fallout_rate_shoreface": 0.0}
# Steps in age and value, about as wide as the posterior.
STEPS = {"sea_level": (100, 0.3), "supply": (600, 3)}


def layers(curves, seed=0, options=CORE):
    """What pyBarSim preserves, from the (age, value) of each curve's nodes in increasing age."""
    nodes = [np.c_[BASIN.start - curve[::-1, 0], curve[::-1, 1]] for curve in curves]
    made = BarSim2D(BASIN.surface, *nodes, seed=seed, **options).run(BASIN.start, 99.0, 1.0)
    classes = made.sequence_["Deposits"].to_numpy()[:, 1:]
    thickness, top = classes.sum(0), made.sequence_["Elevation"].to_numpy()[-1] - BASIN.surface
    sizes = np.tensordot(BASIN.grain_sizes, classes + 1e-12, 1) / (thickness + 4e-12)
    return stratigraphy.Layers(top - thickness[::-1].cumsum(0)[::-1], thickness, sizes)


def section(seed, options=CORE):
    curves = [np.interp(AGES, *curve.T) for curve in KNOWN]
    return section_of(BASIN, AGES, curves, layers(KNOWN, seed, options))


def _nodes(age, value, end, start):
    order = np.argsort(age)
    return np.c_[np.r_[0, age[order], BASIN.start], np.r_[end, value[order], start]]


def _log_prior(nodes):
    """BayesBay's priors on the count and the ages are uniform, so the rest goes here."""
    k, gaps = len(nodes) - 2, np.diff(nodes[:, 0]) / BASIN.start
    spacing = math.lgamma(EVENNESS * (k + 1)) - (k + 1) * math.lgamma(EVENNESS) - math.lgamma(k + 1)
    return stats.poisson.logpmf(k, 5) + spacing + (EVENNESS - 1) * np.log(gaps).sum()


def problem(data):
    """Chains start at the truth, which spares them the search."""
    jax.config.update("jax_enable_x64", True)
    measured, uniform = (
        Measurements.of(blocked(data, BASIN), BASIN, AGES),
        bayesbay.prior.UniformPrior,
    )
    space, spaces, first = bayesbay.parameterization.ParameterSpace, [], {}
    for name, known in zip(NAMES, KNOWN, strict=True):
        shift, step = STEPS[name]
        value, end, start = (uniform(n, *STUDY[name], step) for n in ("value", "end", "start"))
        inner = [uniform("age", 0, BASIN.start, shift), value]
        spaces.append(space(name, n_dimensions_min=1, n_dimensions_max=15, parameters=inner))
        spaces.append(space(f"{name}_ends", 1, parameters=[end, start]))
        inside = {"age": known[1:-1, 0].copy(), "value": known[1:-1, 1].copy()}
        first[name] = bayesbay.ParameterSpaceState(len(known) - 2, inside)
        ends = {"end": known[:1, 1].copy(), "start": known[-1:, 1].copy()}
        first[f"{name}_ends"] = bayesbay.ParameterSpaceState(1, ends)

    @jax.jit
    def fit(made):
        predicted = measured.predict(made, AGES)
        return sum(measured.noise[name].log_likelihood(own) for name, own in predicted.items())

    def log_likelihood(state):
        # BayesBay asks again for the old state's at every step.
        if not state.saved_in_cache("value"):
            pairs = [(state[name], state[f"{name}_ends"]) for name in NAMES]
            curves = [_nodes(a["age"], a["value"], b["end"], b["start"]) for a, b in pairs]
            value = float(fit(layers(curves))) + sum(map(_log_prior, curves))
            state.save_to_cache("value", np.nan_to_num(value, nan=-np.inf))
        return state.load_from_cache("value")

    fit(layers(KNOWN))  # Neither compilation is timed.
    likelihood = bayesbay.likelihood.LogLikelihood(log_like_func=log_likelihood)
    return spaces, likelihood, bayesbay.State(first)


def watch(results):
    """For each curve: its count, and its value at each of the ages that bayesgeo watches."""

    def one(name):
        keys = f"{name}.age", f"{name}.value", f"{name}_ends.end", f"{name}_ends.start"
        draws = zip(*(results[key] for key in keys), strict=True)
        return [[len(draw[0]), *np.interp(WATCHED, *_nodes(*draw).T)] for draw in draws]

    return np.hstack([one(name) for name in NAMES])
