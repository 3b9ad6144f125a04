"""Signs that a score is too good: a column that gives the label away, and rows that validation has seen before."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ptpattern.data import Rows
from ptpattern.data.hashing import mixed, row_hashes
from ptpattern.errors import caution, listing, option
from ptpattern.estimators import EncodedTable

_SCREENED, _EXAMINED = 512, 50_000  # rows
_MANY_COPIES = 0.1  # of the rows, beyond what chance gives


def warn_of_leaks(encoded: EncodedTable) -> None:
    rows, copies = encoded.parts[0], _share_of_copies(encoded.parts)
    is_pasted = copies >= _MANY_COPIES and not _repeat_by_nature(encoded.parts, copies)
    if is_pasted:
        caution(
            f"{copies:.0%} of the rows are copies of other rows, so validation meets rows that it has learnt, and "
            f"its scores may be too good. Delete the copies, or keep them together with {option('groups')}."
        )
    # Copies, and the rows of a group, may agree on any column and on the label. One of them stands for all.
    unit = rows.group.numpy(force=True) if rows.group is not None else _hashes(rows) if is_pasted else None
    independent = np.arange(len(rows)) if unit is None else np.unique(unit, return_index=True)[1]
    _warn_of_columns(encoded, np.random.default_rng(0).permutation(independent)[:_EXAMINED])


def _warn_of_columns(encoded: EncodedTable, chosen: np.ndarray) -> None:
    rows, names, classes = encoded.parts[0], encoded.schema.plain.names, encoded.labels.names
    x, y = rows.x[:, : len(names)].numpy(force=True), rows.y.numpy(force=True)[chosen]
    suspects = np.flatnonzero(_names_the_class(x[chosen[:_SCREENED]], y[:_SCREENED], slack=6))
    telling = [names[at] for at in suspects[_names_the_class(x[np.ix_(chosen, suspects)], y)]]
    flags = np.flatnonzero([len(np.unique(values)) == 2 for values in x[chosen[:_SCREENED]].T])
    telling += [names[at] for at in flags if names[at] not in telling and _marks_one_class(x[chosen, at], y)]
    remedy = "If it is not known when you predict, the scores are too good: pass"
    if telling:
        found = f"{listing(telling)} tells the class by itself, as if it were the label under other names"
        caution(f"{found}. {remedy} {option('drop', telling[:8])}.")
    gappy = [at for at in np.flatnonzero(np.isnan(x.sum(0))) if names[at] not in telling]
    gaps = {names[at]: _class_of_gaps(np.isnan(x[chosen, at]), y) for at in gappy}
    if found_in := {name: found for name, found in gaps.items() if found}:
        (name, (state, index)), *others = found_in.items()
        likewise = f", and likewise {listing(dict(others))}" if others else ""
        found = f"column {name!r} is {state} only for the class {classes[index]!r}{likewise}"
        caution(f"{found}. {remedy} {option('drop', list(found_in)[:8])}.")


def warn_of_overlap(encoded: EncodedTable, test: Rows, name: str) -> None:
    """Caution if a test file has more rows of the training table than that table's own repeats would explain."""
    hashes = np.concatenate(list(map(_hashes, encoded.parts)))
    counts = np.unique(hashes, return_counts=True)[1]
    seen, expected = np.isin(_hashes(test), hashes).mean(), counts[counts > 1].sum() / len(hashes)
    if seen - expected >= _MANY_COPIES:
        caution(f"{seen:.0%} of the rows of {name} are training rows too, so its scores may be too good.")


def _hashes(rows: Rows, shuffled: bool = False) -> np.ndarray:
    """Return a number for each row's values and class; or with each column shuffled, for what chance would give."""
    x = rows.x.numpy(force=True)
    x = np.random.default_rng(0).permuted(x, axis=0) if shuffled else x
    return row_hashes(x) + mixed(rows.y.numpy(force=True).astype(np.uint64))


def _share_of_copies(parts: Sequence[Rows], shuffled: bool = False) -> float:
    """Copies within one group are never split, and do not count."""
    hashes, placed = [], []
    for rows in parts:
        hashes.append(_hashes(rows, shuffled))
        if rows.group is not None:
            placed.append(hashes[-1] + mixed(mixed(rows.group.numpy(force=True).astype(np.uint64) + np.uint64(1))))
    count = sum(map(len, hashes))
    return ((_distinct(placed) if placed else count) - _distinct(hashes)) / count


def _repeat_by_nature(parts: Sequence[Rows], copies: float) -> bool:
    """Columns of few values repeat rows by chance. A few such rows are very common, or some differ in their class."""
    if copies - _share_of_copies(parts, shuffled=True) < _MANY_COPIES:
        return True
    counts = np.unique(np.concatenate(list(map(_hashes, parts))), return_counts=True)[1]
    clashes = len(counts) - _distinct([_hashes(replace(rows, y=0 * rows.y)) for rows in parts])
    is_skewed = counts[counts > 1].mean() > 1.7 * np.median(counts[counts > 1])
    return (is_skewed or clashes > len(counts) / 50) and (counts == 1).mean() > 0.05


def _distinct(hashes: list[np.ndarray]) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(np.concatenate(hashes)))))


def _names_the_class(x: np.ndarray, y: np.ndarray, slack: int = 0) -> np.ndarray:
    """Say of each column whether its values repeat, and rows that share one share their class far beyond chance.

    With `slack`, it only rules out the columns that clearly do not.
    """
    order = np.argsort(x.T, kind="stable")
    values, labels = np.take_along_axis(x.T, order, 1), y[order]
    same = (values[:, 1:] == values[:, :-1]) | (np.isnan(values[:, 1:]) & np.isnan(values[:, :-1]))
    pairs, clashes = same.sum(1), (same & (labels[:, 1:] != labels[:, :-1])).sum(1)
    by_chance = pairs * (1 - np.square(np.bincount(y) / len(y)).sum())
    if slack:
        return (pairs >= len(y) / 4) & (clashes <= by_chance / 10 + slack)
    return (pairs >= 0.75 * len(y)) & (by_chance >= 10) & (clashes <= by_chance / 25)


def _marks_one_class(values: np.ndarray, y: np.ndarray) -> bool:
    """Say whether a column of two values has one of them for just the rows of one class."""
    for marked in (values == values[0], values != values[0]):
        is_class = y == np.bincount(y[marked], minlength=1).argmax()
        if (fewer := min(is_class.sum(), (~is_class).sum())) >= 20 and (is_class != marked).sum() <= fewer / 50:
            return True
    return False


def _class_of_gaps(is_gap: np.ndarray, y: np.ndarray) -> tuple[str, int] | None:
    """Return whether a column is filled for one class only, or empty for just about all of one, and that class."""
    sizes = np.bincount(y)
    for state, among, least_cover in (("filled", ~is_gap, 0.0), ("empty", is_gap, 0.9)):
        counts = np.bincount(y[among], minlength=len(sizes))
        top, strays = int(counts.argmax()), counts.sum() - counts.max()
        share = sizes[top] / len(y)
        is_chance = share ** counts[top] > 1e-6
        if strays <= counts.sum() * (1 - share) / 50 and counts[top] >= least_cover * sizes[top] and not is_chance:
            return state, top
    return None
