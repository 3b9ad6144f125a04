import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import ptpattern as pp
from ptpattern.schema import Schema
from tests.io.recorder import encode, fit

SLIPS = [str, str.lower, str.upper, "{}.".format, lambda word: f"{word.lower()}."]


@pytest.mark.parametrize("words", [["White", "Brown", "azure"], ["Yes", "No"], ["New York", "McAllen", "LA"]])
@pytest.mark.parametrize("model", [pp.Logistic(), pp.Forest(trees=5)], ids=repr)
def test_spellings_of_a_word_give_the_model_of_the_clean_table(words, model, blobs, tmp_path):
    generator = np.random.default_rng(0)
    y = blobs[1]
    clean = pd.DataFrame(
        {"x": blobs[0][:, 0], "word": np.array(words)[(y + generator.integers(0, 2, 120)) % len(words)]}
    )
    untidy = clean.assign(word=[generator.choice(SLIPS)(word) for word in clean["word"]])

    pp.Classifier(model).fit(untidy, y).save(tmp_path / "model")
    expected = pp.Classifier(model).fit(clean, y)

    for fitted, X in (pp.load(tmp_path / "model"), untidy), (expected, untidy), (pp.load(tmp_path / "model"), clean):
        np.testing.assert_array_equal(fitted.predict_proba(X), expected.predict_proba(clean))


@pytest.mark.parametrize("codes", [["a", "A", "b"], ["mW", "MW", "kW"], ["AaBb", "aaBB", "AABB"], ["x1a", "X1A"]])
@pytest.mark.filterwarnings("ignore::ptpattern.Caution")
def test_codes_whose_case_has_a_meaning_stay_apart(codes):
    frame = pd.DataFrame({"code": codes * 20 + [f"{codes[0]}."]})

    encoded = encode(frame)[:, 0]

    assert len(encoded[: len(codes)].unique()) == len(codes) and encoded[-1] == encoded[0]


def test_a_rare_slip_in_a_code_is_that_code():
    frame = pd.DataFrame({"sex": ["M", "F"] * 30 + ["m"]})

    assert fit(frame).model_.categories_ == [["F", "M"]]


def test_a_saved_schema_without_a_way_of_matching_goes_on_matching_exactly():
    saved = {"columns": [{"name": "shell", "role": "symbol", "symbols": ["White"]}], "named": True, "order": []}

    assert Schema.from_json(saved).encode(pd.DataFrame({"shell": ["white"]}), warn=False).isnan().all()


def test_one_row_may_be_a_dict(mixed):
    X, y = mixed
    fitted = pp.Classifier().fit(X, y)

    np.testing.assert_array_equal(fitted.predict_proba(X.iloc[3].to_dict()), fitted.predict_proba(X[3:4]))


@pytest.mark.parametrize("step", [TfidfVectorizer(), OneHotEncoder()], ids=["tf-idf", "one-hot"])
def test_a_sparse_matrix_is_its_dense_one(step):
    texts = np.array(["card lost", "loan rate", "card stolen", "low rate"] * 10)
    X = texts if isinstance(step, TfidfVectorizer) else texts[:, None]
    y = [0, 1] * 20

    fitted = make_pipeline(step, pp.Classifier(pp.Logistic())).fit(X, y)
    dense = step.transform(X).toarray()

    np.testing.assert_array_equal(
        fitted.predict_proba(X), pp.Classifier(pp.Logistic()).fit(dense, y).predict_proba(dense)
    )
    assert pp.cross_validate(pp.Logistic(), step.transform(X), y, 2).metrics["accuracy"] == 1


def test_a_sparse_matrix_that_is_too_large_is_refused_before_it_is_made_dense():
    with pytest.raises(pp.InputError, match="made dense"):
        pp.Classifier().fit(sparse.csr_array((10**7, 10**5)), [0, 1])
