"""What every model in `MODELS` promises. A new model joins by being in that list."""

import copy
import json
import logging
import os
import pickle
import random
import signal
import warnings

import numpy as np
import pytest
import torch
from sklearn.base import clone

import ptpattern as pp
from ptpattern.models.model import MomentModel
from ptpattern.training.trainer import _TALKATIVE
from tests.conftest import in_other_units

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def fitted(model, X, y, **options):
    return pp.Classifier(model, device="cpu", **options).fit(X, y)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_bare_model_gives_finite_normalised_log_posteriors_in_the_rows_dtype(model, blobs, dtype, classes):
    x, y = torch.tensor(blobs[0], dtype=dtype), torch.tensor(blobs[1]) % classes
    if isinstance(model, pp.Rules):
        model.rules = [rule for rule in model.rules if rule["class"] < classes]
    scores = model.fit(x, y)(torch.cat([x, 1e6 * x]))

    assert (scores.shape, scores.dtype) == ((240, classes), dtype)
    assert scores.isfinite().all()
    torch.testing.assert_close(scores.exp().sum(1), torch.ones(240, dtype=dtype))


def test_it_beats_guessing(model, blobs):
    assert fitted(model, *blobs).score(*blobs) > 0.65


def test_integers_count_as_the_same_floats(model, blobs):
    X, y = np.round(blobs[0] * 3).astype(np.int16), blobs[1]

    np.testing.assert_array_equal(
        fitted(model, X, y).predict_proba(X), fitted(model, X * 1.0, y).predict_proba(X * 1.0)
    )


def test_categories_missing_values_and_text_labels_go_in_as_they_are(mixed_model, mixed):
    X, y = mixed
    classifier = fitted(mixed_model, X, y)
    with pytest.warns(pp.Caution, match="unseen"):
        scores = classifier.predict_log_proba(X.assign(a=np.nan, tree="fir"))

    assert set(classifier.predict(X)) <= set(classifier.classes_) == {"low", "mid", "high"}
    assert np.isfinite(scores).all()


def test_constant_and_repeated_columns_and_a_class_of_one_row_are_ordinary(model, blobs):
    X, y = np.column_stack([blobs[0], np.full(120, 0.7), blobs[0][:, 0]]), np.r_[blobs[1][:-1], 3]
    classifier = fitted(model, X, y)

    assert np.isfinite(classifier.predict_log_proba(X)).all()
    assert classifier.score(X, y) > 0.6


def test_a_class_with_no_rows_keeps_its_column(model, blobs):
    x, y = torch.tensor(blobs[0]), torch.tensor([3, 1, 2])[blobs[1]]
    scores = model.fit(x, y)(x)

    assert scores.shape == (120, 4)
    assert scores.isfinite().all()
    assert not (scores.argmax(1) == 0).any()


@pytest.mark.parametrize("name", [n for n, kind in pp.MODELS.items() if issubclass(kind, MomentModel | pp.Logistic)])
def test_weights_equal_repeated_rows(name, mixed):
    X, y = mixed
    weight = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = pp.Classifier(pp.MODELS[name]()).fit(X, y, sample_weight=weight)
    repeated = pp.Classifier(pp.MODELS[name]()).fit(X.loc[X.index.repeat(weight)], y.repeat(weight))

    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-5)


def test_a_row_of_zero_weight_is_no_row(model, blobs):
    X, y = blobs
    kept = np.arange(120) % 4 > 0
    weighted = pp.Classifier(model).fit(X, y, sample_weight=kept * 1.0)

    np.testing.assert_allclose(
        weighted.predict_proba(X), pp.Classifier(model).fit(X[kept], y[kept]).predict_proba(X), atol=1e-5
    )


@pytest.mark.parametrize("seed", [0, 7])
def test_the_same_seed_gives_the_same_model(model, blobs, seed):
    first = fitted(model, *blobs, seed=seed).predict_log_proba(blobs[0])
    torch.rand(3)

    np.testing.assert_array_equal(fitted(model, *blobs, seed=seed).predict_log_proba(blobs[0]), first)


def test_a_prediction_does_not_depend_on_the_other_rows(model, blobs):
    X, y = blobs
    classifier = fitted(model, X, y)
    together = classifier.predict_proba(np.tile(X, (40, 1)))[-120:]

    np.testing.assert_allclose(
        np.vstack([classifier.predict_proba(row[None]) for row in X[:9]]), together[:9], atol=1e-9
    )


def test_units_and_offsets_do_not_change_the_answer(model, blobs):
    X, y = blobs
    expected = fitted(model, X, y).predict_proba(X)
    model, moved = in_other_units(model, X)

    np.testing.assert_allclose(fitted(model, moved, y).predict_proba(moved), expected, atol=2e-3)


