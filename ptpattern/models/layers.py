"""Several multilayer perceptrons of one shape, stacked so that one batched product serves them all."""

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
    """Return each layer's weight and bias. `gain_`, a learnt factor on each input, is folded into the first weight."""
    gain, first, *rest = cast(dtype, *parameters)
    return list(zip([first * gain.mT, *rest[1::2]], rest[::2], strict=True))


class StackedLayers(BaseModule, name="stacked_layers"):
    """T networks that map (T, N, D), or (1, N, D) for all, to scores (T, N, C). T is every parameter's first axis."""

    activation: Activation = "relu"
    symbols: int = 0  # how many inputs, the last ones, are categories: indexes into the embedding `table_` (T, S, E)
    periodic: Sequence[int] = ()  # inputs that also enter as cos(`frequency_` x + `phase_`), each (T, P, K)

    def place(self, parameters: dict[str, Tensor]) -> Self:
        """Set the parameters, which are named as in `initial` and stacked along a first axis."""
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
            # Indexing by a list would wait for the device.
            columns = torch.tensor(self.periodic, device="cpu").to(x.device, non_blocking=True)
            parts.append(torch.addcmul(phase, x[:, :, columns, None], frequency).cos().flatten(2) / 2)
        if self.symbols:
            table_starts = torch.arange(self.table_.shape[0], device=x.device)[:, None, None] * self.table_.shape[1]
            vectors = nn.functional.embedding(x[:, :, -self.symbols :].long() + table_starts, self.table_.flatten(0, 1))
            parts.append(vectors.flatten(2).to(x.dtype))
        return torch.cat(parts, 2) if len(parts) > 1 else x

    def forward(self, x: Tensor, drop: Callable[[Tensor, int], Tensor] | None = None) -> Tensor:
        weights_and_biases = [
            getattr(self, f"{kind}{layer}_") for layer in range(self.layers_) for kind in ("weight", "bias")
        ]
        layers = self.cached(_layers, x.dtype, self.gain_, *weights_and_biases)
        activate = torch.relu_ if self.activation == "relu" else getattr(nn.functional, self.activation)
        x = self._embedded(x.expand(weights_and_biases[0].shape[0], -1, -1))
        for layer, (weight, bias) in enumerate(layers):
            x = activate(x) if layer else x
            x = torch.baddbmm(bias, drop(x, layer) if drop else x, weight)
        return x


class Dropout:
    """Dropout that slides a window over one long mask for each layer. New masks would cost as much as the layer."""

    _WINDOW_STARTS = 2**16 + 1

    def __init__(self, rates: Sequence[float], widths: Sequence[int], networks: int, batch: int, run: Run) -> None:
        """Draw the long masks. `rates` and `widths` are those of each layer's input."""
        self.share = run.share
        self.shapes = [(networks, batch, width) for width in widths]
        self.masks: dict[int, Tensor] = {}
        for layer, rate in enumerate(rates):
            if rate:
                size = math.prod(self.shapes[layer]) + self._WINDOW_STARTS
                kept = torch.rand(size, generator=run.generator(Stream.DROPOUT, layer), device="cpu") >= rate
                self.masks[layer] = (kept / (1 - rate)).to(run.device)

    def __call__(self, step: int, x: Tensor, layer: int) -> Tensor:
        if layer not in self.masks:
            return x
        start = step * 40_503 % self._WINDOW_STARTS  # a large stride, so that consecutive steps get unrelated windows
        shape = self.shapes[layer]
        mask = self.masks[layer][start : start + math.prod(shape)].view(shape)[:, self.share]
        return (x.unflatten(0, (-1, len(mask))) * mask.to(x.dtype)).flatten(0, 1)  # the same for every fold
