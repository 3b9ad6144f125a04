"""The folds of a validation, from the user's options."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal

import numpy as np
import torch

from ptpattern.data import Rows
from ptpattern.data.splitter import Pair, Splitter
from ptpattern.errors import InputError, listing, note, option, quiet
from ptpattern.folds.splits import Splits
from ptpattern.options import Count, Fraction, check_option
from ptpattern.pipeline.encoded_table import EncodedTable

TEST_SHARE = 0.2
_FEW_ROWS = 100  # a table with fewer rows gets ten folds under "auto"
MOST_ROWS_FOR_FOLDS = 50_000  # rows; for a larger table, one hold-out tells enough
_MOST_HELD_PARTS = 4  # the most parts of a stream that are held out, so that they fit in memory
_FEW_COPIES = 0.01  # a smaller share of duplicate rows would hardly widen an interval


def make_splits(
    encoded: EncodedTable, folds: Any, seed: int, repeats: int = 1, test_share: float = TEST_SHARE
) -> Splits:
    """Split by a number of folds, "auto", "loo", "holdout", a scikit-learn splitter or (train, test) pairs."""
    folds = _checked(folds, repeats, test_share, encoded.streamed)
    if encoded.streamed:
        return _stream_hold_out(encoded, folds, test_share)
    rows = encoded.parts[0]
    if not isinstance(folds, str | Integral):
        return _of_pairs("custom", rows, _custom_pairs(rows, folds))
    if rows.group is not None and len(rows.group.unique()) < 2:
        raise InputError(f"all rows are one group, so none can be held out. Check {option('groups')}.")
    if rows.time is not None and (folds == "loo" or repeats > 1):
        wrong = option("repeats") if repeats > 1 else option("folds", "loo")
        raise InputError(f"{wrong} would shuffle the past and the future. Leave out that, or {option('time')}.")
    if folds == "loo":
        unit = torch.arange(len(rows), device="cpu") if rows.group is None else rows.group.cpu()
        return Splits("loo", rows, unit.argsort(stable=True).split(unit.bincount().tolist()))
    splitter = Splitter.of(rows)
    seeds = [seed + 2**20 * repeat for repeat in range(repeats)]
    if folds == "holdout" or (folds == "auto" and len(rows) > MOST_ROWS_FOR_FOLDS and repeats == 1):
        method = "holdout"
        pairs = [pair for each in seeds for pair in splitter.hold_out(test_share, each)]
    else:
        n_folds = _fold_count(folds, splitter, encoded.labels.names)
        method = "kfold"
        pairs = [pair for each in seeds for pair in splitter.folds(n_folds, each)]
        if rows.time is not None and len(pairs) < n_folds:
            note(f"too many rows share their time for {n_folds} folds, so there are {len(pairs)}.")
    if rows.weight is not None:
        has_weight = rows.weight.numpy(force=True) > 0
        pairs = [(train, test) for train, test in pairs if has_weight[train].any()]
        if not any(has_weight[test].any() for _, test in pairs):
            raise InputError("the rows to learn from, or those to test, all have the weight 0. Leave such rows out.")
    if not all(len(train) and len(test) for train, test in pairs):
        raise InputError(f"{len(rows)} rows are too few to hold some out in this way. Pass {option('folds', 'loo')}.")
    if rows.group is None and splitter.group_count < (1 - _FEW_COPIES) * len(rows):
        note(
            f"{len(rows) - splitter.group_count:,} rows are copies of others. Validation keeps each with its original."
        )
        rows = replace(rows, group=torch.from_numpy(splitter.group).to(rows.y.device))
    return replace(_of_pairs(method, rows, pairs), seed=seed)


def _of_pairs(method: str, rows: Rows, pairs: Sequence[Pair]) -> Splits:
    trains, tests = ([torch.from_numpy(positions) for positions in side] for side in zip(*pairs, strict=True))
    return Splits(method, rows, tests, trains)


def _checked(folds: Any, repeats: int, test_share: float, streamed: bool) -> Any:
    """Refuse options that are impossible or have no effect, and return the folds."""
    check_option(option("repeats"), repeats, Count)
    check_option(option("test_share"), test_share, Fraction)
    if isinstance(folds, np.ndarray):
        folds = list(folds)
    if isinstance(folds, str):
        check_option(option("folds"), folds, Literal["auto", "kfold", "loo", "holdout"])
    if isinstance(folds, Integral) and int(folds) < 2:
        raise InputError(f"{option('folds', folds)} is not possible. Give 2 or more.")
    if not test_share:
        raise InputError(f"{option('test_share', test_share)} holds no row out. Give a share above 0.")
    if test_share != TEST_SHARE and folds not in ("auto", "holdout"):
        raise InputError(f"{option('test_share')} is the share of a hold-out. Pass {option('folds', 'holdout')} too.")
    if repeats > 1 and (streamed or folds == "loo" or not isinstance(folds, str | Integral)):
        raise InputError(f"{option('repeats')} has no effect, as these folds are always the same. Leave it out.")
    return folds if test_share == TEST_SHARE else "holdout"


def _fold_count(folds: Any, splitter: Splitter, classes: Sequence[str]) -> int:
    """Return the number of folds, with a note if there are too few groups, or too few rows of a class."""
    if splitter.time is not None:
        return 5 if isinstance(folds, str) else int(folds)
    if isinstance(folds, str):
        folds = min(10, splitter.group_count) if folds == "auto" and len(splitter.y) < _FEW_ROWS else 5
    n_groups = splitter.group_count
    if folds > n_groups:
        what = "rows" if splitter.group is None else "groups"
        note(f"there are only {n_groups} {what}, so there are {n_groups} folds and not {folds}.")
    n_folds = min(int(folds), n_groups)
    small = [name for name, size in zip(classes, np.bincount(splitter.y), strict=False) if size < n_folds]
    if small:
        note(f"there are fewer rows of {listing(small)} than the {n_folds} folds, so their figures are rough.")
    return n_folds


def _custom_pairs(rows: Rows, folds: Any) -> list[Pair]:
    """Return the user's splitter or pairs as positions. Raise if they split a group, or learn from the future."""
    y, groups, time = (None if part is None else part.numpy(force=True) for part in (rows.y, rows.group, rows.time))
    positions = np.arange(len(rows))
    try:
        with quiet(UserWarning):
            given = folds.split(np.zeros((len(rows), 1)), y, groups) if hasattr(folds, "split") else folds
            pairs = [(positions[train], positions[test]) for train, test in given]
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"folds={folds!r} cannot split these rows: {error}") from None
    if not pairs:
        raise InputError(f"folds={folds!r} has no split. Give some (train, test) pairs, or a number.")
    if groups is not None and any(np.isin(groups[test], groups[train]).any() for train, test in pairs):
        raise InputError("these folds split a group. Give a number of folds, or a splitter such as GroupKFold.")
    if time is not None and any(time[train].max(initial=-1) > time[test].min() for train, test in pairs):
        remedy = f"Give a number, or no {option('time')}"
        raise InputError(f"these folds learn from rows after those that they test. {remedy}.")
    return pairs


def _stream_hold_out(encoded: EncodedTable, folds: Any, share: float) -> Splits:
    """Return the one hold-out of a stream: its first parts are tested, and the rest are learnt from."""
    if folds not in ("auto", "holdout") or len(encoded.parts) < 2:
        raise InputError("a stream is validated on one hold-out, of a large file. Pass validation=holdout or none.")
    n_held_parts = min(_MOST_HELD_PARTS, math.ceil(share * len(encoded.parts) - 1e-9) or 1, len(encoded.parts) - 1)
    parts = list(encoded.parts[:n_held_parts])
    rows = Rows.joined(parts, sum(map(len, parts)))
    return Splits("holdout", rows, [torch.arange(len(rows), device="cpu")], [slice(n_held_parts, None)])
