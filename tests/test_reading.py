"""Tables as people save them give the clean table's values, or a message that names the cause."""

import json
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesgeo as bg

AGE, ERROR = [550.5, 1200.25, 98.0, 2650.0, 431.5], [5.5, 12.0, 1.25, 30.0, 4.0]
PERCENT = [100 * error / age for age, error in zip(AGE, ERROR, strict=True)]


def table(header="age,error", row="{},{}", ages=AGE, errors=ERROR):
    return "\n".join([header, *map(row.format, ages, errors, strict=False)]) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="grains.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return bg.ages.read(path, **{"sigma": 1} | options)

    return read


SAME = {
    "clean": table(),
    "semicolons and decimal commas": table("age;error", "{};{}").replace(".", ","),
    "tabs": table("Age (Ma)\tError (Ma)", "{}\t{}"),
    "aligned with spaces": table("  age   error", "  {}   {}"),
    "quoted thousands": table(row='"{:,}","{}"'),
    "capitals and padding": table(" AGE , ERROR ", " {} , {} "),
    "windows": ("\ufeff" + table().replace("\n", "\r\n")),
    "old mac": table().replace("\n", "\r"),
    "utf-16": table("Age\t±1σ", "{}\t{}").encode("utf-16"),
    "windows-1252": table("Age,±1s").encode("cp1252"),
    "empty rows": "\n,\n" + table().replace("\n", "\n,\n\n"),
    "title": "Zircon ages, with errors\n\n" + table(),
    "title over semicolons": "Ages, errors; 2024\n" + table("age;error", "{};{}"),
    "units row": table("age,error\n(Ma),(Ma)"),
    "dashes for units": table("grain,age,error\n-,Ma,Ma", "g,{},{}"),
    "header on two lines": table('"Best\nage",error'),
    "repeated header": table().replace("\n98", "\nage,error\n98"),
    "error first": table("error,age", "{1},{0}"),
    "trailing separator": table(row="{},{},"),
    "isoplotr": table("t,s[t]"),
    "other pairs": table("Pb age,Pb age err,BestAge,BestAge_err", "1,2,{},{}"),
    "ratio between": table("age,ratio,ratio error,age error", "{},1,2,{}"),
    "percent errors": table("age,1s (%)", errors=PERCENT),
    "percent in a row of units": table("age,error\nMa,%", errors=PERCENT),
    "two rows of names": table("Best,Error\nage,1σ"),
    "footnotes": table() + "* Corrected for lead, after Stacey, and Kramers\nNote: all by laser\n",
    "error apart": table("1s (Ma),U,age", "{1},5,{0}")
    .replace("\n", "\n7,")
    .replace("1s", "Th,1s")[:-2],
    "dashes alone": table("sample,age,error\n,-,-", "grains,{},{}"),
    "continued": table("spot,age,error\nSample grains", "z1,{},{}").replace(
        "\nz1,98", "\nTable 1 (continued)\nspot,age,error\nz1,98"
    ),
    "footnote letters": table("68 age,1s (b),Best age,1 s.e. (c)", "7,1,{},{}"),
    "level above": ",,% 1s\n" + table("spot,age,error", "z1,{},{}", errors=PERCENT),
    "other remarks": table()
    + "Errors of weighted mean ages are 2σ\nAges are in millions of years\n",
    "starred": table("spot,age,error", "z1,{},{}") + "z9*,7,1\n* Rejected for lead loss\n",
    "reasons": table("age,error,Reason for rejection", "{},{},") + "7,1,crack\n",
    "sound remarks": table("age,error,notes,calibration", "{},{},excluded from mean,NIST 610"),
    "heading of a reference": table("age,error\ngrains") + "Plešovice\n337,1\n338,1\n",
    "one cell": table("grain,Age ± 1σ (Ma)", "g,{} ± {}"),
    "a column of signs": table("age,,error", "{},±,{}"),
    "spacer": table(",,age,error,,U", ",,{},{},,5"),
    "date of analysis": table("Date,U,age,error", "2020-01-05,3,{},{}"),
    "internal error": table("age,1SE prop,1SE int", "{},99,{}"),
    "missing codes": table() + "n.d.,n.d.\n-999,-999\n9999,3\n#N/A,\n0,0\n",
    "flag of use": table("age,error,Use?", "{},{},yes") + "7,1,no\n",
    "flag of rejection": table("age,error,Rejected", "{},{},") + "7,1,x\n",
    "ticks": table("age,error,accepted", "{},{},x") + "7,1,\n",
    "remarks": table("age,error,Notes", "{},{},rim") + "7,1,Rejected: high 204\n8,1,discordant\n",
    "type": table("type,age,error", "unknown,{},{}") + "Standard,1099,3\n",
    "section of rejects": table() + "Rejected analyses\n7,1\n8,1\n",
    "references": table("spot,age,error", "A-1,{},{}") + "91500,1061,5\nGJ1_02,601,4\nR33,420,3\n",
    "references in a sample": table("sample,spot,age,error", "grains,z1,{},{}")
    + "grains,Ples 3,338,2\n",
    "rejects first": "Rejected,,Kept\n" + table("age,1s,age,1s", "7,1,{},{}"),
    "best under its title": "206Pb/238U,,Best\n" + table("age,1s,age,1s", "7,1,{},{}"),
    "errors in ka": table("Age (Ma),Error (ka)", errors=[1000 * e for e in ERROR]),
}


