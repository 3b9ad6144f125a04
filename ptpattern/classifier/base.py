"""What `Classifier` and `Clusterer` share: columns, feature steps, a device and a model file."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from torch import Tensor, nn

from ptpattern import storage
from ptpattern.data import Schema
from ptpattern.errors import InputError, suggest
from ptpattern.features import Feature
from ptpattern.hardware import choose_device
from ptpattern.options import settings
from ptpattern.run import Run


class TableEstimator(BaseEstimator):
    """A scikit-learn estimator whose `module_` is its feature steps followed by a model."""

    holds: ClassVar[str]
    features: Sequence[Feature] | None
    device: str
    seed: int
    trainer: Mapping[str, Any] | None
    keep: Sequence[Any]
    drop: Sequence[Any]
    symbolic: Sequence[Any]
    schema_: Schema
    module_: nn.Sequential
    source_: dict[str, Any]  # how the training file was read, for reading later ones alike

    def run(self) -> Run:
        """Return where and how this estimator fits."""
        return settings(Run, self.trainer or {}, "trainer.", device=choose_device(self.device), seed=self.seed)

    def infer_schema(self, X: Any) -> Schema:
        return Schema.infer(X, keep=self.keep, drop=self.drop, symbolic=self.symbolic)

    def _adopt(self, schema: Schema, module: nn.Sequential) -> None:
        self.schema_, self.module_, self.source_ = schema, module.eval(), {}
        self.n_features_in_ = schema.width
        self.__dict__.pop("feature_names_in_", None)
        if schema.names_in:
            self.feature_names_in_ = np.array(schema.names_in, dtype=object)

    def _check_fitted(self) -> None:
        if "module_" not in vars(self):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet. Call fit first.")

    def _encode(self, X: Any) -> Tensor:
        self._check_fitted()
        return self.schema_.encode(X)

    @property
    def model_(self) -> Any:
        """The fitted model alone."""
        self._check_fitted()
        return self.module_[-1]

    @property
    def features_(self) -> list[Any]:
        """The fitted steps, with those that were inserted."""
        self._check_fitted()
        return list(self.module_)[:-1]

    def to(self, device: str | torch.device) -> Self:
        """Move the fitted estimator to a device."""
        self._check_fitted()
        self.module_.to(choose_device(device))
        self.device = str(device)
        return self

    def _named_steps(self) -> dict[str, Feature]:
        """Name each step by its key; a second of one kind is `pca_2`."""
        steps = self.features if isinstance(self.features, list | tuple) else ()
        count: Counter[str] = Counter()
        named = {}
        for step in filter(lambda step: isinstance(step, Feature), steps):
            count[step.key()] += 1
            named[step.key() + f"_{count[step.key()]}" * (count[step.key()] > 1)] = step
        return named

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        for name, step in self._named_steps().items() if deep else ():
            params |= {f"features__{name}__{option}": value for option, value in step.options().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        of_steps = {key: params.pop(key) for key in list(params) if key.startswith("features__")}
        super().set_params(**params)
        if of_steps:
            self.features = [clone(step) for step in self.features or ()]  # the caller's own steps stay as they are
        for key, value in of_steps.items():
            if key not in (known := self.get_params()):
                raise InputError(f"{key} is not an option. {suggest(key, known)}")
            _, name, option = key.split("__", 2)
            self._named_steps()[name].set_params(**{option: value})
        return self

    def _content(self) -> dict[str, Any]:
        options = {
            name: value for name, value in self.get_params(deep=False).items() if name not in ("device", "trainer")
        }
        return {
            "holds": self.holds,
            "options": {name: clone(value, safe=False) for name, value in options.items()},
            "schema": self.schema_.to_json(),
            "source": self.source_,
            "module": list(self.module_),
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one portable file, which `pp.load` opens."""
        self._check_fitted()
        storage.write(path, self._content())

    def file_size(self) -> int:
        """Return the bytes that `save` would write."""
        return len(storage.serialize(self._content()))

    @classmethod
    def restore(cls, content: dict[str, Any], device: str) -> Self:
        estimator = cls(**content["options"])
        estimator._adopt(Schema.from_json(content["schema"]), nn.Sequential(*content["module"]))
        estimator.source_ = content["source"]
        return estimator.to(device)
