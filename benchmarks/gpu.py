"""Checks and times the example inversions on a GPU, beside the same machine's CPU. For Linux.

`sweeps` times a sweep of few chains and of many. `whole` runs each study with its defaults, and
compares the two posteriors. Name studies after the mode to run only those. `facies` times
realizations beside one core.
"""

import fcntl
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import numpy as np

MODELS = Path(__file__).resolve().parents[1] / "models"
WIDTHS = (("cpu", 8), ("cuda", 8), ("cuda", 1024))
CORES = 2


class Timed(Exception):
    """Ends a run once its sweeps have been timed."""


def fit(name, platform, **options):
    os.environ |= {"JAX_PLATFORMS": platform, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    from bayesgeo.studies.drafts import read_study
    from bayesgeo.studies.planning import jobs_of  # Only once the platform is chosen.

    [job] = jobs_of(read_study(MODELS / name).checked({})[1])
    cores = {"cores": CORES} if platform == "cpu" else {}
    return job.fit(progress_bar=False, **cores, **options)


def sweep_time(name, platform, count, lock):
    """Seconds for one sweep of all chains. Runs compile together, and are timed one at a time."""

    def timed(chains, *_):
        with Path(lock).open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            chains.run(1, adapting=True)
            began, before = time.monotonic(), chains.sweeps
            chains.run(1, adapting=True)
            raise Timed((time.monotonic() - began) / (chains.sweeps - before))

    os.environ["JAX_PLATFORMS"] = platform
    try:
        with mock.patch("bayesgeo.inference.driver.warm_up", timed):
            fit(name, platform, num_chains=count)
    except Timed as timing:
        return timing.args[0]


def whole_run(name, platform):
    """The wait, whether it converged, and the mean and error of k and of the log-likelihood."""
    began = time.monotonic()
    result = fit(name, platform, max_minutes=float(os.environ.get("MINUTES", 15)))
    wait = time.monotonic() - began
    from bayesgeo.posterior.diagnostics import mean_error

    counts = [v for n, v in result["posterior"].data_vars.items() if n.split("_")[-1] == "k"]
    series = [v.to_numpy() for v in [*counts, result["sample_stats"]["log_likelihood"]]]
    means = np.array([(s.mean(), mean_error(s)) for s in series])
    return wait, bool(result.attrs["converged"]), means


def realization_times(platform):
    """Seconds for each realization, once compiled, by a network and by a Gaussian field."""
    os.environ["JAX_PLATFORMS"] = platform
    if platform == "cpu":
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    from bayesgeo import facies

    image = facies.read_grid(MODELS / "facies/synthetic_image.gslib")
    variogram = facies.Variogram.of("spherical", 20, 20, 4)
    cases = [
        (facies.train(image, progress_bar=False), (250, 250)),
        (facies.Plurigaussian(variogram, {0: 0.5, 1: 0.3, 2: 0.2}), (100, 100, 10)),
    ]
    times = []
    for model, shape in cases:
        for count in (1, 32):
            began = time.monotonic()
            result = facies.simulate(model, shape, realizations=count, progress_bar=False)
        times.append(((time.monotonic() - began) / count, bool(result.attrs["converged"])))
    return times


def facies(pool, _):
    print("| Method | One core, ms | GPU, ms | Checks met |\n" + "|---" * 4 + "|")
    for name, *pair in zip(
        ("network", "gaussian"), *pool.map(realization_times, ("cpu", "cuda")), strict=True
    ):
        (cpu, gpu), met = zip(*pair, strict=True)
        print(f"| {name} | {1000 * cpu:.0f} | {1000 * gpu:.0f} | {met} |", flush=True)


def sweeps(pool, names):
    print(
        "| Study | CPU, 8 chains, ms | GPU, 8 chains, ms | GPU, 1,024 chains, ms | Cores' worth |"
    )
    print("|---" * 5 + "|")
    with tempfile.NamedTemporaryFile() as lock:
        runs = {n: [pool.submit(sweep_time, n, *w, lock.name) for w in WIDTHS] for n in names}
        for name, futures in runs.items():
            cpu, few, many = (1000 * future.result() for future in futures)
            worth = CORES * cpu / WIDTHS[0][1] * WIDTHS[2][1] / many
            print(f"| {name} | {cpu:.2f} | {few:.2f} | {many:.2f} | {worth:.0f} |", flush=True)


def whole(pool, names):
    print("| Study | CPU, s | GPU, s | Converged | Largest difference, in errors |")
    print("|---" * 5 + "|")
    for name in names:
        futures = [pool.submit(whole_run, name, platform) for platform in ("cpu", "cuda")]
        waits, converged, (first, second) = zip(*(f.result() for f in futures), strict=True)
        gap = np.abs(first - second)[:, 0] / np.hypot(first[:, 1], second[:, 1]).clip(1e-9)
        cells = f"{waits[0]:.0f} | {waits[1]:.0f} | {converged} | {gap.max():.1f}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    mode, *names = sys.argv[1:]
    names = names or sorted({path.parent.name for path in MODELS.glob("*/study.toml")} - {"facies"})
    with ProcessPoolExecutor(mp_context=get_context("spawn"), max_tasks_per_child=1) as pool:
        {"sweeps": sweeps, "whole": whole, "facies": facies}[mode](pool, names)
