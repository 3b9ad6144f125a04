"""A classifier is labels, features and a decision rule. The rule may be written by a person, or learnt."""

from pathlib import Path

import matplotlib.pyplot as plt

import ptpattern as pp

X, y = pp.read_table(Path(__file__).with_name("eggs.csv"), target="grade")
X = X[["weight", "length"]]

written = pp.Rules(
    [
        {"class": "medium", "when": [["weight", "<", 10], ["length", "<", 3]]},
        {"class": "jumbo", "when": [["weight", ">", 20], ["length", ">", 5]]},
    ],
    otherwise="large",
)

figure, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
accuracy = {}
for ax, (name, model) in zip(axes, {"written rules": written, "learnt Gaussians": pp.QDA()}.items(), strict=True):
    classifier = pp.Classifier(model)
    accuracy[name] = pp.cross_validate(classifier, X, y).metrics["accuracy"]
    print(f"{name}: {accuracy[name]:.1%} of unseen eggs are graded rightly")
    ax.set_title(f"{name}: {accuracy[name]:.1%} right")
    pp.plot.regions(classifier.fit(X, y), X, y, ax=ax)

Path("outputs").mkdir(exist_ok=True)
figure.savefig("outputs/egg_rules.png")
