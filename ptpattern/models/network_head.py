"""Fitting a classical model to the vectors that the module of a `Network` gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from sklearn.base import clone
from torch import Tensor, nn

from ptpattern.data import Columns, Dataset, Rows
from ptpattern.data.items import Inputs, blockwise
from ptpattern.errors import InputError, quiet
from ptpattern.models.model import Model

_GENERATIVE_SHARPNESS = 0.3  # the inverse temperature at which a generative head is trained
_AT_ONCE = 256  # rows


@dataclass(frozen=True)
class HeadFitter:
    """Fits a head to the vectors that a module gives at present."""

    head: Model  # the user's, which is never fitted itself
    outputs: Callable[[Inputs], Tensor]  # from flat rows to the module's vectors

    def fitted(self, data: Dataset) -> Model:
        return self._fitted(self.head, data)

    def trainable(self, data: Dataset) -> tuple[Model, bool]:
        """Return a head through which the module can be trained, and whether gradients train that head too."""
        head = self._fitted(self.head.stand_in(), data)
        is_trained_jointly = head.make_trainable()
        if head.generative:  # its posteriors are so near 0 or 1 that few rows would have a gradient
            head.sharpness_ = head.counts_.new_tensor(_GENERATIVE_SHARPNESS)
        with torch.enable_grad():
            vectors = self.outputs(next(data.blocks(8)).inputs).detach().requires_grad_()
            if not head.train()(vectors).requires_grad:
                raise InputError(f"network: the head {head.key()} passes no gradient to the module. Choose another.")
        return head, is_trained_jointly

    def is_better_anew(self, trained: Model, data: Dataset, held_out: Rows) -> bool:
        """Say whether a head refitted to `data` is no worse than the trained one, by its Brier score on `held_out`."""
        vectors = self._vectors(held_out)
        truth = nn.functional.one_hot(held_out.y, len(data.classes))

        def brier(head: Model) -> float:
            return float(held_out.weights @ (head(vectors).exp() - truth).double().square().sum(1))

        return brier(self.fitted(data)) <= brier(trained)

    def _fitted(self, head: Model, data: Dataset) -> Model:
        width = self._vectors(next(data.blocks(2))).shape[1]
        vectors = replace(data, run=data.run.aside()).through_rows(self._vectors, Columns.numeric(range(width)))
        with quiet():
            return clone(head).learn(vectors.cached())

    def _vectors(self, rows: Rows) -> Tensor:
        def block_vectors(x: Tensor) -> Tensor:
            return torch.cat([self.outputs(part) for part in x.split(_AT_ONCE)])

        return blockwise(block_vectors, rows.inputs).float()
