"""Each way of writing a module gives the weights that a plain Trainer gives on the same batches."""

import copy
from collections import defaultdict
from fractions import Fraction

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import EarlyStopping, LearningRateFinder, ModelCheckpoint

import ptpattern as pp
from tests.grid import modules
from tests.grid.modules import CALLBACKS, CLASSES, INSTANCES

pytestmark = [
    pytest.mark.filterwarnings("ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore::UserWarning:lightning"),
]

EPOCHS = 6
WAYS = {kind.__name__: kind for kind in CLASSES} | INSTANCES
ALONE = [(way, None) for way in WAYS]
WITH_CALLBACKS = [(way, name) for way in ("Plain", "WithHyperparameters", "ByEpochs", "WarmUp") for name in CALLBACKS]


class Recorder(Callback):
    def __init__(self):
        self.training = defaultdict(list)
        self.validation = {}

    def on_train_start(self, trainer, module):
        self.start = copy.deepcopy(module.state_dict())

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        self.training[trainer.current_epoch].append(batch)

    def on_validation_batch_start(self, trainer, module, batch, batch_idx):
        self.validation[batch_idx] = batch


class Replay(Callback):
    """Gives a plain Trainer the recorded start and batches, and keeps the weights of each epoch."""

    def __init__(self, recorded):
        self.recorded = recorded
        self.epoch = 0
        self.weights = []

    def on_train_start(self, trainer, module):
        module.load_state_dict(self.recorded.start)

    def on_train_epoch_start(self, trainer, module):
        self.epoch = trainer.current_epoch

    def on_validation_epoch_end(self, trainer, module):
        self.weights.append(copy.deepcopy(module.state_dict()))

    def __len__(self):
        return len(self.recorded.training[0])

    def __iter__(self):
        yield from self.recorded.training[self.epoch]


class Stop(Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        if (trainer.current_epoch, batch_idx) == (3, 1):
            raise KeyboardInterrupt


def classifier(way, callback, *others, **trainer):
    torch.manual_seed(0)
    module = WAYS[way]() if way in INSTANCES else WAYS[way]
    stops_early = way == "OnPlateau"  # which needs held-out rows
    network = pp.Network(module, epochs=EPOCHS, batch_size=30, early_stopping=stops_early)
    trainer["callbacks"] = [*others, *([CALLBACKS[callback]()] if callback else [])]
    return pp.Classifier(network, trainer=trainer)


def plain_weights(way, callback, recorded, history):
    replay = Replay(recorded)
    module = WAYS[way]()
    if way == "lazy layers":
        module(torch.zeros(2, 4))
    silent = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    given = [replay, *([CALLBACKS[callback]()] if callback else [])]
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=EPOCHS, callbacks=given, num_sanity_val_steps=0, **silent)
    held = recorded.validation and torch.utils.data.DataLoader(list(recorded.validation.values()), None)
    trainer.fit(module, replay, held or None)
    if held:
        return replay.weights[np.argmin([epoch["validation_loss"] for epoch in history])]
    return module.state_dict()


@pytest.mark.parametrize(("way", "callback"), ALONE + WITH_CALLBACKS)
def test_a_module_gets_a_plain_trainers_weights_also_after_a_resume(way, callback, blobs, tmp_path):
    recorded = Recorder()
    rest = Recorder()
    last = Recorder()
    whole = classifier(way, callback, recorded).fit(*blobs).model_
    expected = plain_weights(way, callback, recorded, whole.history_)
    with pytest.raises(KeyboardInterrupt):
        classifier(way, callback, Stop(), checkpoints=tmp_path).fit(*blobs)

    resumed = classifier(way, callback, rest, checkpoints=tmp_path, checkpoint_seconds=0).fit(*blobs).model_
    finished = classifier(way, callback, last, checkpoints=tmp_path).fit(*blobs).model_

    assert any(not torch.equal(expected[name], first) for name, first in recorded.start.items())
    for fitted in whole, resumed, finished:
        torch.testing.assert_close(fitted.module_.state_dict(), expected, rtol=0, atol=0)
        assert fitted.history_ == whole.history_
    assert list(rest.training) == [0, *range(3, len(recorded.training))]  # the first shows that the code is the same
    assert list(last.training) == [0]


