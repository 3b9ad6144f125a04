"""What PyTorch users' code commonly does must mean here what it means in their own loop."""

import random

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback
from torch import nn

import ptpattern as pp
from tests.models.test_network import Counter, Net, WithLambda, convolution, network


class Shifting(nn.Linear):
    def __init__(self, in_place):
        super().__init__(4, 3)
        self.in_place = in_place

    def forward(self, x):
        return super().forward(x.sub_(3) if self.in_place else x - 3)


def test_a_module_may_change_its_input_in_place(blobs):
    x, y = torch.tensor(blobs[0]).float(), blobs[1]
    given = x.clone()

    copying, in_place = (
        pp.Classifier(network(module=Shifting, arguments={"in_place": flag}), []).fit(given, y).predict_proba(given)
        for flag in (False, True)
    )

    np.testing.assert_array_equal(in_place, copying)
    assert torch.equal(given, x)


@pytest.mark.parametrize("draw", [random.random, np.random.rand, lambda: torch.rand(())], ids=["python", "np", "torch"])
def test_an_augment_is_seeded_whatever_it_draws_from_and_the_callers_draws_go_on(draw, blobs):
    def seeded(seed):
        random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)

    answers = []
    for seed in 1, 2:
        seeded(seed)
        answers.append(
            pp.Classifier(network(epochs=2, augment=lambda x: x + draw())).fit(*blobs).predict_proba(blobs[0])
        )
        after = draw()
        seeded(seed)
        assert after == draw()
    np.testing.assert_array_equal(*answers)


def test_fine_tuning_with_dropout_goes_by_the_seed_alone(blobs):
    before, start = torch.get_rng_state(), network(epochs=1, learning_rate=1e-4)

    plain, first, again = (
        pp.Classifier(start, finetuning=tunes).fit(*blobs).predict_proba(blobs[0]) for tunes in (False, True, True)
    )

    assert abs(first - plain).max() > 0.1
    np.testing.assert_array_equal(first, again)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("head", [None, pp.KNN()], ids=repr)
def test_a_frozen_part_stays_as_it_is_also_through_a_file_and_fine_tuning(head, blobs, tmp_path):
    torch.manual_seed(0)
    given = Net(4, 3)
    given.layers.eval().requires_grad_(False)
    pp.Classifier(network(module=given, head=head, epochs=1, learning_rate=1e-4)).fit(*blobs).save(tmp_path / "model")

    tuned = pp.load(tmp_path / "model").finetune(*blobs).model_.module_

    torch.testing.assert_close(tuned.layers.state_dict(), given.layers.state_dict(), rtol=0, atol=0)
    assert not tuned.layers[0].weight.requires_grad
    assert head or (tuned.last.weight - given.last.weight).abs().max() > 0.02


def test_a_module_that_is_only_in_evaluation_mode_trains_as_any_other(blobs):
    torch.manual_seed(0)
    given = Net(4, 3)

    training = pp.Classifier(network(module=given)).fit(*blobs)
    loaded = pp.Classifier(network(module=given.eval())).fit(*blobs)

    np.testing.assert_array_equal(loaded.predict_proba(blobs[0]), training.predict_proba(blobs[0]))


@pytest.mark.parametrize(
    "options",
    [{"module": lambda: nn.Linear(4, 4)}, {"loss": nn.CrossEntropyLoss(torch.ones(4))}, {"head": pp.LDA()}],
    ids=lambda options: next(iter(options)),
)
def test_a_fold_may_lack_a_class(options, blobs):
    X, y, groups = blobs[0], blobs[1] + 1, np.arange(120) % 10
    y[groups == 0] = 0

    own, reference = (
        pp.cross_validate(model, X, y, 2, groups=groups).metrics["accuracy"]
        for model in (network(epochs=40, early_stopping=False, **options), pp.LDA())
    )

    assert own == pytest.approx(reference, abs=0.1) and reference > 0.7


def test_a_loss_may_be_a_class(blobs):
    of_class, made = (network(loss=loss).fit(*blobs) for loss in (nn.MultiMarginLoss, nn.MultiMarginLoss()))

    assert torch.equal(of_class(blobs[0]), made(blobs[0]))


def test_a_bare_network_refuses_images_whose_axes_are_in_another_order(blobs):
    images = torch.tensor(blobs[0]).view(-1, 1, 2, 2)

    assert network(module=convolution, shape=(1, 2, 2), epochs=1).fit(wide := images.view(-1, 1, 1, 4), blobs[1])(
        wide
    ).shape == (120, 3)
    with pytest.raises(pp.InputError, match=r"training had \(1, 2, 2\)"):
        network(module=convolution, epochs=1).fit(images, blobs[1])(images.permute(0, 2, 3, 1))


def test_a_class_whose_rows_have_no_weight_is_never_given(blobs):
    X, y = blobs

    with pytest.warns(pp.Caution, match="no row will be given that class"):
        fitted = pp.Classifier(network(epochs=1, learning_rate=1e-4), priors="uniform").fit(X, y, sample_weight=y != 1)

    assert fitted.predict_proba(X)[:, 1].max() < 1e-9


def test_a_fine_tuned_module_is_saved_as_any_other(blobs, tmp_path):
    fitted = pp.Classifier(network(module=WithLambda, epochs=1, learning_rate=1e-4)).fit(*blobs)
    before = fitted.predict_proba(blobs[0])
    fitted.finetune(*blobs).save(tmp_path / "model")

    assert abs(fitted.predict_proba(blobs[0]) - before).max() > 0.1
    np.testing.assert_array_equal(pp.load(tmp_path / "model").predict_proba(blobs[0]), fitted.predict_proba(blobs[0]))


def test_a_module_before_stored_vectors_does_not_move_in_fine_tuning(blobs):
    model = network(head=pp.KNN(), epochs=1).fit(*blobs)

    assert not model.make_trainable()
    assert not model.train().module_.training and not any(each.requires_grad for each in model.module_.parameters())


def test_an_interrupted_fine_tuning_resumes_with_the_same_dropout(blobs, tmp_path):
    class Stop(Callback):
        def on_train_epoch_start(self, trainer, module):
            if trainer.current_epoch == 5:
                raise KeyboardInterrupt

    def tuned(**trainer):
        return pp.Classifier(network(epochs=1, learning_rate=1e-4), finetuning=True, trainer=trainer).fit(*blobs)

    whole, resumed = Counter(), Counter()
    expected = tuned(callbacks=[whole])
    with pytest.raises(KeyboardInterrupt):
        tuned(checkpoints=tmp_path, callbacks=[Stop()])

    found = tuned(checkpoints=tmp_path, callbacks=[resumed])

    assert resumed.batches < whole.batches
    assert found.model_.history_ == expected.model_.history_
    np.testing.assert_array_equal(found.predict_proba(blobs[0]), expected.predict_proba(blobs[0]))