@pytest.mark.parametrize("name", SAME)
def test_each_way_of_saving_gives_the_same_grains(read, name):
    sample = read(SAME[name])["grains"]
    np.testing.assert_allclose([sample.age, sample.error], [AGE, ERROR])


@pytest.mark.parametrize(
    "title", ["2s", "2σ", "± 2 sigma (Ma)", "err_2SD", "2SE abs", "two sigma error"]
)
def test_a_header_may_state_the_sigma_level(read, title):
    np.testing.assert_allclose(2 * read(table(f"age,{title}"), sigma=None)["grains"].error, ERROR)


def test_the_sigma_level_may_be_given(read):
    np.testing.assert_allclose(2 * read(table(), sigma=2)["grains"].error, ERROR)


REFUSED = [
    ("", {}, "is empty"),
    ("age,error\n", {}, "row 1: there are no rows"),
    (table(), {"sigma": None}, "'error'.*--sigma"),
    (table("age,95% error"), {"sigma": None}, "--sigma"),
    (table("age,2s"), {}, "says 2 sigma"),
    (table().replace("98.0", "98*"), {}, "row 4, column 'age': '98\\*' is not a number"),
    ("Errors are 2σ\n" + table(), {}, "row 1 says 2 sigma"),
    ("Errors on ratios are 2σ\n" + table(), {"sigma": None}, "--sigma"),
    (table("Age (Ga),error"), {}, "row 2.*Earth"),
    (table("age,error,use", "{},{},yes") + "5,1,maybe\n", {}, "row 7.*'maybe'"),
    (table("age,1s,age,1s", "{0},{1},{0},{1}"), {}, "side by side"),
    (table().replace("\n98", "\nUpper unit\n98"), {}, "row 4.*another sample"),
    (table() + "Errors are given in percent\n", {}, "row 7 speaks of relative"),
    (table() + "Rejected analyses are in italics\n", {}, "row 7.*formatting"),
    (table("68 age,76 age,1s,1s", "{0},{0},{1},{1}"), {}, "--age-column"),
    (table("grain,age,error", "g,{},{}") + "Wtd mean (n=5),900,10\n", {}, "row 7: 'Wtd mean"),
    (table("N1,N2"), {}, "--errors"),
    (table(), {"discordance": (-5, 10)}, "--discordance needs"),
    (table(), {"sigam": 1}, "did you mean 'sigma'"),
    (table().replace("98.0", "1e999"), {}, "row 4.*not a number"),
    (table().replace("98.0", "-98"), {}, "row 4.*future"),
    (table().replace("30.0", ""), {}, "row 5, column 'error': an empty cell"),
    ("Title\n\n" + table().replace("30.0", "0"), {}, "row 7.*not positive"),
    (table().replace("30.0", "-3"), {}, "row 5.*not positive"),
    (table().replace("98.0", "98,5"), {}, "row 4: there are more cells"),
    (table("age;error", "{};{}").replace("98.0", "98,5"), {}, "row 4.*decimal mark"),
    (table(row='"{:,.0f}",{:.0f}'), {}, "row 3.*thousands"),
    (table("grain,age,error", "g,{},{}") + "Mean,900,10\n", {}, "row 7: 'Mean'"),
    (table("U,He age,1s,FT age,1s", "1,{0},{1},{0},{1}"), {}, "--age-column"),
    (table("age,ratio,1s", "{},1,{}"), {}, "--error-column"),
    (table("a,b"), {}, "no row names.*Row 1 holds 'a', 'b'"),
    (table(ages=AGE[:3]), {}, "needs 5 to"),
    (table(), {"samples": "A"}, "no column is named 'sample'"),
    (table("sample,age,error", "A,{},{}"), {"samples": "B"}, "no sample 'B'. There are: 'A'"),
    (table("sample,age,error", "A,{},{}") + ",1,1\n", {}, "row 7.*no name"),
    (table("sample,age,error", "A,{},{}") + "a,1,1\n", {}, "row 7.*same sample"),
    (table(), {"name": "grains.xlsx"}, "Cannot read"),
    (bytes(range(256)), {}, "grains.csv"),
]


