"""What every step in `FEATURES` promises."""

import numpy as np
import pytest
import torch

import ptpattern as pp

OPTIONS = {"fuzzy": {"memberships": {"oak": [1, 0], "elm": [0.5, 0.5], "ash": [0, 1]}}, "radial_basis": {"centers": 12}}


@pytest.fixture(params=pp.FEATURES)
def step(request):
    return pp.FEATURES[request.param](**OPTIONS.get(request.param, {}))


def test_it_takes_categories_and_missing_values_is_saved_and_makes_nothing_on_the_default_device(step, mixed, tmp_path):
    X, y = mixed
    with torch.device("meta"):
        classifier = pp.Classifier(pp.LDA(), [step], device="cpu").fit(X, y)
        classifier.save(tmp_path / "m")

    assert classifier.score(X, y) > 50 / 120  # the share of the commonest class
    np.testing.assert_array_equal(pp.load(tmp_path / "m", "cpu").predict_proba(X), classifier.predict_proba(X))


def test_it_names_its_outputs_keeps_the_dtype_and_passes_gradients(step, mixed):
    X, y = mixed
    X = X.dropna() if step.takes == "symbols" else X.drop(columns="tree").dropna()
    classifier = pp.Classifier(pp.NaiveBayes(), [step]).fit(X, y[X.index])
    step, x = classifier.features_[-1], classifier.schema_.encode(X)
    numbers, symbols = x[:3].tensor_split([4], 1)

    assert step(x).shape == (len(x), len(set(step.columns_.names)))
    torch.testing.assert_close(step(x.float()), step(x).float(), atol=1e-4, rtol=1e-4)
    assert torch.autograd.gradcheck(lambda x: step(torch.cat([x, symbols], 1)), numbers.clone().requires_grad_())


def test_limited_to_some_columns_it_leaves_the_others_alone(step, mixed):
    X, y = mixed
    step.columns = ["tree"] if step.takes == "symbols" else ["C", "a"]
    classifier = pp.Classifier(pp.NaiveBayes(), [step]).fit(X, y)
    names, x = classifier.features_[-1].columns_.names, classifier.module_[:-1](classifier.schema_.encode(X)).detach()

    np.testing.assert_array_equal(x[:, names.index("d")], X["d"])


def test_it_is_fitted_inside_each_fold(step, mixed):
    X, y = mixed
    train, test = np.arange(0, 120, 2), np.arange(1, 120, 2)
    classifier = pp.Classifier(pp.KNN(weights="distance"), [step])
    found = pp.cross_validate(classifier, X, y, folds=[(train, test)]).log_proba

    np.testing.assert_allclose(
        found, classifier.fit(X.iloc[train], y[train]).predict_log_proba(X.iloc[test]), atol=1e-9
    )
