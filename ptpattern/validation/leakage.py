"""Signs that a score is too good: a column that gives the label away, and rows that validation has seen before."""

import numpy as np
import torch

from ptpattern.data import Rows
from ptpattern.data.copies import copy_groups
from ptpattern.data.hashing import mixed, row_hashes
from ptpattern.errors import caution, listing, option
from ptpattern.folds.splits import Splits
from ptpattern.pipeline.encoded_table import EncodedTable

_SCREENED_ROWS = 512  # rows on which every column is screened; also about the most folds that are checked for copies
_EXAMINED_ROWS = 50_000  # rows on which the suspect columns are then examined
_MANY_COPIES = 0.1  # the share of duplicated held-out rows, beyond what chance gives, that gets a warning


def warn_of_leaks(encoded: EncodedTable, splits: Splits) -> None:
    """Warn if held-out rows are copies of training rows, or if a single column gives the label away."""
    rows = encoded.parts[0]
    copy_of = copy_groups(rows.x.numpy(force=True), rows.y.numpy(force=True))
    if copy_of is not None and not encoded.streamed:
        share = _share_seen(copy_of, splits)
        if share >= _MANY_COPIES:
            found = f"{share:.0%} of the held-out rows are copies of rows that their fold has learnt"
            caution(f"{found}, so the scores may be too good. Delete them, or join them with {option('groups')}.")
    if rows.source:  # the items of a torch Dataset have no columns to examine
        return
    # Copies, and the rows of a group, may agree on any column and on the label. One of them stands for all.
    unit = copy_of if rows.group is None else rows.group.numpy(force=True)
    independent = np.arange(len(rows)) if unit is None else np.unique(unit, return_index=True)[1]
    _warn_of_columns(encoded, np.random.default_rng(0).permutation(independent)[:_EXAMINED_ROWS])


