"""What a classifier fits, whether to all rows or to each fold's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from ptpattern.data import Dataset
from ptpattern.decisions import Decision
from ptpattern.features import Feature
from ptpattern.models import Model
from ptpattern.pipeline.finetuning import Finetuning
from ptpattern.pipeline.pipeline import Pipeline
from ptpattern.schema import Schema


@dataclass(frozen=True)
class PipelineRecipe:
    schema: Schema
    steps: Sequence[Feature] | None
    model: Model
    finetuning: Finetuning | None
    decision: Decision  # whose costs fine-tuning may lower
    monotone: Mapping[str, int]

    def fit(self, data: Dataset) -> Pipeline:
        data = data.constrained(self.monotone)
        return self.finetuned(Pipeline.fit(self.schema, self.steps, self.model, data), data)

    def fit_each(self, datasets: Iterable[Dataset]) -> Iterator[Pipeline]:
        if self.finetuning:
            return map(self.fit, datasets)
        datasets = (data.constrained(self.monotone) for data in datasets)
        return (Pipeline(self.schema, module) for module in Pipeline.fit_each(self.steps, self.model, datasets))

    def finetuned(self, pipeline: Pipeline, data: Dataset) -> Pipeline:
        if self.finetuning is None:
            return pipeline
        classical_fit = partial(Pipeline.fit, self.schema, self.steps, self.model)
        return self.finetuning.apply(pipeline, classical_fit, data.stacked(), self.decision)
