"""Writes synthetic_ages.csv: 100 SYNTHETIC grains, which come from no rock.

The design follows the Carrickalinga Head sample in Gallagher et al. (2009, section 5): a narrow
peak near 550 Ma, two broad components skewed towards young ages, and errors near 30 Myr that
grow with age.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import skewnorm

# Grains, mean age (Ma), standard deviation (Myr) and slant of each component.
COMPONENTS = [(35, 550, 25, 0), (40, 1000, 200, -4), (25, 2600, 450, -4)]

random = np.random.default_rng(2009)
true_age = np.concatenate(
    [
        mean
        + spread * (skewnorm.rvs(slant, size=count, random_state=random) - law.mean()) / law.std()
        for count, mean, spread, slant in COMPONENTS
        for law in [skewnorm(slant)]
    ]
)
random.shuffle(true_age)
error = (15 + 0.012 * true_age) * random.lognormal(0, 0.2, true_age.size)
table = {
    "Sample": "Synthetic sample",
    "Age (Ma)": random.normal(true_age, error),
    "Error (1 sigma)": error,
}
pd.DataFrame(table).round(1).to_csv(Path(__file__).with_name("synthetic_ages.csv"), index=False)
