"""Minimum ages, shared components and peaks of counts, against independent answers."""

import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from proofs import LIMIT, count_error, law_error, miscalibration
from scipy import integrate, optimize, special, stats
from test_command_line import HOSTILE, PEAKS, command, grains, summary  # noqa: F401

import bayesgeo as bg
from bayesgeo.ages import Grains, counts, minimum, reallocation
from bayesgeo.ages.families import count_likelihood
from bayesgeo.thermochron.grains import clock


def log_likelihood(sample, least, share, dispersion, mean=None):
    logs = np.log(sample.age), sample.error / sample.age
    with jax.enable_x64():
        each = minimum.log_density(*logs, least, share, dispersion, least if mean is None else mean)
        return np.asarray(each).sum(-1)


def test_the_minimum_age_density_is_the_convolution():
    older = stats.truncnorm((1 - 1.3) / 0.4, np.inf, 1.3, 0.4)
    blurred = integrate.quad(lambda true: older.pdf(true) * stats.norm.pdf(1.1, true, 0.2), 1, 5)[0]
    exact = 0.3 * stats.norm.pdf(1.1, 1, 0.2) + 0.7 * blurred
    assert np.exp(minimum.log_density(1.1, 0.2, 1, 0.3, 0.4, 1.3)) == pytest.approx(exact, 1e-5)


@pytest.mark.long(only=["ludwig"])
@pytest.mark.parametrize("name", ["ludwig_mixture", "mount_tom"])
def test_minimum_ages_agree_with_isoplotr_and_with_quadrature(shared, name):
    answers = json.loads((shared / "answers/ages.json").read_text())["isoplotr_peakfit"]["samples"]
    known = answers[name]["log_ages"]["minimum_age_3par"]
    [age], [error], [share] = known["age"], known["age_se"], known["proportion"]
    sample = bg.ages.read(shared / f"data/ages/{name}.csv", sigma=1)[name]
    start = [np.log(age + error), 0.3, known["dispersion"]]
    peak = optimize.minimize(
        lambda p: -log_likelihood(sample, *p), start, method="Nelder-Mead", tol=1e-8
    )
    assert np.exp(peak.x[0]) == pytest.approx(age, abs=0.05 * error)
    assert peak.x[1] == pytest.approx(share, abs=0.02)

    draws = bg.ages.fit_minimum(sample.age, sample.error, ess=2000)["posterior"]["minimum_age"]
    assert float(draws.median()) == pytest.approx(age, abs=error / 2)
    span = Grains.of(np.log(sample.age), sample.error / sample.age).span
    edges = np.linspace(np.log(age - 5 * error), np.log(age + 5 * error), 101)
    middles = (np.arange(30) + 0.5) / 30
    dispersions = 4 * known["dispersion"] * middles
    grid = np.ix_((edges[1:] + edges[:-1]) / 2, middles, dispersions, [0])[:3]
    logs = log_likelihood(sample, *grid) + stats.norm.logpdf(dispersions, 0, span)
    exact = stats.rv_histogram((special.softmax(logs).sum((1, 2)), edges), density=False)
    assert law_error(np.log(draws), exact) < LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("parameters", [3, 4])
def test_minimum_ages_are_calibrated(parameters):
    logs = Grains.of(np.linspace(4, 5, 16), np.linspace(0.03, 0.15, 16))

    def observe(key, draw):
        choice, true, noise = jax.random.split(key, 3)
        least, offset, spread = draw["log_minimum_age"], draw.get("offset", 0), draw["dispersion"]
        above = offset + spread * jax.random.truncated_normal(true, -offset / spread, np.inf, (16,))
        older = jax.random.uniform(choice, (16,)) > draw["proportion"]
        return (
            logs._replace(age=least + older * above + logs.error * jax.random.normal(noise, (16,))),
        )

    kernel = minimum.kernel(parameters)
    assert miscalibration(kernel, (logs,), observe, lambda draw: list(draw.values())) < LIMIT


@pytest.mark.long
def test_the_command_finds_minimum_ages_whatever_the_unit():
    assert (
        command("ages", "grains.csv", "--minimum-age", "--sample", "A", "--out", "out").exit_code
        == 0
    )
    found, sample = summary("out")["minimum_age"], bg.ages.read("grains.csv")["A"]
    assert found["low"] < 100 < found["high"] < found["low"] + 4
    in_ka = bg.ages.fit_minimum(1000 * sample.age, 1000 * sample.error, seed=1)["posterior"]
    assert float(in_ka["minimum_age"].median()) / 1000 == pytest.approx(found["median"], abs=0.2)


