"""MPSlib's SNESIM on Strebelle's image. It needs an environment of its own, with NumPy 1:

uv run --no-project --python 3.11 --with scikit-mps==0.6.0 --with "numpy<2" benchmarks/snesim.py
"""

import contextlib
import resource
import runpy
import tempfile
from pathlib import Path

import mpslib
import numpy as np

SHARED, COUNT = Path(__file__).resolve().parents[2] / "shared", 4
METRICS = runpy.run_path(str(SHARED / "reference/facies_metrics.py"))

if __name__ == "__main__":
    image = np.loadtxt(SHARED / "data/facies/ti_strebelle.sgems", int, skiprows=3).reshape(250, 250)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        peer = mpslib.mpslib(
            method="mps_snesim_tree",
            simulation_grid_size=np.array([250, 250, 1]),
            template_size=np.array([9, 9, 1]),
            n_multiple_grids=4,
            n_cond=40,
            n_real=COUNT,
        )
        peer.ti = image.T[..., None]
        peer.run()
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) / COUNT
    draws = [np.squeeze(own).T.astype(int) for own in peer.sim]
    divergence = np.mean([METRICS["pattern_js_divergence"](d, image, (4, 4), 2) for d in draws])
    joined = np.mean([METRICS["connectivity"](d, 1, [100], 1) for d in draws])
    print(f"{seconds:.1f} CPU-s each, channel {np.mean(draws):.3f}, {divergence:.4f}, {joined:.2f}")
