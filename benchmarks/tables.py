"""The rows that the benchmark works on."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

REAL = ("letter", "optdigits", "shuttle", "spambase", "satimage", "phoneme", "magic", "pendigits", "zip")
SIGNALS = ("letter", "optdigits", "satimage", "dna")  # whose columns are of one kind, and whose errors are few


class Split(NamedTuple):
    x: Any
    y: np.ndarray
    x_test: Any
    y_test: np.ndarray


def blobs(rows: int, width: int, classes: int, apart: float = 3) -> tuple[np.ndarray, np.ndarray]:
    """Return float32 rows of unit Gaussians, whose means are typically `apart` from the origin, and their classes."""
    random = np.random.default_rng(0)
    means = random.normal(scale=apart / width**0.5, size=(classes, width))
    x = random.standard_normal((rows, width), dtype=np.float32)
    y = random.integers(classes, size=rows)
    for start in range(0, rows, 4096):  # in place, so that making the rows sets no memory peak
        x[start : start + 4096] += means[y[start : start + 4096]]
    return x, y


def public(folder: Path, names: Sequence[str]) -> Iterator[tuple[str, Split]]:
    """Yield the tables that are there, as frames. One without a test file has every fourth row held out."""
    for name in names:
        if (folder / f"{name}_train.csv").exists():
            train, test = (pd.read_csv(folder / f"{name}_{part}.csv") for part in ("train", "test"))
        elif (folder / f"{name}.csv").exists():
            whole = pd.read_csv(folder / f"{name}.csv")
            train = whole[whole.index % 4 != 3]
            test = whole[whole.index % 4 == 3]
        else:
            continue
        (x, y), (x_test, y_test) = ((part.drop(columns="class"), part["class"].to_numpy()) for part in (train, test))
        yield name, Split(x, y, x_test, y_test)


def public_arrays(folder: Path, names: Sequence[str] = REAL) -> Iterator[tuple[str, Split]]:
    """Yield tables of numbers as standardised float32 arrays and class indexes."""
    for name, split in public(folder, names):
        mean = split.x.mean()
        spread = split.x.std().replace(0, 1)
        x, x_test = (np.ascontiguousarray((part - mean) / spread, np.float32) for part in (split.x, split.x_test))
        classes, y = np.unique(split.y, return_inverse=True)
        yield name, Split(x, y, x_test, np.searchsorted(classes, split.y_test))
