"""The multilayer perceptron."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import torch
from sklearn.base import clone
from torch import Tensor, nn

from ptpattern.columns import Columns
from ptpattern.component import fitting
from ptpattern.dataset import Dataset
from ptpattern.hardware import require_memory
from ptpattern.models.model import Fold, Grid, Model, Preparation
from ptpattern.models.network import Activation, Dropout, Embedding, Network
from ptpattern.options import Count, Fraction, NonNegative, Positive, Whole
from ptpattern.training.committee import Committee
from ptpattern.training.descent import Plan

_STACKED = {"cpu": 2**20, "cuda": 2**28}  # activations of one layer; on a CPU, more than its cache gain nothing


class MLP(Model):
    """A feed-forward network with softmax outputs, trained by AdamW on the log loss.

    Args:
        width: units in each hidden layer.
        depth: hidden layers.
        activation: of the hidden units.
        dropout: the share of hidden units that each step leaves out.
        epochs: passes over the rows. By default the length is counted in steps, which grow slowly with the rows.
        batch_size: rows in each step; by default 256, or fewer for a small table.
        learning_rate: the peak of the one cycle.
        weight_decay: AdamW's, on the weights alone.
        restarts: trainings of each member from other starts; the best on its held-out rows is kept.
        members: networks whose scores are averaged. Each holds out another tenth of the rows.
        bins: ramps that each many-valued number is also given as.
        early_stopping: keep the weights and the temperature that are best on the held-out rows.
    """

    width: Count = 256
    depth: Whole = 2
    activation: Activation = "relu"
    dropout: Fraction = 0.1
    epochs: Count | None = None
    batch_size: Count | None = None
    learning_rate: Positive = 0.01
    weight_decay: NonNegative = 0.1
    restarts: Count = 1
    members: Count = 4
    bins: Whole = 0
    early_stopping: bool = True

    @property
    def preparation(self) -> Preparation:
        return "numbers"  # the embedding standardises

    def _plan(self, rows: int) -> Plan:
        # The size is rounded so that the folds of a table mostly share a plan, and can be stacked.
        size = 2 ** (round(2 * math.log2(rows)) / 2)
        batch = (
            min(self.batch_size, max(rows, 2))
            if self.batch_size
            else min(256, 2 ** math.ceil(math.log2(8 + size / 16)))
        )
        steps = (
            math.ceil(self.epochs * rows / batch)
            if self.epochs
            else round(max(12 * math.sqrt(size), 250, 3 * size / batch))
        )
        return Plan(steps, batch, self.learning_rate)

    def learn(self, data: Dataset) -> Self:
        self._train([self], [self._embed(data)])
        return self

    @classmethod
    def across_folds(cls, models: Sequence[Self], folds: Iterable[Fold]) -> Iterator[tuple[int, int, Tensor]]:
        datasets, queries = zip(*folds, strict=True)
        for index, model in enumerate(models):
            for number, fitted in enumerate(model._stacked(datasets)):
                yield number, index, fitted(queries[number])

    def _stacked(self, datasets: Sequence[Dataset]) -> Iterator[Self]:
        """Neighbouring folds of one shape and plan train as one stack of networks."""
        models: list[Self] = []
        embedded: list[Dataset] = []
        for data in datasets:
            model = clone(self)
            data = model._embed(data)
            plan, first = self._plan(len(data)), embedded[0] if embedded else data
            room = _STACKED[data.run.device.type] // (self.members * self.restarts * self.width * plan.batch_size)
            alike = (plan, data.width, data.classes) == (self._plan(len(first)), first.width, first.classes)
            if models and not (alike and len(models) < room):
                yield from self._train(models, embedded)
                models, embedded = [], []
            models.append(model)
            embedded.append(data)
        yield from self._train(models, embedded)

    def _embed(self, data: Dataset) -> Dataset:
        data = self._begin(data).cached()
        self.embedding_ = embedding = Embedding(self.bins).learn(data)
        self.breadth_ = self.members * (embedding.outputs + self.width + len(data.classes))
        with fitting():
            return data.through(lambda x: embedding(x).float(), Columns.numeric(range(embedding.outputs))).cached()

    def _train(self, models: list[Self], datasets: list[Dataset]) -> list[Self]:
        data, size = datasets[0], self.members * self.restarts
        run, plan = data.run, self._plan(len(data))
        widths = [data.width, *[self.width] * self.depth, len(data.classes)]
        numbers = sum(a * b for a, b in itertools.pairwise(widths)) + plan.batch_size * sum(widths)
        require_memory(
            32 * len(models) * size * numbers, "training this mlp", "Lower width, depth or members.", run.device
        )
        with fitting():
            starts = [Network.initial(widths, run.generator(7, task)) for task in range(size)] * len(models)
            stacked = {name: torch.stack([start[name] for start in starts]).to(run.device) for name in starts[0]}
            network = Network(self.activation).place(stacked)
            decayed = [p for name, p in network.named_parameters() if "weight" in name]
            others = [p for name, p in network.named_parameters() if "weight" not in name]
            groups: list[dict[str, Any]] = [{"params": decayed, "weight_decay": self.weight_decay}, {"params": others}]
            dropout = Dropout(self.dropout, (size, plan.batch_size, self.width), run.generator(8), run.device)
            stack = _Noisy(network, dropout if self.dropout else None, run.share)
            committee = Committee(stack, groups, datasets, self.members, self.restarts, plan, self.early_stopping)
            history = committee.train_now()
            for number, model in enumerate(models):
                chosen = {name.removeprefix("network."): value for name, value in committee.chosen(number).items()}
                model.network_ = Network(self.activation).place(chosen)
                model.sharpness_, model.history_ = committee.sharpness[number].clone(), history
        return [model.eval() for model in models]

    def scores(self, x: Tensor) -> Tensor:
        x = self.embedding_(x)
        # onnxruntime lacks some activations in float64.
        return self.network_((x.float() if torch.compiler.is_exporting() else x)[None]).mean(0)

    def grid(self, data: Dataset) -> Grid:
        return {"bins": [0, 16]}

    def flexibility(self) -> tuple[float, ...]:
        return self.depth, self.width, self.bins, -self.weight_decay, -self.dropout


class _Noisy(nn.Module):
    """The network as it trains: with the dropout of a given step."""

    def __init__(self, network: Network, dropout: Dropout | None, share: slice) -> None:
        super().__init__()
        self.network, self.dropout, self.share = network, dropout, share

    def forward(self, x: Tensor, step: int | None) -> Tensor:
        return self.network(x, self.dropout.at(step, self.share) if self.dropout and step is not None else None)
