"""Stacked networks trained as one, each stopped early and calibrated on rows that it has not seen."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ptpattern.data import Dataset
from ptpattern.kernels.metrics import METRICS, Predictions, sign_of_loss
from ptpattern.training.inner_split import InnerSplit
from ptpattern.training.minibatch import MinibatchTraining, Schedule

_SHARPNESS = [2 ** (power / 3) for power in range(-9, 3)]
_PATIENCE = 8  # rounds


class StackedTraining(MinibatchTraining):
    """Trains `members` x `restarts` networks on each of F datasets.

    The restarts of a member share its held-out slice, so that they can be compared. The networks of a dataset stop
    together, judged by their pooled held-out log loss at its best temperature: that is steadier than any one
    slice, and does not mistake overconfidence, which the temperature mends, for overfitting.
    A `metric` takes the place of that loss.

    `network(x, step)` maps (T, B, D) to (T, B, C), and it has this class's `groups` and `penalize`. Each of its
    parameters leads with T = F x members x restarts. Unless it `stops` early, training takes the whole schedule.
    """

    best: Tensor
    best_loss: Tensor
    best_round: Tensor
    own_loss: Tensor
    sharpness: Tensor

    def __init__(
        self,
        network: Any,
        datasets: Sequence[Dataset],
        members: int,
        restarts: int,
        schedule: Schedule,
        stops: bool,
        metric: str | None = None,
    ) -> None:
        size = members * restarts
        device = datasets[0].run.device
        own_slices = [0 if datasets[0].is_timed else index // restarts for index in range(size)]  # or the latest rows
        held = own_slices if stops or restarts > 1 else [None] * size
        splits = [InnerSplit(data, number) for data in datasets for number in held]
        super().__init__(splits, list(range(size)) * len(datasets), schedule)
        self.network = network
        self.stops_early = stops
        self.metric = None if metric == "log_loss" else metric
        self.shape = len(datasets), members, restarts
        self.ceiling = 1000 * math.log(len(datasets[0].classes) + 1)
        slices = [split.held_out() for split in splits]
        longest = max(len(rows or ()) for rows in slices)
        self.x = torch.zeros(len(splits), longest, datasets[0].width, device=device)
        self.y = torch.zeros(len(splits), longest, dtype=torch.int64, device=device)
        self.weight = torch.zeros(len(splits), longest, device=device)
        for index, rows in enumerate(slices):
            if rows:
                self.x[index, : len(rows)] = rows.x
                self.y[index, : len(rows)] = rows.y
                self.weight[index, : len(rows)] = rows.weights / self.mean_weight[index]
        self.register_buffer("best", self._flat())
        self.register_buffer("best_loss", torch.full((len(datasets),), math.inf, device=device))
        self.register_buffer("best_round", torch.zeros_like(self.best_loss))
        self.register_buffer("sharpness", torch.ones_like(self.best_loss))
        self.register_buffer("own_loss", torch.zeros(len(datasets), size, device=device))

    def groups(self) -> list[dict[str, Any]]:
        return self.network.groups()

    def losses(self, x: Tensor, y: Tensor, step: int) -> Tensor:
        scores = self.network(x.float(), step)
        return nn.functional.cross_entropy(scores.flatten(0, 1), y, reduction="none")

    def penalize(self) -> None:
        self.network.penalize()

    def _flat(self) -> Tensor:
        by_member = torch.cat([p.detach().flatten(1) for p in self.network.parameters()], 1)
        return by_member.unflatten(0, (self.shape[0], -1))

    def validate(self, number: int) -> dict[str, float]:
        figures = {"step": float(min(self.schedule.steps, (number + 1) * self.schedule.round_steps))}
        if not self.x.numel():
            self.best = self._flat()
            return figures
        scores = torch.cat([self.network(x, None) for x in self.x.split(512, 1)], 1).mT.contiguous()  # (T, C, V)
        losses = (nn.functional.cross_entropy(scores * sharpness, self.y, reduction="none") for sharpness in _SHARPNESS)
        own = torch.stack([(loss * self.weight).sum(1) for loss in losses], 1)
        own = own.unflatten(0, (self.shape[0], -1))  # (F, networks, temperatures)
        weight = self.weight.view(self.shape[0], -1).sum(1)
        pooled, choice = (own.sum(1) / weight.clamp(min=1e-9)[:, None]).min(1)
        patient = number - self.best_round <= _PATIENCE
        judged = pooled if self.metric is None else self._metric_losses(scores, pooled.new_tensor(_SHARPNESS)[choice])
        better = (judged <= self.best_loss) & patient if self.stops_early else torch.ones_like(patient)
        self.best = torch.where(better[:, None, None], self._flat(), self.best)
        self.own_loss = torch.where(better[:, None], own.amin(2), self.own_loss)
        self.best_loss = torch.where(better, judged, self.best_loss)
        self.best_round = torch.where(better, number, self.best_round)
        self.sharpness = torch.where(better & (weight > 0), pooled.new_tensor(_SHARPNESS)[choice], self.sharpness)
        self.done.copy_((number - self.best_round >= _PATIENCE).all())
        if self.run.user_callbacks:
            self.judged = (scores.mT * self.sharpness[0]).log_softmax(2)[self.weight > 0], self.y[self.weight > 0]
        wrong = ((scores.argmax(1) != self.y) * self.weight).sum() / weight.sum()
        return {**figures, "validation_loss": float(pooled.mean()), "validation_error": float(wrong)}

    def _metric_losses(self, scores: Tensor, sharpness: Tensor) -> Tensor:
        """Return each dataset's metric as a loss, from (T, C, V) scores. It is 0 where it is not defined."""
        name = str(self.metric)
        losses = []
        parts = (
            part.cpu().unflatten(0, (self.shape[0], -1)).flatten(1, 2) for part in (scores.mT, self.y, self.weight)
        )
        for logits, y, weight, factor in zip(*parts, sharpness.tolist(), strict=True):
            log_proba = (factor * logits[weight > 0].float()).log_softmax(1)
            y = y[weight > 0]
            weight = weight[weight > 0]
            decided = log_proba.argmax(1)
            rows = Predictions(log_proba, y.numpy(), weight.double().numpy(), decided.numpy(), (decided != y).numpy())
            losses.append(sign_of_loss(name) * float((rows.share * METRICS[name](rows)).sum()) if len(y) else 0)
        return sharpness.new_tensor(losses).nan_to_num()

    def chosen(self, dataset: int) -> dict[str, Tensor]:
        """Return the parameters, leading with `members`, of each member's best restart at the best round."""
        _, members, restarts = self.shape
        first = torch.arange(members, device=self.run.device) * restarts
        flat = self.best[dataset][first + self.own_loss[dataset].view(members, restarts).argmin(1)]
        shapes = {name: p.shape[1:] for name, p in self.network.named_parameters()}
        parts = flat.split([shape.numel() for shape in shapes.values()], 1)
        return {name: part.reshape(members, *shapes[name]).clone() for name, part in zip(shapes, parts, strict=True)}