@pytest.mark.parametrize(("content", "options", "message"), REFUSED, ids=[r[2] for r in REFUSED])
def test_bad_input_is_refused_with_its_place(read, content, options, message):
    with pytest.raises(bg.InputError, match=message):
        read(content, **options)


def test_samples_are_split_and_a_fault_in_one_spares_the_others(read):
    content = table("Sample ID,age,error", "A,{},{}") + table("B,1,1", "B,{},{}") + "C,bad,1\n"
    found = read(content, samples=["a", "B"])
    assert {name: sample.rows for name, sample in found.items()} == {
        "A": [2, 3, 4, 5, 6],
        "B": [7, 8, 9, 10, 11, 12],
    }


def test_rows_with_no_age_are_reported(read):
    sample = read(table("grain,age,error", "g,{},{}") + "lost,,\n")["grains"]
    assert len(sample.age) == 5
    assert "left out: 7" in sample.notes[-1]


@pytest.mark.parametrize("text", ["Uncertainty level,two sigma\n{}", "{}* All errors are 2σ.\n"])
def test_a_title_or_footnote_may_state_the_sigma_level(read, text):
    np.testing.assert_allclose(2 * read(text.format(table()), sigma=None)["grains"].error, ERROR)


def test_a_sample_is_not_taken_for_the_reference_whose_name_it_bears(read):
    content = table("spot,age,error", "FC-1,{},{}") + table("PLES-1,337,1", "PLES-2,338,1")
    assert list(read(content)["grains"].age) == AGE
    assert len(read(content, samples="ples")["PLES"].age) == 6


TWO_SAMPLES = {
    "prefixes": table("label,age,error", "AB-1 spot 3,{},{}") + table("", "AB-2_z4r,1{},{}"),
    "labels as samples": "sample,age,error\n"
    + "".join(f"AB-{s}-{n},{'1' * (s - 1)}{AGE[n]},1\n" for s in (1, 2) for n in range(5)),
    "merged cells": table("sample,age,error", ",{},{}").replace("\n", "\nAB-1", 1)
    + table("", ",1{},{}").replace("\n", "\nAB-2", 1),
    "headings": table("age,error\nAB-1") + table("Sample AB-2", "1{},{}"),
    "stacked": table("Sample: AB-1\nage,error") + table("Sample: AB-2\nage,error", "1{},{}"),
    "subheadings": table("age,error\nSample AB-1\nSandstone")
    + table("Sample AB-2\nSandstone", "1{},{}"),
    "headings of two cells": table("spot,U,age,error\nAB-1,Navajo Fm", "z1,5,{},{}")
    + table("AB-2,Kayenta Fm", "z1,5,1{},{}"),
    "run numbers": "spot,age,error\n"
    + "".join(f"{s}{n}_AB-{s},{'1' * (s - 1)}{AGE[n]},1\n" for s in (1, 2) for n in range(5)),
    "pairs": table("AB-1,1s,,AB-2,1s", "{0},{1},,1{0},{1}"),
    "named pairs": table("AB-1 age (Ma),AB-1 error,AB-2 age,AB-2 error", "{0},{1},1{0},{1}"),
    "titled pairs": table("AB-1,,AB-2\nage,error,age,error", "{0},{1},1{0},{1}"),
}


@pytest.mark.parametrize("name", TWO_SAMPLES)
def test_each_layout_of_samples_gives_the_same_grains(read, name):
    found = {name: list(sample.age) for name, sample in read(TWO_SAMPLES[name]).items()}
    assert found == {"AB-1": AGE, "AB-2": [float(f"1{age}") for age in AGE]}


