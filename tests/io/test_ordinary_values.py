"""Values as spreadsheets, Weka, MATLAB and pandas really save them."""

import datetime
import struct
import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io

import ptpattern as pp
from ptpattern.io import infer_schema, load_table, stream_table
from ptpattern.schema import ReadOptions, summed_over_blocks
from tests.io.recorder import dates_of, encode, fit


def column_file(saved, cells, sep=","):
    return saved("".join([f"x{sep}class\n", *(f'"{cell}"{sep}{"ab"[row % 2]}\n' for row, cell in enumerate(cells))]))


def workbook(path, rows, merges=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merges:
        book.active.merge_cells(cells)
    book.save(path / "t.xlsx")
    return path / "t.xlsx"


@pytest.mark.parametrize(
    "years",
    [range(1950, 1990), range(1925, 1990, 4), range(1961, 2020, 3), range(2019, 2025), range(2027, 2036)],
    ids=str,
)
def test_years_of_two_digits_stay_in_order(saved, years):
    path = column_file(saved, [f"13/01/{year % 100:02}" for year in years])
    with pytest.warns(pp.Note, match=f"read as {years[0]} to {years[-1]}.*first_year"):
        X, _ = pp.read_table(path, "class")

    assert X["x"].dt.year.tolist() == list(years)
    assert pp.read_table(path, "class", first_year=years[0] - 100)[0]["x"].dt.year[0] == years[0] - 100


def test_later_files_take_the_century_of_training(saved, train, predict):
    train(column_file(saved, ["13/01/1925", "25/04/1989"]))

    days = predict(column_file(saved, ["14/01/26", "02/03/30"]))[:, 0]

    assert dates_of(days).year.tolist() == [1926, 1930]


@pytest.mark.parametrize(
    ("cells", "sep", "numbers"),
    [
        (["1,234,567.5", "1,234", "12"], ",", [1234567.5, 1234, 12]),
        (["1,234.5", "0.25", "-2,000"], ",", [1234.5, 0.25, -2000]),
        (["1,234,567", "1,234", "5"], ";", [1234567, 1234, 5]),
        (["1.234.567,5", "1.234", "0,5"], ";", [1234567.5, 1234, 0.5]),
        (["1.234.567", "1.234", "5"], ",", [1234567, 1234, 5]),
        (["1'234.5", "7", "8"], ",", [1234.5, 7, 8]),
        (["1\xa0234,5", "7", "8"], ";", [1234.5, 7, 8]),
        (["27:05:01", "0:00:30", "-1:00:00.5"], ",", [97501, 30, -3600.5]),
    ],
)
def test_numbers_with_one_reading_are_read(saved, cells, sep, numbers):
    assert pp.read_table(column_file(saved, cells, sep), "class")[0]["x"].tolist() == numbers


@pytest.mark.parametrize("cells", [["1,234", "2,345", "7"], ["1,234,567", "1,5", "7"], ["1.234.567", "1.5", "7"]])
def test_numbers_with_two_readings_are_still_refused(saved, cells):
    with pytest.raises(pp.InputError, match="thousands"):
        pp.read_table(column_file(saved, cells), "class")


def test_later_files_take_the_thousands_mark_of_training(saved, train, predict):
    train(column_file(saved, ["1,234,567", "8"]))

    assert predict(column_file(saved, ["1,234", "8"]))[:, 0].tolist() == [1234, 8]


def test_spreadsheet_errors_are_missing_values_with_a_note(saved, tmp_path):
    rows = [["x", "tree", "class"], ["#DIV/0!", "oak", "a"], [2.5, "#REF!", "b"], [3.5, "oak", "#N/A"], [4, "elm", "a"]]
    for path in saved("".join(",".join(map(str, row)) + "\n" for row in rows)), workbook(tmp_path, rows):
        with pytest.warns(pp.Note, match="'#DIV/0!' and '#REF!'.* in 'x' and 'tree'"):
            X, y = pp.read_table(path)

        assert (X.isna().to_numpy().tolist(), y.tolist()) == ([[1, 0], [0, 1], [0, 0]], ["a", "b", "a"])


@pytest.mark.parametrize("suffix", [".xlsx", ".ods"])
def test_merged_cells_hold_for_each_of_their_rows(tmp_path, suffix):
    table = pd.DataFrame(
        {"class": np.repeat(["a", "b", "c"], 20), "dose": np.repeat(range(6), 10) / 2, "x": np.arange(60) / 8}
    )
    table.set_index(["class", "dose", table.index % 7]).to_excel(
        tmp_path / f"t{suffix}", engine="odf" if suffix == ".ods" else "openpyxl"
    )
    if suffix == ".xlsx":
        assert len(openpyxl.load_workbook(tmp_path / "t.xlsx").active.merged_cells.ranges) == 9

    X, y = pp.read_table(tmp_path / f"t{suffix}")

    assert (y.tolist(), X["dose"].tolist()) == (table["class"].tolist(), table["dose"].tolist())


@pytest.mark.parametrize(
    ("head", "merges", "names"),
    [
        ([["Leaf", None, "class"], ["length", "width", None]], ["A1:B1", "C1:C2"], ["Leaf length", "Leaf width"]),
        ([["Leaf", None, "class"], ["length", "width", None]], ["A1:B1"], ["Leaf length", "Leaf width"]),
        ([["Leaf", None, None], ["length", "width", "class"]], ["A1:B1"], ["length", "width"]),
        ([["Leaves", None, None], ["length", "width", "class"]], ["A1:C1"], ["length", "width"]),
    ],
)
def test_a_header_of_two_rows_names_each_column_by_both(tmp_path, head, merges, names):
    X, y = pp.read_table(
        workbook(tmp_path, [*head, *([n + 0.5, n / 4, "ab"[n % 2]] for n in range(9))], merges), "class"
    )

    assert (list(X), len(y), X.iloc[1].tolist()) == (names, 9, [1.5, 0.25])


def test_elapsed_times_are_seconds_and_escapes_are_undone(tmp_path):
    rows = [[datetime.timedelta(hours=hours), ("low_x000D_", "a_x000D_\nb")[hours % 2]] for hours in range(0, 60, 5)]

    X, y = pp.read_table(workbook(tmp_path, [["time", "class"], *rows]))

    assert (X["time"].tolist(), set(y)) == (list(range(0, 216_000, 18_000)), {"low", "a\nb"})


@pytest.mark.parametrize(
    ("trained", "resaved", "codes"),
    [
        (["007", "042", "A1"], [7, 42, 8], [0, 1, -1]),
        (["false", "true"], ["1", "0", "TRUE"], [1, 0, 1]),
        (["1 day, 3:00:00", "2:00:00"], [7200, 97200, 5], [1, 0, -1]),
        (["0", "1"], [True, False, True], [1, 0, 1]),
        (["007", "07", "1.50"], ["7", "07", "1.5"], [-1, 1, 2]),
    ],
)
@pytest.mark.filterwarnings("ignore::ptpattern.Caution")
def test_a_resaved_category_is_found_if_it_has_one_meaning(trained, resaved, codes):
    classifier = fit(pd.DataFrame({"x": trained}), symbolic=["x"])

    assert encode(pd.DataFrame({"x": resaved}), classifier)[:, 0].nan_to_num(-1).tolist() == codes


@pytest.mark.parametrize("column", ["b", "tree"])
def test_far_more_missing_values_than_in_training_are_pointed_out(mixed, column):
    X, y = mixed
    classifier = pp.Classifier().fit(X, y)

    with pytest.warns(pp.Caution, match=rf"missing in '{column}' \(\d+% of the rows, against \d+% in training\)\."):
        classifier.predict(X.assign(**{column: X[column].where(X.index % 2 == 0)}))


@pytest.mark.parametrize("column", ["a", "kind"])
@pytest.mark.parametrize("rows", [[7], [3, 7, 50], range(120)], ids=len)
def test_a_blank_in_a_column_that_training_always_had_is_named_with_its_row(mixed, column, rows):
    X, y = mixed
    X = X.assign(kind=np.resize(["x", "y"], 120)).set_axis([f"r{row}" for row in range(120)])
    classifier = pp.Classifier().fit(X, y)
    later = X.iloc[list(rows)].copy()
    later.loc["r7", column] = None

    with pytest.warns(pp.Caution, match=f"training always had: '{column}' in row r7\\.") as caught:
        classifier.predict(later)

    assert [each.message.rows for each in caught] == [{column: ["r7"]}]


def test_blanks_in_an_array_are_named_by_position_and_one_blank_in_training_is_usual():
    X = np.random.default_rng(0).normal(size=(30_000, 2))
    X[0, 0] = np.nan
    classifier = pp.Classifier().fit(X, X[:, 1] > 0)

    with pytest.warns(pp.Caution, match="always had: '1' in row 0\\."):
        classifier.predict(np.array([[np.nan, np.nan]]))


def test_usual_missing_values_are_not_pointed_out_even_if_one_block_has_them_all(mixed, tmp_path):
    X, y = mixed
    classifier = pp.Classifier().fit(X, y)
    X.sort_values("b").to_csv(tmp_path / "t.csv", index=False)

    with warnings.catch_warnings(action="error", category=pp.Caution):
        classifier.predict(X[:1])
        with summed_over_blocks():
            blocks = stream_table(tmp_path / "t.csv", labelled=False, like=classifier.schema_, rows=10)
            assert sum(len(classifier.predict(block.X)) for block in blocks) == 120


def test_periods_are_dates_and_intervals_are_categories():
    months = pd.period_range("1970-01", periods=3, freq="M")
    X = pd.DataFrame({"month": months, "band": pd.interval_range(0, 3), "raw": [b"a", b"\xff", b"a"]})

    assert encode(X).tolist() == [[0, 0, 1], [31, 1, 0], [59, 2, 1]]


@pytest.mark.parametrize("index", [["customer"], ["customer", "region"]])
def test_a_named_index_of_parquet_is_not_the_label(tmp_path, index):
    table = pd.DataFrame({"customer": [5, 3, 9, 4], "region": list("nsns"), "x": [0.5, 1, 2, 3], "churn": list("abab")})
    table.set_index(index).to_parquet(tmp_path / "t.parquet")

    assert pp.read_table(tmp_path / "t.parquet")[1].name == "churn"


ARFF = """@relation r % of rows
@attribute day date "{pattern}" % a comment
@attribute 'x %' numeric%another
@attribute class {{'a b'\t50%}} % {{c}}
@data
{days[0]}\t1.5\t'a b' % it's first
{days[1]},2.5,50%, {{5}}
{days[0]} ? '50%'\t{{0.5}} % weighted
{{0\t{days[1]}, 2 50%}}, {{2}}
"""


@pytest.mark.parametrize(
    ("pattern", "days"),
    [
        ("dd/MM/yyyy", ["01/02/2020", "03/04/2021"]),
        ("MM/dd/yy", ["02/01/20", "04/03/21"]),
        ("yyyyMMdd", ["20200201", "20210403"]),
        ("yyyy-dd-MM'T'HH", ["2020-01-02T00", "2021-03-04T00"]),
        ("d MMM yyyy HH:mm", ["'1 Feb 2020 00:00'", "'3 Apr 2021 00:00'"]),
    ],
)
def test_arff_has_date_formats_tabs_comments_and_weights(saved, train, pattern, days):
    path = saved(ARFF.format(pattern=pattern, days=days), "t.arff")

    with pytest.warns(pp.Caution, match="weights"):
        X, y = pp.read_table(path)

    assert X["day"].astype(str).tolist() == ["2020-02-01", "2021-04-03"] * 2
    assert X["x %"].fillna(-1).tolist() == [1.5, 2.5, -1, 0]
    assert (list(X), y.tolist()) == (["day", "x %"], ["a b", "50%", "50%", "50%"])
    assert train(path).weights_ == [1, 5, 0.5, 2]


def matlab_object(name):
    """Return the bytes of a variable of an opaque class, as which MATLAB saves a string or a table."""

    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + b"\0" * (-len(content) % 8)

    def flags(kind):
        return element(6, struct.pack("<II", kind, 0))

    reference = flags(13) + element(5, struct.pack("<ii", 1, 1)) + element(1, b"") + element(6, struct.pack("<I", 1))
    return element(
        14, flags(17) + b"".join(element(1, text) for text in (name, b"MCOS", b"string")) + element(14, reference)
    )


def test_a_matlab_object_is_passed_over_unless_it_is_the_label(tmp_path):
    for name, arrays, objects in ("t", {"y": [1, 2, 1]}, [b"notes", b"more"]), ("u", {}, [b"y"]):
        scipy.io.savemat(tmp_path / f"{name}.mat", {"X": np.eye(3, 2) / 2, **arrays})
        with (tmp_path / f"{name}.mat").open("ab") as file:
            file.writelines(map(matlab_object, objects))

    X, y = pp.read_table(tmp_path / "t.mat")

    assert (X.shape, y.tolist()) == ((3, 2), ["1", "2", "1"])
    with pytest.raises(pp.InputError, match="'y' is not one label for each row"):
        pp.read_table(tmp_path / "u.mat")


@pytest.mark.parametrize(
    ("head", "merges", "names"),
    [
        ([["colour", "size", "class"]], ["A7:B7"], ["colour", "size"]),
        ([["colour", None, "class"]], ["A1:B1"], ["colour", "Unnamed: 1"]),
        ([["Sales", None, "class"], [2022, 2023, None]], ["A1:B1", "C1:C2"], ["Sales 2022", "Sales 2023"]),
    ],
)
def test_no_row_of_data_is_joined_to_a_header_nor_a_header_taken_for_data(tmp_path, head, merges, names):
    rows = [[("red", "blue")[n % 3 > 0], ("S", "L")[n % 4 > 0], "ab"[n % 2]] for n in range(40)]

    X, y = pp.read_table(workbook(tmp_path, [*head, *rows], merges), "class")

    assert (list(X), y.tolist()) == (names, ["a", "b"] * 20)


def test_a_label_merged_over_a_nameless_column_is_not_copied_into_it(tmp_path):
    rows = [["class", None, "x"], *(["ab"[n % 2], None, n / 4] for n in range(9))]

    X, _ = pp.read_table(workbook(tmp_path, rows, [f"A{line}:B{line}" for line in range(1, 11)]))

    assert X["Unnamed: 1"].isna().all()


def test_a_sorted_stream_and_later_files_keep_their_years_in_order(saved):
    years = np.repeat(np.arange(1930, 2010), 375)
    blocks = list(stream_table(column_file(saved, [f"13/01/{year % 100:02}" for year in years]), rows=10_000))
    schema = infer_schema(blocks, ReadOptions())

    assert pd.concat(block.X["x"] for block in blocks).dt.year.tolist() == years.tolist()
    assert load_table(column_file(saved, ["13/01/22"] * 2), like=schema).X["x"].dt.year[0] == 2022
