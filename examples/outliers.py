"""Least squares punishes rows for being too far on the right side, so they pull its boundary. Logistic ignores them."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import ptpattern as pp

generator = np.random.default_rng(0)
X = np.repeat([[-1, 1], [1, -1], [9, -7]], [100, 100, 40], axis=0) + 0.6 * generator.normal(size=(240, 2))
y = np.repeat(["A", "B"], [100, 140])
near = slice(200)  # the last 40 rows are far out, on their own class's side

figure, axes = plt.subplots(2, 2, figsize=(9, 8), layout="constrained")
errors = {}
for pair, (name, model) in zip(
    axes, {"least squares": pp.LeastSquares(), "logistic": pp.Logistic()}.items(), strict=True
):
    for ax, (case, rows) in zip(pair, {"without": near, "with": slice(None)}.items(), strict=True):
        classifier = pp.Classifier(model, features=[]).fit(X[rows], y[rows])
        errors[name, case] = (classifier.predict(X[near]) != y[near]).sum()
        print(f"{name}, {case} outliers: {errors[name, case]} of the 200 near rows are wrong")
        ax.set_title(f"{name}, {case} outliers")
        pp.plot.regions(classifier, X, y, ax=ax)

Path("outputs").mkdir(exist_ok=True)
figure.savefig("outputs/outliers.png")
