"""What is ambiguous is refused in one line, and the option that the line names settles it."""

import pandas as pd
import pytest

import ptpattern as pp
from tests.io.recorder import RECORDING, Recorder, dates_of, encode


def column(*cells, sep=","):
    return f"x{sep}class\n" + "".join(f"{cell}{sep}{'ab'[i % 2]}\n" for i, cell in enumerate(cells))


CASES = [
    (
        column(1.5, "about 40", 2, 3),
        r"line 3, column 'x'.*missing=\['about 40'\]",
        {"missing": "about 40"},
        [1.5, 2, 3],
    ),
    (column(1, "-", 2, "-", 1), r"line 3.*missing=\['-'\]", {"missing": "-"}, [1, 2, 1]),
    (column(1.5, "inf", 2), r"line 3.*infinity.*missing=\['inf'\]", {"missing": "inf"}, [1.5, 2]),
    (column('"1,234"', 7), "thousands='comma', or decimal='comma'", {"decimal": "comma"}, [1.234, 7]),
    (column("3.440", 980, sep=";"), "line 2.*semicolons.*thousands='point'", {"thousands": "point"}, [3440, 980]),
    (column("3.440", "1.512", sep=";"), "line 2.*or decimal='point'", {"decimal": "point"}, [3.44, 1.512]),
    (column("1.234", "7,5", sep=";"), "line 2.*thousands='point'", {"thousands": "point"}, [1234, 7.5]),
    (column("1.5", "2.5", "7,5", sep=";"), "line 4.*decimal='comma'", {"decimal": "comma"}, [1.5, 2.5, 7.5]),
    (column("$1.50", "-€2.00", "$3"), r"units=\['\$', '€'\]", {"units": ["$", "€"]}, [1.5, -2, 3]),
    (column("1.5 kg", "2.5 kg", 3), r"units=\['kg'\]", {"units": "kg"}, [1.5, 2.5, 3]),
    (column(1, "2,3", 4, 5), r"line 3: the row has 3 cells.*skip=\[3\]", {"skip": 3}, [1, 4, 5]),
    (column(1, 2, 3) + "4\n", r"line 5: the row has 1 cell.*skip=\[5\]", {"skip": 5}, [1, 2, 3]),
    (column(1, 2, 3) + "```\n", r"line 5.*skip=\[5\]", {"skip": 5}, [1, 2, 3]),
    ("x,class\ncm,\n1,a\n2,b\n3,a\n", r"line 2.*units.*skip=\[2\]", {"skip": 2}, [1, 2, 3]),
    (column(1, 2, 4) + "Total,\n", r"line 5.*totals.*skip=\[5\]", {"skip": 5}, [1, 2, 4]),
    (column(1, 2) + column(3, 4), r"line 4.*repeats the header.*skip=\[4\]", {"skip": 4}, [1, 2, 3, 4]),
    ('x,class\n1,a\n2,"b\n3,a\n4,b\n', r"line 3: a quote opens.*skip=\[3\]", {"skip": 3}, [1, 3, 4]),
    ('x,class\n1,a\n2,"b\n3,"a"\n4,b\n', r"line 3: a quote opens", {"skip": 3}, [1, 3, 4]),
]


@pytest.mark.parametrize(("text", "message", "option", "values"), CASES)
def test_the_named_option_settles_it(text, message, option, values, saved):
    with pytest.raises(pp.InputError, match=f"^t.csv.*{message}") as refusal:
        pp.read_table(saved(text))

    assert "\n" not in str(refusal.value)
    assert pp.read_table(saved(text), **option)[0]["x"].dropna().tolist() == values


@pytest.mark.parametrize(("sep", "other"), [(",", 1.512), (";", 0.512), (";", 1.5)])
def test_a_point_is_decimal_among_commas_or_where_another_number_shows_it(sep, other, saved):
    assert pp.read_table(saved(column("3.440", other, sep=sep)))[0]["x"].tolist() == [3.44, other]


def test_a_point_before_three_digits_is_in_doubt_in_a_workbooks_text_but_not_in_its_numbers(tmp_path):
    path = tmp_path / "t.xlsx"
    labels = ["a", "b"]
    pd.DataFrame({"x": [3.441, 1.512], "class": labels}).to_excel(path, index=False)
    assert pp.read_table(path)[0]["x"].tolist() == [3.441, 1.512]

    pd.DataFrame({"x": ["3.441", "1.512"], "class": labels}).to_excel(path, index=False)
    with pytest.raises(pp.InputError, match=r"row 2.*stored as text.*thousands='point'"):
        pp.read_table(path)
    assert pp.read_table(path, thousands="point")[0]["x"].tolist() == [3441, 1512]


