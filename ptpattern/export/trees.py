"""Forests and boosting in a graph. Each is traced as one placeholder node, which a function of trees.onnxtxt replaces.

The models that an ensemble's member has for its folds share one walk down the trees, since a level takes hardly longer
for five forests than for one.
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

_PLACEHOLDER_OP = "LeafSums"
_MOST_NUMBERS = 2**17  # the most numbers that a block of rows gathers from the trees at once


class _Placeholder:
    """Takes the place of a model's `traced_sums`, as one node that holds the model's name."""

    def __init__(self, name: str, outputs: int) -> None:
        self.name = name
        self.outputs = outputs

    def __call__(self, x: Tensor, *trees: Any) -> Tensor:
        shape = x.shape[0], self.outputs
        attributes: dict[str, Any] = {"model": self.name}
        return torch.onnx.ops.symbolic(
            f"ptpattern::{_PLACEHOLDER_OP}", [x.double()], attributes, dtype=torch.float64, shape=shape, version=1
        )


def insert_tree_placeholders(module: nn.Module) -> None:
    """Make each forest and boosting model in a module trace as a placeholder node, in place of its trees."""
    for name, part in module.named_modules():
        if isinstance(part, Forest | Boosting) and len(part.leaves_):
            part.__dict__["traced_sums"] = _Placeholder(name, part.leaves_.shape[-1])


def _in_smallest_dtype(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def _starts(sizes: Sequence[int]) -> list[int]:
    """Return where each part starts, if parts of these sizes lie end to end."""
    return np.cumsum([0, *sizes[:-1]]).tolist()


def _shared_tables(tree_counts: Sequence[int], numbers_per_tree: int) -> Tables:
    """Return the first two tables of both functions: the most rows of a block, and which trees are each model's."""
    most = max(1, _MOST_NUMBERS // (sum(tree_counts) * numbers_per_tree))
    return {"most": np.array([most], np.int64), "belongs": np.eye(len(tree_counts), dtype=bool).repeat(tree_counts, 1)}


def _end_to_end(forests: Sequence[Forest], first_columns: Sequence[int]) -> list[np.ndarray]:
    """Return the `roots_`, `right_` and `column_` of one forest that has the trees of all."""
    first_nodes = _starts([len(forest.column_) for forest in forests])
    first_leaves = _starts([len(forest.leaves_) for forest in forests])
    parts = []
    for forest, first_node, first_leaf, first_column in zip(
        forests, first_nodes, first_leaves, first_columns, strict=True
    ):
        # A negative entry marks a leaf, and its bitwise complement is that leaf's row in `leaves_`.
        column = torch.where(forest.column_ < 0, forest.column_ - first_leaf, forest.column_ + first_column)
        parts.append((forest.roots_ + first_node, forest.right_ + first_node, column))
    return [torch.cat(tensors).numpy() for tensors in zip(*parts, strict=True)]


def _forest_tables(forests: Sequence[Forest], first_columns: Sequence[int]) -> Tables:
    """Return the inputs of the ONNX function `Forests`, with the nodes renumbered level by level.

    The models' input rows lie side by side, and `first_columns` says where each model's columns start.
    """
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
    return _shared_tables([len(forest.roots_) for forest in forests], leaves.shape[1]) | {
        "depth": np.array(depth, np.int64),
        "is_inner": is_inner,
        "columns": _in_smallest_dtype(column[order[is_inner]]),
        "thresholds": threshold[order[is_inner]],
        "leaf_rows": _in_smallest_dtype(~column[order[~is_inner]]),
        "is_voted": leaves != 0,
        "votes": leaves[leaves != 0],
    }


def _symmetric_tree_tables(models: Sequence[Boosting], first_columns: Sequence[int]) -> Tables:
    """Return the inputs of the ONNX function `SymmetricTrees`."""
    columns = torch.cat([model.column_ + first for model, first in zip(models, first_columns, strict=True)])
    thresholds = torch.cat([model.threshold_ for model in models])
    leaves = torch.cat([model.leaves_ for model in models])
    n_trees, depth = columns.shape
    return _shared_tables([len(model.leaves_) for model in models], depth + leaves.shape[2]) | {
        "columns": columns.T.int().numpy(),
        "thresholds": thresholds.T[:, :, None].numpy(),
        "bits": 2 ** np.arange(depth, dtype=np.float32)[None],
        "first_leaves": 2**depth * np.arange(n_trees, dtype=np.int32)[:, None],
        "leaves": leaves.flatten(0, 1).numpy(),
    }


def _replace_placeholders(graph: ir.Graph, placeholders: list[Any], models: list[Any]) -> None:
    """Replace the placeholders of some models by one walk down all their trees."""
    rows = [placeholder.inputs[0] for placeholder in placeholders]
    first_columns = _starts([each.shape[1] for each in rows])
    if isinstance(models[0], Forest):
        function = "Forests"
        tables = _forest_tables(models, first_columns)
    else:
        function = "SymmetricTrees"
        tables = _symmetric_tree_tables(models, first_columns)
    stored = []
    for name, table in tables.items():
        stored.append(ir.Value(name=f"{placeholders[0].name}.{name}", const_value=ir.tensor(table)))
        graph.register_initializer(stored[-1])
    side_by_side = ir.node("Concat", rows, {"axis": 1})
    walk = ir.node(function, [*side_by_side.outputs, *stored], domain="ptpattern")
    graph.extend([side_by_side, walk])
    for number, placeholder in enumerate(placeholders):
        position = ir.node("Constant", [], {"value_int": number})
        model_sums = ir.node("Gather", [*walk.outputs, *position.outputs])
        graph.extend([position, model_sums])
        placeholder.outputs[0].replace_all_uses_with(model_sums.outputs[0])
    graph.remove(placeholders, safe=True)


def replace_tree_placeholders(graph: ir.Graph, module: nn.Module) -> None:
    """Replace the placeholders in a module's trace by calls of `tree_functions`."""
    ensembles = [part for part in module.modules() if isinstance(part, Ensemble)]
    owners = {fit[-1]: ensemble for ensemble in ensembles for fit in ensemble.models_}  # type: ignore[index]
    groups: dict[Any, dict[ir.Node, Any]] = defaultdict(dict)
    for node in graph:
        if node.op_type == _PLACEHOLDER_OP:
            model: Any = module.get_submodule(node.attributes["model"].as_string())
            # Models share a walk if they are in one ensemble, and have the same options and number of classes.
            key = owners.get(model, node), repr(model), len(model.seen_)
            groups[key][node] = model
    for group in groups.values():
        _replace_placeholders(graph, list(group), list(group.values()))
    graph.sort()


def tree_functions() -> list[ir.Function]:
    """Return the ONNX functions of trees.onnxtxt."""
    text = resources.files(__package__).joinpath("trees.onnxtxt").read_text(encoding="utf-8")
    return list(map(ir.serde.deserialize_function, onnx.parser.parse_model(text).functions))
