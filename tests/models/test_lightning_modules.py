"""A user's Lightning module trains by its own code, and Lightning's callbacks work on any network."""

import pydoc
import sys
from functools import partial

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import callbacks
from sklearn.metrics import log_loss
from torch import nn
from torch.utils.data import StackDataset
from torchmetrics.classification import MulticlassAccuracy

import ptpattern as pp


class Own(lightning.LightningModule):
    def __init__(self, features, classes, shift=0, rate=0.3):
        super().__init__()
        self.save_hyperparameters()
        self.layer, self.calls = nn.Linear(features, classes), []

    def forward(self, x):
        return self.layer(x)

    def training_step(self, batch, batch_idx):
        x, y = batch
        self.log("train_loss", loss := nn.functional.cross_entropy(self(x), (y + self.hparams.shift) % 3))
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.rate)

    def on_train_epoch_end(self):
        self.calls.append(self.current_epoch)


class Validating(Own):
    def __init__(self, features, classes):
        super().__init__(features, classes)
        self.right = MulticlassAccuracy(3, average="micro")

    def validation_step(self, batch, batch_idx):
        self.right(self(batch[0]), batch[1])
        self.log_dict({"right": self.right, "val_loss": 7.0})


def layers(features, classes):
    return nn.Sequential(nn.Linear(features, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, classes))


def test_a_modules_own_training_step_decides_the_result(blobs):
    X, y = blobs

    fitted = pp.Classifier(pp.Network(Own, {"shift": 1}, epochs=9, early_stopping=False)).fit(X, y)

    assert fitted.score(X, (y + 1) % 3) > 0.8
    assert fitted.model_.module_.calls == list(range(9))


def test_its_optimizer_takes_the_steps_that_plain_lightning_would(blobs):
    x, y = torch.tensor(blobs[0]).float(), torch.tensor(blobs[1])
    start = Own(4, 3)

    fitted = pp.Network(start, epochs=5, batch_size=120, early_stopping=False).fit(x, y)

    quietly = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "accelerator": "cpu"}
    lightning.Trainer(max_epochs=5, **quietly).fit(start, torch.utils.data.DataLoader([(x, y)], None))
    torch.testing.assert_close(fitted.module_.layer.weight, start.layer.weight)


@pytest.mark.parametrize("module", [Own, Own(4, 3), Validating], ids=["class", "instance", "with a metric"])
def test_it_is_saved_with_its_hyperparameters(module, blobs, tmp_path):
    (fitted := pp.Classifier(pp.Network(module, epochs=2)).fit(*blobs)).save(tmp_path / "model")

    loaded = pp.load(tmp_path / "model")

    np.testing.assert_array_equal(loaded.predict_proba(blobs[0]), fitted.predict_proba(blobs[0]))
    assert loaded.model_.module_.hparams.features == 4


def test_callbacks_see_what_its_validation_step_logs(blobs):
    seen = []
    watch = callbacks.LambdaCallback(on_validation_end=lambda trainer, _: seen.append(dict(trainer.callback_metrics)))
    stop = callbacks.EarlyStopping("val_loss", patience=2)

    pp.Classifier(pp.Network(Validating, epochs=9), trainer={"callbacks": [watch, stop]}).fit(*blobs)

    assert [figures["val_loss"] for figures in seen] == [7, 7, 7]
    assert seen[-1]["right"] == pytest.approx(seen[-1]["val_accuracy"])


def test_items_that_hold_their_label_reach_its_steps_as_they_are(blobs):
    class ByName(Own):
        def training_step(self, batch, batch_idx):
            return nn.functional.cross_entropy(self(batch["x"]), batch["labels"])

    train = StackDataset(x=torch.tensor(blobs[0]), labels=blobs[1])

    assert pp.Classifier(pp.Network(ByName, epochs=9)).fit(train).score(train) > 0.8


