"""The predict command: new files in, one line for each of their rows out."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ptpattern as pp

QUICK = ("model=lda", "report=false", "validation=none", "output_dir=out")


def table(labels=("low", "high")):
    """Return rows whose size tells their class."""
    rows = np.arange(24)
    return pd.DataFrame(
        {
            "id": [f"{row:03}" for row in rows],
            "size": rows % len(labels) * 10 + rows % 5 / 4,
            "tree": np.array(["oak", "elm", "ash"])[rows // 8],
            "class": np.array(labels)[rows % len(labels)],
        }
    )


def read(outcome):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out), dtype={"id": str, "prediction": str}, keep_default_na=False)


@pytest.fixture
def predict(run):
    """Train on one table, and predict another, or the text of a file."""

    def command(new, *options, training=None, reading=()):
        (table() if training is None else training).to_csv("train.csv", index=False)
        assert run("train", "data.path=train.csv", *QUICK, *reading).status == 0
        Path("new.csv").write_bytes((new if isinstance(new, str) else new.to_csv(index=False)).encode())
        return run("predict", "model_path=out/model.safetensors", "data.path=new.csv", *options)

    return command


def test_the_output_has_identifiers_then_the_decision_then_the_models_probabilities(predict):
    outcome = predict(table())
    answers = read(outcome)

    assert list(answers)[:4] == ["id", "prediction", "p_high", "p_low"]
    assert answers[["id", "prediction"]].to_numpy().tolist() == table()[["id", "class"]].to_numpy().tolist()
    np.testing.assert_allclose(answers[["p_high", "p_low"]], pp.load("out/model.safetensors").predict_proba(table()))
    assert outcome.err == ""


@pytest.mark.parametrize(
    "new",
    [
        table()[["tree", "size"]],
        table().rename(columns=str.upper).assign(remark="none"),
        table().to_csv(index=False, header=False),
        table().drop(columns="class").to_csv(index=False, header=False),
        table().to_csv(index=False, sep=";", decimal=","),
    ],
    ids=["other order", "capitals and an extra", "no header", "no header or label", "decimal commas"],
)
def test_columns_are_found_however_the_file_is_laid_out(predict, new):
    assert read(predict(new))["prediction"].tolist() == table()["class"].tolist()


def test_rows_with_missing_values_or_without_a_label_get_their_line(predict):
    answers = read(predict("id,size,tree,class\na,10,oak,\nb,,,\n\nc,0,?,other\nc,0,?,?\n"))

    assert answers["id"].tolist() == ["a", "b", "c", "c"]
    assert answers["prediction"][[0, 2, 3]].tolist() == ["high", "low", "low"]


def test_the_options_of_training_hold_for_a_new_file(predict):
    outcome = predict("size,tree\n10 cm,oak\n-999,elm\n", reading=["data.units=[cm]", "data.missing=[-999]"])

    assert len(read(outcome)) == 2
    assert outcome.err.count("warning") == 1 and "training always had: 'size' in line 3." in outcome.err


def test_unseen_categories_and_far_values_are_counted_over_all_blocks(predict):
    odd = "1e6,oak\n1,fir\n"

    outcome = predict("size,tree\n" + odd + "1,oak\n" * 50_000 + odd + "1,yew\n", "output=p.parquet")

    assert len(pd.read_parquet("p.parquet")) == 50_005
    assert outcome.err.splitlines() == [
        "warning: 3 cells have a category unseen in training, taken as missing: 'fir' and 'yew' in 'tree'.",
        "warning: 2 cells have a value far outside the training range, in 'size'. Check the units.",
    ]


def test_csv_cannot_start_a_formula_and_parquet_keeps_all_text(predict):
    labels, ids = ["-1", "+1", "+", "=1+1"], ["=A1", "@SUM(A1)", "-2+3", "-7"]
    new = table(labels).head(4).assign(id=ids)

    text = read(predict(new, training=table(labels)))
    predict(new, "output=p.parquet", training=table(labels))
    exact = pd.read_parquet("p.parquet")

    assert text["prediction"].tolist() == ["-1", "+1", "+", "'=1+1"]
    assert text["id"].tolist() == ["'=A1", "'@SUM(A1)", "'-2+3", "-7"]
    assert (exact["prediction"].tolist(), exact["id"].tolist()) == (labels, ids)


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        (table().drop(columns="tree"), [], "missing the column 'tree', which training used. Add it, if only"),
        (table().rename(columns={"tree": "wood"}), [], "Add it, or rename 'wood'."),
        ("size,tree\n1,oak\nbig,elm\n", [], "new.csv, line 3, column 'size': 'big' is not a number"),
        ("size,tree\n", [], "no rows"),
        (table(), ["output=new.csv"], "would replace an input"),
        (table(), ["output=~/new.csv"], "would replace an input"),
        (table(), ["model_path=out", "output=out/model.safetensors"], ".xlsx or .parquet"),
        (table(), ["output=p.xls"], ".xlsx or .parquet"),
        (table(), ["data.path=mew.csv"], "Did you mean 'new.csv'?"),
        (table(), ["model_path=new.csv"], "new.csv"),
    ],
    ids=["missing", "renamed", "word", "empty", "overwrite", "at home", "model", "xls", "no file", "no model"],
)
def test_a_mistake_is_one_line_and_status_2(predict, monkeypatch, tmp_path, new, options, message):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))

    outcome = predict(new, *options)

    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err


def test_a_refusal_in_a_late_block_leaves_an_earlier_output_as_it_was(predict):
    Path("p.csv").write_text("earlier")

    outcome = predict("size,tree\n" + "1,oak\n" * 100_001 + "big,oak\n", "output=p.csv")

    assert "line 100003" in outcome.err
    assert Path("p.csv").read_text() == "earlier"


def test_points_that_may_be_thousands_marks_are_refused_where_training_had_thousands(run):
    Path("train.csv").write_text("income,class\n" + "".join(f"{900 + 97 * n},{n > 15}\n" for n in range(30)))
    Path("new.csv").write_text("income\n3.440\n950\n")
    run("train", "model=lda", "data.path=train.csv", "output_dir=out", "report=false")

    def predicted(*options):
        return run("predict", "model_path=out", "data.path=new.csv", *options)

    assert "'3.440' seems to have a thousands mark" in predicted().err
    assert list(read(predicted("data.thousands=point"))["prediction"].astype(str)) == ["True", "False"]
    assert list(read(predicted("data.decimal=point"))["prediction"].astype(str)) == ["False", "False"]


def test_a_frame_has_trainings_missing_values_and_reasons_count_no_cell_twice(run):
    Path("train.csv").write_text("age,class\n-999,True\n" + "".join(f"{20 + n},{n > 15}\n" for n in range(30)))
    Path("new.csv").write_text("age\n-999\n30\n9000\n")
    run("train", "model=lda", "data.path=train.csv", "data.missing=[-999]", "output_dir=out", "report=false")

    outcome = run("predict", "model_path=out", "data.path=new.csv", "explain=1")

    assert "1 cell has a value far" in outcome.err
    for frame in pd.read_csv("new.csv")[:2], pd.read_csv("new.csv", dtype=str)[:2]:
        np.testing.assert_allclose(pp.load("out").predict_proba(frame)[:, 1], read(outcome)["p_True"][:2])
