"""The default `compare` on generated tables of awkward shapes, each in a new process with one thread."""

import multiprocessing
import resource
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import torch

import ptpattern as pp
from benchmarks.race import Row, Setting, shape, spelt

_TESTED = 300  # rows
_NUMBERS = [(80, 2000, 2), (500, 20_000, 2), (3000, 20, 100)]  # rows, columns and classes
_TEXTS = 2000


def numbers(rows: int, columns: int, classes: int) -> tuple[Any, np.ndarray]:
    """Return unit Gaussians, whose classes differ in the first twenty columns."""
    random = np.random.default_rng(0)
    y = np.arange(rows) % classes
    x = random.normal(size=(rows, columns))
    x[:, :20] += random.normal(scale=0.5 if classes == 2 else 0.9, size=(classes, 20))[y]
    return x, y


def with_text(rows: int) -> tuple[Any, np.ndarray]:
    """Return three numbers, whose product tells of the class, beside twelve made-up words, some of which do too."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 3))
    words = np.array(["".join(random.choice(list("abcdefghijklmnop"), 6)) for _ in range(500)])
    chosen = random.integers(len(words), size=(rows, 12))
    score = 2 * x[:, 0] * x[:, 1] + x[:, 2] + 2 * ((chosen < 20).sum(1) - (chosen >= 480).sum(1))
    table = pd.DataFrame(x, columns=["a", "b", "c"]).assign(remark=[" ".join(each) for each in words[chosen]])
    return table, score + random.logistic(size=rows) / 2 > 0


def measured(rows: int, columns: int | None, classes: int) -> Row:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    x, y = numbers(rows + _TESTED, columns, classes) if columns else with_text(rows + _TESTED)
    start = time.process_time()
    best = pp.compare(x[:rows], y[:rows], device="cpu").best
    seconds = time.process_time() - start
    return {
        "table": shape(rows, columns) if columns else f"{rows:,} texts and 3 numbers",
        "classes": str(classes),
        "CPU time": spelt(seconds),
        "peak": f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB",
        "file": f"{best.file_size() / 1e6:.1f} MB",
        "right": f"{best.score(x[rows:], y[rows:]):.1%}",
    }


def rows(setting: Setting) -> Iterator[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for sizes in [*_NUMBERS, (_TEXTS, None, 2)]:
            yield pool.submit(measured, *sizes).result()
