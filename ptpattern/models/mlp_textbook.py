"""The multilayer perceptron of the lectures, with nothing added."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ptpattern.data import Dataset
from ptpattern.kernels.moments import column_moments
from ptpattern.models.layers import Activation, StackedLayers
from ptpattern.models.model import Grid, Model
from ptpattern.options import Count, NonNegative, Positive, Whole
from ptpattern.runtime import Stream
from ptpattern.training import train
from ptpattern.training.inner_split import InnerSplit
from ptpattern.training.minibatch import MinibatchTraining, Schedule


class TextbookMLP(Model, name="mlp_textbook"):
    """One network on the standardised columns, trained by back-propagation on all rows, to the last step.

    Each hidden unit sees one projection of the row. So with one unit, the boundary is straight.

    Args:
        width: units in each hidden layer.
        depth: hidden layers.
        activation: of the hidden units.
        epochs: passes over the rows; by default as many as make 1,000 steps, and at least 3.
        batch_size: rows in each step.
        learning_rate: the peak of AdamW's one-cycle schedule.
        weight_decay: AdamW's.
    """

    width: Count = 16
    depth: Whole = 1
    activation: Activation = "tanh"
    epochs: Count | None = None
    batch_size: Count = 64
    learning_rate: Positive = 0.03
    weight_decay: NonNegative = 0.0

    def _fit(self, data: Dataset) -> None:
        run = data.run
        batch = min(self.batch_size, len(data))
        self.scaler_ = column_moments(data).standard_scaler()
        data = data.through(lambda x: self.scaler_(x).float()).cached()
        start = StackedLayers.initial(
            [data.width, *[self.width] * self.depth, len(data.classes)], run.generator(Stream.INITIAL_WEIGHTS)
        )
        self.network_ = StackedLayers(self.activation).place(
            {name: value[None].to(run.device) for name, value in start.items()}
        )
        self.network_.gain_.requires_grad_(False)
        steps = math.ceil((self.epochs or 3) * len(data) / batch)
        schedule = Schedule(steps if self.epochs else max(1000, steps), batch, self.learning_rate)
        self.history_ = train(_BackPropagation(self.network_, data, schedule, self.weight_decay))
        self.breadth_ += self.width

    def scores(self, x: Tensor) -> Tensor:
        x = self.scaler_(x)
        # onnxruntime lacks some activations in float64.
        return self.network_((x.float() if torch.compiler.is_exporting() else x)[None])[0]

    def grid(self, data: Dataset) -> Grid:
        return {"width": [2, 8, 32]}

    def flexibility(self) -> tuple[float, ...]:
        return self.depth, self.width, -self.weight_decay


class _BackPropagation(MinibatchTraining):
    """Trains one network on all rows, with no validation."""

    def __init__(self, network: StackedLayers, data: Dataset, schedule: Schedule, decay: float) -> None:
        super().__init__([InnerSplit(data, fold=None)], seeds=[0], schedule=schedule)
        self.network = network
        self.decay = decay

    def groups(self) -> list[dict[str, Any]]:
        return [{"params": [p for p in self.network.parameters() if p.requires_grad], "weight_decay": self.decay}]

    def losses(self, x: Tensor, y: Tensor, step: int) -> Tensor:
        return nn.functional.cross_entropy(self.network(x)[0], y, reduction="none")