@pytest.mark.parametrize(
    ("options", "weights", "words"),
    [
        ({"loss": nn.MultiMarginLoss()}, None, "loss has no effect.*training_step"),
        ({"optimizer": torch.optim.Adam}, None, "optimizer has no effect.*configure_optimizers"),
        ({}, np.linspace(1, 2, 120), "weights"),
    ],
)
def test_what_its_own_methods_would_ignore_is_refused(options, weights, words, blobs):
    with pytest.raises(pp.InputError, match=words):
        pp.Classifier(pp.Network(Own, epochs=1, **options)).fit(*blobs, weights)


@pytest.mark.parametrize(
    "model",
    [
        pp.Network(Own, epochs=1),
        pp.Network(layers, epochs=1, optimizer=partial(torch.optim.SGD, lr=0.1)),
        pp.Network(layers, epochs=2, scheduler=partial(torch.optim.lr_scheduler.OneCycleLR, max_lr=1)),
    ],
    ids=["module", "optimizer", "scheduler"],
)
def test_a_learning_rate_without_effect_is_refused_in_a_grid_and_cautioned_alone(model, blobs):
    with pytest.raises(pp.InputError, match="learning_rate has no effect"):
        pp.select_order(model, *blobs, {"learning_rate": [0.003, 0.01]}, folds=2)
    with pytest.warns(pp.Caution, match="learning_rate has no effect"):
        pp.Classifier(model).set_params(model__learning_rate=0.01).fit(*blobs)


