import numpy as np
import pytest
from sklearn.model_selection import KFold

import ptpattern as pp
from ptpattern.estimators.splits import make_splits
from ptpattern.training.batches import InnerSplit


def encoded(y, groups=None):
    return pp.Classifier().encode(np.random.default_rng(0).normal(size=(len(y), 2)), y, groups=groups)


@pytest.mark.parametrize("seed", range(5))
def test_folds_hold_each_row_once_and_each_class_evenly(seed):
    y = np.random.default_rng(seed).choice(4, 203, p=[0.6, 0.3, 0.07, 0.03])
    splits = make_splits(encoded(y), 5, seed)
    counts = np.array([np.bincount(y[test], minlength=4) for _, test in splits])

    assert sorted(np.concatenate(splits.tests)) == list(range(203))
    assert all(len({*train.tolist(), *test.tolist()}) == len(train) + len(test) >= 203 - 4 for train, test in splits)
    assert len({tuple(np.bincount(y[train])) for train, _ in splits}) == 1
    assert np.ptp(counts, axis=0).max() <= 1


@pytest.mark.parametrize("folds", [3, "loo", "holdout", "auto"])
@pytest.mark.parametrize("seed", range(3))
def test_no_group_is_ever_split(folds, seed):
    generator = np.random.default_rng(seed)
    y, groups = generator.integers(0, 3, 300), generator.zipf(1.5, 300).clip(max=25)
    table = encoded(y, groups)
    for train, test in make_splits(table, folds, seed, repeats=1 if folds == "loo" else 2):
        assert not set(groups[train.numpy()]) & set(groups[test.numpy()])
    stopping = InnerSplit(table.dataset(pp.Classifier(seed=seed).run()), held=seed)

    assert not set(stopping.held_out().group.tolist()) & set(stopping.kept().parts[0].group.tolist())


def test_a_splitter_that_splits_a_group_is_refused():
    with pytest.raises(pp.InputError, match="split a group"):
        make_splits(encoded(np.arange(40) % 2, np.arange(40) % 7), KFold(4), 0)


@pytest.mark.parametrize(("rows", "method", "tests"), [(99, "kfold", 10), (100, "kfold", 5), (50_001, "holdout", 1)])
def test_auto_follows_the_number_of_rows(rows, method, tests):
    splits = make_splits(encoded(np.arange(rows) % 2), "auto", 0)

    assert (splits.method, len(splits.tests)) == (method, tests)


def test_a_class_with_fewer_rows_than_folds_works_with_a_note(blobs):
    with pytest.warns(pp.Note, match="fewer rows of '3'"):
        result = pp.cross_validate(pp.QDA(), blobs[0], np.r_[blobs[1][:-1], 3])

    assert np.isfinite(result.log_proba).all()
    assert result.metrics["per_class"]["3"]["recall"] == 0
