"""What `compare` tries: a preset's list, or the user's names and objects, with scikit-learn's for reference."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, Literal, Self

import yaml
from sklearn.base import clone, is_classifier

from ptpattern.errors import InputError, option, suggest
from ptpattern.estimators import Classifier, EncodedTable
from ptpattern.evaluation.ensembling import ENSEMBLE
from ptpattern.evaluation.search import BASELINE, Candidate
from ptpattern.models import MODELS, Model
from ptpattern.options import check_option

Preset = Literal["quick", "balanced", "thorough"]

_NARROWEST = 30  # columns; with fewer, the number of rows alone sets the time


def table_size(rows: int, columns: int, classes: int) -> float:
    """Return the measure by which a preset's list is cut. More classes cost most models little, and reward more."""
    return rows * max(columns, _NARROWEST) / max(1, classes - 1)


def for_classes(options: Any, classes: int) -> Any:
    """Share out a preset's `trees`, since the time of a boosted tree grows with the classes."""
    return options | {"trees": max(100, options["trees"] // max(1, classes - 1))} if "trees" in options else options


@dataclass
class Lineup:
    preset: Preset
    finetune: bool  # whether the best generative models are tried once more, fine-tuned
    models: dict[str, Model] = field(default_factory=dict)  # in the order in which they run, instead of the preset's
    steps: dict[str, Any] = field(default_factory=dict)  # of those that have their own
    references: dict[str, Any] = field(default_factory=dict)
    wants_ensemble: bool | None = None  # None leaves it to the default

    @classmethod
    def of(cls, given: Any, preset: Preset, finetune: bool) -> Self:
        check_option(option("preset"), preset, Preset)
        if not isinstance(given, list | tuple | Mapping | None):
            raise InputError(f"models={given!r} is not possible: it must be a list, or a mapping by name.")
        pairs = list(given.items()) if isinstance(given, Mapping) else [(None, each) for each in given or ()]
        names = [each for label, each in pairs if isinstance(each, str) and (label is None or each == ENSEMBLE)]
        for name in (each for _, each in pairs if isinstance(each, str) and each not in (*MODELS, ENSEMBLE)):
            raise InputError(f"models names {name!r}, which is not a model. {suggest(name, [*MODELS, ENSEMBLE])}")
        lineup = cls(preset, finetune, {name: MODELS[name]() for name in MODELS if name in names})
        for label, each in pairs:
            if not (isinstance(each, str) and (label is None or each == ENSEMBLE)):
                lineup._add(label, MODELS[each]() if isinstance(each, str) else each)
        lineup.wants_ensemble = ENSEMBLE in names or (False if lineup.models else None)
        if lineup.models and preset != "balanced":
            raise InputError(f"{option('preset', preset)} is a list of models, and so is models. Give one of them.")
        return lineup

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

    def may_be_saved(self, classifier: Classifier) -> bool:
        """A model that holds training rows wins, or joins the blend, only if the user has named it."""
        return bool(self.models) or not classifier.chosen_model().holds_rows

    def candidates(self, template: Classifier, encoded: EncodedTable) -> list[Candidate]:
        """Return the baseline, and then the list. The options that the user has set in a model stay as they are."""
        listed = [(name, model, "auto") for name, model in self.models.items()] or _listed(self.preset, encoded)
        if template.monotone:
            listed = [entry for entry in listed if self.models or entry[1].holds_monotone]
            constrained = clone(template).set_params(finetuning=bool(self.finetune or template.finetuning))
            for _, model, _ in listed:
                constrained.set_params(model=model).recipe(encoded)  # which refuses what cannot hold
        candidates = []
        for name, model, grid in [(BASELINE, MODELS["rules"](), {}), *listed]:
            classifier = clone(template).set_params(model=model, features=self.steps.get(name, template.features))
            if name == BASELINE:  # which is level in every column
                classifier.monotone = None
            if name == "gaussian_ml" and classifier.priors is None:
                classifier.priors = "uniform"
            is_scaled = model.measures_distances and classifier.features is None and bool(encoded.schema.plain.numbers)
            candidates.append(Candidate(name, classifier, grid, list(model.changed_options()), also_unscaled=is_scaled))
        return candidates


def _listed(preset: Preset, encoded: EncodedTable) -> list[tuple[str, Model, Any]]:
    """Return the names, models and grids of a preset, as far as it goes for a table of this shape."""
    entries = yaml.safe_load(resources.files(__package__).joinpath("presets.yaml").read_bytes())[preset]
    classes = len(encoded.labels)
    size = table_size(len(encoded.parts[0]) * len(encoded.parts), len(encoded.schema.columns), classes)
    reached = [entry for entry in entries if entry.get("above", 0) < size <= entry.get("up_to", size)]
    return [(entry["model"], MODELS[entry["model"]](), for_classes(entry["options"], classes)) for entry in reached]
