"""What one reads from a posterior: tables, predictions, checks and plots."""

from types import SimpleNamespace

import arviz as az
import jax
import jax.numpy as jnp
import matplotlib as mpl
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from evidence_models import NOISE, PRIOR_WIDTH, X, Y, linear, polynomial
from matplotlib.figure import Figure
from scipy import stats

import bayesgeo as bg
from bayesgeo.posterior.bands import against

mpl.use("agg")
DESIGN = X[:, None] ** np.arange(2)
COVARIANCE = np.linalg.inv(DESIGN.T @ DESIGN / NOISE**2 + np.eye(2) / PRIOR_WIDTH**2)
MEAN = COVARIANCE @ DESIGN.T @ Y / NOISE**2
NEW = np.array([[1, -2.0], [1, 0], [1, 3]])
CENTRES, HEIGHTS = np.array([-0.5, 0.5]), np.array([3.0, 6.0])


def bumps(x, y=None):
    with bg.variable_plate("k", dist.DiscreteUniform(1, 4)) as active:
        centre = numpyro.sample("centre", dist.Uniform(-1, 1))
        height = numpyro.sample("height", dist.Uniform(0, 10))
    curve = jnp.exp(-(((x[:, None] - centre) / 0.2) ** 2)) @ jnp.where(active, height, 0)
    numpyro.deterministic("by_slot", jnp.where(active, 2 * height, 0))
    numpyro.sample("y", dist.Normal(curve, 0.3), obs=y)


class Swap(bg.moves.Move):
    """Without it, ``by_slot`` takes half a million sweeps to converge."""

    def propose(self, position, noise, memory):
        other = jax.random.randint(noise, (), 0, position["k"])
        first, second = position.part("k", 0), position.part("k", other)
        return bg.moves.Proposal(position.replace("k", 0, second).replace("k", other, first), 0.0)


@pytest.fixture(scope="module")
def line():
    return bg.simulate(linear, bg.sample(linear, DESIGN, Y, ess=8000), DESIGN, Y)


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """As it comes back from a file."""
    y = np.exp(-(((X[:, None] - CENTRES) / 0.2) ** 2)) @ HEIGHTS
    path = tmp_path_factory.mktemp("two") / "posterior.nc"
    walks = [bg.moves.RandomWalk(site, repeats=8) for site in ("centre", "height")]
    moves = [bg.moves.BirthDeath("k", repeats=16), *walks, Swap()]
    kernel = bg.ReversibleJump(bumps, moves=moves, default_moves=False)
    bg.simulate(bumps, bg.sample(kernel, X, y, ess=4000), X, y).to_netcdf(path, engine="h5netcdf")
    return SimpleNamespace(result=az.from_netcdf(path), y=y)


@pytest.mark.parametrize("kind", [list, np.array])
def test_a_known_curve_may_be_in_any_order(kind):
    table = pd.DataFrame({"mean": [1, 2, 6], "low": 0, "high": [2, 3, 2.5]}, [0, 5, 10])
    found = against(table, kind([(10, 3), (0, 1)]))
    assert found == pytest.approx({"error": 3**0.5, "covered": 2 / 3})


@pytest.mark.long
def test_summaries_and_predictions_of_a_line_are_exact(line):
    table, spread = bg.summary(line), np.diag(COVARIANCE) ** 0.5
    assert np.all(np.abs(table["mean"] - MEAN) < 4.5 * table["error"])
    np.testing.assert_allclose(table["high"], MEAN + 1.96 * spread, atol=0.02)
    np.testing.assert_allclose(
        bg.summary(line, probability=0.5)["low"], MEAN - 0.674 * spread, atol=0.01
    )
    np.testing.assert_allclose(bg.expected_model(line)["coefficient"], table["mean"])

    variance = np.diag(NEW @ COVARIANCE @ NEW.T)
    fast = bg.predict(line, lambda draw: NEW @ draw["coefficient"])
    plain = bg.predict(
        line, lambda draw: [float(row @ np.array(draw["coefficient"])) for row in NEW]
    )
    xr.testing.assert_allclose(fast, plain)
    noisy = bg.predict(bg.simulate(linear, line, NEW), "y")
    for found, width in [(fast, variance**0.5), (noisy, (variance + NOISE**2) ** 0.5)]:
        np.testing.assert_allclose(found["sd"], width, rtol=0.04)
        assert np.all(np.abs(found["mean"] - NEW @ MEAN) < 0.05 * width)
        assert np.all(np.abs(found["low"] - NEW @ MEAN + 1.96 * width) < 0.12 * width)
    assert line["prior"]["coefficient"].std() == pytest.approx(PRIOR_WIDTH, rel=0.02)
    with pytest.raises(ValueError, match="between 0 and 1"):
        bg.summary(line, probability=95)


