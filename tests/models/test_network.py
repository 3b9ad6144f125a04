import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from lightning.pytorch import callbacks
from lightning.pytorch.callbacks import Callback, EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from sklearn.base import clone
from sklearn.datasets import make_circles
from torch import nn
from torchmetrics.classification import MulticlassAccuracy

import ptpattern as pp
from tests.conftest import ROOT


class Net(nn.Module):
    def __init__(self, features, classes, width=16):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(features, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.1))
        self.last = nn.Linear(width, classes)

    def forward(self, x):
        return self.last(self.layers(x))


class WithLambda(Net):
    def __init__(self, features, classes):
        super().__init__(features, classes)
        self.bend = lambda x: x.tanh()

    def forward(self, x):
        return super().forward(self.bend(x))


def convolution(shape, classes):
    return nn.Sequential(nn.Conv2d(shape[0], 4, 2), nn.ReLU(), nn.Flatten(), nn.Linear(4, classes))


def backbone(features):
    return nn.Sequential(nn.Linear(features, 32), nn.Tanh(), nn.Linear(32, 2))


class Counter(Callback):
    def __init__(self):
        self.batches, self.epochs = 0, []

    def on_train_batch_end(self, *arguments):
        self.batches += 1

    def on_validation_end(self, trainer, module):
        self.epochs.append({name: float(value) for name, value in trainer.callback_metrics.items()})


def network(**options):
    return pp.Network(**{"module": Net, "epochs": 8, "batch_size": 16, "learning_rate": 0.02} | options)


def test_it_learns_a_table_by_its_seed_alone_and_leaves_torchs_generator(mixed):
    X, y = mixed
    before = torch.get_rng_state()

    first, again, other = (pp.Classifier(network(), seed=seed).fit(X, y) for seed in (0, 0, 1))

    assert first.score(X, y) > 0.85
    np.testing.assert_array_equal(first.predict_proba(X), again.predict_proba(X))
    assert (first.predict_proba(X) != other.predict_proba(X)).any()
    assert torch.equal(torch.get_rng_state(), before)


def test_its_own_arguments_are_an_order(blobs):
    selection = pp.select_order(network(), *blobs, {"arguments__width": [1, 12]}, folds=2)

    assert selection.best_params == {"arguments__width": 12}
    assert selection.best.model_.module_.last.in_features == 12


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": partial(torch.optim.SGD, lr=0.1), "loss": nn.CrossEntropyLoss(label_smoothing=0.1)},
        {"module": WithLambda, "loss": lambda logits, y: nn.functional.cross_entropy(logits, y)},
        {"module": lambda features, classes: nn.Linear(features, classes)},
        {"module": nn.Linear(4, 3)},
        {"module": convolution, "shape": (1, 2, 2)},
        {"module": backbone, "head": pp.QDA()},
    ],
    ids=["class", "class with a lambda", "lambda", "instance", "convolution", "head"],
)
def test_it_is_saved(options, blobs, tmp_path):
    fitted = pp.Classifier(network(epochs=2, **options)).fit(*blobs)
    fitted.save(tmp_path / "first")
    pp.load(tmp_path / "first").save(tmp_path / "second")

    np.testing.assert_array_equal(pp.load(tmp_path / "second").predict_proba(blobs[0]), fitted.predict_proba(blobs[0]))


def test_a_loaded_one_is_refitted_with_its_classes_but_never_with_a_function(blobs, tmp_path):
    own = network(optimizer=partial(torch.optim.SGD, lr=0.1))
    (fitted := pp.Classifier(own).fit(*blobs)).save(tmp_path / "own")
    pp.Classifier(network(module=convolution, shape=(1, 2, 2))).fit(*blobs).save(tmp_path / "function")

    again = clone(pp.load(tmp_path / "own")).fit(*blobs)

    np.testing.assert_array_equal(again.predict_proba(blobs[0]), fitted.predict_proba(blobs[0]))
    with pytest.raises(pp.InputError, match="holds no code"):
        clone(pp.load(tmp_path / "function")).fit(*blobs)


