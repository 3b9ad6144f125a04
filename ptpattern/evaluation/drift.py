"""Whether later rows are unlike those of training, in each column and in the shares of the classes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc, rel_entr

from ptpattern.explanation.distributions import CUTS, Distributions
from ptpattern.schema import Schema

_LEVEL = 0.01  # the chance of any alarm in a table that has not changed
_LEAST_ODDS_RATIO = 1.25  # enough rows prove any trifle

DRIFT_COLUMNS = ["drifted", "shift", "p_value", "where", "training", "now"]


def _compared(before: np.ndarray, of_before: np.ndarray, now: np.ndarray, of_now: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the two shares of each event, the p-value of their G-test times the number of tests, and the alarms."""
    then, later = before / np.maximum(of_before, 1e-300), now / np.maximum(of_now, 1e-300)
    pooled = (before + now) / np.maximum(of_before + of_now, 1e-300)

    def surprise(share: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.where(rows > 0, rel_entr(share, pooled) + rel_entr(1 - share, 1 - pooled), 0) * rows

    statistic = 2 * (surprise(then, of_before) + surprise(later, of_now))
    p = np.minimum(1, chdtrc(1, statistic.clip(min=0)) * max(1, np.count_nonzero((pooled > 0) & (pooled < 1))))
    odds = later * (1 - then), then * (1 - later)
    return then, later, p, (p < _LEVEL) & (np.maximum(*odds) >= _LEAST_ODDS_RATIO * np.minimum(*odds))


def column_drift(schema: Schema, training: Distributions, x: np.ndarray) -> pd.DataFrame:
    """Return a line for each column, the worst first, with the event `where` its share has changed most."""

    def with_totals(counts: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
        totals = np.full(counts.shape, rows)
        totals[:, :-1] -= counts[:, -1:]  # a value's share is of the rows that have one
        return counts, totals

    before, now = with_totals(training.counts_.numpy(), training.rows_), with_totals(training.count(x), len(x))
    then, later, p, alarms = _compared(*before, *now)
    shifts = abs(later - then) * (np.minimum(before[1], now[1]) > 0)
    columns, worst = np.arange(len(p)), (shifts + alarms).argmax(1)
    where = [_event(schema, training, column, event) for column, event in enumerate(worst)]
    found = alarms.any(1), shifts[columns, worst], p.min(1), where, then[columns, worst], later[columns, worst]
    table = pd.DataFrame(dict(zip(DRIFT_COLUMNS, found, strict=True)))
    names, owner = schema.owners
    table.index = pd.Index(np.array(names)[owner], name="column")
    # Later rows have later dates, which is no news. An encoder's vector goes by its worst number.
    table = table.iloc[np.lexsort((-table["shift"], table.index.isin(schema.dates), ~table["drifted"]))]
    return table[~table.index.duplicated()]


def _event(schema: Schema, training: Distributions, column: int, event: int) -> str:
    symbols = schema.columns.symbols[column]
    if event == CUTS:
        return "missing or new" if symbols else "missing"
    if column >= len(schema.plain):
        return f"low in number {schema.columns.names[column].rpartition('=')[2]} of its vector"
    if np.isnan(cut := float(training.cuts_[column, event])):
        return "a rare symbol" if symbols else "any value"
    if symbols:
        return repr(symbols[int(cut)])
    if schema.columns.names[column] in schema.dates:
        return f"{'until' if event else 'before'} {np.datetime64(round(86_400 * cut), 's').astype('datetime64[D]')}"
    return f"{'at most' if event else 'below'} {round(cut, 200):.6g}"


def class_drift(
    classes: Sequence[str], before: np.ndarray, rows_before: int, now: np.ndarray, rows: int
) -> pd.DataFrame:
    """Return a line for each class, from its weight among so many rows in training, and now."""
    totals = np.full(len(classes), rows_before), np.full(len(classes), rows)
    then, later, p, alarms = _compared(
        before / before.sum() * rows_before, totals[0], now / now.sum() * rows, totals[1]
    )
    table = {"drifted": alarms, "p_value": p, "training": then, "now": later}
    return pd.DataFrame(table, pd.Index(classes, name="class"))
