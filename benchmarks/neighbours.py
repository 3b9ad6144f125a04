"""5-NN, fit and predict."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import faiss
import numpy as np
import torch
from scipy.spatial import cKDTree

import ptpattern as pp
from benchmarks.libraries import builds
from benchmarks.race import Row, Setting, shape
from benchmarks.tables import Split, blobs, public_arrays


def _race(setting: Setting, name: str, split: Split) -> Row:
    x, y, queries, _ = split

    def ours() -> np.ndarray:
        return pp.Classifier(pp.KNN(k=5, ties="first"), [], device=str(setting.device)).fit(x, y).predict(queries)

    def voted(positions: np.ndarray) -> np.ndarray:
        return (y[positions][:, :, None] == np.arange(y.max() + 1)).sum(1).argmax(1)

    def scikit(kind: Any, algorithm: str) -> np.ndarray:
        return kind(5, algorithm=algorithm).fit(x, y).predict(queries)

    peers = {"faiss": lambda: voted(faiss.knn(queries, x, 5)[1])}
    algorithms = ["brute"]
    if name or x.shape[1] <= 16:  # in wider Gaussian clouds a tree prunes nothing, and takes minutes
        algorithms.append("kd_tree")
        peers["cKDTree"] = lambda: voted(cKDTree(x).query(queries, 5, workers=torch.get_num_threads())[1])
    for library, kind in builds("neighbors", "KNeighborsClassifier").items():
        peers |= {f"{library} {algorithm}": partial(scikit, kind, algorithm) for algorithm in algorithms}
    # The peers round, and choose otherwise among rows at equal distances.
    return setting.race(
        f"5-NN, {name}{shape(len(x), *queries.shape)}",
        ours,
        peers,
        lambda a, b: (a == b).mean() >= (0.98 if name else 0.999),
        setting.products(len(x), x.shape[1], len(queries)),
    )


def rows(setting: Setting) -> Iterator[Row]:
    for stored, queries, width in (200_000, 20_000, 4), (16_000, 4000, 16), (100_000, 5000, 64), (30_000, 2000, 784):
        x, y = blobs(stored + queries, width, 10)
        yield _race(setting, "", Split(x[:stored], y[:stored], x[stored:], y[stored:]))
    for name, split in public_arrays(setting.data):
        yield _race(setting, f"{name}, ", split)
