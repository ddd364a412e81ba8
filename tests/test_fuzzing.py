"""A damaged file is read or refused with a message, and never raises anything else."""

import contextlib
import random
import re

import pytest

import bayesgeo as bg

READERS = {
    "thermochron/qtqt/gerin_test_data.txt": "thermochron.read",
    "thermochron/hefty/BC_sample_age_data_LAICPMS_ratio.txt": "thermochron.read",
    "thermochron/hefty/Sevier_sample_age_data_trad_zeta.txt": "thermochron.read",
    "thermochron/hefty/BC_sample_length_data_noLo.txt": "thermochron.read",
    "facies/B_WLCATsamples.sgems": "facies.read_hard",
    "facies/benchmark_hard_data.dat": "facies.read_hard",
    "facies/dunes_3facies.SGEMS": "facies.read_grid",
    "basin/boreholes_noaa/huang2016-AU-14.txt": "borehole.read",
    "ages/gonzalez_leon_sonora.csv": "ages.read",
}
WORDS = [
    "",
    "0",
    "-1",
    "1e308",
    "1e-320",
    "99999999999999999999",
    "nan",
    "inf",
    "x",
    '"',
    "\0",
    "\n",
    "1,5",
    "²",
    "#",
    "±",
    "2.5",
]
TRIALS = 60


def damaged(content, rng):
    for _ in range(rng.randint(1, 3)):
        lines = content.splitlines(keepends=True) or [""]
        # Most of what a parser decides lies near the top.
        line = min(int(len(lines) * rng.random() ** 4), len(lines) - 1)
        tokens = re.split(r"([\s,]+)", lines[line])
        tokens[rng.randrange(len(tokens))] = rng.choice(WORDS)
        middle = rng.choice([["".join(tokens)]] * 4 + [[], [lines[line]] * 2])
        content = "".join([*lines[:line], *middle, *lines[line + 1 :]])
    return content[: rng.randrange(len(content))] if rng.random() < 0.1 else content


@pytest.mark.parametrize("name", READERS)
def test_damage_gives_only_clean_refusals(shared, tmp_path, name):
    field, function = READERS[name].split(".")
    read, original = getattr(getattr(bg, field), function), shared / "data" / name
    content, path, read_whole = original.read_text("latin-1"), tmp_path / original.name, 0
    for trial in range(TRIALS):
        path.write_text(damaged(content, random.Random(trial)), "latin-1")
        with contextlib.suppress(bg.InputError):
            read(path)
            read_whole += 1
    assert 0 < read_whole < TRIALS
