import gc
import signal
import sys
import weakref

import numpy as np
import pytest
import torch
from sklearn.datasets import make_moons

import ptpattern as pp
from ptpattern.models.layers import StackedLayers
from ptpattern.runtime import devices
from ptpattern.training import trainer
from ptpattern.training.rounds import Rounds


@pytest.fixture(scope="module")
def moons():
    return make_moons(600, noise=0.15, random_state=0)


@pytest.fixture
def rounds(monkeypatch):
    """Count the rounds that are trained, and send this process the signal of each round in `signals`."""
    finish = Rounds.on_train_epoch_end

    def counted(*arguments):
        finish(*arguments)
        counted.count += 1
        if counted.count in counted.signals:
            signal.raise_signal(counted.signals[counted.count])

    counted.count, counted.signals = 0, {}
    monkeypatch.setattr(Rounds, "on_train_epoch_end", counted)
    return counted


@pytest.mark.parametrize("precision", ["32", "bf16"])
def test_a_network_learns_a_curved_boundary(precision, moons):
    classifier = pp.Classifier(pp.MLP(width=32), trainer={"precision": precision}).fit(*moons)

    assert classifier.score(*make_moons(1000, noise=0.15, random_state=1)) > 0.97


def test_early_stopping_keeps_a_network_from_learning_noise():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(800, 20)), generator.integers(0, 2, 800)
    stopped, spent = (
        pp.Classifier(pp.MLP(width=64, early_stopping=stop)).fit(X[:400], y[:400]) for stop in (True, False)
    )

    def log_loss(classifier):
        return -classifier.predict_log_proba(X[400:])[np.arange(400), y[400:]].mean()

    assert log_loss(stopped) < 0.72 < 1 < log_loss(spent)
    assert len(stopped.model_.history_) < len(spent.model_.history_)


def test_of_several_restarts_the_best_on_held_out_rows_is_kept(moons):
    def accuracy(restarts, seed):  # so few units that many starts get stuck
        model = pp.MLP(width=3, depth=2, members=1, restarts=restarts, dropout=0, epochs=15, learning_rate=0.1)
        return pp.Classifier(model, seed=seed).fit(*moons).score(*moons)

    assert np.mean([accuracy(12, seed) - accuracy(1, seed) for seed in range(4)]) > 0.03


def test_a_diverged_loss_is_an_error(moons):
    with pytest.raises(pp.InputError, match=r"diverged.*learning_rate"):
        pp.Classifier(pp.MLP(width=16, learning_rate=1e6)).fit(*moons)


def test_sparsity_mutes_the_columns_that_do_not_matter():
    X = np.random.default_rng(0).normal(size=(1200, 30))
    y = X[:, 0] * X[:, 1] > 0
    classifier = pp.Classifier(pp.MLP(width=32, bins=0, members=2)).fit(X[:800], y[:800])
    gain = classifier.model_.network_.gain_.detach().abs().mean(0)[0]

    assert gain[:2].min() > 5 * gain[2:].mean()
    assert classifier.score(X[800:], y[800:]) > 0.93


@pytest.mark.parametrize(("many_valued", "two_valued", "bins"), [(6, 200, 8), (128, 0, 4), (200, 0, 0), (0, 6, 0)])
def test_the_default_bins_are_shared_among_the_many_valued_columns_alone(many_valued, two_valued, bins):
    random = np.random.default_rng(0)
    X = np.hstack([random.normal(size=(60, many_valued)), random.integers(2, size=(60, two_valued))])
    classifier = pp.Classifier(pp.MLP(width=4, epochs=1)).fit(X, np.arange(60) % 2)

    assert classifier.model_.embedding_.bins == bins


@pytest.mark.parametrize(
    "model", [pp.LeastSquares(), pp.Fisher(), pp.Perceptron(), pp.Logistic(), pp.MLP(epochs=1)], ids=repr
)
def test_discriminative_models_go_through_the_one_lightning_module(model, blobs, rounds):
    pp.Classifier(model).fit(*blobs)

    assert rounds.count


@pytest.mark.parametrize("model", [pp.MLP(width=8, epochs=3), pp.MLP(width=8, epochs=3, waves=2)], ids=repr)
def test_the_short_way_to_adamws_kernel_gives_torchs_own_weights(model, blobs, monkeypatch):
    quick = pp.Classifier(model).fit(*blobs)
    monkeypatch.setattr("ptpattern.training.adamw.AdamW.quick_step", torch.optim.AdamW.step)
    usual = pp.Classifier(model).fit(*blobs)

    assert all(map(torch.equal, quick.model_.parameters(), usual.model_.parameters()))


