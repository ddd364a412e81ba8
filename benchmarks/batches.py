"""Batches of synthetic age samples through the command. Name parts from the foot. For Linux."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import xarray as xr

COMMAND = [Path(sys.executable).with_name("bayesgeo"), "ages"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
ALONE, SAMPLES, KILLS = 6, 100, 20


def write_samples(count, grains=(90, 110), spread=0.06):
    """Each has two to five normal components of its own, and errors of 1 to 3%."""
    tables = []
    for number in range(count):
        rng = np.random.default_rng(number)
        means = np.exp(rng.uniform(np.log(100), np.log(2800), rng.integers(2, 6)))
        size = rng.integers(*grains, endpoint=True)
        true = rng.choice(means, size, p=rng.dirichlet([3] * len(means)))
        true *= rng.normal(1, spread, size)
        error = true * rng.uniform(0.01, 0.03, size)
        tables.append(
            pd.DataFrame({"sample": f"n{number}", "age": rng.normal(true, error), "1s": error})
        )
    pd.concat(tables).to_csv(path := Path(f"synthetic-{count}.csv"), index=False)
    return path


def run(*arguments, cores=None, command=COMMAND):
    """The wait, and the peak memory in MB of the command with its workers."""
    pinned = ["taskset", "-c", cores] if cores else []
    began, peak = time.monotonic(), 0
    process = psutil.Popen([*pinned, *command, *arguments], **QUIET)
    while process.poll() is None:
        try:
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.2)
    assert process.returncode in (0, 3)
    return time.monotonic() - began, peak / 1e6


def show(name, count, wait, peak, out=None):
    outcomes = out and pd.read_csv(f"{out}/index.csv")["outcome"].value_counts().to_dict()
    print(
        f"| {name} | {count} | {wait:.0f} s | {wait / count:.2f} s each | {peak:.0f} MB |",
        outcomes or "",
        flush=True,
    )


def throughput():
    """Compiled code is cached before each timing."""
    path = write_samples(SAMPLES)
    for _ in range(2):
        runs = [
            run(path, "--sample", f"n{n}", "--out", "alone", "--overwrite") for n in range(ALONE)
        ]
    waits, peaks = np.transpose(runs)
    show("A command for each", ALONE, waits.sum(), peaks.max())
    run(write_samples(6), "--out", "warm")
    show("One command", SAMPLES, *run(path, "--out", "all"), "all")
    run(write_samples(6), "--out", "warm-one", cores="0")
    show("On one core", SAMPLES, *run(path, "--out", "one", cores="0"), "one")


def memory():
    """Small samples of discrete peaks through `bg.batch`, so that a thousand are soon done."""
    script = (
        "import sys, bayesgeo as bg\n"
        "sets = {name: (s.age, s.error) for name, s in bg.ages.read(sys.argv[1]).items()}\n"
        "bg.batch(bg.ages.fit, sets, sys.argv[2], family='zero-width')"
    )
    for count in (100, 1000):
        path, out = write_samples(count, (20, 30), 0), f"peaks-{count}"
        show("Peaks", count, *run(path, out, command=[sys.executable, "-c", script]), out)


def thousand():
    """For a GPU, with compilation."""
    show("One command", 1000, *run(write_samples(1000, (100, 100)), "--out", "big"), "big")


def kills():
    """Kills the command at a random moment after its start-up, and gives it again."""
    arguments = [write_samples(1), "--family", "normal", "--ess", "5000", "--overwrite"]
    for _ in range(2):
        wait, _ = run(*arguments, "--out", "whole")
    whole, same, resumed = xr.load_datatree("whole/posterior.nc")["posterior"], 0, 0
    for trial, moment in enumerate(np.random.default_rng(0).uniform(wait / 3, wait, KILLS)):
        process = subprocess.Popen([*COMMAND, *arguments, "--out", f"k{trial}"], **QUIET)
        time.sleep(moment)
        process.send_signal(signal.SIGKILL)
        process.wait()
        resumed += any(Path(f"k{trial}").rglob("*.npz"))
        run(*arguments, "--out", f"k{trial}")
        same += whole.equals(xr.load_datatree(f"k{trial}/posterior.nc")["posterior"])
    print(
        f"{same} of {KILLS} have the same draws; {resumed} had a checkpoint. A run is {wait:.0f} s."
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (throughput, memory, thousand, kills)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for chosen in sys.argv[1:]:
            parts[chosen]()
