"""Calling the module of a `Network`, and a first call that finds how it takes its rows and what it gives."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ptpattern.data.layout import Array, Layout, in_words, unpacked
from ptpattern.errors import InputError, described
from ptpattern.training.epochs import evaluating, makes_layers_late


def as_inputs(module: nn.Module, layout: Layout, x: Tensor) -> Any:
    """Return flat rows as a module takes them: a tensor, or a dict of them."""
    dtypes = (each.dtype for each in module.parameters() if each.is_floating_point())
    return unpacked(layout, x, next(dtypes, torch.float32))


def call(module: nn.Module, inputs: Any) -> Any:
    """Return what a module gives for some inputs, with an axis for the rows even if there is only one."""
    if isinstance(inputs, Mapping):
        outputs = module(**inputs)
        n_rows = next(iter(inputs.values())).shape[0]
    else:
        outputs = module(inputs)
        n_rows = inputs.shape[0]
    outputs = getattr(outputs, "logits", outputs)  # as the models of transformers give them
    is_squeezed = isinstance(outputs, Tensor) and outputs.ndim == 1 and n_rows == 1
    return outputs[None] if is_squeezed else outputs


def possible_layouts(module: nn.Module, data_layout: Layout, shape: tuple[int, ...], x: Tensor) -> list[Layout]:
    """Return the ways to hand rows to a module, the likeliest first. Whole numbers may be ids for an embedding."""
    if data_layout and data_layout[0].key:  # a dict of tensors
        return [data_layout]
    if not (x == x.round()).all():
        return [(Array("", shape, "float32"),)]
    if data_layout:
        likeliest = data_layout[0].dtype
    elif any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules()):
        likeliest = "int64"
    else:
        likeliest = "float32"
    return [(Array("", shape, dtype),) for dtype in dict.fromkeys([likeliest, "float32", "int64"])]


def first_call(module: nn.Module, layouts: list[Layout], x: Tensor, n_classes: int | None) -> tuple[Layout, Tensor]:
    """Return the first layout in which a module accepts the rows x, and its outputs.

    The outputs must be `n_classes` logits for each row, or vectors of any length if `n_classes` is None.
    """
    errors = []
    for layout in layouts:
        try:
            with evaluating(module):
                outputs = call(module, as_inputs(module, layout, x))
        except (AttributeError, RuntimeError, IndexError, TypeError, ValueError) as error:
            errors.append(error)
        else:
            return layout, _checked(outputs, len(x), n_classes)
    hint = " Ids need features=[]." if "indices" in str(errors[0]) else ""
    if n_classes is None and makes_layers_late(module):
        hint = ". A head is fitted before setup and configure_model, so make the layers in __init__."
    found = f"rows of the shape {in_words(layouts[0])}: {described(errors[0])[:300]}{hint}"
    raise InputError(f"network: the module cannot take {found}") from errors[0]


def _checked(outputs: Any, n_rows: int, n_classes: int | None) -> Tensor:
    if isinstance(outputs, Tensor) and outputs.ndim == 2 and n_classes in (None, outputs.shape[1]):
        return outputs
    found = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
    wanted = "vectors (N, K)" if n_classes is None else f"a logit for each class, (N, {n_classes})"
    raise InputError(f"network: for {n_rows} rows, the module gives {found}. It must give {wanted}.")


def are_probabilities(outputs: Tensor) -> Tensor:
    """Say for each row whether its outputs could be those of a softmax."""
    return (outputs.amin(1) >= 0) & ((outputs.sum(1) - 1).abs() < 0.02)  # loose enough for bfloat16
