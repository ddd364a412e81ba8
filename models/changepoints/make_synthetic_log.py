"""Writes synthetic_log.csv: a SYNTHETIC log of five beds, which comes from no well.

The change at 31.1 m shows only in the density, and the density tool misses a few readings.
"""

from pathlib import Path

import numpy as np
import pandas as pd

BASES = [12.1, 19.6, 31.1, 42.6]
# Each curve's level in each bed, and its noise.
CURVES = {
    "Gamma (API)": ([45, 95, 60, 60, 110], 12),
    "Density (g/cm3)": ([2.25, 2.45, 2.3, 2.42, 2.5], 0.06),
}

random = np.random.default_rng(2009)
log = pd.DataFrame({"Depth (m)": np.arange(0, 50, 0.25)})
bed = np.searchsorted(BASES, log["Depth (m)"])
for name, (levels, noise) in CURVES.items():
    log[name] = random.normal(np.take(levels, bed), noise)
log.loc[20:25, "Density (g/cm3)"] = np.nan
log.round(3).to_csv(Path(__file__).with_name("synthetic_log.csv"), index=False)
