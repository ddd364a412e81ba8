"""The sampler of sections keeps the prior and the posterior, and fails when broken."""

from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from proofs import LIMIT, Broken, drift, jump_ratio_times
from scipy import stats
from stratigraphy_calibration import calibrate, design, observe

import bayesgeo as bg
from bayesgeo.stratigraphy import Basin, Diffusion, Layers, Process, Waves
from bayesgeo.stratigraphy.model import SectionModel
from bayesgeo.stratigraphy.noise import LENGTHS, WEIGHTS, Noise
from bayesgeo.stratigraphy.options import Prior
from bayesgeo.stratigraphy.spacing import Spaced


class Rain(Process):
    """So cheap, and so weakly tied to sea level, that thousands of chains move freely."""

    uncertain = ("size",)
    size: float = 100

    def layers(self, basin, sea_level, supply):
        laid = jnp.outer(1 + supply[1:] / 200, np.ones(basin.cells))
        sizes = self.size * jnp.exp(-sea_level[1:, None] / 30) + 0 * laid
        return Layers(laid.cumsum(0) - laid, laid, sizes)


BASIN = Basin(profile=[(0, 15), (7000, -25)], start=8, cells=8, steps=8)
PRIOR = Prior((-5, 10), (0, 30), (("size", (80, 120)),), mean_nodes=1.5)
MODEL = SectionModel(Rain(), BASIN, PRIOR, 3)


@dataclass(frozen=True)
class Linearised(bg.moves.LinearisedNodes):
    """With an arbitrary response in place of that which warm-up would learn."""

    def start(self, position):
        memory = super().start(position)
        rows = np.random.default_rng(0).normal(0, 3, (len(memory.information), 6))
        return memory._replace(information=jnp.asarray(rows @ rows.T))

    def update(self, memory, proposal, outcome):
        return memory


NODES = Linearised(MODEL.linearisation, repeats=4)
BEND = bg.moves.EndBend(MODEL.linearisation, repeats=12)


def posterior_drift(*moves):
    data = design(Rain(), BASIN)
    return drift(MODEL, moves, data, observe=partial(observe, MODEL, data), sweeps=15)


@pytest.mark.long
@pytest.mark.parametrize("moves", [[NODES], [BEND]], ids=["nodes", "bend"])
def test_the_moves_keep_the_prior(moves):
    assert drift(MODEL, moves, design(Rain(), BASIN), power=0.0, sweeps=15) < LIMIT


@pytest.mark.long
def test_the_moves_keep_the_posterior():
    assert posterior_drift(NODES, BEND) < LIMIT


@pytest.mark.long
@pytest.mark.parametrize(("move", "factor"), [(NODES, 1.3), (BEND, 2.0)], ids=["nodes", "bend"])
def test_broken_jumps_are_caught(move, factor):
    assert posterior_drift(Broken(move, jump_ratio_times(factor), repeats=move.repeats)) > LIMIT


def test_spaced_ages_are_every_third_of_uniform_points():
    prior = Spaced(2.0, 12.0, jnp.arange(4) < 2)
    ages = np.asarray(prior.sample(jax.random.key(0), (4000,)))
    assert stats.kstest(ages[:, :2].min(1), stats.beta(3, 6, 2, 10).cdf).pvalue > 1e-3
    assert np.mean(ages[:, 0] < ages[:, 1]) == pytest.approx(0.5, abs=0.03)
    exact = stats.dirichlet([3, 3, 3]).logpdf([0.1, 0.6, 0.3]) - np.log(2 * 10**4)
    assert prior.log_prob(jnp.array([9.0, 3, 5, 5])).sum() == pytest.approx(exact, abs=1e-4)


TABLE = pd.DataFrame(
    {"well": list("aaabb"), "place": [0, 1, 4, 2, 3], "observed": np.r_[1:6]}
).assign(error=[1, 2, 1, 0.5, 3])
PREDICTION = np.array([0, 3, 2, 5, 1.0])
EXAMPLES = np.random.default_rng(0).normal(0, 2, (3, 5))


def covariances():
    """Of the stated errors at each length, and of the model's."""
    place, well, error = (TABLE[name].to_numpy() for name in ("place", "well", "error"))
    shapes = np.exp(-np.abs(place - place[:, None]) / LENGTHS[:, None, None])
    return shapes * (well == well[:, None]) * np.outer(error, error), EXAMPLES.T @ EXAMPLES / 3


@pytest.mark.parametrize("share", [0, 1], ids=["no model error", "model error"])
def test_the_likelihood_integrates_a_normal_law_over_both_sizes_and_the_length(share):
    (stated, model), misfit = covariances(), TABLE["observed"].to_numpy() - PREDICTION
    variances = np.exp(np.arange(-5, 9, 0.2))
    laws = stats.invgamma(2, scale=2), stats.invgamma(4, scale=4 * 1.5**2)
    first, second = (0.2 * variances * law.pdf(variances) for law in laws)
    whole = np.multiply.outer(variances, stated)[:, None]
    whole = whole + share * np.multiply.outer(variances, model)[:, None]
    normal = np.exp(-misfit @ np.linalg.inv(whole) @ misfit / 2)
    normal /= np.sqrt(np.linalg.det(2 * np.pi * whole))
    with jax.enable_x64():
        found = Noise.of(TABLE, EXAMPLES if share else None).log_likelihood(jnp.asarray(PREDICTION))
    assert float(found) == pytest.approx(np.log(first @ normal.mean(2) @ second), abs=1e-3)


def test_whitening_undoes_one_of_the_covariances():
    noise, (stated, model) = Noise.of(TABLE, EXAMPLES), covariances()
    with jax.enable_x64():
        white = np.asarray(noise.whiten(noise.misfit(PREDICTION), jnp.diag(1 / noise.error)))
    found = np.linalg.inv(white @ white.T)
    each = stated[:, None] + np.multiply.outer(WEIGHTS**2, model)
    gaps = each / each[..., :1, :1] - found / found[0, 0]
    assert np.abs(gaps).max((2, 3)).min() < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(
    "process", [Waves(), Diffusion(land=2000, sea=300)], ids=attrgetter("name")
)
def test_the_bands_cover_histories_from_the_prior(process):
    for found in calibrate(process, 48, 20, roughness=8):
        print(found)
        assert found.unevenness < LIMIT
        assert abs(found.coverage - 0.95) < 3 * found.coverage_error
