"""PyTorch's own datasets, wherever X and y go."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn
from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset, StackDataset, Subset, TensorDataset

import ptpattern as pp
from ptpattern.data import items, workers
from ptpattern.schema import schema


def pictures(rows=120, seed=0, side=4):
    """Class c has channel c brighter."""
    y = torch.arange(rows) % 3
    x = torch.randn(rows, 3, side, side, generator=torch.Generator().manual_seed(seed))
    return x + nn.functional.one_hot(y)[:, :, None, None], y


class Listed(Dataset):
    def __init__(self, items):
        self.items = list(items)

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]() if callable(self.items[index]) else self.items[index]


def convolution(shape, classes):
    return nn.Sequential(nn.Conv2d(shape[0], classes, shape[1:]), nn.Flatten())


def network(**options):
    return pp.Network(**{"module": convolution, "epochs": 5, "batch_size": 16, "learning_rate": 0.03} | options)


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("model", [network(), pp.LDA(shrinkage=0.5), pp.KNN()], ids=lambda model: model.key())
def test_a_dataset_gives_the_model_of_its_tensors(model, workers):
    x, y = pictures()
    before, stacked = torch.get_rng_state(), x if model.takes_shape else x.flatten(1)

    fitted = pp.Classifier(model, trainer={"workers": workers}).fit(TensorDataset(x, y))

    expected = pp.Classifier(model).fit(stacked, y).predict_proba(stacked)
    for queries in (TensorDataset(x, y), TensorDataset(x), Listed(x), x):
        np.testing.assert_allclose(fitted.predict_proba(queries), expected, atol=1e-5)
    assert torch.equal(torch.get_rng_state(), before)


def test_it_validates_calibrates_saves_and_exports_without_ever_holding_all_items(tmp_path, monkeypatch):
    sizes, pack = [], workers.packed
    monkeypatch.setattr(workers, "packed", lambda layout, batch: sizes.append(len(batch)) or pack(layout, batch))
    monkeypatch.setattr(items, "require_memory", lambda size, *words: sizes.append(size / 16 / 48))
    monkeypatch.setattr("ptpattern.training_data_summary.summary._MOST_ROWS", 256)
    names = np.array(["red", "green", "blue"])
    train, fresh = (Listed(zip(x, names[y], strict=True)) for x, y in (pictures(600), pictures(300, seed=1)))

    selection = pp.select_order(network(epochs=2), train, {"learning_rate": [1e-6, 0.03]}, folds=2)
    selection.best.calibrate(fresh, calibration="temperature", unfamiliar=0.1).save(tmp_path / "model")
    loaded = pp.load(tmp_path / "model")
    pp.export_onnx(loaded, tmp_path / "model.onnx")

    assert selection.best_params == {"learning_rate": 0.03} and selection.metrics["accuracy"] > 0.95
    assert loaded.decide(fresh)["unfamiliar"].mean() < 0.2
    assert max(sizes) <= 256
    checkup = pp.evaluate(loaded, fresh)
    assert checkup.metrics["accuracy"] == pytest.approx(loaded.score(fresh)) and not checkup.drift["drifted"].any()
    rows = loaded.schema_.encode(fresh).double().numpy()
    graph = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["probabilities"], {"x": rows})[0]
    np.testing.assert_allclose(graph, loaded.predict_proba(fresh), atol=1e-5)


def test_large_items_leave_no_summary_and_say_so():
    train = TensorDataset(*pictures(30, side=80))
    fitted = pp.Classifier(network(epochs=1)).fit(train)

    with pytest.warns(pp.Note, match="drift is unknown"):
        assert pp.evaluate(fitted, train).metrics["accuracy"] == pytest.approx(fitted.score(train))
    assert fitted.calibrate(train, calibration="temperature").decision_.has("calibrator_")


def test_a_comparison_has_networks_and_other_models_on_one_dataset():
    models = ["lda", "knn", network(head=pp.LDA()), "ensemble"]

    result = pp.compare(TensorDataset(*pictures()), folds=2, models=models)

    assert not result.skipped and result.best.score(TensorDataset(*pictures(seed=1))) > 0.9


@pytest.mark.parametrize("copies", [2, 6])
def test_copies_of_an_item_stay_in_one_fold(copies):
    x, y = pictures(60)
    noise = TensorDataset(x, y[torch.randperm(60, generator=torch.Generator().manual_seed(0))])

    def wide(features, classes):
        return nn.Sequential(nn.Flatten(), nn.Linear(features, 64), nn.ReLU(), nn.Linear(64, classes))

    result = pp.cross_validate(network(module=wide, early_stopping=False), ConcatDataset([noise] * copies), folds=3)

    assert result.metrics["accuracy"] < 0.6


class Words(nn.Module):
    def __init__(self, classes):
        super().__init__()
        self.table = nn.Embedding(10, classes)

    def forward(self, ids, mask=None):
        assert mask is None or mask.dtype == torch.bool
        return (self.table(ids) * (1 if mask is None else mask[:, :, None])).sum(1)


def words():
    """The first word tells the class."""
    ids = torch.randint(2, 10, (100, 5), generator=torch.Generator().manual_seed(0))
    ids[:, 0] = torch.arange(100) % 2
    return ids, ids[:, 0].clone()


@pytest.mark.parametrize("form", ["tensor", "table", "dataset", "dict", "dict with labels"])
def test_ids_reach_an_embedding_as_integers_and_a_dict_as_keywords(form, tmp_path):
    ids, y = words()
    mask = (torch.arange(5) < 3).expand(100, 5)
    given = {
        "tensor": (ids, y),
        "table": (pd.DataFrame(ids.numpy()), y),
        "dataset": (TensorDataset(ids, y),),
        "dict": ({"mask": mask, "ids": ids}, y),
        "dict with labels": (StackDataset(ids=ids, mask=mask, labels=y),),
    }[form]

    fitted = pp.Classifier(network(module=Words, learning_rate=0.3, epochs=10), [] if form == "table" else None).fit(
        *given
    )
    fitted.save(tmp_path / "model")

    assert pp.load(tmp_path / "model").score(*given) == 1


def test_ids_keep_every_digit_and_are_never_rounded():
    class Last(Words):
        def forward(self, ids):
            return super().forward(ids % 10)

    ids, y = words()
    fitted = pp.Classifier(network(module=Last, learning_rate=0.3, epochs=10)).fit(TensorDataset(ids + 10**12, y))

    assert fitted.score(ids, y) == 1
    with pytest.raises(pp.InputError, match="a row has a fraction"):
        fitted.predict(ids + 0.5)


@pytest.mark.parametrize("as_dataset", [True, False])
def test_held_out_rows_are_never_augmented(as_dataset):
    x, y = pictures()
    x[:, 0, 0, 0], seen = torch.arange(120), {True: set(), False: set()}

    def watched(shape, classes):
        module = convolution(shape, classes)
        module.register_forward_pre_hook(lambda part, batch: seen[part.training].update(batch[0][:, 0, 0, 0].tolist()))
        return module

    model, given = network(module=watched, augment=lambda batch: batch + 0.25), (x, y)
    pp.cross_validate(model, *([TensorDataset(*given)] if as_dataset else given), folds=2)

    assert {mark % 1 for mark in seen[True]} == {0.25}
    assert seen[False] == set(range(120))


class MixUp(nn.Module):
    """As torchvision's, it takes the labels too, and holds what no file can."""

    def __init__(self):
        super().__init__()
        self.shares = torch.distributions.Beta(1.0, 1.0)

    def forward(self, x, y):
        share, y = self.shares.sample(), nn.functional.one_hot(y, 3).float()
        return x.lerp(x.roll(1, 0), share), y.lerp(y.roll(1, 0), share)