def test_accumulated_batches_are_one_larger_batch(blobs):
    def weights(batch_size, *given):
        model = pp.Network(Own, epochs=4, batch_size=batch_size, early_stopping=False)
        fitted = pp.Classifier(model, trainer={"callbacks": list(given)}).fit(*blobs).model_
        return fitted.module_.layer.weight, [epoch["loss"] for epoch in fitted.history_]

    torch.testing.assert_close(
        weights(40, callbacks.GradientAccumulationScheduler({0: 3})), weights(120), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize(
    "callback",
    [
        partial(callbacks.ModelPruning, "l1_unstructured", amount=0.1),
        partial(callbacks.StochasticWeightAveraging, 0.01, 0.5),
        partial(callbacks.ModelCheckpoint, every_n_train_steps=1),
        partial(callbacks.GradientAccumulationScheduler, {1: 2}),
    ],
    ids=lambda make: make.func.__name__,
)
def test_a_callback_serves_each_fold_and_each_fit_as_a_new_one_would(callback, blobs, tmp_path):
    def classifier():
        trainer = {"callbacks": [callback()], "log_dir": tmp_path}
        return pp.Classifier(pp.Network(layers, epochs=4, batch_size=32), trainer=trainer)

    used = classifier().fit(*blobs)
    folds = pp.cross_validate(used, *blobs, 2).log_proba

    np.testing.assert_array_equal(folds, pp.cross_validate(classifier(), *blobs, 2).log_proba)
    np.testing.assert_array_equal(*(each.fit(*blobs).predict_proba(blobs[0]) for each in (used, classifier())))


@pytest.mark.parametrize("last", [nn.Softmax(1), nn.LogSoftmax(1)], ids=repr)
def test_a_last_softmax_changes_no_probability(last, blobs):
    def probabilities(*ending):
        model = pp.Network(
            lambda features, classes: layers(features, classes).extend(ending),
            epochs=9,
            optimizer=torch.optim.SGD,
            learning_rate=0.3,
        )
        return pp.Classifier(model).fit(*blobs).predict_proba(blobs[0])

    np.testing.assert_allclose(probabilities(last), probabilities(), atol=1e-3)


@pytest.mark.filterwarnings("error::UserWarning:sklearn")
def test_probabilities_add_up_closely_enough_for_scikit_learn(blobs):
    x, y = blobs[0].astype(np.float32), blobs[1]

    probabilities = pp.Classifier(pp.Network(layers, epochs=2)).fit(x, y).predict_proba(x)

    assert np.abs(probabilities.sum(1) - 1).max() < 1e-12 and log_loss(y, probabilities) > 0


def test_help_opens_with_the_options():
    page = pydoc.render_doc(pp.Network, renderer=pydoc.plaintext)

    opening = "\n".join(page.splitlines()[:40])
    assert all(f"{name}:" in opening for name in pp.Network().options())
    assert "Limit" not in opening


def test_an_instance_that_holds_a_metric_is_saved(blobs, tmp_path):
    (fitted := pp.Classifier(pp.Network(Validating(4, 3), epochs=2)).fit(*blobs)).save(tmp_path / "model")

    np.testing.assert_array_equal(pp.load(tmp_path / "model").predict_proba(blobs[0]), fitted.predict_proba(blobs[0]))


@pytest.mark.parametrize("hook", ["on_before_batch_transfer", "transfer_batch_to_device", "on_after_batch_transfer"])
@pytest.mark.parametrize("stops", [True, False])
def test_a_batch_hook_may_augment_but_not_prepare_what_prediction_would_need(hook, stops, blobs):
    def fitted(module, **options):
        return pp.Classifier(pp.Network(module, epochs=2, early_stopping=stops, **options)).fit(*blobs)

    def hooked(applies):
        return type("Hooked", (Own,), {hook: lambda self, batch, *_: (batch[0] + applies(self), batch[1])})

    expected = fitted(Own, augment=lambda x: x + 1).predict_proba(blobs[0])
    for applies in lambda module: module.trainer.training, lambda module: module.training:
        np.testing.assert_array_equal(fitted(hooked(applies)).predict_proba(blobs[0]), expected)
    for applies in lambda module: True, lambda module: not module.trainer.predicting:
        with pytest.raises(pp.InputError, match=f"{hook} changes rows outside training"):
            fitted(hooked(applies))


def test_a_batch_hook_may_pack_the_batch_for_the_modules_own_step(blobs):
    class Packing(Own):
        def on_before_batch_transfer(self, batch, dataloader_idx):
            return {"pair": batch}

        def training_step(self, batch, batch_idx):
            return super().training_step(batch["pair"], batch_idx)

    plain, packing = (pp.Network(module, epochs=2).fit(*blobs) for module in (Own, Packing))

    assert torch.equal(packing(blobs[0]), plain(blobs[0]))


@pytest.mark.filterwarnings("ignore::UserWarning:lightning")
@pytest.mark.parametrize(("method", "words"), [("training_step", "no loss"), ("configure_optimizers", "no optimizer")])
def test_a_method_that_lacks_its_return_is_refused(method, words, blobs):
    def forgetful(self, *arguments):
        getattr(Own, method)(self, *arguments)

    with pytest.raises(pp.InputError, match=f"{method} returns {words}"):
        pp.Network(type("Forgetful", (Own,), {method: forgetful}), epochs=1).fit(*blobs)


def test_lightnings_warning_about_the_module_reaches_the_user(blobs):
    class Misspelt(Own):
        def configure_optimizers(self):
            optimizer = super().configure_optimizers()
            return {"optimizer": optimizer, "scheduler": torch.optim.lr_scheduler.StepLR(optimizer, 1)}

    with pytest.warns(RuntimeWarning, match="unsupported keys"):
        pp.cross_validate(pp.Network(Misspelt, epochs=1), *blobs, 2)


@pytest.mark.parametrize("given", [[], [callbacks.LambdaCallback()]], ids=["alone", "with a callback"])
@pytest.mark.parametrize(
    "model",
    [
        pp.Network(Validating, epochs=2, early_stopping=False),
        pp.Network(layers, epochs=2),
        pp.MLP(epochs=1),
        pp.Logistic(),
    ],
    ids=["module", "layers", "mlp", "logistic"],
)
def test_a_sound_training_gives_no_warning(model, given, blobs, tmp_path, recwarn):
    pp.Classifier(model, trainer={"callbacks": given, "checkpoints": tmp_path}).fit(*blobs)

    assert [str(each.message) for each in recwarn] == []


def test_the_log_has_the_modules_own_figure_where_it_logs_one_at_an_epochs_end(blobs, tmp_path):
    class Logging(Own):
        def on_validation_epoch_end(self):
            self.log("val_loss", 7.0)

    pp.Classifier(pp.Network(Logging, epochs=3), trainer={"logger": "csv", "log_dir": tmp_path}).fit(*blobs)

    log = pd.read_csv(tmp_path / "final" / "metrics.csv")
    assert log["val_loss"].dropna().tolist() == [7, 7, 7]
    assert log["val_accuracy"].count() == 3


def test_a_scheduler_that_is_told_the_steps_is_stepped_by_batches(blobs):
    rates = []

    def scheduler(optimizer, total_steps):
        return torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / total_steps)

    def note_rate(trainer, *others):
        rates.append(trainer.optimizers[0].param_groups[0]["lr"])

    model = pp.Network(layers, epochs=3, batch_size=30, learning_rate=0.12, early_stopping=False, scheduler=scheduler)
    pp.Classifier(model, trainer={"callbacks": [callbacks.LambdaCallback(on_train_batch_start=note_rate)]}).fit(*blobs)

    assert rates == pytest.approx(np.arange(12, 0, -1) / 100)