def test_saving_pickling_and_copying_keep_the_scores(mixed_model, mixed, tmp_path):
    X, y = mixed
    classifier = fitted(mixed_model, X, y, costs={"low": {"mid": 3}}, priors="uniform", reject_cost=0.4)
    expected = classifier.decide(X, probabilities=True)
    classifier.save(tmp_path / "m.safetensors")

    for other in (
        pp.load(tmp_path / "m.safetensors", "cpu"),
        pickle.loads(pickle.dumps(classifier)),
        copy.deepcopy(classifier),
    ):
        assert other.decide(X, probabilities=True).equals(expected)
        assert json.dumps(other.model.options(), default=repr) == json.dumps(classifier.model.options(), default=repr)


def global_state():
    return {
        "random": (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled(), torch.are_deterministic_algorithms_enabled()),
        "environment": dict(os.environ),
        "signals": (signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)),
        "logging": logging.getLogger("lightning.pytorch").level,
        "disabled loggers": [logging.getLogger(name).disabled for name in _TALKATIVE],
        "warnings": list(warnings.filters),
    }


def test_fit_leaves_global_state_its_inputs_and_the_terminal_alone(model, blobs, capfd, tmp_path, monkeypatch):
    import lightning  # noqa: F401 - what importing does is not fit's doing

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLURM_NTASKS", "4")
    X, y = blobs
    given, before = X.copy(), global_state()
    classifier = fitted(model, given, y, features=[])
    expected = classifier.predict_proba(X)

    assert global_state() == before
    assert not model.learnt()
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
    np.testing.assert_array_equal(given, X)
    given[:] = 0
    np.testing.assert_array_equal(classifier.predict_proba(X), expected)


def test_a_fitted_classifier_shares_no_memory_with_its_training_rows(model, blobs):
    X = blobs[0].copy()
    changed, untouched = (fitted(model, rows, blobs[1], features=[]) for rows in (X, blobs[0]))
    X[:] = 0

    np.testing.assert_array_equal(changed.predict_proba(blobs[0]), untouched.predict_proba(blobs[0]))
    assert torch.equal(changed.training_summary.typical, untouched.training_summary.typical)


def test_fit_works_in_inference_mode(model, blobs):
    with torch.inference_mode():
        inside = fitted(model, *blobs)

    np.testing.assert_array_equal(inside.predict_proba(blobs[0]), fitted(model, *blobs).predict_proba(blobs[0]))


def test_no_tensor_is_made_on_the_default_device(mixed_model, mixed, tmp_path):
    X, y = mixed
    expected = fitted(mixed_model, X, y, priors="uniform").decide(X)
    with torch.device("meta"):
        fitted(mixed_model, X, y, priors="uniform").save(tmp_path / "m")
        found = pp.load(tmp_path / "m", "cpu").decide(X)

    assert found.equals(expected)


@cuda
def test_cuda_agrees_with_the_cpu_and_its_file_loads_there(mixed_model, mixed, tmp_path):
    X, y = mixed
    on_gpu = pp.Classifier(mixed_model, device="cuda").fit(X, y)
    on_gpu.save(tmp_path / "m")

    np.testing.assert_allclose(on_gpu.predict_proba(X), fitted(mixed_model, X, y).predict_proba(X), atol=0.02)
    np.testing.assert_allclose(pp.load(tmp_path / "m", "cpu").predict_proba(X), on_gpu.predict_proba(X), atol=1e-6)


def test_gradients_for_inputs_and_parameters_are_right(model, blobs):
    x, y = torch.tensor(blobs[0]), torch.tensor(blobs[1])
    model = clone(model).set_params(**{"weights": "distance"} if isinstance(model, pp.KNN) else {}).fit(x, y).double()
    names, values = zip(("", x[::40] + 0.013), *model.named_parameters(), strict=True)

    def scores(rows, *parameters):
        return torch.func.functional_call(model, dict(zip(names[1:], parameters, strict=True)), (rows,))

    assert torch.autograd.gradcheck(
        scores, [value.detach().clone().requires_grad_() for value in values], fast_mode=True
    )


def test_its_own_grid_holds_its_own_options(model, blobs):
    selection = pp.select_order(pp.Classifier(model), *blobs, "auto", folds=2)

    assert set(selection.best_params) <= set(model.options())
    assert selection.table["risk"].min() == selection.metrics["risk"] < 0.4


@pytest.mark.parametrize(
    ("impossible", "words"),
    [
        (pp.KNN(k=0), "k=0 .* whole number from 1"),
        (pp.KNN(k=2.5), "k=2.5"),
        (pp.KNN(metric="hamming"), "euclidean, manhattan, cosine"),
        (pp.QDA(shrinkage=2), "from 0 to 1"),
        (pp.MLP(dropout=1.0), "below 1"),
        (pp.Logistic(l2=float("nan")), "l2=nan"),
        (pp.OneVsRest(pp.KNN()), "linear model"),
    ],
    ids=repr,
)
def test_an_impossible_option_is_refused_by_name(impossible, words, blobs):
    with pytest.raises(pp.InputError, match=words):
        fitted(impossible, *blobs)
