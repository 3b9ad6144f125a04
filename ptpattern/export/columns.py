"""The nodes that let a graph take raw columns, as `Schema.encode` does, and return the name of the class."""

import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import onnx_ir as ir
import pyarrow as pa

from ptpattern.data.columns import DECIMAL
from ptpattern.errors import InputError, caution, quiet
from ptpattern.estimators import Classifier
from ptpattern.schema.cells import Column, categories_of
from ptpattern.schema.dates import days_of, to_dates
from ptpattern.schema.field import Field
from ptpattern.schema.numerals import to_numbers
from ptpattern.schema.read_options import ReadOptions
from ptpattern.schema.spellings import Spellings

_SECONDS_A_DAY = 86_400.0
_PAD_WORD = "\N{SYMBOL FOR END OF TEXT}"  # a word that pads every text to the same number of words
_STRING = ir.TensorType(ir.DataType.STRING)
_DOUBLE = ir.TensorType(ir.DataType.DOUBLE)


class _Builder:
    """Collects ONNX nodes. Calling it adds one and returns its output; an input that is no `ir.Value` is a constant."""

    def __init__(self) -> None:
        self.nodes: list[ir.Node] = []

    def __call__(self, operator: str, *inputs: Any, **options: Any) -> Any:
        values = [each if isinstance(each, ir.Value) else self._constant(each) for each in inputs]
        node_options = {key: options.pop(key) for key in ("domain", "num_outputs", "name") if key in options}
        self.nodes.append(ir.node(operator, values, options, **node_options))
        return self.nodes[-1].outputs[0]

    def _constant(self, value: Any) -> ir.Value:
        array = np.asarray(value)
        if array.dtype.kind != "U":
            return self("Constant", value=ir.tensor(array))
        return self("Constant", **{"value_strings" if array.ndim else "value_string": value})


def _other_spellings(category: str) -> Iterator[str]:
    """Yield the ways in which other programs commonly write the same cell."""
    yield from (category, unicodedata.normalize("NFD", category), f"{category}.0", category.removesuffix(".0"))
    word = category.removesuffix(".")
    yield from (
        cased + dot
        for cased in (word, word.lower(), word.upper(), word.title(), word.capitalize())
        for dot in ("", ".")
    )
    if category in ("true", "false", "1", "0"):
        word, digit = ("true", "1") if category in ("true", "1") else ("false", "0")
        yield from (word, word.title(), word.upper(), digit, f"{digit}.0")
    if DECIMAL.fullmatch(category) and "e" not in category.lower():
        numeral = f"{Decimal(category.replace(',', '.')).normalize():f}"
        whole, _, fraction = numeral.partition(".")
        yield from (numeral.zfill(width) for width in range(1, 6))
        yield from (f"{whole}.{fraction.ljust(places, '0')}" for places in range(1, 4))


def _codes(node: _Builder, cells: ir.Value, field: Field) -> ir.Value:
    """Return the code of each cell's category, or NaN if it has none.

    A text is split into words and joined again, so that spaces round and between the words do not count.
    """
    texts = list(dict.fromkeys(text for category in field.symbols for text in _other_spellings(category)))
    spellings = Spellings(field.symbols, field.matching)
    as_read = categories_of(pa.array(texts))
    codes = {text: spellings.find(read) for text, read in zip(texts, as_read, strict=True) if isinstance(read, str)}
    codes = {text: code for text, code in codes.items() if code >= 0}
    most_words = max(len(category.split()) for category in field.symbols)
    n_slots = most_words + 1  # one spare, so that a text with more words matches no category
    padded = node("StringConcat", cells, f" {_PAD_WORD}" * (n_slots + 1))
    words = node("StringSplit", padded, maxsplit=n_slots, num_outputs=2)
    words = node("Reshape", words, [-1, n_slots + 1])  # this changes the shape only if there are no rows
    joined = node("Gather", words, 0, axis=1)
    for slot in range(1, n_slots):
        joined = node("StringConcat", node("StringConcat", joined, " "), node("Gather", words, slot, axis=1))
    keys = [" ".join([*text.split(), *[_PAD_WORD] * n_slots][:n_slots]) for text in codes]
    table = {"keys_strings": keys, "values_int64s": list(codes.values()), "default_int64": -1}
    code = node("Cast", node("LabelEncoder", joined, domain="ai.onnx.ml", **table), to=ir.DataType.DOUBLE)
    return node("Where", node("Less", code, 0.0), np.nan, code)


def _missing_values(field: Field, options: ReadOptions) -> Iterator[float]:
    """Yield the numbers, or the days, that training's spellings of a missing value stand for in a column."""
    without_missing = replace(options, missing=())
    for spelling in options.missing:
        cell = Column(field.name, pa.array([spelling]), settled=True)
        with suppress(InputError), quiet():
            if field.role == "date":
                dates, _ = to_dates(cell, without_missing, field)
                yield float(days_of(dates)[0])
            else:
                has_decimal_comma = "," in spelling and without_missing.thousands != ","
                cell_options = replace(without_missing, decimal=",") if has_decimal_comma else without_missing
                numbers, _ = to_numbers(cell, cell_options, field)
                yield float(numbers[0])


def _encoded(node: _Builder, cells: ir.Value, field: Field, options: ReadOptions) -> ir.Value:
    """Return one input column as float64: a category's code, a date's days or a number, and NaN if missing."""
    if field.role == "symbol":
        return _codes(node, cells, field)
    if field.role == "date":
        cells = node("Div", cells, _SECONDS_A_DAY)
    for code in _missing_values(field, options):
        cells = node("Where", node("Equal", cells, code), np.nan, cells)
    return cells


def _refusing_infinity(node: _Builder, x: ir.Value) -> ir.Value:
    """Return x, through nodes that fail on infinity.

    A graph cannot raise, but an index out of range stops it, with the name of its node.
    """
    count = node("ReduceSum", node("Cast", node("IsInf", x), to=ir.DataType.INT64), keepdims=0)
    return node("Add", x, node("Gather", [0.0], count, name="infinity cannot be used: make it a number or NaN"))


def take_columns(model: ir.Model, classifier: Classifier) -> None:
    """Give a graph an input for each column in place of `x`, and the output `label`."""
    graph = model.graph
    node = _Builder()
    (x,) = model.graph.inputs
    fields = [field for field in classifier.schema_.fields if field.used]
    options = ReadOptions(**classifier.source_)
    per_row = ir.Shape(["rows"])
    inputs = [ir.Value(name=field.name, shape=per_row, type=_STRING if field.symbols else _DOUBLE) for field in fields]
    columns = (node("Unsqueeze", _encoded(node, *each, options), [1]) for each in zip(inputs, fields, strict=True))
    encoded = _refusing_infinity(node, node("Concat", *columns, axis=1))
    x.replace_all_uses_with(encoded)
    graph.inputs[:] = inputs
    graph.insert_before(graph[0], node.nodes)

    node = _Builder()
    prediction = next(output for output in graph.outputs if output.name == "prediction")
    label = node("Gather", list(classifier.labels_.names), prediction)
    label.name = "label"
    label.type = _STRING
    label.shape = per_row
    graph.extend(node.nodes)
    graph.outputs.append(label)
    graph.opset_imports["ai.onnx.ml"] = 3
    for output in graph.outputs:
        if output.name in classifier.schema_.plain.names:
            caution(
                f"a column is named {output.name!r}, so the graph's output of that name is '{output.name} (output)'."
            )
            output.name = f"{output.name} (output)"
