"""Variograms, truncated Gaussian fields and annealing."""

import numpy as np
import pandas as pd
import pytest
from proofs import LIMIT
from scipy import stats

from bayesgeo import facies
from bayesgeo.facies import Annealing, Grid, Plurigaussian, Structure, Variogram, latent, truncation
from bayesgeo.facies.fields import Spectra

SHARES = {5: 0.5, 1: 0.3, 8: 0.2}
MODEL = Plurigaussian(Variogram.of("spherical", 12, 6, angles=(90,)), SHARES)
SHAPE = 40, 30


def draw(model=MODEL, shape=SHAPE, count=64, **data):
    result = facies.simulate(model, shape, realizations=count, progress_bar=False, **data)
    return result["posterior"]["facies"].to_numpy()[0]


def curve(draws, code, lag):
    first, second = (draws == code)[..., lag:], (draws == code)[..., :-lag]
    return (first != second).mean() / 2 / (SHARES[code] * (1 - SHARES[code]))


def test_angles_follow_gslib():
    axes = Structure(ranges=(10, 5, 2), angles=(30, 20)).axes
    np.testing.assert_allclose(axes[0], [4.70, 8.14, 3.42], atol=0.005)
    np.testing.assert_allclose(Structure(ranges=(3, 2, 1)).axes, [[0, 3, 0], [-2, 0, 0], [0, 0, 1]])
    rolled = Structure(ranges=(1,), angles=(0, 0, 90)).axes
    np.testing.assert_allclose(rolled[1:], [[0, 0, 1], [1, 0, 0]], atol=1e-12)
    parts = Structure(shape="exponential", contribution=2, ranges=(9,)), Structure(ranges=(6,))
    nested = Variogram(nugget=1, structures=parts).correlation(np.array([[0, 0, 0], [3.0, 0, 0]]))
    np.testing.assert_allclose(nested, [1, (2 / np.e + 0.3125) / 4])


def test_fields_have_their_covariance_with_no_wrapping():
    variogram, grid = Variogram.of("cubic", 90, 8, angles=(60,)), Grid(shape=SHAPE, spacing=(2, 1))
    y, x = np.random.default_rng(0).integers((30, 40), size=(50, 2)).T
    found = Spectra.of([variogram], grid).covariances(np.array([0 * x, y, x]))[0]
    points = np.c_[2 * x, y, 0 * x]
    np.testing.assert_allclose(found, variogram.correlation(points - points[:, None]), atol=1e-4)


def test_a_range_far_beyond_the_grid_gains_no_nugget():
    spectra = Spectra.of([Variogram.of("spherical", 1000, 1000, 5)], Grid(shape=(60, 60, 20)))
    found = spectra.covariances(np.array([[0, 0, 0], [0, 0, 0], [0, 1, 59]]))[0, 0]
    np.testing.assert_allclose(1 - found, [0, 0.0015, 0.088], atol=0.02)


@pytest.mark.parametrize(
    "model", [MODEL, Annealing(MODEL.variogram, SHARES)], ids=["gaussian", "annealing"]
)
def test_realizations_have_the_variogram_and_proportions(model):
    draws = draw(model, (80, 60), 32 if model is MODEL else 8)
    for code, share in SHARES.items():
        assert (draws == code).mean() == pytest.approx(share, abs=0.025)
        found = [curve(draws, code, 2), curve(draws, code, 6), curve(draws.mT, code, 3)]
        np.testing.assert_allclose(found, [0.248, 0.6875, 0.6875], atol=0.08)


def test_ordered_facies_touch_only_their_neighbours():
    draws = draw(Plurigaussian(Variogram.of("spherical", 40), SHARES, "ordered"))
    assert (np.abs(np.diff(draws)) == 3).mean() < 0.02 * (np.abs(np.diff(draws)) == 7).mean()
    assert (draws == 1).mean() == pytest.approx(0.3, abs=0.05)


