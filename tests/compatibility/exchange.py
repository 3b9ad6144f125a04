"""Save models on one platform, and check that those of all platforms give their probabilities on this one.

The scripts in .ci/platforms call it, as `python -m tests.compatibility.exchange FOLDER --save NAME --check`.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np

import ptpattern as pp
from tests.compatibility.own_classes import Net

HERE = Path(__file__).parent
MODELS = {
    "qda": pp.QDA(),
    "knn": pp.KNN(),
    "logistic": pp.Logistic(),
    "mlp": pp.MLP(width=16, epochs=5),
    "network": pp.Network(Net, epochs=2),
    "boosting": pp.Boosting(30),
    "forest": pp.Forest(10),
    "ensemble": pp.Ensemble([pp.Additive(), pp.Boosting(40, early_stopping=False), pp.MODELS["kernel"]()], folds=2),
}


def save(folder, X, y):
    folder.mkdir(parents=True, exist_ok=True)
    for name, model in MODELS.items():
        classifier = pp.Classifier(model).fit(X[::2], y[::2])
        classifier.save(folder / f"{name}.safetensors")
        np.save(folder / f"{name}.npy", classifier.predict_proba(X))


def check(folder, X):
    changes = {}
    for name in MODELS:
        found = pp.load(folder / f"{name}.safetensors").predict_proba(X)
        changes[name] = np.abs(found - np.load(folder / f"{name}.npy")).max()
    worst = max(changes, key=changes.get)
    print(f"{len(changes)} models from {folder.name}: a probability moves by at most {changes[worst]:.0e} ({worst})")
    assert all(change < 1e-5 for change in changes.values()), changes


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--save", metavar="NAME")
    parser.add_argument("--check", action="store_true")
    given = parser.parse_args()
    warnings.simplefilter("ignore", pp.Note)
    X, y = pp.read_table(HERE / "train.csv", "label", drop=["tall"], missing=[-999])
    if given.save:
        save(given.folder / given.save, X, y)
    if given.check:
        for platform in sorted(given.folder.iterdir()):
            check(platform, X)