def no_MixUp(x, shift=1):
    return x + shift


def blend(x, y):
    return x + 1, (y + 1) % 3


class AnyNumber(nn.Module):
    """As torchvision's transforms are written."""

    def forward(self, *inputs):
        return blend(*inputs)


@pytest.mark.parametrize(("augment", "shift"), [(no_MixUp, 0), (blend, 1), (AnyNumber(), 1)], ids=["x", "x, y", "any"])
def test_an_augment_gets_the_labels_if_it_takes_them_whatever_its_name(augment, shift, blobs):
    options = {"epochs": 2, "early_stopping": False}

    found = pp.Network(Own, augment=augment, **options).fit(*blobs)

    expected = pp.Network(Own, {"shift": shift}, augment=lambda x: x + 1, **options).fit(*blobs)
    assert torch.equal(found(blobs[0]), expected(blobs[0]))


def test_an_augment_that_fails_is_refused_with_its_own_error(blobs):
    with pytest.raises(pp.InputError, match="ZeroDivisionError"):
        pp.Network(Own, augment=lambda x, y: 1 / 0).fit(*blobs)


def test_an_instance_is_saved_after_ddp(blobs, tmp_path, monkeypatch):
    if sys.platform == "linux":
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        fitted = pp.Classifier(pp.Network(Own(4, 3), epochs=2), trainer={"distributed": True}).fit(*blobs)
    finally:
        torch.distributed.destroy_process_group()
    again = pp.Classifier(pp.Network(fitted.model_.module_, epochs=1)).fit(*blobs)

    for each in fitted, again:
        each.save(tmp_path / "model")
        np.testing.assert_array_equal(pp.load(tmp_path / "model").predict_proba(blobs[0]), each.predict_proba(blobs[0]))


def test_an_augment_that_only_sometimes_calls_a_function_of_rows_gets_no_labels(blobs):
    def sometimes(*inputs):
        if torch.rand(()) < 0.1:
            return torch.neg(*inputs)
        return inputs if len(inputs) > 1 else inputs[0]

    found, expected = (
        pp.Network(Own, epochs=20, augment=each).fit(*blobs) for each in (sometimes, lambda x: sometimes(x))
    )

    assert found.history_ == expected.history_


def test_what_a_hook_draws_is_the_same_after_a_resume(blobs, tmp_path):
    class Drawing(Own):
        stops = False

        def on_train_epoch_start(self):
            self.hparams.shift = int(torch.randint(3, ()))
            if self.stops and self.current_epoch == 4:
                raise KeyboardInterrupt

    def history(**trainer):
        return pp.Classifier(pp.Network(Drawing, epochs=12), trainer=trainer).fit(*blobs).model_.history_

    expected = history()
    Drawing.stops = True
    with pytest.raises(KeyboardInterrupt):
        history(checkpoints=tmp_path)
    Drawing.stops = False

    assert history(checkpoints=tmp_path) == expected
