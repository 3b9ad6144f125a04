"""A model on later rows: whether it keeps its promises, and what has changed.

A promise is a metric as validation estimated it. An aim is a rate that the user asked the decision to hold, such as a
recall of 0.9.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ptpattern.data import OutOfFold, Rows
from ptpattern.data.items import Inputs, Items, labels_of, on_cpu, stacked
from ptpattern.data.workers import keeps_workers
from ptpattern.decisions.decision import estimated_priors
from ptpattern.errors import InputError, note, quiet
from ptpattern.estimators import Classifier
from ptpattern.kernels.metrics import METRICS
from ptpattern.metrics.by_group import groups_of, with_groups
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.measure import expected_figure
from ptpattern.metrics.scorer import RISK, Scorer, scorer_of
from ptpattern.monitoring.drift import DRIFT_COLUMNS, class_drift, column_drift, least_drifted
from ptpattern.monitoring.usual_rows import Shares, UsualRows, shares_of
from ptpattern.schema.read_options import texts_of
from ptpattern.training_data_summary.summary import NO_SUMMARY
from ptpattern.validation.new_rows import tested

_DECISION_METRICS = ("recall", "precision", "false_alarms", "accepted_error", "coverage", "set_size")
_MOST_VALUES_READ = 2**23  # the most values that are read from a torch Dataset to test it for drift


@dataclass(frozen=True)
class Checkup:
    """The result of `evaluate`.

    `.metrics` are those of the later rows, and `.promised` are those of validation; `.table` has both side by side.
    `.drift` says which columns have changed, and `.class_shares` says which classes have.
    """

    classifier: Classifier
    x: Inputs  # all rows, encoded
    labelled: Rows | None
    groups: pd.Series | None = None  # of the labelled rows
    has_training_rows: bool = False  # whether so many of the rows were training rows that the metrics are too good

    def __repr__(self) -> str:
        drifted = self.drift[self.drift["drifted"]].drop(columns=["drifted", "p_value"])
        tables = [table.to_string(float_format="{:.4f}".format) for table in (self.table, drifted) if len(table)]
        if drifted.empty and not self.drift.empty:
            tables.append("No column has drifted.")
        return "\n\n".join(tables)

    @cached_property
    def scorer(self) -> Scorer:
        """The metric that the model was chosen by, if that is a built-in one, and otherwise the risk."""
        name = self.classifier.promised_.get("metric")
        chosen = scorer_of(name, len(self.classifier.labels_)) if name in METRICS else RISK
        return chosen.under(self.classifier.decision_)

    @cached_property
    def evaluation(self) -> Evaluation | None:
        """The evaluation of the labelled later rows; None without labels."""
        rows = self.labelled
        if rows is None:
            return None
        held_out = OutOfFold.of(self.classifier.scored(rows.inputs), rows)
        evaluation = tested(self.classifier, held_out, self.scorer)
        is_defined = math.isfinite(evaluation.loss)  # an AUROC is undefined if these rows have one class
        evaluation = evaluation if is_defined else tested(self.classifier, held_out, RISK)
        return evaluation if self.groups is None else with_groups(evaluation, self.groups)

    @property
    def by_group(self) -> pd.DataFrame | None:
        """The figures for each value of the column `by`."""
        return self.evaluation.by_group if self.evaluation else None

    @property
    def metrics(self) -> dict[str, Any] | None:
        """The metrics of the later rows, as those of `cross_validate`; None without labels."""
        return self.evaluation.metrics if self.evaluation else None

    @cached_property
    def expected(self) -> Evaluation | None:
        """The evaluation of the held-out rows that the model keeps, under its current decision."""
        classifier = self.classifier
        held = self.classifier.held_out_
        if held is None:
            return None
        with quiet():
            decision = classifier.decision(classifier.labels_)
        log_proba = decision.cross_fit(held, classifier.model_.counts_.cpu())
        return Evaluation(
            method="held out",
            labels=classifier.labels_,
            held_out=held,
            decision=decision,
            log_posterior=log_proba,
            scorer=self.scorer,
            population=classifier.population,
        )

    @cached_property
    def promised(self) -> dict[str, Any] | None:
        """The metrics of validation. If the decision has changed since, they are recomputed from the held-out rows."""
        return self.expected.metrics | self.classifier.promised_ if self.expected else None

    @cached_property
    def table(self) -> pd.DataFrame:
        """A line for each metric: what was `promised`, corrected for selection bias, and what it is `now`."""
        now = self.metrics or {}
        promised = self.promised or {}
        wanted = dict.fromkeys([self.scorer.name, *_DECISION_METRICS, *METRICS, "calibration_error"])
        names = [name for name in wanted if name in now]
        expected = [expected_figure(promised, name) if name in promised else None for name in names]
        figures = {"promised": expected, "now": [now[name] for name in names]}
        return pd.DataFrame(figures, pd.Index(names, name="metric"), dtype=float)

    @cached_property
    def _comparable(self) -> Evaluation | None:
        """`expected`, made comparable with the later rows: the same metric, and priors only for their classes."""
        if self.evaluation is None or self.expected is None:
            return None
        population = self.expected.population.among(self.evaluation.held_out.y)
        return replace(self.expected, population=population, scorer=self.evaluation.scorer)

    def _falls_short(self, shortfall: float, interval_of: Callable[[Evaluation], Sequence[float]]) -> bool:
        """Say whether `shortfall` exceeds the combined half-widths of the later and the promised interval.

        The later rows are assumed to come in groups if the held-out rows did, so their interval is widened alike.
        """
        assert self.evaluation is not None and self._comparable is not None
        held_out = self._comparable.held_out
        independent = replace(held_out, unit=torch.arange(len(held_out), device="cpu"))

        def half_width(evaluation: Evaluation) -> float:
            return np.ptp(interval_of(evaluation)) / 2

        now = half_width(self.evaluation)
        promised = half_width(self._comparable)
        without_groups = half_width(replace(self._comparable, held_out=independent))
        widening = max(1, promised / without_groups) if without_groups else 1
        return bool(shortfall > math.hypot(widening * now, promised))

    @cached_property
    def is_worse(self) -> bool | None:
        """Whether the metric, or a rate that the decision holds, is measurably worse than promised; None if unknown."""
        if self.evaluation is None or self.expected is None or self._comparable is None:
            return None
        if not math.isfinite(self._comparable.loss):
            return None
        scorer = self.evaluation.scorer
        promised = self.promised or {}
        promised_loss = scorer.sign * expected_figure(promised, scorer.name)
        absent_class_shift = self._comparable.loss - replace(self.expected, scorer=scorer).loss
        shortfall = self.evaluation.loss - (promised_loss + absent_class_shift)
        is_worse = self._falls_short(shortfall, lambda each: each.headline["interval"]) or bool(self.missed_aims)
        return None if self.has_training_rows and not is_worse else is_worse

    @cached_property
    def missed_aims(self) -> list[str]:
        """The names of the aims that the later rows miss, and in which they are measurably worse than promised."""
        if self.evaluation is None or self._comparable is None:
            return []
        decision = self.classifier.decision_
        missed = []
        aims: dict[str, float | None] = {decision.point.aim: decision.point.level} if decision.point else {}
        aims |= {"accepted_error": decision.max_error, "coverage": decision.coverage}
        for aim, asked in aims.items():
            now = self.evaluation.metrics.get(aim)
            promised = self._comparable.metrics.get(aim)
            if asked is None or now is None or promised is None:
                continue
            sign = 1 if aim in ("false_alarms", "accepted_error") else -1
            is_met = sign * now <= sign * asked
            if not is_met and self._falls_short(sign * (now - promised), partial(Evaluation.rate_interval, name=aim)):
                missed.append(aim)
        return missed

    @cached_property
    def _usual(self) -> UsualRows:
        counts = self.classifier.model_.counts_.numpy(force=True)
        return UsualRows(self.classifier.training_summary, counts, self.classifier.population)

    @cached_property
    def drift(self) -> pd.DataFrame:
        """A line for each column, the worst first, with whether it has `drifted`.

        The shares of a column's missing values, and of its values up to 15 quantiles or in its 14 commonest categories,
        are compared with those in up to 8,192 training rows. A column has drifted if a G-test is significant, the odds
        have changed by a quarter, and the share by half a percentage point. Later dates are no drift. Nor are rows that
        follow the sample weights of training, or the declared priors.
        """
        summary = self.classifier.training_summary
        if not summary:
            return pd.DataFrame(columns=DRIFT_COLUMNS).astype({"drifted": bool}).rename_axis("column")
        x = self.x
        if isinstance(x, Items):
            drawn = np.random.default_rng(0).permutation(len(x))[: _MOST_VALUES_READ // x.source.width]
            x = stacked(x[torch.from_numpy(drawn)])
        schema = self.classifier.schema_
        values = x.double().numpy()
        references = self._usual.columns(self._later_shares)
        return least_drifted(column_drift(schema, usual, values, summary.design) for usual in references)

    def _later_shares(self) -> np.ndarray:
        """Return the classes' shares by the labels, or else as the model estimates them."""
        counts = self.classifier.model_.counts_.cpu()
        if self.labelled is not None:
            return next(shares_of(self.labelled[self.labelled.y >= 0], len(counts))).shares
        return estimated_priors(self.classifier.scored(self.x), counts).numpy()

    @cached_property
    def class_shares(self) -> pd.DataFrame | None:
        """The shares of the classes among the later labels, beside those of training.

        Without labels, the shares of the predictions are compared with those on the model's held-out rows, if it has
        any.
        """
        classifier = self.classifier
        held_out = self.classifier.held_out_
        names = classifier.labels_.names
        counts = classifier.model_.counts_.cpu()
        if self.labelled is not None:
            usual = list(self._usual.labels())
            later = list(shares_of(self.labelled[self.labelled.y >= 0], len(names)))
            effect = self._usual.group_effect
        elif held_out is not None:
            decision = classifier.decision_.settled(held_out.log_proba, counts)  # the same for both sets of rows

            def decided(log_proba: Tensor) -> np.ndarray:
                return decision.choose(decision.log_posterior(log_proba, counts))[0].numpy()

            before = decided(held_out.log_proba)
            usual = list(self._usual.predictions(held_out, before))
            later = [Shares.of(decided(classifier.scored(self.x)), np.ones(len(self.x)), len(names))]
            effect = self._usual.group_effect_on(held_out, before)
        else:
            return None
        return least_drifted(class_drift(names, then, now, effect) for then in usual for now in later)

    @cached_property
    def unfamiliar(self) -> float | None:
        """The share of the rows that are marked as unfamiliar; None if the option `unfamiliar` is off."""
        decision = self.classifier.decision_
        summary = self.classifier.training_summary
        if decision.unfamiliar is None or summary is None:
            return None
        return float((summary.familiarity(self.x) >= decision.distance_).to(torch.float64).mean())


