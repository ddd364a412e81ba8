"""NUTS through `bg.sample` beside NumPyro's own `MCMC`, for the same chains and transitions.

Each run is a fresh process. Its wait includes compilation, and for `bg.sample` the checks of
convergence too. All data are synthetic.
"""

import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

from bayesgeo import sample

CHAINS, WARMUP, SEEDS = 8, 1000, range(3)


def line(x, y):
    a, b = (numpyro.sample(name, dist.Normal(0.0, 10.0)) for name in "ab")
    numpyro.sample("y", dist.Normal(a * x + b, 1.0), obs=y)


def regression(kernel, y):
    amplitude = numpyro.sample("amplitude", dist.Normal().expand([kernel.shape[1]]))
    noise = numpyro.sample("noise", dist.HalfNormal())
    numpyro.sample("y", dist.StudentT(4, jnp.tanh(kernel @ amplitude), noise), obs=y)


def problem(name):
    random = np.random.default_rng(0)
    if name == "line":
        x = np.linspace(1, 10, 20)
        return line, (x, random.normal(2 * x + 1))
    kernel = random.normal(0, 0.15, (2000, 50))
    return regression, (kernel, random.normal(np.tanh(kernel @ random.normal(size=50)), 0.3))


def timed(name, seed, method, draws=None):
    model, data = problem(name)
    numpyro.enable_x64()
    if method == "parallel":
        numpyro.set_host_device_count(CHAINS)
    wall, cpu = time.monotonic(), time.process_time()
    if method.startswith("bg.sample"):
        options = {"num_chains": CHAINS, "num_warmup": WARMUP, "progress_bar": False}
        options["annotate"] = method == "bg.sample"
        draws = sample(model, *data, seed=seed, **options).attrs["sweeps"] - WARMUP
    else:
        options = {"num_chains": CHAINS, "chain_method": method, "progress_bar": False}
        mcmc = MCMC(NUTS(model), num_warmup=WARMUP, num_samples=draws, **options)
        mcmc.run(jax.random.key(seed), *data)
        jax.block_until_ready(mcmc.get_samples())
    return time.monotonic() - wall, time.process_time() - cpu, draws


if __name__ == "__main__":
    methods = "bg.sample", "bg.sample, annotate=False", "parallel", "vectorized"
    print("| Model | Runner | Wait, s | CPU, s |\n|---|---|---|---|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in ("line", "regression"):
            draws = dict.fromkeys(SEEDS)
            for method in methods:
                runs = [pool.submit(timed, name, s, method, draws[s]).result() for s in SEEDS]
                waits, times, draws = zip(*runs, strict=True)
                wait, cpu = statistics.median(waits), statistics.median(times)
                print(f"| {name} | {method} | {wait:.1f} | {cpu:.1f} |", flush=True)