def _share_seen(copy_of: np.ndarray, splits: Splits) -> float:
    """Return the share of held-out rows that are copies of rows that their fold learns from.

    The usual folds keep copies together, but the user's own, leave-one-out, groups and times may not.
    """
    some_folds = (splits[number] for number in range(0, len(splits), 1 + len(splits) // _SCREENED_ROWS))
    original = torch.from_numpy(copy_of)
    seen = [np.isin(original[test], original[train], kind="table") for train, test in some_folds]
    return float(np.concatenate(seen).mean())


def _warn_of_columns(encoded: EncodedTable, chosen: np.ndarray) -> None:
    """Warn of columns that give the label away among the `chosen` rows, by their values or by being missing."""
    rows = encoded.parts[0]
    names = encoded.schema.plain.names
    classes = encoded.labels.names
    x = rows.x[:, : len(names)].numpy(force=True)
    y = rows.y.numpy(force=True)[chosen]
    screened = x[chosen[:_SCREENED_ROWS]]
    n_distinct = _distinct_values(screened)
    repeating = np.flatnonzero(n_distinct <= 0.75 * len(screened))
    suspects = repeating[_determines_class(screened[:, repeating], y[:_SCREENED_ROWS], slack=6)]
    leaking = [names[at] for at in suspects[_determines_class(x[np.ix_(chosen, suspects)], y)]]
    two_valued = np.flatnonzero(n_distinct == 2)
    leaking += [names[at] for at in two_valued if names[at] not in leaking and _marks_one_class(x[chosen, at], y)]
    remedy = "If it is not known when you predict, the scores are too good: pass"
    if leaking:
        found = f"{listing(leaking)} tells the class by itself, as if it were the label under other names"
        as_groups = f"If it names a subject that has several rows, give it as {option('groups')} too"
        caution(f"{found}. {remedy} {option('drop', leaking[:8])}. {as_groups}.")
    incomplete = [at for at in np.flatnonzero(np.isnan(x.sum(0))) if names[at] not in leaking]
    revealed = {names[at]: _class_of_missing(np.isnan(x[chosen, at]), y) for at in incomplete}
    found_in = {name: found for name, found in revealed.items() if found}
    if found_in:
        (name, (state, index)), *others = found_in.items()
        likewise = f", and likewise {listing(dict(others))}" if others else ""
        found = f"column {name!r} is {state} only for the class {classes[index]!r}{likewise}"
        caution(f"{found}. {remedy} {option('drop', list(found_in)[:8])}.")


def warn_of_overlap(encoded: EncodedTable, test: Rows, name: str) -> None:
    """Warn if more rows of a test file are training rows than duplicates in the training table would explain."""
    if test.source or encoded.parts[0].source:
        return
    hashes = np.concatenate(list(map(_hashes, encoded.parts)))
    counts = np.unique(hashes, return_counts=True)[1]
    seen = np.isin(_hashes(test), hashes).mean()
    expected = counts[counts > 1].sum() / len(hashes)
    if seen - expected >= _MANY_COPIES:
        caution(f"{seen:.0%} of the rows of {name} are training rows too, so its scores may be too good.")


def _hashes(rows: Rows) -> np.ndarray:
    """Return a hash of each row's values and class."""
    return row_hashes(rows.x.numpy(force=True)) + mixed(rows.y.numpy(force=True).astype(np.uint64))


def _distinct_values(x: np.ndarray) -> np.ndarray:
    """Return how many different values each column has. All that are missing count as one."""
    ordered = np.sort(x, axis=0)  # NaN goes last
    return 1 + np.count_nonzero((ordered[1:] != ordered[:-1]) & ~np.isnan(ordered[:-1]), axis=0)


def _determines_class(x: np.ndarray, y: np.ndarray, slack: int = 0) -> np.ndarray:
    """Say for each column whether its values repeat, and rows with equal values share a class far beyond chance.

    With `slack`, this is a loose screen, which only rules out the columns that clearly do not.
    """
    # In sorted order, a pair is two adjacent rows with equal values, and a clash is a pair of different classes.
    order = np.argsort(x.T, kind="stable")
    values = np.take_along_axis(x.T, order, 1)
    labels = y[order]
    same = (values[:, 1:] == values[:, :-1]) | (np.isnan(values[:, 1:]) & np.isnan(values[:, :-1]))
    pairs = same.sum(1)
    clashes = (same & (labels[:, 1:] != labels[:, :-1])).sum(1)
    by_chance = pairs * (1 - np.square(np.bincount(y) / len(y)).sum())
    if slack:
        return clashes <= by_chance / 10 + slack
    return (pairs >= 0.75 * len(y)) & (by_chance >= 10) & (clashes <= by_chance / 25)


def _marks_one_class(values: np.ndarray, y: np.ndarray) -> bool:
    """Say whether one value of a two-valued column occurs in the rows of one class, and almost nowhere else."""
    for marked in (values == values[0], values != values[0]):
        is_class = y == np.bincount(y[marked], minlength=1).argmax()
        fewer = min(is_class.sum(), (~is_class).sum())
        if fewer >= 20 and (is_class != marked).sum() <= fewer / 50:
            return True
    return False


def _class_of_missing(is_missing: np.ndarray, y: np.ndarray) -> tuple[str, int] | None:
    """Return ("filled", c) if only class c has values in a column, or ("empty", c) if just about all of c lack them.

    Return None if missing values reveal no class.
    """
    sizes = np.bincount(y)
    for state, among, min_share_of_class in (("filled", ~is_missing, 0.0), ("empty", is_missing, 0.9)):
        counts = np.bincount(y[among], minlength=len(sizes))
        top = int(counts.argmax())
        strays = counts.sum() - counts.max()
        share = sizes[top] / len(y)
        is_chance = share ** counts[top] > 1e-6
        has_few_strays = strays <= counts.sum() * (1 - share) / 50
        if has_few_strays and counts[top] >= min_share_of_class * sizes[top] and not is_chance:
            return state, top
    return None
