"""A fitted classifier as one ONNX graph: features, model and decision."""

import copy
import json
import logging
import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ptpattern.core import accessing, replacing
from ptpattern.errors import InputError, caution, listing, option, quiet
from ptpattern.estimators import Classifier
from ptpattern.features.signals import Signal


class _Whole(nn.Module):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.steps, self.decision = copy.deepcopy(classifier.module_).cpu(), classifier.decision_
        summary = classifier.training_summary if self.decision.unfamiliar else None
        self.familiarity = summary.familiarity if summary else None
        self.outputs = ["probabilities", "prediction", "risk", "rejected"]
        self.outputs += ["set"] * bool(self.decision.coverage) + ["unfamiliar"] * bool(summary)
        for step in self.steps.modules():
            if isinstance(step, Signal) and not step.idle_:
                step.tabulate()

    def forward(self, rows: Tensor) -> tuple[Tensor, ...]:
        model: Any = self.steps[-1]
        posterior = self.decision.posterior(self.steps(rows), model.counts_)
        sets = [self.decision.sets(posterior)] if self.decision.coverage else []
        unfamiliar = [self.familiarity(rows) >= self.decision.distance_] if self.familiarity else []
        return posterior.exp(), *self.decision.choose(posterior), *sets, *unfamiliar


def _graph(module: nn.Module, width: int, outputs: list[str] | None = None) -> Any:
    example = (torch.zeros(3, width, dtype=torch.float64, device="cpu"),)
    logger = logging.getLogger("torch.onnx")
    level, logger.level = logger.level, logging.ERROR
    try:
        with quiet(Warning), torch.no_grad():
            shapes = ({0: torch.export.Dim("rows")},)
            # The optimiser takes tiny constants, such as a vote's floor, for zero.
            options: dict[str, Any] = {"dynamo": True, "optimize": False, "verbose": False, "output_names": outputs}
            return torch.onnx.export(module.eval(), example, input_names=["x"], dynamic_shapes=shapes, **options)
    finally:
        logger.setLevel(level)


def _culprit(steps: nn.Sequential) -> str:
    for step in steps:
        try:
            _graph(nn.Sequential(step), step.inputs_)  # type: ignore[arg-type]
        except torch.onnx.OnnxExporterError:
            return f"the step {type(step).__name__}"
    return "the decision"


def is_exported(path: str | os.PathLike[str]) -> bool:
    """Say whether `export_onnx` wrote a file: its metadata then comes last, and ends with the classes."""
    with accessing(path, "read"):
        return bool(re.search(rb'\x07classes\x12.{1,4}\[".*"\]\Z', Path(path).read_bytes()[-(2**20) :], re.DOTALL))


def export_onnx(classifier: Classifier, path: str | os.PathLike[str]) -> None:
    """Write a graph from `x`, any number of encoded float64 rows, to probabilities, prediction, risk and rejected.

    A decision with a `coverage` adds `set`, and one that marks unfamiliar rows adds `unfamiliar`.
    Its metadata has, as JSON, the `columns` of x, the `symbols` whose positions are their codes, the columns that
    are `dates` in days since 1970, and the `classes` that `prediction` indexes. A gap is NaN.
    """
    if not find_spec("onnxscript"):
        raise InputError("export needs the onnx extra. Install it: pip install '.[onnx]' in the ptpattern folder.")
    if not isinstance(classifier, Classifier):
        raise InputError(f"export takes a classifier, and not a {type(classifier).__name__}. Apply that with predict.")
    classifier.model_  # noqa: B018 - refuses one that is not fitted
    if classifier.decision_.estimates_priors:
        raise InputError(f"priors=estimate needs all rows, so cannot be exported. Give {option('priors', 'counts')}.")
    if media := classifier.schema_.media:
        caution(f"the graph takes the vectors of {listing(media)}, and cannot make them. schema_.encode does.")
    whole, columns = _Whole(classifier), classifier.schema_.columns
    try:
        model = _graph(whole, len(columns), whole.outputs).model_proto
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"{_culprit(whole.steps)} cannot be exported to ONNX. Leave it out.") from error
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of this machine
    described = {
        "columns": columns.names,
        "symbols": {name: symbols for name, symbols in zip(columns.names, columns.symbols, strict=True) if symbols},
        "dates": classifier.schema_.dates,
        "classes": classifier.labels_.names,
    }
    for key, value in described.items():
        model.metadata_props.add(key=key, value=json.dumps(value, ensure_ascii=False))
    with replacing(path) as draft:
        draft.write_bytes(model.SerializeToString())
