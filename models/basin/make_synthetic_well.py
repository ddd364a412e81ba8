"""Writes the synthetic measurements of this study, from its units and its known history."""

import tomllib
from pathlib import Path

import numpy as np

from bayesgeo import basin

FOLDER = Path(__file__).parent
STUDY = tomllib.loads((FOLDER / "study.toml").read_text())

if __name__ == "__main__":
    erosion = [STUDY["erosion"][0] | {"thickness": 1500}]
    [well] = basin.read(FOLDER / "synthetic_units.csv", erosion=erosion, surface_temperature=12)
    exact = basin.predict(well, STUDY["known"], np.arange(300, 3601, 150)).rename_axis("depth (m)")
    random = np.random.default_rng(0)
    reflectance = exact["easy_ro"] * random.lognormal(0, 0.06, len(exact))
    reflectance.round(3).to_csv(FOLDER / "synthetic_reflectance.csv", header=["reflectance"])
    temperature = (exact["temperature"] + random.normal(0, 3, len(exact))).iloc[2::4]
    temperature.round(1).to_csv(FOLDER / "synthetic_temperatures.csv", header=["temperature (C)"])
