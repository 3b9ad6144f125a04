"""Several perceptrons of one shape, stacked so that one batched product serves them all."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Literal, Self

import torch
from torch import Tensor, nn

from ptpattern.core import Component, Dataset, Part, Run, Scaler
from ptpattern.core.part import cast
from ptpattern.kernels.moments import Marginals

Activation = Literal["relu", "gelu", "silu", "tanh", "sigmoid"]


def sorted_sample(data: Dataset) -> tuple[Tensor, Tensor]:
    """Return a sample with each column sorted, and each column's count of distinct values."""
    ordered = data.sample(20_000).x.T.contiguous().sort().values.T.double()
    return ordered, 1 + (ordered.diff(dim=0) > 0).sum(0)


class InputEmbedding(Component, name="input_embedding"):
    """What the network sees of a row.

    A number is standardised and squashed, so that an outlier cannot saturate the units. A number with many values
    also becomes `bins` ramps between its quantiles, from which the first layer can bend it into any shape. A column
    with two values, such as a one-hot symbol, keeps a fixed step, so that its weights are the symbol's embedding.
    """

    bins: int = 0

    def _fit(self, data: Dataset) -> None:
        moments = data.total(lambda rows: Marginals.of(rows.x, rows.weight))
        spread = moments.variance[0].sqrt()
        ordered, values = sorted_sample(data)
        step = ordered[-1] - ordered[0]
        self.scaler_ = Scaler().place(moments.mean[0], torch.where(values == 2, step / 2, spread))
        self.bent_ = (values > max(2, self.bins)).nonzero()[:, 0][: data.width * bool(self.bins)]
        edges = ordered.new_zeros(len(self.bent_), self.bins + 1)
        for row, column in enumerate(self.bent_.tolist()):
            # Ties are thinned, or a value that most rows share would take all the bins.
            value, count = ordered[:, column].unique_consecutive(return_counts=True)
            mass = count.clamp(max=max(1, len(ordered) // (8 * self.bins))).cumsum(0)
            even = torch.linspace(1, int(mass[-1]), self.bins + 1, device=mass.device).long()
            edges[row] = value[torch.searchsorted(mass, even)]
        edges = (edges - self.scaler_.origin_[self.bent_, None]) * self.scaler_.gain_[self.bent_, None]
        self.middle_ = (edges[:, 1:] + edges[:, :-1]) / 2
        self.slope_ = torch.where(edges.diff() > 0, 1 / edges.diff(), 0)

    @property
    def outputs(self) -> int:
        return len(self.scaler_.gain_) + self.middle_.numel()

    def forward(self, x: Tensor) -> Tensor:
        x = self.scaler_(x).clamp(-1e6, 1e6)
        squashed = x * x.square().div_(9.0).add_(1.0).rsqrt_()
        if not self.bent_.numel():
            return squashed
        middle, slope = self.cached(cast, x.dtype, self.middle_, self.slope_)
        ramps = ((x.index_select(1, self.bent_).unsqueeze(2) - middle) * slope).clamp(-0.5, 0.5)
        return torch.cat([squashed, ramps.flatten(1)], 1)


def _layers(dtype: torch.dtype, *parameters: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return each layer's weight and bias. The first takes in the inputs' gains, by which the network chooses."""
    gain, first, *rest = cast(dtype, *parameters)
    return list(zip([first * gain.mT, *rest[1::2]], rest[::2], strict=True))


class StackedLayers(Part, name="stacked_layers"):
    """T networks that map (T, N, D), or (1, N, D) for all, to scores (T, N, C). Every parameter leads with T."""

    activation: Activation = "relu"

    def place(self, parameters: dict[str, Tensor]) -> Self:
        for name, value in parameters.items():
            setattr(self, name, nn.Parameter(value))
        self.layers_ = len(parameters) // 2
        return self

    @staticmethod
    def initial(widths: Sequence[int], generator: torch.Generator) -> dict[str, Tensor]:
        """Return the random parameters of one network, on the CPU."""
        parameters = {"gain_": torch.ones(1, widths[0], device="cpu")}
        for layer, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
            both = (2 * torch.rand(inputs + 1, outputs, generator=generator, device="cpu") - 1) / math.sqrt(inputs)
            parameters[f"weight{layer}_"], parameters[f"bias{layer}_"] = both[:-1], both[-1:]
        return parameters

    def forward(self, x: Tensor, drop: Callable[[Tensor, int], Tensor] | None = None) -> Tensor:
        own = [getattr(self, f"{kind}{layer}_") for layer in range(self.layers_) for kind in ("weight", "bias")]
        layers = self.cached(_layers, x.dtype, self.gain_, *own)
        activate = torch.relu_ if self.activation == "relu" else getattr(nn.functional, self.activation)
        x = x.expand(own[0].shape[0], -1, -1)
        for layer, (weight, bias) in enumerate(layers):
            x = activate(x) if layer else x
            x = torch.baddbmm(bias, drop(x, layer) if drop else x, weight)
        return x


class Dropout:
    """Dropout that slides a window over one stock of masks: drawing new ones would cost as much as the layer."""

    _SLACK = 2**16 + 1

    def __init__(self, rates: Sequence[float], widths: Sequence[int], networks: int, batch: int, run: Run) -> None:
        """`rates` and `widths` are those of each layer's input."""
        self.share, self.shapes = run.share, [(networks, batch, width) for width in widths]
        self.stocks: dict[int, Tensor] = {}
        for layer, rate in enumerate(rates):
            if rate:
                size = math.prod(self.shapes[layer]) + self._SLACK
                kept = torch.rand(size, generator=run.generator(8, layer), device="cpu") >= rate
                self.stocks[layer] = (kept / (1 - rate)).to(run.device)

    def __call__(self, step: int, x: Tensor, layer: int) -> Tensor:
        if layer not in self.stocks:
            return x
        start, shape = step * 40_503 % self._SLACK, self.shapes[layer]
        mask = self.stocks[layer][start : start + math.prod(shape)].view(shape)[:, self.share]
        return (x.unflatten(0, (-1, len(mask))) * mask.to(x.dtype)).flatten(0, 1)  # the same for every fold
