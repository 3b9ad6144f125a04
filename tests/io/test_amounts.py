"""Numbers as people write them in a table, and the files that they keep them in."""

import gzip
import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import xlwt
from odf import opendocument, table, text

import ptpattern as pp
from tests.conftest import PUBLIC
from tests.io.recorder import encode, fit

VALUES = np.random.default_rng(0).uniform(-900, 9000, 40).round(2)
LABELS = ["a", "b"] * 20
WIDE = str.maketrans("0123456789.-", "０１２３４５６７８９．－")
EUROPEAN = str.maketrans(",.", ".,")
WRITTEN = {
    "real": lambda value: f"R$ {value:,.2f}".translate(EUROPEAN),
    "franc": lambda value: f"CHF {value:.2f}",
    "rarer code": lambda value: f"KES {value:,.2f}",
    "dollar": lambda value: f"-${-value:,.2f}" if value < 0 else f"${value:,.2f}",
    "euro": lambda value: f"{value:.2f} €".translate(EUROPEAN),
    "rupee": lambda value: f"Rs.{value:.2f}",
    "unit": lambda value: f"{value} km/h",
    "word": lambda value: f"{value} minutes",
    "Greek unit": lambda value: f"{value} µΩ",
    "Russian word": lambda value: f"{value} километров",
    "square": lambda value: f"{value} m²",
    "brackets": lambda value: f"({-value})" if value < 0 else str(value),
    "bracketed dollar": lambda value: f"(${-value:,.2f})" if value < 0 else f"${value:,.2f}",
    "minus last": lambda value: f"{-value}-" if value < 0 else str(value),
    "full width": lambda value: str(value).translate(WIDE),
    "devanagari": lambda value: str(value).translate(str.maketrans("0123456789", "०१२३४५६७८९")),
}


def csv_of(cells, **others):
    return pd.DataFrame({"x": cells, **others, "class": np.resize(LABELS, len(cells))}).to_csv(index=False)


@pytest.mark.parametrize("name", WRITTEN)
def test_an_amount_is_its_number_in_a_file_and_in_a_frame(name, saved):
    cells = list(map(WRITTEN[name], VALUES))
    frame = pd.DataFrame({"x": cells})

    X, _ = pp.read_table(saved(csv_of(cells, other=VALUES)))

    np.testing.assert_array_equal(X, np.column_stack([VALUES, VALUES]))
    np.testing.assert_array_equal(encode(frame)[:, 0], VALUES)


def test_percentages_are_shares_as_in_a_spreadsheet(saved):
    X, _ = pp.read_table(saved(csv_of(["12%", "7.5%", "100%", ""])))

    np.testing.assert_allclose(X["x"], [0.12, 0.075, 1, np.nan])


def test_a_later_file_may_lack_the_unit_but_not_have_another(run, saved):
    run(
        "train",
        "model=lda",
        f"data.path={saved(csv_of([f'{v} kg' for v in VALUES]))}",
        "output_dir=out",
        "report=false",
    )

    with_unit, bare, other = (
        run("predict", "model_path=out", f"data.path={saved(csv_of([cell]), 'new.csv')}")
        for cell in ("5 kg", "5", "5 lb")
    )

    assert with_unit.status == 0 and with_unit.out == bare.out
    assert other.status == 2 and "'5 lb'" in other.err


@pytest.mark.parametrize("odd", [["5k", "200"], ["$5.50", "€5.50", "£5.50"]], ids=["multiplier", "currencies"])
def test_amounts_that_are_not_all_alike_are_refused(odd, saved):
    cells = [odd[row % len(odd)].replace("5", str(row + 1), 1) for row in range(40)]

    with pytest.raises(pp.InputError, match="has a unit"):
        pp.read_table(saved(csv_of(cells)))


