"""What a fitted classifier says of new rows: posteriors, decisions and their reasons."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from torch import Tensor

from ptpattern.data import find_name, warn_of_another_order
from ptpattern.data.items import Inputs, labels_of, on_cpu, stacked
from ptpattern.data.workers import keeps_workers
from ptpattern.decisions import Decision
from ptpattern.errors import InputError, note
from ptpattern.estimators.base import TableEstimator
from ptpattern.explanation import linear_weights, reasons
from ptpattern.explanation.scorecard import Terms
from ptpattern.schema import Labels
from ptpattern.training_data_summary.summary import TrainingSample, TrainingSummary


class Predictor(ClassifierMixin, TableEstimator):
    """The half of `Classifier` that predicts and explains. It changes nothing that was learnt."""

    labels_: Labels
    classes_: np.ndarray
    decision_: Decision
    row_names_: Any  # of a KNN's training rows
    _training: TrainingSample | TrainingSummary | None

    @property
    def training_summary(self) -> TrainingSummary | None:
        """What the model remembers of its training rows, or None if its file has no summary."""
        self.pipeline  # noqa: B018 - reading it raises before the fit
        return self._training.summary if isinstance(self._training, TrainingSample) else self._training

    def rows_of(self, X: Any, warn: bool = True) -> Inputs:
        """Encode rows to be scored. For a network, the items of a torch Dataset are left unread until needed."""
        schema = self.schema_
        spellings = self.source_.get("missing") if isinstance(X, pd.DataFrame) else None
        if spellings:  # the texts that stood for missing values in the training file
            numbers = pd.to_numeric(pd.Series(spellings), errors="coerce").dropna()
            X = X.mask(X.isin([*spellings, *numbers]))
        return schema.encode(self.opened(X), warn=warn, lazily=self.model_.reads_items)

    def model_log_proba(self, X: Any) -> Tensor:
        """Return the model's own (N, C) log-posteriors, before the decision, on the CPU."""
        return self.scored(self.rows_of(X))

    def scored(self, x: Inputs) -> Tensor:
        """Return the model's (N, C) log-probabilities of encoded rows, before the decision."""
        with torch.inference_mode():
            result = self.pipeline_(x).cpu()
        if math.isnan(np.add.reduce(result.numpy(), None)):  # a sum is a quick test for any NaN
            row = int(result.isnan().any(1).int().argmax())
            raise InputError(f"row {row} has a value too large to score, or outside a step's domain. Check it.")
        return result

    def _log_proba(self, X: Any) -> Tensor:
        raw_log_proba = self.model_log_proba(X)
        if self.decision_.priors is None:
            return self.decision_.calibrated(raw_log_proba)
        return self.decision_.log_posterior(raw_log_proba, self.model_.counts_)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the (N, C) log-posteriors. They include any calibration and priors, never the costs."""
        return self._log_proba(X).numpy()

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the (N, C) probabilities of `classes_`. They include any calibration and priors, never the costs."""
        return self._log_proba(X).double().softmax(1).numpy()  # float32 would round 1 - 1e-8 to certainty

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class of least risk, or at the operating point. It never abstains."""
        log_proba = self._log_proba(X)
        return self.classes_[self.decision_.best(log_proba)]

    def predict_set(self, X: Any) -> np.ndarray:
        """Return (N, C) in the order of `classes_`: whether each class is in each row's set, under a `coverage`."""
        log_proba = self._log_proba(X)
        return self.decision_.sets(log_proba).numpy()

    @keeps_workers
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the share of the rows that `predict` gets right."""
        X = self.opened(X)
        predicted = self.predict(X)
        y = labels_of(X, y)
        warn_of_another_order(X, y=y, sample_weight=sample_weight)
        indexes = self.labels_.encode(y).numpy()
        # Class indexes are compared where possible, since scikit-learn refuses some labels, such as fractions.
        if indexes.min() >= 0 or isinstance(predicted[0], bytes):
            y = indexes
            predicted = self.labels_.encode(predicted).numpy()
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    @keeps_workers
    def decide(self, X: Any, probabilities: bool = False) -> pd.DataFrame:
        """Return each row's `prediction`, whether it is `rejected` as too doubtful, and the prediction's `risk`.

        The option `coverage` adds the column `set`, a tuple of classes. The option `unfamiliar` adds a column of that
        name, and `probabilities` adds `p_<class>`. Two classes add `log_likelihood_ratio` and that ratio's `threshold`,
        which is not a probability. `OneVsRest` and `OneVsOne` add `ambiguous`.
        """
        x = self.rows_of(X)
        counts = self.model_.counts_.cpu()
        raw_log_proba = self.scored(x)
        log_proba = self.decision_.log_posterior(raw_log_proba, counts)
        decided, risk, rejected = self.decision_.choose(log_proba)
        table: dict[str, Any] = {
            "prediction": self.classes_[decided.numpy()],
            "rejected": rejected.numpy(),
            "risk": risk.numpy(),
        }
        if self.decision_.coverage is not None:
            distinct, position = np.unique(self.decision_.sets(log_proba).numpy(), axis=0, return_inverse=True)
            table["set"] = pd.Series([tuple(self.classes_[in_set].tolist()) for in_set in distinct]).to_numpy()[
                position
            ]
        summary = None if self.decision_.unfamiliar is None else self.training_summary
        if summary:
            table["unfamiliar"] = (summary.familiarity(on_cpu(x)) >= self.decision_.distance_).numpy()
        if probabilities:
            table |= zip((f"p_{name}" for name in self.labels_.names), log_proba.exp().numpy().T, strict=True)
        if len(self.classes_) == 2:
            ratio, threshold = self.decision_.likelihood_ratio(raw_log_proba, counts)
            table |= {"log_likelihood_ratio": ratio.numpy(), "threshold": threshold}
        if hasattr(self.model_, "ambiguous"):
            with torch.inference_mode():
                table["ambiguous"] = self.pipeline_.after_steps(self.model_.ambiguous, x).cpu().numpy()
        return pd.DataFrame(table, index=_index_of(X, len(x)))

    def explain(self, X: Any, target: Any = None) -> pd.DataFrame:
        """Return what each column adds to each row's log-odds, log p / (1 - p), of its prediction or of `target`.

        The last column, `baseline`, is the mean log-odds of 16 typical rows. With it, each line adds up to the row's
        log-odds. Starting from each typical row, the columns take the row's values one by one, in a fixed random order
        and in its reverse. With more than 32 numeric columns, several move at once, and share their change by the
        gradient.
        """
        x = stacked(self.rows_of(X))
        decision = self.decision_
        counts = self.model_.counts_
        raw_log_proba = self.scored(x)
        classes = decision.choose(decision.log_posterior(raw_log_proba, counts)).decided
        if target is not None:
            classes = torch.full_like(classes, find_name(target, self.labels_.names, "target"))
        summary = self.training_summary
        if summary:
            typical = summary.typical
        else:
            blank, words = (0, "0") if self.schema_.columns.shape else (math.nan, "missing")
            note(f"this model file has no typical rows, so the baseline is a row with all values {words}.")
            typical = raw_log_proba.new_full((1, x.shape[1]), blank, dtype=torch.float64)
        table = reasons.explained(self.pipeline_, decision.settled(raw_log_proba, counts), x, typical, classes)
        return table.set_axis(_index_of(X, len(x)))

    def neighbours(self, X: Any) -> pd.DataFrame:
        """Return the training rows that vote on each row of a `KNN`: their `rank`, `neighbour`, `class` and `distance`.

        A neighbour is named by its line in the training file, or by its row number in the training table.
        """
        x = stacked(self.rows_of(X))
        table = reasons.named_neighbours(self.pipeline_, x, self.row_names_, self.classes_)
        return table.set_axis(_index_of(X, len(x))[table.index])

    def linear_weights(self) -> pd.DataFrame:
        """Return a linear model's discriminants in the user's units: a row for each class, ending with the offset."""
        return linear_weights.linear_weights(self.pipeline, self.classes_.tolist())

    def log_odds(self) -> pd.DataFrame:
        """Return what each column adds to the log-odds of the second of two classes, and the matching odds ratio.

        A numeric column's row is for one more unit, and a category's row is against its column's `reference` category.
        The last row has the log-odds themselves where all numbers are 0 and all categories are the references.
        """
        return linear_weights.log_odds(self.pipeline, self.decision_, self.linear_weights())

    def terms(self) -> Terms:
        """Return what each column adds to the scores of a typical row."""
        summary = self.training_summary
        width = len(self.schema_.columns)
        typical = summary.typical if summary else torch.zeros(1, width, dtype=torch.float64, device="cpu")
        return Terms(self.pipeline_, self.decision_, typical)

    def scorecard(self) -> pd.DataFrame:
        """Return a linear or additive model of two classes as rows of `term`, `bin`, `log_odds` and `points`.

        The column `of` names the second class. A row's log-odds of that class are the intercept plus its bin of each
        term. A numeric column's bin gives `log_odds + per_unit * (value - at)`. The bins of a pair of columns are
        points of a grid: the term is linear along each column between them, and constant beyond them. 20 points double
        the odds.
        """
        return self.terms().scorecard()

    def boundary_distances(self, X: Any) -> pd.DataFrame:
        """Return each row's signed distance to each boundary of a linear model. "b vs a" is positive on b's side."""
        return linear_weights.boundary_distances(self.pipeline, self.linear_weights(), stacked(self.rows_of(X)))

    def _linear_terms(self) -> np.ndarray:
        """Return `linear_weights` as an array. Other models raise AttributeError, so that `hasattr` says no."""
        try:
            return self.linear_weights().to_numpy()
        except InputError as error:
            raise AttributeError(str(error)) from None

    @property
    def coef_(self) -> np.ndarray:
        """A row of `linear_weights` for each class, even with two classes. `log_odds` has scikit-learn's single row."""
        return self._linear_terms()[:, :-1]

    @property
    def intercept_(self) -> np.ndarray:
        return self._linear_terms()[:, -1]


def _index_of(X: Any, n_rows: int) -> pd.Index:
    return X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(n_rows)
