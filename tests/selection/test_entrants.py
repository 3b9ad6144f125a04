from pathlib import Path

import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

import ptpattern as pp

FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.mark.parametrize("peer", [RandomForestClassifier(20, random_state=0), SVC()], ids=["forest", "svc"])
def test_a_reference_is_scored_on_the_same_folds_and_never_wins(peer, wine):
    X, y = wine

    comparison = pp.compare(X, y, FOLDS, models=[peer, pp.Classifier(pp.KNN(k=60), [])], finetune=False)

    row = comparison.table.set_index("model").loc[type(peer).__name__]
    assert row["accuracy"] == pytest.approx((cross_val_predict(peer, X, y, cv=FOLDS) == y).mean())
    assert pd.isna(row["rank"]) and comparison.winner == comparison.cheapest == "knn"
    assert (comparison.best.model_.k, comparison.best.features) == (60, [])


def test_a_pipeline_gets_the_columns_by_name(mixed):
    X, y = mixed
    peer = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["tree"]), ("passthrough", ["a"])), LogisticRegression()
    )

    table = pp.compare(X, y, FOLDS, models={"theirs": peer, "ours": "lda"}, finetune=False).table.set_index("model")

    assert table["accuracy"]["theirs"] == pytest.approx((cross_val_predict(peer, X, y, cv=FOLDS) == y).mean())


def test_objects_are_tuned_in_what_they_leave_open_and_join_the_ensemble(blobs):
    models = ["knn", pp.KNN(weights="kernel"), pp.KNN(metric="cosine"), "ensemble"]

    comparison = pp.compare(*blobs, models=models, finetune=False)

    assert set(comparison.table["model"]) == {"knn", "knn_2", "knn_3", "ensemble", "baseline"}
    assert {next(iter(trial.params)) for trial in comparison.trials["knn_2"]} == {"k"}
    assert {trial.classifier.model.weights for trial in comparison.trials["knn_2"]} == {"kernel"}


@pytest.mark.parametrize("entry", [LinearRegression(), pp.KNN, 3, pp.Classifier(seed=1)], ids=repr)
def test_what_is_no_model_of_a_comparison_is_refused(entry, blobs):
    with pytest.raises(pp.InputError, match=r"models has|all models share"):
        pp.compare(*blobs, models=[entry])


@pytest.mark.parametrize("options", [{"finetune": True}, {"finetuning": True}], ids=repr)
def test_a_monotone_comparison_refuses_fine_tuning(options, blobs):
    X, y = blobs
    with pytest.raises(pp.InputError, match="fine-tuning would not hold monotone"):
        pp.compare(X, y == 0, preset="quick", monotone={0: True}, **options)


def test_the_command_shows_a_better_reference_as_better(run):
    models = "models=[{name:least_squares,l2:1000},sklearn.discriminant_analysis.LinearDiscriminantAnalysis]"

    outcome = run("compare", "data=iris", models, "features=none", "output_dir=out")

    assert outcome.result()["model"] == "least_squares" and "\n  LinearDiscriminantAnalysis" in outcome.out
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "<td>better</td>" in page and "could not be drawn" not in page
