"""Trees: a batch predicted beside the library that grew them, and `compare` on a large table beside CatBoost."""

import multiprocessing
import resource
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import torch
from catboost import CatBoostClassifier
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

import ptpattern as pp
from benchmarks.race import Row, Setting, spelt

_ROWS = 300_000
_TESTED = 20_000
_WIDTH = 32


def _table(rows: int) -> tuple[np.ndarray, np.ndarray]:
    return make_classification(rows, _WIDTH, n_informative=16, n_clusters_per_class=8, flip_y=0.05, random_state=0)


def _large(setting: Setting, entrant: str) -> str:
    warnings.simplefilter("ignore")
    (x, x_test), (y, y_test) = (np.split(part, [_ROWS]) for part in _table(_ROWS + _TESTED))
    if entrant == "CatBoost":
        seconds, fitted = setting.timed(lambda: CatBoostClassifier(verbose=0, allow_writing_files=False).fit(x, y))
    else:
        seconds, fitted = setting.timed(lambda: pp.compare(x, y, device=str(setting.device)).best)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"log loss {log_loss(y_test, fitted.predict_proba(x_test)):.4f}, {spelt(seconds)}, {peak:.1f} GB"


def _batch(setting: Setting, model: Any, library: str) -> Row:
    x, y = _table(20_000)
    queries = np.tile(x, (5, 1))  # only training rows have stand-ins, which the library's model takes
    fitted = pp.Classifier(model, device=str(setting.device)).fit(x, y)
    twin = clone(model)
    rows = pp.Rows(torch.from_numpy(x), torch.from_numpy(y))
    grown, stand_ins = twin.grown(pp.Dataset.of(rows, pp.Columns.numeric(range(_WIDTH)), ("0", "1"), pp.Run()))
    theirs = partial(grown.predict_proba, stand_ins(torch.from_numpy(queries)))
    work = f"{model.key()}, predicting {len(queries):,} x {_WIDTH}"
    return setting.race(
        work, partial(fitted.predict_proba, queries), {library: theirs}, partial(np.allclose, atol=1e-6)
    )


def rows(setting: Setting) -> Iterator[Row]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        cells = {entrant: pool.submit(_large, setting, entrant).result() for entrant in ("balanced", "CatBoost")}
    yield {"work": f"fit, {_ROWS:,} x {_WIDTH}", **cells}
    yield _batch(setting, pp.Boosting(), "CatBoost")
    yield _batch(setting, pp.Forest(smoothing=0), "scikit-learn")
