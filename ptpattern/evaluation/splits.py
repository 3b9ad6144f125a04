"""Dividing rows into those to learn from and those to be judged on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from ptpattern.data import Rows
from ptpattern.errors import InputError, listing, note, option, quiet
from ptpattern.estimators import EncodedTable
from ptpattern.evaluation.forward_splits import forward_folds, forward_hold_out, require_forward
from ptpattern.options import Count, Fraction, check_option

TEST_SHARE = 0.2
_MOST_FOR_FOLDS = 50_000  # rows, beyond which one hold-out tells enough
_STREAM_HELD = 4  # parts at most, so that the held-out rows of a stream fit in memory


@dataclass(frozen=True)
class Splits:
    method: str
    rows: Rows  # those that the tests index
    tests: Sequence[Tensor]
    trains: Sequence[Tensor | slice] | None = None  # by default, all rows but the test's
    first: int = 1  # the number of the first of these folds

    def __iter__(self) -> Iterator[tuple[Tensor | slice, Tensor]]:
        for number, test in enumerate(self.tests):
            if self.trains is None:
                kept = torch.ones(len(self.rows), dtype=torch.bool, device="cpu").index_fill_(0, test, False)
                yield kept.nonzero()[:, 0], test
            else:
                yield self.trains[number], test

    def stages(self, most: int) -> list["Splits"]:
        """Cut the folds into runs of neighbours: of one each, unless there are more than `most`."""
        count = len(self.tests)
        cuts = np.linspace(0, count, 1 + (count if count <= most else 5)).astype(int).tolist()
        return [
            replace(self, tests=self.tests[start:stop], trains=self.trains and self.trains[start:stop], first=start + 1)
            for start, stop in pairwise(cuts)
        ]

    @cached_property
    def order(self) -> Tensor:
        """Arranges the tests' rows, end to end, by repeat and then by position."""
        positions, order = torch.cat(list(self.tests)).sort(stable=True)
        repeat = torch.arange(len(order), device="cpu") - torch.searchsorted(positions, positions)
        return order[repeat.argsort(stable=True)]

    @cached_property
    def positions(self) -> Tensor:
        return torch.cat(list(self.tests))[self.order]


def make_splits(
    encoded: EncodedTable, folds: Any, seed: int, repeats: int = 1, test_share: float = TEST_SHARE
) -> Splits:
    """Split by a number of folds, "auto", "loo", "holdout", a scikit-learn splitter or (train, test) pairs."""
    check_option(option("repeats"), repeats, Count)
    check_option(option("test_share"), test_share, Fraction)
    if isinstance(folds, np.ndarray):
        folds = list(folds)
    if isinstance(folds, str):
        check_option(option("folds"), folds, Literal["auto", "kfold", "loo", "holdout"])
    if isinstance(folds, Integral) and int(folds) < 2:
        raise InputError(f"{option('folds', folds)} is not possible. Give 2 or more.")
    if folds == "auto" and test_share != TEST_SHARE:
        folds = "holdout"
    _refuse_idle_options(folds, repeats, test_share, encoded.streamed)
    if encoded.streamed:
        return _streamed(encoded, folds, test_share)
    rows = encoded.parts[0]
    y, groups = rows.y.cpu().numpy(), None if rows.group is None else rows.group.cpu().numpy()
    if not isinstance(folds, str | Integral):
        return _given(rows, folds, y, groups)
    if groups is not None and len(np.unique(groups)) < 2:
        raise InputError(f"all rows are one group, so none can be held out. Check {option('groups')}.")
    if rows.time is not None:
        return _forward(rows, folds, repeats, test_share)
    if folds in ("auto", "kfold"):
        unusual = "loo" if len(y) < 100 else "holdout"
        folds = 5 if folds == "kfold" or repeats > 1 or 100 <= len(y) <= _MOST_FOR_FOLDS else unusual
    generator = np.random.default_rng(seed)
    if folds == "loo":
        method, numbers = "loo", [np.arange(len(y)) if groups is None else groups]
    elif folds == "holdout":
        method, numbers = "holdout", [_held(y, groups, test_share, generator) for _ in range(repeats)]
    else:
        method, count = "kfold", _fold_count(int(folds), y, groups, encoded.labels.names)
        numbers = [_dealt(y, groups, count, generator) for _ in range(repeats)]
    tests = []
    for fold in map(torch.from_numpy, numbers):  # each row's fold, or -1
        sizes = torch.bincount(fold + 1).tolist()
        tests += [test for test in fold.argsort(stable=True).split(sizes)[1:] if len(test)]
    if not tests or max(map(len, tests)) == len(y):
        raise InputError(f"{len(y)} rows are too few to hold some out in this way. Pass {option('folds', 'loo')}.")
    return Splits(method, rows, tests)


