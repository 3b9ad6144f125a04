"""What each column of a file is taken for, in training and in the files that follow it."""

import pickle
import re

import pandas as pd
import pytest

import ptpattern as pp
from tests.io.recorder import RECORDING, fit

TRAIN = "id,age,kind,w,site,tree,doors,note\n" + "".join(
    f"{i + 5:03d},{20 + i % 7},{'ab'[i % 2]},{i % 3},s{i % 4},{['oak', 'elm'][i % 2]},{['2', '4', 'more'][i % 3]},\n"
    for i in range(30)
)
PARTS = ("data.target=kind", "data.weight=w", "data.group=site")


def test_the_parts_of_a_table_are_set_apart(saved, run, predict):
    path = saved(TRAIN)

    data = run(*RECORDING, "data.path=t.csv", *PARTS).result()["data"]
    recorder = pp.load("out").model_
    predict(path, "sort_by=risk")
    written = pd.read_csv("out.csv", dtype={"id": str})

    assert recorder.names_ == ["age", "tree", "doors"]
    assert recorder.categories_ == [[], ["elm", "oak"], ["2", "4", "more"]]
    assert data["ignored"] == {"id": "it numbers the rows", "note": "it is empty"}
    assert written["id"].tolist() == [f"{row + 5:03d}" for row in range(30)]
    assert written["line"].tolist() == list(range(2, 32))
    learnt = [row for row in range(30) if row % 3]  # the others have no weight
    assert recorder.y_ == [row % 2 for row in learnt]
    assert recorder.weights_ == [row % 3 for row in learnt]
    assert recorder.groups_ == [row % 4 for row in learnt]


def test_a_fold_gets_the_roles_of_the_whole_file(saved, predict):
    path = saved(TRAIN.replace("id,", "n,", 1))
    X, _ = pp.read_table(path, "kind", drop=["w", "site"])

    classifier = fit(pickle.loads(pickle.dumps(X.iloc[[0, 3, 9]])))
    classifier.save("out")
    predict(path)

    assert classifier.model_.names_ == ["age", "tree", "doors"]
    assert list(pd.read_csv("out.csv"))[:2] == ["n", "prediction"]
    assert X.attrs == {}


def test_options_overrule_by_name_or_by_position_in_the_file(saved, train):
    path = saved(TRAIN)

    by_command = train(path, "data.target=kind", "data.keep=[ID]", "data.drop=[5,w,site]", "data.symbolic=[age]")
    X, _ = pp.read_table(path, "kind", keep=["ID"], drop=["5", "w", "site"], symbolic=["age"])
    in_python = fit(X).model_

    assert by_command.names_ == in_python.names_ == ["id", "age", "doors"]
    assert by_command.categories_ == in_python.categories_
    assert list(map(bool, in_python.categories_)) == [False, True, True]


def test_a_position_given_with_a_frame_counts_in_that_frame(saved):
    X, _ = pp.read_table(saved("class,a,b,c\nx,1.5,2.5,3.5\ny,2.5,0.5,1.5\n"))

    with pytest.warns(pp.Note, match="count in X, and not in a file, so they are 'c'"):
        assert fit(X[["c", "a", "b"]], drop=[0]).model_.names_ == ["a", "b"]


def test_a_column_that_reading_left_out_can_still_be_kept(saved):
    X, _ = pp.read_table(saved(TRAIN), "kind", drop=["w", "site"])

    assert fit(X, keep=["id"]).model_.names_ == ["id", "age", "tree", "doors"]


def test_a_dropped_column_is_gone_for_good(saved):
    X, _ = pp.read_table(saved(TRAIN), "kind", drop=["w", "SITE", "tree"])

    assert list(X) == list(X.convert_dtypes()) == ["id", "age", "doors", "note"]


@pytest.mark.parametrize(("role", "argument"), [("weight", "sample_weight"), ("group", "groups"), ("time", "time")])
def test_a_column_that_read_table_could_not_return_is_refused_with_the_way_to_use_it(saved, role, argument):
    with pytest.raises(pp.InputError, match=rf"{argument}=X.pop\('w'\)"):
        pp.read_table(saved(TRAIN), "kind", **{role: "w"})


def test_the_weights_of_an_arff_file_are_not_lost_in_silence(saved):
    with pytest.warns(pp.Caution, match="weights, which read_table cannot return"):
        pp.read_table(saved("@relation r\n@attribute a numeric\n@attribute class {x,y}\n@data\n1,x,{2}\n2,y\n"))


def test_a_code_for_a_missing_value_spares_the_label(saved):
    X, y = pp.read_table(saved("x,class\n0.0,0\n2,1\n"), missing=["0"])

    assert (X["x"].isna().tolist(), y.tolist()) == ([True, False], ["0", "1"])


@pytest.mark.parametrize(
    "text",
    [
        "DOORS,extra,Tree,Age\n4,x,oak,21\n",
        "id,age,kind,w,site,tree,doors,note\n007,21,,,,oak,4.0,\n",
        "007,21,a,1,s0,oak,4,\n",
        "007,21,1,s0,oak,4,\n",
        "007,21,oak,4,\n",
    ],
)
def test_a_new_file_is_matched_to_training(text, saved, train, predict):
    train(saved(TRAIN), *PARTS)

    assert predict(saved(text, "new.csv")).tolist() == [[21, 1, 1]]


def test_a_headerless_file_follows_a_headerless_one_with_or_without_its_label(saved, predict):
    X, _ = pp.read_table(saved("a,1,2\nb,3,4\na,5,6\n"), "0")
    fit(X).save("out")

    for text in ["b,3,5\n", "3,5\n"]:
        assert predict(saved(text), "data.target=0").tolist() == [[3, 5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age,doors,kind\n21,4,a\n", "missing the column 'tree'"),
        ("age,tree,doors\n21,oak,4\n", "no label column 'kind'"),
        ("age,tree,doors,kind\nold,oak,4,a\n", r"line 2, column 'age': 'old' is not a number.*missing\.$"),
    ],
)
def test_a_test_file_that_does_not_fit_is_refused(text, message, saved, run):
    saved(TRAIN)
    saved(text, "test.csv")

    outcome = run(*RECORDING, "data.path=t.csv", "data.test_path=test.csv", *PARTS)

    assert outcome.status == 2
    assert re.search(message, outcome.err)


def test_without_labels_every_row_and_column_stays(saved, run):
    saved("x,class\n1,\n2,b\n")

    data = run("cluster", "k=2", "data.path=t.csv", "report=false", "output_dir=out").result()["data"]

    assert (data["rows"], data["numeric"], data["symbolic"], data["target"]) == (2, ["x"], ["class"], None)


def test_bundled_data_has_named_classes(run):
    data = run(*RECORDING, "data=iris").result()["data"]

    assert data["classes"] == {"setosa": 50, "versicolor": 50, "virginica": 50}
