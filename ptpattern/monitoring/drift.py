"""Whether later rows are unlike those of training, in each column and in the shares of the classes.

The tests compare the shares of events, such as "age is at most 42". `Distributions` defines each column's events; the
event with the index `CUTS` is a missing value.
"""

import copy
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc, comb, rel_entr

from ptpattern.monitoring.usual_rows import Shares
from ptpattern.schema import Schema
from ptpattern.training_data_summary.distributions import CUTS, Distributions
from ptpattern.training_data_summary.sample_design import SampleDesign

_LEVEL = 0.01  # the chance of any alarm in a table that has not changed
# The smallest changes that count as drift, since with enough rows any tiny change is significant.
_LEAST_ODDS_RATIO = 1.25
_LEAST_SHIFT = 0.005
_RARE = CUTS - 1  # the event of a category that is not among the commonest

DRIFT_COLUMNS = ["drifted", "shift", "p_value", "where", "training", "now"]


def _g_test(
    before: np.ndarray,
    total_before: np.ndarray,
    now: np.ndarray,
    total_now: np.ndarray,
    multiplicity: np.ndarray | float = 1,
) -> tuple[np.ndarray, ...]:
    """Return each event's share before and now, the Bonferroni-corrected p-value of a G-test, and the alarms.

    `before` and `now` are the events' counts, out of `total_before` and `total_now` rows. An event that was picked from
    several by looking at the training rows counts as `multiplicity` tests.
    """
    total_before = np.maximum(total_before, 1e-300)
    total_now = np.maximum(total_now, 1e-300)
    share_before = before / total_before
    share_now = now / total_now
    pooled = (before + now) / (total_before + total_now)

    def half_deviance(count: np.ndarray, total: np.ndarray) -> np.ndarray:
        share = (count + (pooled * total - count).clip(-0.5, 0.5)) / total  # Yates's correction, for rare events
        return (rel_entr(share, pooled) + rel_entr((1 - share).clip(min=0), 1 - pooled)) * total

    with np.errstate(invalid="ignore"):
        statistic = np.nan_to_num(2 * (half_deviance(before, total_before) + half_deviance(now, total_now)), posinf=0)
    n_tests = max(1, np.count_nonzero((pooled > 0) & (pooled < 1)))
    p = np.minimum(1, chdtrc(1, statistic.clip(min=0)) * n_tests * multiplicity)
    cross_products = share_now * (1 - share_before), share_before * (1 - share_now)  # their ratio is the odds ratio
    is_large = np.maximum(*cross_products) >= _LEAST_ODDS_RATIO * np.minimum(*cross_products)
    return share_before, share_now, p, (p < _LEVEL) & is_large


def _multiplicity(schema: Schema) -> np.ndarray:
    """Return (D, events): how many tests each event counts as, for having been picked by the training rows.

    The commonest of many categories were partly lucky in training, and so tend to be rarer later.
    """
    n_categories = np.array([[len(each)] for each in schema.columns.symbols])
    multiplicity = np.ones((len(n_categories), CUTS + 1))
    multiplicity[:, :_RARE] = n_categories / _RARE
    multiplicity[:, _RARE:CUTS] = comb(n_categories, _RARE)
    return multiplicity.clip(min=1)


def _with_risen_categories(training: Distributions, x: np.ndarray) -> Distributions:
    """Return a copy of `training` in which a rare category that is common in x replaces the last listed category.

    The replaced category's count stays. It is an upper bound of the rare category's count in training.
    """
    training = copy.deepcopy(training)
    for column in training.symbolic_:
        listed = training.cuts_[column, :_RARE].numpy()
        cells = x[:, column]
        codes, sizes = np.unique(cells[~np.isin(cells, listed) & ~np.isnan(cells)], return_counts=True)
        last_share = training.counts_[column, _RARE - 1].item() / training.rows_
        if last_share and len(codes) and sizes.max() > 2 * last_share * len(x):
            listed[-1] = codes[sizes.argmax()]
    return training