@pytest.mark.parametrize("code", ["SKU {}", "E{}", "INV-{}"])
def test_a_code_is_no_amount(code, saved, predict):
    frame = pd.DataFrame({"x": [code.format(1000 + 7 * row) for row in range(40)], "other": VALUES})

    fit(frame).save("out")

    assert predict(saved(frame.to_csv(index=False))).tolist() == VALUES[:, None].tolist()
    assert pd.read_csv("out.csv")["x"].tolist() == frame["x"].tolist()


def test_bounds_among_numbers_count_as_their_numbers(saved):
    cells = [*map(str, range(1, 21)), *[">20", "<1", "10+", ">= 20"] * 5]

    with pytest.warns(pp.Note, match="has bounds"):
        X, _ = pp.read_table(saved(csv_of(cells)))

    assert X["x"].tolist() == [*range(1, 21), *[20, 1, 10, 20] * 5]
    assert pp.read_table(saved(csv_of(["0", "1", "2", "3+"] * 10)))[0]["x"].dtype == "category"


@pytest.mark.parametrize(
    "words", ["मुझे यह फिल्म बहुत अच्छी लगी", "আমি এই ছবিটি খুব পছন্দ করি", "இந்த படம் மிகவும் நன்றாக இருந்தது"]
)
def test_sentences_with_vowel_marks_are_text(words):
    generator = np.random.default_rng(0)
    cells = [" ".join(generator.choice(words.split(), 5)) for _ in range(60)]

    with pytest.warns(pp.Note, match="the free text in 'x' is used"):
        pp.Classifier(pp.LDA(), [pp.NGrams(8)]).fit(pd.DataFrame({"x": cells, "other": range(0, 120, 2)}), [0, 1] * 30)


SENTENCES = [
    "0 stars for this one.",
    '" The plot is thin',
    "it goes on, and on.",
    'a so-called "classic"',
    '"Great" is the word.',
]


@pytest.mark.parametrize("labels", [["0", "1"], ["bad", "good"]])
@pytest.mark.parametrize("header", ["", "review\tclass\n"])
def test_sentences_between_tabs_need_no_quoting_and_no_header(header, labels, saved):
    rows = [(f"{SENTENCES[row % 5]} Number {row}.", labels[row % 2]) for row in range(60)]

    X, y = pp.read_table(saved(header + "".join(f"{cell}\t{label}\n" for cell, label in rows), "t.tsv"))

    assert list(zip(X.iloc[:, 0], y, strict=True)) == rows


def test_quoted_cells_between_tabs_may_still_span_lines(saved):
    cells = ["two\nlines", 'a "word"', "a\ttab", "ends\n", "plain"] * 4

    X, _ = pp.read_table(
        saved(pd.DataFrame({"x": cells, "class": LABELS[:20]}).to_csv(sep="\t", index=False)), text=["x"]
    )

    assert X["x"].tolist() == [cell.strip() for cell in cells]


def test_the_published_film_reviews_keep_all_their_rows():
    file = PUBLIC / "more_published" / "imdb_labelled.txt"
    if not file.exists():
        pytest.skip("it is not in ../shared/data")

    assert pp.read_table(file)[1].value_counts().tolist() == [500, 500]


@pytest.mark.parametrize("header", ["", "review\n"])
@pytest.mark.parametrize(
    "lines",
    [
        ["what a fine film", "the plot is thin"],
        ["well, it was fine", "no, the plot is thin"] * 2,
        ["one, two, three more", "and a fine film"],
    ],
)
def test_each_line_of_a_file_of_sentences_is_predicted(header, lines, run, saved):
    X = pd.DataFrame({"review": [f"{SENTENCES[row % 5]} Number {row}." for row in range(40)]})
    fitted = pp.Classifier(pp.Logistic(), [pp.NGrams(64)]).fit(X, LABELS)
    fitted.save("model")

    outcome = run(
        "predict", "model_path=model", f"data.path={saved(header + chr(10).join(lines), 'new.txt')}", "output=out.csv"
    )

    assert outcome.status == 0, outcome.err
    np.testing.assert_allclose(
        pd.read_csv("out.csv")["p_a"], fitted.predict_proba(pd.DataFrame({"review": lines}))[:, 0], atol=1e-5
    )


