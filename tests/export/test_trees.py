import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import ptpattern as pp
from tests.compatibility.record import HERE

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ptpattern.Caution")]

TREES = [pp.Forest(20), pp.Boosting(20, depth=3, early_stopping=False)]
SAVED = sorted(
    file.relative_to(HERE).as_posix()
    for name in ("forest", "boosting", "ensemble")
    for file in HERE.glob(f"models/*/{name}*.safetensors")
)


def graph_of(classifier, folder):
    """Return the function from encoded rows to the graph's probabilities."""
    pp.export_onnx(classifier, folder / "m.onnx")
    onnx.checker.check_model(folder / "m.onnx")
    session = onnxruntime.InferenceSession(folder / "m.onnx")
    return lambda x: session.run(["probabilities"], {"x": x})[0]


def test_folds_with_their_own_columns_and_classes_are_exported_for_any_number_of_rows(tmp_path):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(5003, 4))
    y = (x[:, 0] > 0) + (x[:, 1] * x[:, 2] > 0.3).astype(int)
    x[0, 3] = np.nan  # which one fold does not see, and so does not mark
    y[1] = 3
    members = [*TREES, pp.Forest(7, leaf_rows=9), pp.Boosting(9, crossed=2)]
    fitted = pp.Classifier(pp.Ensemble(members, [1, 2, 3, 4], folds=3, sharpness=1)).fit(x[:300], y[:300])

    graph = graph_of(fitted, tmp_path)

    expected = fitted.predict_proba(x)
    for rows in (0, 1, 2, 5003):
        np.testing.assert_allclose(graph(x[:rows]), expected[:rows], atol=1e-6)


@pytest.mark.parametrize("model", TREES, ids=repr)
def test_a_graph_tells_apart_values_that_are_equal_in_float32(model, tmp_path):
    y = np.arange(60) % 2
    x = 1.7e9 + 1e-3 * y[:, None]

    graph = graph_of(pp.Classifier(model).fit(x, y), tmp_path)

    assert graph(x).argmax(1).tolist() == y.tolist()


@pytest.mark.parametrize("model", TREES, ids=repr)
def test_trees_with_nothing_to_ask_give_the_shares_of_the_classes(model, tmp_path):
    x = np.ones((40, 2))

    graph = graph_of(pp.Classifier(model).fit(x, np.arange(40) % 4 == 0), tmp_path)

    np.testing.assert_allclose(graph(x[:2]), [[0.75, 0.25]] * 2, atol=1e-5)


def test_the_graph_of_a_forest_with_many_classes_is_smaller_than_its_leaves(tmp_path):
    x = np.random.default_rng(0).normal(size=(1200, 3))
    fitted = pp.Classifier(pp.Forest(20, leaf_rows=2)).fit(x, np.arange(1200) % 40)
    leaves = fitted.model_.leaves_ = fitted.model_.leaves_.float()

    graph = graph_of(fitted, tmp_path)

    np.testing.assert_allclose(graph(x), fitted.predict_proba(x), atol=1e-6)
    assert (tmp_path / "m.onnx").stat().st_size < leaves.nbytes


@pytest.mark.parametrize("file", SAVED)
def test_the_trees_of_a_file_of_any_format_are_exported(file, tmp_path):
    saved = pp.load(HERE / file)
    X = pd.read_csv(HERE / "queries.csv", na_values=[-999])

    graph = graph_of(saved, tmp_path)

    np.testing.assert_allclose(graph(saved.schema_.encode(X).numpy()), saved.predict_proba(X), atol=1e-5)
