"""Tables as people save them give the clean table's values, or a message that names the cause."""

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesgeo as bg

AGE, ERROR = [550.5, 1200.25, 98.0, 2650.0, 431.5], [5.5, 12.0, 1.25, 30.0, 4.0]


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
    (table("age,1s (%)"), {}, "relative"),
    (table("age,error\nMa,%"), {}, "relative"),
    (table().replace("98.0", "n.d."), {}, "row 4, column 'age': 'n.d.' is not a number"),
    (table().replace("98.0", "nan"), {}, "row 4.*not a number"),
    (table().replace("98.0", "1e999"), {}, "row 4.*not a number"),
    (table().replace("98.0", "-999"), {}, "row 4.*future"),
    (table().replace("30.0", ""), {}, "row 5, column 'error': an empty cell"),
    ("Title\n\n" + table().replace("30.0", "0"), {}, "row 7.*not positive"),
    (table().replace("30.0", "-3"), {}, "row 5.*not positive"),
    (table().replace("98.0", "98,5"), {}, "row 4: there are more cells"),
    (table("age;error", "{};{}").replace("98.0", "98,5"), {}, "row 4.*decimal mark"),
    (table(row='"{:,.0f}",{:.0f}'), {}, "row 3.*thousands"),
    (table("grain,age,error", "g,{},{}") + "Mean,900,10\n", {}, "row 7: 'Mean'"),
    (table("68 age,1s,76 age,1s", "{0},{1},{0},{1}"), {}, "--age-column"),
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
