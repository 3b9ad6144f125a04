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
        rows = next(iter(inputs.values())).shape[0]
    else:
        outputs = module(inputs)
        rows = inputs.shape[0]
    outputs = getattr(outputs, "logits", outputs)  # as the models of transformers give them
    is_squeezed = isinstance(outputs, Tensor) and outputs.ndim == 1 and rows == 1
    return outputs[None] if is_squeezed else outputs


def possible_layouts(module: nn.Module, of_data: Layout, shape: tuple[int, ...], x: Tensor) -> list[Layout]:
    """Return the ways to hand rows of some shape to a module, the likeliest first. Whole numbers may be ids."""
    if of_data and of_data[0].key:  # a dict of tensors
        return [of_data]
    if not (x == x.round()).all():
        return [(Array("", shape, "float32"),)]
    if of_data:
        likeliest = of_data[0].dtype
    elif any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules()):
        likeliest = "int64"
    else:
        likeliest = "float32"
    return [(Array("", shape, dtype),) for dtype in dict.fromkeys([likeliest, "float32", "int64"])]


def first_call(module: nn.Module, layouts: list[Layout], x: Tensor, classes: int | None) -> tuple[Layout, Tensor]:
    """Return the first layout in which a module takes some rows, and what it then gives.

    That must be a logit for each of the `classes`, or vectors of any length if those are None.
    """
    errors = []
    for layout in layouts:
        try:
            with evaluating(module):
                outputs = call(module, as_inputs(module, layout, x))
        except (AttributeError, RuntimeError, IndexError, TypeError, ValueError) as error:
            errors.append(error)
        else:
            return layout, _checked(outputs, len(x), classes)
    hint = " Ids need features=[]." if "indices" in str(errors[0]) else ""
    if classes is None and makes_layers_late(module):
        hint = ". A head is fitted before setup and configure_model, so make the layers in __init__."
    found = f"rows of the shape {in_words(layouts[0])}: {described(errors[0])[:300]}{hint}"
    raise InputError(f"network: the module cannot take {found}") from errors[0]


def _checked(outputs: Any, rows: int, classes: int | None) -> Tensor:
    if isinstance(outputs, Tensor) and outputs.ndim == 2 and classes in (None, outputs.shape[1]):
        return outputs
    found = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
    wanted = "vectors (N, K)" if classes is None else f"a logit for each class, (N, {classes})"
    raise InputError(f"network: for {rows} rows, the module gives {found}. It must give {wanted}.")


def are_probabilities(outputs: Tensor) -> Tensor:
    """Say for each row whether its outputs could be those of a softmax."""
    return (outputs.amin(1) >= 0) & ((outputs.sum(1) - 1).abs() < 0.02)  # in bfloat16 too
