"""No line parts the classes of XOR. With the product of the columns as a third feature, a plane does."""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import ptpattern as pp

warnings.simplefilter("ignore", pp.Note)  # that the first perceptron finds no boundary is the point

corners = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], 25, axis=0)
X = pd.DataFrame(corners + 0.1 * np.random.default_rng(0).normal(size=corners.shape), columns=["a", "b"])
y = np.where(corners[:, 0] == corners[:, 1], "same", "different")

lifts = {"a, b": [], "a, b, ab": [pp.Polynomial(2, interactions_only=True)]}
figure, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
accuracy = {}
converged = {}
for ax, (name, features) in zip(axes, lifts.items(), strict=True):
    classifier = pp.Classifier(pp.Perceptron(epochs=20), features=features).fit(X, y)
    accuracy[name] = classifier.score(X, y)
    converged[name] = classifier.model_.converged_
    print(f"on {name}: {accuracy[name]:.0%} right after {classifier.model_.epochs_} epochs")
    ax.set_title(f"perceptron on {name}")
    pp.plot.regions(classifier, X, y, ax=ax)

Path("outputs").mkdir(exist_ok=True)
figure.savefig("outputs/xor.png")
