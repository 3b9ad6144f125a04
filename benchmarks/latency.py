"""How long the smallest jobs take: one row, and starting the command."""

import subprocess
import sys
import tempfile
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn import discriminant_analysis, linear_model, naive_bayes, neighbors, neural_network

import ptpattern as pp
from benchmarks.race import Row, Setting, spelt
from benchmarks.tables import blobs


def _one_row(setting: Setting) -> Iterator[Row]:
    x, y = blobs(10_000, 16, 10)
    pairs = [
        (pp.LDA(), discriminant_analysis.LinearDiscriminantAnalysis()),
        (pp.QDA(), discriminant_analysis.QuadraticDiscriminantAnalysis()),
        (pp.NaiveBayes(), naive_bayes.GaussianNB()),
        (pp.Logistic(), linear_model.LogisticRegression()),
        (pp.LeastSquares(), linear_model.RidgeClassifier()),
        (pp.Perceptron(), linear_model.Perceptron()),
        (pp.KNN(), neighbors.KNeighborsClassifier(algorithm="brute")),
        (pp.MLP(members=1, epochs=1), neural_network.MLPClassifier((256, 256), max_iter=1)),
    ]
    for model, peer in pairs:
        ours = pp.Classifier(model, [], device=str(setting.device))
        jobs = [partial(estimator.fit(x, y).predict, x[:1]) for estimator in (ours, peer)]
        times = [[timeit.timeit(job, number=200) / 200 for job in jobs] for _ in range(2 * setting.repeats)]
        own, theirs = map(min, zip(*times, strict=True))
        yield {"one row's predict": model.key(), "ptpattern": spelt(own), "scikit-learn": spelt(theirs)}


def _commands(setting: Setting) -> Iterator[Row]:
    x, y = blobs(100, 4, 3)
    frame = pd.DataFrame(x).add_prefix("x")
    commands = {
        "`ptpattern --help`": ["-m", "ptpattern", "--help"],
        "`ptpattern predict`, 100 rows": ["-m", "ptpattern", "predict", "model_path=.", "data.path=rows.csv"],
        "`import torch, sklearn`": ["-c", "import torch, sklearn"],
    }
    with tempfile.TemporaryDirectory() as folder:
        pp.Classifier().fit(frame, y).save(Path(folder, "model.safetensors"))
        frame.to_csv(Path(folder, "rows.csv"), index=False)
        for name, words in commands.items():
            job = partial(subprocess.run, [sys.executable, *words], cwd=folder, check=True, capture_output=True)
            yield {"command": name, "time": spelt(min(setting.timed(job)[0] for _ in range(setting.repeats)))}


def rows(setting: Setting) -> Iterator[Row]:
    yield from _one_row(setting)
    yield from _commands(setting)
