"""Soft nearest neighbours in a learnt space, after ModernNCA (Ye et al., 2025)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ptpattern.base import Preparation
from ptpattern.base.base_module import cast
from ptpattern.data import Columns, Dataset, Rows
from ptpattern.kernels.metrics import MetricName
from ptpattern.models.input_embedding import InputEmbedding, affordable_bins
from ptpattern.models.knn import KNN
from ptpattern.models.layers import StackedLayers
from ptpattern.models.model import Grid, Model
from ptpattern.options import Count, Positive, Whole
from ptpattern.runtime import Stream
from ptpattern.training import train
from ptpattern.training.inner_split import InnerSplit
from ptpattern.training.minibatch import Schedule
from ptpattern.training.stacked import StackedTraining

_VOTERS = 768  # rows that vote in each step of training
# Added to squared distances, so that the root's gradient is finite. In training, a point this near is the row itself.
_SQUARE_EPSILON = 1e-3
_DISTANCES_AT_ONCE = 2**18  # so that they stay in a CPU's cache
_MOST_STORED = 20_000
# These act as the `sparsity` and the `weight_decay` of `MLP`.
_SPARSITY = 0.1
_DECAY = 0.1


def _log_votes(z: Tensor, points: Tensor, ballots: Tensor, without_self: bool = False) -> Tensor:
    """Return the logs of the (N, C) vote shares for rows z. Each of M points casts its ballot times exp(-distance)."""
    size = max(16, _DISTANCES_AT_ONCE // points.shape[0])
    blocks = [z] if torch.compiler.is_exporting() or not z.is_cpu else z.split(size)
    squared_norms = points.square().sum(1) + _SQUARE_EPSILON
    votes = []
    for block in blocks:
        squares = torch.addmm(squared_norms + block.square().sum(1, keepdim=True), block, points.T, alpha=-2)
        if without_self:
            squares = squares.masked_fill(squares < 2 * _SQUARE_EPSILON, 1e3)
        votes.append(squares.clamp(min=_SQUARE_EPSILON).sqrt().neg().softmax(1) @ ballots)
    return (torch.cat(votes) + 1e-5).log()


class SoftKNN(Model, name="soft_knn"):
    """P(c | x) is class c's share of a vote in which each training row counts exp(-|f(x) - f(row)|).

    The network f is trained on the log loss of that vote, against a new sample of the rows in each step, as in
    ModernNCA (Ye et al., 2025). At most 20,000 rows are stored.

    Args:
        width: units in each hidden layer of f.
        depth: its hidden layers. With 0 it is a linear map of the columns and their ramps.
        dimensions: of the learnt space.
        steps: of AdamW; by default they grow slowly with the rows.
        learning_rate: the peak of the one-cycle schedule.
        bins: the ramps (piecewise linear features) that are added for each many-valued column, as for `MLP`.
        metric: what early stopping goes by; by default the log loss.
    """

    width: Count = 128
    depth: Whole = 1
    dimensions: Count = 32
    steps: Count | None = None
    learning_rate: Positive = 0.02
    bins: Whole = 16
    metric: MetricName | None = None

    stops_early = marks_gaps = True
    holds_rows = True

    @property
    def preparation(self) -> Preparation:
        return "numbers"  # the embedding standardises

    def _fit(self, data: Dataset) -> None:
        run = data.run
        classes = len(data.classes)
        self.embedding_ = embedding = InputEmbedding(self.bins and affordable_bins(data, self.bins)).learn(data)
        data = data.through(lambda x: embedding(x).float(), Columns.numeric(range(embedding.outputs))).cached()
        start = StackedLayers.initial(
            [data.width, *[self.width] * self.depth, self.dimensions], run.generator(Stream.INITIAL_WEIGHTS)
        )
        network = StackedLayers().place({name: value[None].to(run.device) for name, value in start.items()})
        steps = self.steps or round(max(200, 8 * math.sqrt(len(data))))
        schedule = Schedule(steps, min(256, max(8, len(data) // 4)), self.learning_rate)
        voting = _Voting(network, InnerSplit(data, 0).kept().sample(_MOST_STORED), data)
        task = StackedTraining(voting, [data], members=1, restarts=1, schedule=schedule, stops=True, metric=self.metric)
        self.history_ = train(task)
        chosen = {name.removeprefix("network."): value for name, value in task.chosen(0).items()}
        self.network_ = StackedLayers().place(chosen)
        self.sharpness_ = task.sharpness[0].clone()
        rows = data.sample(_MOST_STORED)
        self.points_ = nn.Parameter(self.network_(rows.x[None])[0])
        self.ballots_ = _ballots(rows, classes)
        self.breadth_ += len(rows) // 2 + embedding.outputs

    def scores(self, x: Tensor) -> Tensor:
        points, ballots = self.cached(cast, x.dtype, self.points_, self.ballots_)
        return _log_votes(self.network_(self.embedding_(x)[None])[0], points, ballots)

    def make_trainable(self) -> bool:
        return False  # the stored rows would be out of date if the steps before the model changed

    def stand_in(self) -> Model:
        """Return a plain k-NN to train a network through.

        This model's own network would make up for poor vectors, and so the user's network would not improve them.
        """
        return KNN(9)

    def grid(self, data: Dataset) -> Grid:
        return {"depth": [1, 0]}

    def flexibility(self) -> tuple[float, ...]:
        return self.depth, self.width, self.bins


def _ballots(rows: Rows, classes: int) -> Tensor:
    """Return (N, C): each row's one-hot class, times its weight relative to the mean."""
    return (nn.functional.one_hot(rows.y, classes) * (rows.weights / rows.weights.mean())[:, None]).float()


class _Voting(nn.Module):
    """The network during training. In a step, a small sample of the rows votes; in validation, a large one."""

    def __init__(self, network: StackedLayers, voters: Rows, data: Dataset) -> None:
        super().__init__()
        voters = voters.take(torch.randperm(len(voters), generator=data.run.generator(Stream.VOTERS), device="cpu"))
        self.network = network
        self.x = voters.x
        self.ballots = _ballots(voters, len(data.classes))
        self.l1 = _SPARSITY / math.sqrt(len(data))

    def groups(self) -> list[dict[str, Any]]:
        rest = [parameter for name, parameter in self.network.named_parameters() if name != "gain_"]
        return [{"params": rest, "weight_decay": _DECAY}, {"params": [self.network.gain_], "pace": 3}]

    def forward(self, x: Tensor, step: int | None) -> Tensor:
        n_rows = len(self.x)
        n_voters = min(n_rows, 4096) if step is None else min(_VOTERS, (n_rows + 1) // 2)
        # The voters are a window of the shuffled rows, which moves far with each step.
        voters = (torch.arange(n_voters, device=x.device) + (step or 0) * 40_503) % n_rows
        z, points = self.network(torch.cat([x[0], self.x[voters]])[None])[0].split([x.shape[1], n_voters])
        return _log_votes(z, points, self.ballots[voters], without_self=step is not None)[None]

    def penalize(self) -> None:
        gain = self.network.gain_
        gain.grad.add_(gain.detach().sign(), alpha=self.l1)
