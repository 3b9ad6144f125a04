"""A fitted classifier as one ONNX graph: features, model and decision."""

import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from ptpattern.errors import InputError, caution, listing, option
from ptpattern.estimators import Classifier
from ptpattern.export.tracing import traced
from ptpattern.options import check_option
from ptpattern.runtime import accessing, replacing
from ptpattern.runtime.files import draft_folder

Inputs = Literal["encoded", "columns"]

_LARGEST_IN_ONE_FILE = 1.9e9  # bytes of tensors; a protobuf holds at most 2 GiB


def require_onnx() -> None:
    if not find_spec("onnxscript"):
        raise InputError("export needs the onnx extra. Install it: pip install '.[onnx]' in the ptpattern folder.")


def is_exported(path: str | os.PathLike[str]) -> bool:
    """Say whether `export_onnx` wrote a file."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        with accessing(path, "read"):
            model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        return False
    return {entry.key for entry in model.metadata_props} >= {"columns", "symbols", "dates", "classes"}


def _refuse_what_no_graph_can_do(classifier: Classifier, inputs: Inputs) -> None:
    if not isinstance(classifier, Classifier):
        raise InputError(f"export takes a classifier, and not a {type(classifier).__name__}. Apply that with predict.")
    schema = classifier.schema_
    instead = f"Leave out {option('inputs')} for a graph that takes"
    if classifier.decision_.estimates_priors:
        raise InputError(f"priors=estimate needs all rows, so cannot be exported. Give {option('priors', 'counts')}.")
    if schema.media and inputs == "columns":
        name, encoder = next(iter(schema.encoders.items()))
        raise InputError(
            f"the encoder {encoder.key()} of the column {name!r} cannot be exported. {instead} its vectors."
        )
    if schema.shape and inputs == "columns":
        raise InputError(f"rows of the shape {schema.shape} have no columns. {instead} them flat.")
    if schema.media:
        caution(f"the graph takes the vectors of {listing(schema.media)}, and cannot make them. schema_.encode does.")


def _name_inner_values(graph: Any) -> None:
    """Rename a graph's inner values to numbers, since a column may have any name that torch gave to one of them.

    The new names begin with more underscores than that of any input or output, and so cannot clash.
    """
    inputs_and_outputs = {*graph.inputs, *graph.outputs}
    prefix = "_" * (1 + max(len(each.name) - len(each.name.lstrip("_")) for each in inputs_and_outputs))
    nodes = list(graph.all_nodes())
    values = [*graph.initializers.values(), *(value for node in nodes for value in node.outputs)]
    values += [value for inner in graph.subgraphs() for value in inner.inputs]
    for number, value in enumerate(values):
        if value not in inputs_and_outputs:
            value.name = f"{prefix}{number}"


def _write(model: Any, path: Path) -> None:
    """Write a graph to a file.

    Tensors that a protobuf cannot hold go in a second file, whose name is the first one's with .data added.
    """
    import onnx_ir

    size = sum(value.const_value.nbytes for value in model.graph.initializers.values())
    with replacing(path) as draft:
        if size <= _LARGEST_IN_ONE_FILE:
            draft.write_bytes(onnx_ir.to_proto(model).SerializeToString())
            return
        data_name = f"{path.name}.data"
        with draft_folder(draft.parent) as folder, replacing(path.with_name(data_name)) as data_draft:
            onnx_ir.save(model, Path(folder, "graph"), "protobuf", external_data=data_name)
            draft.write_bytes(Path(folder, "graph").read_bytes())
            Path(folder, data_name).replace(data_draft)


def export_onnx(classifier: Classifier, path: str | os.PathLike[str], inputs: Inputs = "encoded") -> None:
    """Write a graph from any number of rows to probabilities, prediction, risk and rejected.

    A decision with a `coverage` adds `set`, and one that marks unfamiliar rows adds `unfamiliar`. The metadata has, as
    JSON, the `columns`, their `symbols`, those that are `dates`, and the `classes` that `prediction` indexes.

    Args:
        inputs: `encoded` is one float64 matrix `x`, with a category as its position, a date as days since 1970, and NaN
            for a missing value. `columns` is a vector for each column by its name, and adds the output `label`.

    With `inputs="columns"`, a number that training's option `missing` lists counts as missing, and infinity is an
    error. A category may differ in its spaces, accents' encoding, usual letter cases, a final dot, or the zeros round a
    numeral; rarer spellings count as unseen. An output that has a column's name gains " (output)".

    Tensors of over 1.9 GB go in NAME.onnx.data, which must stay beside the graph. `soft_knn` and `kernel` take up to
    0.5 MB and 50 kB of memory for each row of a batch.
    Estimated priors, clusterers, and code that torch cannot trace are refused.
    """
    require_onnx()
    check_option(option("inputs"), inputs, Inputs)
    _refuse_what_no_graph_can_do(classifier, inputs)
    model = traced(classifier)
    columns = classifier.schema_.columns
    if inputs == "columns":
        from ptpattern.export.columns import take_columns

        take_columns(model, classifier)
    _name_inner_values(model.graph)
    metadata = {
        "columns": columns.names,
        "symbols": {
            name: categories for name, categories in zip(columns.names, columns.symbols, strict=True) if categories
        },
        "dates": classifier.schema_.dates,
        "classes": classifier.labels_.names,
    }
    model.metadata_props.update({key: json.dumps(value, ensure_ascii=False) for key, value in metadata.items()})
    _write(model, Path(path))
