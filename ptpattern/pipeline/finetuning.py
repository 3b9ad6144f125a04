"""Training features and model together by gradient, from their classical fit."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import torch
from torch import Tensor

from ptpattern.base import BaseModule, fitting
from ptpattern.data import Dataset, Rows
from ptpattern.decisions import Decision
from ptpattern.errors import note
from ptpattern.options import Count, Positive, settings
from ptpattern.pipeline.pipeline import Pipeline
from ptpattern.runtime.process import seeded_defaults
from ptpattern.training import train
from ptpattern.training.adamw import AdamW
from ptpattern.training.inner_split import InnerSplit
from ptpattern.training.minibatch import MinibatchTraining, Schedule
from ptpattern.training.task import History

_GENERATIVE_SHARPNESS = 0.3  # the inverse temperature at which a generative model is tuned
_MAX_SENSITIVITY = 10.0  # standard deviations that a row may move for a unit change of a parameter
_CHECKED_ROWS = 4096  # training rows on which the tuned model must not be measurably worse


@dataclass(frozen=True)
class Finetuning:
    """The options of fine-tuning, which trains the steps and the model together by gradient.

    Args:
        loss: the log loss, or the expected cost of the decisions.
        steps: of AdamW; by default they grow with the rows, from 50 to 1,500.
        batch_size: rows in each step.
        learning_rate: the peak of the one-cycle schedule, for parameters of size 1.
    """

    loss: Literal["log_loss", "cost"] = "log_loss"
    steps: Count | None = None
    batch_size: Count = 256
    learning_rate: Positive = 0.01

    @classmethod
    def of(cls, options: bool | Mapping[str, Any]) -> Self:
        return settings(cls, options if isinstance(options, Mapping) else {}, "finetuning: ")

    @fitting()
    def apply(
        self, fitted: Pipeline, fit: Callable[[Dataset], Pipeline], data: Dataset, decision: Decision
    ) -> Pipeline:
        """Return a fine-tuned copy of `fitted`, or `fitted` itself if fine-tuning does not help.

        `fitted` has seen every row, so no row can judge it fairly. A rehearsal therefore fits a second pipeline with
        `fit` to nine tenths of the rows, tunes it, and validates it on the rest. The copy is tuned for as many rounds
        as helped in the rehearsal.
        """
        steps = self.steps or min(1500, max(50, min(200, len(data) // 2), len(data) // 32))
        schedule = Schedule(steps, min(self.batch_size, len(data)), self.learning_rate)
        data = data.keyed_by(self, fitted, decision)
        decision = decision.untuned()
        split = InnerSplit(data, 0)
        held = split.held_out()
        rehearsal = None
        if held:
            rehearsal = _Tuning(fit(split.kept()), split, schedule, loss=self.loss, decision=decision, held=held)
        if rehearsal is None or not rehearsal.tuned:
            note("there is nothing to fine-tune: the model has no parameters, or too few rows to hold some out.")
            return fitted
        history = [rehearsal.validate(-1), *rehearsal.tune()]  # round -1 is the untuned start
        improvement = [history[0]["validation_loss"] - record["validation_loss"] for record in history]
        # A round counts only if its decisions cost the same as at the start, or less by one standard error.
        helped = [n for n, record in enumerate(history) if improvement[n] > 0 and record["gain"] >= 0]
        if helped:
            tuning = _Tuning(
                fitted.copy(), InnerSplit(data, None), schedule=schedule, loss=self.loss, decision=decision, held=None
            )
            # The parameters settle as the learning rate falls, so take the last round that has half of the best
            # improvement.
            tuning.rounds = max(n for n in helped if 2 * improvement[n] >= max(improvement[n] for n in helped))
            training_rows = data.sample(_CHECKED_ROWS)
            costs_before = tuning.costs(training_rows)
            tuning.tune()
            # A rehearsal can pass by luck, so the tuned model must also not be measurably worse on training rows.
            if _gain(tuning.costs(training_rows), costs_before) <= 0:
                return tuning.pipeline
        note("fine-tuning did not help, so the model stays as it was.")
        return fitted


def _gain(before: Tensor, after: Tensor) -> float:
    """Return by how much the sum of the rows' costs falls from `before` to `after`, minus one standard error."""
    saved = before - after
    return float(saved.sum()) - math.sqrt(float(saved.square().sum()))


