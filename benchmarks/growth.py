"""How time and memory grow with the rows. Each figure comes from a process of its own."""

import multiprocessing
import os
import resource
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import psutil
import torch

import ptpattern as pp
from benchmarks.race import Row, Setting, spelt
from benchmarks.tables import blobs
from ptpattern.models import MODELS


def _measure(setting: Setting, name: str, size: int, width: int, queries: int) -> tuple[float, float]:
    """Return the seconds of a fit, and its peak MB with the rows."""
    warnings.simplefilter("ignore")
    classifier = pp.Classifier(MODELS[name](), device=str(setting.device))
    with mock.patch.dict(os.environ, PTPATTERN_KERNELS="compiled"):
        small, labels = blobs(200, width, 4)
        classifier.fit(small, labels).predict(small)  # imports happen here, and the kernels are loaded
    before = psutil.Process().memory_info().rss
    x, y = blobs(size, width, 4)
    seconds, _ = setting.timed(lambda: classifier.fit(x, y) and queries and classifier.predict(x[:queries] + 0.1))
    if setting.device.type == "cuda":
        return seconds, torch.cuda.max_memory_allocated(setting.device) / 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return seconds, (peak - before) / 1e6


def rows(setting: Setting) -> Iterator[Row]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "ptpattern.estimators", "ptpattern.training.trainer"])
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name in [name for name in MODELS if name not in ("rules", "gaussian_ml", "gaussian_map")]:
            (short, small), (long, large) = (
                pool.submit(_measure, setting, name, size, 32, 0).result() for size in (30_000, 300_000)
            )
            yield {
                "fit, 32 columns": name,
                "30,000 rows": f"{spelt(short)}, {small:.0f} MB",
                "300,000 rows": f"{spelt(long)}, {large:.0f} MB",
                "growth of time": f"{long / short:.1f}",
                "growth of memory": f"{large / small:.1f}",
            }
        seconds, peak = pool.submit(_measure, setting, "knn", 1_000_000, 64, 10_000).result()
        yield {
            "work": "5-NN, 1,000,000 x 10,000 x 64",
            "time": spelt(seconds),
            "peak memory, rows included": f"{peak:.0f} MB, {peak / 256:.1f} times the rows",
        }
