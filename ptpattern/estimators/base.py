"""What `Classifier` and `Clusterer` share: a pipeline, a device and a model file."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import torch
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from torch import nn

from ptpattern.data.items import Items, as_items
from ptpattern.errors import InputError, suggest
from ptpattern.features import Feature
from ptpattern.options import Whole, check_option, settings
from ptpattern.pipeline.encoders import encoders_among, with_encoders
from ptpattern.pipeline.pipeline import Pipeline
from ptpattern.runtime import Run, choose_device, replacing
from ptpattern.runtime.trainer_options import TrainerOptions
from ptpattern.saving import model_file
from ptpattern.schema import ArraySchema, Schema
from ptpattern.schema.read_options import texts_of


@dataclass(eq=False, repr=False, kw_only=True)
class TableEstimator(BaseEstimator):
    """A scikit-learn estimator that holds a `Pipeline` once it is fitted."""

    features = cast(Sequence[Feature] | None, None)  # not a field here: each subclass declares it, to set its position
    holds: ClassVar[str]  # the kind of estimator, as a model file names it
    unsaved: ClassVar[tuple[str, ...]] = ("device", "trainer")  # options that are left out of the file's "options"

    keep: Sequence[Any] = ()
    drop: Sequence[Any] = ()
    symbolic: Sequence[Any] = ()
    text: Sequence[Any] = ()
    device: str = "auto"
    seed: int = 0
    trainer: Mapping[str, Any] | None = None

    def run(self) -> Run:
        """Return where and how this estimator fits."""
        check_option("seed", self.seed, Whole)
        return settings(TrainerOptions, self.trainer or {}, "trainer: ").run(choose_device(self.device), self.seed)

    def __sklearn_clone__(self) -> Self:
        """Return an unfitted copy.

        A clone shares the user's callbacks and logger, which the user will look at afterwards.
        """
        options = self.get_params(deep=False)
        return type(self)(
            **{name: value if name == "trainer" else clone(value, safe=False) for name, value in options.items()}
        )

    def infer_schema(self, X: Any) -> Schema:
        """Return the schema of X: its columns' roles and categories, with any encoders."""
        X = as_items(X)
        if isinstance(X, Items):
            return self._schema_of_arrays(X)
        schema = Schema.infer(X, keep=self.keep, drop=self.drop, symbolic=self.symbolic, text=self.text)
        return self.completed(schema, X)

    def _schema_of_arrays(self, X: Any) -> Schema:
        if any(len(texts_of(given)) for given in (self.keep, self.drop, self.symbolic, self.text)):
            cause = "a dataset or an array of images has no columns to keep, drop or take as categories or text"
            raise InputError(f"{cause}. Leave that out.")
        return self.completed(ArraySchema.of(X), X)

    def completed(self, schema: Schema, X: Any, rows: int | None = None) -> Schema:
        """Return the schema with its encoders. If X is only a part of the table, `rows` is the table's length."""
        if not schema.media and not encoders_among(self.features):
            return schema
        run = self.run()
        shows_progress = (self.trainer or {}).get("progress", True)  # on by default, as encoding may take minutes
        run = Run(run.device, progress=shows_progress, workers=run.workers)
        return with_encoders(schema, self.features, X=X, rows=rows, run=run, shape=self._wanted_shape())

    def _wanted_shape(self) -> Sequence[int]:
        """Return the input shape that the model asks for, or () if it asks for none."""
        return ()

    def opened(self, X: Any) -> Any:
        """Return a torch Dataset as `Items`, which this estimator's workers read, and anything else as it is."""
        return as_items(X, (self.trainer or {}).get("workers", 0))

    def _adopt(self, pipeline: Pipeline, source: Mapping[str, Any] | None = None) -> None:
        """Take a fitted pipeline as this estimator's own, and set scikit-learn's attributes from it."""
        self.pipeline_ = pipeline
        self.source_ = dict(source or {})  # how the training file was read, for reading later ones alike
        self.n_features_in_ = pipeline.schema.width
        self.__dict__.pop("feature_names_in_", None)
        names = pipeline.schema.names_in
        if names:
            self.feature_names_in_ = np.array(names, dtype=object)

    @property
    def pipeline(self) -> Pipeline:
        """The fitted `pipeline_`. Before the fit, this raises `NotFittedError`."""
        if "pipeline_" not in self.__dict__:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet. Call fit first.")
        return self.pipeline_

    @property
    def schema_(self) -> Schema:
        return self.pipeline.schema

    @property
    def module_(self) -> nn.Sequential:
        """The steps and the model, from encoded rows to the model's answer."""
        return self.pipeline.module

    @module_.setter
    def module_(self, module: nn.Sequential) -> None:
        self.pipeline_ = replace(self.pipeline, module=module)

    @property
    def model_(self) -> Any:
        """The fitted model alone."""
        return self.pipeline.model

    @property
    def features_(self) -> list[Any]:
        """The fitted steps, including those that were inserted automatically."""
        return self.pipeline.steps

    def to(self, device: str | torch.device) -> Self:
        """Move the fitted estimator to a device."""
        self.module_.to(choose_device(device))
        if self.schema_.encoders:
            self.pipeline_ = replace(
                self.pipeline, schema=replace(self.schema_, run=Run(choose_device(device), progress=True))
            )
        self.device = str(device)
        return self

    def changed_options(self) -> set[str]:
        """Return the names of the options that differ from their defaults."""
        defaults = type(self)().get_params(deep=False)
        return {name for name, value in self.get_params(deep=False).items() if repr(value) != repr(defaults[name])}

    def _named_steps(self) -> dict[str, Feature]:
        """Name each step by its key; a second of one kind is `pca_2`."""
        steps = self.features if isinstance(self.features, list | tuple) else ()
        count: Counter[str] = Counter()
        named = {}
        for step in (step for step in steps if isinstance(step, Feature)):
            key = step.key()
            count[key] += 1
            named[key if count[key] == 1 else f"{key}_{count[key]}"] = step
        return named

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        if deep:
            for name, step in self._named_steps().items():
                params |= {f"features__{name}__{option}": value for option, value in step.options().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        step_params = {key: params.pop(key) for key in list(params) if key.startswith("features__")}
        super().set_params(**params)
        if step_params:
            self.features = [clone(step) for step in self.features or ()]  # the caller's own steps stay as they are
        for key, value in step_params.items():
            known = self.get_params()
            if key not in known:
                raise InputError(f"{key} is not an option. {suggest(key, known)}")
            _, name, option = key.split("__", 2)
            self._named_steps()[name].set_params(**{option: value})
        return self

    def _content(self) -> dict[str, Any]:
        """Return what the model file holds. `restore` undoes this."""
        pipeline = self.pipeline.content()
        options = self.get_params(deep=False)
        saved = {name: clone(value, safe=False) for name, value in options.items() if name not in self.unsaved}
        return {"holds": self.holds, "options": saved, "source": self.source_, "pipeline": pipeline}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one portable file, which `pp.load` opens."""
        file = model_file.serialize(self._content())
        with replacing(path) as draft:
            draft.write_bytes(file)

    def file_size(self) -> int:
        """Return the bytes that `save` would write."""
        return len(model_file.serialize(self._content()))

    @classmethod
    def restore(cls, content: dict[str, Any], device: str) -> Self:
        estimator = cls(**content["options"])
        estimator._adopt(Pipeline.restore(content["pipeline"]), content["source"])
        return estimator.to(device)
