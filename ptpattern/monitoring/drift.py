"""Whether later rows are unlike those of training, in each column and in the shares of the classes."""

import copy
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc, comb, rel_entr

from ptpattern.monitoring.usual_rows import Shares
from ptpattern.schema import Schema
from ptpattern.training_summary.distributions import CUTS, Distributions
from ptpattern.training_summary.sample_design import SampleDesign

_LEVEL = 0.01  # the chance of any alarm in a table that has not changed
# The least changes that count, since enough rows prove any trifle.
_LEAST_ODDS_RATIO = 1.25
_LEAST_SHIFT = 0.005
_RARE = CUTS - 1  # the event of a category that is not among the commonest

DRIFT_COLUMNS = ["drifted", "shift", "p_value", "where", "training", "now"]


def _compared(
    before: np.ndarray, of_before: np.ndarray, now: np.ndarray, of_now: np.ndarray, rivals: np.ndarray | float = 1
) -> tuple[np.ndarray, ...]:
    """Return the two shares of each event, the p-value of their G-test times the number of tests, and the alarms.

    An event that the training rows picked out of some `rivals` counts as so many tests.
    """
    of_before = np.maximum(of_before, 1e-300)
    of_now = np.maximum(of_now, 1e-300)
    then = before / of_before
    later = now / of_now
    pooled = (before + now) / (of_before + of_now)

    def surprise(count: np.ndarray, rows: np.ndarray) -> np.ndarray:
        share = (count + (pooled * rows - count).clip(-0.5, 0.5)) / rows  # Yates's correction, for rare events
        return (rel_entr(share, pooled) + rel_entr((1 - share).clip(min=0), 1 - pooled)) * rows

    with np.errstate(invalid="ignore"):
        statistic = np.nan_to_num(2 * (surprise(before, of_before) + surprise(now, of_now)), posinf=0)
    tests = max(1, np.count_nonzero((pooled > 0) & (pooled < 1)))
    p = np.minimum(1, chdtrc(1, statistic.clip(min=0)) * tests * rivals)
    odds = later * (1 - then), then * (1 - later)
    return then, later, p, (p < _LEVEL) & (np.maximum(*odds) >= _LEAST_ODDS_RATIO * np.minimum(*odds))


def _rivals(schema: Schema) -> np.ndarray:
    """Return (D, events). The commonest of many categories were partly lucky in training, and so are rarer later."""
    categories = np.array([[len(each)] for each in schema.columns.symbols])
    rivals = np.ones((len(categories), CUTS + 1))
    rivals[:, :_RARE] = categories / _RARE
    rivals[:, _RARE:CUTS] = comb(categories, _RARE)
    return rivals.clip(min=1)


def _with_risen_categories(training: Distributions, x: np.ndarray) -> Distributions:
    """Put a rare category that has become common in the place of the last listed one, which was at least as common."""
    training = copy.deepcopy(training)
    for column in training.symbolic_:
        listed = training.cuts_[column, :_RARE].numpy()
        cells = x[:, column]
        codes, sizes = np.unique(cells[~np.isin(cells, listed) & ~np.isnan(cells)], return_counts=True)
        last = training.counts_[column, _RARE - 1].item() / training.rows_
        if last and len(codes) and sizes.max() > 2 * last * len(x):
            listed[-1] = codes[sizes.argmax()]
    return training


def _with_expected_novelty(schema: Schema, training: Distributions, counts: np.ndarray, rows: int) -> np.ndarray:
    """Return the counts, allowing for the new categories that are to be expected.

    No training row has an unseen category, yet some later rows will. As many as expected count as rare ones.
    """
    before = training.counts_.numpy()
    counts = counts.astype(float)
    for field in (field for field in schema.fields if field.symbols):
        column = schema.columns.names.index(field.name)
        novelty = len(field.symbols) / training.rows_ if field.novelty is None else field.novelty
        new = np.clip(counts[column, CUTS] - rows * before[column, CUTS] / training.rows_, 0, rows * novelty)
        counts[column, CUTS] -= new
        counts[column, _RARE] += new * (before[column, _RARE] > 0)
    return counts


def column_drift(schema: Schema, training: Distributions, x: np.ndarray, design: SampleDesign | None) -> pd.DataFrame:
    """Return a line for each column, the worst first, with the event `where` its share has changed most."""
    effect = design.of_columns_.numpy()[:, None] if design else 1
    advancing = design.advancing_ if design else [schema.columns.names.index(name) for name in schema.dates]

    def with_totals(counts: np.ndarray, rows: float) -> tuple[np.ndarray, np.ndarray]:
        totals = np.full(counts.shape, float(rows))
        totals[:, :-1] -= counts[:, -1:]  # a value's share is of the rows that have one
        return counts / effect, totals / effect

    training = _with_risen_categories(training, x)
    counts = training.count(x)
    before = with_totals(training.counts_.numpy(), training.rows_)
    now = with_totals(_with_expected_novelty(schema, training, counts, len(x)), len(x))
    then, later, p, alarms = _compared(*before, *now, _rivals(schema))
    has_moved_on = np.zeros_like(alarms)  # later rows have later dates, which is no news
    has_moved_on[advancing, :CUTS] = (later < then)[advancing, :CUTS]
    p[has_moved_on] = 1
    alarms &= (abs(later - then) >= _LEAST_SHIFT) & ~has_moved_on
    later[:, CUTS] = np.where(alarms[:, CUTS], counts[:, CUTS] / len(x), later[:, CUTS])
    shifts = abs(later - then) * (np.minimum(before[1], now[1]) > 0) * ~has_moved_on
    columns = np.arange(len(p))
    worst = (shifts + alarms).argmax(1)
    where = [_event(schema, training, column, event) for column, event in enumerate(worst)]
    found = alarms.any(1), shifts[columns, worst], p.min(1), where, then[columns, worst], later[columns, worst]
    table = pd.DataFrame(dict(zip(DRIFT_COLUMNS, found, strict=True)))
    names = schema.used_names
    owner = schema.owners
    table.index = pd.Index(np.array(names)[owner], name="column")
    table = table.iloc[np.lexsort((-table["shift"], ~table["drifted"]))]
    return table[~table.index.duplicated()]  # an encoder's vector goes by its worst number


def _event(schema: Schema, training: Distributions, column: int, event: int) -> str:
    categories = schema.columns.symbols[column]
    if event == CUTS:
        return "missing or new" if categories else "missing"
    if column >= len(schema.plain):
        return f"low in number {schema.columns.names[column].rpartition('=')[2]} of its vector"
    cut = float(training.cuts_[column, event])
    if np.isnan(cut):
        return "a rare category" if categories else "any value"
    if categories:
        return repr(categories[int(cut)])
    if schema.columns.names[column] in schema.dates:
        return f"{'until' if event else 'before'} {np.datetime64(round(86_400 * cut), 's').astype('datetime64[D]')}"
    return f"{'at most' if event else 'below'} {round(cut, 200):.6g}"


def class_drift(classes: Sequence[str], before: Shares, now: Shares, effect: float) -> pd.DataFrame:
    """Return a line for each class. `effect` is how many rows of a group tell as much as one independent row."""
    totals = [np.full(len(classes), each.rows / effect) for each in (before, now)]
    then, later, p, alarms = _compared(before.shares * totals[0], totals[0], now.shares * totals[1], totals[1])
    table = {"drifted": alarms, "p_value": p, "training": then, "now": later}
    return pd.DataFrame(table, pd.Index(classes, name="class"))


def least_drifted(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return the first of the tables with the fewest alarms. Rows that fit any reference have not drifted."""
    return min(tables, key=lambda table: table["drifted"].sum())
