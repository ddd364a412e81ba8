"""Facies simulation. Name one or more of the parts at the foot of this file."""

import resource
import runpy
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bayesgeo import facies
from bayesgeo.facies import Grid, Plurigaussian, Variogram

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA, METRICS = SHARED / "data/facies", runpy.run_path(SHARED / "reference/facies_metrics.py")
SHARES, BLOCK = {0: 0.5, 1: 0.3, 2: 0.2}, (100, 100, 10)
THREE = Plurigaussian(Variogram.of("spherical", 20, 20, 4), SHARES)
simulate = partial(facies.simulate, progress_bar=False)


def draws_of(result):
    return result["posterior"]["facies"].to_numpy()[0].astype(int)


def timed(*arguments, **options):
    """The result, and CPU seconds for each realization, once its code is compiled."""
    simulate(*arguments, **options | {"realizations": 1})
    began = time.process_time()
    result = simulate(*arguments, **options)
    return result, (time.process_time() - began) / options["realizations"]


def wait(*arguments):
    """Seconds on the clock and on the CPU for the whole command, with nothing compiled."""
    with tempfile.TemporaryDirectory() as folder:
        command = [
            Path(sys.executable).with_name("bayesgeo"),
            "facies",
            "--out",
            folder,
            *arguments,
        ]
        began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
        cache = {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache", "HOME": str(Path.home())}
        subprocess.run(list(map(str, command)), env=cache, check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = sum(after[:2]) - sum(before[:2])
    return f"{time.monotonic() - began:.0f} s, {cpu:.0f} CPU-s, {after.ru_maxrss / 1e6:.1f} GB"


def describe(name, image, result, seconds):
    draws, count = draws_of(result), image.max() + 1
    window = (4, 4) if count == 2 and image.ndim == 2 else (2, 2, 3) if image.ndim == 3 else (3, 3)
    divergence = partial(METRICS["pattern_js_divergence"], window=window, n_facies=count)
    shares = np.bincount(draws.ravel()) / draws.size - np.bincount(image.ravel()) / image.size
    lag = 100 if "strebelle" in name else 25
    joined = [METRICS["connectivity"](own, 1, [lag], -1)[0] for own in (image, *draws)]
    half = len(image) // 2
    print(
        f"| {name} | {seconds:.2f} | {np.abs(shares).max():.3f} "
        f"| {np.mean([divergence(own, image) for own in draws]):.4f} "
        f"| {divergence(image[:half], image[half:]):.4f} "
        f"| {np.mean(joined[1:]):.3f} | {joined[0]:.2f} "
        f"| {result['diagnostics']['found'].sel(quantity='variogram error'):.2f} "
        f"| {bool(result.attrs['converged'])} |",
        flush=True,
    )


def images(*cases):
    print(
        "| Image | CPU-s | Proportion error | Divergence | Of its halves | Connectivity | Its own "
        "| Variogram error | Converged |"
    )
    for name, count, seed in cases:
        image = facies.read_grid(DATA / name).astype(int)
        model = facies.train(image, seed=seed)
        describe(name, image, *timed(model, image.shape[::-1], realizations=count, seed=seed))


def strebelle():
    images(*[("ti_strebelle.sgems", 96, seed) for seed in range(3)])
    print(
        wait(
            "--training-image",
            DATA / "ti_strebelle.sgems",
            "--shape",
            250,
            250,
            "--realizations",
            100,
        )
    )


def others():
    images(
        *[
            (name, 12, 0)
            for name in ("dunes_3facies.SGEMS", "C_WLTICAT.sgems", "Results45_realz_0.SGEMS")
        ]
    )


def variogram():
    hard = facies.read_hard(DATA / "benchmark_hard_data.dat")
    result, seconds = timed(THREE, BLOCK, hard=hard, realizations=96)
    draws, mask = draws_of(result), np.zeros(BLOCK[::-1], bool)
    mask[*hard[["z", "y", "x"]].to_numpy(int).T] = True
    error = partial(METRICS["variogram_error"], target=list(SHARES.values()), ranges=(4, 20, 20))
    rough = np.mean([METRICS["conditioning_roughness"](own, mask, 2) for own in draws])
    print(f"{seconds:.3f} CPU-s each; error {error(draws):.3f}, of five {error(draws[:5]):.3f}")
    print(f"roughness {rough:.2f}; proportions {np.bincount(draws.ravel()) / draws.size}")


def trace(name, model, shape, count, truths):
    """Data are taken from unconditional realizations, so on average they must change nothing."""
    free, random = (
        draws_of(simulate(model, shape, realizations=truths, seed=1)),
        np.random.default_rng(0),
    )
    rows, lags = [], (1, 2, 4, 8)
    for seed, truth in enumerate(free):
        inner = truth[..., 8:-8, 8:-8].shape
        *z, y, x = np.unravel_index(random.permutation(np.prod(inner))[:count], inner)
        cells = *z, y + 8, x + 8
        hard = pd.DataFrame(dict(zip("xyz", np.add(cells[::-1], 0.5), strict=False)))
        own = draws_of(
            simulate(
                model, shape, hard=hard.assign(facies=truth[cells]), realizations=8, seed=seed + 2
            )
        )
        moved = [
            (*z, y + 8 + a * lag, x + 8 + b * lag) for a, b in np.eye(2, dtype=int) for lag in lags
        ]
        rows.append([(own[:, *cells] != own[:, *at]).mean() for at in moved])
    steps = [(axis, lag) for axis in (-2, -1) for lag in lags]
    usual = np.array(
        [(np.moveaxis(free, a, 0)[n:] != np.moveaxis(free, a, 0)[:-n]).mean() for a, n in steps]
    )
    ratio, error = np.mean(rows, 0) / usual, np.std(rows, 0) / truths**0.5 / usual
    print(
        name,
        "beside data, along y and then x:",
        *(f"{r:.2f}±{e:.2f}" for r, e in zip(ratio, error, strict=True)),
    )
    border = np.ones(free.shape[-2:], bool)
    border[5:-5, 5:-5] = False
    for title, values in {
        "proportion": free[..., 1:, :] == 1,
        "contacts": np.diff(free, axis=-2) != 0,
    }.items():
        gap = (
            (values[..., border[1:]].mean(-1) - values[..., ~border[1:]].mean(-1))
            .reshape(truths, -1)
            .mean(1)
        )
        print(
            f"  {title}: {values.mean():.3f}; border less interior "
            f"{gap.mean():+.4f} ± {gap.std() / truths**0.5:.4f}"
        )


def traces():
    trace("Gaussian", THREE, (64, 64, 4), 100, 24)
    trace(
        "Network", facies.train(facies.read_grid(DATA / "ti_strebelle.sgems")), (150, 150), 60, 32
    )


def jura():
    known, withheld = (
        facies.read_hard(DATA / f"jura_{n}.csv") for n in ("prediction", "validation")
    )
    shares = known["facies"].value_counts(normalize=True).sort_index()
    model = Plurigaussian(
        facies.fit_variogram(facies.experimental_variogram(known)), shares.to_dict()
    )
    grid = Grid(shape=(500, 600), spacing=(0.01, 0.01), origin=(0.205, 0.005))
    result = simulate(model, grid, hard=known, realizations=100)
    places = {name: withheld[name].to_xarray() for name in "xy"}
    apart = np.hypot(*(withheld[[n]].to_numpy() - known[n].to_numpy() for n in "xy"))
    chances = {
        "bayesgeo": facies.maps(result)["probability"].sel(places, method="nearest").to_numpy().T,
        "proportions": shares.to_numpy(),
        "nearest datum": known[["facies"]].to_numpy()[apart.argmin(1)] == shares.index.to_numpy(),
    }
    truth = 1.0 * (withheld[["facies"]].to_numpy() == shares.index.to_numpy())
    print(model.variogram, f"converged: {result.attrs['converged']}")
    print(*(f"{name}: {((own - truth) ** 2).sum(1).mean():.3f}" for name, own in chances.items()))


def size():
    models = {
        "Gaussian": THREE,
        "Network": facies.train(facies.read_grid(DATA / "Results45_realz_0.SGEMS"), steps=2000),
    }
    for name, model in models.items():
        for shape in [(250, 200, 50), (500, 400, 50)]:
            began = time.process_time()
            simulate(model, shape, realizations=1)
            cost, peak = (
                time.process_time() - began,
                resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
            )
            print(f"{name}, {np.prod(shape):,} cells: {cost:.1f} CPU-s, {peak / 1e6:.1f} GB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (strebelle, others, variogram, traces, jura, size)}
    for chosen in sys.argv[1:]:
        parts[chosen]()
