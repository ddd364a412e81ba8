"""Writes synthetic_counts.csv: SYNTHETIC fission-track counts, which come from no rock."""

from pathlib import Path

import numpy as np
import pandas as pd

ZETA, RHO_D, DECAY = 350.0, 1.2e6, 1.55125e-10  # In yr cm², per cm², and per year.

random = np.random.default_rng(1990)
years, induced = np.repeat([15e6, 80e6], [15, 25]), random.uniform(20, 120, 40)
ratio = np.expm1(DECAY * years) / (DECAY * 0.5 * ZETA * RHO_D)
table = pd.DataFrame({"ns": random.poisson(ratio * induced), "ni": random.poisson(induced)})
table = table.assign(zeta=ZETA, zeta_error=7.0, rho_d=RHO_D, nd=5000)
table.to_csv(Path(__file__).with_name("synthetic_counts.csv"), index=False)
