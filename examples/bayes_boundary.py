"""Priors and costs move the Bayes boundary, with no new training.

For unit Gaussians at -1 and +1, the boundary is at x = log(threshold) / 2, where the threshold is
P(healthy) cost(false alarm) / (P(ill) cost(miss)).
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import ptpattern as pp

y = np.repeat(["healthy", "ill"], 5000)
X = pd.DataFrame(np.random.default_rng(0).normal(size=(len(y), 2)), columns=["marker", "noise"])
X["marker"] += np.where(y == "ill", 1, -1)
fitted = pp.Classifier(pp.LDA()).fit(X, y)

cases = {  # each with its threshold
    "equal priors and costs": (fitted, 1),
    "1 in 10 is ill": (fitted.with_decision(priors={"healthy": 0.9, "ill": 0.1}), 9),
    "a miss costs 5": (fitted.with_decision(costs={"ill": {"healthy": 5}}), 1 / 5),
}
line = pd.DataFrame({"marker": np.linspace(-3, 3, 6001), "noise": 0.0})

figure, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
boundary = {}
for ax, (name, (classifier, threshold)) in zip(axes, cases.items(), strict=True):
    boundary[name] = line["marker"][classifier.predict(line) == "ill"].min()
    print(f"{name}: 'ill' from {boundary[name]:+.2f} on; theory says {np.log(threshold) / 2:+.2f}")
    ax.set_title(name)
    pp.plot.regions(classifier, X, y, ax=ax)

Path("outputs").mkdir(exist_ok=True)
figure.savefig("outputs/bayes_boundary.png")
