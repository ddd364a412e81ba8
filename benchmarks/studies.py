"""Runs every study in models/ from an empty cache of compiled code, into the folder that is named.

The report's time runs from the saving of the draws to that of the summary.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import xarray as xr

COMMAND = Path(sys.executable).with_name("bayesgeo")

print("| Study | Exit code | Whole command, s | Sampling, s | Report, s |\n" + "|---" * 5 + "|")
for study in sorted(Path(__file__).resolve().parents[1].glob("models/*/study.toml")):
    out, began = Path(sys.argv[1], study.parent.name), time.monotonic()
    with tempfile.TemporaryDirectory() as cache:
        done = subprocess.run(
            [COMMAND, "run", study, "--out", out],
            env=os.environ | {"JAX_COMPILATION_CACHE_DIR": cache},
            capture_output=True,
        )
    wait = time.monotonic() - began
    saved, reported = ((out / name).stat().st_mtime for name in ("posterior.nc", "summary.json"))
    sampling = xr.load_datatree(out / "posterior.nc").attrs.get("sampling_time", float("nan"))
    cells = f"{done.returncode} | {wait:.0f} | {sampling:.0f} | {reported - saved:.1f}"
    print(f"| {out.name} | {cells} |", flush=True)