@pytest.mark.long
def test_a_predictive_check_finds_an_outlier(line):
    assert bg.predictive_check(line)["p_value"].between(0.02, 0.98).all()
    y = Y + 5 * (np.arange(len(Y)) == 3)
    result = bg.sample(linear, DESIGN, y)
    with pytest.raises(ValueError, match=r"bg\.simulate"):
        bg.predictive_check(result)
    assert bg.predictive_check(bg.simulate(linear, result, DESIGN, y))["p_value"]["greatest"] < 0.01


@pytest.mark.long
def test_slots_are_summarised_given_k_and_relabelled(two):
    assert list(bg.summary(two.result).index) == ["k"]
    raw = two.result.posterior["centre"].where(two.result.posterior["k"] == 2)
    assert raw[..., 0].std() > 0.3
    for options in {}, {"order_by": "height"}:
        table = bg.summary(two.result, k=2, **options)
        np.testing.assert_allclose(table["mean"].sort_index(), [*CENTRES, *HEIGHTS, 2], atol=0.05)
        assert table["sd"].max() < 0.3
    given = bg.given(two.result, k=2)
    assert given.posterior.sizes["draw"] == (two.result.posterior["k"] == 2).sum()
    assert (given["prior"]["k"] == 2).all()
    np.testing.assert_allclose(
        given["log_likelihood"]["y"].sum("y_dim_0"), given["sample_stats"]["log_likelihood"]
    )
    with pytest.raises(ValueError, match="No draw has"):
        bg.given(two.result, k=9)

    def curve(draw):
        heights = jnp.where(draw["k_active"], draw["height"], 0)
        return jnp.exp(-(((X[:, None] - jnp.nan_to_num(draw["centre"])) / 0.2) ** 2)) @ heights

    np.testing.assert_allclose(bg.predict(two.result, curve)["mean"], two.y, atol=0.1)
    with pytest.raises(ValueError, match="k_active"):
        bg.predict(two.result, lambda draw: draw["height"].sum())


@pytest.mark.long
def test_slots_with_their_own_meaning_are_never_relabelled():
    """Even if hardly any draw has two of them."""
    result = bg.sample(polynomial, 30 * X, 5 + 0 * Y)
    several = result.posterior["k"] == 2
    assert 0 < several.mean() < 0.02
    kept = result.posterior["coefficient"].to_numpy()[several]
    np.testing.assert_array_equal(bg.given(result, k=2).posterior["coefficient"][0], kept)


def test_each_group_has_its_own_mask():
    def groups():
        with numpyro.plate("group", 3), bg.variable_plate("k", dist.DiscreteUniform(0, 3)):
            numpyro.sample("part", dist.Normal())

    result = bg.sample(groups)
    counts = bg.predict(result, lambda draw: draw["k_active"].sum(0))["mean"]
    np.testing.assert_allclose(counts, result.posterior["k"].mean(("chain", "draw")))


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_arviz_reads_a_result_as_it_is(two):
    exact = stats.norm(0, 0.3).logpdf(0) * len(X)
    assert exact - 10 < az.loo(two.result).elpd < exact
    assert az.summary(two.result, var_names=["k"], round_to="none")["mean"]["k"] == pytest.approx(
        float(two.result.posterior["k"].mean())
    )
    assert "k" in az.plot_trace(two.result, var_names=["k"]).viz["plot"]


