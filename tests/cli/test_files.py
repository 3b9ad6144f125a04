"""Users' own files, through the train command."""

import gzip
import json
import re
import shlex
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ptpattern.runtime import devices

PUBLISHED = Path(__file__).parents[3] / "shared" / "data" / "as_published"
EXPECTED = json.loads((PUBLISHED / "expected.json").read_bytes()) if PUBLISHED.exists() else []
published = pytest.mark.skipif(not EXPECTED, reason="the public data sets are not beside the repository")

QUICK = ("model=lda", "report=false", "validation=none", "output_dir=out")
ROWS = [f"{i * 7 % 11 + i % 2 * 4}.5,{('oak', 'elm', 'ash')[i % 3]},{('no', 'sí')[i % 2]}" for i in range(24)]
CLEAN = "\n".join(["size,tree,class", *ROWS, ""])
NAMES = [
    "[size] in [cm]",
    "a=b, c $",
    "${price}",
    "it's",
    "'a' or \"b\"!",
    "(a) & {b:#}; ~c*\\",
    "1e3",
    "größe 重量 الوزن",
]


@pytest.fixture
def train(run):
    def command(content, *options, name="t.csv"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return run("train", f"data.path={name}", *QUICK, *options)

    return command


def refusal(outcome):
    assert (outcome.status, outcome.out) == (2, "")
    (line,) = outcome.err.splitlines()
    assert line.startswith("error: ")
    return line


def pasted(message, option):
    """Return the word that a shell makes of an option that a message offers."""
    words = shlex.shlex(message[re.search(f"[\"']?{option}=", message).start() :], posix=True)
    words.whitespace_split, words.commenters = True, ""
    return next(words).rstrip(".,")  # without the sentence's punctuation


def with_row(row):
    return CLEAN.replace(ROWS[8], f"{row}\n{ROWS[8]}", 1)  # on line 10


def named(*names):
    return pd.DataFrame([row.split(",") for row in ROWS], columns=names)


@pytest.mark.slow
@published
@pytest.mark.parametrize("expected", EXPECTED, ids=[each["file"] for each in EXPECTED])
def test_a_published_file_trains_and_is_predicted(run, expected):
    path = f"data.path={PUBLISHED / expected['file']}"

    data = run("train", path, f"data.target={expected['label']}", *QUICK).result()["data"]
    predicted = run("predict", path, "model_path=out/model.safetensors", "output=p.csv")

    assert (data["rows"], data["classes"]) == (expected["rows"], expected["class_counts"])
    assert (predicted.status, "warning" in predicted.err) == (0, False)
    assert len(pd.read_csv("p.csv")) == expected["rows"]


@published
def test_the_option_that_adult_test_asks_for_works(run):
    files = f"data.path={PUBLISHED / 'adult.data'}", f"data.test_path={PUBLISHED / 'adult.test'}", "data.target=14"

    option = pasted(refusal(run("train", *files, *QUICK)), "data.rename")
    test = run("train", *files, *QUICK, option).result()["test"]

    assert np.sum(test["confusion"], 1).tolist() == [1519, 481]


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ",").encode("cp1252"),
        "Trees of 2024\n\n# by the river\n" + with_row(",,\n"),
        CLEAN.replace(",", " | ").replace("\n", " |\r"),
        unicodedata.normalize("NFD", CLEAN).replace(",", "\t"),
    ],
    ids=["windows", "utf-16", "decimal commas", "title and blanks", "padded bars", "decomposed"],
)
def test_the_way_a_file_was_saved_does_not_change_the_result(train, content):
    clean = train(CLEAN, "validation=kfold").result()

    other = train(content, "validation=kfold")

    assert other.status == 0
    assert other.result()["validation"] == clean["validation"]
    assert other.result()["data"] == clean["data"]


@pytest.mark.parametrize("name", NAMES)
def test_a_path_or_a_label_column_needs_no_quoting(run, train, name):
    content, file = named("size", "tree", name).to_csv(index=False), f"{name}.csv"
    if sys.platform == "win32":
        file = re.sub(r'[\\"*?:]', "", file)

    trained = train(content, f"data.target={name}", f"data.test_path={file}", name=file)
    run("predict", "model_path=out/model.safetensors", f"data.path={file}", f"output=p {file}")

    assert trained.result()["test"]["rows"] == len(pd.read_csv(f"p {file}")) == 24