def test_an_augmentation_may_mix_labels_is_seeded_and_is_not_needed_to_predict(tmp_path):
    train = TensorDataset(*pictures())
    first, again = (pp.Classifier(network(augment=MixUp())).fit(train) for _ in range(2))
    first.save(tmp_path / "model")

    np.testing.assert_array_equal(pp.load(tmp_path / "model").predict_proba(train), again.predict_proba(train))
    assert first.score(train) > 0.9


def test_random_items_are_cautioned():
    x, y = pictures()
    with pytest.warns(pp.Caution, match="as augment"):
        pp.Classifier(network()).fit(Listed(lambda i=i: (x[i] + torch.rand(()), y[i]) for i in range(120)))


class Streamed(IterableDataset):
    def __iter__(self):
        return iter([])


@pytest.mark.parametrize(
    ("dataset", "words"),
    [
        (DataLoader(TensorDataset(*pictures())), r"a DataLoader.*\.dataset"),
        (Streamed(), "an IterableDataset"),
        (Listed([]), "no items"),
        (Listed([(Image.new("L", (2, 2)), 0)]), "gives a Image as x"),
        (Listed([(torch.zeros(2), 0), (torch.zeros(3), 1)]), "Resize or pad"),
        (Listed([(torch.zeros(2), 0, "path")]), "3 parts"),
        (Listed([(torch.zeros(2), torch.zeros(3))]), "one class"),
        (Listed([(torch.zeros(2), 0), (torch.ones(2) / 0, 1)]), "item 1 holds infinity"),
        (Listed([lambda: (torch.zeros(2), torch.randint(99, ()))] * 20), "another label each time"),
        (TensorDataset(pictures()[0]), "y is None"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(dataset, words):
    with pytest.raises(pp.InputError, match=words):
        pp.Classifier(network()).fit(dataset)


@pytest.mark.parametrize("change", [lambda x: x.to(torch.uint8), lambda x: x.permute(0, 2, 3, 1)])
def test_items_that_are_prepared_otherwise_are_refused(change):
    x, y = pictures()
    fitted = pp.Classifier(network(epochs=1)).fit(Subset(TensorDataset(x, y), range(60)))

    with pytest.raises(pp.InputError, match=r"training had \(3, 4, 4\) of floats"):
        fitted.predict(TensorDataset(change(x)))


def test_a_folder_reaches_a_network_at_its_size_and_a_large_one_a_batch_at_a_time(tmp_path, monkeypatch):
    X, y = as_folder(*pictures(60, side=9), tmp_path)
    held = pp.Classifier(network(shape=(3, 4, 6))).fit(X, y)
    monkeypatch.setattr(schema, "_MOST_HELD", 0)

    read = pp.Classifier(network(shape=(3, 4, 6))).fit(X, y)

    assert read.model_.module_[0].kernel_size == (4, 6) and isinstance(read.rows_of(X), items.Items)
    np.testing.assert_allclose(read.predict_proba(X), held.predict_proba(X), atol=1e-6)


def test_a_large_folder_takes_its_groups_from_the_index(tmp_path, monkeypatch):
    X, y = as_folder(*pictures(60, side=9), tmp_path)
    patient = np.arange(60) // 4
    monkeypatch.setattr(schema, "_MOST_HELD", 0)
    given = pp.cross_validate(network(shape=(3, 4, 6)), X, y, 2, groups=patient)

    with pytest.warns(pp.Note, match="gives the groups"):
        found = pp.cross_validate(network(shape=(3, 4, 6)), X.set_axis(pd.Index(patient, name="patient_id")), y, 2)

    np.testing.assert_array_equal(found.log_proba, given.log_proba)


OWN = """
import torch

class Photos(torch.utils.data.TensorDataset):
    def __init__(self, seed=0):
        y = torch.arange(90) % 3
        x = torch.randn(90, 3, 4, 4, generator=torch.Generator().manual_seed(seed))
        super().__init__(x + torch.eye(3)[y][:, :, None, None], y)

def net(classes):
    return torch.nn.Sequential(torch.nn.Conv2d(3, classes, 4), torch.nn.Flatten())

def mirrored(x):
    return x.flip(3)
"""


@pytest.mark.parametrize("report", ["false", pytest.param("true", marks=pytest.mark.slow)])
def test_the_commands_take_a_dataset(report, run, monkeypatch):
    Path("my_photos.py").write_text(OWN)
    monkeypatch.setattr(sys, "path", sys.path[:])
    model = "model=network model.module._target_=my_photos.net model.epochs=10 model.learning_rate=0.03"
    model += " model.augment._target_=my_photos.mirrored"
    data, later = "data.dataset._target_=my_photos.Photos", "data.dataset.seed=1"

    trained = run("train", *model.split(), data, "validation.folds=2", "output_dir=out", f"report={report}")
    predicted = run("predict", "model_path=out", data, later, "output=later.csv")
    checked = run("evaluate", "model_path=out", data, later, "output_dir=check", f"report={report}")

    assert (trained.status, predicted.status, checked.status) == (0, 0, 0), trained.err + predicted.err + checked.err
    assert data in trained.out and trained.result()["validation"]["accuracy"] > 0.85
    lines = pd.read_csv("later.csv")
    right = (lines["prediction"] == lines["item"] % 3).mean()
    assert right > 0.85 and checked.result("check")["metrics"]["accuracy"] == pytest.approx(right)
    assert not any("could not be drawn" in page.read_text() for page in Path().glob("*/report.html"))
    assert "does not go with data.dataset" in run("train", data, "data.path=later.csv").err


@pytest.mark.parametrize("estimator", [pp.Classifier(), pp.Classifier(network(epochs=1)), pp.Clusterer(k=2)])
def test_infinity_in_an_item_is_refused_wherever_it_is_read(estimator):
    x, y = pictures()
    spoilt = x.clone()
    spoilt[7, 0, 0, 0] = -torch.inf

    with pytest.raises(pp.InputError, match="item 7 holds infinity"):
        estimator.fit(TensorDataset(spoilt), y)
    with pytest.raises(pp.InputError, match="item 7 holds infinity"):
        estimator.fit(TensorDataset(x), y).predict(TensorDataset(spoilt))


class Plain:
    __init__, __len__, __getitem__ = Listed.__init__, Listed.__len__, Listed.__getitem__


@pytest.mark.parametrize("kind", [Plain, list])
def test_whatever_a_loader_would_take_is_a_dataset(kind):
    x, y = pictures()

    fitted = pp.Classifier(network()).fit(kind(zip(x, y, strict=True)))

    expected = pp.Classifier(network()).fit(TensorDataset(x, y)).predict_proba(x)
    np.testing.assert_array_equal(fitted.predict_proba(kind(zip(x.numpy(), y, strict=True))), expected)


def test_a_dict_may_hold_arrays_as_well_as_tensors():
    x, y = pictures()

    fitted = pp.Classifier(pp.KNN()).fit({"image": x}, y)

    np.testing.assert_array_equal(fitted.predict_proba({"image": x.numpy()}), fitted.predict_proba({"image": x}))


def pooled(classes):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, classes))


def as_folder(x, y, folder):
    for number, (image, label) in enumerate(zip(x, y.tolist(), strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        pixels = (image.sigmoid() * 255).byte().permute(1, 2, 0).numpy()
        Image.fromarray(pixels).save(folder / f"{label}/{number}.png")
    return pp.read_table(folder)


@pytest.mark.parametrize("form", ["dataset", "tensor", "array", "folder"])
def test_the_file_of_a_network_does_not_grow_with_large_images(form, tmp_path):
    sizes = []
    for side in (80, 224):
        x, y = pictures(9, side=side)
        given = {"dataset": (TensorDataset(x, y),), "tensor": (x, y), "array": (x.numpy(), y)}
        X, *labels = given.get(form) or as_folder(x, y, tmp_path / str(side))
        fitted = pp.Classifier(network(module=pooled, epochs=1, shape=(3, side, side))).fit(X, *labels)
        fitted.save(tmp_path / "model")
        loaded = pp.load(tmp_path / "model")
        np.testing.assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))
        sizes.append((tmp_path / "model").stat().st_size)

    assert sizes[1] - sizes[0] < 100 and sizes[1] < 10_000


def test_an_array_of_images_is_checked_against_the_range_of_all_its_pixels(tmp_path):
    x, y = pictures()
    pp.Classifier(network(epochs=1)).fit(x, y).save(tmp_path / "model")
    loaded = pp.load(tmp_path / "model")
    spoilt = x.clone()
    spoilt[7, 0, 0, 2] = torch.inf

    assert (loaded.schema_.values.low, loaded.schema_.values.high) == (x.min(), x.max())
    with pytest.warns(pp.Caution, match="outside"):
        loaded.predict(255 * x)
    for call in (loaded.predict, lambda X: loaded.fit(X, y)):
        with pytest.raises(pp.InputError, match="row 7, column '2': infinity"):
            call(spoilt)


def test_a_large_array_is_imputed_if_training_has_missing_values():
    x, y = pictures(9, side=80)
    x[0, 0, 0, 0] = torch.nan

    assert np.isfinite(pp.Classifier(network(module=pooled, epochs=1)).fit(x, y).predict_proba(x)).all()


def test_a_large_image_is_explained_against_a_blank_one():
    x, y = pictures(9, side=74)
    fitted = pp.Classifier(network(module=pooled, epochs=1)).fit(TensorDataset(x, y))

    with pytest.warns(pp.Note, match="all values 0"):
        parts = fitted.explain(x[:1], target=0)

    blank, own = fitted.predict_proba(torch.cat([0 * x[:1], x[:1]]))[:, 0]
    assert parts["baseline"].item() == pytest.approx(np.log(blank / (1 - blank)), abs=1e-4)
    assert parts.to_numpy().sum() == pytest.approx(np.log(own / (1 - own)), abs=1e-4)


def test_a_model_of_a_dataset_reads_a_file_of_its_numbers(run):
    x, y = pictures()
    fitted = pp.Classifier(pp.LDA(shrinkage=0.5)).fit(TensorDataset(x, y))
    fitted.save("model.safetensors")
    pd.DataFrame(x.flatten(1).numpy()).to_csv("rows.csv", index=False, header=False)

    assert run("predict", "model_path=model.safetensors", "data.path=rows.csv", "output=out.csv").status == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")[["p_0", "p_1", "p_2"]], fitted.predict_proba(x), atol=1e-4)


class Shaped(Plain):
    """As Hugging Face's Dataset, it has a shape, gives dicts, and is no subclass of torch's."""

    @property
    def shape(self):
        return len(self), len(self[0])

    def to_pandas(self):
        return pd.DataFrame(self.items)


def test_a_dataset_may_have_a_shape():
    x, y = pictures()
    shaped = Shaped({"x": image, "label": int(label)} for image, label in zip(x, y, strict=True))

    fitted = pp.Classifier(pp.KNN()).fit(shaped)

    expected = pp.Classifier(pp.KNN()).fit(x.flatten(1), y).predict_proba(x.flatten(1))
    np.testing.assert_allclose(fitted.predict_proba(shaped), expected, atol=1e-6)


def test_such_a_dataset_of_plain_cells_is_still_a_table():
    shaped = Shaped({"size": at % 7 / 2, "tree": ["oak", "elm"][at % 2]} for at in range(40))

    fitted = pp.Classifier(pp.KNN()).fit(shaped, np.arange(40) % 2)

    assert fitted.feature_names_in_.tolist() == ["size", "tree"]
