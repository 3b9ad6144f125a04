"""Fitting to each fold, and scoring the rows that it holds out. Recipes share work where that changes no answer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch
from sklearn.base import clone
from torch import Tensor

from ptpattern.data import Dataset, OutOfFold, Rows
from ptpattern.data.items import Inputs
from ptpattern.errors import InputError, quiet
from ptpattern.features.far_bands import far_bands
from ptpattern.models.model import Fold
from ptpattern.modules import fitting
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.pipeline.folds import Splits
from ptpattern.pipeline.pipeline import Pipeline
from ptpattern.pipeline.recipe import PipelineRecipe
from ptpattern.runtime import Run, has_room, require_memory

MOST_KEPT = 10  # folds' pipelines


@dataclass
class FoldResults:
    """What the folds' models of one recipe said."""

    log_proba: dict[int, Tensor] = field(default_factory=dict)  # by fold
    counts: dict[int, Tensor] = field(default_factory=dict)  # the class weights that each fold's model saw
    on_training_rows: Tensor | None = None  # of the first fold's model
    pipelines: list[Pipeline] = field(default_factory=list)  # none after a shortcut

    def add(self, fold: int, log_proba: Tensor, counts: Tensor, training_rows: int) -> None:
        """Record a fold's predictions. The first fold's end with those for some training rows."""
        log_proba = log_proba.cpu()
        if training_rows and not fold:
            self.on_training_rows = log_proba[-training_rows:]
            log_proba = log_proba[:-training_rows]
        if log_proba.sum().isnan():
            raise InputError("a held-out row has a value too large to score, or outside a step's domain. Check it.")
        self.log_proba[fold] = log_proba
        self.counts[fold] = counts.cpu().expand_as(log_proba)

    def out_of_fold(self, splits: Splits) -> OutOfFold:
        return replace(splits.held_out, log_proba=_pooled(self.log_proba, splits))

    def training_counts(self, splits: Splits) -> Tensor:
        """Return the (N, C) class weights that each held-out row's model saw."""
        return _pooled(self.counts, splits)


def _pooled(by_fold: dict[int, Tensor], splits: Splits) -> Tensor:
    return torch.cat([by_fold[fold] for fold in sorted(by_fold)]).index_select(0, splits.order)


@dataclass(frozen=True)
class CrossValidation:
    encoded: EncodedTable
    splits: Splits
    run: Run
    training_rows: Rows | None = None  # some of the first fold's, which its models are to score as well
    keeps_pipelines: bool = False

    def predict(
        self, recipes: Sequence[PipelineRecipe], on_fold: Callable[[], None] = lambda: None
    ) -> list[FoldResults]:
        """Validate recipes that differ only in the options of their model, or in their decision."""
        size = 8 * len(recipes) * len(self.splits.order) * len(self.encoded.labels)
        require_memory(size, f"judging {len(recipes):,} candidates", "Try fewer at once.")
        results = [FoldResults() for _ in recipes]
        extra = len(self.training_rows or ())
        with fitting(), quiet():
            for recipe, result in zip(recipes, results, strict=True):
                closed_form = self._leave_one_out(recipe)
                if closed_form:
                    result.add(0, *closed_form, extra)
            waiting = [number for number, result in enumerate(results) if not result.log_proba]
            if waiting and self._shares_work(recipes[0]):
                for fold, number, log_proba, counts in self._together([recipes[number] for number in waiting]):
                    results[waiting[number]].add(fold, log_proba, counts, extra)
                    on_fold()
                return results
            for number in waiting:
                pipelines = recipes[number].fit_each(self._datasets())
                for fold, (pipeline, x) in enumerate(zip(pipelines, self._queries(), strict=True)):
                    results[number].add(fold, pipeline(x), pipeline.model.counts_, extra)
                    if self.keeps_pipelines and fold < MOST_KEPT:
                        results[number].pipelines.append(pipeline)
                    on_fold()
        return results

    def _datasets(self) -> Iterator[Dataset]:
        for number, (train, _) in enumerate(self.splits, 1):
            yield self.encoded.dataset(self.run, train).in_fold(number)

    def _queries(self) -> Iterator[Inputs]:
        rows = self.splits.rows
        for number, test in enumerate(self.splits.tests):
            x = rows.x[test]
            if self.training_rows and not number:
                x = torch.cat([x, self.training_rows.x])
            yield replace(rows, x=x).inputs

    def _shares_work(self, recipe: PipelineRecipe) -> bool:
        """Say whether a recipe can use its model's shortcut, which takes a fold's rows to score at once."""
        return recipe.model.shares_work() and not recipe.finetuning and has_room(self.splits.rows.x, self.run.device)

    def _together(self, recipes: Sequence[PipelineRecipe]) -> Iterator[tuple[int, int, Tensor, Tensor]]:
        """Fit each fold's steps once, and leave the models to their shortcut."""
        first = recipes[0]
        models = [recipe.model for recipe in recipes]
        counts = []

        def folds() -> Iterator[Fold]:
            for data, x in zip(self._datasets(), self._queries(), strict=True):
                data = data.about(models).constrained(first.monotone)
                pipeline, data = Pipeline.prepare(first.schema, first.steps, first.model, data)
                counts.append(data.counts)
                yield data, pipeline.transform(x.to(self.run.device))

        for fold, number, log_proba in first.model.across_folds(models, folds()):
            yield fold, number, log_proba, counts[fold]

    def _leave_one_out(self, recipe: PipelineRecipe) -> tuple[Tensor, Tensor] | None:
        """Leave one out without refitting, where no step would learn anything that changes the answer."""
        rows = self.splits.rows
        steps = recipe.steps
        model = recipe.model
        if self.splits.method != "loo" or rows.group is not None or rows.weight is not None or recipe.finetuning:
            return None
        if recipe.schema.columns.symbolic or recipe.schema.encoders or rows.source or rows.x.isnan().any():
            return None
        if not all(step.changes_units_only for step in steps or ()) or not has_room(rows.x, self.run.device):
            return None
        if model.measures_distances and (steps is None or steps):
            return None
        data = self.encoded.dataset(self.run)
        model = clone(model)
        if steps is None and model.tames_far_values and far_bands(data, data.columns.numbers):
            return None
        log_proba = model.leave_one_out(data)
        if log_proba is None:
            return None
        if self.training_rows:
            fitted = model if model.learnt() else model.learn(data)
            log_proba = torch.cat([log_proba, fitted(self.training_rows.x.to(self.run.device))])
        return log_proba, data.counts.cpu() - torch.nn.functional.one_hot(rows.y.cpu(), len(data.classes))
