"""Every model, with its steps, behaves as PyTorch's users expect of an `nn.Module`."""

import copy
import io

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.base import clone
from torch import nn

import ptpattern as pp
from tests.conftest import in_other_units


@pytest.fixture
def tensors(blobs):
    return torch.tensor(blobs[0]), torch.tensor(blobs[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_change_of_any_tensor_through_data_shows_in_the_next_prediction(model, blobs, dtype):
    X, generator = blobs[0].astype(dtype), torch.Generator().manual_seed(0)
    classifier = pp.Classifier(model, device="cpu").fit(X, blobs[1])
    classifier.model_.make_trainable()  # which gives kNN its parameters
    first = classifier.predict_log_proba(X)

    for name, tensor in classifier.module_.state_dict(keep_vars=True).items():
        if tensor.is_floating_point():
            tensor.data += 0.3 * torch.rand(tensor.shape, generator=generator)
            with torch.no_grad():
                expected = copy.deepcopy(classifier.module_)(torch.from_numpy(X))
            np.testing.assert_allclose(classifier.predict_log_proba(X), expected, rtol=1e-6, err_msg=name)
    assert not np.allclose(classifier.predict_log_proba(X), first)


def test_predict_calls_the_hooks_of_the_module_its_steps_and_its_model(mixed_model, mixed):
    classifier, called = pp.Classifier(mixed_model).fit(*mixed), []
    modules = [*classifier.module_, classifier.module_]
    for module in modules:
        module.register_forward_hook(lambda module, inputs, output: called.append(module))
    classifier.predict(mixed[0])
    assert called == modules

    classifier.model_.register_forward_hook(lambda module, inputs, output: output * 0 + torch.tensor([-9, -9, 0]))
    assert set(classifier.predict(mixed[0])) == {"mid"}


@pytest.mark.parametrize("features", [None, [], [pp.Standardize(), pp.PCA()]], ids=["usual", "none", "pca"])
def test_float_narrows_the_parameters_and_spares_large_offsets(model, blobs, features):
    model, X = in_other_units(model, blobs[0])
    X[::7, 1] = np.nan
    classifier = pp.Classifier(model, features).fit(X, blobs[1])
    expected = classifier.predict_proba(X)
    classifier.module_.float()

    assert {parameter.dtype for parameter in classifier.module_.parameters()} <= {torch.float32}
    np.testing.assert_allclose(classifier.predict_proba(X), expected, atol=1e-3)


def through_torch(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def through_safetensors(state):
    return safetensors.torch.load(safetensors.torch.save({name: value.contiguous() for name, value in state.items()}))


@pytest.mark.parametrize("stored", [through_torch, through_safetensors])
def test_a_state_dict_loads_into_fresh_models_inside_any_module(model, tensors, stored):
    x, y = tensors
    step = pp.Standardize().fit(x)
    fresh, fitted = nn.Sequential(pp.Standardize(), clone(model)), nn.Sequential(step, model.fit(step(x), y))
    fresh.load_state_dict(stored(fitted.state_dict()))

    assert torch.equal(fresh(x), fitted(x))
    assert [name for name, _ in fresh.named_parameters()] == [name for name, _ in fitted.named_parameters()]


def test_a_state_dict_replaces_another_fit_and_shares_no_memory(model, tensors):
    x, y = tensors
    other = clone(model).fit(x[::2], y[::2])
    held = list(other.parameters())
    expected = model.fit(x, y)(x)
    other.load_state_dict(model.state_dict())
    for tensor in model.state_dict().values():
        tensor.zero_()

    assert torch.equal(other(x), expected)
    assert list(map(id, other.parameters())) == list(map(id, held))


def test_a_state_dict_brings_its_options_and_suits_only_its_own_class(tensors):
    state, fresh = pp.KNN(k=1).fit(*tensors).state_dict(), pp.KNN()
    fresh.load_state_dict(state)

    assert fresh.k == 1
    with pytest.raises(pp.InputError, match="a KNN's, and does not suit a QDA"):
        pp.QDA().load_state_dict(state)


def test_a_refit_keeps_the_parameters_that_an_optimiser_holds(model, tensors):
    x, y = tensors
    held = list(model.fit(x[::2], y[::2]).parameters())
    expected = clone(model).fit(x, y)(x)

    assert torch.equal(model.fit(x, y)(x), expected)
    assert list(map(id, model.parameters())) == list(map(id, held))


def test_an_optimiser_goes_on_after_partial_fit(tensors):
    x, y = tensors
    model = pp.QDA().partial_fit(x[::2], y[::2])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    before = nn.functional.nll_loss(model.partial_fit(x[1::2], y[1::2])(x), y)
    before.backward()
    optimizer.step()

    assert nn.functional.nll_loss(model(x), y) < before


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.shape, self.recurrent = (-1, 1, width), nn.GRU(width, width, batch_first=True)
        self.layers = nn.Sequential(nn.BatchNorm1d(width), nn.Dropout(), nn.Linear(width, width, bias=False))

    def forward(self, x):
        return self.layers(self.recurrent(x.view(self.shape))[0][:, 0])


class AfterLayers(pp.Model, name="after_layers"):
    base: pp.Model | None = None

    def _fit(self, data):
        self.linear_, self.block = nn.Linear(data.width, 4).double(), Block(4).double().eval()
        self.block.layers[2].weight = self.linear_.weight
        self.head_ = clone(self.base).learn(data.through(lambda x: self.block(self.linear_(x))))

    def scores(self, x):
        return self.head_(self.block(self.linear_(x)))


def test_a_model_that_holds_plain_modules_is_saved_whole(model, blobs, tmp_path):
    classifier = pp.Classifier(AfterLayers(model), device="cpu").fit(*blobs)
    classifier.save(tmp_path / "m")
    loaded, fresh = pp.load(tmp_path / "m", "cpu"), AfterLayers()
    fresh.load_state_dict(classifier.model_.state_dict())
    x = torch.tensor(blobs[0])

    np.testing.assert_array_equal(loaded.predict_proba(blobs[0]), classifier.predict_proba(blobs[0]))
    assert torch.equal(fresh(x), classifier.model_(x))
    assert loaded.model_.block.layers[2].weight is loaded.model_.linear_.weight


def test_what_a_file_cannot_hold_is_refused_by_name(blobs, tmp_path):
    classifier = pp.Classifier(AfterLayers(pp.LDA())).fit(*blobs)
    classifier.model_.block.squash = lambda x: x

    with pytest.raises(pp.InputError, match=r"cannot save .*block\.squash, a function"):
        classifier.save(tmp_path / "m")
    assert "linear_.weight" in classifier.model_.state_dict()


def test_a_stable_name_is_taken_only_once():
    with pytest.raises(pp.InputError, match="belongs to KNN"):
        type("Mine", (pp.Model,), {}, name="knn")


def test_fine_tuning_calls_a_models_own_hook(blobs):
    calls = []

    class Own(pp.QDA):
        def make_trainable(self):
            calls.append(self)
            return super().make_trainable()

    pp.Classifier(Own(), finetuning={"steps": 2}).fit(*blobs)

    assert calls


def test_an_optimiser_goes_on_after_a_cast_and_a_refit(tensors):
    x, y = tensors
    model = pp.LDA().fit(x, y).float()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(2):
        nn.functional.nll_loss(model.fit(x, y)(x), y).backward()
        optimizer.step()

    assert {parameter.dtype for parameter in model.parameters()} == {torch.float32}


def test_bfloat16_parameters_still_predict(model, blobs):
    classifier = pp.Classifier(model).fit(*blobs)
    expected = classifier.predict(blobs[0])
    classifier.module_.bfloat16()

    assert (classifier.predict(blobs[0]) == expected).mean() > 0.95


def test_averaged_state_dicts_load(tensors):
    x, y = tensors
    model, fresh = pp.QDA().fit(x, y), pp.QDA()
    fresh.load_state_dict({name: (value + value + value) / 3 for name, value in model.state_dict().items()})

    torch.testing.assert_close(fresh(x), model(x))


def test_torchs_own_functions_are_saved_and_a_parametrized_layer_with_its_weights(blobs, tmp_path):
    classifier = pp.Classifier(pp.LDA()).fit(*blobs)
    classifier.model_.extra_ = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu")
    classifier.save(tmp_path / "m")
    assert pp.load(tmp_path / "m").model_.extra_.activation is nn.functional.gelu

    classifier.model_.extra_ = nn.utils.parametrizations.weight_norm(nn.Linear(2, 2))
    assert "extra_.bias" in classifier.model_.state_dict()
    classifier.save(tmp_path / "m")
    assert torch.equal(pp.load(tmp_path / "m").model_.extra_.weight, classifier.model_.extra_.weight)


def test_a_learnt_attribute_may_be_a_property(blobs):
    class Doubling(pp.LDA):
        @property
        def twice_(self):
            return self._twice

        @twice_.setter
        def twice_(self, value):
            self._twice = 2 * value

    model = Doubling().fit(*blobs)
    model.twice_ = 4

    assert model.twice_ == 8


def test_a_subclass_of_the_imputation_maps_complete_training_rows_too(blobs):
    class Doubling(pp.FillGaps):
        def _map(self, x):
            return 2 * super()._map(x)

    fitted = pp.Classifier(pp.KNN(), [Doubling()]).fit(*blobs)

    assert torch.equal(fitted.model_.rows_, 2 * torch.from_numpy(blobs[0]))
