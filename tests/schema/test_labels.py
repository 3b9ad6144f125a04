import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.exceptions import DataConversionWarning

import ptpattern as pp
from tests.io.recorder import Recorder


def fit_labels(y):
    """Return a classifier that is fitted to some labels, and to a column that says nothing."""
    return pp.Classifier(Recorder(), []).fit(np.zeros((3 if y is None else len(y), 1)), y)


@pytest.mark.parametrize(
    ("y", "classes", "kind"),
    [
        ([5, -1, 5], [-1, 5], "i"),
        (np.array([5, 1, 5], np.uint8), [1, 5], "u"),
        (np.array([5, 1, 5], object), [1, 5], "i"),
        (torch.tensor([2.0, 1.0, 2.0], device="cpu"), [1.0, 2.0], "f"),
        ([True, False, True], [False, True], "b"),
        (["9", "10", "9"], ["10", "9"], "U"),
        (pd.Series(["b", "NA", "b"]), ["NA", "b"], "O"),
        (pd.Series(pd.Categorical(["b", "a", "b"], ["z", "b", "a"])), ["a", "b"], "O"),
        (pd.Series([5, 1, 5], dtype="Int64"), [1, 5], "i"),
    ],
)
def test_classes_are_sorted_and_keep_their_type_through_saving(y, classes, kind, tmp_path):
    fitted = fit_labels(y)
    fitted.save(tmp_path / "model")
    loaded = pp.load(tmp_path / "model")

    assert (loaded.classes_.tolist(), loaded.classes_.dtype.kind) == (classes, kind)
    assert loaded.classes_.dtype == fitted.classes_.dtype
    assert fitted.model_.y_ == [1, 0, 1]
    assert loaded.score(np.zeros((3, 1)), y, sample_weight=[1, 2, 4]) == pytest.approx(2 / 7)  # it says the first class


def test_a_column_vector_warns():
    with pytest.warns(DataConversionWarning, match="A column-vector y was passed"):
        assert fit_labels(np.array([[1], [2]])).classes_.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed"),
        (["a", None, "b"], "missing.*row 1"),
        (["a", float("nan"), "b"], "missing"),
        ([1, 1], "1 class"),
        (np.linspace(0, 1, 50), "Unknown label type.*continuous"),
        ([str(1000 + 37 * i) for i in range(50)], "continuous"),
        ([f"c{i}" for i in range(5001)], "limit is 5,000"),
        (np.eye(3), "1d array"),
    ],
)
def test_what_is_no_set_of_classes_is_refused(y, message):
    with pytest.raises(pp.InputError, match=message):
        fit_labels(y)


def test_a_test_file_may_bring_a_new_class_but_not_a_new_spelling():
    X = np.array([[1.0], [2.0], [1.0]])
    classifier = pp.Classifier(pp.KNN(k=1)).fit(X, [1, 2, 1])
    later = X[[1, 1, 0]]

    with pytest.warns(pp.Caution, match="2 rows of a class that training never saw: '3'"):
        checkup = pp.evaluate(classifier, later, ["2", "3", "3"], sample_weight=[1, 2, 4])
    assert checkup.metrics["accuracy"] == pytest.approx(1 / 7)
    with pytest.raises(pp.InputError, match=r"'1.0' where training has '1'"):
        pp.evaluate(classifier, later[:2], ["2", "1.0"])
    with pytest.raises(pp.InputError, match="match none"):
        pp.evaluate(classifier, later[:1], ["a"])


@pytest.mark.parametrize(
    "classes", [["a", "b", "a;b"], ["x|y", "y|z", "x|z", "x|y|z"], ["news", "sport, news", "sport"], ["1;2", "1", "2"]]
)
def test_several_tags_in_a_label_are_refused(classes):
    with pytest.raises(pp.InputError, match=r"several tags.*get_dummies"):
        fit_labels(classes * 3)


@pytest.mark.parametrize(
    "classes",
    [
        ["Yes", "Yes, often", "No", "No, never"],
        ["red, small", "red, large", "blue, small", "blue, large", "green, small", "green, large"],
        ["(0, 5]", "(5, 9]", "(9, 20]"],
        ["1", "1,5", "2", "5"],
        ["Washington, Utah", "Seattle, Washington", "Washington, Washington"],
    ],
)
def test_a_mark_within_a_class_makes_no_tags(classes):
    assert len(fit_labels(classes * 3).classes_) == len(classes)


CODES = [f"{250 + 7 * number}.{number % 9 + 1}" for number in range(40)]


@pytest.mark.parametrize("spelt", [str, float])
def test_many_codes_with_decimals_are_classes_if_each_has_many_rows(spelt):
    assert len(fit_labels(list(map(spelt, CODES)) * 100).classes_) == 40


@pytest.mark.parametrize("stream", [False, True])
def test_codes_with_few_rows_are_refused_with_a_way_to_accept_them(run, stream):
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200), "code": CODES * 5})
    table.to_csv("codes.csv", index=False)
    train = "train", "model=lda", "data.path=codes.csv", f"data.stream={stream}", "report=false", "output_dir=out"

    assert "If they are codes, name the column in data.symbolic" in run(*train).err
    assert run(*train, "data.symbolic=[code]").status == 0
    assert pp.load("out").classes_.tolist() == sorted(CODES)
    assert len(pp.Classifier().fit(*pp.read_table("codes.csv", symbolic=["code"])).classes_) == 40
    assert len(fit_labels(table["code"].astype("category")).classes_) == 40


@pytest.mark.parametrize("spelt", [str, float])
def test_a_rounded_measurement_is_refused_however_many_rows_it_has(spelt):
    generator = np.random.default_rng(0)

    for values in generator.normal(70, 10, 20_000).round(1), generator.uniform(1, 5, 1000).round(1):
        with pytest.raises(pp.InputError, match="is continuous"):
            fit_labels(list(map(spelt, values)))
