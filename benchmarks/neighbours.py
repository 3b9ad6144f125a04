"""5-NN, fit and predict."""

from collections.abc import Iterator

import faiss
import numpy as np
from sklearn.neighbors import KNeighborsClassifier

import ptpattern as pp
from benchmarks.race import Row, Setting, shape
from benchmarks.tables import Split, blobs, public_arrays


def _race(setting: Setting, name: str, split: Split) -> Row:
    x, y, queries, _ = split

    def ours() -> np.ndarray:
        return pp.Classifier(pp.KNN(k=5, ties="first"), [], device=str(setting.device)).fit(x, y).predict(queries)

    def flat() -> np.ndarray:
        votes = y[faiss.knn(queries, x, 5)[1]]
        return (votes[:, :, None] == np.arange(y.max() + 1)).sum(1).argmax(1)

    peers = {
        "scikit-learn": lambda: KNeighborsClassifier(5, algorithm="brute").fit(x, y).predict(queries),
        "faiss": flat,
    }
    # The peers round, and choose otherwise among rows at equal distances.
    return setting.race(
        f"5-NN, {name}{shape(len(x), *queries.shape)}",
        ours,
        peers,
        lambda a, b: (a == b).mean() >= (0.98 if name else 0.999),
        setting.products(len(x), x.shape[1], len(queries)),
    )


def rows(setting: Setting) -> Iterator[Row]:
    for stored, queries, width in (16_000, 4000, 16), (100_000, 5000, 64), (30_000, 2000, 784):
        x, y = blobs(stored + queries, width, 10)
        yield _race(setting, "", Split(x[:stored], y[:stored], x[stored:], y[stored:]))
    for name, split in public_arrays(setting.data):
        yield _race(setting, f"{name}, ", split)