def _with_expected_novelty(schema: Schema, training: Distributions, counts: np.ndarray, n_rows: int) -> np.ndarray:
    """Return the later rows' counts, allowing for the new categories that are to be expected.

    An unseen category is encoded as missing. No training row has one, yet some later rows will. So up to the expected
    number of them are taken out of the missing values, and count as rare categories if training had any.
    """
    before = training.counts_.numpy()
    counts = counts.astype(float)
    for field in (field for field in schema.fields if field.symbols):
        column = schema.columns.names.index(field.name)
        novelty = len(field.symbols) / training.rows_ if field.novelty is None else field.novelty
        n_new = np.clip(counts[column, CUTS] - n_rows * before[column, CUTS] / training.rows_, 0, n_rows * novelty)
        counts[column, CUTS] -= n_new
        counts[column, _RARE] += n_new * (before[column, _RARE] > 0)
    return counts


def column_drift(schema: Schema, training: Distributions, x: np.ndarray, design: SampleDesign | None) -> pd.DataFrame:
    """Return a line for each column, the worst first, with the event `where` its share has changed most."""
    effect = design.of_columns_.numpy()[:, None] if design else 1
    advancing = design.advancing_ if design else [schema.columns.names.index(name) for name in schema.dates]

    def with_totals(counts: np.ndarray, n_rows: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the events' counts and the totals that they are shares of, both divided by the design effect."""
        totals = np.full(counts.shape, float(n_rows))
        totals[:, :-1] -= counts[:, -1:]  # a value's share is taken among the rows that are not missing
        return counts / effect, totals / effect

    training = _with_risen_categories(training, x)
    counts = training.count(x)
    before, total_before = with_totals(training.counts_.numpy(), training.rows_)
    now, total_now = with_totals(_with_expected_novelty(schema, training, counts, len(x)), len(x))
    share_before, share_now, p, alarms = _g_test(before, total_before, now, total_now, _multiplicity(schema))
    has_moved_on = np.zeros_like(alarms)  # later rows have later dates, which is no drift
    has_moved_on[advancing, :CUTS] = (share_now < share_before)[advancing, :CUTS]
    p[has_moved_on] = 1
    alarms &= (abs(share_now - share_before) >= _LEAST_SHIFT) & ~has_moved_on
    # An alarm shows the true share of missing values, without the allowance for new categories.
    share_now[:, CUTS] = np.where(alarms[:, CUTS], counts[:, CUTS] / len(x), share_now[:, CUTS])
    shifts = abs(share_now - share_before) * (np.minimum(total_before, total_now) > 0) * ~has_moved_on
    columns = np.arange(len(p))
    worst = (shifts + alarms).argmax(1)  # a shift is at most 1, so events with an alarm come first
    where = [_event_in_words(schema, training, column, event) for column, event in enumerate(worst)]
    found = (
        alarms.any(1),
        shifts[columns, worst],
        p.min(1),
        where,
        share_before[columns, worst],
        share_now[columns, worst],
    )
    table = pd.DataFrame(dict(zip(DRIFT_COLUMNS, found, strict=True)))
    names = schema.used_names
    owner = schema.owners
    table.index = pd.Index(np.array(names)[owner], name="column")
    table = table.iloc[np.lexsort((-table["shift"], ~table["drifted"]))]
    return table[~table.index.duplicated()]  # an encoder's vector is shown by its worst element


def _event_in_words(schema: Schema, training: Distributions, column: int, event: int) -> str:
    """Return an event of a column in words."""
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
    """Return a line for each class. `effect` is the groups' design effect, which divides the sample sizes."""
    total_before = np.full(len(classes), before.effective_size / effect)
    total_now = np.full(len(classes), now.effective_size / effect)
    share_before, share_now, p, alarms = _g_test(
        before.shares * total_before, total_before, now.shares * total_now, total_now
    )
    table = {"drifted": alarms, "p_value": p, "training": share_before, "now": share_now}
    return pd.DataFrame(table, pd.Index(classes, name="class"))


def least_drifted(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Return the first of the tables with the fewest alarms. Rows that fit any reference have not drifted."""
    return min(tables, key=lambda table: table["drifted"].sum())
