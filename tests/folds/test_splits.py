import numpy as np
import pytest
from sklearn.model_selection import KFold, StratifiedGroupKFold

import ptpattern as pp
from ptpattern.folds.options import make_splits
from ptpattern.training.inner_split import InnerSplit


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
    stopping = InnerSplit(table.dataset(pp.Classifier(seed=seed).run()), fold=seed)

    assert not set(stopping.held_out().group.tolist()) & set(stopping.kept().parts[0].group.tolist())


def unequal_groups(count, seed):
    generator = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), generator.integers(10, 120, count))
    return (generator.random(len(groups)) < generator.uniform(0.1, 0.9, count)[groups]).astype(int), groups


@pytest.mark.parametrize("folds", [5, "holdout"])
@pytest.mark.parametrize("table", range(5))
def test_seeds_and_repeats_divide_a_few_groups_in_other_ways(table, folds):
    y, groups = unequal_groups(8, table)
    rows = encoded(y, groups)

    def tested(splits):
        return {frozenset(groups[test.numpy()]) for _, test in splits}

    once = tested(make_splits(rows, folds, 0))
    by_seed = set().union(*(tested(make_splits(rows, folds, seed)) for seed in range(10)))
    by_repeat = tested(make_splits(rows, folds, 0, repeats=10))

    assert min(len(by_seed), len(by_repeat)) >= len(once) + 3


@pytest.mark.parametrize("count", [8, 12, 40])
def test_folds_of_a_few_groups_share_the_classes_as_evenly_as_scikit_learns(count):
    def unevenness(y, splits):
        return np.std([np.bincount(y[test], minlength=2) / np.bincount(y) for _, test in splits], axis=0).mean()

    own = []
    peer = []
    for seed in range(10):
        y, groups = unequal_groups(count, seed)
        own.append(unevenness(y, make_splits(encoded(y, groups), 5, seed)))
        peer.append(unevenness(y, StratifiedGroupKFold(5).split(y, y, groups)))

    assert np.mean(own) <= np.mean(peer)


@pytest.mark.parametrize("seed", range(10))
def test_every_fold_tests_one_of_a_few_ill_patients(seed):
    groups = unequal_groups(40, seed)[1]
    y = (groups < 5).astype(int)

    assert [len(set(y[test])) for _, test in make_splits(encoded(y, groups), 5, seed)] == [2] * 5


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
