"""Many data sets give the same draws alone, in lanes, in processes and on a cluster."""

import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import cloudpickle
import distributed
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from test_command_line import PEAKS, command, grains  # noqa: F401

import bayesgeo as bg
from bayesgeo.inference import lanes
from bayesgeo.inference.chains import Chains
from bayesgeo.posterior.diagnostics import mean_error

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # As for a notebook's functions.

SETS = {
    f"set {n}": np.random.default_rng(n).normal(n, 1, size)
    for n, size in enumerate([3, 20, 9, 16, 5])
}


def level(y, mask=True):
    x = numpyro.sample("x", dist.Normal(0, 3))
    numpyro.sample("y", dist.Normal(x).mask(mask), obs=y)


def walk(model=level):
    return bg.Metropolis(model, moves=[bg.moves.RandomWalk("x")], default_moves=False)


def batch(model, data_sets, out, **options):
    return bg.batch(model, data_sets, out, progress_bar=False, **{"annotate": False} | options)


def assert_exact(result, y):
    draws, precision = result["posterior"]["x"].to_numpy(), len(y) + 1 / 9
    centred = draws - y.sum() / precision
    assert abs(centred.mean()) < 4.5 * mean_error(centred)
    assert abs((centred**2).mean() - 1 / precision) < 4.5 * mean_error(centred**2)


def assert_same(first, second):
    xr.testing.assert_allclose(
        *(own["posterior"].to_dataset() for own in (first, second)), rtol=1e-9
    )


@pytest.mark.long
def test_padded_data_give_the_exact_posterior_in_lanes_and_in_any_order(tmp_path):
    kernel = walk()
    together = batch(kernel, SETS, tmp_path / "lanes", lanes=3, cores=1)
    assert len(kernel.compiled) == 2  # Buckets of 16 and 32 rows.
    backwards = batch(kernel, dict(reversed(SETS.items())), tmp_path / "one", cores=1)
    assert list(together.table["outcome"]) == ["converged"] * 5
    for name, y in SETS.items():
        assert_exact(together[name], y)
        assert_same(together[name], backwards[name])
    assert_same(
        together["set 2"], bg.sample(kernel, SETS["set 2"], progress_bar=False, annotate=False)
    )


def test_lanes_thin_and_carry_on_as_a_lone_run_does(tmp_path):
    kernel, sets = walk(), {name: SETS[name] for name in ("set 0", "set 2")}
    batch(kernel, sets, tmp_path, lanes=2, cores=1, num_chains=8)
    longer = batch(kernel, sets, tmp_path, lanes=2, cores=1, num_chains=8, ess=5000)["set 0"]
    assert longer.attrs["thinning"] > 1
    assert_same(longer, bg.sample(kernel, sets["set 0"], num_chains=8, ess=5000, annotate=False))


def test_no_lane_learns_from_another(tmp_path):
    sets = {"narrow": 30 * SETS["set 0"], "wide": SETS["set 0"]}
    kernel, options = walk(), {"parallel_tempering": 3, "cores": 1, "annotate": False}
    alone = bg.sample(kernel, sets["wide"], **options)
    assert_same(batch(kernel, sets, tmp_path, lanes=2, **options)["wide"], alone)


def test_a_bucket_shrinks_to_fit_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(lanes, "_spare_bytes", lambda _: 1)
    kernel, sets = walk(), {name: SETS[name] for name in ("set 0", "set 2", "set 4")}
    results = batch(kernel, sets, tmp_path, lanes=3, cores=1)
    assert [compiled.run.size for compiled in kernel.compiled.values()] == [1]
    for name, y in sets.items():
        assert_exact(results[name], y)


def test_the_fits_of_a_bucket_that_fails_run_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(lanes.Bucket, "serve", None)
    sets = {"columns": {"y": SETS["set 2"].reshape(3, 3), "mask": np.ones((3, 3), bool)}}
    assert_exact(batch(walk(), sets, tmp_path, lanes=2, cores=1)["columns"], SETS["set 2"])