def test_a_long_cell_is_read(saved):
    cells = ["word, " * 50_000 + "end", "two\nlines", "short", "text"]

    assert pp.read_table(saved(csv_of(cells)), text=["x"])[0]["x"].tolist() == cells


@pytest.mark.parametrize("form", ["%Y-%m", "%m/%Y", "%b %Y"])
def test_months_order_the_rows(form, saved, train):
    ranks = np.random.default_rng(0).permutation(20).repeat(2)
    months = pd.date_range("2022-01", periods=20, freq="MS")[ranks]
    file = saved(csv_of(VALUES, month=months.strftime(form)))

    assert train(file, "data.time=month").times_ == ranks.tolist()
    assert len(pp.cross_validate(pp.LDA(), VALUES[:, None], LABELS, 3, time=months.strftime(form)).positions) < 40


@pytest.mark.parametrize("name", ["t.jsonl", "t.ndjson.gz"])
def test_json_lines_are_the_table_that_csv_is(name, saved):
    rows = [
        {"x": 1.5, "at": {"town": "Ulm"}, "ok": True, "class": 1},
        {"class": 2, "x": None, "ok": False, "tags": [1]},
    ]
    content = "\n".join(map(json.dumps, rows * 3)).encode()

    X, y = pp.read_table(saved(gzip.compress(content) if name.endswith("gz") else content, name))

    expected = pp.read_table(saved("x,at.town,ok,class\n" + "1.5,Ulm,true,1\n,,false,2\n" * 3))
    pd.testing.assert_frame_equal(X, expected[0])
    pd.testing.assert_series_equal(y, expected[1])
    with pytest.raises(pp.InputError, match="line 2: this is not JSON"):
        pp.read_table(saved('{"x": 1}\n{"x": ', "t.jsonl"))


@pytest.mark.parametrize("stream", ["false", "true"])
def test_several_files_give_the_model_of_their_rows(stream, run, eggs):
    whole = pd.read_csv(eggs)
    whole[:150].to_csv("old.csv", index=False)
    whole[150:].iloc[:, ::-1].to_csv("new (2).csv", index=False, sep=";", decimal=",")
    options = "train", "model=lda", "data.target=grade", "report=false", f"data.stream={stream}"

    outcome = run(*options, "data.path=[old.csv,new (2).csv]", "output_dir=parts")
    run(*options, f"data.path={eggs}", "output_dir=whole")

    assert outcome.status == 0, outcome.err
    np.testing.assert_allclose(pp.load("parts").predict_proba(whole), pp.load("whole").predict_proba(whole), atol=1e-9)
    assert run("train", "like=parts", "report=false", "output_dir=again").status == 0
    whole[150:].drop(columns="shell").to_csv("new (2).csv", index=False)
    assert "differ in the columns 'shell'" in run(*options, "data.path=[old.csv,new (2).csv]").err


@pytest.mark.parametrize("name", ["t.db", "t.data"])
def test_a_database_is_refused_as_one(name, tmp_path):
    with closing(sqlite3.connect(tmp_path / name)) as database:
        database.execute("create table eggs (weight)")

    with pytest.raises(pp.InputError, match="is a database"):
        pp.read_table(tmp_path / name)


