"""Run each compiled loop at widths and row counts on both sides of each tile's edge. test_compilation.py starts it."""

import itertools
import sys

import numpy as np

import ptpattern as pp

WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65]

if __name__ == "__main__":
    generator = np.random.default_rng(0)
    for width, (rows, classes) in itertools.product(WIDTHS, [(127, 2), (128, 4), (261, 5), (300, 33)]):
        x, y = generator.normal(size=(rows, width)).astype(sys.argv[1]), np.arange(rows) % classes
        for model in (
            pp.KNN(classes),
            pp.KNN(metric="manhattan"),
            pp.QDA(pooling=0.1),
            pp.LDA(),
            pp.Logistic(max_iter=8),
        ):
            model.fit(x, y)(x[: rows - classes])
        pp.KMeans(classes, max_iter=3, restarts=1).fit(x)
        pp.GaussianMixture(classes, max_iter=1).fit(x)
