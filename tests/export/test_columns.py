"""Graphs that take the raw columns."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import ptpattern as pp
from ptpattern.export import onnx as exporting, search
from tests.export.conftest import answers_of_the_graph, as_feed
from tests.media.conftest import sentences

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ptpattern.errors.Caution")]


def assert_alike(classifier, X, folder):
    found, expected = answers_of_the_graph(classifier, X, folder), classifier.decide(X)

    np.testing.assert_allclose(found["probabilities"], classifier.predict_proba(X), atol=1e-5)
    assert found["label"].tolist() == list(map(str, expected["prediction"]))
    assert found["rejected"].tolist() == expected["rejected"].tolist()
    return found


def test_every_model_takes_numbers_categories_and_dates_with_missing_values(model, mixed, blobs, tmp_path, capfd):
    days = pd.Timestamp("2020-02-28 13:05:07") + pd.to_timedelta(blobs[0][:, 3].round(3), "D")
    X = mixed[0].assign(day=days.where(np.arange(120) % 7 > 0))
    classifier = pp.Classifier(model, priors="uniform", costs={0: {1: 2.3}}, reject_cost=0.33).fit(X, blobs[1])

    assert_alike(classifier, X.assign(tree=X["tree"].mask(X.index % 5 == 0, "fir")), tmp_path)
    assert "onnxruntime" not in capfd.readouterr().err


def test_a_category_is_found_in_the_spellings_that_predict_takes(tmp_path):
    symbols = ["New York", "New", "crème", "007", "2.0", "true", "a b c"]
    others = [
        " New  York ",
        "New York City",
        "new",
        "cre\u0300me",
        "7",
        "7.0",
        "2",
        "TRUE",
        "1",
        "02",
        "2.00",
        "a b",
        "?",
        "",
        " ",
    ]
    classifier = pp.Classifier(pp.NaiveBayes()).fit(pd.DataFrame({"s": symbols * 3}), list("abcdefg") * 3)

    found = assert_alike(classifier, pd.DataFrame({"s": symbols + others}), tmp_path)

    assert "".join(found["label"][found["probabilities"].max(1) > 0.3]) == "abcdefg" + "abcddeffee"


@pytest.mark.parametrize(
    "options",
    [
        {"calibration": "isotonic", "coverage": 0.8, "max_error": 0.2, "unfamiliar": 0.1},
        {"calibration": "temperature", "coverage": 0.9, "operating_point": {"class": "high", "recall": 0.9}},
    ],
    ids=["sets", "operating point"],
)
def test_it_carries_the_tuned_decision(options, mixed, tmp_path):
    X, y = mixed
    classifier = pp.Classifier(pp.NaiveBayes(), **options).fit(X, y)

    found = assert_alike(classifier, X, tmp_path)

    assert np.array_equal(found["set"], classifier.predict_set(X))
    assert np.array_equal(found.get("unfamiliar"), classifier.decide(X).get("unfamiliar"))


def test_the_command_keeps_the_codes_for_missing_numbers_and_infinity_is_refused(run, mixed):
    days = pd.Series(pd.date_range("2020-01-01", periods=120)).where(np.arange(120) % 9 > 0)
    with_gaps = mixed[0].assign(day=days, a=mixed[0]["a"].mask(days.isna()))
    X = with_gaps.fillna({"a": -9.9, "b": -999, "day": pd.Timestamp("1900-01-01")})
    X.assign(kind=mixed[1]).to_csv("rows.csv", index=False, sep=";", decimal=",")
    missing = "data.missing=[-999,'-9,9',1900-01-01]"
    run("train", "model=knn", "data.path=rows.csv", missing, "report=false", "output_dir=out")

    assert "'tree'" in run("export", "model_path=out", "inputs=columns").out
    session = onnxruntime.InferenceSession("model.onnx")
    onnx.checker.check_model("model.onnx")
    (found,) = session.run(["probabilities"], as_feed(session, X))
    np.testing.assert_allclose(found, pp.load("out").predict_proba(with_gaps), atol=1e-6)
    assert session.run(["label"], as_feed(session, X[:0]))[0].shape == (0,)
    with pytest.raises(Exception, match="infinity cannot be used"):
        session.run(None, as_feed(session, X.assign(a=np.inf)))


def test_a_column_may_have_any_name(blobs, tmp_path):
    X = pd.DataFrame(blobs[0], columns=["risk", "label", "_0", "x"]).assign(sub=1.0, **{"größe (cm)": blobs[0][:, 0]})
    classifier = pp.Classifier().fit(X, blobs[1])

    with pytest.warns(pp.Caution, match=r"'label \(output\)'"):
        found = answers_of_the_graph(classifier, X, tmp_path)

    assert found["label (output)"].tolist() == list(map(str, classifier.predict(X)))


def test_an_encoder_is_refused_by_name(tmp_path):
    with pytest.raises(pp.InputError, match="ngrams of the column 'message'"):
        pp.export_onnx(pp.Classifier(pp.Logistic()).fit(*sentences(40)), tmp_path / "m.onnx", inputs="columns")


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_search_in_blocks_is_exact_among_ties_and_far_groups(metric, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_MOST_DIFFERENCES", 1)
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.integers(3, size=(700, 3)) + 1e8 * generator.integers(2, size=(700, 1))).add_prefix("x")
    classifier = pp.Classifier(pp.KNN(7, metric=metric), []).fit(X[:600], generator.integers(4, size=600))

    assert_alike(classifier, X[600:], tmp_path)


def test_tensors_that_one_file_cannot_hold_go_beside_it(mixed, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "_LARGEST_IN_ONE_FILE", 1000)

    assert_alike(pp.Classifier(pp.KNN()).fit(*mixed), mixed[0], tmp_path)

    assert sorted(file.name for file in tmp_path.iterdir()) == ["m.onnx", "m.onnx.data"]
    assert (tmp_path / "m.onnx.data").stat().st_size >= 120 * 7 * 8
