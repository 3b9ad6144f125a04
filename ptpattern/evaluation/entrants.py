"""What `compare` takes as its models: names, objects, and scikit-learn's classifiers for reference."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from sklearn.base import is_classifier

from ptpattern.errors import InputError, suggest
from ptpattern.estimators import Classifier
from ptpattern.evaluation.standings import BASELINE, ENSEMBLE
from ptpattern.models import MODELS, Model

# Rules are not learnt, two names repeat qda, and the arg-max of C discriminants needs no reduction.
_NOT_BY_DEFAULT = ("rules", "gaussian_map", "gaussian_ml", "one_vs_rest", "one_vs_one", "mlp_textbook")


@dataclass
class Entrants:
    models: dict[str, Model] = field(default_factory=dict)  # in the order in which they run
    steps: dict[str, Any] = field(default_factory=dict)  # of those that have their own
    references: dict[str, Any] = field(default_factory=dict)
    wants_ensemble: bool | None = None  # None leaves it to the default

    @classmethod
    def of(cls, given: Any) -> Self:
        if not isinstance(given, list | tuple | Mapping | None):
            raise InputError(f"models={given!r} is not possible: it must be a list, or a mapping by name.")
        pairs = list(given.items()) if isinstance(given, Mapping) else [(None, each) for each in given or ()]
        names = [each for label, each in pairs if isinstance(each, str) and (label is None or each == ENSEMBLE)]
        for name in (each for _, each in pairs if isinstance(each, str) and each not in (*MODELS, ENSEMBLE)):
            raise InputError(f"models names {name!r}, which is not a model. {suggest(name, [*MODELS, ENSEMBLE])}")
        entrants = cls({name: MODELS[name]() for name in MODELS if name in names})
        for label, each in pairs:
            if not (isinstance(each, str) and (label is None or each == ENSEMBLE)):
                entrants._add(label, MODELS[each]() if isinstance(each, str) else each)
        entrants.wants_ensemble = ENSEMBLE in names or (False if entrants.models else None)
        entrants.models = entrants.models or {name: MODELS[name]() for name in MODELS if name not in _NOT_BY_DEFAULT}
        return entrants

    def _add(self, label: Any, given: Any) -> None:
        model = given.chosen_model() if isinstance(given, Classifier) else given
        if isinstance(given, type) or not (
            isinstance(model, Model) or (hasattr(model, "__sklearn_tags__") and is_classifier(model))
        ):
            raise InputError(
                f"models has {given!r}. Give names, models such as pp.KNN(), or scikit-learn's classifiers."
            )
        name = stem = str(label or (model.key() if isinstance(model, Model) else type(model).__name__))
        taken = [*self.models, *self.references, BASELINE, ENSEMBLE]
        while name in taken:
            name = f"{stem}_{sum(other.startswith(stem) for other in taken) + 1}"
            taken.append(stem)
        (self.models if isinstance(model, Model) else self.references)[name] = model
        if isinstance(given, Classifier):
            if shared := sorted(given.changed_options() - {"model", "features"}):
                raise InputError(f"{name} has its own {shared[0]}, but all models share that. Give it to compare.")
            self.steps |= {} if given.features is None else {name: given.features}
