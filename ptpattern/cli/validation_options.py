"""The options under `validation`."""

from dataclasses import dataclass
from typing import Any

from ptpattern.errors import InputError
from ptpattern.estimators import Classifier
from ptpattern.folds.options import TEST_SHARE
from ptpattern.options import Whole, check_option
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.validation.cross_validation import CrossValidation


@dataclass(frozen=True)
class ValidationOptions:
    """How a command divides the rows, and its metric. The defaults are those of a command with no validation."""

    method: str = "none"
    folds: int | None = None
    repeats: int = 1
    test_share: float = TEST_SHARE
    metric: Any = "risk"
    seed: int | None = None

    @property
    def is_on(self) -> bool:
        return self.method != "none"

    def cross_validation(self, classifier: Classifier, encoded: EncodedTable) -> CrossValidation | None:
        """Return the cross-validation that the options describe, or None for `validation=none`."""
        if not self.is_on:
            self._refuse_what_needs_folds(classifier, encoded)
            return None
        check_option("validation.folds", self.folds, Whole | None)
        check_option("validation.seed", self.seed, Whole | None)
        if self.folds is not None and self.method not in ("auto", "kfold"):
            remedy = "Leave out validation.folds, or pass validation=kfold."
            raise InputError(f"validation={self.method} has no folds. {remedy}")
        return CrossValidation.of(
            classifier,
            encoded,
            folds=self.method if self.folds is None else self.folds,
            repeats=self.repeats,
            test_share=self.test_share,
            metric=self.metric,
            seed=self.seed,
        )

    def _refuse_what_needs_folds(self, classifier: Classifier, encoded: EncodedTable) -> None:
        if self != ValidationOptions(metric=self.metric):
            raise InputError("validation=none takes no other validation option. Leave out one or the other.")
        tuned = classifier.decision(encoded.labels).tuned_options
        if tuned:
            raise InputError(f"decision.{tuned[0]} is tuned on held-out rows, so it cannot have validation=none.")