def _forward(rows: Rows, folds: Any, repeats: int, test_share: float) -> Splits:
    if folds == "loo" or repeats > 1:
        wrong = option("repeats") if repeats > 1 else option("folds", "loo")
        raise InputError(f"{wrong} would shuffle the past and the future. Leave out that, or {option('time')}.")
    if folds == "holdout" or (folds == "auto" and len(rows) > _MOST_FOR_FOLDS):
        method, pairs = "holdout", forward_hold_out(rows, test_share)
    else:
        method, pairs = "kfold", forward_folds(rows, 5 if isinstance(folds, str) else int(folds))
    return Splits(method, rows, [test for _, test in pairs], [train for train, _ in pairs])


def _refuse_idle_options(folds: Any, repeats: int, test_share: float, streamed: bool) -> None:
    if test_share != TEST_SHARE and folds != "holdout":
        raise InputError(f"{option('test_share')} is the share of a hold-out. Pass {option('folds', 'holdout')} too.")
    if repeats > 1 and (streamed or folds == "loo" or not isinstance(folds, str | Integral)):
        raise InputError(f"{option('repeats')} has no effect, as these folds are always the same. Leave it out.")


def _fold_count(wanted: int, y: np.ndarray, groups: np.ndarray | None, classes: Sequence[str]) -> int:
    most, what = (len(y), "rows") if groups is None else (len(np.unique(groups)), "groups")
    if wanted > most:
        note(f"there are only {most} {what}, so there are {most} folds and not {wanted}.")
    count = min(wanted, most)
    if small := [name for name, size in zip(classes, np.bincount(y), strict=False) if size < count]:
        note(f"there are fewer rows of {listing(small)} than the {count} folds, so their figures are rough.")
    return count


def _shuffled_by_class(y: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Return each row's place when the classes are shuffled and laid end to end."""
    return np.lexsort((generator.random(len(y)), y)).argsort()


def _dealt(y: np.ndarray, groups: np.ndarray | None, count: int, generator: np.random.Generator) -> np.ndarray:
    if groups is None:
        return _shuffled_by_class(y, generator) % count
    # Each group, the largest first, goes to the fold that has least of its classes so far.
    table = np.zeros((groups.max() + 1, y.max() + 1))
    np.add.at(table, (groups, y), 1 / np.bincount(y)[y])
    held, fold_of = np.zeros((count, table.shape[1])), np.zeros(len(table), dtype=np.int64)
    for group in np.lexsort((generator.random(len(table)), -np.bincount(groups))):
        fold_of[group] = np.lexsort((held.sum(1), (held @ table[group]).round(12)))[0]
        held[fold_of[group]] += table[group]
    return fold_of[groups]


def _held(y: np.ndarray, groups: np.ndarray | None, share: float, generator: np.random.Generator) -> np.ndarray:
    if groups is None:
        place = _shuffled_by_class(y, generator)
        return np.where(np.floor((place + 1) * share + 1e-9) > np.floor(place * share + 1e-9), 0, -1)
    count = min(20, len(np.unique(groups)))
    folds = _dealt(y, groups, count, generator)
    held = generator.permutation(count)[: max(1, round(share * count))]
    return np.where(np.isin(folds, held), 0, -1)


def _given(rows: Rows, folds: Any, y: np.ndarray, groups: np.ndarray | None) -> Splits:
    try:
        with quiet(UserWarning):
            pairs = folds.split(np.zeros((len(y), 1)), y, groups) if hasattr(folds, "split") else folds
            positions = np.arange(len(y))
            trains, tests = zip(*((positions[train], positions[test]) for train, test in pairs), strict=True)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"folds={folds!r} cannot split these rows: {error}") from None
    if groups is not None and any(np.isin(groups[b], groups[a]).any() for a, b in zip(trains, tests, strict=True)):
        raise InputError("these folds split a group. Give a number of folds, or a splitter such as GroupKFold.")
    if rows.time is not None:
        require_forward(rows.time.numpy(force=True), trains, tests)
    return Splits("custom", rows, list(map(torch.from_numpy, tests)), list(map(torch.from_numpy, trains)))


def _streamed(encoded: EncodedTable, folds: Any, share: float) -> Splits:
    if folds not in ("auto", "holdout") or len(encoded.parts) < 2:
        raise InputError("a stream is validated on one hold-out, of a large file. Pass validation=holdout or none.")
    count = min(_STREAM_HELD, math.ceil(share * len(encoded.parts) - 1e-9) or 1, len(encoded.parts) - 1)
    parts = list(encoded.parts[:count])
    rows = Rows.joined(parts, sum(map(len, parts)))
    return Splits("holdout", rows, [torch.arange(len(rows), device="cpu")], [slice(count, None)])
