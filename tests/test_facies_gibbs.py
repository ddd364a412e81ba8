"""The Gibbs engine against exact answers, and Lyster's 2 × 2 example."""

import itertools

import numpy as np
import pandas as pd
import pytest
from proofs import LIMIT

from bayesgeo import facies
from bayesgeo.facies import IndicatorKriging, Potts, Variogram
from bayesgeo.tables.table import InputError

WHITE_CORNER = pd.DataFrame({"x": [0.5], "y": [0.5], "facies": [0]})
CLASSES = [0, 1, 3, 6, 7, 15]  # One of each kind of state, less 1.


def lyster(scaled=False, scan="random", sweeps=15):
    """Adjacent cells have a correlation of 0.5, and diagonal ones of 0.2."""

    def correlation(lags):
        return np.select([(lags**2).sum(-1) == n for n in range(3)], [1, 0.5, 0.2])

    model = IndicatorKriging(correlation, {0: 0.4, 1: 0.6}, (1, 1, 0), scaled)
    model.scan, model.sweeps = scan, (sweeps,)
    return model


def departure(result, states, limit):
    """In standard errors, which come from whole batches, as each shares its order of visits."""
    draws = result["posterior"]["facies"].to_numpy()[0]
    same = (draws.reshape(len(draws), 1, -1) == states.reshape(len(states), -1)).all(-1)
    assert same.any(1).all()
    means = same.reshape(-1, 16, len(states)).mean(1)
    errors = np.maximum(means.std(0) / len(means) ** 0.5, (limit / len(draws)) ** 0.5 + 1e-9)
    return np.abs((means.mean(0) - limit) / errors).max()


def draw(model, shape, count=3200, **data):
    return facies.simulate(model, shape, realizations=count, progress_bar=False, **data)


def test_scaled_weights_give_table_1_under_a_random_scan_only():
    table = [0.0721, 0.0369, 0.0751, 0.0031, 0.0637, 0.2185]
    assert list(facies.exact(lyster(True), (2, 2)).limit[CLASSES].round(4)) == table
    assert facies.exact(lyster(True), (2, 2), scan="fixed").limit[1].round(4) == 0.0346


def test_the_stated_weights_give_another_limit():
    chain = facies.exact(lyster(), (2, 2))
    assert list(chain.limit[CLASSES].round(4)) == [0.1689, 0.0268, 0.0653, 0, 0.0332, 0.3299]
    np.testing.assert_allclose(chain.limit @ chain.transitions, chain.limit, atol=1e-12)
    fixed = facies.exact(lyster(), (2, 2), hard=WHITE_CORNER).limit
    assert list(fixed.round(4)) == [0.4088, 0.065, 0.065, 0, 0.065, 0.158, 0.158, 0.0803]


@pytest.mark.filterwarnings("ignore::bayesgeo.ConvergenceWarning")
@pytest.mark.parametrize(
    ("scan", "hard"), [("random", None), ("random", WHITE_CORNER), ("fixed", None)]
)
def test_the_sampler_reaches_the_exact_limit(scan, hard):
    result = draw(lyster(scan=scan), (2, 2), hard=hard)
    right, wrong = (facies.exact(lyster(s), (2, 2), hard=hard, scan=scan) for s in (False, True))
    assert departure(result, right.states, right.limit) < LIMIT
    assert departure(result, wrong.states, wrong.limit) > LIMIT


def potts_law(shape, codes, strength):
    states = np.array(list(itertools.product(codes, repeat=np.prod(shape)))).reshape(
        -1, *shape[::-1]
    )
    alike = sum(
        (np.diff(states, axis=a) == 0).reshape(len(states), -1).sum(1)
        for a in range(1, states.ndim)
    )
    return states, np.exp(strength * alike)


def test_a_potts_model_with_hard_and_soft_data_has_its_boltzmann_law():
    states, weights = potts_law((2, 1, 2), (3, 7, 9), 0.8)
    weights *= (states[:, 0, 0, 1] == 7) * np.select(
        [states[:, 1, 0, 0] == 3, states[:, 1, 0, 0] == 9], [0.7, 0.3]
    )
    hard = pd.DataFrame({"x": [1.5], "y": 0.5, "z": 0.5, "facies": 7})
    soft = pd.DataFrame({"x": [0.5], "y": 0.5, "z": 1.5, 3: 0.7, 7: 0, 9: 0.3})
    result = draw(Potts((3, 7, 9), 0.8, (10,)), (2, 1, 2), hard=hard, soft=soft)
    assert departure(result, states, weights / weights.sum()) < LIMIT


@pytest.mark.parametrize("shape", [(300, 1), (1, 300), (1, 1, 300)])
def test_a_long_chain_of_cells_has_no_seams_on_multiple_grids(shape):
    """On a line, each pair differs independently, at the ends and between chunks too."""
    draws = draw(Potts((0, 1), 1.0, (3, 30)), shape, 320)["posterior"]["facies"].to_numpy()
    unlike, chance = (np.diff(draws.reshape(320, 300)) != 0).mean(0), 1 / (1 + np.e)
    scores = (unlike - chance) / (chance * (1 - chance) / 320) ** 0.5
    assert np.abs(scores).max() < LIMIT
    assert abs(scores.mean()) * 299**0.5 < LIMIT


def test_kriging_honours_a_short_range_and_refuses_a_long_one():
    shares = {0: 0.5, 1: 0.3, 2: 0.2}
    short = draw(IndicatorKriging(Variogram.of("exponential", 1.5), shares), (40, 40), 16)
    np.testing.assert_allclose(
        short["variograms"]["x"].mean(["draw", "code"]), [0.865, 0.98], atol=0.02
    )
    with pytest.raises(InputError, match=r"drift.*Plurigaussian"):
        draw(IndicatorKriging(Variogram.of("spherical", 20), shares), (1000, 1000), 1)