def test_a_bad_or_changed_data_set_fails_alone_and_loses_nothing(tmp_path):
    sets = {"<b>good": SETS["set 0"], "bad": np.array([np.nan, 1.0]), "changed": SETS["set 2"]}
    with pytest.warns(bg.ConvergenceWarning, match="'bad'.*never finite"):
        first = batch(level, sets, tmp_path, cores=1, annotate=True)
    assert list(first) == ["<b>good", "changed"]
    assert_exact(kept := first["changed"], SETS["set 2"])
    assert kept["log_likelihood"]["y"].shape[-1] == 9
    with pytest.warns(bg.ConvergenceWarning, match="other data"):
        again = batch(
            level, {"<b>good": sets["<b>good"], "changed": SETS["set 4"]}, tmp_path, cores=1
        )
    assert list(again.table["outcome"]) == ["converged", "refused"]
    assert_same(first["changed"], kept)
    assert "<b>" not in (tmp_path / "index.html").read_text()


def test_lanes_are_shared_among_devices(tmp_path):
    script = (
        "import jax, sys, test_batches as t\n"
        "kernel = t.walk()\n"
        "results = t.batch(kernel, t.SETS, sys.argv[1], lanes=4, cores=1)\n"
        "bucket = next(iter(kernel.compiled.values())).run\n"
        "print([s.data.shape[0] for s in bucket._states.sweeps.addressable_shards])\n"
        "for name, y in t.SETS.items(): t.assert_exact(results[name], y)"
    )
    devices = {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path],
        cwd=Path(__file__).parent,
        env=os.environ | devices,
    )
    assert printed.split() == [b"[2,", b"2]"]


def mortal(y, graves, **options):
    """Kills its process once for the data set of 9 rows, and always for that of 5."""
    grave = graves / str(len(y))
    if len(y) == 5 or (len(y) == 9 and not grave.exists()):
        grave.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return bg.sample(walk(), y, **options)


@pytest.mark.long
def test_a_killed_process_loses_no_data_set(tmp_path):
    sets = {name: SETS[name] for name in ("set 0", "set 1", "set 2", "set 4")}
    with pytest.warns(bg.ConvergenceWarning, match="'set 4'.*failed 3 times"):
        results = batch(mortal, sets, tmp_path, cores=2, graves=tmp_path)
    assert (tmp_path / "9").exists()
    assert list(results) == ["set 0", "set 1", "set 2"]
    assert_same(results["set 2"], bg.sample(walk(), SETS["set 2"], annotate=False))


@pytest.mark.long
def test_a_cluster_outlives_a_killed_worker_and_gives_the_same_draws(tmp_path):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        sets = {name: SETS[name] for name in ("set 0", "set 2")}
        results = batch(mortal, sets, tmp_path / "python", client=client, graves=tmp_path)
        Path("elsewhere").mkdir()
        client.run(os.chdir, Path("elsewhere").resolve())
        done = command(*PEAKS, "--out", "cluster", "--scheduler", cluster.scheduler_address)
    assert (tmp_path / "9").exists()
    assert_same(results["set 2"], bg.sample(walk(), SETS["set 2"], annotate=False))
    assert done.exit_code == 0
    assert list(pd.read_csv("cluster/index.csv")["k"]) == [2, 2]
    command(*PEAKS, "--out", "alone", "--sample", "A")
    assert_same(*(xr.load_datatree(f"{name}/posterior.nc") for name in ("cluster/A", "alone")))


def test_a_scheduler_that_is_not_there_is_refused_before_anything_is_written():
    done = command(*PEAKS, "--scheduler", "nonsense://127.0.0.1:1")
    assert (done.exit_code, "Cannot reach" in done.stderr) == (2, True)
    assert not Path("results").exists()


@pytest.mark.skipif(jax.default_backend() == "cpu", reason="needs a GPU")
def test_a_gpu_repeats_its_draws_and_vectorises_by_default(tmp_path):
    sets = {name: (100 + 30 * np.tile(y, 2), 1.0) for name, y in SETS.items()}
    first, second = (bg.batch(bg.ages.fit, sets, tmp_path / n, family="normal") for n in "ab")
    assert list(first.table["outcome"]) == ["converged"] * 5
    for name in sets:
        assert_same(first[name], second[name])


@pytest.mark.parametrize("lanes", [1, 2])
def test_a_finished_fit_leaves_no_draws_in_memory(tmp_path, lanes):
    def chains():
        return sum(type(own) is Chains for own in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = chains()
        bg.batch(walk(), dict.fromkeys("abc", np.ones(3)), tmp_path, cores=1, lanes=lanes)
        assert chains() <= before
    finally:
        gc.enable()
