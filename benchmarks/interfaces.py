"""The whole wait through the command and through Python, on synthetic input and ten times as much.

Each runs twice with its defaults: from an empty cache of compiled code, and again. A script
imports, reads, fits and saves one figure. Name features to time only those.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import bayesgeo as bg

MODELS = Path(__file__).resolve().parents[1] / "models"
COMMAND = Path(sys.executable).with_name("bayesgeo")
SHELF = {"profile": [[0, 15], [8000, -35]], "start": 4000, "cells": 80, "steps": 60}
SCRIPT = """
import matplotlib.pyplot as plt, pandas as pd, bayesgeo as bg
file = "data.csv"
{}
plt.savefig("figure.svg")
assert result.attrs["converged"]
"""


def ages(scale, random):
    true = random.choice([180, 420, 1100], 50 * scale) * random.normal(1, 0.05, 50 * scale)
    return (
        pd.DataFrame({"age": true * random.normal(1, 0.02, len(true)), "1s": 0.02 * true}),
        "ages data.csv",
        "[sample] = bg.ages.read(file).values(); result = bg.ages.fit(sample.age, sample.error)\n"
        "bg.ages.plot_density(result)",
    )


def minimum_age(scale, random):
    true = 140 * np.exp(np.abs(random.normal(0, 0.6, 80 * scale)))
    true[::5] = 140
    return (
        pd.DataFrame({"age": true * random.normal(1, 0.02, len(true)), "1s": 0.02 * true}),
        "ages data.csv --minimum-age",
        "[sample] = bg.ages.read(file).values()\n"
        "result = bg.ages.fit_minimum(sample.age, sample.error)\n"
        "bg.plot_marginal(result, 'minimum_age')",
    )


def track_peaks(scale, random):
    induced, ratio = random.uniform(20, 120, 30 * scale), random.choice([0.1, 0.35], 30 * scale)
    counts = pd.DataFrame({"ns": random.poisson(ratio * induced), "ni": random.poisson(induced)})
    return (
        counts.assign(zeta=350.0, zeta_error=7.0, rho_d=1.2e6, nd=5000),
        "track-peaks data.csv",
        "result = bg.ages.fit_counts(*bg.thermochron.read(file)); bg.ages.plot_density(result)",
    )


def beds(count, random):
    depth = np.linspace(0, 10, count)
    reading = random.uniform(-25, 25, 6)[np.sort(random.uniform(0, 10, 5)).searchsorted(depth)]
    return pd.DataFrame({"depth": depth, "reading": random.normal(reading, 5)})


def changepoints(scale, random):
    return (
        beds(300 * scale, random),
        "changepoints data.csv",
        "series = bg.changepoints.read(file); result = bg.changepoints.fit(series.x, series.y)\n"
        "bg.changepoints.plot_curve(result, 0)",
    )


def own_model(scale, random):
    shutil.copy(MODELS / "layers/model.py", ".")
    Path("study.toml").write_text('model = "model.py"\ndata = "data.csv"\n')
    return (
        beds(40 * scale, random),
        "run study.toml",
        "from model import model\n"
        "result = bg.sample(model, *pd.read_csv(file).to_numpy().T); bg.plot_count(result)",
    )


def thermal(scale, random):
    history = [0, 15, 50, 90], [12, 55, 70, 135]
    return (
        bg.thermochron.simulate(*history, grains=20 * scale, tracks=80 * scale, seed=random),
        "thermal data.csv",
        "result = bg.thermochron.fit(*bg.thermochron.read(file))\n"
        "bg.thermochron.plot_history(result)",
    )


def borehole(scale, random):
    depth = np.linspace(20, 550, 40 * scale)
    warmed = np.asarray(bg.borehole.perturbation(depth, [300, 120, 0], [0, -0.4, 0.9]))
    temperature = random.normal(8 + 0.022 * depth + warmed, 0.02)
    return (
        pd.DataFrame({"logged": 2005, "depth (m)": depth, "temperature (C)": temperature}),
        "borehole data.csv",
        "result = bg.borehole.fit(bg.borehole.read(file)); bg.borehole.plot_history(result)",
    )


def basin(scale, random):
    shutil.copy(MODELS / "basin/synthetic_units.csv", "units.csv")
    erosion = {"ages": [70, 55], "thickness": 900}
    unknown = erosion | {"thickness": (0, 2000)}
    [well] = bg.basin.read("units.csv", erosion=[erosion])
    depth = np.linspace(250, 3500, 25 * scale).round()
    exact = bg.basin.predict(well, [(200, 70), (90, 88), (0, 62)], depth)["easy_ro"].to_numpy()
    Path("study.toml").write_text(
        'model = "basin"\ndata = ["units.csv", "data.csv"]\n'
        "erosion = [{ ages = [70, 55], thickness = [0, 2000] }]\n"
    )
    return (
        pd.DataFrame({"depth": depth, "reflectance": exact * random.lognormal(0, 0.1, len(depth))}),
        "run study.toml",
        f"[well] = bg.basin.read('units.csv', file, erosion=[{unknown}])\n"
        "result = bg.basin.fit(well); bg.basin.plot_heat_flow(result)",
    )


def section(scale, random):
    """Ten times the rows are ten times the wells."""
    sea_level = [(4000, 3), (2600, -5), (1200, 4), (0, 0)]
    basin, process = bg.stratigraphy.Basin(**SHELF), bg.stratigraphy.Waves()
    made = bg.stratigraphy.simulate(basin, process, sea_level, [(4000, 25), (0, 15)])
    noise = {"log_noise": 0.3, "thickness_noise": 0.4, "seed": random}
    wells, horizons = np.linspace(2200, 4400, 5 * scale), np.arange(500, 4000, 500)
    data = bg.stratigraphy.drill(made, wells, horizons=horizons, **noise)
    units = {"well": "", "grain_size": " (um)", "top_age": " (yr)", "base_age": " (yr)"}
    tables = {
        n: t.rename(columns=lambda c: c + units.get(c, " (m)")) for n, t in data.tables.items()
    }
    for name in ("wells", "units"):
        tables[name].to_csv(f"{name}.csv", index=False)
    files = ["data.csv", "wells.csv", "units.csv"]
    settings = "\n".join(f"{name} = {value}" for name, value in SHELF.items())
    Path("study.toml").write_text(
        f'model = "stratigraphy"\ndata = {files}\nsea_level = [-12, 12]\n[basin]\n{settings}\n'
    )
    return (
        tables["logs"],
        "run study.toml",
        "from bayesgeo import stratigraphy as s\n"
        f"result = s.fit(s.read(*{files}), s.Basin(**{SHELF}), sea_level=(-12, 12))\n"
        "s.plot_history(result)",
    )


def facies(scale, random):
    side = round(120 * scale**0.5)
    x, y = np.divmod(random.choice(side**2, 100 * scale, replace=False), side)
    waves = random.normal(0, 0.1, (60, 2)) @ [x, y] + random.uniform(0, 2 * np.pi, (60, 1))
    return (
        pd.DataFrame({"x": x + 0.5, "y": y + 0.5, "facies": (np.cos(waves).sum(0) > 2) * 1}),
        f"facies --hard data.csv --shape {side} {side}",
        "from bayesgeo import facies\n"
        "hard = facies.read_hard(file); shares = dict(hard.facies.value_counts(normalize=True))\n"
        "variogram = facies.fit_variogram(facies.experimental_variogram(hard))\n"
        "model = facies.Plurigaussian(variogram, shares)\n"
        f"result = facies.simulate(model, ({side}, {side}), hard=hard)\n"
        "facies.plot_probability(result, 1)",
    )


def waits(command):
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(2):
            began, environment = time.monotonic(), os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stdout + done.stderr)
            yield f"{time.monotonic() - began:.0f}"


if __name__ == "__main__":
    features = [ages, minimum_age, track_peaks, changepoints, own_model, thermal, borehole]
    features += [basin, section, facies]
    print("| Feature | Rows | Command, s | Python, s |\n" + "|---" * 4 + "|")
    for feature in [globals()[name] for name in sys.argv[1:]] or features:
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                table, arguments, script = feature(scale, np.random.default_rng(2027))
                table.to_csv("data.csv", index=False)
                ways = [COMMAND, *arguments.split()], [sys.executable, "-c", SCRIPT.format(script)]
                cells = " | ".join(", ".join(waits(way)) for way in ways)
                print(f"| {feature.__name__} | {len(table):,} | {cells} |", flush=True)
