"""The way from a table's columns to a model's answer."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import torch
from sklearn.base import clone
from torch import Tensor, nn

from ptpattern.base import Estimator, fitting
from ptpattern.base.constructions import copied
from ptpattern.data import Dataset
from ptpattern.data.items import Inputs, Items, blockwise
from ptpattern.errors import caution
from ptpattern.features import Feature, FillGaps, Standardize
from ptpattern.features.far_values import FarValues
from ptpattern.models.model import Model, MomentModel
from ptpattern.pipeline.preparation import fit_steps
from ptpattern.runtime import block_rows
from ptpattern.schema import ArraySchema, Schema

_MOSTLY_FAR = 0.15  # a share of a column's cells, larger than any that a fit would treat as far values


@dataclass(frozen=True)
class Pipeline:
    """A schema, fitted feature steps and a model. Estimators may share one, so a change makes a new one."""

    schema: Schema
    module: nn.Sequential  # the steps, and last the model

    @classmethod
    def prepare(
        cls, schema: Schema, steps: Sequence[Feature] | None, model: Estimator, data: Dataset
    ) -> tuple[Self, Dataset]:
        """Return the pipeline whose steps are fitted and whose model is not, and the data as that model will see it."""
        fitted, data = fit_steps(steps, model, data)
        return cls(schema, nn.Sequential(*fitted, model)), data

    @classmethod
    def fit(
        cls, schema: Schema, steps: Sequence[Feature] | None, model: Estimator, data: Dataset, has_all_rows: bool = True
    ) -> Self:
        """Fit clones of the steps and of the model."""
        fitted, data = fit_steps(steps, model, data, has_all_rows)
        return cls(schema, nn.Sequential(*fitted, clone(model).learn(data)).eval())

    @staticmethod
    def fit_each(steps: Sequence[Feature] | None, model: Model, datasets: Iterable[Dataset]) -> Iterator[nn.Sequential]:
        """Yield the fitted steps and model for each dataset. A model may learn several of them at once."""
        waiting: deque[list[Feature]] = deque()

        def prepared() -> Iterator[Dataset]:
            for data in datasets:
                fitted, data = fit_steps(steps, model, data)
                waiting.append(fitted)
                yield data

        for learnt in model.learn_each(prepared()):
            yield nn.Sequential(*waiting.popleft(), learnt).eval()

    @staticmethod
    def can_partial_fit(steps: Sequence[Feature] | None, model: Estimator) -> bool:
        """Say whether the model can learn in batches: it is fitted from moments, after at most one `Standardize`."""
        if not isinstance(model, MomentModel) or getattr(model, "solver", "exact") != "exact":
            return False
        if not steps:
            return True
        only_standardizes = len(steps) == 1 and isinstance(steps[0], Standardize) and steps[0].columns is None
        return only_standardizes and model.preparation != "raw"

    def partial_fit(self, data: Dataset) -> Self:
        """Return the pipeline that one fit to the earlier rows and these would give."""
        with fitting():
            pipeline = self.copy()
            rescaling = None
            for step in pipeline.steps:
                if isinstance(step, Standardize) and not step.idle_ and "_moments" in vars(step):
                    rescaling = step.learn_more(data)
                if isinstance(step, FarValues) and step.share_tamed(data.parts[0].x) > _MOSTLY_FAR:
                    caution(
                        "much of this batch lies where the first fit found only far values, and is tamed. Fit anew."
                    )
                numbers = (rows.x[:, data.columns.numbers] for rows in data.blocks())
                if isinstance(step, FillGaps) and any(x.isnan().any() for x in numbers):
                    caution("partial_fit imputes with the means of the first batch, unlike one fit to all rows.")
                data = data.through(step, step.columns_)
            pipeline.model.learn_more(data, rescaling)
        return pipeline

    def copy(self) -> Self:
        return replace(self, module=copied(self.module))

    @property
    def steps(self) -> list[Any]:
        return list(self.module)[:-1]

    @property
    def far_values(self) -> FarValues | None:
        """The step that treats outlying values, if training had any."""
        return next((step for step in self.steps if isinstance(step, FarValues)), None)

    def on_bulk(self) -> Self:
        """Return the pipeline without its treatment of far values: every value is taken for an ordinary one."""
        parts = (part.on_bulk() if isinstance(part, FarValues) else part for part in self.module)
        return replace(self, module=nn.Sequential(*parts))

    @property
    def model(self) -> Any:
        return list(self.module)[-1]

    def __repr__(self) -> str:
        return f"Pipeline({' -> '.join(map(repr, [self.schema, *self.module]))})"

    def __call__(self, x: Inputs) -> Tensor:
        """Return the model's answer for encoded rows, on their device."""
        return self._in_blocks(self.module, x)

    def transform(self, x: Inputs) -> Tensor:
        """Return encoded rows as the model sees them, on their device."""
        return self._in_blocks(nn.Sequential(*self.steps), x)

    def after_steps(self, answer: Callable[[Tensor], Tensor], x: Inputs) -> Tensor:
        """Apply the steps to encoded rows and then `answer`, a method of the model. The result is on x's device."""
        steps = nn.Sequential(*self.steps)
        return self._in_blocks(lambda block: answer(steps(block)), x)

    def _in_blocks(self, module: Callable[[Tensor], Tensor], x: Inputs) -> Tensor:
        """Apply `module` to x on the model's device, in blocks that bound the memory. The result is on x's device."""
        if isinstance(x, Items):
            return blockwise(partial(self._in_blocks, module), x)
        model = self.model
        device = (model.counts_ if model.has("counts_") else next(self.module.buffers(), x)).device
        if x.shape[0] > 256:
            widest = max([x.shape[1], *(len(step.names_) for step in self.steps if isinstance(step, Feature))])
            block_factor = getattr(model, "block_factor", 1) if x.device == device else 1  # KNN wants larger blocks
            size = block_rows(widest // block_factor, device)
            if x.shape[0] > size:
                return torch.cat([self._in_blocks(module, block) for block in x.split(size)])
        return module(x) if x.device == device else module(x.to(device)).to(x.device)

    def content(self) -> dict[str, Any]:
        """Return what a model file holds of the pipeline."""
        return {
            "schema": self.schema.to_json(),
            "encoders": self.schema.encoders,
            "steps": self.steps,
            "model": self.model,
        }

    @classmethod
    def restore(cls, content: dict[str, Any]) -> Self:
        kind = Schema if "columns" in content["schema"] else ArraySchema
        schema = replace(kind.from_json(content["schema"]), encoders=content.get("encoders", {}))
        return cls(schema, nn.Sequential(*content["steps"], content["model"]).eval())
