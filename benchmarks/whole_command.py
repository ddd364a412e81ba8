"""The user's whole wait for a command with its defaults, and its peak memory. For Linux.

Name the command: `ages`, `thermal` or `run`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peer import SHARED

AGES, THERMAL = SHARED / "data/ages", SHARED / "data/thermochron"
EXAMPLE = Path(__file__).resolve().parents[1] / "models/detrital_ages/synthetic_ages.csv"
CASES = {}
CASES["ages"] = {
    "Synthetic example": [EXAMPLE],
    "detritalPy POR-1": [AGES / "detritalpy_example1.xlsx", "--sample", "POR-1", "--sigma", "1"],
    "Ludwig": [AGES / "ludwig_mixture.csv", "--sigma", "1"],
    "Mount Tom": [AGES / "mount_tom.csv", "--sigma", "1"],
    "Natal SA12/06": [AGES / "natal_group.csv", "--sample", "SA12/06", "--sigma", "1"],
    "DZmda": [AGES / "dzmda_2sigma.xlsx", "--age-column", "2SJU227"],
}
GERIN = THERMAL / "qtqt/gerin_test_data.txt"
CASES["thermal"] = {
    "BC": sorted(THERMAL.glob("hefty/BC_*")),
    "Sevier": sorted(THERMAL.glob("hefty/Sevier_*")),
    "Gerin": [GERIN],
    "Gerin with helium": [GERIN, "--unsupported", "substitute"],
    "Manitoba": [THERMAL / "tables/manitoba.csv"],
    "VIS profile": [THERMAL / "tables/vis.csv"],
}
CASES["run"] = {
    name: [EXAMPLE.parents[1] / name]
    for name in ("partitions", "stratigraphy", "basin", "borehole")
}


def run(arguments, folder, seed):
    """Seconds, megabytes and the summary of one run, with its cache of compiled code in folder."""
    out = folder / f"seed-{seed}"
    command = [Path(sys.executable).with_name("bayesgeo"), *arguments]
    began = time.monotonic()
    process = subprocess.Popen(
        [*command, "--out", out, "--seed", str(seed)],
        env=os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, _, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - began
    summary = json.loads(min(out.rglob("summary.json")).read_text())
    return seconds, usage.ru_maxrss * 1024 / 1e6, summary


if __name__ == "__main__":
    print("| Sample | Data | First run, s | Later runs, s | Peak, MB | R-hat | Least ESS |")
    print("|---" * 7 + "|")
    seeds = range(4 if sys.argv[1] == "ages" else 2)
    for name, arguments in CASES[sys.argv[1]].items():
        with tempfile.TemporaryDirectory() as folder:
            runs = [run([sys.argv[1], *arguments], Path(folder), seed) for seed in seeds]
        (first, *later), memory, summaries = zip(*runs, strict=True)
        checks = [check for summary in summaries for check in summary["diagnostics"].values()]
        print(
            f"| {name} | {summaries[0]['n_data']} | {first:.1f} "
            f"| {', '.join(f'{seconds:.1f}' for seconds in later)} | {max(memory):.0f} "
            f"| {max(c['r_hat'] for c in checks):.5f} | {min(c['ess'] for c in checks):.0f} |",
            flush=True,
        )
