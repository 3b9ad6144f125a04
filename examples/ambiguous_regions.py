"""Two-class models leave regions that no class claims, or several do. One discriminant for each class leaves none."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import ptpattern as pp

y = np.repeat(["A", "B", "C"], 100)
blade = np.random.default_rng(0).uniform([-2, 1.5], [7, 2.5], size=(300, 2)) @ [1, 1j]
pinwheel = blade * np.exp(2j * np.pi / 3 * np.repeat([0, 1, 2], 100))  # each class is turned by a third
X = np.column_stack([pinwheel.real, pinwheel.imag])
across, up = np.meshgrid(np.linspace(-9, 9, 300), np.linspace(-9, 9, 300))
grid = np.column_stack([across.ravel(), up.ravel()])

models = {"one against the rest": pp.OneVsRest(), "one against one": pp.OneVsOne(), "softmax": pp.Logistic()}
figure, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
ambiguous = {}
for ax, (name, model) in zip(axes, models.items(), strict=True):
    classifier = pp.Classifier(model).fit(X, y)
    unclear = np.asarray(classifier.decide(grid).get("ambiguous", np.zeros(len(grid))))
    ambiguous[name] = unclear.mean()
    print(f"{name}: {ambiguous[name]:.2%} of the plane is ambiguous")
    ax.set_title(name + " (dark: ambiguous)" * bool(unclear.any()))
    pp.plot.regions(classifier, X, y, ax=ax)
    ax.contourf(across, up, unclear.reshape(up.shape), [0.5, 1.5], colors="black", alpha=0.35)

Path("outputs").mkdir(exist_ok=True)
figure.savefig("outputs/ambiguous_regions.png")
