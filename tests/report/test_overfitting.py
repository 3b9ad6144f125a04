"""The training error beside the validation error, and the calibration curve's intervals."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import binomtest
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier

import ptpattern as pp

FOLDS = KFold(3, shuffle=True, random_state=0)


def test_the_training_error_is_that_of_the_first_folds_own_rows_and_is_drawn(blobs):
    X, y = blobs
    train = next(FOLDS.split(X))[0]
    expected = [1 - KNeighborsClassifier(k).fit(X[train], y[train]).score(X[train], y[train]) for k in (1, 5, 25)]

    selection = pp.select_order(pp.Classifier(pp.KNN(ties="first"), []), X, y, {"k": [1, 5, 25]}, FOLDS)

    assert selection.table["training_error"].tolist() == pytest.approx(expected)
    (dashed,) = (line for line in pp.plot.orders(selection, Figure().add_subplot()).lines if line.get_ls() == "--")
    assert list(dashed.get_ydata()) == pytest.approx(expected)
    alone = pp.cross_validate(selection.winner.classifier, X, y, FOLDS)
    np.testing.assert_array_equal(selection.winner.evaluation.log_proba, alone.log_proba)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "train model=knn features=none select={k:[1,9]} validation=loo",
        "compare models=[knn] validation.metric=accuracy",
        "train -m model=knn model.k=1,9",
    ],
)
def test_every_way_to_choose_an_order_shows_it(command, run):
    run(*command.split(), "data=wine", "output_dir=out")

    table = pd.read_csv("out/leaderboard.csv" if "-m" in command.split() else "out/orders.csv")
    assert table["training_error"].min() == 0 < table["training_error"].max()
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "\N{NO-BREAK SPACE}training<" in page
    assert f"ptpattern {command.split()[0]} " in page.partition("This command made the report")[2]


def test_each_point_of_the_calibration_curve_has_wilsons_interval_and_the_line_skips_small_bands(blobs):
    evaluation = pp.cross_validate(pp.LDA(), *blobs)
    bands = [(said, round(120 * share * right), round(120 * share)) for said, right, share in evaluation.calibration]

    ax = pp.plot.calibration(evaluation, Figure().add_subplot())

    expected = [binomtest(right, rows).proportion_ci(method="wilson") for _, right, rows in bands]
    np.testing.assert_allclose([bar[:, 1] for bar in ax.collections[0].get_segments()], expected, atol=1e-9)
    joined = [said for said, _, rows in bands if rows >= 10]
    assert list(ax.lines[1].get_xdata()) == joined and len(joined) < len(bands)