def test_the_data_are_what_is_observed_and_not_masked():
    def model(y):
        mean = numpyro.sample("mean", dist.Normal())
        numpyro.deterministic("high", mean > 0)
        numpyro.sample("y", dist.Normal(mean).mask(y > 0), obs=jnp.log(jnp.abs(y)))
        numpyro.sample("residual", dist.Normal(), obs=mean - 1)

    y = np.array([1.1, -999, 2.4, 0.3])
    result = bg.simulate(model, bg.sample(model, y), y)
    assert az.loo(result, var_name="y").n_data_points == 3
    assert list(result["observed_data"].data_vars) == ["y"]
    np.testing.assert_array_equal(result["constant_data"]["y"], y)
    assert bg.predictive_check(result)["observed"]["mean"] == pytest.approx(np.log(y[y > 0]).mean())
    assert (
        bg.plot_marginal(result, "high", ax=Figure().subplots()).patches[0].get_data()[0].size == 2
    )


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_the_built_in_models_have_loo_and_bayes_factors():
    y = np.random.default_rng(0).normal(np.repeat([100, 130], 20), 2)
    ages = bg.ages.fit(y, np.full(40, 2.0), family="zero-width")
    kept = ages["sample_stats"]["log_likelihood"].sel(draw=ages["log_likelihood"]["draw"])
    np.testing.assert_allclose(ages["log_likelihood"]["age"].sum("grain"), kept)
    series = bg.changepoints.fit(np.arange(40), y)
    truth = stats.norm(np.repeat([100, 130], 20), 2).logpdf(y).sum()
    assert az.loo(series).elpd == pytest.approx(truth, abs=5)
    assert az.loo(ages).elpd == pytest.approx(truth + 40 * np.log(0.5), abs=5)
    for result in ages, series:
        probability = bg.count_probabilities(result)["probability"]
        factor = bg.count_bayes_factors(result, against=2)["bayes_factor"][3]
        assert factor == pytest.approx(probability[3] / probability[2])
    centres = bg.summary(ages, k=2)["mean"][["position[0]", "position[1]"]]
    np.testing.assert_allclose(centres, [100, 130], atol=1.5)


@pytest.mark.long
def test_plots_show_the_posterior_on_the_axes_that_they_are_given(line):
    def drawn(plot, *args, **options):
        ax = Figure().subplots()
        assert plot(*args, ax=ax, **options) is ax
        ax.figure.draw_without_rendering()
        return ax

    prior, posterior = (
        p.get_data() for p in drawn(bg.plot_marginal, line, "coefficient[1]").patches
    )
    for (heights, edges, _), width in [(prior, PRIOR_WIDTH), (posterior, COVARIANCE[1, 1] ** 0.5)]:
        assert heights.max() == pytest.approx(stats.norm(0, width).pdf(0), rel=0.15)
        assert heights @ np.diff(edges) == pytest.approx(1, abs=0.03)
    joint = drawn(bg.plot_joint, line, "coefficient[0]", "coefficient[1]")
    np.testing.assert_allclose(np.mean([joint.get_xlim(), joint.get_ylim()], 1), MEAN, atol=0.06)
    curve = bg.predict(line, lambda draw: DESIGN[::-1] @ draw["coefficient"])
    mean = drawn(bg.plot_prediction, curve, X[::-1]).lines[0]
    np.testing.assert_allclose(mean.get_ydata(), DESIGN @ MEAN, atol=0.02)
    assert (
        sum(len(p.get_xdata()) for p in drawn(bg.plot_predictive_check, line, x=X).lines[1:]) == 20
    )
    assert drawn(bg.plot_trace, line, "lp").lines[0].get_ydata()[0] == line.sample_stats["lp"][0, 0]


@pytest.mark.long
def test_acceptance_is_plotted_by_move(two):
    bars = bg.plot_acceptance(two.result, ax=Figure().subplots()).patches
    np.testing.assert_allclose([bar.get_width() for bar in bars], two.result["moves"]["acceptance"])
