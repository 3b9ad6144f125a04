"""What `compare` tries: a preset's list, or the user's names and objects, with scikit-learn's for reference."""

import itertools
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
from ptpattern.selection.blend import ENSEMBLE
from ptpattern.selection.presets import Preset, Shape, allowance, entries_of, plan
from ptpattern.selection.search import BASELINE, Candidate


@dataclass
class CandidateList:
    """The options `preset`, `models` and `finetune` of a comparison, checked."""

    preset: Preset
    finetune: bool  # whether the best generative models are tried once more, fine-tuned
    models: dict[str, Model] = field(default_factory=dict)  # in the order in which they run, instead of the preset's
    steps: dict[str, Any] = field(default_factory=dict)  # the feature steps of the models that have their own
    references: dict[str, Any] = field(default_factory=dict)  # scikit-learn's classifiers
    wants_ensemble: bool | None = None  # None leaves it to the default

    @classmethod
    def of(cls, models: Any, preset: Preset, finetune: bool) -> Self:
        check_option(option("preset"), preset, Preset)
        names, others = _names_and_others(models)
        listed = cls(preset, finetune, {name: MODELS[name]() for name in MODELS if name in names})
        for label, given in others:
            listed._add(label, given)
        listed.wants_ensemble = ENSEMBLE in names or (False if listed.models else None)
        if listed.models and preset != "balanced":
            raise InputError(f"{option('preset', preset)} is a list of models, and so is models. Give one of them.")
        return listed

    def _add(self, label: Any, given: Any) -> None:
        """Add a model, a `Classifier` or a scikit-learn classifier, under its label or else its own name."""
        model = given.chosen_model() if isinstance(given, Classifier) else given
        if isinstance(model, Model):
            name = self._unused(str(label or model.key()))
            self.models[name] = model
        elif not isinstance(model, type) and hasattr(model, "__sklearn_tags__") and is_classifier(model):
            name = self._unused(str(label or type(model).__name__))
            self.references[name] = model
        else:
            remedy = "Give names, models such as pp.KNN(), or scikit-learn's classifiers."
            raise InputError(f"models has {given!r}. {remedy}")
        if isinstance(given, Classifier):
            shared = sorted(given.changed_options() - {"model", "features"})
            if shared:
                raise InputError(f"{name} has its own {shared[0]}, but all models share that. Give it to compare.")
            if given.features is not None:
                self.steps[name] = given.features

    def _unused(self, stem: str) -> str:
        """Return the first of `stem`, `stem_2`, `stem_3`, ... that no row has yet."""
        taken = {*self.models, *self.references, BASELINE, ENSEMBLE}
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        return next(name for name in names if name not in taken)

    def may_be_saved(self, classifier: Classifier) -> bool:
        """Say whether a classifier may become the saved model, or a part of it.

        A model that holds training rows wins, or joins the blend, only if the user has named it.
        """
        return bool(self.models) or not classifier.chosen_model().holds_rows

    def for_table(self, template: Classifier, encoded: EncodedTable) -> tuple[list[Candidate], float]:
        """Return the baseline followed by the candidates, and the allowance from which the search pays their costs."""
        # The baseline ignores every column, so it is monotone without the option.
        baseline = clone(template).set_params(model=MODELS["rules"](), monotone=None)
        if self.models:
            listed = [self._named(name, template, encoded) for name in self.models]
            allowed = math.inf
        else:
            listed, allowed = _of_preset(self.preset, template, encoded)
        if template.monotone:
            for candidate in listed:
                constrained = clone(candidate.classifier).set_params(finetuning=self.finetune or template.finetuning)
                constrained.monotone_signs(encoded)  # raises if the candidate cannot obey monotone
        return [Candidate(BASELINE, baseline, {}), *listed], allowed

    def _named(self, name: str, template: Classifier, encoded: EncodedTable) -> Candidate:
        """Return the candidate for a model that the user has named, with the model's own grid."""
        steps = self.steps.get(name, template.features)
        classifier = clone(template).set_params(model=self.models[name], features=steps)
        if name == "gaussian_ml" and classifier.priors is None:
            classifier.priors = "uniform"
        return Candidate.of(name, classifier, "auto", encoded)


def _names_and_others(models: Any) -> tuple[list[str], list[tuple[Any, Any]]]:
    """Divide the option `models` into its plain names, and its objects with any labels that a mapping gives them."""
    if not isinstance(models, list | tuple | Mapping | None):
        raise InputError(f"models={models!r} is not possible: it must be a list, or a mapping by name.")
    pairs = models.items() if isinstance(models, Mapping) else [(None, given) for given in models or ()]
    known = [*MODELS, ENSEMBLE]
    names = []
    others = []
    for label, given in pairs:
        if not isinstance(given, str):
            others.append((label, given))
        elif given not in known:
            raise InputError(f"models names {given!r}, which is not a model. {suggest(given, known)}")
        elif label is None or given == ENSEMBLE:
            names.append(given)
        else:
            others.append((label, MODELS[given]()))
    return names, others


def _of_preset(preset: Preset, template: Classifier, encoded: EncodedTable) -> tuple[list[Candidate], float]:
    """Return a preset's candidates for a table, and the allowance that is left for the optional ones."""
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
    """Return the step that keeps `keep` columns. If a few numeric columns accompany encoded media, they all stay."""
    plain_numbers = len(schema.plain.numbers)
    if schema.encoders and plain_numbers < keep:
        return Screen(keep, columns=list(schema.encoders))
    return Screen(keep)
