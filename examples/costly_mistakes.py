"""Where one mistake costs more than the other, the cheapest decision is not the one that is right most often."""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer

import ptpattern as pp

MISS, REVIEW = 10, 0.5  # a false alarm costs 1

tumours = load_breast_cancer(as_frame=True)
X = tumours.data[["mean radius", "mean texture"]]  # two of the 30 columns, so that there is doubt, and a map
y = tumours.target_names[tumours.target]

costs = {"malignant": {"benign": MISS}}
decisions = {
    "fewest errors": {},
    "least cost": {"costs": costs},
    "least cost, with review": {"costs": costs, "reject_cost": REVIEW},
}
figure, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
fitted = pp.Classifier(pp.QDA()).fit(X, y)
outcomes = {}
for ax, (name, decision) in zip(axes, decisions.items(), strict=True):
    classifier = fitted.with_decision(**decision)
    metrics = pp.cross_validate(classifier, X, y).metrics
    (_, alarms), (misses, _) = metrics["confusion"]
    risk = metrics["risk"] if decision else (MISS * misses + alarms) / len(y)
    outcomes[name] = {"accuracy": metrics["accuracy"], "misses": misses, "risk": risk}
    mistakes = f"{metrics['rejected']} rows reviewed" if metrics["rejected"] else f"{misses} misses, {alarms} alarms"
    print(f"{name}: {mistakes}; a row costs {risk:.2f}")
    ax.set_title(f"{name}: {risk:.2f} a row")
    pp.plot.regions(classifier, X, y, ax=ax)

Path("outputs").mkdir(exist_ok=True)
figure.savefig("outputs/costly_mistakes.png")