@pytest.mark.long
def test_samples_share_components_in_their_own_proportions():
    age = np.repeat([100.0, 200, 100, 200], [12, 4, 2, 14]) + np.random.default_rng(0).normal(
        0, 2, 32
    )
    pd.DataFrame({"sample": np.repeat(["A", HOSTILE], 16), "age": age, "1s": 2}).to_csv(
        "grains.csv", index=False
    )
    assert command(*PEAKS, "--shared", "--k", 2, "--out", "out").exit_code == 0
    table = pd.read_csv("out/proportions.csv").query("component == 1").set_index("sample")
    # With the grains' components certain, each sample's share is Beta.
    np.testing.assert_allclose(
        table.loc[["A", HOSTILE], "proportion"], stats.beta([13, 3], [5, 15]).median(), atol=0.015
    )
    result = xr.load_datatree("out/posterior.nc")
    young, old = bg.ages.density(result, 2, at=[100, 200], measured=True, sample="A")["mean"]
    assert young > 2 * old
    assert HOSTILE.replace("<", "&lt;").replace(">", "&gt;") in Path("out/samples.svg").read_text()


def test_a_bad_sample_is_refused_alone_and_by_name():
    with Path("grains.csv").open("a") as file:
        file.write("C,g,100,4\n" * 5 + "C,g,oops,4\n")
    checked = command(*PEAKS, "--check")
    assert (checked.exit_code, "C: refused. grains.csv, row 39" in checked.stdout) == (2, True)
    assert not Path("results").exists()
    assert command(*PEAKS, "--out", "out").exit_code == 2
    assert list(pd.read_csv("out/index.csv")["outcome"]) == ["converged", "converged", "refused"]


def test_an_accelerators_sums_by_group_are_the_same(monkeypatch):
    monkeypatch.setattr(reallocation, "on_accelerator", lambda: True)
    group, values = np.array([2, 0, 2]), np.array([[1.0, 2], [3, 4], [5, 6]])
    np.testing.assert_array_equal(reallocation.sum_by(group, values, 3), [[3, 4], [0, 0], [6, 8]])
    np.testing.assert_array_equal(reallocation.sum_by(group, values[:, 0], 3), [3, 0, 6])


def test_counts_have_the_binomial_and_the_lasers_likelihood():
    table = pd.DataFrame({"ns": [0, 3, 9, 20, 5], "zeta": 300.0})
    detector = table.assign(ni=[8, 0, 14, 30, 9], rho_d=1e6)
    laser = table.assign(area=1e-5, uranium=20.0, uranium_error=2.0, zeta=2000.0)
    for own in (detector, laser):
        [sample] = bg.thermochron.read(own)
        ns, ni, scale = sample.ages[["ns", "ni", "scale"]].to_numpy().T
        odds = scale * clock(np.array([[40.0], [90]]))
        exact = (
            stats.binom.pmf(ns, ns + ni, odds / (1 + odds))
            if own is detector
            else stats.nbinom.pmf(ns, 100, 100 / (100 + odds))
        )
        with jax.enable_x64():
            young, old = (
                count_likelihood(counts.measured(sample).counts, age) for age in (40.0, 90.0)
            )
            np.testing.assert_allclose(young / old, exact[0] / exact[1])


def test_many_grains_with_no_track_may_be_younger_than_any_one():
    table = pd.DataFrame({"ns": [1] * 3 + [0] * 97, "ni": 30, "zeta": 350.0, "rho_d": 1.2e6})
    [sample] = bg.thermochron.read(table)
    assert Grains.of(*counts.measured(sample)).youngest < 0.01  # Their pooled age is 0.21 Ma.


@pytest.mark.long
def test_peaks_of_counts_match_the_exact_answer():
    ns, ni = np.array([0, 3, 3, 9, 11, 8]), np.array([12, 20, 15, 14, 16, 30])
    pd.DataFrame({"ns": ns, "ni": ni, "zeta": 300, "rho_d": 1e6}).to_csv("tracks.csv", index=False)
    Path("study.toml").write_text('model = "track_peaks"\ndata = "tracks.csv"\nmax_components = 2')
    assert command("run", ".", "--out", "out", "--ess", 4000).exit_code == 0
    result = xr.load_datatree("out/posterior.nc")
    ends = 0.02 * 150 / ni[0], 3 * float(result["observed_data"]["age"].max())
    odds = clock(np.geomspace(*ends, 300))[:, None] / 150
    each, share = (
        stats.binom.pmf(ns, ns + ni, odds / (1 + odds)),
        (np.arange(50) + 0.5)[:, None] / 50,
    )
    two = (share * each[:, None, None] + (1 - share) * each[None, :, None]).prod(-1).mean()
    evidence = np.array([0, each.prod(1).mean(), two])
    assert 0.05 < evidence[1] / evidence.sum() < 0.95
    assert count_error(result, evidence / evidence.sum()) < LIMIT
