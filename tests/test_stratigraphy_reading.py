"""Tables and LAS files of wells, as people save them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayesgeo.stratigraphy import Basin, Observations, read
from bayesgeo.stratigraphy.blocking import blocked
from bayesgeo.stratigraphy.measurements import Stretches
from bayesgeo.tables.table import InputError

BASIN = Basin(profile=[(0, 20), (19900, -80)], start=10, time_unit="kyr")
WELLS = "well,x (m),top (m),base (m)\nA,5000,0,30\nB,7000,5,25\n"
LOG = "well,depth (m),grain size (um)\nA,1,250\nA,2,125\n"
UNITS = "well,top age (ka),base age (ka),thickness (m)\nA,0,4,10\nA,4,10,20\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(*texts, **options):
    paths = [Path(f"{number}.csv") for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, "utf-8")
    return read(*paths, **options)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (LOG, {}),
        (LOG.replace("\n", "\n,m,um\n", 1), {}),
        ("Core log\n\nWELL;Depth [cm];Grain size [mm]\n a ;100;0,25\n\nA;200;0,125\n", {}),
        ("borehole,MD,mean grain size\n,m,phi\nA,1,2\nA,1.5,-999.25\nA,2,3\n", {}),
        (
            "well,depth_m,D50\nA,1,250\nA,2,125\n",
            {"columns": {"grain_size": "D50"}, "units": {"grain_size": "um"}},
        ),
        ("well,depth (m),GR (API)\nA,1,10\nA,2,80\n", {"gamma": [(130, 62.5), (30, 250)]}),
    ],
)
def test_a_log_reads_alike_however_it_is_saved(text, options):
    logs = saved(WELLS, text, **options).logs
    assert list(logs["well"]) == ["A", "A"]
    np.testing.assert_allclose(logs[["depth", "grain_size"]], [[1, 250], [2, 125]])


@pytest.mark.parametrize(
    ("title", "sigma"),
    [
        ("error", 1),
        ("±", 1),
        ("2σ error", 2),
        ("Error (2σ)", 2),
        ("2 SD", 2),
        ("95% error", 2),
        ("two sigma error", 2),
        ("error twosigma", 2),
        ("3σ error", 3),
        ("error 2 sigmas", 2),
        ("2 stddev error", 2),
        ("error 2SEM", 2),
        ("error 2 samples", 1),
    ],
)
def test_the_errors_of_dates_are_found(title, sigma):
    data = saved(WELLS, f"well,depth (m),age (cal yr BP),{title} (yr)\nB,10,2500,80\n")
    date = blocked(data, BASIN).types["date"].iloc[0]
    assert (date["observed"], date["error"]) == pytest.approx((2.5, 0.08 / sigma))
    assert (date["low"] + date["high"]) / 2 == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([WELLS.replace("x (m)", "x")], "no unit is stated"),
        ([WELLS.replace("7000", "25000")], "well 'B' has an x off the section"),
        ([WELLS.replace(",5,", ",-999.25,")], "null code"),
        ([WELLS.replace("5,25", "25,5")], "well 'B' has its base above its top"),
        ([WELLS + "A,6000,0,3\n"], "more than one row"),
        ([WELLS, LOG.replace("A,2", "C,2")], "well 'C' has no row in the table of wells"),
        ([WELLS, LOG.replace("grain size (um)", "GR (API)")], "needs a calibration"),
        ([WELLS, LOG.replace("(um)", "(phi)")], "Check the value and the unit"),
        ([WELLS, UNITS.replace("4,10,20", "4,10,2")], "units of well 'A' add up to 12 m"),
        ([WELLS, UNITS.replace("4,10,20", "3,10,20")], "overlap in age"),
        ([WELLS, UNITS.replace("(ka)", "(Ma)")], "an age outside 0 to 10 kyr"),
        ([WELLS, UNITS.replace("well", "x (m)").replace("A", "5000")], "whole section's"),
        (["x (m),unit,thickness (m)\n5000,a,10\n5000,b,20\n"], "once at each x"),
        (["x (m),thickness (m)\n5000,10\n5100,9999\n5200,12\n"], "null code"),
    ],
)
def test_bad_tables_are_refused_with_their_cause(texts, message):
    with pytest.raises(InputError, match=message):
        blocked(saved(*texts), BASIN)


def test_a_real_las_file_gives_grain_size_through_its_gamma(shared):
    Path("wells.csv").write_text("well,x (km),top (m),base (m)\nScorpio E1,6,10,130\n")
    las = shared / "data/stratigraphy/las/6038187_v1.2.las"
    logs = read("wells.csv", las, gamma=[(0, 400), (200, 4)]).logs
    depth, *curves = np.loadtxt(las.read_text().split("~A")[1].splitlines()[1:]).T
    gamma = curves[3]
    np.testing.assert_allclose(logs["depth"], depth[gamma >= 0])
    np.testing.assert_allclose(logs["grain_size"], 400 * 0.01 ** (gamma[gamma >= 0] / 200))


def test_finer_sampling_adds_no_weight():
    def fitted(samples):
        share = (np.arange(samples) + 0.5) / samples
        logs = pd.DataFrame({"well": "A", "depth": 30 * share, "grain_size": 200 - 100 * share})
        profile = pd.DataFrame({"x": np.linspace(0, 1e4, samples), "thickness": 20})
        return blocked(Observations(saved(WELLS).wells, logs, thickness=profile), BASIN).types

    coarse, fine = fitted(300), fitted(30_000)
    for name in coarse:
        columns = ["observed", "error"]
        np.testing.assert_allclose(coarse[name][columns], fine[name][columns])


def test_a_stretch_is_predicted_as_it_is_averaged():
    """Thickness has a corner, at which its mean differs from its value at the mean place."""
    true, x = 40 - 0.004 * np.abs(BASIN.x - 1e4), np.linspace(0, 19900, 1001)
    data = Observations(thickness=pd.DataFrame({"x": x, "thickness": np.interp(x, BASIN.x, true)}))
    table = blocked(data, BASIN).types["thickness"]
    np.testing.assert_allclose(
        Stretches.of(BASIN, table["samples"]).weights @ true, table["observed"]
    )
