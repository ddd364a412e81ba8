"""Fitting ages from Python, and reading the result."""

import numpy as np
import pytest
from scipy import integrate

import bayesgeo as bg
from bayesgeo.ages.relabelling import stephens

# A narrow component inside a broad one, which sorting by position would mix up.
RANDOM = np.random.default_rng(3)
AGE = np.concatenate([RANDOM.normal(500, 5, 60), RANDOM.normal(500, 120, 60)])


@pytest.fixture(scope="module")
def result():
    return bg.ages.fit(AGE, 2.0, family="normal")


def test_relabelling_separates_components_at_one_position(result):
    found = bg.ages.components(result, 2)
    narrow, broad = (found.table.loc[n] for n in found.table["spread"].argsort().to_numpy() + 1)
    assert narrow["spread_low"] < 5 < narrow["spread_high"] < 8
    assert 80 < broad["spread_low"] < 120 < broad["spread_high"]
    np.testing.assert_allclose(found.memberships.sum(axis=1), 1)
    assert found.memberships[narrow.name][:60].mean() > 0.85
    assert found.memberships[narrow.name][np.abs(AGE - 500) > 40].max() < 0.01


def test_stephens_undoes_a_shuffle():
    random = np.random.default_rng(0)
    base = random.dirichlet(np.full(4, 0.3), 30).T
    shuffles = np.array([random.permutation(4) for _ in range(50)])
    order = stephens(base[shuffles], np.tile(np.arange(4), (50, 1)))
    assert len(np.unique(np.take_along_axis(shuffles, order, 1), axis=0)) == 1


@pytest.mark.parametrize("k", [None, 2])
def test_the_density_integrates_to_one_and_lies_in_its_band(result, k):
    curve = bg.ages.density(result, k)
    assert integrate.trapezoid(curve["mean"], curve.index) == pytest.approx(1, abs=0.03)
    peak = curve.loc[curve["mean"].idxmax()]
    assert peak.name == pytest.approx(500, abs=3)
    assert peak["low"] < peak["mean"] < peak["high"]


def test_weights_sum_to_one_and_occupied_never_exceeds_k(result):
    np.testing.assert_allclose(result.posterior["weight"].sum("k_slot"), 1)
    spare = result.posterior["k"] - result.posterior["occupied"]
    assert spare.min() == 0 < spare.max()


def test_the_order_of_the_grains_does_not_matter(result):
    assert bg.ages.fit(AGE[::-1], 2.0, family="normal").posterior.equals(result.posterior)


def test_a_count_that_was_never_drawn_is_refused(result):
    with pytest.raises(ValueError, match="No draw has k = 1"):
        bg.ages.components(result, 1)


def test_the_default_table_has_enough_draws_and_a_rare_one_says_that_it_has_not(result):
    assert bg.ages.components(result).table["ess"].min() > 400
    assert bg.ages.components(result, int(result.posterior["k"].max())).table["ess"].max() < 50


def test_a_grain_that_no_allowed_component_can_reach_is_not_ignored():
    with pytest.warns(bg.ConvergenceWarning) as caught:
        found = bg.ages.fit(
            [99, 100, 101, 100, 99, 200], 1.0, family="zero-width", max_components=1
        )
    assert "underflows" in str(caught[0].message)
    assert not found.attrs["converged"]


@pytest.mark.long
def test_a_default_bound_that_binds_is_raised():
    peaks = np.repeat(100.0 * np.arange(1, 33), 6) + np.random.default_rng(0).normal(0, 3, 192)
    found = bg.ages.fit(peaks, 3.0, family="zero-width")
    assert found.attrs["max_components"] == 60
    assert found.posterior["occupied"].min() == 32


@pytest.mark.parametrize(
    ("age", "error", "message"),
    [
        ([1, 2, 3], 1, "needs 5 to"),
        (np.ones(20_001), 1, "needs 5 to"),
        ([1, 2, 3, 4, np.nan], 1, "finite.*index 4"),
        (np.ma.masked_equal([1, 2, 3, 4, 5], 2), 1, "finite.*index 1"),
        ([1, 2, 3, 4, 5], [1, 1, 0, 1, 1], "positive.*index 2"),
        ([1, 2, 3, 4, 5], [1, 1], "shapes"),
        ([1, 1, 1, 1, 1], 0, "all equal"),
        ([1, 2, 2, 4, 5], 0, "rounding"),
    ],
)
def test_bad_arrays_are_refused(age, error, message):
    with pytest.raises(bg.InputError, match=message):
        bg.ages.fit(age, error)
