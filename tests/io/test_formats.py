"""Workbooks, Parquet, ARFF, libsvm and files of arrays."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import xlwt

import ptpattern as pp
from ptpattern.io.formats import workbook
from tests.io.recorder import RECORDING, Recorder, encode


def encoded(path, **options):
    X, y = pp.read_table(path, **options)
    return encode(X).nan_to_num(-9).tolist(), y.tolist()


def book(path, **sheets):
    content = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = content.create_sheet(title)
        for row in rows:
            sheet.append(row)
    content.save(path)
    return path


def test_a_workbook_is_read_from_the_sheet_with_the_table(tmp_path):
    day = datetime.date(1970, 1, 3)
    rows = [
        ["Title"],
        [],
        [None, "x", "day", "ok", "class"],
        [None, 1.234, day, True, 1],
        [None, "2,5", None, False, 2.0],
    ]
    path = book(tmp_path / "t.xlsx", notes=[["Read me"]], data=rows, other=[["z", "class"], [7, "a"]])

    assert encoded(path, decimal="comma") == ([[1.234, 2, 1], [2.5, -9, 0]], ["1", "2"])
    X, y = pp.read_table(path, sheet="Other")
    assert (X.to_numpy().tolist(), y.tolist()) == ([[7]], ["a"])


def test_a_formula_without_a_result_is_no_missing_value(tmp_path):
    with pytest.raises(pp.InputError, match="cell A3: the formula has no saved result"):
        pp.read_table(book(tmp_path / "t.xlsx", data=[["x", "class"], [1, "a"], ["=A2+1", "b"]]))


def test_error_cells_and_the_digits_of_codes_are_read_as_a_spreadsheet_shows_them(tmp_path):
    content = openpyxl.load_workbook(book(tmp_path / "t.xlsx", data=[["x", "class"], [1.5, 7], ["#DIV/0!", 70]]))
    content["data"]["B2"].number_format = "000"
    content.save(tmp_path / "t.xlsx")

    assert encoded(tmp_path / "t.xlsx") == ([[1.5], [-9]], ["007", "70"])


def test_dates_before_1900_stay_dates(tmp_path):
    days = [datetime.datetime(1850, 1, 2), datetime.datetime(1899, 3, 4, 12), datetime.datetime(1950, 5, 6)]
    X, _ = pp.read_table(book(tmp_path / "t.xlsx", data=[["day", "class"], *zip(days, "aba", strict=True)]))

    assert X["day"].tolist() == days


def test_a_stray_cell_in_the_far_corner_is_refused_before_the_sheet_is_filled(tmp_path):
    content = openpyxl.load_workbook(book(tmp_path / "t.xlsx", data=[["x", "class"], [1, "a"]]))
    content["data"]["XFD1048576"] = "stray"
    content.save(tmp_path / "t.xlsx")

    with pytest.raises(pp.InputError, match="Delete the cells far from the table"):
        pp.read_table(tmp_path / "t.xlsx")


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_each_kind_of_workbook_gives_the_same_table(suffix, tmp_path):
    rows = [["x", "day", "tree", "class"], [1.234, datetime.date(1970, 1, 3), "élm", 1], [None, None, "oak", 20]]
    path = tmp_path / f"t.{suffix}"
    if suffix == "xls":
        content = xlwt.Workbook()
        sheet = content.add_sheet("data")
        for (row, column), value in np.ndenumerate(np.array(rows, dtype=object)):
            sheet.write(
                row + 2, column + 1, value, xlwt.easyxf(num_format_str="yyyy-mm-dd" if column == 1 else "General")
            )
        content.save(path)
    else:
        pd.DataFrame(rows).to_excel(
            path, header=False, index=False, startrow=2, startcol=1, engine={"ods": "odf"}.get(suffix)
        )

    assert encoded(path) == ([[1.234, 2, 1], [-9, -9, 0]], ["1", "20"])


def test_a_workbook_above_the_limit_is_refused_unopened(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MOST_UNPACKED", 1000)
    with pytest.raises(pp.InputError, match="unpacks to"):
        pp.read_table(book(tmp_path / "t.xlsx", data=[["x", "class"], [1, "a"]]))


def test_parquet_keeps_its_types(tmp_path):
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None], "Int64"),
            "code": pd.Categorical(["7", "3"]),
            "day": pd.to_datetime(["1970-01-02", None], utc=True),
            "ok": [True, False],
            "kind": [1.0, 2.0],
        }
    )
    frame.set_axis(["r", "s"]).to_parquet(tmp_path / "t.parquet")
    assert encoded(tmp_path / "t.parquet") == ([[1, 1, 1, 1], [-9, 0, -9, 0]], ["1", "2"])


def test_arff_has_dates_missing_values_and_sparse_rows(saved):
    head = "% note\n@RELATION\tr\n@attribute\t'a b'\tinteger\n@attribute d date 'yyyy-MM-dd'\n@attribute s {5,6}\n"
    head += "@attribute class{no,yes}\n@data\n"
    rows = "1.5,1970-01-02,6,yes\n% note\n?,?,5,no\n"

    assert encoded(saved(head + rows, "t.arff")) == ([[1.5, 1, 1], [-9, -9, 0]], ["yes", "no"])
    assert encoded(saved(head + "{0 2,1 1970-01-02}\n{1 ?,2 6,3 yes}\n", "t")) == (
        [[2, 1, 0], [0, -9, 1]],
        ["no", "yes"],
    )
    with pytest.raises(pp.InputError, match=r"t.arff, line 11: .*maybe"):
        pp.read_table(saved(head + rows + "1,?,5,maybe\n", "t.arff"))


def test_a_libsvm_file_may_stop_short_of_the_training_columns(saved, run):
    X, y = pp.read_table(saved("+1 1:0.5 3:2 # note\n-1 2:1\n", "train"))
    saved("1 1:4\n", "test")

    outcome = run(*RECORDING, "data.path=train", "data.test_path=test")

    assert (X.to_numpy().tolist(), y.tolist()) == ([[0.5, 0, 2], [0, 1, 0]], ["1", "-1"])
    assert Recorder.scored.tolist() == [[4, 0, 0]]
    assert np.sum(outcome.result()["test"]["confusion"], 1).tolist() == [0, 1]  # of the classes -1 and 1


def test_a_huge_libsvm_index_is_refused(saved):
    with pytest.raises(pp.InputError, match="line 2: the index 99,999,999,999 is above the limit"):
        pp.read_table(saved("1 1:1\n2 99999999999:1\n", "t.svm"))


def test_arrays_give_features_and_labels(tmp_path):
    X = np.arange(6.0).reshape(3, 2)
    y = ["a", "bb", "a"]
    np.savez(tmp_path / "t.npz", X=X, y=y, names=["p", "q"])
    np.savez(tmp_path / "unnamed.npz", X, y)
    scipy.io.savemat(tmp_path / "t.mat", {"fea": X.T, "gnd": np.array(y, dtype=object)})

    for name in ["t.npz", "unnamed.npz", "t.mat"]:
        assert encoded(tmp_path / name) == (X.tolist(), y)


def test_pickled_arrays_are_never_loaded(tmp_path):
    np.savez(tmp_path / "t.npz", X=np.eye(2), y=np.array(["a", "b"], dtype=object))
    with pytest.raises(pp.InputError, match="pickled"):
        pp.read_table(tmp_path / "t.npz")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npz", "mat", "csv.gz", "arff", "xls"])
def test_a_damaged_file_gets_one_line(suffix, saved):
    with pytest.raises(pp.InputError, match=rf"^[^\n]*t\.{suffix}[^\n]*$"):
        pp.read_table(saved(b"PK\x03\x04 not what it says" * 20, f"t.{suffix}"))
