"""The multilayer perceptron."""

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, Self

import torch
from sklearn.base import clone
from torch import Tensor, nn

from ptpattern.base import Preparation, fitting
from ptpattern.data import Columns, Dataset
from ptpattern.kernels.metrics import MetricName
from ptpattern.kernels.rounding import rounded
from ptpattern.models.input_embedding import InputEmbedding, affordable_bins, sorted_sample
from ptpattern.models.layers import Activation, Dropout, StackedLayers
from ptpattern.models.model import Grid, Model
from ptpattern.options import Count, Fraction, NonNegative, Positive, Whole
from ptpattern.runtime import CPU, Stream, require_memory
from ptpattern.training import train
from ptpattern.training.minibatch import Schedule
from ptpattern.training.stacked import StackedTraining

# The most activations in one layer of a stack of networks. On a CPU, more than the cache holds gain nothing.
_STACKED_ON_CPU = 2**20
_STACKED_ON_GPU = 2**28
_BINS = 8
_WAVES = 12
_MANY_ROWS = 2**17.75
_ROWS_FOR_WAVES = 10_000
_MOST_PERIODIC = 24
_TABLE_DECAY = 1.0  # the embeddings' weight decay, which is strong so that a rare category's rows are not memorised
_FREQUENCY_SPREAD = 60  # of the waves' initial frequencies, in radians for each standard deviation of a column
_GAIN_PACE = 6  # the inputs' gains learn this much faster than the weights
_LIGHT_BITS = 6  # the significant bits that `lighten` leaves in a weight