@pytest.mark.parametrize(("first", "second"), [("yes", "Yes"), ("good", "good."), ("1", "1.0")])
def test_labels_that_are_nearly_alike_are_merged_or_kept_apart_on_request(first, second, saved):
    path = saved(f"x,class\n1,{first}\n2,other\n3,{second}\n")
    with pytest.raises(pp.InputError, match=r"line 4, column 'class'.*pass rename="):
        pp.read_table(path)

    assert pp.read_table(path, rename={second: first})[1].tolist() == [first, "other", first]
    assert pp.read_table(path, rename=[[second, second]])[1].tolist() == [first, "other", second]


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-01-31", "2024-02-01"),
        ("31/01/2024", "01/02/2024"),
        ("1/31/24", "2/1/24"),
        ("31.01.2024 00:00", "01.02.2024"),
        ("31 Jan 2024", "1 Feb 2024"),
        ("2024-01-31T02:00:00+02:00", "2024-02-01T00:00:00Z"),
    ],
)
def test_dates_become_days_since_1970(cells, saved):
    X, _ = pp.read_table(saved(column(*cells)))
    assert encode(X).flatten().tolist() == [19753, 19754]


def test_day_and_month_are_never_guessed(saved):
    path = saved(column("01/02/2024", "03/04/2024"))
    with pytest.raises(pp.InputError, match=r"line 2, column 'x'.*date_format='%d/%m/%Y' or date_format='%m/%d/%Y'"):
        pp.read_table(path)

    assert pp.read_table(path, date_format="%m/%d/%Y")[0]["x"].dt.month.tolist() == [1, 3]


def test_new_dates_are_read_as_training_read_them(saved, train, predict):
    train(saved(column("1/31/2024", "2/1/2024")))

    assert dates_of(predict(saved("x\n03/04/2024\n"))[:, 0]).month.tolist() == [3]


def test_a_skipped_line_of_the_training_file_is_not_skipped_in_the_test_file(saved, train):
    text = column(1, 2, 3, 4)
    saved(text, "test.csv")

    recorder = train(saved(text), "data.test_path=test.csv", "data.skip=[2,test.csv:3]")

    assert (recorder.x_[:, 0].tolist(), Recorder.scored[:, 0].tolist()) == ([2, 3, 4], [1, 3, 4])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("x,class\n", {}, "no rows"),
        (column("1,5", "1,7", "2,5"), {}, "line 2: the row has 3 cells"),
        ("x,class\n1,\n2,\n", {}, "label column 'class' is empty"),
        ("x\n1\n2\n", {}, "no column besides the label"),
        (column(1, 2), {"target": "clas"}, "Did you mean 'class'"),
        (column(1, 2), {"seperator": ","}, "seperator is not an option"),
        (column(1, 2), {"encoding": "klingon"}, "^encoding='klingon'"),
        (column(1, 2), {"header": 0}, "a line from 1"),
        (column(1, 2).encode("utf-16-le"), {}, " encoding='utf-16-le'"),
    ],
)
def test_bad_input_is_named(text, options, message, saved):
    with pytest.raises(pp.InputError, match=message):
        pp.read_table(saved(text), **options)


def test_a_negative_weight_is_named(saved, run):
    saved("x,w,class\n1,-1,a\n2,1,b\n")

    outcome = run(*RECORDING, "data.path=t.csv", "data.weight=w")

    assert outcome.status == 2
    assert "line 2, column 'w': a weight" in outcome.err


def test_a_missing_file_offers_its_neighbour(saved):
    with pytest.raises(pp.InputError, match=r"Did you mean 'credit.csv'"):
        pp.read_table(saved("", "credit.csv").with_name("credt.csv"))


@pytest.mark.parametrize("form", ["({})", "{}-"])
@pytest.mark.parametrize("numbers", [[f"{i}.5" for i in range(8)], range(3, 60)], ids=["fractions", "whole"])
def test_an_accountants_negative_is_read_as_one(saved, form, numbers):
    path = saved(column(*(form.format(number) if i % 2 else number for i, number in enumerate(numbers))))

    assert pp.read_table(path)[0]["x"].tolist() == [(-1) ** i * float(number) for i, number in enumerate(numbers)]


def test_grades_with_a_minus_are_categories(saved):
    X, _ = pp.read_table(saved(column(*["1", "1-", "2", "2-"] * 3)))

    assert list(X["x"].cat.categories) == ["1", "1-", "2", "2-"]
