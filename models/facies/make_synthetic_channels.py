"""Writes this study's synthetic training image, and wells through another image like it."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from bayesgeo import facies

FOLDER, SIDE, CELL = Path(__file__).parent, 160, 10.0


def channels(seed):
    """Winding channels (1) with levees (2), on a flood plain (0)."""
    random = np.random.default_rng(seed)
    bends = gaussian_filter1d(random.normal(0, 45, (7, SIDE)), 10, mode="wrap")
    centres = np.linspace(0, SIDE, 7, endpoint=False)[:, None] + bends
    across = np.abs((np.arange(SIDE)[:, None, None] - centres + SIDE / 2) % SIDE - SIDE / 2)
    return np.select([across.min(1) < 3, across.min(1) < 5], [1, 2])


if __name__ == "__main__":
    heading = f"{SIDE} {SIDE} 1\n1\nfacies"
    np.savetxt(
        FOLDER / "synthetic_image.gslib", channels(0).ravel(), "%d", header=heading, comments=""
    )
    y, x = np.random.default_rng(2).integers((100, 140), size=(40, 2)).T
    wells = pd.DataFrame(
        {"x": CELL * (x + 0.5), "y": CELL * (y + 0.5), "facies": channels(1)[y, x]}
    )
    facies.write_points(wells, FOLDER / "synthetic_wells.gslib")
