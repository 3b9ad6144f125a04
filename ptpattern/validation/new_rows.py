"""Judging a fitted classifier on rows that it has not seen."""

from ptpattern.data import OutOfFold
from ptpattern.decisions import Decision
from ptpattern.estimators import Classifier
from ptpattern.metrics.evaluation import Evaluation
from ptpattern.metrics.scorer import Scorer


def tested(classifier: Classifier, held_out: OutOfFold, scorer: Scorer, decision: Decision | None = None) -> Evaluation:
    """Return the evaluation of a fitted classifier's predictions for new rows, by default under its own decision."""
    if decision is None:
        decision = classifier.decision_
    return Evaluation(
        method="test",
        labels=classifier.labels_,
        held_out=held_out,
        decision=decision,
        log_posterior=decision.log_posterior(held_out.log_proba, classifier.model_.counts_),
        scorer=scorer,
        population=classifier.population,
    )
