"""What is too large or too small is refused by name, or is handled in bounded memory."""

import warnings

import numpy as np
import pandas as pd
import pytest

import ptpattern as pp
from ptpattern.runtime import devices, memory
from ptpattern.saving import model_file

pytestmark = pytest.mark.filterwarnings("ignore::ptpattern.errors.Caution")


@pytest.mark.parametrize(("scale", "dtype"), [(1e155, float), (-1e300, float), (1e-320, float), (1e-42, np.float32)])
@pytest.mark.parametrize("estimator", [pp.Classifier(), pp.QDA(), pp.Clusterer(k=2)], ids=repr)
def test_numbers_whose_squares_overflow_are_refused_by_column(blobs, estimator, scale, dtype):
    with pytest.raises(pp.InputError, match=r"column '2' .* limit"):
        estimator.fit((blobs[0] * [1, 1, scale, 1]).astype(dtype), blobs[1])


@pytest.mark.parametrize(("scale", "dtype"), [(1e119, float), (1e-120, float), (1e29, np.float32), (1e-30, np.float32)])
def test_numbers_just_within_the_limits_give_the_usual_answer(blobs, model, scale, dtype):
    X, y = blobs
    if isinstance(model, pp.Rules):
        pytest.skip("its thresholds are in the columns' units")
    scaled = (X * scale).astype(dtype)

    assert pp.Classifier(model).fit(scaled, y).score(scaled, y) >= pp.Classifier(model).fit(X, y).score(X, y) - 0.05


@pytest.mark.parametrize("weight", [1e308, 1e-320])
def test_extreme_weights_are_refused(blobs, weight):
    with pytest.raises(pp.InputError, match="largest sample weight"):
        pp.Classifier().fit(*blobs, sample_weight=np.full(120, weight))


def test_weights_just_within_the_limit_give_the_usual_answer(blobs, model):
    heavy = pp.Classifier(model).fit(*blobs, sample_weight=np.full(120, 1e30))

    assert heavy.score(*blobs) >= pp.Classifier(model).fit(*blobs).score(*blobs) - 0.05


def test_many_tiny_classes_or_empty_columns_give_one_note_each():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 2))).reindex(columns=range(40)).add_prefix("c")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pp.Classifier(pp.Prototypes()).fit(X, [f"class {row // 2}" for row in range(80)])

    assert [("left out" in str(each.message), "too few" in str(each.message)) for each in caught] == [(1, 0), (0, 1)]


def test_a_kept_column_of_many_categories_is_not_spread_over_as_many_columns():
    X = pd.DataFrame({"code": [f"c{row % 1500}" for row in range(3000)] + ["common"] * 5})
    classifier = pp.Classifier(pp.KNN(), keep=["code"]).fit(X, np.arange(3005) % 2)
    with pytest.warns(pp.Note, match="1,000 commonest categories of 'code'"):
        names = pp.Clusterer(k=2, keep=["code"], restarts=1).fit(X).features_[-1].names_

    assert (classifier.model_.inputs_, len(names), "code=common" in names) == (2, 1000, True)


@pytest.mark.parametrize(
    ("membership", "folder", "names"),
    [("0::/job/step", "job", memory._UNIFIED), ("4:memory:/x", "memory", memory._LEGACY)],
)
def test_free_memory_is_that_of_the_container(tmp_path, monkeypatch, membership, folder, names):
    (group := tmp_path / folder).mkdir()
    for name, text in {names[0]: "9000", names[1]: "5000", "memory.stat": f"anon 1\n{names[2]} 700\n"}.items():
        (group / name).write_text(text)
    (tmp_path / "membership").write_text(f"1:cpu:/\n{membership}\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")

    assert memory.free_host_bytes() == 4700


@pytest.mark.parametrize("variables", [{"MEM_PER_NODE": "100"}, {"MEM_PER_CPU": "50", "CPUS_ON_NODE": "2"}])
def test_work_beyond_a_slurm_jobs_memory_is_refused(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)

    with pytest.raises(pp.InputError, match=r"0\.0 GB are free"):
        pp.QDA().fit(np.eye(6, 1200), np.arange(6) % 2)


@pytest.mark.parametrize(
    ("model", "shape", "classes"), [(pp.Forest(), (5000, 10), 1000), (pp.Boosting(20), (200, 20_000), 2)], ids=str
)
def test_trees_that_would_not_fit_in_memory_are_refused_before_they_grow(monkeypatch, model, shape, classes):
    monkeypatch.setattr(devices, "free_host_bytes", lambda: 3e9)
    monkeypatch.delattr(type(model), "grown")
    X = np.random.default_rng(0).normal(size=shape)

    with pytest.raises(pp.InputError, match=r"needs about .* but 3\.0 GB are free"):
        model.fit(X, np.arange(len(X)) % classes)


def test_a_description_too_long_for_the_header_is_saved_whole(mixed, tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "_LONGEST_METADATA", 100)
    classifier = pp.Classifier().fit(*mixed)
    classifier.save(tmp_path / "model")
    header = int.from_bytes((content := (tmp_path / "model").read_bytes())[:8], "little")

    assert b"oak" not in content[:header]
    pd.testing.assert_frame_equal(pp.load(tmp_path / "model").decide(mixed[0]), classifier.decide(mixed[0]))
