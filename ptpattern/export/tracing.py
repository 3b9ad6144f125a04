"""A fitted classifier's steps, model and decision, traced as one graph from encoded rows."""

import copy
import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ptpattern.errors import InputError, quiet
from ptpattern.estimators import Classifier
from ptpattern.export.search import GraphSearch, search_functions
from ptpattern.export.shortcuts import Shortcuts
from ptpattern.features.signals import Signal
from ptpattern.models import KNN, Model

_OPSET = 20


class _ExportedClassifier(nn.Module):
    """A classifier's steps, model and decision as one module, with a copy of the steps made ready for tracing."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        shared_rows = {id(part.rows_): part.rows_ for part in classifier.module_.modules() if isinstance(part, KNN)}
        self.steps = copy.deepcopy(classifier.module_, shared_rows).cpu()  # the memo avoids copying a KNN's rows
        self.decision = classifier.decision_
        summary = classifier.training_summary if self.decision.unfamiliar else None
        self.familiarity = summary.familiarity if summary else None
        self.outputs = ["probabilities", "prediction", "risk", "rejected"]
        if self.decision.coverage:
            self.outputs.append("set")
        if summary:
            self.outputs.append("unfamiliar")
        for part in list(self.steps.modules()):
            if isinstance(part, Signal) and not part.idle_:
                part.tabulate()
            if isinstance(part, KNN):
                part.search = GraphSearch(part)
                part.__dict__["traced_search"] = part.search

    def forward(self, rows: Tensor) -> tuple[Tensor, ...]:
        model: Any = self.steps[-1]
        with Shortcuts():
            log_proba = self.steps(rows)
        log_posterior = self.decision.log_posterior(log_proba, model.counts_)
        sets = [self.decision.sets(log_posterior)] if self.decision.coverage else []
        unfamiliar = [self.familiarity(rows) >= self.decision.distance_] if self.familiarity else []
        return log_posterior.exp(), *self.decision.choose(log_posterior), *sets, *unfamiliar


def _graph(module: nn.Module, width: int, outputs: list[str] | None = None) -> Any:
    """Trace a module that takes any number of rows of `width` numbers, and return torch's ONNX program."""
    example = (torch.zeros(3, width, dtype=torch.float64, device="cpu"),)
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.level = logging.ERROR
    try:
        with quiet(Warning), torch.no_grad():
            shapes = ({0: torch.export.Dim("rows")},)
            # The optimiser is off, since it mistakes tiny constants, such as the floor of a vote's share, for zero.
            options: dict[str, Any] = {"dynamo": True, "optimize": False, "verbose": False, "opset_version": _OPSET}
            names: dict[str, Any] = {"input_names": ["x"], "output_names": outputs}
            return torch.onnx.export(module.eval(), example, dynamic_shapes=shapes, **names, **options)
    finally:
        logger.setLevel(level)


def _culprit(steps: nn.Sequential) -> str:
    """Name the first part that cannot be exported, by tracing each alone."""
    for step in steps:
        try:
            _graph(nn.Sequential(step), step.inputs_)  # type: ignore[arg-type]
        except torch.onnx.OnnxExporterError:
            return f"the {'model' if isinstance(step, Model) else 'step'} {type(step).__name__}"
    return "the decision"


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector.

    A trace makes very many long-lived objects, which Python would search for garbage again and again.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collector_paused()
def traced(classifier: Classifier) -> Any:
    """Return the graph as an `onnx_ir.Model`, whose tensors are still torch's."""
    from onnx_ir.passes.common import InlinePass, RemoveUnusedNodesPass, RemoveUnusedOpsetsPass

    from ptpattern.export.trees import insert_tree_placeholders, replace_tree_placeholders, tree_functions

    module = _ExportedClassifier(classifier)
    insert_tree_placeholders(module.steps)
    try:
        model = _graph(module, len(classifier.schema_.columns), module.outputs).model
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"{_culprit(module.steps)} cannot be exported to ONNX. Leave it out.") from error
    replace_tree_placeholders(model.graph, module.steps)
    functions = [*search_functions(), *tree_functions()]
    model.functions.update((function.identifier(), function) for function in functions)
    InlinePass()(model)
    model.functions.clear()
    RemoveUnusedNodesPass()(model)
    RemoveUnusedOpsetsPass()(model)
    for node in model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    return model