@pytest.mark.parametrize("name", NAMES)
def test_an_offered_option_names_any_column(train, name):
    content = named(name, "tree", "class").to_csv(index=False) + "big,oak,no\n"

    option = pasted(refusal(train(content)), "data.drop")

    assert list(train(content, option).result()["data"]["ignored"]) == [name]


@pytest.mark.parametrize(
    ("row", "cause", "option", "rows"),
    [
        ("about 4,oak,no", "column 'size': 'about 4' is not a number", "data.missing", 25),
        ('"4, or 5",oak,no', "'4, or 5' is not a number", "data.missing", 25),
        ("don't know,oak,no", "is not a number", "data.missing", 25),
        ('"1,200",oak,no', "thousands mark", "data.thousands", 25),
        ("4.5 kg,oak,no", "has a unit", "data.units", 25),
        ("4.5,oak", "the row has 2 cells", "data.skip", 24),
        ("size,tree,class", "repeats the header", "data.skip", 24),
        ("4.5,oak,Sí", "nearly the label 'sí'", "data.rename", 25),
        ("4.5,oak,no.", "nearly the label 'no'", "data.rename", 25),
    ],
)
def test_an_ambiguous_row_is_refused_with_an_option_that_settles_it(train, row, cause, option, rows):
    message = refusal(train(with_row(row)))

    data = train(with_row(row), pasted(message, option)).result()["data"]

    assert "t.csv, line 10" in message
    assert cause in message
    assert (data["rows"], data["numeric"], list(data["classes"])) == (rows, ["size"], ["no", "sí"])


@pytest.mark.parametrize(("written", "meant"), [("1.0", "1"), ("TRUE", "true"), ("A, $b", "a, $b"), ("It's", "it's")])
def test_the_offered_renaming_keeps_the_text_of_labels(train, written, meant):
    content = with_row(f'4.5,oak,"{written}"').replace("sí", f'"{meant}"')

    option = pasted(refusal(train(content)), "data.rename")

    assert train(content, option).result()["data"]["classes"] == {"no": 12, meant: 13}


def test_labels_to_rename_need_no_quoting(train):
    classes = train(CLEAN, "data.rename=[[sí,>50K], [no,01]]").result()["data"]["classes"]

    assert classes == {">50K": 12, "01": 12}


@pytest.mark.parametrize(
    "option", ["data.path=", "data.test_path=", "data.rename=5", "data.encoding=99", "data.sep=ab"]
)
def test_an_option_with_a_useless_value_is_named(train, option):
    assert option.partition("=")[0] in refusal(train(CLEAN, option))


def test_rows_without_a_label_are_counted_and_na_is_a_class(train):
    outcome = train(with_row("1.5,oak,\n2.5,elm,?\nNA,ash,NA\n?,oak,NA"))

    assert outcome.result()["data"]["classes"] == {"NA": 2, "no": 12, "sí": 12}
    assert "2 rows have no label" in outcome.err
    assert "'class' is taken as the label" in outcome.err


def test_a_test_file_with_other_labels_is_refused(train):
    Path("test.csv").write_text(CLEAN.replace("no", "0").replace("sí", "1"))

    assert "match none of the classes" in refusal(train(CLEAN, "data.test_path=test.csv"))


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        ("x,class\n" + "".join(f"{i % 7},c{i // 2}\n" for i in range(10_002)), "limit is 5,000"),
        (("1," * 100_000 + "a\n") * 2, "limit is 100,000"),
        ("1 1:0.5\n-1 4000000000:1\n", "limit of 100,000"),
    ],
    ids=["classes", "columns", "libsvm index"],
)
def test_a_file_beyond_a_limit_is_refused(train, content, limit):
    assert limit in refusal(train(content))


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_text_too_big_for_the_memory_is_refused_with_the_offer_to_stream(train, monkeypatch, name):
    content = (("1," * 99 + "a\n" + "2," * 99 + "b\n") * 30_000).encode()
    monkeypatch.setattr(devices, "free_bytes", lambda device: 10**8)

    message = refusal(train(gzip.compress(content) if name.endswith("gz") else content, name=name))

    assert "data.stream=true" in message


@pytest.mark.slow
def test_a_mistake_is_one_line_and_status_2_in_a_process_of_its_own(tmp_path):
    (tmp_path / "my trees (1).csv").write_bytes(("A title\n" + with_row("big,oak,no")).encode())
    command = [sys.executable, "-m", "ptpattern", "train", "data.path=my trees (1).csv", *QUICK]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert done.stderr.startswith("error: my trees (1).csv, line 11, column 'size': 'big' is not a number.")
