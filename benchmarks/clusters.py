"""k-means and EM, from the same start for the same number of iterations."""

from collections.abc import Iterator
from typing import Any

import faiss
import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.mixture import GaussianMixture

import ptpattern as pp
from benchmarks.libraries import builds
from benchmarks.race import Row, Setting, shape
from benchmarks.tables import blobs, public_arrays


def _kmeans(setting: Setting, name: str, x: np.ndarray, k: int, iterations: int) -> Row:
    start = np.random.default_rng(0).permutation(np.unique(x, axis=0))[:k]

    def scikit(kind: Any, algorithm: str) -> KMeans:
        return kind(k, init=start, n_init=1, max_iter=iterations, tol=0, algorithm=algorithm).fit(x)

    iterations = scikit(KMeans, "lloyd").n_iter_  # it stops when no row moves, so all stop there

    def ours() -> np.ndarray:
        model = pp.KMeans(k, init=start, max_iter=iterations, tol=0).fit(torch.from_numpy(x).to(setting.device))
        return model.centers_.numpy(force=True)

    def flat() -> np.ndarray:
        model = faiss.Kmeans(x.shape[1], k, niter=iterations, max_points_per_centroid=len(x))
        model.train(x, init_centroids=start)
        return model.centroids

    def distortion(centers: np.ndarray) -> float:
        return np.square(pairwise_distances_argmin_min(x.astype(float), centers.astype(float))[1]).sum()

    peers = {"scikit-learn elkan": lambda: scikit(KMeans, "elkan").cluster_centers_, "faiss": flat}
    for library, kind in builds("cluster", "KMeans").items():
        peers[library] = lambda kind=kind: scikit(kind, "lloyd").cluster_centers_
    return setting.race(
        f"k-means, {name}{shape(*x.shape)}, k={k}, {iterations} iterations",
        ours,
        peers,
        lambda a, b: np.isclose(distortion(a), distortion(b), rtol=0.02 if name else 0.001),  # a tie changes the path
        setting.products(len(x), x.shape[1], k, iterations),
    )


def _mixture(setting: Setting, name: str, x: np.ndarray, k: int = 8, iterations: int = 20) -> Row:
    rows = torch.from_numpy(x)
    start = pp.KMeans(k).fit(rows)
    parts = [x[start.predict(rows).numpy() == cluster] for cluster in range(k)]
    precisions = np.linalg.inv([np.cov(part.T) for part in parts])
    given = {
        "means_init": start.centers_.numpy(),
        "weights_init": [len(part) / len(x) for part in parts],
        "precisions_init": (precisions + precisions.mT) / 2,
        "init_params": "random_from_data",  # the cheapest, as it is then overwritten
    }

    def ours() -> float:
        model = pp.GaussianMixture(k, init=start.centers_, max_iter=iterations, tol=0)
        return model.fit(rows.to(setting.device)).history_[-2]

    return setting.race(
        f"mixture, {name}{shape(*x.shape)}, {k} full components, {iterations} iterations",
        ours,
        {"scikit-learn": lambda: GaussianMixture(k, max_iter=iterations, tol=0, **given).fit(x).lower_bound_},
        lambda a, b: np.isclose(a, b, rtol=0.01 if name else 0.0001),
        setting.products(len(x), x.shape[1], k * x.shape[1], 2 * iterations),
    )


def rows(setting: Setting) -> Iterator[Row]:
    for size, width, k, iterations in (200_000, 32, 64, 30), (100_000, 16, 256, 50), (100_000, 128, 256, 30):
        yield _kmeans(setting, "", blobs(size, width, 10)[0], k, iterations)
    for name, split in public_arrays(setting.data):
        yield _kmeans(setting, f"{name}, ", split.x, 64, 30)
    yield _mixture(setting, "", blobs(100_000, 16, 8)[0])
    for name, split in public_arrays(setting.data, ["letter"]):  # in the others, clusters have constant columns
        yield _mixture(setting, f"{name}, ", split.x)
