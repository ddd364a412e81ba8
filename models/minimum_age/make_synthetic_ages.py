"""Writes synthetic_ages.csv: SYNTHETIC zircon ages, which come from no rock."""

from pathlib import Path

import numpy as np
import pandas as pd

random = np.random.default_rng(1993)
true = 90 * np.exp(np.append(np.zeros(8), np.abs(random.normal(0, 0.8, 52))))
error = 0.02 * true
table = pd.DataFrame({"Age (Ma)": random.normal(true, error), "Error (1 sigma)": error})
table.to_csv(Path(__file__).with_name("synthetic_ages.csv"), index=False, float_format="%.1f")