def test_rows_may_be_images_also_in_a_comparison_and_a_graph(blobs, tmp_path):
    images, y = blobs[0].reshape(-1, 1, 2, 2), blobs[1]
    fitted = pp.Classifier(network(module=convolution)).fit(images, y)
    pp.export_onnx(fitted, tmp_path / "model.onnx")

    probabilities = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": blobs[0]})[0]

    np.testing.assert_allclose(probabilities, fitted.predict_proba(images), atol=1e-5)
    assert pp.compare(images, y, 2, models=["lda", fitted.model], finetune=False).best.score(images, y) > 0.8
    assert clone(fitted.model).fit(images, y)(torch.tensor(images)).shape == (120, 3)
    with pytest.raises(pp.InputError, match=r"training had \(1, 2, 2\)"):
        fitted.predict(images.reshape(-1, 2, 2, 1))


@pytest.mark.slow
@pytest.mark.parametrize(
    "head", [pp.QDA(), pp.LDA(), pp.MixtureClassifier(), pp.SoftKNN(width=16, steps=80), pp.KNN(9)], ids=repr
)
def test_a_backbone_is_trained_through_its_head(head):
    X, y = make_circles(900, noise=0.08, factor=0.5, random_state=0)
    X = np.column_stack([X, np.random.default_rng(0).normal(size=(900, 4))])

    fitted = pp.Classifier(pp.Network(backbone, head=head, epochs=40, learning_rate=0.03)).fit(X[:600], y[:600])

    assert fitted.score(X[600:], y[600:]) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_head_that_stores_rows_ends_with_the_final_vectors_of_all(blobs, seed):
    x, y = torch.tensor(blobs[0]).float(), torch.tensor(blobs[1])
    heads = pp.KNN(9), pp.SoftKNN(width=4, steps=8)

    hard, soft = (
        pp.Classifier(network(module=backbone, head=head, epochs=2), features=[], seed=seed) for head in heads
    )
    hard, soft = hard.fit(x, y).model_, soft.fit(x, y).model_

    torch.testing.assert_close(hard.head_.rows_, hard.module_(x))
    assert len(soft.head_.points_) == len(x)
    assert torch.equal(soft.module_(x), hard.module_(x))  # the soft head's own network had no say


def test_the_users_optimizer_scheduler_and_loss_do_what_they_do_by_hand(blobs):
    x, y = torch.tensor(blobs[0]).float(), torch.tensor(blobs[1])
    start, loss = nn.Linear(4, 3), nn.MultiMarginLoss()
    optimizer, scheduler = partial(torch.optim.SGD, lr=0.1), partial(torch.optim.lr_scheduler.StepLR, step_size=2)
    options = {"epochs": 5, "batch_size": 120, "early_stopping": False}

    fitted = pp.Network(start, optimizer=optimizer, scheduler=scheduler, loss=loss, **options).fit(x, y)

    schedule = scheduler(by_hand := optimizer(start.parameters()))
    for _ in range(5):
        by_hand.zero_grad()
        loss(start(x), y).backward()
        by_hand.step(), schedule.step()
    torch.testing.assert_close(fitted.module_.weight, start.weight)


def test_callbacks_see_each_batch_and_epoch_with_the_users_metrics(blobs, tmp_path):
    counter, saver = Counter(), ModelCheckpoint(tmp_path / "saved", monitor="val_loss")
    tools = {"callbacks": [counter, saver, LearningRateMonitor()], "logger": CSVLogger(tmp_path, "", "")}
    metrics = {"right": MulticlassAccuracy(3, average="micro")}

    fitted = pp.Classifier(network(), trainer=tools | {"metrics": metrics}).fit(*blobs)

    losses = [epoch["validation_loss"] for epoch in fitted.model_.history_]
    assert (counter.batches, len(counter.epochs)) == (8 * 7, 8)
    assert [epoch["val_right"] for epoch in counter.epochs] == pytest.approx(
        [e["val_accuracy"] for e in counter.epochs]
    )
    assert float(saver.best_model_score) == pytest.approx(min(losses)) and Path(saver.best_model_path).exists()
    assert pd.read_csv(tmp_path / "metrics.csv")["val_loss"].dropna().tolist() == pytest.approx(losses)
    np.testing.assert_array_equal(fitted.predict(blobs[0]), pp.Classifier(network()).fit(*blobs).predict(blobs[0]))