def checked(classifier: Classifier, x: Inputs, labelled: Rows | None, groups: pd.Series | None = None) -> Checkup:
    """Return the `Checkup` of encoded rows. Warn if many were training rows, and note if drift cannot be tested."""
    has_training_rows = False
    summary = classifier.training_summary
    if not summary:
        note(f"the drift is unknown. {NO_SUMMARY}")
    elif labelled is not None:
        has_training_rows = summary.warn_of_training_rows(labelled.inputs, "the figures are too good")
    return Checkup(classifier, x, labelled, groups, has_training_rows)


@keeps_workers
def evaluate(classifier: Classifier, X: Any, y: Any = None, *, sample_weight: Any = None, by: Any = None) -> Checkup:
    """Compare a fitted classifier's metrics on later rows with those of its validation, and find what has drifted.

    Without labels there is the drift alone. `by` is as in `cross_validate`.
    """
    if not isinstance(classifier, Classifier):
        raise InputError(f"evaluate takes a fitted Classifier, and not a {type(classifier).__name__}.")
    X = classifier.opened(X)
    y = labels_of(X, y)
    if y is None:
        if sample_weight is not None or by is not None:
            raise InputError(f"{'sample_weight' if by is None else 'by'} is for the metrics, which need y. Give that.")
        x = on_cpu(classifier.rows_of(X))
        return checked(classifier, x[torch.arange(len(x), device="cpu")], None)  # indexing copies, as below
    rows = classifier.labelled(X, y, sample_weight)
    # The rows are copied, since the figures are computed on demand and the caller may change X before that.
    rows = rows.take(torch.arange(len(rows), device="cpu"))
    columns = classifier.schema_.plain
    symbolic = [*columns.take(columns.symbolic).names, *texts_of(classifier.symbolic)]
    return checked(classifier, rows.inputs, rows, None if by is None else groups_of(by, X, len(rows), symbolic))