def test_errors_in_a_second_file_match_by_name_and_row(read, tmp_path):
    (errors := tmp_path / "errors.csv").write_text(table("b;a", "9;{1}"))
    np.testing.assert_array_equal(read(table("A,B"), errors=errors)["A"].error, ERROR)
    errors.write_text(table("A,B").replace("98.0", ""))
    with pytest.raises(bg.InputError, match=r"row 4.*no error"):
        read(table("A,B"), errors=errors)


@pytest.mark.parametrize(
    "header",
    [
        "206Pb/238U,2s,206Pb/238U,2s,207Pb/235U,2s,207Pb/206Pb,2s",
        "Pb206_U238,2SE,Final Pb206/U238 age_mean,Final Pb206/U238 age_2SE(int),Final Pb207/U235 "
        "age_mean,Final Pb207/U235 age_2SE(int),Final Pb207/Pb206 age_mean,2SE(int)",
        "6/8 ratio,2σ,68Age,68Age_err2s,7/5 age,2σ,6/7 age,2σ",
    ],
)
def test_a_best_age_is_chosen_and_discordant_grains_are_left_out(read, header):
    # Concordant; young with a poor lead age; old; lead loss, young and old; reversed; imprecise.
    ages = [
        (500, 505, 520),
        (90, 91, 400),
        (1500, 1550, 1600),
        (400, 600, 1400),
        (1200, 1500, 2000),
    ]
    ages += [(2200, 2100, 2000), (10, 14, 900), (999, 1010, 1030), (1000, 1010, 1040)]
    content = header + "".join(f"\n0.1,0.01,{a},4,{b},6,{c},20" for a, b, c in ages)
    sample = read(content, sigma=None)["grains"]
    assert list(sample.age) == [500, 90, 1600, 10, 999, 1040]
    assert list(sample.error) == [2, 2, 10, 2, 2, 10]
    assert "discordant (3) were left out: 5, 6, 7" in sample.notes[-1]
    lenient = read(content, sigma=None, cutoff=1400, discordance=(-50, 50))["grains"]
    assert list(lenient.age) == [500, 90, 1600, 400, 1200, 2000, 10, 999, 1000]


def test_a_stated_concordance_filters_only_when_asked(read):
    content = table("age,error,Conc (%)", "{},{},98") + "7,1,60\n"
    assert len(read(content)["grains"].age) == 6
    assert list(read(content, discordance=(-5, 10))["grains"].age) == AGE


def test_each_sheet_is_a_sample_unless_it_holds_rejects(tmp_path):
    book = openpyxl.Workbook()
    for name in ("A", "B", "Standards"):
        sheet = book.create_sheet(name)
        for row in [["Age", "1σ"], *zip(AGE, ERROR, strict=True)]:
            sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert list(bg.ages.read(path)) == ["A", "B"]


def test_a_small_workbook_that_would_fill_the_memory_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(path := tmp_path / "far.xlsx")
    with pytest.raises(bg.InputError, match="1,048,576 rows by 16,384 columns"):
        bg.ages.read(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(260_000_000))
    with pytest.raises(bg.InputError, match="unpacks"):
        bg.ages.read(path)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    age=st.sampled_from(["Age", "Best age", "BEST_AGE", "Preferred Age", "date", "206Pb/238U age"]),
    error=st.sampled_from(
        ["±{}σ", "+/- {}s", "{} sigma", "err_{}SE", "Uncertainty {}SD", "± {}s abs"]
    ),
    level=st.sampled_from([1, 2]),
    units=st.sampled_from([("Ma", "Ma"), ("Ma", "%"), ("ka", "ka"), ("Ga", "Ma"), ("Ga", "%")]),
    two_rows=st.booleans(),
    spacers=st.integers(0, 2),
    title=st.sampled_from(["", "Table 1. Zircon ages, with errors", "Run 7"]),
    footnote=st.sampled_from(["", "* Measured by laser ablation", "Notes: see text"]),
    marks=st.sampled_from([",.", ";,", "\t.", "\t,", "|."]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "latin-1", "xlsx"]),
    ending=st.sampled_from(["\n", "\r\n", "\r\n\r\n"]),
)
def test_a_table_in_any_spelling_reads_back(
    tmp_path_factory,
    age,
    error,
    level,
    units,
    two_rows,
    spacers,
    title,
    footnote,
    marks,
    encoding,
    ending,
):
    scale = {"ka": 1e3, "Ma": 1, "Ga": 1e-3}
    errors = np.array(PERCENT) if units[1] == "%" else np.multiply(ERROR, scale[units[1]])
    names = [age, error.format(level).replace("σ", "s" if encoding == "latin-1" else "σ")]
    header = (
        [names, units] if two_rows else [[f"{n} ({u})" for n, u in zip(names, units, strict=True)]]
    )
    body = np.column_stack([np.multiply(AGE, scale[units[0]]), level * errors]).tolist()
    rows = [[title], *([*[""] * spacers, *row] for row in header + body), [footnote]]
    path = tmp_path_factory.mktemp("spelling") / ("t.xlsx" if encoding == "xlsx" else "t.txt")
    if encoding == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        cells = (
            [c if isinstance(c, str) else f"{c:.9f}".replace(".", marks[1]) for c in row]
            for row in rows
        )
        path.write_bytes(ending.join(map(marks[0].join, cells)).encode(encoding))
    sample = bg.ages.read(path)["t"]
    assert sample.unit == units[0]
    np.testing.assert_allclose(
        np.divide([sample.age, sample.error], scale[units[0]]), [AGE, ERROR], 1e-6
    )


