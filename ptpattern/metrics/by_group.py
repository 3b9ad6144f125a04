"""The option `by`: the metrics of held-out rows for each value of a column, and where they differ beyond chance."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from ptpattern.data import find_column, name_of_missing, normalized_name, warn_of_another_order
from ptpattern.errors import InputError, option
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.scorer import RISK, scorer_of
from ptpattern.metrics.statistics import EffectiveSample, effective_sample, wilson_interval
from ptpattern.schema.read_options import texts_of
from ptpattern.schema.spellings import Spellings, merged

_MISSING = "(missing)"
_FEW_VALUES = 10  # a numeric column with more distinct values is cut into bands
_BANDS = 5
_MOST_GROUPS = 200
_LEVEL = 0.05  # of all the tests of one table together


class Rate(NamedTuple):
    """A share of rows, such as the recall of a class."""

    words: str  # its name in a sentence
    among: np.ndarray  # (N,), marks the rows of the denominator
    is_hit: np.ndarray  # (N,), marks which of those are in the numerator


def groups_of(by: Any, X: Any, rows: int, symbolic: Any = ()) -> pd.Series:
    """Return each row's group, as a categorical. `by` names a column of X, or has a value for each of the `rows`.

    A column with many distinct numbers or dates is cut into bands, unless `symbolic` names it.
    """
    if isinstance(by, str | int):
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(np.asarray(X))
        by = frame.iloc[:, find_column(by, list(map(str, frame)), option("by"))]
    if np.shape(by) != (rows,):
        raise InputError(f"by must name one column, or give a value for each of the {rows:,} rows.")
    warn_of_another_order(X, by=by)
    name = getattr(by, "name", None)
    values = pd.Series(np.asarray(by), name=name or "group").infer_objects()
    is_categorical = isinstance(getattr(by, "dtype", None), pd.CategoricalDtype) or _is_among(name, symbolic, X)
    if values.dtype.kind in "iufM" and not is_categorical and values.nunique() > _FEW_VALUES:
        groups = _bands(values)
    else:
        values = _respelt(values) if values.dtype.kind == "O" else values
        groups = pd.Categorical(values)
    if len(groups.categories) > _MOST_GROUPS:
        found = f"{len(groups.categories):,} values, and the limit is {_MOST_GROUPS}"
        raise InputError(f"{option('by')} has {found}. Merge some, or choose another column.")
    if values.hasnans:
        missing = name_of_missing(_MISSING, groups.categories.tolist())
        groups = groups.add_categories([missing]).fillna(missing)
    return pd.Series(groups, name=values.name)


def _is_among(name: Any, wanted: Any, X: Any) -> bool:
    """Say whether the option value `wanted` lists the column `name` of X, by its name or its position."""
    names = list(map(str, X.columns)) if isinstance(X, pd.DataFrame) else []
    spellings = {str(name), str(names.index(str(name)))} if str(name) in names else {str(name)}
    return not set(map(normalized_name, spellings)).isdisjoint(map(normalized_name, texts_of(wanted)))


def _respelt(values: pd.Series) -> pd.Series:
    """Give each category its commonest spelling, as is done for a feature column. An empty text is missing."""
    texts = values.dropna().map(str).str.strip()
    texts = texts[texts != ""]
    counts, matching = merged(Counter(texts))
    spellings = Spellings(list(counts), matching)
    usual = {text: spellings.categories[spellings.find(text)] for text in texts.unique()}
    return texts.map(usual).reindex(values.index)


def _bands(values: pd.Series) -> pd.Categorical:
    """Cut at the quintiles, and name each band by its least and greatest value."""
    known = values.dropna()
    edges = known.quantile(np.arange(1, _BANDS) / _BANDS, "lower")
    edges = edges.clip(upper=known[known < known.max()].max())  # so that a common maximum is a band of its own
    band = pd.Series(edges.searchsorted(known), known.index)

    def spelt(value: Any) -> str:
        return str(value).removesuffix(" 00:00:00") if values.dtype.kind == "M" else f"{value:.10g}"

    names = {at: " to ".join(dict.fromkeys(map(spelt, (own.min(), own.max())))) for at, own in known.groupby(band)}
    return pd.Categorical(band.map(names).reindex(values.index), list(names.values()))


def _rates(evaluation: Evaluation) -> dict[str, Rate]:
    """Return the rates that the table by group shows, by the names of their columns."""
    y = evaluation.rows.y
    decided = evaluation.rows.decided
    decision = evaluation.decision
    every = np.ones(len(y), bool)
    classes = list(enumerate(evaluation.labels.names))
    rates = {"accuracy": Rate("the accuracy", every, evaluation.right)}
    rates |= {f"recall_{name}": Rate(f"the recall of {name!r}", y == c, evaluation.right) for c, name in classes}
    rates |= {f"share_{name}": Rate(f"the share called {name!r}", every, decided == c) for c, name in classes}
    if decision.rejects:
        rates["rejected"] = Rate("the share rejected", every, evaluation.choices.rejected.numpy())
    if decision.coverage is not None:
        rates["coverage"] = Rate("the coverage", every, evaluation.covered)
    return rates


def _with_interval(name: str, value: float, interval: Any) -> dict[str, float]:
    return {name: value, f"{name}_low": interval[0], f"{name}_high": interval[1]}


def _metrics(evaluation: Evaluation, inside: np.ndarray) -> dict[str, float]:
    """Return one group's metrics other than the `_rates`. A metric that is undefined on its rows is left out."""
    chosen = torch.from_numpy(inside)
    held_out = evaluation.population.of(evaluation.held_out)[chosen]  # so a group keeps its own mix of classes
    held_out = replace(held_out, unit=held_out.unit.unique(return_inverse=True)[1])
    of_group = Evaluation("test", evaluation.labels, held_out, evaluation.decision, evaluation.log_posterior[chosen])
    headline = of_group.headline
    metrics = {"rows": held_out.rows} | _with_interval("risk", headline["risk"], headline["risk_interval"])
    scorers = [scorer_of(name, len(of_group.labels)) for name in ("log_loss", "auroc")]
    if evaluation.scorer != RISK:
        scorers.append(evaluation.scorer)
    for scorer in scorers:
        with suppress(InputError):  # a metric of the user's may refuse so few rows
            scored = replace(of_group, scorer=scorer)
            if math.isfinite(scored.loss):
                metrics |= _with_interval(scorer.name, scorer.sign * scored.loss, scored.metric_interval())
    return metrics


