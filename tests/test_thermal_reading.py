"""Thermochronology files are read as their programs mean them, or refused with the cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesgeo as bg
from bayesgeo.tables.table import InputError
from bayesgeo.thermochron.priors import profiles

read, age_statistics = bg.thermochron.read, bg.thermochron.age_statistics
BHUTAN = {
    "ahe_age": "Apatite (U-Th)/He age [Ma]",
    "ahe_error": "Standard error [Ma]",
    "zhe_age": "Zircon (U-Th)/He age [Ma]",
    "zhe_error": "Standard deviation [Ma]",
}
ASSUMED = {"radius": 60, "ejection": "corrected"}
TABLE = """sample,ns,ni,zeta,rho_d,length,dpar,ahe_age,ahe_error,radius,u,th,ejection
A,10,40,350.5,1200000,,2.1,,,,,,
A,14,50,350.5,1200000,,2.2,,,,,,
A,,,,,13.5,2.1,,,,,,
A,,,,,,,31.5,1.5,60,20,30,raw
"""
QTQT = """Rock 7
0 0 1200
2 2 2 350 1.2e6 5000
105
0 2.1 0.2
1 16.3
0
0
0
100 10 15 5
8 2
50 4
13 0.5
1 0.1
10 40
14 50
12.5
13.5
1
2
0 20 30 0 31.5 1.5 200 100 100
A 20 0.005 138000 2 2 0
"""


@pytest.fixture
def data(shared):
    return shared / "data/thermochron"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(content, encoding="utf-8", **options):
    Path("rock.txt").write_text(content, encoding)
    return read("rock.txt", **options)


def sizes(samples):
    parts = (sum(len(getattr(s, name)) for s in samples) for name in ("ages", "lengths", "helium"))
    return len(samples), *parts


@pytest.mark.parametrize(
    ("pattern", "options", "expected"),
    [
        ("hefty/BC_*", {}, (1, 26, 68, 0)),
        ("hefty/Sevier_*", {}, (1, 39, 133, 0)),
        ("hefty/*", {}, (2, 65, 201, 0)),
        ("qtqt/*", {}, (1, 238, 196, 0)),
        ("qtqt/*", {"unsupported": "substitute"}, (1, 238, 196, 6)),
        ("tables/manitoba.csv", {}, (1, 47, 269, 17)),
        ("tables/vis.csv", {}, (6, 0, 0, 24)),
        ("tables/mahe*", {"values": {"zeta": 380, "rho_d": 1.257e6}}, (1, 30, 0, 0)),
        ("tables/miller*", {"values": {"zeta": 350, "rho_d": 1.304e6}}, (1, 20, 0, 0)),
    ],
)
def test_published_files_load_whole(data, pattern, options, expected):
    assert sizes(read(*sorted(data.glob(pattern)), **options)) == expected


def test_the_other_published_files_keep_every_age(data):
    def rows(name):
        return pd.read_csv(data / "tables" / name)

    assert sizes(read(data / "tables/minnesota.csv")) == (1, 0, 0, len(rows("minnesota.csv")))
    canyon = read(data / "tables/KingsCanyon.csv", columns={"radius": "SIZE"}, values=ASSUMED)
    assert sizes(canyon)[3] == len(rows("KingsCanyon.csv"))
    assert any("no radiation damage" in note for note in canyon[0].notes)
    bhutan = read(data / "tables/Bhutan_age_data.txt", columns=BHUTAN, values=ASSUMED)
    ages = rows("Bhutan_age_data.txt")[[BHUTAN["ahe_age"], BHUTAN["zhe_age"]]]
    assert sizes(bhutan)[3] == (ages > 0).to_numpy().sum()
    wells = read(*sorted(data.glob("tables/roer*")), values={"n_lengths": 100})
    assert (len(wells), len(profiles(wells))) == (21, 4)
    assert sizes(wells)[1] >= len(rows("roer_aft_grains.csv"))
    for path in data.glob("isoplotr/*"):
        grains = path.read_text().strip().splitlines()[5:]
        assert sizes(read(path)) == (1, len(grains), 0, 0)


def test_gerins_counts_and_lengths_give_the_values_in_their_header(data):
    [sample] = read(data / "qtqt/gerin_test_data.txt")
    assert age_statistics(sample).central_age == pytest.approx(251.87, rel=0.002)
    assert any(note.startswith("Left out: 6 helium") for note in sample.notes)
    Path("plain.txt").write_text(
        (data / "qtqt/gerin_test_data.txt").read_text().replace("16.3\n1\n", "16.3\n-1\n")
    )
    assert read("plain.txt")[0].lengths["length"].mean() == pytest.approx(11.59, abs=0.005)


def test_laser_counts_take_half_of_zeta_unless_told(data):
    path = data / "hefty/BC_sample_age_data_LAICPMS_ratio.txt"
    ns, area, uranium = np.loadtxt(path, skiprows=5, usecols=(0, 1, 2), encoding="latin-1").T
    years = 17.933 * ns.sum() / (area * uranium).sum()
    for values, factor in [({}, 0.5), ({"geometry": 1}, 1)]:
        pooled = age_statistics(read(path, values=values)[0]).pooled_age
        assert pooled == pytest.approx(factor * years / 1e6, rel=0.002)


def test_pooled_age_and_chi_squared_follow_their_definitions():
    ns, ni = np.array([10, 30, 5, 22]), np.array([40, 50, 45, 60])
    table = pd.DataFrame({"ns": ns, "ni": ni, "zeta": 350, "rho_d": 1.2e6})
    found, decay = age_statistics(read(table)[0]), 1.55125e-10
    age = np.log1p(decay * 0.5 * 350 * 1.2e6 * ns.sum() / ni.sum()) / decay / 1e6
    assert found.pooled_age == pytest.approx(age)
    assert found.pooled_error == pytest.approx(age * np.sqrt(1 / ns.sum() + 1 / ni.sum()))
    chi_squared = ((ns * ni.sum() - ni * ns.sum()) ** 2 / (ns + ni)).sum() / ns.sum() / ni.sum()
    assert found.chi_squared == pytest.approx(chi_squared)


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (TABLE.replace(",", ";").replace(".", ","), "utf-8"),
        (TABLE.replace(",", "\t"), "utf-16"),
        (TABLE.upper(), "utf-8-sig"),
        ("My rocks\n\n" + TABLE.replace("\n", "\n\n"), "utf-8"),
        (TABLE.replace("radius", "Radius (mm)").replace(",60,", ",0.06,"), "utf-8"),
        (TABLE.replace("ahe_error", "AHe error 2s").replace("1.5,60", "3,60"), "utf-8"),
        (TABLE.replace("ahe_error", "AHe error 3σ").replace("1.5,60", "4.5,60"), "utf-8"),
        (TABLE.replace("ahe_error", "AHe error one sigma"), "utf-8"),
        (TABLE.replace("length", "Track length (µm)"), "cp1252"),
    ],
    ids=["semicolons", "utf-16", "capitals", "title", "mm", "2s", "3σ", "in words", "windows"],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(content, encoding):
    [clean], [found] = written(TABLE), written(content, encoding)
    assert sizes([clean]) == (1, 2, 1, 1)
    for name in ("ages", "lengths", "helium"):
        pd.testing.assert_frame_equal(getattr(found, name), getattr(clean, name))


def test_a_column_of_errors_is_not_taken_for_the_values():
    [sample] = written(TABLE.replace("length", "length 2σ"))
    assert sample.lengths.empty
    assert any("'length 2σ'" in note for note in sample.notes)


def test_a_qtqt_file_gives_its_constraints_and_its_grains_sphere():
    [sample] = written(QTQT.replace("\n", "\r\n\r\n"))
    assert (sample.name, sample.height, sample.track_model) == ("Rock 7", 1.2, "ketcham2007")
    assert (sample.deposition, sample.surface, sample.present) == ((90, 110), (10, 20), (6, 10))
    assert (sample.kinetic_value, sample.kinetic_error) == (2.1, 0.2)
    # A prism of 200 × 100 × 100 µm has 3 V / S = 60 µm.
    grain = sample.helium.iloc[0]
    assert (grain["radius"], grain["model"]) == (pytest.approx(60), "rdaam")
    assert not grain["corrected"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABLE.replace(",raw", ","), "Say whether the ages are corrected"),
        (TABLE.replace(",60,", ",,"), "row 5: radius is missing"),
        (TABLE.replace("A,10,", "A,10.5,"), "row 2: ns must be a whole number"),
        (TABLE.replace("13.5", "135"), "row 4: length is 135"),
        (TABLE.replace("1200000", "1.2"), "rho_d is 1.2"),
        (TABLE.replace("zeta", "z"), "zeta is missing"),
        (TABLE.replace("ahe_error", "ahe_error (%)"), "absolute standard deviations"),
        (TABLE.replace("A,14", ",14"), "row 3: the sample has no name"),
        (TABLE.replace("A,14", "Mean,14"), "row 3: 'Mean' marks a statistic"),
        ("x,y\n1,2\n3,4\n", "--column"),
        (QTQT.replace("2 2 2 350", "2 2 3 350"), "expected Ns and Ni"),
        (QTQT.replace("105", "7"), "line 4: The model must be one of"),
        (QTQT[: QTQT.index("13.5")], "the file ends before"),
    ],
)
def test_bad_input_is_refused_with_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        written(content)


@pytest.mark.parametrize(
    ("fixed", "varied", "expected"),
    [
        ({"ft_age": 60, "ft_age_error": 6}, "ahe_age", (1, 1, 0, 3)),
        ({"ns": 300, "ni": 900, "zeta": 350, "rho_d": 1e6}, "ahe_age", (1, 1, 0, 3)),
        ({"ahe_age": 30, "ft_age_error": 6}, "ft_age", (1, 3, 0, 1)),
    ],
)
def test_a_samples_age_repeated_on_each_row_counts_once(fixed, varied, expected):
    table = pd.DataFrame({varied: [30, 35, 35.0], "ahe_error": 2, **fixed})
    assert sizes(read(table, values=ASSUMED)) == expected


def test_a_file_given_twice_is_not_counted_twice():
    written(TABLE)
    with pytest.raises(InputError, match="repeats the data"):
        read("rock.txt", "rock.txt")
