"""Writes the synthetic logs of this study, from its known history."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

from bayesgeo import borehole

FOLDER = Path(__file__).parent
YEAR, ANOMALY = np.transpose(tomllib.loads((FOLDER / "study.toml").read_text())["known"])

if __name__ == "__main__":
    depth, random, logs = np.arange(20, 601, 10), np.random.default_rng(0), []
    for name, baseline, flow, conductivity in [("Hill", 7, 0.055, 3.0), ("Valley", 10, 0.06, 2.5)]:
        temperature = baseline + flow / conductivity * depth + random.normal(0, 0.02, len(depth))
        temperature += np.asarray(borehole.perturbation(depth, YEAR[-1] - YEAR, ANOMALY))
        columns = {"borehole": name, "logged": YEAR[-1], "conductivity": conductivity}
        logs.append(pd.DataFrame(columns | {"depth (m)": depth, "temperature (C)": temperature}))
    pd.concat(logs).round(3).to_csv(FOLDER / "synthetic_logs.csv", index=False)