@pytest.mark.parametrize("way", WAYS)
def test_each_is_validated_and_its_file_gives_its_answers(way, blobs, tmp_path):
    X, y = blobs
    given = classifier(way, None).set_params(model__early_stopping=True)

    accuracy = pp.cross_validate(given, X, y, 2).metrics["accuracy"]
    before = given.fit(X, y).predict_proba(X)
    given.save(tmp_path / "first")
    pp.load(tmp_path / "first").save(tmp_path / "second")

    assert accuracy > 0.6
    frozen = [each for each in pp.load(tmp_path / "second").model_.parameters() if not each.requires_grad]
    assert len(frozen) == (2 if way == "frozen" else 0)
    np.testing.assert_array_equal(given.predict_proba(X), before)
    np.testing.assert_allclose(pp.load(tmp_path / "second").predict_proba(X), before, atol=1e-6)


def test_a_change_of_the_modules_own_optimizer_is_not_resumed(blobs, tmp_path, monkeypatch):
    classifier("Plain", None, checkpoints=tmp_path, checkpoint_seconds=0).fit(*blobs)
    monkeypatch.setattr(modules.Plain, "configure_optimizers", lambda self: torch.optim.SGD(self.parameters(), 0.01))

    with pytest.warns(pp.Note, match="afresh"):
        again = classifier("Plain", None, checkpoints=tmp_path).fit(*blobs)

    assert again.model_.history_ == classifier("Plain", None).fit(*blobs).model_.history_


def test_the_trial_of_the_first_epoch_leaves_no_checkpoint_or_log_of_the_users(blobs, tmp_path):
    def fit(*others):
        saver = ModelCheckpoint(
            tmp_path / "own", "best", monitor="train_loss", mode="max", enable_version_counter=False
        )
        last = ModelCheckpoint(tmp_path / "own", "last", enable_version_counter=False)
        tools = {"logger": "csv", "log_dir": tmp_path, "checkpoints": tmp_path, "checkpoint_seconds": 0}
        classifier("Plain", None, saver, last, *others, **tools).fit(*blobs)

    with pytest.raises(KeyboardInterrupt):
        fit(Stop())
    best = (tmp_path / "own" / "best.ckpt").read_bytes()
    fit()
    fit()

    assert (tmp_path / "own" / "best.ckpt").read_bytes() == best
    assert torch.load(tmp_path / "own" / "last.ckpt")["epoch"] == EPOCHS - 1
    assert set(pd.read_csv(tmp_path / "final_2" / "metrics.csv")["epoch"]) == {3, 4, 5}


def test_a_finished_run_is_not_taken_for_one_with_more_patience(blobs, tmp_path):
    def epochs(patience):
        stopping = EarlyStopping("train_loss", min_delta=9, patience=patience)
        fitted = classifier("Plain", None, stopping, checkpoints=tmp_path, checkpoint_seconds=0).fit(*blobs)
        return len(fitted.model_.history_)

    assert [epochs(1), epochs(4)] == [2, 5]


def test_a_callback_may_run_epochs_of_its_own(blobs, tmp_path):
    def history(**trainer):
        finder = LearningRateFinder(num_training_steps=12, update_attr=False)
        return classifier("Plain", None, finder, log_dir=tmp_path, **trainer).fit(*blobs).model_.history_

    assert history(checkpoints=tmp_path) == history()


def test_a_state_that_could_not_be_resumed_is_cautioned_as_it_is_written(blobs, tmp_path):
    odd = type("Odd", (Callback,), {"state_dict": lambda self: {"share": Fraction(1, 2)}})

    with pytest.warns(pp.Caution, match="Fraction.*cannot be resumed"):
        classifier("Plain", None, odd(), checkpoints=tmp_path, checkpoint_seconds=0).fit(*blobs)
