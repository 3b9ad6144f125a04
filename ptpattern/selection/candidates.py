"""What `compare` tries: a preset's list, or the user's names and objects, with scikit-learn's for reference."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from sklearn.base import clone, is_classifier

from ptpattern.errors import InputError, option, suggest
from ptpattern.estimators import Classifier
from ptpattern.features.screening import Screen
from ptpattern.models import MODELS, Model
from ptpattern.options import check_option
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.pipeline.preparation import are_usual
from ptpattern.schema import Schema
from ptpattern.selection.ensembling import ENSEMBLE
from ptpattern.selection.presets import Preset, Shape, allowance, entries_of, plan
from ptpattern.selection.search import BASELINE, Candidate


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
            shared = sorted(given.changed_options() - {"model", "features"})
            if shared:
                raise InputError(f"{name} has its own {shared[0]}, but all models share that. Give it to compare.")
            self.steps |= {} if given.features is None else {name: given.features}

    def may_be_saved(self, classifier: Classifier) -> bool:
        """Say whether a classifier may become the saved model, or a part of it.

        A model that holds training rows wins, or joins the blend, only if the user has named it.
        """
        return bool(self.models) or not classifier.chosen_model().holds_rows

    def candidates(self, template: Classifier, encoded: EncodedTable) -> tuple[list[Candidate], float]:
        """Return the baseline and then the list, and the allowance from which the search is to pay their costs."""
        baseline = clone(template).set_params(model=MODELS["rules"](), monotone=None)  # which is level in every column
        if self.models:
            listed = [self._named(name, template, encoded) for name in self.models]
            allowed = math.inf
        else:
            listed, allowed = _of_preset(self.preset, template, encoded)
        if template.monotone:
            for candidate in listed:
                constrained = clone(candidate.classifier).set_params(finetuning=self.finetune or template.finetuning)
                constrained.recipe(encoded)  # which refuses what cannot hold
        return [Candidate(BASELINE, baseline, {}), *listed], allowed

    def _named(self, name: str, template: Classifier, encoded: EncodedTable) -> Candidate:
        steps = self.steps.get(name, template.features)
        classifier = clone(template).set_params(model=self.models[name], features=steps)
        if name == "gaussian_ml" and classifier.priors is None:
            classifier.priors = "uniform"
        return Candidate.of(name, classifier, "auto", encoded)


def _of_preset(preset: Preset, template: Classifier, encoded: EncodedTable) -> tuple[list[Candidate], float]:
    entries = entries_of(preset)
    if template.monotone:
        entries = [entry for entry in entries if MODELS[entry.model].holds_monotone]
    shape = Shape.of(template, encoded)
    may_narrow = are_usual(template.features) and not template.monotone
    planned, allowed = plan(entries, shape, allowance(preset, shape), may_narrow)
    candidates = []
    for each in planned:
        classifier = clone(template).set_params(model=MODELS[each.entry.model]())
        grid = each.entry.options_for(shape)
        if each.keep:
            classifier.features = [*(classifier.features or ()), _screen(each.keep, encoded.schema)]
        candidates.append(Candidate.of(each.entry.model, classifier, grid, encoded, each.cost))
    return candidates, allowed


def _screen(keep: int, schema: Schema) -> Screen:
    """Return the step that narrows a table. A few numbers beside the vectors of a text or an image all stay."""
    plain_numbers = len(schema.plain.numbers)
    if schema.encoders and plain_numbers < keep:
        return Screen(keep, columns=list(schema.encoders))
    return Screen(keep)