def _step_limits(pipeline: Pipeline, tuned: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """Return the parameters to which the scores are too sensitive, each with the share of a step that it may take.

    Adam's steps all have about one size. Where a class hardly varies, that is thousands of standard deviations.
    """
    parts = [part for part in pipeline.model.modules() if hasattr(part, "sensitivities")]
    sensitivities = {parameter: sensitivity for part in parts for parameter, sensitivity in part.sensitivities()}
    if sensitivities:  # the steps before the model move all of its inputs
        largest = max(sensitivity.max() for sensitivity in sensitivities.values())
        sensitivities |= {parameter: largest for step in pipeline.steps for parameter in step.parameters()}
    too_sensitive = [
        parameter
        for parameter in tuned
        if parameter in sensitivities and sensitivities[parameter].max() > _MAX_SENSITIVITY
    ]
    return [(parameter, (_MAX_SENSITIVITY / sensitivities[parameter]).clamp(max=1)) for parameter in too_sensitive]


class _Tuning(MinibatchTraining):
    """The training task that fine-tunes one pipeline in place, and validates it on any `held` rows."""

    decision: Decision

    def __init__(
        self,
        pipeline: Pipeline,
        split: InnerSplit,
        schedule: Schedule,
        loss: str,
        decision: Decision,
        held: Rows | None,
    ):
        super().__init__([split], [0], schedule)
        self.pipeline = pipeline
        self.module = pipeline.module
        self.model = pipeline.model
        self.loss = loss
        self.held = held
        self.__dict__["decision"] = decision  # not a submodule, as it is not trained and stays on the CPU
        movable = self.module if self.model.make_trainable() else self.model
        torch_modules = (part for part in movable.modules() if not isinstance(part, BaseModule))
        frozen_by_user = {
            each for part in torch_modules for each in part.parameters(recurse=False) if not each.requires_grad
        }
        self.module.requires_grad_(False)  # DDP waits for the gradient of every parameter that wants one
        wanted = (parameter for parameter in movable.parameters() if parameter not in frozen_by_user)
        self.tuned = [parameter.requires_grad_() for parameter in wanted if parameter.numel()]
        self.step_limits = _step_limits(pipeline, self.tuned)

    def start_anew(self) -> None:
        super().start_anew()
        self.first_cost: Tensor | None = None

    def progress(self) -> dict[str, Any]:
        return {"first_cost": self.first_cost}

    def restore_progress(self, progress: dict[str, Any]) -> None:
        self.first_cost = progress["first_cost"]

    def update(self, optimizer: AdamW) -> None:
        before = [parameter.detach().clone() for parameter, _ in self.step_limits]
        super().update(optimizer)
        for (parameter, share), start in zip(self.step_limits, before, strict=True):
            parameter.data.lerp_(start, (1 - share).to(parameter))

    def tune(self) -> History:
        if self.model.generative:
            # Densities are so confident that only a few rows would have a gradient, and the model would memorise them.
            self.model.sharpness_ = self.model.counts_.new_tensor(_GENERATIVE_SHARPNESS)
        with seeded_defaults(self.run.seed, self.run.device):
            return train(self)

    def batches(self, number: int) -> Iterator[Any]:
        self.seed_round(number)
        self.module.train()
        return super().batches(number)

    def groups(self) -> list[dict[str, Any]]:
        # Adam's steps ignore a parameter's size, so small parameters get a lower learning rate.
        sizes = (float(p.detach().square().mean().sqrt()) for p in self.tuned)
        return [{"params": [p], "pace": min(1, max(0.05, 2 * size))} for p, size in zip(self.tuned, sizes, strict=True)]

    def _objective(self, log_posterior: Tensor, y: Tensor) -> Tensor:
        if self.loss == "log_loss":
            loss = -log_posterior.gather(1, y[:, None])[:, 0]
            return loss.clamp(max=8) + (loss - 8).clamp(min=0).log1p()  # one outlier must not steer the step
        costs = self.decision.cost_matrix(log_posterior)
        risk = self.decision.log_posterior(log_posterior, self.model.counts_).double().exp() @ costs
        return ((-8 * risk / costs.abs().mean()).softmax(1) * costs[y]).sum(1)  # a smooth choice of the least risk

    def losses(self, x: Tensor, y: Tensor, step: int) -> Tensor:
        return self._objective(self.module(x[0]), y)  # x is (networks, B, D), and there is one network

    def costs(self, rows: Rows) -> Tensor:
        """Return each row's part of the mean cost of the decisions."""
        self.module.eval()
        with torch.no_grad():
            log_posterior = self.pipeline(rows.x)
        decided, _, rejected = self.decision.choose(
            self.decision.log_posterior(log_posterior, self.model.counts_).cpu()
        )
        return self.decision.charged(rows.y.cpu(), decided, rejected) * (rows.weights / rows.weights.sum()).cpu()

    def validate(self, number: int) -> dict[str, float]:
        if self.held is None:
            return {}
        rows = self.held
        cost = self.costs(self.held)
        self.first_cost = cost if self.first_cost is None else self.first_cost
        for part in self.module.modules():
            part.training = isinstance(part, BaseModule)  # soft votes, but no dropout and no new running means
        with torch.no_grad():
            self.judged = self.pipeline(rows.x), rows.y
            loss = self._objective(*self.judged)
        mean = float(rows.weights @ loss.double() / rows.weights.sum())
        return {"validation_loss": mean, "gain": _gain(self.first_cost, cost)}
