import json
import warnings

import numpy as np
import pandas as pd
import pytest
import torch

import ptpattern as pp
from ptpattern.io import Table, infer_schema
from ptpattern.schema import ReadOptions, Schema
from tests.io.recorder import Recorder, encode, fit

FRAME = pd.DataFrame(
    {
        "id": [11, 12, 13],
        "x": [1.5, None, 3.0],
        "same": 7,
        "tree": ["oak", "elm", None],
        "code": pd.Categorical([10, 2, 10]),
        "day": pd.to_datetime(["1970-01-02", "1970-01-03", None]),
        "text": ["1", "2.5", "?"],
    }
)
ENCODED = [[1.5, 7, 1, 0, 1, 1], [-9, 7, 0, 1, 2, 2.5], [3, 7, -9, 0, -9, -9]]


def test_a_frame_becomes_numbers_codes_and_missing_values(run):
    before = FRAME.copy()
    with pytest.warns(pp.Note, match="'id' is left out"), torch.device("meta"):
        classifier = fit(FRAME)
        x = encode(FRAME, classifier)

    assert (x.nan_to_num(-9).tolist(), x.dtype, x.is_contiguous()) == (ENCODED, torch.float64, True)
    assert classifier.n_features_in_ == 7
    pd.testing.assert_frame_equal(FRAME, before)

    classifier.save("model")
    FRAME.to_csv("new.csv", index=False)  # with its dates as text
    assert run("predict", "model_path=model", "data.path=new.csv").out.startswith("id,prediction,")
    assert Recorder.scored.nan_to_num(-9).tolist() == ENCODED


def test_columns_are_found_in_any_order_and_case_or_by_position():
    classifier = fit(FRAME)
    for X in [FRAME.iloc[:, :0:-1].rename(columns=str.upper).assign(extra=1), FRAME.to_numpy()]:
        assert encode(X, classifier).nan_to_num(-9).tolist() == ENCODED


def test_the_saved_form_is_plain_and_stays_readable():
    saved = {
        "columns": [
            {"name": "id", "role": "identifier", "why": "it identifies the rows"},
            {"name": "x", "role": "number", "low": 0.0, "high": 3.0, "gaps": 0.0},
            {"name": "tree", "role": "symbol", "symbols": ["elm", "oak"], "gaps": 0.0},
        ],
        "named": True,
        "order": [],
    }
    saved["columns"][2] |= {"matching": "caseless", "novelty": (2 + 2 * 2**0.5) / 2}
    schema = Schema.infer(pd.DataFrame({"id": ["p", "q"], "x": [0, 3], "tree": ["oak", "elm"]}))

    assert json.loads(json.dumps(schema.to_json())) == saved
    assert Schema.from_json(saved) == schema


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("writeable", [True, False])
def test_a_float_array_is_not_copied(dtype, writeable):
    X = np.arange(6, dtype=dtype).reshape(3, 2)
    X.flags.writeable = writeable
    with warnings.catch_warnings(action="error"), torch.device("meta"):
        x = encode(X)
    assert (x.data_ptr(), x.numpy().dtype) == (X.ctypes.data, dtype)


def test_a_tensor_passes_with_its_gradient():
    x = torch.ones(3, 2, requires_grad=True, device="cpu")
    assert Schema.infer(x).encode(x) is x


def test_an_array_keeps_every_column():
    X = [[i, None, f"name {i}"] for i in range(40)]

    recorder = pp.Classifier(Recorder(), [pp.NGrams(2)]).fit(X, [0, 1] * 20).model_

    assert (recorder.names_, recorder.categories_) == (["0", "1", "2=0", "2=1"], [[]] * 4)
    assert fit(pd.DataFrame({"id": range(40)})).model_.names_ == ["id"]


def test_unseen_categories_and_far_values_are_counted_once_each():
    classifier = fit([["oak", 1], ["elm", 2]])
    with pytest.warns(pp.Caution) as caught:
        x = encode([["ash", 1000], ["ash", 2], [None, 1]], classifier)

    unseen, far, missing = (each.message for each in caught)
    assert (str(unseen)[:23], str(far)[:22]) == ("2 cells have a category", "1 cell has a value far")
    assert missing.rows == {"0": [2]}
    assert x[:, 0].isnan().all()
    with warnings.catch_warnings(action="error"):
        classifier.schema_.encode([["ash", 1000]], warn=False)


def test_later_blocks_bring_categories_and_widen_ranges():
    frame = pd.DataFrame({"x": [1.0, 2, 9, -4], "tree": ["oak", "oak", "elm", "ash"], "late": [None, None, "u", "v"]})
    table = Table(X=frame, y=None, lines=np.arange(4), name="t.csv", target=None)

    assert infer_schema([table.take([0, 1]), table.take([2, 3])], ReadOptions()) == Schema.infer(frame)


def test_an_object_that_is_no_value_is_missing_with_a_caution():
    X = np.array([[{"a": 1}, 1.0], [2.5, 2.0]], dtype=object)
    with pytest.warns(pp.Caution, match="dict"):
        assert encode(X).nan_to_num(-9).tolist() == [[-9, 1], [2.5, 2]]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.eye(2) * 1j, "Complex data not supported"),
        (np.ones(2), "Reshape your data"),
        (np.ones((0, 2)), "0 sample"),
        (np.ones((2, 0)), r"0 feature\(s\) \(shape=\(2, 0\)\) while a minimum of 1 is required."),
        (np.array([[np.nan, 1], [2, -np.inf]]), "row 1, column '1': infinity"),
        (pd.DataFrame([[1, 2], [np.inf, 3]]), "row 1, column '0'.*infinity"),
        ([[1, 2], [3]], "differ in length"),
        ([[1.5, 1], [2.5, 1], [3.5, 1], ["tall", 1]], "row 3, column '0': 'tall' is not a number"),
    ],
)
def test_bad_rows_are_refused_in_training_and_after(X, message):
    for use in [fit, fit(np.eye(2)).predict]:
        with pytest.raises(pp.InputError, match=message):
            use(X)


def test_another_width_is_refused_in_the_words_of_scikit_learn():
    with pytest.raises(pp.InputError, match="X has 1 features, but Classifier is expecting 4 features as input"):
        fit(np.eye(4)).predict(np.ones((2, 1)))


@pytest.mark.parametrize("spelling", ["OAK", "oak.", "\uff4f\uff41\uff4b"])
def test_categories_that_are_nearly_alike_are_one(spelling):
    classifier = fit(pd.DataFrame({"tree": ["oak", "elm", "oak", spelling]}))

    assert classifier.model_.categories_ == [["elm", "oak"]]
