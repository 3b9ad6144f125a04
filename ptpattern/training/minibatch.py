"""Minibatch AdamW on one cycle of the learning rate, for several independent networks at once."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ptpattern.runtime import Stream
from ptpattern.training.adamw import AdamW
from ptpattern.training.inner_split import InnerSplit
from ptpattern.training.task import TrainingTask

_WARM_UP = 0.15  # the share of the steps in which the learning rate rises
_NUMBERS_PER_CHUNK = 2**20  # a chunk is the batches that one network draws at once, for one Lightning step


@dataclass(frozen=True)
class Schedule:
    """The length, the batch size and the peak learning rate of a training."""

    steps: int
    batch_size: int
    learning_rate: float

    @property
    def round_steps(self) -> int:
        """The number of steps between two validations."""
        return min(math.ceil(self.steps / 20), 500)

    @property
    def rounds(self) -> int:
        return math.ceil(self.steps / self.round_steps)

    def rate(self, step: int) -> float:
        """Return the learning rate of a step: a linear warm-up, and then a cosine decay."""
        progress = (step + 0.5) / self.steps
        falling = (1 + math.cos(math.pi * (progress - _WARM_UP) / (1 - _WARM_UP))) / 2
        return self.learning_rate * (progress / _WARM_UP if progress < _WARM_UP else falling)


class MinibatchTraining(TrainingTask):
    """The base of tasks that train T networks side by side, each on its own minibatches of B rows.

    A subclass implements `groups` and `losses`. Network t draws its batches from `splits[t]`, seeded by `seeds[t]`.
    """

    minibatch = True

    def __init__(self, splits: Sequence[InnerSplit], seeds: Sequence[int], schedule: Schedule) -> None:
        data = splits[0].data
        checkpointings = (split.data.run.checkpointing for split in splits)
        identities = [each.identity for each in checkpointings if each]
        super().__init__(data.run.keyed_by(identities), schedule.rounds)
        self.schedule = schedule
        self.chunk_steps = min(schedule.round_steps, max(1, _NUMBERS_PER_CHUNK // (schedule.batch_size * data.width)))
        self.seeded_splits = list(zip(splits, seeds, strict=True))
        self.mean_weight = torch.stack([split.data.counts.sum() / len(split.data) for split in splits])
        self.start_anew()

    def start_anew(self) -> None:
        size = self.chunk_steps * self.schedule.batch_size
        self.batch_streams = [
            split.batches(size, self.run.generator(Stream.BATCHES, seed)) for split, seed in self.seeded_splits
        ]
        self.steps_drawn = 0

    def groups(self) -> list[dict[str, Any]]:
        """Return AdamW's parameter groups. A group's optional "pace" multiplies its learning rate."""
        raise NotImplementedError

    def losses(self, x: Tensor, y: Tensor, step: int) -> Tensor:
        """Return the (T B,) losses of the (T, B, D) rows, whose classes are (T B,)."""
        raise NotImplementedError

    def penalize(self) -> None:
        """Add the gradient of any penalty to that of the losses."""

    def update(self, optimizer: AdamW) -> None:
        if self.run.user_callbacks:
            optimizer.step()
        else:
            optimizer.quick_step()

    def optimizer(self) -> AdamW:
        return AdamW(self.groups(), betas=(0.9, 0.95), weight_decay=0, fused=True)

    def batches(self, round_index: int) -> Iterator[tuple[range, Iterator[Tensor], Tensor, Tensor]]:
        """Yield the chunks of a round: a range of steps, and each step's x (T, B, D), y (T, B) and weights (T, B)."""
        schedule = self.schedule
        while self.steps_drawn < min(schedule.steps, (round_index + 1) * schedule.round_steps):
            round_end = (self.steps_drawn // schedule.round_steps + 1) * schedule.round_steps
            steps = range(self.steps_drawn, min(self.steps_drawn + self.chunk_steps, round_end, schedule.steps))
            chunks = [next(batch_streams) for batch_streams in self.batch_streams]
            self.steps_drawn = steps.stop
            if steps.start >= round_index * schedule.round_steps:  # a resumed training skips the earlier batches
                # The rows are stacked a step at a time, so that the step finds them in the cache.
                x = map(torch.stack, zip(*(rows.x.split(schedule.batch_size) for rows in chunks), strict=True))
                parts = zip(*((rows.y, rows.weights) for rows in chunks), strict=True)
                y, weight = (torch.stack([t.unflatten(0, (self.chunk_steps, -1)) for t in part], 1) for part in parts)
                weight = (weight / (self.mean_weight[:, None] * schedule.batch_size)).float()
                yield steps, x, y, weight

    def step(self, batch: Any, optimizer: Any, backward: Callable[..., None]) -> Tensor:
        share = self.run.share
        losses = []
        steps, rows, labels, weights = batch
        # DDP averages the gradients of the processes, so the weights are multiplied by their number, `share.step`.
        labels, weights = (part[: len(steps), :, share].flatten(1) for part in (labels, weights * (share.step or 1)))
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        for step, x, y, weight in zip(steps, rows, labels, weights, strict=False):
            rate = self.schedule.rate(step)
            for group in optimizer.param_groups:
                group["lr"] = rate * group.get("pace", 1)
            for parameter in parameters:
                parameter.grad = None
            loss = self.losses(x[:, share] if self.run.distributed else x, y, step)
            backward(loss, weight.to(loss.dtype))
            self.penalize()
            self.update(optimizer)
            torch.clear_autocast_cache()  # or autocast would reuse its copies of the weights before the update
            losses.append(loss.detach())
        return (torch.stack(losses) * weights).sum() / (len(steps) * len(self.batch_streams))
