"""The classifier that users hold: its options, and how it is fitted, tuned and saved."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from torch import Tensor

from ptpattern.base import fitting
from ptpattern.data import Dataset, OutOfFold, Population, Rows, checked_weights, warn_of_another_order
from ptpattern.data.items import labels_of, on_cpu
from ptpattern.data.workers import keeps_workers
from ptpattern.decisions import Decision
from ptpattern.errors import InputError, option, quiet
from ptpattern.estimators.base import TableEstimator
from ptpattern.estimators.far_value_notes import tell_of_far_values
from ptpattern.estimators.predictor import Predictor
from ptpattern.estimators.saved_scale import for_all_periods
from ptpattern.estimators.wild_batches import without_wild_cells
from ptpattern.features import Feature
from ptpattern.folds.options import make_splits
from ptpattern.models import KNN, MODELS, Model
from ptpattern.options import refuse_unknown
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.pipeline.finetuning import Finetuning
from ptpattern.pipeline.monotone import read_monotone, require_holding
from ptpattern.pipeline.pipeline import Pipeline
from ptpattern.runtime import CPU
from ptpattern.saving.tensor_migrations import mend_imputation, sort_classes
from ptpattern.schema import Labels, Schema
from ptpattern.schema.labels import ROWS_OF_A_CODE
from ptpattern.schema.unseen_values import MoreMissing, NewlyMissing, OutOfRange
from ptpattern.training_data_summary.summary import NO_SUMMARY, TrainingSample, TrainingSummary

_DECISION_OPTIONS = tuple(field.name for field in fields(Decision))


@dataclass(eq=False, repr=False)
class Classifier(Predictor):
    """Columns, feature steps, a model and a decision, as one scikit-learn estimator.

    Args:
        model: what estimates the posteriors; `LDA()` by default. It is cloned, as the steps are.
        features: the steps before it. None is the model's usual preparation, and [] is none.
        priors: None for the shares in training, "uniform", "estimate" or a share for each class.
        costs: `costs[true][decided]`; errors that it does not name cost 1.
        reject_cost: rows whose least risk exceeds it are marked as rejected.
        calibration: none, temperature, isotonic, or auto for whichever helps on rows that it did not see.
        operating_point: a class, with its recall, precision or false_alarms: {"class": "fraud", "recall": 0.9}.
        max_error: just enough rows are rejected to keep the error rate of the accepted rows under this.
        coverage, coverage_by_class: how often a prediction set holds the true class, overall or in each class.
        unfamiliar: rows far from all training rows are marked. About this share of ordinary rows is marked too.
        finetuning: True, or the options of `finetune`, makes `fit` end with fine-tuning.
        monotone: with two classes, {"Income": "good"} says that more Income never makes "good" less likely.
        keep: columns to use although they look like identifiers.
        drop: columns to leave out.
        symbolic, text: columns to read as categories, or as free text.
        device: auto, cpu, cuda or cuda:N.
        seed: the same seed gives the same model.
        trainer: callbacks, logger, log_dir, metrics, precision, progress, workers, distributed, checkpoints and
            checkpoint_seconds.

    >>> from ptpattern import KNN
    >>> Classifier(KNN(k=1)).fit([[0, "oak"], [9, "elm"]], ["low", "high"]).predict([[2, "oak"]]).tolist()
    ['low']
    """

    holds = "classifier"
    unsaved = (*TableEstimator.unsaved, *_DECISION_OPTIONS)

    model: Model | None = None
    features: Sequence[Feature] | None = None
    _: KW_ONLY
    priors: Any = None
    costs: Any = None
    reject_cost: float | None = None
    calibration: str | None = "none"
    operating_point: Mapping[str, Any] | None = None
    max_error: float | None = None
    coverage: float | None = None
    coverage_by_class: bool = False
    unfamiliar: float | None = None
    finetuning: bool | Mapping[str, Any] = False
    monotone: Mapping[Any, Any] | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def chosen_model(self) -> Model:
        """Return the option `model`, or the default model if that is None."""
        if not isinstance(self.model, Model | None):
            raise InputError(f"model={self.model!r} is not a model. Give one such as pp.LDA() or pp.KNN(k=3).")
        return MODELS["lda"]() if self.model is None else self.model

    def encode(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        schema: Schema | None = None,
    ) -> EncodedTable:
        """Encode a table as `fit` does. A caller that gives a `schema` has read a file, and checked its labels."""
        X = self.opened(X)
        lazily = self.chosen_model().reads_items
        encoded = EncodedTable.of(X, y, sample_weight, groups, schema or self.infer_schema(X), time=time, lazily=lazily)
        if schema is None:
            encoded.labels.warn_of_slips()
        return encoded.with_inferred_groups(X, self.keep, self.symbolic)

    def infer_schema(self, X: Any) -> Schema:
        takes_shape = self.chosen_model().takes_shape
        if takes_shape and getattr(X, "ndim", 0) > 2:
            return self._schema_of_arrays(X)
        schema = super().infer_schema(X)
        are_ids = isinstance(X, Tensor) and not X.is_floating_point()  # such as token ids
        return replace(schema, shape=tuple(X.shape[1:])) if takes_shape and are_ids else schema

    def _wanted_shape(self) -> Sequence[int]:
        return self.chosen_model().options().get("shape") or ()

    def decision(self, labels: Labels) -> Decision:
        """Return the decision of the options, before any tuning."""
        return Decision(**self._decision_options()).fit(labels.names)

    @property
    def population(self) -> Population:
        """The population that the metrics are about: that of the validation, or else that of the decision."""
        if "priors" in self.promised_:
            return Population.from_json(self.promised_["priors"])
        return self.decision_.population

    def _decision_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _DECISION_OPTIONS}

    @keeps_workers
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, time: Any = None) -> Self:
        """Fit to a DataFrame, an array or a tensor, and labels of any type; or to a torch Dataset of (x, label).

        Rows that the fit holds out are whole `groups`, and are the latest by `time`. A decision that needs held-out
        posteriors takes five more fits for them.
        """
        return self.fit_encoded(self.encode(X, y, sample_weight, groups, time))

    def monotone_signs(self, encoded: EncodedTable) -> dict[str, int]:
        """Return `monotone` as a sign for each column name. Raise if the model or fine-tuning would not obey it."""
        if not self.monotone:
            return {}
        signs = read_monotone(self.monotone, encoded.schema, encoded.labels)
        require_holding(self.chosen_model())
        if self.finetuning:
            raise InputError("fine-tuning would not hold monotone. Leave out one of them.")
        return signs

    def fit_pipeline(self, encoded: EncodedTable, data: Dataset) -> Pipeline:
        """Return clones of the steps and the model, fitted to some rows of a table. The classifier stays as it is."""
        finetuning = Finetuning.of(self.finetuning) if self.finetuning else None
        data = data.constrained(self.monotone_signs(encoded))
        pipeline = Pipeline.fit(encoded.schema, self.features, self.chosen_model(), data)
        if finetuning is None:
            return pipeline
        return self._finetuned(finetuning, pipeline, encoded, data)

    def _finetuned(self, finetuning: Finetuning, pipeline: Pipeline, encoded: EncodedTable, data: Dataset) -> Pipeline:
        """Return a fine-tuned copy of a pipeline, or the pipeline itself if fine-tuning does not help."""
        classical_fit = partial(Pipeline.fit, encoded.schema, self.features, self.chosen_model())
        return finetuning.apply(pipeline, classical_fit, data.stacked(), self.decision(encoded.labels))

    def fit_pipelines(self, encoded: EncodedTable, datasets: Iterable[Dataset]) -> Iterator[Pipeline]:
        """Yield `fit_pipeline` of each dataset. A model may learn several of them at once."""
        if self.finetuning:
            return (self.fit_pipeline(encoded, data) for data in datasets)
        signs = self.monotone_signs(encoded)
        modules = Pipeline.fit_each(self.features, self.chosen_model(), (data.constrained(signs) for data in datasets))
        return (Pipeline(encoded.schema, module) for module in modules)

    def fit_encoded(
        self,
        encoded: EncodedTable,
        held_out: OutOfFold | None = None,
        promised: Mapping[str, Any] | None = None,
        pipeline: Pipeline | None = None,
    ) -> Self:
        """Fit to a table that is encoded already. Every fit comes through here.

        Args:
            held_out, promised: the predictions and the metrics of this classifier's validation on the same table.
            pipeline: the fitted steps and model, if the caller has them already; they are then not refitted.
        """
        run = self.run()
        decision = self.decision(encoded.labels)
        self._adopt(pipeline or self.fit_pipeline(encoded, encoded.dataset(run)), encoded.source)
        tell_of_far_values(self.pipeline_)
        if run.user_callbacks and pipeline is None:
            run.user_callbacks.warn_if_idle(self.model_.key())
        self.labels_ = encoded.labels
        self.classes_ = encoded.labels.classes
        self._training = encoded.sample
        self.row_names_ = encoded.numbers_of_learnt_rows() if isinstance(self.model_, KNN) else None
        self.decision_ = decision
        self.promised_: dict[str, Any] = {}  # the metrics of its validation
        return self._fit_decision_to(encoded, held_out, promised, is_refit=pipeline is None)

    def _fit_decision_to(
        self, encoded: EncodedTable, held_out: OutOfFold | None = None, promised: Any = None, is_refit: bool = True
    ) -> Self:
        """Prepare the held-out predictions, computing them if the decision needs them, and fit the decision.

        `is_refit` says that the model was fitted to all rows of `encoded`, so that its own scores of the held-out rows
        can check the thresholds.
        """
        if held_out is None and self.decision_.tuned_options:
            held_out = self._predict_out_of_fold(encoded)
        if held_out is not None:
            held_out = held_out.bounded()
            if held_out.time is not None:
                held_out = for_all_periods(held_out, partial(self.fit_pipelines, encoded), encoded, self.run())
            if is_refit and not encoded.streamed:
                assert held_out.positions is not None
                held_out = replace(held_out, refitted=self.scored(encoded.parts[0].inputs[held_out.positions]).float())
        with quiet():  # any notes on the options were given when the decision was first built
            return self.fit_decision(held_out, promised)

    def _predict_out_of_fold(self, encoded: EncodedTable) -> OutOfFold:
        with fitting(), quiet():
            splits = make_splits(encoded, folds=5, seed=self.seed)
            pipelines = self.fit_pipelines(encoded, splits.datasets(encoded, self.run()))
            folds = zip(pipelines, splits.tests, strict=True)
            return splits.out_of_fold([pipeline(splits.rows.inputs[test]).cpu() for pipeline, test in folds])

    def fit_decision(self, held_out: OutOfFold | None, promised: Mapping[str, Any] | None = None) -> Self:
        """Keep held-out predictions, and tune the decision on them.

        Without `promised`, the earlier validation's metrics no longer hold and are dropped. Only the name of its metric
        stays, and so do its priors unless the decision's priors have changed.
        """
        decision = self.decision(self.labels_)
        held_out = held_out and held_out.without_order()
        tuned = decision.tuned_options
        if tuned:
            if held_out is None:
                remedy = "Give fresh labelled rows to calibrate, or take the model from a run with validation"
                raise InputError(f"{option(tuned[0])} needs held-out rows, and this model keeps none. {remedy}.")
            with fitting():
                decision.tune(held_out, self.model_.counts_)
        if self.unfamiliar is not None:
            summary = self.training_summary
            if summary is None:
                raise InputError(f"{option('unfamiliar')} cannot work. {NO_SUMMARY}")
            decision.distance_ = summary.familiarity.threshold(self.unfamiliar)
        if promised is None:
            has_same_priors = decision.population.to_json() == self.decision_.population.to_json()
            kept = ("metric", "priors") if has_same_priors else ("metric",)
            self.promised_ = {key: value for key, value in self.promised_.items() if key in kept}
        else:
            self.promised_ = {key: value for key, value in promised.items() if key not in ("confusion", "per_class")}
        self.decision_ = decision
        self.held_out_ = held_out
        return self

    @keeps_workers
    def calibrate(self, X: Any, y: Any = None, sample_weight: Any = None, **options: Any) -> Self:
        """Return this classifier with its decision tuned on labelled rows that it has not seen.

        These rows replace any held-out rows that it has. `options` are those of `with_decision`; the
        probabilities change only under a `calibration`.
        """
        refuse_unknown(options, _DECISION_OPTIONS, "calibrate: ")
        rows = self.labelled(X, y, sample_weight)
        other = copy.copy(self)
        summary = self.training_summary
        if summary:
            summary.warn_of_training_rows(rows.inputs, "the decision will be too sure")
        sample = TrainingSample.of([rows], self.schema_, self.model_.reads_items)
        if sample:
            familiarity = summary.familiarity.calibrated_on(sample.rows.x) if summary else sample.summary.familiarity
            # These are not training rows, so a summary that is made from them gets no fingerprints.
            summary = summary or replace(sample.summary, marks=rows.y[:0].int())
            other._training = replace(summary, familiarity=familiarity)
        TableEstimator.set_params(other, **options)  # this class's own set_params would tune on the old rows
        return other.fit_decision(OutOfFold.of(self.scored(rows.inputs), rows).bounded())

    def labelled(self, X: Any, y: Any, sample_weight: Any = None, source: str = "y", warn: bool = True) -> Rows:
        """Encode labelled rows for evaluation, on the CPU. A class that training never saw is -1."""
        X = self.opened(X)
        y = labels_of(X, y)
        warn_of_another_order(X, y=y, sample_weight=sample_weight)
        x = on_cpu(self.rows_of(X, warn))
        labels = self.labels_.match(y, source)
        if len(x) != len(labels) or (labels.min() < 0 and pd.isna(np.asarray(y)).any()):
            raise InputError(f"y must have a label for each of the {len(x):,} rows of X, and none missing.")
        return Rows.of(x, labels, checked_weights(sample_weight, len(x), CPU))

    def _more_rows(self, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any = None) -> EncodedTable:
        """Encode further training rows with the fitted schema and classes."""
        return EncodedTable.of(
            self.opened(X), y, weight=sample_weight, groups=groups, schema=self.schema_, labels=self.labels_, time=time
        )

    @keeps_workers
    def finetune(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, time: Any = None, **options: Any
    ) -> Self:
        """Train features and model together by gradient, as far as that helps on held-out rows.

        The options are `loss` (log_loss or cost), `steps`, `batch_size` and `learning_rate`. They are kept in
        `finetuning`, so clones of this classifier, in cross-validation too, are fine-tuned as well.
        """
        finetuning = Finetuning.of(options)
        self.finetuning = options or True
        if not hasattr(self, "pipeline_"):
            return self.fit(X, y, sample_weight, groups, time)
        encoded = self._more_rows(X, y, sample_weight, groups, time)
        before = self.pipeline_
        data = encoded.dataset(self.run()).constrained(self.monotone_signs(encoded))
        self.pipeline_ = self._finetuned(finetuning, before, encoded, data)
        return self if self.pipeline_ is before else self._fit_decision_to(encoded, promised={})

    def _can_partial_fit(self) -> bool:
        needs_all_rows = self.finetuning or Decision(**self._decision_options()).tuned_options
        return Pipeline.can_partial_fit(self.features, self.chosen_model()) and not needs_all_rows

    @available_if(_can_partial_fit)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to a model that is fitted from moments. The first call must name all `classes` if it lacks some.

        The result is that of one fit to all rows, except that the first call fixes the categories and the means that
        impute missing values. The only step allowed is one `Standardize`. A model that was loaded or fine-tuned keeps
        no moments to add to. Of the far values that `fit` treats, only the most extreme can be recognised in one batch,
        and the model learns without those.
        """
        if not hasattr(self, "pipeline_"):
            # Each class is repeated, or labels with decimals could be mistaken for measurements.
            labels = None if classes is None else Labels.of(np.repeat(np.asarray(classes), ROWS_OF_A_CODE))
            encoded = EncodedTable.of(
                X, y, weight=sample_weight, groups=None, schema=self.infer_schema(X), labels=labels
            )
            data = self._batch(encoded)
            first = Pipeline.fit(encoded.schema, self.features, self.chosen_model(), data, has_all_rows=False)
            return self.fit_encoded(encoded, pipeline=first)
        with quiet(OutOfRange), quiet(MoreMissing), quiet(NewlyMissing):  # as this batch is training too
            encoded = self._more_rows(X, y, sample_weight, groups=None)
        n_earlier_rows = self._training.total if isinstance(self._training, TrainingSample) else 0
        schema = self.schema_.with_more_rows(encoded.parts[0].x, n_earlier_rows)
        self.pipeline_ = replace(self.pipeline_.partial_fit(self._batch(encoded)), schema=schema)
        if isinstance(self._training, TrainingSample) and encoded.sample:
            self._training += encoded.sample
        return self._fit_decision_to(encoded, promised={})

    def _batch(self, encoded: EncodedTable) -> Dataset:
        """Return a batch of `partial_fit` as a dataset. With the default steps, its extreme values are treated."""
        data = encoded.dataset(self.run())
        return without_wild_cells(data, encoded.schema) if self.features is None else data

    def with_decision(self, **options: Any) -> Self:
        """Return this classifier with other options of the decision. The model is shared, not refitted."""
        refuse_unknown(options, _DECISION_OPTIONS, "with_decision: ")
        return copy.copy(self).set_params(**options)

    def set_params(self, **params: Any) -> Self:
        """Set options. On a fitted classifier, a change to the decision's options takes effect at once."""
        super().set_params(**params)
        if hasattr(self, "labels_") and set(params) & set(_DECISION_OPTIONS):
            return self.fit_decision(self.held_out_)
        return self

    def _content(self) -> dict[str, Any]:
        content = super()._content()
        summary = self.training_summary
        return content | {
            "labels": self.labels_.to_json(),
            "decision": self.decision_.portable(),
            "held_out": self.held_out_ and self.held_out_.content(),
            "refitted": self.held_out_ and self.held_out_.refitted,
            "promised": self.promised_,
            "training": summary and vars(summary),
            "row_names": self.row_names_,
        }

    @classmethod
    def restore(cls, content: dict[str, Any], device: str) -> Self:
        sort_classes(content)
        labels = Labels.from_json(content["labels"])
        decision = content["decision"]
        classifier = super().restore(content, device).set_params(**decision.options())
        classifier.labels_ = labels
        classifier.classes_ = labels.classes
        mend_imputation(classifier.module_)
        held_out = content.get("held_out")
        training = content.get("training")
        classifier.held_out_ = OutOfFold.restore(held_out, content.get("refitted")) if held_out else None
        classifier._training = TrainingSummary(**training) if training else None
        classifier.promised_ = content.get("promised", {})
        classifier.row_names_ = content.get("row_names")
        if not decision.learnt():
            return classifier.fit_decision(classifier.held_out_, classifier.promised_)
        classifier.decision_ = decision
        decision.classes_ = list(labels.names)
        return classifier