def as_xls(rows, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for line, row in enumerate(rows):
        for column, cell in enumerate(row):
            if cell == "#DIV/0!":
                sheet.row(line).set_cell_error(column, cell)
            else:
                sheet.write(line, column, cell)
    book.save(path)


def as_ods(rows, path):
    book = opendocument.OpenDocumentSpreadsheet()
    sheet = table.Table(name="data")
    for row in rows:
        line = table.TableRow()
        sheet.addElement(line)
        for cell in row:
            failed = {"formula": "of:=1/0", "stringvalue": ""} if cell == "#DIV/0!" else {}
            element = table.TableCell(valuetype="string", **failed)
            line.addElement(element)
            element.addElement(text.P(text=cell))
    book.spreadsheet.addElement(sheet)
    book.save(path)


@pytest.mark.parametrize(("write", "name"), [(as_xls, "t.xls"), (as_ods, "t.ods")])
def test_errors_in_older_and_open_workbooks_get_their_note(write, name, tmp_path):
    write([["x", "class"], ["1", "a"], ["#DIV/0!", "b"], ["3", "a"]], str(tmp_path / name))

    with pytest.warns(pp.Note, match="spreadsheet errors"):
        X, _ = pp.read_table(tmp_path / name)

    np.testing.assert_array_equal(X["x"], [1, np.nan, 3])


def grades(numbers, signs):
    return [f"{number}{sign}" for number in numbers for sign in signs]


@pytest.mark.parametrize(
    "choices",
    [
        ["<2.5 cm", ">=2.5 cm"],
        ["<2.5", "2.5", ">2.5"],
        ["<=$50", ">$50"],
        ["<5%", "5%", "10%", ">10%"],
        ["0.5", "1.5", "2.5+"],
        grades(range(1, 7), ["+", "", "-"]),
        grades(range(1, 11), ["", "-"]),
        grades(range(1, 16), ["+", "", "-"]),
        grades(["5.5", "6.5"], ["+", "", "-"]),
        ["02134", "10001", "94110", "00501"],
        [f"{code:05d}" for code in range(500, 9999, 250)],
        [f"0{code}" for code in range(2100, 2140)],
        ["01", "13", "75", "2A"],
    ],
    ids=lambda choices: " ".join(choices[:4]) + f" of {len(choices)}",
)
def test_cells_that_a_number_would_not_do_justice_stay_categories(choices, saved):
    cells = choices * 6

    from_file = pp.read_table(saved(csv_of(cells)))[0]["x"]

    assert from_file.dtype == "category" and from_file.tolist() == cells
    assert set(fit(pd.DataFrame({"x": cells})).model_.categories_[0]) == set(choices)


def test_opposite_bounds_among_many_numbers_are_refused(saved):
    path = saved(csv_of([*map(str, range(1, 31)), "<7.0", ">7"]))

    with pytest.raises(pp.InputError, match=r"line 33.*'>7' and '<7.0' would both count.*symbolic=\['x'\]"):
        pp.read_table(path)


def test_a_grade_is_no_negative_number_at_prediction_either():
    fitted = pp.Classifier().fit(pd.DataFrame({"grade": [1, 2, 3, 4, 5, 6] * 5}), [0, 0, 0, 1, 1, 1] * 5)

    with pytest.raises(pp.InputError, match="'5-' may be a grade"):
        fitted.predict(
            pd.DataFrame({"grade": grades(range(1, 7), ["+", "", "-"])[12:] + grades(range(1, 5), ["+", ""])})
        )


def test_padded_numerals_are_numbers_if_kept_or_if_the_zeros_are_slips(saved):
    ages = [str(18 + row % 50) for row in range(300)]
    sizes = [str(50 + 25 * (row % 30)) for row in range(300)]
    padded = saved(csv_of([size.zfill(3) for size in sizes]))

    with pytest.warns(pp.Note, match=r"leading zeros.*keep=\['x'\]"):
        pp.Classifier().fit(*pp.read_table(padded))

    assert pp.read_table(padded, keep=["x"])[0]["x"].tolist() == list(map(float, sizes))
    assert pp.read_table(saved(csv_of([age.zfill(4) for age in ages])))[0]["x"].tolist() == list(map(float, ages))
    assert pp.read_table(saved(csv_of([*ages, "05"])))[0]["x"].dtype == float
