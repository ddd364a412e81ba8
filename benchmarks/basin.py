"""The whole command, from an empty cache, on real wells and logs. For Linux.

Name the part: `wells`, `wells_without_tracks` or `logs`.
"""

import json
import sys
import tempfile
from pathlib import Path

from peer import SHARED
from whole_command import run

ROER = Path(__file__).with_name("roer") / "study.toml"


def interval(levels):
    return "{median:.3g} ({low:.3g} to {high:.3g})".format(**levels)


def checks(summary):
    found = summary["diagnostics"].values()
    return f"{max(c['r_hat'] for c in found):.4f} | {min(c['ess'] for c in found):.0f}"


def wells(tracks=True):
    text = ROER.read_text().replace("../../../shared", str(SHARED))
    if not tracks:
        text = text[: text.index("tracks = ")] + text[text.index("corrections = ") :]
    print("| Well | Wait, s | MB | R-hat | ESS | Heat flow today | Good fit |")
    for name in ("BKZ-01", "KDK-01", "NDW-01", "WWK-01"):
        with tempfile.TemporaryDirectory() as folder:
            study = Path(folder, "study.toml")
            study.write_text(f'wells = ["{name}"]\n{text}')
            seconds, memory, found = run(["run", study], Path(folder), 0)
            print(
                f"| {name} | {seconds:.0f} | {memory:.0f} | {checks(found)} "
                f"| {interval(found['heat_flow_today'])} | {found['good_fit']} |",
                flush=True,
            )


def wells_without_tracks():
    wells(tracks=False)


def logs():
    """One alone, then again with its compiled code kept, and then all in one command."""
    files = sorted((SHARED / "data/basin/boreholes_noaa").glob("*.txt"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for seed in range(2):
            print("{:.1f} s, {:.0f} MB".format(*run(["borehole", files[1]], folder, seed)[:2]))
        print(f"All: {run(['borehole', *files, '--separate'], folder, 2)[0]:.1f} s")
        print("| Log | R-hat | ESS | Misfit, K | Warming since 1500, K | Published |")
        for path in sorted(folder.glob("seed-2/*/summary.json")):
            found = json.loads(path.read_text())
            name = found["name"]
            print(
                f"| {name} | {checks(found)} | {found['misfit'][name]:.3f} "
                f"| {interval(found['warming_since']['1500'])} | {found['published'][name]:.2f} |"
            )


if __name__ == "__main__":
    for part in sys.argv[1:]:
        {own.__name__: own for own in (wells, wells_without_tracks, logs)}[part]()
