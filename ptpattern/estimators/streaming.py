"""Training from a file that does not fit in memory.

One pass learns the columns and the classes. A second deals the encoded rows out into parts on disk, like cards, so
that each part is a stratified sample even of a file that is sorted by class. Fits then read a part at a time.
"""

import itertools
import math
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from ptpattern.data import Rows, checked_weights, warn_of_weightless_classes
from ptpattern.errors import InputError, quiet
from ptpattern.estimators.base import TableEstimator
from ptpattern.io import Table, infer_schema
from ptpattern.pipeline.encoded_table import EncodedTable
from ptpattern.runtime import CPU
from ptpattern.schema import Labels, ReadOptions
from ptpattern.schema.labels import ROWS_OF_A_CODE

_PART = 2**20  # about this many values go in each part on disk


@dataclass
class _Spool(Sequence[Rows]):
    """The parts of a stream, kept on disk. Each row is its class, weight, group and features, in float64."""

    folder: tempfile.TemporaryDirectory[str]  # deleted when the last spool that refers to it is
    files: list[Path]
    width: int
    has_weights: bool
    has_groups: bool

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return replace(self, files=self.files[index])
        cells = torch.from_numpy(np.fromfile(self.files[index]).reshape(-1, 3 + self.width))
        y, weight, group = cells[:, :3].T
        return Rows(
            cells[:, 3:], y.long(), weight if self.has_weights else None, group.long() if self.has_groups else None
        )


def _labels(counts: Counter[str], are_codes: bool) -> Labels:
    """Return the classes. Each label is repeated, so that `Labels` can tell classes from measurements."""
    repeats = np.minimum(list(counts.values()), 100 * ROWS_OF_A_CODE)
    y = pd.Series(np.repeat(np.array(list(counts), dtype=object), repeats), dtype="category" if are_codes else object)
    return Labels.of(y)


def streamed_table(
    blocks: Callable[[], Iterator[Table]], estimator: TableEstimator, options: ReadOptions
) -> tuple[Table, EncodedTable]:
    """Write a stream's encoded rows to disk, and return its first block and the table of all rows.

    Each call of `blocks` reads the stream again from its start.
    """
    counts: Counter[str] = Counter()
    label_dtypes: set[str] = set()
    reading = blocks()
    first = next(reading)

    def counted() -> Iterator[Table]:
        for table in itertools.chain([first], reading):
            counts.update(table.y.value_counts().to_dict() if table.y is not None else {})
            label_dtypes.add(str(getattr(table.y, "dtype", "")))
            yield table

    schema = infer_schema(counted(), options)
    seed = estimator.seed
    with quiet(UserWarning):  # the first pass has given these warnings
        schema = estimator.completed(schema, first.X if schema.media else None, counts.total())
    labels = _labels(counts, are_codes="category" in label_dtypes)
    width = len(schema.columns)
    folder = tempfile.TemporaryDirectory(prefix="ptpattern-")
    n_parts = max(5, math.ceil(counts.total() * (3 + width) / _PART))
    files = [Path(folder.name, str(n)) for n in range(n_parts)]
    dealt = np.zeros(len(labels), dtype=np.int64)  # the rows of each class so far
    generator = np.random.default_rng(seed)
    class_weights = np.zeros(len(labels))
    for table in blocks():
        y = labels.encode(table.y).numpy()
        weight = np.ones(len(table)) if table.weight is None else table.weight
        if table.weight is not None and weight.any():
            checked_weights(weight, len(table), CPU)
        class_weights += np.bincount(y, weight, len(labels))
        if table.groups is None:
            group = np.zeros(len(y))
            order = generator.permutation(len(y))
            place_in_class = pd.Series(y[order], order).groupby(y[order]).cumcount().sort_index().to_numpy()
            part = dealt[y] + y + place_in_class  # adding y starts each class at another part
            dealt += np.bincount(y, minlength=len(labels))
        else:
            # A group's rows share a hash, and so a part. The shift leaves 52 bits, which float64 holds exactly.
            group = part = (pd.util.hash_array(table.groups.astype(str).astype(object)) >> 12).astype(np.int64)
        cells = np.column_stack([y, weight, group, schema.encode(table.X, warn=False).numpy()])[weight > 0]
        for number, positions in pd.Series(part[weight > 0]).groupby(part[weight > 0] % len(files)).indices.items():
            try:
                with files[number].open("ab") as file:
                    file.write(cells[positions].tobytes())
            except OSError as error:
                raise InputError(f"cannot spool the rows to {folder.name}: {error.strerror}. Set TMPDIR.") from None
    checked_weights(class_weights.clip(max=1), len(labels), CPU)  # raises if all weights are 0
    warn_of_weightless_classes(class_weights.tolist(), labels.names)
    written = [file for file in files if file.exists()]
    spool = _Spool(folder, written, width, has_weights=table.weight is not None, has_groups=table.groups is not None)
    return first, EncodedTable(schema, labels, spool)
