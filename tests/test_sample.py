"""What `bg.sample` promises, whatever the model."""

import os
import subprocess
import sys

import arviz
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import bayesgeo as bg
from bayesgeo.posterior.diagnostics import passes, r_hat_and_ess
from bayesgeo.posterior.storage import atomic, save_posterior

X = np.linspace(0, 10, 20)
Y = np.where(X < 4, -10, 10) + np.random.default_rng(0).normal(0, 4, X.size)


def layers(x, y=None):
    with bg.variable_plate("k", dist.DiscreteUniform(2, 6)) as active:
        site = numpyro.sample("site", dist.Uniform(0, 10))
        value = numpyro.sample("value", dist.Uniform(-35, 35))
    sigma = numpyro.sample("sigma", dist.Uniform(0.1, 20))
    numpyro.sample("y", dist.Normal(bg.voronoi(x, site, value, active), sigma), obs=y)


KERNEL = bg.ReversibleJump(layers)


@pytest.fixture(scope="module")
def result():
    return bg.sample(KERNEL, X, Y, seed=0)


def test_it_runs_until_arviz_agrees_that_it_has_converged(result):
    assert result.attrs["converged"]
    for name in ("k", "sigma"):
        assert arviz.rhat(result, var_names=name)[name] < 1.01
        assert arviz.ess(result, var_names=name)[name] > 400


def test_unused_slots_are_nan(result):
    used = np.arange(6) < result.posterior["k"].values[..., None]
    np.testing.assert_array_equal(np.isfinite(result.posterior["site"]), used)


def test_a_saved_result_opens_whole(result, tmp_path):
    save_posterior(result, tmp_path / "posterior.nc")
    opened = arviz.from_netcdf(tmp_path / "posterior.nc")
    assert opened.identical(result)
    np.testing.assert_array_equal(opened.observed_data["y"], Y)


def test_the_seed_decides_the_draws_whatever_the_precision_setting(result):
    with jax.enable_x64():
        again = bg.sample(KERNEL, X, Y, seed=0)
    other = bg.sample(KERNEL, X, Y, seed=1)
    assert again.posterior.equals(result.posterior)
    assert not np.isin(other.posterior["sigma"], result.posterior["sigma"]).any()


def test_a_reused_kernel_sees_new_data():
    shifted = bg.sample(KERNEL, X, Y + 15)
    assert shifted.posterior["value"].mean() == pytest.approx(15, abs=4)


def test_a_spent_budget_is_reported():
    with pytest.warns(bg.ConvergenceWarning, match="Not converged"):
        short = bg.sample(KERNEL, X, Y, max_sweeps=50)
    assert not short.attrs["converged"]


def test_a_step_in_the_likelihood_selects_metropolis():
    def step(x, y):
        edge = numpyro.sample("edge", dist.Uniform(0, 10))
        numpyro.sample("y", dist.Normal(20.0 * (x > edge) - 10, 4), obs=y)

    found = bg.sample(step, X, Y)
    assert found.attrs["kernel"] == "Metropolis"
    assert X[X < 4].max() < found.posterior["edge"].median() < X[X > 4].min()


def test_chains_stuck_at_different_counts_do_not_pass():
    assert passes(*r_hat_and_ess(np.full((4, 200), 3.0)), 400)
    assert not passes(*r_hat_and_ess(np.repeat([[3.0], [3], [3], [4]], 200, axis=1)), 400)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "summary.json").write_text("old")

    def write_half():
        with atomic(path) as partial:
            partial.write_text("ne")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_half()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(path.name, "old")]


def test_importing_changes_no_global_setting():
    script = (
        "import os, jax, numpyro\n"
        "before = dict(jax.config.values), dict(os.environ)\n"
        "import bayesgeo as bg, bayesgeo.cli\n"
        "bg.sample, bg.ages.fit, bg.ages.plot_density\n"
        "assert all(jax.config.values[name] == value for name, value in before[0].items())\n"
        "assert dict(os.environ) == before[1]\n"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_fit_keeps_its_compiled_code_but_not_the_users_other_code(tmp_path):
    script = """
import sys, pathlib, jax, numpyro, numpyro.distributions as dist, platformdirs, bayesgeo as bg
platformdirs.user_cache_dir = lambda _: sys.argv[1]
def kept():
    return set(pathlib.Path(sys.argv[1]).iterdir())
def mean(centre):
    model = lambda: numpyro.sample("x", dist.Normal(centre))
    kernel = bg.Metropolis(model, moves=[bg.moves.RandomWalk("x")], default_moves=False)
    return float(bg.sample(kernel, progress_bar=False)["posterior"]["x"].mean())
first, files = mean(0.0), kept()
assert files and mean(0.0) == first and kept() == files
assert abs(mean(7.0) - 7) < 0.3 and files < (files := kept())
assert not jax.config.jax_compilation_cache_dir
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
assert jax.jit(lambda x: x + 1)(1) == 2 and kept() == files
"""
    environment = {n: own for n, own in os.environ.items() if n != "JAX_COMPILATION_CACHE_DIR"}
    subprocess.run([sys.executable, "-c", script, tmp_path], env=environment, check=True)
