"""Scores that are too good come with a caution, and honest ones with none."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import ptpattern as pp
from ptpattern.data.copies import copy_groups


@pytest.fixture
def invoices():
    generator = np.random.default_rng(0)
    y = pd.Series(generator.choice(["paid", "late", "lost"], 600, p=[0.7, 0.2, 0.1]))
    X = pd.DataFrame({"amount": generator.normal(size=600) + (y == "lost"), "terms": generator.integers(0, 4, 600)})
    return X.assign(age=np.where(generator.random(600) < 0.3, np.nan, generator.normal(size=600))), y


def cautions(call, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", pp.Caution)
        call(*arguments, **options)
    return " ".join(str(each.message) for each in caught if issubclass(each.category, pp.Caution))


@pytest.mark.parametrize(
    "leak",
    [
        lambda y: y.map({"paid": 10, "late": 20, "lost": 30}),
        lambda y: y.map({"paid": 20.5, "late": None, "lost": 3.25}).astype(float),
        lambda y: y.str.upper() + np.tile(["-a", "-b", "-c"], 200),
        lambda y: y.where(np.arange(600) % 200 > 0, "paid"),
        lambda y: (y == "late") * 1,
        lambda y: pd.Series(np.arange(600) / 7).where(y == "lost"),
        lambda y: pd.Series(np.arange(600) / 7).where((y == "late") & (np.arange(600) % 3 == 0)),
        lambda y: pd.Series(np.arange(600) / 7).where(y != "lost"),
    ],
    ids=["codes", "codes and gaps", "finer names", "a few strays", "a flag", "filled", "partly filled", "empty"],
)
def test_a_column_that_gives_the_label_away_is_named(invoices, leak):
    X, y = invoices

    assert "drop=['status']" in cautions(pp.cross_validate, pp.LDA(), X.assign(status=leak(y)), y)


@pytest.mark.parametrize("folds", [KFold(5, shuffle=True, random_state=0), "loo"], ids=["own", "loo"])
def test_folds_that_part_copies_get_a_caution_and_the_usual_ones_do_not(invoices, folds):
    X, y = (pd.concat([part[:100]] * 8, ignore_index=True) for part in invoices)

    found = cautions(pp.cross_validate, pp.NaiveBayes(), X, y, folds)

    assert found.startswith("100% of the held-out rows are copies") and "drop" not in found
    assert cautions(pp.cross_validate, pp.NaiveBayes(), X, y) == ""


def test_a_class_that_was_oversampled_is_copies_and_one_common_row_is_not(invoices):
    X, y = invoices[0].to_numpy(), pd.factorize(invoices[1])[0]
    oversampled, common = np.r_[:600, np.random.default_rng(0).choice(60, 360)], np.r_[:600, :10, [20] * 200]

    assert copy_groups(X[oversampled], y[oversampled]).tolist() == oversampled.tolist()
    assert copy_groups(X[common], y[common]).tolist() == [*range(600), *range(10), *range(610, 810)]


def test_a_test_file_of_training_rows_is_pointed_out(run, invoices):
    table = invoices[0].assign(label=invoices[1])
    for name, rows in {"train": table[:400], "fresh": table[400:], "stale": table[300:]}.items():
        rows.to_csv(f"{name}.csv", index=False)
    command = "train", "model=lda", "report=false", "data.path=train.csv"

    assert "33% of the rows of stale.csv are training rows" in run(*command, "data.test_path=stale.csv").err
    assert "warning" not in run(*command, "data.test_path=fresh.csv").err


def test_honest_tables_get_no_caution(invoices, wine):
    X, y = invoices
    few_values = X[["terms"]].assign(large=X["amount"] > 0)

    assert [cautions(pp.cross_validate, pp.LDA(), *table) for table in (invoices, wine, (few_values, y))] == [""] * 3


@pytest.mark.parametrize("name", ["sick", "telco_churn", "mushroom", "spambase", "letter_train", "amazon_access"])
def test_public_tables_get_no_caution(public, name):
    assert cautions(pp.cross_validate, pp.NaiveBayes(), *public(name), 2) == ""


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "width"), [(60, 2), (500, 1), (500, 2), (300, 10), (3000, 3)])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_one_cloud_has_no_clusters_and_two_have(rows, width, draw):
    generator = np.random.default_rng(0)
    cloud = getattr(generator, draw)(size=(rows, width)) @ (np.eye(width) + 0.3)
    two = cloud + 8 * cloud.std(0) * (np.arange(rows) % 2)[:, None]

    assert "no clear clusters" in cautions(pp.Clusterer().fit, cloud)
    assert cautions(pp.Clusterer().fit, two) == ""


@pytest.mark.parametrize("seed", range(8))
def test_the_corrected_accuracy_is_never_above_the_validated(blobs, seed):
    metrics = pp.select_order(pp.Classifier(pp.LDA(), seed=seed), *blobs, {"shrinkage": [0, 1e-9]}).metrics

    assert metrics["accuracy"] - 0.02 < metrics["corrected_accuracy"] <= metrics["accuracy"]
