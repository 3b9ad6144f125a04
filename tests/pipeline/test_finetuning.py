from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.base import clone

import ptpattern as pp
from ptpattern.training.inner_split import InnerSplit


@pytest.fixture(scope="module")
def skewed():
    """Classes that are far from Gaussian, beside columns of noise."""
    generator = np.random.default_rng(0)
    x = np.column_stack([generator.exponential(size=(4000, 2)) ** 2, generator.normal(size=(4000, 6))])
    y = (x[:, 0] > x[:, 1] / 2 + 0.2).astype(int)
    return x[:2000], y[:2000], x[2000:], y[2000:]


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [pp.LDA(), pp.QDA(), pp.NaiveBayes(), pp.MixtureClassifier(), pp.Prototypes(), pp.KNN(k=3)], ids=repr
)
def test_it_mends_a_model_whose_assumptions_fail_and_the_result_is_saved(model, skewed, tmp_path):
    X, y, new, truth = skewed
    classifier = pp.Classifier(model).fit(X, y)
    before = classifier.score(new, truth)
    classifier.finetune(X, y, steps=150, learning_rate=0.03).save(tmp_path / "m")

    assert classifier.score(new, truth) > before + 0.02
    np.testing.assert_array_equal(pp.load(tmp_path / "m").predict_proba(new), classifier.predict_proba(new))


def test_covariances_stay_valid_and_features_move(skewed):
    X, y = skewed[:2]
    classifier = pp.Classifier(pp.QDA(), [pp.Standardize(), pp.Linear()]).fit(X, y)
    before = [p.detach().clone() for p in classifier.features_[-1].parameters()]
    classifier.finetune(X, y, steps=100)

    assert torch.linalg.eigvalsh(classifier.model_.covariances_).min() > 0
    assert not all(map(torch.equal, before, classifier.features_[-1].parameters()))


def test_a_model_that_is_right_already_stays_as_it_is():
    """A rehearsal can pass by luck, so this is a rate."""
    y = np.arange(6000) % 3
    X = (np.random.default_rng(0).normal(size=(6000, 4)) + 2.2 * np.eye(4)[y]) @ (np.eye(4) + 0.3)
    before = pp.Classifier(pp.LDA()).fit(X, y).predict_proba(X)

    tuned = (pp.Classifier(pp.LDA(), seed=seed).finetune(X, y, steps=60, learning_rate=0.5) for seed in range(8))
    changes = [np.abs(classifier.predict_proba(X) - before).mean() for classifier in tuned]

    assert changes.count(0) >= 7 and max(changes) < 0.02


def test_the_expected_cost_can_be_the_loss_and_cross_validation_tunes_each_fold(skewed):
    X, y = skewed[:2]
    plain = pp.Classifier(pp.QDA(), costs={1: {0: 4}})
    tuned = clone(plain).finetune(X, y, loss="cost", steps=100)

    assert pp.cross_validate(tuned, X, y, 2).metrics["risk"] < 0.8 * pp.cross_validate(plain, X, y, 2).metrics["risk"]


@pytest.mark.parametrize("model", [pp.QDA(), pp.MixtureClassifier(4), pp.KNN(k=3)], ids=repr)
@pytest.mark.slow
def test_it_cuts_a_quarter_of_the_errors_on_letter(model, public):
    (X, y), (new, truth) = public("letter_train"), public("letter_test")
    classifier = pp.Classifier(model).fit(X, y)
    before = (classifier.predict(new) != truth).sum()

    assert (classifier.finetune(X, y).predict(new) != truth).sum() <= 0.75 * before


@pytest.mark.parametrize("seed", [10, 15, 22])  # whose rehearsals pass by luck
def test_wild_steps_on_a_singular_covariance_do_not_spoil_the_model(seed):
    generator = np.random.default_rng(seed)
    y = np.arange(2240) % 3
    island = np.where(y == 0, generator.integers(3, size=len(y)), y)  # two classes keep to one island each
    X = np.column_stack([generator.normal(size=(len(y), 3)) + 2.5 * np.eye(3)[y], np.eye(3)[island]])
    classifier = pp.Classifier(pp.QDA()).fit(X[:240], y[:240])
    before = classifier.score(X[240:], y[240:])

    assert classifier.finetune(X[:240], y[:240]).score(X[240:], y[240:]) > before - 0.02


@pytest.mark.parametrize("model", [pp.LDA(), pp.QDA(fallback=0), pp.NaiveBayes(fallback=0)], ids=repr)
def test_it_helps_although_a_covariance_is_singular(model, skewed):
    X, y, new, truth = skewed

    def with_dependent_columns(x, labels):
        switch = x[:, 2] > 0
        return np.column_stack([x, switch, ~switch, x[:, 0] + x[:, 3], (x[:, 4] > 2) & (labels == 1)])

    X, new = with_dependent_columns(X, y), with_dependent_columns(new, truth)
    classifier = pp.Classifier(model).fit(X, y)
    before = classifier.score(new, truth)

    assert classifier.finetune(X, y, steps=150, learning_rate=0.03).score(new, truth) > before + 0.02


def test_the_rehearsal_reads_a_stream_a_part_at_a_time(blobs):
    encoded = pp.Classifier().encode(*blobs)
    rows, reads = encoded.parts[0], []

    class Parts(Sequence):
        def __len__(self):
            return 3

        def __getitem__(self, number):
            reads.append(range(3)[number])
            return rows[number::3]

    kept = InnerSplit(replace(encoded.dataset(pp.Classifier().run()), parts=Parts()), 0).kept()

    assert reads == []
    assert (len(kept), kept.resident) == (108, False)
