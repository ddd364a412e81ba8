"""The time to a given error in the log evidence of a linear problem, beside dynesty.

Each run has a fresh process and one core. Ours includes imports and compilation.
"""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from scipy.special import ndtri

# The second at each size would reach an error of 0.1, but in 50 dimensions it would take hours.
LIVE_POINTS = {10: (500, 3200), 50: (250,)}


def ours(size):
    began = time.monotonic()
    from problems import known

    import bayesgeo as bg

    data = known.linear_data(size, seed=size)
    found = bg.evidence(known.linear, *data, progress_bar=False)
    return found.log_evidence - known.linear_evidence(*data), found.error, time.monotonic() - began


def theirs(size, live):
    import dynesty
    from problems import known

    design, y = data = known.linear_data(size, seed=size)
    design, y = design / known.NOISE, y / known.NOISE
    constant = -len(y) * np.log(2 * np.pi * known.NOISE**2) / 2

    def log_likelihood(coefficient):
        residual = y - design @ coefficient
        return constant - residual @ residual / 2

    began, width, random = time.monotonic(), known.PRIOR_WIDTH, np.random.default_rng(0)
    sampler = dynesty.NestedSampler(
        log_likelihood, lambda u: width * ndtri(u), size, nlive=live, rstate=random
    )
    sampler.run_nested(print_progress=False)
    value, error = sampler.results.logz[-1], sampler.results.logzerr[-1]
    return value - known.linear_evidence(*data), error, time.monotonic() - began


def alone(function, *args):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


if __name__ == "__main__":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print(
        f"| Dimensions | Sampler | Reported error | True error | Time, s | Ratio |\n{'|---' * 6}|"
    )
    for size, choices in LIVE_POINTS.items():
        off, error, own = alone(ours, size)
        print(f"| {size} | `bg.evidence` | {error:.3f} | {off:+.3f} | {own:.1f} | |", flush=True)
        for live in choices:
            off, error, wait = alone(theirs, size, live)
            name = f"dynesty, {live:,} live points"
            print(
                f"| {size} | {name} | {error:.2f} | {off:+.2f} | {wait:.0f} | {wait / own:.1f} |",
                flush=True,
            )
