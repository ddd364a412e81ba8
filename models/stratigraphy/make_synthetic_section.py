"""Writes the synthetic data of this study, from its basin and its known histories."""

import tomllib
from pathlib import Path

import numpy as np

from bayesgeo import stratigraphy

FOLDER = Path(__file__).parent
STUDY = tomllib.loads((FOLDER / "study.toml").read_text())
BASIN = stratigraphy.Basin(**STUDY["basin"])
UNITS = {"grain_size": "um", "top_age": "yr", "base_age": "yr"}


def observe(section, seed=0, precision=1):
    """Six wells with eight units each, and noise of 0.3 φ in a log and 0.5 m in a thickness."""
    wells, horizons = np.linspace(5500, 11500, 6), np.arange(1250, 10000, 1250)
    noise = {"log_noise": 0.3 / precision, "thickness_noise": 0.5 / precision}
    return stratigraphy.drill(section, wells, horizons=horizons, seed=seed, **noise)


if __name__ == "__main__":
    data = observe(stratigraphy.simulate(BASIN, stratigraphy.Waves(), **STUDY["known"]))
    for kind, table in data.tables.items():
        if len(table):
            titles = [n if n == "well" else f"{n} ({UNITS.get(n, 'm')})" for n in table]
            table.round(2).to_csv(FOLDER / f"synthetic_{kind}.csv", index=False, header=titles)
