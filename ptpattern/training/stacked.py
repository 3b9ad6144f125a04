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

_SHARPNESS_GRID = [2 ** (power / 3) for power in range(-9, 3)]  # the inverse temperatures that each validation tries
_PATIENCE = 8  # rounds without improvement


class StackedTraining(MinibatchTraining):
    """Trains `members` x `restarts` networks on each of F datasets.

    The restarts of a member share its held-out fold, so that they can be compared. The networks of a dataset stop
    together, by their pooled held-out log loss at its best temperature. That is steadier than any one fold, and does
    not mistake overconfidence, which the temperature corrects, for overfitting. A `metric` replaces that loss.

    `network(x, step)` maps (T, B, D) to (T, B, C), with `step=None` in validation. It also implements `groups` and
    `penalize`. The first axis of each parameter is T = F x members x restarts. `stops` turns early stopping on.
    """

    best: Tensor  # (F, members x restarts, P): the flattened parameters at each dataset's best round
    best_loss: Tensor  # (F,)
    best_round: Tensor  # (F,)
    own_loss: Tensor  # (F, members x restarts): each network's held-out loss at that round
    sharpness: Tensor  # (F,): the best inverse temperature at that round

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
        networks_per_dataset = members * restarts
        device = datasets[0].run.device
        # Where rows have a time, every member holds out fold 0, the latest rows.
        own_folds = [0 if datasets[0].is_timed else index // restarts for index in range(networks_per_dataset)]
        held_folds = own_folds if stops or restarts > 1 else [None] * networks_per_dataset
        splits = [InnerSplit(data, fold) for data in datasets for fold in held_folds]
        super().__init__(splits, list(range(networks_per_dataset)) * len(datasets), schedule)
        self.network = network
        self.stops_early = stops
        self.metric = None if metric == "log_loss" else metric
        self.shape = len(datasets), members, restarts
        self.ceiling = 1000 * math.log(len(datasets[0].classes) + 1)
        held_out = [split.held_out() for split in splits]
        longest = max(len(rows or ()) for rows in held_out)
        # Each network's held-out rows, padded to one length V with rows of weight 0.
        self.x = torch.zeros(len(splits), longest, datasets[0].width, device=device)
        self.y = torch.zeros(len(splits), longest, dtype=torch.int64, device=device)
        self.weight = torch.zeros(len(splits), longest, device=device)
        for index, rows in enumerate(held_out):
            if rows:
                self.x[index, : len(rows)] = rows.x
                self.y[index, : len(rows)] = rows.y
                self.weight[index, : len(rows)] = rows.weights / self.mean_weight[index]
        self.register_buffer("best", self._flat_parameters())
        self.register_buffer("best_loss", torch.full((len(datasets),), math.inf, device=device))
        self.register_buffer("best_round", torch.zeros_like(self.best_loss))
        self.register_buffer("sharpness", torch.ones_like(self.best_loss))
        self.register_buffer("own_loss", torch.zeros(len(datasets), networks_per_dataset, device=device))

    def groups(self) -> list[dict[str, Any]]:
        return self.network.groups()

    def losses(self, x: Tensor, y: Tensor, step: int) -> Tensor:
        scores = self.network(x.float(), step)
        return nn.functional.cross_entropy(scores.flatten(0, 1), y, reduction="none")

    def penalize(self) -> None:
        self.network.penalize()

    def _flat_parameters(self) -> Tensor:
        by_member = torch.cat([p.detach().flatten(1) for p in self.network.parameters()], 1)
        return by_member.unflatten(0, (self.shape[0], -1))

    def validate(self, round_index: int) -> dict[str, float]:
        metrics = {"step": float(min(self.schedule.steps, (round_index + 1) * self.schedule.round_steps))}
        if not self.x.numel():
            self.best = self._flat_parameters()
            return metrics
        scores = torch.cat([self.network(x, None) for x in self.x.split(512, 1)], 1).mT.contiguous()  # (T, C, V)
        losses = (
            nn.functional.cross_entropy(scores * sharpness, self.y, reduction="none") for sharpness in _SHARPNESS_GRID
        )
        network_losses = torch.stack([(loss * self.weight).sum(1) for loss in losses], 1)
        network_losses = network_losses.unflatten(0, (self.shape[0], -1))  # (F, networks, temperatures)
        weight = self.weight.view(self.shape[0], -1).sum(1)
        pooled, choice = (network_losses.sum(1) / weight.clamp(min=1e-9)[:, None]).min(1)
        is_within_patience = round_index - self.best_round <= _PATIENCE
        if self.metric is None:
            criterion = pooled
        else:
            criterion = self._metric_losses(scores, pooled.new_tensor(_SHARPNESS_GRID)[choice])
        if self.stops_early:
            better = (criterion <= self.best_loss) & is_within_patience
        else:
            better = torch.ones_like(is_within_patience)
        self.best = torch.where(better[:, None, None], self._flat_parameters(), self.best)
        self.own_loss = torch.where(better[:, None], network_losses.amin(2), self.own_loss)
        self.best_loss = torch.where(better, criterion, self.best_loss)
        self.best_round = torch.where(better, round_index, self.best_round)
        self.sharpness = torch.where(better & (weight > 0), pooled.new_tensor(_SHARPNESS_GRID)[choice], self.sharpness)
        self.done.copy_((round_index - self.best_round >= _PATIENCE).all())
        if self.run.user_callbacks:
            self.judged = (scores.mT * self.sharpness[0]).log_softmax(2)[self.weight > 0], self.y[self.weight > 0]
        error_rate = ((scores.argmax(1) != self.y) * self.weight).sum() / weight.sum()
        return {**metrics, "validation_loss": float(pooled.mean()), "validation_error": float(error_rate)}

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
            predictions = Predictions(
                log_proba, y.numpy(), weight.double().numpy(), decided.numpy(), (decided != y).numpy()
            )
            losses.append(
                sign_of_loss(name) * float((predictions.share * METRICS[name](predictions)).sum()) if len(y) else 0
            )
        return sharpness.new_tensor(losses).nan_to_num()

    def chosen(self, dataset: int) -> dict[str, Tensor]:
        """Return the parameters of each member's best restart at the best round, stacked along the first axis."""
        _, members, restarts = self.shape
        first = torch.arange(members, device=self.run.device) * restarts
        flat = self.best[dataset][first + self.own_loss[dataset].view(members, restarts).argmin(1)]
        shapes = {name: p.shape[1:] for name, p in self.network.named_parameters()}
        parts = flat.split([shape.numel() for shape in shapes.values()], 1)
        return {name: part.reshape(members, *shapes[name]).clone() for name, part in zip(shapes, parts, strict=True)}
