"""The trees of a graph. A trace has only a mark for each model's, and trees.onnxtxt then spells them out.

The folds of an ensemble's member share one walk, since a level takes hardly longer for five forests than for one.
"""

from collections import defaultdict
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np
import onnx.parser
import onnx_ir as ir
import torch
from torch import Tensor, nn

from ptpattern.ensemble.model import Ensemble
from ptpattern.models import Boosting, Forest

Tables = dict[str, np.ndarray]  # the inputs of a function of trees.onnxtxt, in their order

_MARK = "LeafSums"
_MOST_NUMBERS = 2**17  # that a block of rows takes from the trees at once


class _Mark:
    """Takes the place of a model's `traced_sums`, as one node that holds the model's name."""

    def __init__(self, name: str, outputs: int) -> None:
        self.name = name
        self.outputs = outputs

    def __call__(self, x: Tensor, *trees: Any) -> Tensor:
        shape = x.shape[0], self.outputs
        attributes: dict[str, Any] = {"model": self.name}
        return torch.onnx.ops.symbolic(
            f"ptpattern::{_MARK}", [x.double()], attributes, dtype=torch.float64, shape=shape, version=1
        )


def mark_trees(module: nn.Module) -> None:
    """Make each forest and boosting in a module leave a mark in a trace, in the place of its trees."""
    for name, part in module.named_modules():
        if isinstance(part, Forest | Boosting) and len(part.leaves_):
            part.__dict__["traced_sums"] = _Mark(name, part.leaves_.shape[-1])


def _narrowest(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def _starts(sizes: Sequence[int]) -> list[int]:
    """Return where each part starts, if parts of these sizes lie end to end."""
    return np.cumsum([0, *sizes[:-1]]).tolist()


def _in_blocks(trees: Sequence[int], numbers_of_a_tree: int) -> Tables:
    """Return the most rows of a block, and which of all trees are each model's."""
    most = max(1, _MOST_NUMBERS // (sum(trees) * numbers_of_a_tree))
    return {"most": np.array([most], np.int64), "belongs": np.eye(len(trees), dtype=bool).repeat(trees, 1)}


def _end_to_end(forests: Sequence[Forest], first_columns: Sequence[int]) -> list[np.ndarray]:
    """Return the `roots_`, `right_` and `column_` of one forest that has the trees of all."""
    first_nodes = _starts([len(forest.column_) for forest in forests])
    first_leaves = _starts([len(forest.leaves_) for forest in forests])
    parts = []
    for forest, node, leaf, first in zip(forests, first_nodes, first_leaves, first_columns, strict=True):
        column = torch.where(forest.column_ < 0, forest.column_ - leaf, forest.column_ + first)
        parts.append((forest.roots_ + node, forest.right_ + node, column))
    return [torch.cat(tensors).numpy() for tensors in zip(*parts, strict=True)]


def _of_forests(forests: Sequence[Forest], first_columns: Sequence[int]) -> Tables:
    roots, right, column = _end_to_end(forests, first_columns)
    depth = max(forest.depth_ for forest in forests)
    levels = [roots]
    for _ in range(depth):
        parents = levels[-1][column[levels[-1]] >= 0]
        levels.append(np.stack([parents + 1, right[parents]], 1).ravel())
    order = np.concatenate(levels)
    is_inner = column[order] >= 0
    threshold = torch.cat([forest.threshold_ for forest in forests]).numpy()
    leaves = torch.cat([forest.leaves_ for forest in forests]).numpy()
    return _in_blocks([len(forest.roots_) for forest in forests], leaves.shape[1]) | {
        "depth": np.array(depth, np.int64),
        "is_inner": is_inner,
        "columns": _narrowest(column[order[is_inner]]),
        "thresholds": threshold[order[is_inner]],
        "leaf_rows": _narrowest(~column[order[~is_inner]]),
        "is_voted": leaves != 0,
        "votes": leaves[leaves != 0],
    }


def _of_symmetric_trees(models: Sequence[Boosting], first_columns: Sequence[int]) -> Tables:
    columns = torch.cat([model.column_ + first for model, first in zip(models, first_columns, strict=True)])
    thresholds = torch.cat([model.threshold_ for model in models])
    leaves = torch.cat([model.leaves_ for model in models])
    trees, depth = columns.shape
    return _in_blocks([len(model.leaves_) for model in models], depth + leaves.shape[2]) | {
        "columns": columns.T.int().numpy(),
        "thresholds": thresholds.T[:, :, None].numpy(),
        "bits": 2 ** np.arange(depth, dtype=np.float32)[None],
        "first_leaves": 2**depth * np.arange(trees, dtype=np.int32)[:, None],
        "leaves": leaves.flatten(0, 1).numpy(),
    }


def _spell_out(graph: ir.Graph, marks: list[Any], models: list[Any]) -> None:
    """Put one walk through the trees of some models in the place of their marks."""
    rows = [mark.inputs[0] for mark in marks]
    first_columns = _starts([each.shape[1] for each in rows])
    if isinstance(models[0], Forest):
        function = "Forests"
        tables = _of_forests(models, first_columns)
    else:
        function = "SymmetricTrees"
        tables = _of_symmetric_trees(models, first_columns)
    stored = []
    for name, table in tables.items():
        stored.append(ir.Value(name=f"{marks[0].name}.{name}", const_value=ir.tensor(table)))
        graph.register_initializer(stored[-1])
    side_by_side = ir.node("Concat", rows, {"axis": 1})
    walk = ir.node(function, [*side_by_side.outputs, *stored], domain="ptpattern")
    graph.extend([side_by_side, walk])
    for number, mark in enumerate(marks):
        position = ir.node("Constant", [], {"value_int": number})
        own = ir.node("Gather", [*walk.outputs, *position.outputs])
        graph.extend([position, own])
        mark.outputs[0].replace_all_uses_with(own.outputs[0])
    graph.remove(marks, safe=True)


def spell_out_trees(graph: ir.Graph, module: nn.Module) -> None:
    """Replace the marks in a module's trace by calls of `tree_functions`."""
    ensembles = [part for part in module.modules() if isinstance(part, Ensemble)]
    owners = {fit[-1]: ensemble for ensemble in ensembles for fit in ensemble.models_}  # type: ignore[index]
    alike: dict[Any, dict[ir.Node, Any]] = defaultdict(dict)
    for node in graph:
        if node.op_type == _MARK:
            model: Any = module.get_submodule(node.attributes["model"].as_string())
            alike[owners.get(model, node), repr(model), len(model.seen_)][node] = model
    for marked in alike.values():
        _spell_out(graph, list(marked), list(marked.values()))
    graph.sort()


def tree_functions() -> list[ir.Function]:
    text = resources.files(__package__).joinpath("trees.onnxtxt").read_text(encoding="utf-8")
    return list(map(ir.serde.deserialize_function, onnx.parser.parse_model(text).functions))
