"""Logs and series as people save them give the clean values, or a message that names the cause."""

import datetime

import numpy as np
import openpyxl
import pytest

import bayesgeo as bg

X, Y = [0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5], [41.5, 38.25, 44.0, 90.5, 95.75, 88.0, 91.5]
DAYS = [f"2024-03-0{day}" for day in range(1, 8)]


def table(header="depth,gamma", row="{},{}", x=X, y=Y):
    return "\n".join([header, *map(row.format, x, y, strict=False)]) + "\n"


def las(row="{} {}", wrap="NO"):
    return table(
        f"~Version\nVERS. 2.0 :\nWRAP. {wrap} :\n~Well\nNULL. -1.5 :\n"
        "~Curve\nDEPT.M :\nGR.API :\n~A",
        row,
    )


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return bg.changepoints.read(path, **options)

    return read


SAME = {
    "clean": (table(), "gamma"),
    "semicolons and decimal commas": (table("DEPTH;GR", "{};{}").replace(".", ","), "GR"),
    "spaces and decimal commas": (table("depth GR", "{} {}").replace(".", ","), "GR"),
    "spaces and units": (table("Depth (m)  GR (API)", " {}   {}"), "GR (API)"),
    "utf-16": (table("depth\tδ18O", "{}\t{}").encode("utf-16"), "δ18O"),
    "empty rows": ("\n,\n" + table().replace("\n", "\n,\n\n"), "gamma"),
    "titles": ("Well 7, run 2\n2024,3\nLogged, checked\n" + table(), "gamma"),
    "comments": ("# Well 7\n" + table().replace("\n2.5", "\n#2.4,7\n2.5"), "gamma"),
    "header in a comment": (table("# depth gamma", "{} {}"), "gamma"),
    "units row": (table("depth,gamma\nm,API"), "gamma (API)"),
    "no header": (table("", "{}\t{}"), "column 2"),
    "no header under comments": (table("> From a paper, 1987", "{}\t{}"), "column 2"),
    "a year for a name": (table("depth,2024"), "2024"),
    "position last": (table("transit time,Depth_m", "{1},{0}"), "transit time"),
    "unknown names": (table("a,b"), "b"),
    "text": (table("bed,depth,gamma", "#1,{},{}"), "gamma"),
    "errors and ages": (table("depth,age,gamma,1 sigma", "{0},{1},{1},{0}"), "gamma"),
    "a constant": (table("depth,gamma,bit", "{},{},216"), "gamma"),
    "an index": (",a,b\n" + "".join(map("{},{},{}\n".format, range(7), X, Y, strict=True)), "b"),
    "repeated header": (table().replace("\n2.5", "\ndepth,gamma\n2.5"), "gamma"),
}


@pytest.mark.parametrize("name", SAME)
def test_each_way_of_saving_gives_the_same_series(read, name):
    content, curve = SAME[name]
    series = read(content)
    assert (series.x.tolist(), series.y.T.tolist(), series.curves) == (X, [Y], [curve])


@pytest.mark.parametrize("gap", ["", "NaN", "NA", "#N/A", "-999.25", "-9999", "9999", "1e36"])
def test_missing_values_and_null_codes_are_never_data(read, gap):
    series = read(table(y=[gap, *Y[1:]]))
    assert series.y[:, 0].tolist() == Y[1:]
    assert "no value for any curve were left out: 2." in series.notes[-1]
    both = read(table("depth,a,b", "{0},{1},{0}", y=[gap, *Y[1:]]))
    assert np.argwhere(np.isnan(both.y)).tolist() == [[0, 0]]


def test_a_value_that_may_be_a_code_is_kept_and_named(read):
    series = read(table(y=[-1200, -1100, -999, -950, -900, -800, -700]))
    assert len(series.x) == 7
    assert "--null -999." in series.notes[-1]
    content = table(x=range(20), y=[-2324.28] * 3 + list(range(17)))
    assert "--null -2324.28" in read(content).notes[-1]
    assert len(read(content, nulls=[-2324.28]).x) == 17


def test_columns_are_chosen_by_name_with_or_without_their_unit(read):
    content = table("GR (API),Depth (m),Level (m)", "{1},{1},{0}")
    series = read(content, x_column="level", curves="gr")
    assert (series.x.tolist(), series.curves) == (X, ["GR (API)"])


def test_dates_are_days_since_1970(read, tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["Flow"],
        ["When", "Flow"],
        *zip(map(datetime.date.fromisoformat, DAYS), Y, strict=True),
    ]:
        book.active.append(row)
    book.save(tmp_path / "flow.xlsx")
    expected = np.array(DAYS, "datetime64[D]").astype(float)
    zoned = table("flow,when", "{1},{0}T02:00+02:00", x=DAYS)
    for series in (read(zoned), bg.changepoints.read(tmp_path / "flow.xlsx")):
        assert series.dates
        np.testing.assert_array_equal(series.x, expected)


@pytest.mark.parametrize("content", [las(), las("{}\n{}", "YES")], ids=["plain", "wrapped"])
def test_a_las_log_gives_its_curves_without_its_nulls(read, content):
    series = read(content.replace("41.5", "-1.5"), "well.LAS")
    assert (series.x_name, series.curves) == ("DEPT (M)", ["GR (API)"])
    assert (series.x.tolist(), series.y[:, 0].tolist()) == (X[1:], Y[1:])


REFUSED = [
    ("", {}, "is empty"),
    (table("gamma", "{1}"), {}, "no row holds a position"),
    (table().replace("41.5", "<5"), {}, "row 2, column 'gamma': '<5' is not a number"),
    (table().replace("0.5,41", "top,41"), {}, "row 2, column 'depth': 'top'"),
    (table().replace("2.5,", ","), {}, "row 4, column 'depth': an empty cell"),
    (table().replace("2.5,", "-9999,"), {}, "row 4.*null code"),
    (table() + "Mean,70\n", {}, "row 9.*'Mean'"),
    (table().replace(".", ","), {}, "row 2: there are more cells"),
    (table(x=[f"0{day}/03/2024" for day in range(1, 8)]), {}, "row 2.*not an ISO date"),
    (table(x=[DAYS[0] + "T00:00Z", *DAYS[1:]]), {}, "row 3.*time zone"),
    (table(x=X[:3]), {}, "has 3 values"),
    (table(y=[1] * 7), {}, "never varies"),
    (table("depth,a,A", "{0},{1},{1}"), {}, "2 columns are named"),
    (table(), {"curves": "GR"}, "no column is named 'GR'. There are: 'depth', 'gamma'"),
    (table(), {"curves": "depth", "x_column": "depth"}, "both"),
    (table("", "{0}" + ",{1}" * 17), {}, "at most 16.*--curve"),
    (las().replace(" 44.0", "").replace(" 88.0", ""), {"name": "a.las"}, "row 3.*1 values"),
    (las().replace("44.0", "bad"), {"name": "a.las"}, "row 3.*'bad'"),
    (table(), {"name": "a.las"}, "no data under"),
    (bytes(range(256)), {}, "log.csv"),
]


@pytest.mark.parametrize(("content", "options", "message"), REFUSED, ids=[r[2] for r in REFUSED])
def test_bad_input_is_refused_with_its_place(read, content, options, message):
    with pytest.raises(bg.InputError, match=message):
        read(content, **options)