@pytest.mark.parametrize("model", [network(epochs=30), pp.MLP(width=8, members=1)], ids=["network", "mlp"])
def test_early_stopping_starts_afresh_in_each_fold_and_each_fold_has_its_log(model, blobs, tmp_path):
    stopping = EarlyStopping("val_loss", min_delta=100, patience=2)
    template = pp.Classifier(model, trainer={"callbacks": [stopping], "logger": "csv", "log_dir": tmp_path})

    pp.select_order(template, *blobs, {}, folds=2).best.fit(*blobs)

    epochs = {log.parent.name: len(pd.read_csv(log)) for log in tmp_path.glob("*/metrics.csv")}
    assert epochs == {"fold_1": 3, "fold_2": 3, "final": 3, "final_2": 3}


def test_tools_that_a_model_has_no_use_for_are_cautioned(blobs):
    with pytest.warns(pp.Caution, match="callbacks has no effect"):
        pp.Classifier(pp.LDA(), trainer={"callbacks": [Counter()]}).fit(*blobs)


def test_an_interrupted_training_resumes_to_the_same_network(blobs, tmp_path):
    class Stop(Callback):
        def on_train_epoch_start(self, trainer, module):
            if trainer.current_epoch == 4:
                raise KeyboardInterrupt

    model, counter = network(scheduler=partial(torch.optim.lr_scheduler.StepLR, step_size=3)), Counter()
    with pytest.raises(KeyboardInterrupt):
        pp.Classifier(model, trainer={"checkpoints": tmp_path, "callbacks": [Stop()]}).fit(*blobs)

    resumed = pp.Classifier(model, trainer={"checkpoints": tmp_path, "callbacks": [counter]}).fit(*blobs)

    np.testing.assert_array_equal(
        resumed.predict_proba(blobs[0]), pp.Classifier(model).fit(*blobs).predict_proba(blobs[0])
    )
    assert len(counter.epochs) <= 5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"arguments": {"widht": 3}}, "Did you mean 'width'"),
        ({"module": backbone}, r"gives \(2, 2\).*a logit for each class"),
        ({"module": convolution}, "cannot take rows of the shape"),
        ({"shape": (1, 3, 3)}, "does not hold"),
        ({"module": backbone, "head": pp.Rules()}, "passes no gradient"),
        ({"module": "Net"}, "Give a class"),
    ],
)
def test_mistakes_are_refused(options, words, blobs):
    with pytest.raises(pp.InputError, match=words):
        pp.Classifier(network(**options)).fit(*blobs)


OWN = """
from torch import nn

class Small(nn.Module):
    def __init__(self, features, classes, width=8):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Linear(width, classes))
        self.unused = nn.Linear(1, 1)

    def forward(self, x):
        return self.layers(x)
"""
TRAIN = "train model=network model.module._target_=my_small.Small data=wine model.epochs=6 model.learning_rate=0.05"


@pytest.fixture
def own_file(run, tmp_path, monkeypatch):
    (tmp_path / "my_small.py").write_text(OWN)
    monkeypatch.setattr(sys, "path", sys.path[:])


def in_a_new_process(*arguments):
    paths = {"PYTHONPATH": str(ROOT), "PYTHONSAFEPATH": "1"}
    command = [sys.executable, "-m", "ptpattern", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | paths, timeout=200)


@pytest.mark.slow
def test_the_command_takes_a_class_and_tools_and_its_file_needs_that_class(run, own_file, tmp_path):
    tools = (
        "trainer=tensorboard model.optimizer._target_=torch.optim.Adam model.loss._target_=torch.nn.CrossEntropyLoss"
    )
    tools += " trainer.metrics.f1={_target_:torchmetrics.F1Score,task:multiclass,num_classes:3} model.module.width=5"
    stopping = "trainer.callbacks=[{_target_:lightning.pytorch.callbacks.EarlyStopping,monitor:val_f1,mode:max}]"

    outcome = run(*TRAIN.split(), *tools.split(), stopping, "validation.folds=2", "output_dir=out")

    assert outcome.status == 0, outcome.err
    assert outcome.result()["params"]["arguments"] == {"width": 5}
    assert {file.parent.name for file in tmp_path.glob("out/logs/*/events.*")} == {"fold_1", "fold_2", "final"}
    predict = "predict", "model_path=out", "data.path=out/sample.csv"
    without, given = in_a_new_process(*predict), in_a_new_process(*predict, "imports=[my_small]")
    assert without.returncode == 2 and "imports=[my_small]" in without.stderr
    assert given.stdout == run(*predict).out


