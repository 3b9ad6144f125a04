import json

import numpy as np
import onnxruntime
import pytest

import ptpattern as pp

pytestmark = pytest.mark.slow


def assert_exported_alike(classifier, X, folder):
    pp.export_onnx(classifier, folder / "m.onnx")
    session = onnxruntime.InferenceSession(folder / "m.onnx")
    x, expected = classifier.schema_.encode(X).numpy(), classifier.decide(X)
    probabilities, prediction, risk, rejected = session.run(None, {"x": x})

    np.testing.assert_allclose(probabilities, classifier.predict_proba(X), atol=1e-5)
    np.testing.assert_allclose(risk, expected["risk"], atol=1e-5)
    assert classifier.classes_[prediction].tolist() == expected["prediction"].tolist()
    assert rejected.tolist() == expected["rejected"].tolist()
    np.testing.assert_allclose(session.run(None, {"x": x[:1]})[0], probabilities[:1], atol=1e-6)
    return {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}


def test_the_graph_has_its_decision_and_names(mixed, blobs, tmp_path):
    X, y = mixed[0], blobs[1]
    classifier = pp.Classifier(pp.QDA(), priors="uniform", costs={0: {1: 2.3}}, reject_cost=0.33).fit(X, y)
    described = assert_exported_alike(classifier, X, tmp_path)

    assert described["columns"] == list(X.columns)
    assert (described["classes"], described["symbols"]) == (["0", "1", "2"], {"tree": ["ash", "elm", "oak"]})


@pytest.mark.parametrize(
    "model",
    [
        pp.KNN(weights="distance", metric="cosine"),
        pp.KNN(weights="kernel", metric="manhattan", ties="first"),
        pp.Gaussian("diag"),
        pp.MLP(width=8, epochs=2, bins=4, activation="gelu"),
        pp.MLP(width=8, epochs=2, activation="silu"),
    ],
    ids=repr,
)
def test_options_are_exported(model, mixed, tmp_path):
    assert_exported_alike(pp.Classifier(model).fit(*mixed), mixed[0], tmp_path)


@pytest.mark.parametrize(
    "steps",
    [
        [pp.Ordinal(), pp.FillGaps(indicators=True), pp.Log(), pp.Center(), pp.RangeScale(), pp.RobustScale()],
        [pp.Fuzzy({"oak": [1, 0], "elm": [0.5, 0.5], "ash": [0, 1]}), pp.Filter(), pp.DCT(), pp.DFT()],
        [pp.DropConstant(), pp.DropIrrelevant(), pp.DropRedundant(), pp.Polynomial(), pp.PCA(6), pp.Linear()],
        [pp.RadialBasis(columns=["a", "c"]), pp.FisherProjection()],
    ],
    ids=["scales", "signals", "selectors", "lifts"],
)
def test_every_step_is_exported(steps, mixed, tmp_path):
    assert_exported_alike(pp.Classifier(pp.LDA(shrinkage=0.1), steps).fit(*mixed), mixed[0], tmp_path)


class Thresholded(pp.Feature):
    def _map(self, x):
        return x if x.sum() > 0 else -x


def test_a_step_that_cannot_be_exported_is_refused_by_name(blobs, tmp_path):
    with pytest.raises(pp.InputError, match="the step Thresholded cannot be exported"):
        pp.export_onnx(pp.Classifier(pp.LDA(), [pp.Center(), Thresholded()]).fit(*blobs), tmp_path / "m.onnx")

    assert not list(tmp_path.iterdir())
