"""Several perceptrons of one shape, stacked so that one batched product serves them all."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Literal, Self

import torch
from torch import Tensor, nn

from ptpattern.base import BaseModule
from ptpattern.base.base_module import cast
from ptpattern.runtime import Run, Stream

Activation = Literal["relu", "gelu", "silu", "tanh", "sigmoid"]


def _layers(dtype: torch.dtype, *parameters: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return each layer's weight and bias. The first takes in the inputs' gains, by which the network chooses."""
    gain, first, *rest = cast(dtype, *parameters)
    return list(zip([first * gain.mT, *rest[1::2]], rest[::2], strict=True))


class StackedLayers(BaseModule, name="stacked_layers"):
    """T networks that map (T, N, D), or (1, N, D) for all, to scores (T, N, C). Every parameter leads with T."""

    activation: Activation = "relu"
    symbols: int = 0  # the last inputs, which are positions in `table_` (T, S, E)
    periodic: Sequence[int] = ()  # inputs that are also given as cos(`frequency_` x + `phase_`), each (T, P, K)

    def place(self, parameters: dict[str, Tensor]) -> Self:
        for name, value in parameters.items():
            setattr(self, name, nn.Parameter(value))
        self.layers_ = sum(name.startswith("weight") for name in parameters)
        return self

    @staticmethod
    def initial(widths: Sequence[int], generator: torch.Generator) -> dict[str, Tensor]:
        """Return the random parameters of one network, on the CPU."""
        parameters = {"gain_": torch.ones(1, widths[0], device="cpu")}
        for layer, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
            both = (2 * torch.rand(inputs + 1, outputs, generator=generator, device="cpu") - 1) / math.sqrt(inputs)
            parameters[f"weight{layer}_"] = both[:-1]
            parameters[f"bias{layer}_"] = both[-1:]
        return parameters

    def _embedded(self, x: Tensor) -> Tensor:
        parts = [x[:, :, : -self.symbols] if self.symbols else x]
        if self.periodic:
            frequency, phase = cast(x.dtype, self.frequency_[:, None], self.phase_[:, None])
            columns = torch.tensor(self.periodic, device="cpu").to(x.device, non_blocking=True)  # a list would wait
            parts.append(torch.addcmul(phase, x[:, :, columns, None], frequency).cos().flatten(2) / 2)
        if self.symbols:
            first = torch.arange(self.table_.shape[0], device=x.device)[:, None, None] * self.table_.shape[1]
            vectors = nn.functional.embedding(x[:, :, -self.symbols :].long() + first, self.table_.flatten(0, 1))
            parts.append(vectors.flatten(2).to(x.dtype))
        return torch.cat(parts, 2) if len(parts) > 1 else x

    def forward(self, x: Tensor, drop: Callable[[Tensor, int], Tensor] | None = None) -> Tensor:
        own = [getattr(self, f"{kind}{layer}_") for layer in range(self.layers_) for kind in ("weight", "bias")]
        layers = self.cached(_layers, x.dtype, self.gain_, *own)
        activate = torch.relu_ if self.activation == "relu" else getattr(nn.functional, self.activation)
        x = self._embedded(x.expand(own[0].shape[0], -1, -1))
        for layer, (weight, bias) in enumerate(layers):
            x = activate(x) if layer else x
            x = torch.baddbmm(bias, drop(x, layer) if drop else x, weight)
        return x


class Dropout:
    """Dropout that slides a window over one stock of masks: drawing new ones would cost as much as the layer."""

    _SLACK = 2**16 + 1

    def __init__(self, rates: Sequence[float], widths: Sequence[int], networks: int, batch: int, run: Run) -> None:
        """Draw a stock of masks. `rates` and `widths` are those of each layer's input."""
        self.share = run.share
        self.shapes = [(networks, batch, width) for width in widths]
        self.stocks: dict[int, Tensor] = {}
        for layer, rate in enumerate(rates):
            if rate:
                size = math.prod(self.shapes[layer]) + self._SLACK
                kept = torch.rand(size, generator=run.generator(Stream.DROPOUT, layer), device="cpu") >= rate
                self.stocks[layer] = (kept / (1 - rate)).to(run.device)

    def __call__(self, step: int, x: Tensor, layer: int) -> Tensor:
        if layer not in self.stocks:
            return x
        start = step * 40_503 % self._SLACK
        shape = self.shapes[layer]
        mask = self.stocks[layer][start : start + math.prod(shape)].view(shape)[:, self.share]
        return (x.unflatten(0, (-1, len(mask))) * mask.to(x.dtype)).flatten(0, 1)  # the same for every fold
