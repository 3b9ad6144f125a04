"""The summary and the plots speak in the measure that chose the winner, and of the class that matters."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

import ptpattern as pp
from ptpattern.metrics.measure import Measure
from tests.monitoring.test_monitoring import draw


def summary(run, share, *options):
    X, y = draw(1000, 0, share)
    X.assign(label=np.where(y, "sick", "well")).to_csv("rows.csv", index=False)
    outcome = run(*options, "data.path=rows.csv", "output_dir=out", "report=false")
    return " ".join(outcome.out.replace(",", "").split()), outcome.result()["validation"], y


def test_under_costs_it_speaks_of_risk_and_of_what_is_saved(run):
    text, figures, y = summary(
        run, 0.3, "compare", "models=[lda,knn]", "finetune=false", "decision.costs={sick:{well:5}}"
    )
    (found, missed), (false_alarms, _) = figures["confusion"]
    risk, constant = (5 * missed + false_alarms) / 1000, min(5 * y.mean(), 1 - y.mean())

    assert f" {risk:.3f} " in text and f"saves {100 * (1 - risk / constant):.1f} %" in text
    assert f"finds {found} of the {y.sum()} rows of 'sick'" in text and f"the {found + false_alarms} rows that" in text
    assert text.startswith(f"lda wins and has a risk of {figures['corrected_risk']:.3g} a row")
    assert text.count("risk of") == 2 and f"has a risk of {constant:.3g} a row; the model saves" in text
    assert figures["risk_interval"][0] < risk < figures["risk_interval"][1]
    assert "right" not in text and "Cost" not in text


@pytest.mark.parametrize("share", [0.06, 0.5])
def test_a_rare_class_is_spoken_of(share, run):
    assert ("rows that it calls so" in summary(run, share, "train", "model=lda")[0]) == (share < 0.5)


def test_the_baseline_is_in_the_chosen_metric(run):
    assert "would get auroc 0.5" in summary(run, 0.5, "train", "model=lda", "validation.metric=auroc")[0]


def test_the_leaderboard_plots_the_risk_under_costs():
    comparison = pp.compare(*draw(600, 0), models=["lda", "knn"], finetune=False, costs={True: {False: 5}})
    table = comparison.table

    ax = pp.plot.leaderboard(comparison, ax=Figure().add_subplot())

    assert ax.lines[0].get_xdata().tolist() == [table["risk"][0]]
    assert ax.collections[0].get_segments()[0][:, 0].tolist() == [table["risk_low"][0], table["risk_high"][0]]


def test_the_curves_have_the_right_area_and_mark_the_operating_point():
    X, y = draw(2000, 0)
    evaluation = pp.cross_validate(pp.Classifier(operating_point={"class": True, "recall": 0.9}), X, y)
    called = evaluation.predictions
    plots = pp.plot.roc, pp.plot.precision_recall, pp.plot.gains

    axes = [plot(evaluation, ax=Figure().add_subplot()) for plot in plots]

    area = np.trapezoid(*axes[0].lines[0].get_data()[::-1])
    assert area == pytest.approx(roc_auc_score(y, evaluation.log_proba[:, 1]), abs=1e-3)
    recall = called[y].mean()
    expected = [(called[~y].mean(), recall), (recall, y[called].mean()), (called.mean(), recall)]
    np.testing.assert_allclose([ax.lines[2].get_xydata()[0] for ax in axes], expected)


def test_a_model_that_is_measurably_better_than_the_winner_is_not_called_worse():
    table = pd.DataFrame({"rank": [1, 2, 3], "accuracy": [0.6, 0.7, 0.5], "differs": [False, True, True]})

    assert Measure("accuracy").is_worse(table).tolist() == [False, False, True]