class MLP(Model, name="mlp"):
    """A feed-forward network with softmax outputs, trained by AdamW on the log loss.

    Args:
        width: units in each hidden layer.
        depth: hidden layers.
        activation: of the hidden units.
        dropout: the share of hidden units that each step leaves out.
        epochs: passes over the rows. By default the length is counted in steps, which grow slowly with the rows.
        batch_size: rows in each step; by default 256, or fewer for a small table, and 1,024 from 220,000 rows.
        learning_rate: the peak of the one-cycle schedule.
        weight_decay: AdamW's, on the weights alone.
        restarts: trainings of each member from other starts; the best on its held-out rows is kept.
        members: networks whose scores are averaged. Each holds out another tenth of the rows. By default 4, or 2
            from 220,000 rows, where more gain little.
        bins: the ramps (piecewise linear features) added for each many-valued column; by default 8, or fewer for a
            wide table.
        early_stopping: keep the weights and the temperature that are best on the held-out rows.
        input_dropout: the share of inputs that each step leaves out; by default 0.1, less if they are few, and none
            from 220,000 rows, where it only slows learning.
        sparsity: an L1 penalty of sparsity / sqrt(rows) on a learnt factor for each input, which mutes useless inputs.
        metric: what early stopping goes by; by default the log loss.
        embedding: the length of a learnt vector that replaces target encoding, for a column of over 100 categories.
        waves: the cosines of learnt frequency that are added for each many-valued column (Gorishniy et al., 2022).
            By default 12 from 10,000 rows, for up to 24 columns whose values each have 50 rows on average.
    """

    width: Count = 128
    depth: Whole = 2
    activation: Activation = "relu"
    dropout: Fraction = 0.0
    epochs: Count | None = None
    batch_size: Count | None = None
    learning_rate: Positive = 0.01
    weight_decay: NonNegative = 0.1
    restarts: Count = 1
    members: Count | None = None
    bins: Whole | None = None
    early_stopping: bool = True
    input_dropout: Fraction | None = None
    sparsity: NonNegative = 0.2
    metric: MetricName | None = None
    embedding: Whole = 0
    waves: Whole | None = None

    stops_early = marks_gaps = True

    @property
    def preparation(self) -> Preparation:
        return "numbers"  # the embedding standardises

    @property
    def embeds_symbols(self) -> bool:
        return self.embedding > 0

    def _schedule(self, n_rows: int) -> Schedule:
        # The size is rounded so that the folds of a table mostly share a schedule, and can be stacked.
        size = 2 ** (round(2 * math.log2(n_rows)) / 2)
        batch = min(256, 2 ** math.ceil(math.log2(8 + size / 16)))
        length = 18 * math.sqrt(size)  # in steps
        if self.batch_size:
            batch = min(self.batch_size, max(n_rows, 2))
        elif n_rows >= _MANY_ROWS:
            batch = 1024
            length = length / 4.5
        steps = round(max(length, 375, 3 * size / batch))
        if self.epochs:
            steps = math.ceil(self.epochs * n_rows / batch)
        return Schedule(steps, batch, self.learning_rate)

    def rows_drawn(self, n_rows: int) -> int:
        """Return the number of rows in all batches of a training on `n_rows` rows."""
        schedule = self._schedule(n_rows)
        return schedule.steps * schedule.batch_size

    def _members(self, data: Dataset) -> int:
        return self.members or (2 if len(data) >= _MANY_ROWS else 4)

    def _bins(self, data: Dataset) -> int:
        return affordable_bins(data, _BINS) if self.bins is None else self.bins

    def _periodic(self, data: Dataset) -> list[int]:
        """Return the numeric columns that get waves.

        Waves can tell single values apart, so by default each value must have many rows.
        """
        if self.waves == 0 or (self.waves is None and len(data) < _ROWS_FOR_WAVES):
            return []
        ordered, n_distinct = sorted_sample(data)
        most_distinct = len(ordered) if self.waves else len(ordered) // 50
        is_suitable = (n_distinct > 4 * _BINS) & (n_distinct <= most_distinct)
        chosen = is_suitable[data.columns.numbers].nonzero()[:, 0].tolist()
        return chosen if self.waves or len(chosen) <= _MOST_PERIODIC else []

    def learn(self, data: Dataset) -> Self:
        self._train([self], [self._embed(data)])
        return self

    def learn_each(self, datasets: Iterable[Dataset]) -> Iterator[Self]:
        """Yield a fitted clone for each dataset. Consecutive ones of one shape and schedule train as one stack."""
        models: list[Self] = []
        embedded: list[Dataset] = []
        for data in datasets:
            model = clone(self)
            data = model._embed(data)
            schedule = self._schedule(len(data))
            first = embedded[0] if embedded else data
            most_activations = _STACKED_ON_CPU if data.run.device == CPU else _STACKED_ON_GPU
            most_folds = most_activations // (self._members(data) * self.restarts * self.width * schedule.batch_size)
            can_stack = (schedule, data.width, data.classes) == (self._schedule(len(first)), first.width, first.classes)
            can_stack &= not models or model.periodic_ == models[0].periodic_
            can_stack &= not model.embedding_.categories  # embedding tables differ from fold to fold
            can_stack &= data.run.user_callbacks is None  # callbacks must see each fold apart
            if models and not (can_stack and len(models) < most_folds):
                yield from self._train(models, embedded)
                models = []
                embedded = []
            models.append(model)
            embedded.append(data)
        yield from self._train(models, embedded)

    def _embed(self, data: Dataset) -> Dataset:
        """Start a fit: learn the input embedding, and return the embedded dataset."""
        data = self._begin(data).cached()
        self.embedding_ = embedding = InputEmbedding(self._bins(data)).learn(data)
        self.periodic_ = self._periodic(data)
        self.breadth_ = self._members(data) * (embedding.outputs + self.width + len(data.classes))
        with fitting():
            return data.through(lambda x: embedding(x).float(), Columns.numeric(range(embedding.outputs))).cached()

    def _initial_parameters(self, widths: list[int], generator: torch.Generator) -> dict[str, Tensor]:
        """Return the random parameters of one network, on the CPU."""
        start = StackedLayers.initial(widths, generator)
        if self.periodic_:
            shape = len(self.periodic_), self.waves or _WAVES
            start["frequency_"] = _FREQUENCY_SPREAD * torch.randn(shape, generator=generator, device="cpu")
            start["phase_"] = math.tau * torch.rand(shape, generator=generator, device="cpu")
        if self.embedding_.categories:
            start["table_"] = torch.zeros(int(self.embedding_.row_.max()) + 1, self.embedding, device="cpu")
        return start

    def _train(self, models: list[Self], datasets: list[Dataset]) -> list[Self]:
        """Train each model on its embedded dataset, all in one stack, and return the models."""
        data = datasets[0]
        members = self._members(datasets[0])
        networks_per_fold = members * self.restarts
        run = data.run
        schedule = self._schedule(len(data))
        layers = StackedLayers(self.activation, models[0].embedding_.categories, models[0].periodic_)
        inputs = data.width + layers.symbols * (self.embedding - 1) + len(layers.periodic) * (self.waves or _WAVES)
        widths = [inputs, *[self.width] * self.depth, len(data.classes)]
        numbers = sum(a * b for a, b in itertools.pairwise(widths)) + schedule.batch_size * sum(widths)
        needed_bytes = 32 * len(models) * networks_per_fold * numbers
        require_memory(needed_bytes, "training this mlp", "Lower width, depth or members.", run.device)
        with fitting():
            starts = [
                models[0]._initial_parameters(widths, run.generator(Stream.INITIAL_WEIGHTS, index))
                for index in range(networks_per_fold)
            ] * len(models)
            stacked = {name: torch.stack([start[name] for start in starts]).to(run.device) for name in starts[0]}
            network = clone(layers).place(stacked)
            default_dropout = 0 if len(data) >= _MANY_ROWS else min(0.1, data.width / 320)
            input_dropout = default_dropout if self.input_dropout is None else self.input_dropout
            dropout = Dropout(
                [input_dropout, *[self.dropout] * self.depth], widths, networks_per_fold, schedule.batch_size, run
            )
            l1 = [self.sparsity / math.sqrt(len(fold)) for fold in datasets for _ in range(networks_per_fold)]
            stack = _Regularized(network, dropout, network.gain_.new_tensor(l1)[:, None, None], self.weight_decay)
            task = StackedTraining(
                stack,
                datasets,
                members=members,
                restarts=self.restarts,
                schedule=schedule,
                stops=self.early_stopping,
                metric=self.metric,
            )
            history = train(task)
            for number, model in enumerate(models):
                chosen = {name.removeprefix("network."): value for name, value in task.chosen(number).items()}
                model.network_ = clone(layers).place(chosen)
                model.sharpness_ = task.sharpness[number].clone()
                model.history_ = history
        return [model.eval() for model in models]

    def scores(self, x: Tensor) -> Tensor:
        x = self.embedding_(x)
        # onnxruntime lacks some activations in float64.
        return self.network_((x.float() if torch.compiler.is_exporting() else x)[None]).mean(0)

    def lighten(self) -> None:
        for name, parameter in self.network_.named_parameters():
            if name.startswith(("weight", "table")):
                parameter.data = rounded(parameter.data, _LIGHT_BITS)

    def grid(self, data: Dataset) -> Grid:
        return {"bins": sorted({self._bins(data), 0}, reverse=True), "sparsity": [0.2, 1.0]}

    def flexibility(self) -> tuple[float, ...]:
        return self.depth, self.width, _BINS if self.bins is None else self.bins, -self.weight_decay, -self.dropout


class _Regularized(nn.Module):
    """The network during training: with the dropout of a given step, and an L1 penalty on the inputs' gains."""

    def __init__(self, network: StackedLayers, dropout: Dropout, l1: Tensor, decay: float) -> None:
        super().__init__()
        self.network = network
        self.dropout = dropout
        self.l1 = l1
        self.decay = decay

    def groups(self) -> list[dict[str, Any]]:
        weights, biases = ([p for name, p in self.named_parameters() if kind in name] for kind in ("weight", "bias"))
        gains = {"params": [self.network.gain_], "pace": _GAIN_PACE}
        waves = []
        if self.network.periodic:
            waves = [{"params": [self.network.frequency_, self.network.phase_], "pace": math.tau}]
        tables = [{"params": [self.network.table_], "weight_decay": _TABLE_DECAY}] if self.network.symbols else []
        return [{"params": weights, "weight_decay": self.decay}, {"params": biases}, gains, *tables, *waves]

    def forward(self, x: Tensor, step: int | None) -> Tensor:
        return self.network(x, None if step is None or not self.dropout.masks else partial(self.dropout, step))

    def penalize(self) -> None:
        gain = self.network.gain_
        gain.grad.addcmul_(gain.detach().sign(), self.l1)
