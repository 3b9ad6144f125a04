"""With many rows, 1-NN errs at most twice as often as the best possible classifier. More neighbours close the gap."""

from pathlib import Path
from statistics import NormalDist

import matplotlib.pyplot as plt
import numpy as np

import ptpattern as pp

generator = np.random.default_rng(0)
bayes_error = NormalDist().cdf(-1)  # of two unit Gaussians whose means are 2 apart


def draw(rows):
    y = np.arange(rows) % 2
    return generator.normal(size=(rows, 2)) + np.outer(y, [2, 0]), y


test = draw(10_000)
sizes = [50, 200, 1000, 5000]
samples = [draw(rows) for rows in sizes]
errors = {k: [1 - pp.Classifier(pp.KNN(k=k)).fit(*sample).score(*test) for sample in samples] for k in (1, 25)}

print(f"Bayes error: {bayes_error:.1%}; twice that: {2 * bayes_error:.1%}")
for rows, one, many in zip(sizes, errors[1], errors[25], strict=True):
    print(f"{rows:>5} rows: 1-NN {one:.1%}, 25-NN {many:.1%}")

figure, ax = plt.subplots(layout="constrained")
ax.axhspan(bayes_error, 2 * bayes_error, color="0.92", label="from the Bayes error to twice that")
ax.semilogx(sizes, errors[1], "o-", label="1-NN")
ax.semilogx(sizes, errors[25], "^-", label="25-NN")
ax.set(xlabel="training rows", ylabel="test error", ylim=(0, 0.35))
ax.legend(loc="lower left")
Path("outputs").mkdir(exist_ok=True)
figure.savefig("outputs/nearest_neighbour.png")
