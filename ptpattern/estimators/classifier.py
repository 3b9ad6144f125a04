"""The classifier that users hold."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from torch import Tensor

from ptpattern.core import Dataset, Run
from ptpattern.core.options import refuse_unknown
from ptpattern.decisions import Decision
from ptpattern.errors import InputError, note
from ptpattern.estimators import boundaries
from ptpattern.estimators.base import TableEstimator
from ptpattern.estimators.encoded_table import EncodedTable
from ptpattern.estimators.finetuning import Finetuning
from ptpattern.estimators.pipeline import Pipeline
from ptpattern.features import Feature
from ptpattern.models import MODELS, Model
from ptpattern.schema import Labels, Schema

_DECISION = ("priors", "costs", "reject_cost")


@dataclass(eq=False, repr=False)
class Classifier(ClassifierMixin, TableEstimator):
    """Columns, feature steps, a model and a decision, as one scikit-learn estimator.

    Args:
        model: what estimates the posteriors; `LDA()` by default. It is cloned, as the steps are.
        features: the steps before it. None is the model's usual preparation, and [] is none.
        priors: None for the shares in training, "uniform", "estimate" or a share for each class.
        costs: `costs[true][decided]`; errors that it does not name cost 1.
        reject_cost: rows whose least risk exceeds it are marked as rejected.
        finetuning: True, or the options of `finetune`, makes `fit` end with that.
        keep, drop, symbolic: columns to use whatever they look like, to leave out, and to read as symbols.
        device: auto, cpu, cuda or cuda:N.
        seed: the same seed gives the same model.
        trainer: precision, progress, distributed, checkpoints and checkpoint_seconds.

    >>> from ptpattern import KNN
    >>> Classifier(KNN(k=1)).fit([[0, "oak"], [9, "elm"]], ["low", "high"]).predict([[2, "oak"]]).tolist()
    ['low']
    """

    holds = "classifier"
    unsaved = (*TableEstimator.unsaved, *_DECISION)

    model: Model | None = None
    features: Sequence[Feature] | None = None
    _: KW_ONLY
    priors: Any = None
    costs: Any = None
    reject_cost: float | None = None
    finetuning: bool | Mapping[str, Any] = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def chosen_model(self) -> Model:
        if not isinstance(self.model, Model | None):
            raise InputError(f"model={self.model!r} is not a model. Give one such as pp.LDA() or pp.KNN(k=3).")
        return MODELS["lda"]() if self.model is None else self.model

    def encode(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> EncodedTable:
        """Encode a table as `fit` does."""
        return EncodedTable.of(X, y, sample_weight, groups, self.infer_schema(X))

    def decision(self, labels: Labels) -> Decision:
        return Decision(self.priors, self.costs, self.reject_cost).fit(labels.names)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to a DataFrame, an array or a tensor, and labels of any type. Early stopping splits none of `groups`."""
        return self.learn(self.encode(X, y, sample_weight, groups))

    def learn(self, encoded: EncodedTable, run: Run | None = None) -> Self:
        """Fit to a table that is encoded already."""
        data, decision = encoded.dataset(run or self.run()), self.decision(encoded.labels)
        return self.holding(self.fitted_pipeline(encoded.schema, data, decision), encoded.labels, decision)

    def holding(self, pipeline: Pipeline, labels: Labels, decision: Decision | None = None) -> Self:
        """Take a pipeline that has been fitted elsewhere."""
        self._adopt(pipeline)
        self.labels_, self.classes_, self.decision_ = labels, labels.classes, decision or self.decision(labels)
        return self

    def fitted_pipeline(self, schema: Schema, data: Dataset, decision: Decision) -> Pipeline:
        tuning = Finetuning.of(self.finetuning) if self.finetuning else None
        fit = partial(Pipeline.fit, schema, self.features, self.chosen_model())
        return tuning.apply(fit(data), fit, data, decision) if tuning else fit(data)

    def _more_rows(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Dataset:
        return EncodedTable.of(X, y, sample_weight, groups, self.schema_, self.labels_).dataset(self.run())

    def finetune(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **options: Any) -> Self:
        """Train features and model together by gradient, as far as that helps on held-out rows.

        The options are `loss` (log_loss or cost), `steps`, `batch_size` and `learning_rate`. They are kept in
        `finetuning`, so clones of this classifier, in cross-validation too, are fine-tuned as well.
        """
        tuning, self.finetuning = Finetuning.of(options), options or True
        if not hasattr(self, "pipeline_"):
            return self.fit(X, y, sample_weight, groups)
        fit = partial(Pipeline.fit, self.schema_, self.features, self.chosen_model())
        self.pipeline_ = tuning.apply(self.pipeline_, fit, self._more_rows(X, y, sample_weight, groups), self.decision_)
        return self

    @available_if(lambda self: Pipeline.can_partial_fit(self.features, self.chosen_model()) and not self.finetuning)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to a model that is fitted from moments. The first call names all `classes` if it lacks some."""
        if hasattr(self, "pipeline_"):
            self.pipeline_ = self.pipeline_.partial_fit(self._more_rows(X, y, sample_weight, None))
            return self
        labels = None if classes is None else Labels.of(np.repeat(np.asarray(classes), 3))
        return self.learn(EncodedTable.of(X, y, sample_weight, None, self.infer_schema(X), labels))

    def with_decision(self, **options: Any) -> Self:
        """Return this classifier with other `priors`, `costs` or `reject_cost`. The model is shared, not refitted."""
        refuse_unknown(options, _DECISION, "with_decision: ")
        return copy.copy(self).set_params(**options)

    def set_params(self, **params: Any) -> Self:
        super().set_params(**params)
        if hasattr(self, "labels_") and set(params) & set(_DECISION):
            self.decision_ = self.decision(self.labels_)
        return self

    def model_posterior(self, X: Any) -> Tensor:
        """Return the model's own (N, C) log-posteriors, before the decision's priors, on the CPU."""
        x = self.schema_.encode(X)
        with torch.inference_mode():
            result = self.pipeline_(x).cpu()
        if math.isnan(np.add.reduce(result.numpy(), None)):
            row = int(result.isnan().any(1).int().argmax())
            raise InputError(f"row {row} has a value too large to score, or outside a step's domain. Check it.")
        return result

    def _posterior(self, X: Any) -> Tensor:
        own = self.model_posterior(X)
        return own if self.decision_.priors is None else self.decision_.posterior(own, self.model_.counts_)

    def _columns_by_class(self, X: Any) -> Tensor:
        posterior = self._posterior(X)
        if not self.labels_.is_sorted:
            note(
                "these columns follow classes_, which is not in the order that scikit-learn's scorers assume. Refit it."
            )
        return posterior

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the (N, C) log-posteriors. They include the priors, never the costs."""
        return self._columns_by_class(X).numpy()

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._columns_by_class(X).double().exp().numpy()  # float32 would round 1 - 1e-8 to certainty

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class of least risk. It never abstains."""
        posterior = self._posterior(X)
        return self.classes_[self.decision_.best(posterior)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the rows that `predict` gets right."""
        predicted = self.predict(X)
        if isinstance(predicted[0], bytes):  # which scikit-learn refuses
            y, predicted = self.labels_.encode(y).numpy(), self.labels_.encode(predicted).numpy()
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def decide(self, X: Any, probabilities: bool = False) -> pd.DataFrame:
        """Return each row's `prediction`, whether it is `rejected`, and the prediction's `risk`.

        Two classes add `log_likelihood_ratio` and `threshold`, and `OneVsRest` and `OneVsOne` add `ambiguous`.
        `probabilities` adds `p_<class>`.
        """
        own, counts = self.model_posterior(X), self.model_.counts_.cpu()
        posterior = self.decision_.posterior(own, counts)
        decided, risk, rejected = self.decision_.choose(posterior)
        table: dict[str, Any] = {
            "prediction": self.classes_[decided.numpy()],
            "rejected": rejected.numpy(),
            "risk": risk.numpy(),
        }
        if probabilities:
            table |= zip((f"p_{name}" for name in self.labels_.names), posterior.exp().numpy().T, strict=True)
        if len(self.classes_) == 2:
            ratio, threshold = self.decision_.likelihood_ratio(own, counts)
            table |= {"log_likelihood_ratio": ratio.numpy(), "threshold": threshold}
        if hasattr(self.model_, "ambiguous"):
            with torch.inference_mode():
                x = self.pipeline_.transform(self.schema_.encode(X, warn=False))
                table["ambiguous"] = self.model_.ambiguous(x.to(self.model_.counts_.device)).cpu().numpy()
        return pd.DataFrame(table, index=X.index if isinstance(X, pd.DataFrame) else None)

    def linear_weights(self) -> pd.DataFrame:
        """Return a linear model's discriminants in the user's units: a row for each class, ending with the offset."""
        return boundaries.linear_weights(self.pipeline, self.classes_.tolist())

    def log_odds(self) -> pd.DataFrame:
        """Return what each column adds to the log-odds of the second of two classes, and the odds ratio that makes.

        A number's row is for one more unit, and a symbol's is against its column's `reference` symbol. The last row
        has the log-odds themselves where all numbers are 0 and all symbols are the references.
        """
        return boundaries.log_odds(self.pipeline, self.decision_, self.linear_weights())

    def boundary_distances(self, X: Any) -> pd.DataFrame:
        """Return each row's signed distance to each boundary of a linear model. "b vs a" is positive on b's side."""
        return boundaries.boundary_distances(self.pipeline, self.linear_weights(), self.schema_.encode(X))

    def _linear_terms(self) -> np.ndarray:
        try:
            return self.linear_weights().to_numpy()
        except InputError as error:
            raise AttributeError(str(error)) from None

    @property
    def coef_(self) -> np.ndarray:
        """(C, D), from `linear_weights`: a row for each class, also of two. `log_odds` has scikit-learn's one row."""
        return self._linear_terms()[:, :-1]

    @property
    def intercept_(self) -> np.ndarray:
        return self._linear_terms()[:, -1]

    def _content(self) -> dict[str, Any]:
        content = super()._content()
        return content | {"labels": self.labels_.to_json(), "decision": self.decision_.portable(self.labels_.names)}

    @classmethod
    def restore(cls, content: dict[str, Any], device: str) -> Self:
        labels, decision = Labels.from_json(content["labels"]), content["decision"]
        classifier = super().restore(content, device).set_params(**decision.options())
        classifier.labels_, classifier.classes_ = labels, labels.classes
        classifier.decision_ = decision if decision.learnt() else decision.fit(labels.names)
        classifier.decision_.classes_ = list(labels.names)
        return classifier
