"""Small inputs that other libraries get wrong, with their textbook values in cases.json."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import PredefinedSplit

import ptpattern as pp
from ptpattern.data import OutOfFold
from ptpattern.decisions import Decision
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.schema import Labels

CASES = json.loads(Path(__file__).with_name("cases.json").read_bytes())


def classify(case, X, folder):
    y, query = case["y"], np.array(case["query"], dtype=X.dtype)
    if case.get("through_csv"):
        pd.DataFrame({"x": X[:, 0], "label": y}).to_csv(folder / "table.csv", index=False)
        X, y = pp.read_table(folder / "table.csv")
    classifier = pp.Classifier(getattr(pp, case["model"])(**case["options"]), features=[], priors=case.get("priors"))
    classifier.fit(X, y)
    assert all(parameter.isfinite().all() for parameter in classifier.module_.parameters())
    return {"proba": classifier.predict_proba(query), "predict": classifier.predict(query)}


def metric(case, X, folder):
    y, column = torch.tensor(case["y"]), torch.tensor(X[:, 0])
    odds = torch.stack([0 * column, column], 1) if "auroc" in case["expect"] else 9.0 * torch.eye(4)[column.long()]
    labels, log_proba = Labels(np.arange(odds.shape[1])), odds.log_softmax(1)
    held_out = OutOfFold.of(log_proba, pp.Rows(odds, y))
    return Evaluation("test", labels, held_out, Decision().fit(labels.names), log_proba).metrics


def validate(case, X, folder):
    folds = PredefinedSplit(case["options"]["fold_of_row"])
    textbook = pp.KNN(k=case["options"]["k"], smoothing=0)
    result = pp.cross_validate(pp.Classifier(textbook, features=[]), X, case["y"], folds=folds)
    return {"proba": np.exp(result.log_proba), "predict": result.predictions}


def mixture(case, X, folder):
    model = pp.GaussianMixture(**case["options"]).fit(X)
    return {"means": model.means_.flatten().sort().values, "variances": model.covariances_.flatten()}


def kmeans(case, X, folder):
    model = pp.KMeans(**case["options"]).fit(X)
    return {"centers": model.centers_[:, 0].sort().values, "distortion": model.distortion_}


def standardize(case, X, folder):
    return {"transform": pp.Standardize().fit(X).transform(case["query"])}


WAYS = {
    "metric": metric,
    "cross_validate": validate,
    "GaussianMixture": mixture,
    "KMeans": kmeans,
    "Standardize": standardize,
}


@pytest.mark.filterwarnings("ignore::ptpattern.errors.Caution")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_the_case_has_its_textbook_value(case, tmp_path):
    expected = dict(case["expect"])
    X = np.array(case["X"], dtype=case.get("dtype", object if isinstance(case["X"][0][0], str) else float))
    answer = WAYS.get(case["model"], classify)
    if "error" in expected:
        with pytest.raises(pp.InputError, match=expected["error"]):
            answer(case, X, tmp_path)
        return
    with pytest.warns(pp.Caution) if expected.pop("warns", "warning" in case["fact"]) else contextlib.nullcontext():
        found = answer(case, X, tmp_path)

    for name, value in expected.items():
        if name == "predict":
            assert found[name].tolist() == value
        else:
            assert np.asarray(found[name]) == pytest.approx(
                np.array(value), rel=case["tolerance"], abs=case["tolerance"]
            )