def conditional_departure():
    """Against the unconditional realizations that happen to fit the data, weighted by the soft."""
    small = 8, 3
    free = draw(shape=small, count=40_000, seed=1)
    fits = (free[:, 1, 2] == 1) & (free[:, 1, 3] == 1) & (free[:, 1, 4] == 5)
    odds = {5: 0.1 / 0.5, 1: 0.2 / 0.3, 8: 0.7 / 0.2}
    weights = fits * pd.Series(free[:, 1, 7]).map(odds).to_numpy()
    hard = pd.DataFrame({"x": [2.5, 3.5, 4.5], "y": 1.5, "facies": [1, 1, 5]})
    soft = pd.DataFrame({"x": [7.5], "y": 1.5, 5: 0.1, 1: 0.2, 8: 0.7})
    draws = draw(shape=small, count=3200, hard=hard, soft=soft)
    exact = np.array([np.average(free == code, 0, weights) for code in SHARES])
    found = np.array([(draws == code).mean(0) for code in SHARES])
    count = 1 / ((weights**2).sum() / weights.sum() ** 2 + 1 / len(draws))
    return np.abs((found - exact) / np.sqrt((exact * (1 - exact) + 1e-3) / count)).max()


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::bayesgeo.ConvergenceWarning")
def test_conditioning_is_exact_and_fails_when_broken(monkeypatch):
    assert conditional_departure() < LIMIT
    monkeypatch.setattr(latent, "advance", lambda data, state, *_: state)
    assert conditional_departure() > LIMIT


def test_boxes_hold_each_facies_proportion():
    for rule in ("independent", "ordered"):
        shares = np.array([0.1, 0.4, 0.2, 0.3])
        low, high = stats.norm.cdf(truncation.boxes(truncation.thresholds(shares, rule), rule))
        np.testing.assert_allclose((high - low).prod(1), shares)


def test_a_vertical_curve_a_map_and_a_mask_are_followed():
    rising, across = np.linspace(0.1, 0.9, 5), np.tile(np.linspace(0.2, 0.8, 40), (30, 1))
    model = Plurigaussian(Variogram.of("spherical", 6, 6, 2), {0: 0.5, 1: 0.5})
    layered = draw(model, (*SHAPE, 5), 32, vertical={0: 1 - rising, 1: rising})
    np.testing.assert_allclose(layered.mean((0, 2, 3)), rising, atol=0.03)
    across[:3] = np.nan
    mapped = draw(model, (*SHAPE, 5), 32, trend={0: 1 - across, 1: across}, mask=across > 0)
    assert (mapped[:, :, :3] == -1).all()
    np.testing.assert_allclose(mapped[:, :, 3:].mean((0, 1, 2)), across[-1], atol=0.05)


def sampled(truth, count):
    y, x = np.unravel_index(np.random.default_rng(0).permutation(truth.size)[:count], truth.shape)
    return pd.DataFrame({"x": x + 0.5, "y": y + 0.5, "facies": truth[y, x]})


def test_a_secondary_variable_improves_the_prediction():
    truth = draw(count=1, seed=3)[0]
    seismic = np.select([truth == 1, truth == 8], [1.0, 2.0]) + np.random.default_rng(0).normal(
        0, 0.5, truth.shape
    )
    plain, guided = (draw(hard=sampled(truth, 40), **more) for more in ({}, {"secondary": seismic}))
    assert (guided == truth).mean() > (plain == truth).mean() + 0.1


def test_a_variogram_is_recovered_from_scattered_data():
    data = sampled(draw(shape=(150, 150), count=1)[0], 4000)
    experimental = facies.experimental_variogram(data, angles=(90,), reach=(20, 12))
    fitted = facies.fit_variogram(experimental)
    np.testing.assert_allclose(fitted.structures[0].ranges[:2], [12, 6], rtol=0.2)
    assert fitted.nugget < 0.1


def test_annealing_honours_hard_data_and_blends_them_in():
    truth = draw(count=1, shape=(80, 60))[0]
    data = sampled(truth, 60)
    y, x = data[["y", "x"]].to_numpy(int).T
    draws = draw(Annealing(MODEL.variogram, SHARES), (80, 60), 8, hard=data)
    assert (draws[:, y, x] == truth[y, x]).all()
    beside = (draws[:, y, x] != draws[:, y, np.abs(x - 1)]).mean()
    assert beside < 1.5 * (np.diff(draws) != 0).mean()