def _fisher_p_value(first: EffectiveSample, second: EffectiveSample) -> float:
    """Return the two-sided p-value of Fisher's exact test that two samples have the same rate."""
    from scipy.stats import hypergeom

    hits = round(first.rate * round(first.size))
    other_hits = round(second.rate * round(second.size))
    urn = round(first.size) + round(second.size), hits + other_hits, round(first.size)  # hypergeom's M, n and N
    return 2 * min(hypergeom.cdf(hits, *urn), hypergeom.sf(hits - 1, *urn))


def with_groups(evaluation: Evaluation, groups: pd.Series) -> Evaluation:
    """Return the evaluation with its `by_group` table, whose column `differs` names a group's unusual rates."""
    codes = groups.cat.codes.to_numpy()[evaluation.positions]
    rates = _rates(evaluation)
    weight = evaluation.rows.weight
    unit = evaluation.held_out.unit.numpy()
    grouped = unit.max() + 1 < evaluation.held_out.rows
    present = np.unique(codes[weight > 0])

    def sample(is_hit: np.ndarray, among: np.ndarray) -> EffectiveSample | None:
        return effective_sample(is_hit[among], weight[among], unit[among], grouped) if weight[among].any() else None

    names = evaluation.labels.names
    # With two classes, the second class's share mirrors the first's, so only the first is tested.
    tested = rates.keys() - ({f"share_{names[1]}"} if len(names) == 2 else set())
    lines = []
    differences = {}
    level = _LEVEL / (len(present) * len(tested))  # Bonferroni's correction
    for code in present:
        inside = codes == code
        line = {"rows": 0.0}
        p_values = {}
        for name, (words, among, is_hit) in rates.items():
            own = sample(is_hit, among & inside)
            others = sample(is_hit, among & ~inside)
            if own:
                line |= _with_interval(name, own.rate, wilson_interval(*own))
            else:
                line |= _with_interval(name, math.nan, [math.nan, math.nan])
            if own and others and name in tested:
                p_value = _fisher_p_value(own, others)
                if p_value < level:
                    phrase = f"{words} is {100 * own.rate:.1f} % against {100 * others.rate:.1f} % elsewhere"
                    p_values[phrase] = p_value
        lines.append(line | _metrics(evaluation, inside))
        differences[groups.cat.categories[code]] = sorted(p_values, key=p_values.__getitem__)
    table = pd.DataFrame(lines, groups.cat.categories[present].rename(groups.name))
    table["differs"] = ["; ".join(phrases) for phrases in differences.values()]
    return replace(evaluation, by_group=table, differences=differences)