def test_a_sweep_returns_each_jobs_score_to_hydra(run, own_file, monkeypatch):
    from hydra.core import utils

    scores, setter = [], utils.JobReturn.return_value.fset
    watched = utils.JobReturn.return_value.setter(lambda job, value: scores.append(value) or setter(job, value))
    monkeypatch.setattr(utils.JobReturn, "return_value", watched)

    run(
        *TRAIN.split(),
        "-m",
        "model.arguments.width=1,9,-1",
        "validation=holdout",
        "validation.metric=auroc",
        "output_dir=out",
        "report=false",
    )

    table = pd.read_csv("out/leaderboard.csv").sort_values("job")
    assert scores == pytest.approx([*table["auroc"][:2], -np.inf])


@pytest.mark.slow
def test_two_processes_train_the_network_of_one(run, own_file):
    options = *TRAIN.split(), "validation=none", "report=false"
    run(*options, "output_dir=one")

    two = in_a_new_process(*options, "trainer=ddp", "output_dir=two")

    assert two.returncode == 0, two.stderr
    X = pd.read_csv("one/sample.csv")
    np.testing.assert_allclose(pp.load("two").predict_proba(X), pp.load("one").predict_proba(X), atol=1e-3)


class Random(nn.Module):
    """It holds what a state dict does not."""

    def __init__(self, features, classes, kind=nn.Identity, has_lambda=True):
        super().__init__()
        self.directions, self.order = torch.randn(features, 8), np.random.default_rng().permutation(8)
        self.register_buffer("phase", torch.rand(8), persistent=False)
        self.wave, self.bend, self.last = (
            (lambda x: x.cos()) if has_lambda else torch.cos,
            kind(),
            nn.Linear(8, classes),
        )

    def forward(self, x):
        waves = self.wave(x @ self.directions + self.phase)[:, torch.from_numpy(self.order)]
        return self.last(self.bend(waves)).squeeze()


@pytest.mark.parametrize("has_lambda", [True, False])
def test_plain_tensors_arrays_and_classes_are_saved_too(has_lambda, blobs, tmp_path):
    X, y = blobs
    classifier = pp.Classifier(pp.Network(Random, {"kind": nn.GELU, "has_lambda": has_lambda}, epochs=2)).fit(X, y)
    classifier.save(tmp_path / "m")

    loaded = pp.load(tmp_path / "m")

    np.testing.assert_array_equal(loaded.predict_proba(X), classifier.predict_proba(X))
    assert (loaded.predict(X[:1]), loaded.model.arguments["kind"]) == (classifier.predict(X)[:1], nn.GELU)


def two_layers(features, classes):
    return nn.Sequential(nn.Linear(features, 8), nn.Tanh(), nn.Linear(8, classes))


def test_weights_that_a_callback_averages_or_prunes_are_kept(blobs):
    def first_weights(*given):
        classifier = pp.Classifier(pp.Network(two_layers, epochs=6), trainer={"callbacks": list(given)}).fit(*blobs)
        return classifier.model_.module_[0].weight

    plain, averaged = first_weights(), first_weights(callbacks.StochasticWeightAveraging(0.01, 0.3))

    assert (plain - averaged).abs().max() > 1e-4
    assert (first_weights(callbacks.ModelPruning("l1_unstructured", amount=0.2)) == 0).float().mean() > 0.3


@pytest.mark.parametrize(
    "callback", [callbacks.LearningRateMonitor(), callbacks.EarlyStopping("val_acc")], ids=["logger", "monitor"]
)
def test_a_callback_that_cannot_work_is_a_plain_refusal(callback, blobs):
    with pytest.raises(pp.InputError, match="callbacks cannot work here"):
        pp.Classifier(pp.Network(two_layers, epochs=2), trainer={"callbacks": [callback]}).fit(*blobs)


def test_the_commands_checkpoints_stay_in_the_run_and_its_next_command_works(run):
    Path("small.py").write_text("import torch\n\nclass Net(torch.nn.Linear): ...\n")
    network = ["model.module._target_=small.Net", "model.arguments={in_features:4,out_features:3}", "model.epochs=1"]
    saver = "trainer.callbacks=[{_target_:lightning.pytorch.callbacks.ModelCheckpoint}]"

    out = run("train", "model=network", *network, saver, "data=iris", "validation.folds=2", "output_dir=out").out

    assert sorted(file.parts[:3] for file in Path().rglob("*.ckpt")) == [
        ("out", "logs", name) for name in ("final", "fold_1", "fold_2")
    ]
    assert out.rstrip().endswith("'imports=[small]'")