REAL = {
    "acidity.csv": [155],
    "book_cliffs_large_n.xlsx": [1102, 1080, 916, 1521, 1589, 1063, 3095, 2082],
    "detritalpy_example1.xlsx": (12, 1184),
    "dzmda_2sigma.xlsx": [338],
    "enzyme.csv": [245],
    "galaxy.csv": [82],
    "gonzalez_leon_sonora.csv": [38],
    "laserchron_MR24-006.xlsx": [239],
    "laserchron_three_samples.xlsx": [39, 48, 45],
    "ludwig_mixture.csv": [28],
    "mount_tom.csv": [50],
    "namib_ages.csv": (16, 1534),
    "natal_group.csv": (8, 1290),
}
UNSTATED = "detritalpy", "ludwig", "mount", "namib", "natal"


@pytest.mark.parametrize("name", REAL)
def test_each_published_file_gives_its_counts_and_values(shared, name):
    folder, options = shared / "data/ages", {"sigma": 1} if name.startswith(UNSTATED) else {}
    options |= {"errors": folder / "namib_errors.csv"} if "namib" in name else {}
    samples = list(bg.ages.read(folder / name, **options).values())
    sizes = [len(sample.age) for sample in samples]
    assert REAL[name] in (sizes, (len(sizes), sum(sizes)))
    answers = json.loads((shared / "answers/ages.json").read_text())["isoplotr_peakfit"]["samples"]
    known = [own for own in answers.values() if own["file"].startswith(name)]
    for own in known:
        sample = samples[sizes.index(own["n"])]
        found = sample.age.mean(), sample.error.mean(), sample.age.min(), sample.age.max()
        np.testing.assert_allclose(
            found, [own[n] for n in ("age_mean", "sigma_mean", "age_min", "age_max")]
        )
    if not known:
        np.testing.assert_array_equal(samples[0].age, np.loadtxt(folder / name, skiprows=1))
        assert not samples[0].error.any()


def test_a_workbook_keeps_its_row_numbers_and_asks_which_sheet(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.XLSX"
    for name in ("First", "Second"):
        sheet = book.create_sheet(name)
        for row in [
            [],
            [None, "Sample", "Age", "1σ"],
            *([None, 12, *p] for p in zip(AGE, ERROR, strict=True)),
        ]:
            sheet.append(row)
    book.save(path)
    with pytest.raises(bg.InputError, match="--sheet"):
        bg.ages.read(path)
    sample = bg.ages.read(path, sheet="second")["12"]
    assert (list(sample.age), sample.rows) == (AGE, [3, 4, 5, 6, 7])


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.floats(1e-9, 1e20), min_size=5, max_size=9),
    st.sampled_from(["\t.", ",.", ";,", "\t,"]),
)
def test_numbers_survive_any_separator_and_decimal_mark(tmp_path_factory, ages, marks):
    path = tmp_path_factory.mktemp("numbers") / "grains.csv"
    content = table(ages=ages, errors=[0.5] * len(ages))
    path.write_text(content.translate(str.maketrans(",.", marks)))
    assert list(bg.ages.read(path, sigma=1)["grains"].age) == ages