def test_fits_share_one_trainer_which_keeps_none_of_their_rows(blobs, monkeypatch):
    made, make = [], trainer.Trainer
    monkeypatch.setattr(trainer, "_IDLE", {})
    monkeypatch.setattr(trainer, "Trainer", lambda **options: made.append(options) or make(**options))
    first = pp.MLP(width=8, epochs=3).fit(*blobs)
    pp.cross_validate(pp.Logistic(), *blobs)
    again = pp.MLP(width=8, epochs=3).fit(*blobs)
    x = blobs[0].copy()
    rows = weakref.ref(x)
    pp.Classifier(pp.Fisher()).fit(x, blobs[1])
    del x
    gc.collect()

    assert len(made) == 1
    assert all(map(torch.equal, first.parameters(), again.parameters()))
    assert rows() is None


@pytest.mark.parametrize("model", [pp.Logistic(), pp.MODELS["gmm"]()], ids=repr)
def test_the_float32_passes_of_a_gpu_lose_nothing_to_an_offset(model, blobs, monkeypatch):
    X, y = blobs[0] + 1e7, blobs[1]
    precise = pp.Classifier(model, []).fit(X, y).predict_proba(X)
    monkeypatch.setattr(devices, "_QUICK_AT_FLOAT64", set())

    assert 0 < np.abs(pp.Classifier(model, []).fit(X, y).predict_proba(X) - precise).max() < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(("number", "stop"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
@pytest.mark.parametrize(
    "options",
    [
        {"model": pp.MLP(width=16, early_stopping=False)},
        {"model": pp.MLP(width=16)},
        {"model": pp.Perceptron(epochs=400)},
        {"model": pp.LDA(), "finetuning": {"steps": 60}},
    ],
    ids=["mlp", "stopping mlp", "perceptron", "finetuning"],
)
def test_interrupted_training_resumes_to_the_same_model(options, number, stop, moons, rounds, tmp_path):
    if number == signal.SIGTERM and sys.platform == "win32":
        pytest.skip("Windows ends a process without this signal, and Lightning does not listen for it there")
    expected = pp.Classifier(**options).fit(*moons).predict_log_proba(moons[0])
    whole, classifier = rounds.count, pp.Classifier(**options, trainer={"checkpoints": tmp_path})
    rounds.count, rounds.signals = 0, {6: number}
    with pytest.raises(stop) as raised:
        classifier.fit(*moons)
    rounds.count, rounds.signals = 0, {}

    assert stop is KeyboardInterrupt or raised.value.code == 143
    np.testing.assert_array_equal(classifier.fit(*moons).predict_log_proba(moons[0]), expected)
    assert rounds.count <= whole - 4


@pytest.mark.parametrize("change", ["labels", "one cell", "option", "step", "seed"])
def test_a_checkpoint_of_other_rows_or_options_is_not_resumed(change, moons, tmp_path):
    X, y = moons[0].copy(), 1 - moons[1] if change == "labels" else moons[1]
    X[5, 0] += 1e-9 * (change == "one cell")
    trainer = {"checkpoints": tmp_path, "checkpoint_seconds": 0}
    pp.Classifier(pp.MLP(width=8, epochs=3), trainer=trainer).fit(*moons)
    model = pp.MLP(width=8, epochs=3, weight_decay=0.1001 if change == "option" else 0.1)
    options = {"features": [pp.Center()] if change == "step" else None, "seed": int(change == "seed")}
    again, fresh = (pp.Classifier(model, trainer=given, **options).fit(X, y) for given in (trainer, None))

    assert len(list(tmp_path.iterdir())) == 2
    assert all(map(torch.equal, again.module_.parameters(), fresh.module_.parameters()))


@pytest.mark.parametrize(("gain", "words"), [(1 + 1e-6, "resumed"), (9, "afresh")], ids=["rounding", "other code"])
def test_a_checkpoint_outlasts_other_rounding_but_not_other_code(gain, words, moons, tmp_path, monkeypatch):
    classifier = pp.Classifier(pp.MLP(width=8, epochs=3), trainer={"checkpoints": tmp_path, "checkpoint_seconds": 0})
    classifier.fit(*moons)
    forward = StackedLayers.forward
    monkeypatch.setattr(StackedLayers, "forward", lambda *arguments: gain * forward(*arguments))

    with pytest.warns(pp.Note, match=words):
        classifier.fit(*moons)


def test_the_trainings_of_one_fit_have_a_checkpoint_each(blobs, tmp_path):
    trainer = {"checkpoints": tmp_path, "checkpoint_seconds": 0}
    first, again = (pp.Classifier(pp.OneVsRest(), trainer=trainer).fit(*blobs) for _ in range(2))

    assert len(list(tmp_path.iterdir())) == 3
    np.testing.assert_array_equal(first.predict_proba(blobs[0]), again.predict_proba(blobs[0]))


def test_a_fold_that_resumes_says_so(blobs, tmp_path):
    classifier = pp.Classifier(pp.Logistic(), trainer={"checkpoints": tmp_path, "checkpoint_seconds": 0})
    pp.cross_validate(classifier, *blobs, 2)

    with pytest.warns(pp.Note, match="resumed"):
        pp.cross_validate(classifier, *blobs, 2)


def test_a_resume_that_finds_nothing_says_so(run, tmp_path):
    assert "started afresh" in run("train", "model=logistic", "data=iris", f"resume={tmp_path}", "report=false").err
