"""Far values where they meet other options: the user's steps, monotone, large tables, streams, batches and clusters."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneOut
from sklearn.preprocessing import StandardScaler
from torch import nn

import ptpattern as pp
from tests.grid.tables import applicants, fitted, table

pytestmark = pytest.mark.filterwarnings("ignore::ptpattern.Caution")

WILD = ["a mistyped age", "a wild cell", "a code", "codes and a wild cell", "other units", "a telling code"]


def on_other_rows(classifier, dirt):
    X, y, is_untouched = table(dirt, later=True)
    return classifier.score(X[is_untouched], y[is_untouched])


def on_clean_table(model, dirt):
    X, y, _ = table(later=True)
    is_untouched = table(dirt, later=True)[2]
    return fitted(model).score(X[is_untouched], y[is_untouched])


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_the_bundled_tables_have_no_far_values(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)

    assert pp.Classifier().fit(X, y).pipeline.far_values is None


@pytest.mark.parametrize("rows", [40, 300, 3000])
def test_ordinary_columns_have_none(rows):
    generator, shape = np.random.default_rng(0), (rows, 20)
    columns = [generator.normal(size=shape), generator.random(shape), generator.poisson(0.3, shape)]
    columns += [generator.random(shape) < 0.02, generator.integers(1, 6, shape), generator.binomial(2, 0.05, shape)]
    columns += [generator.random(shape) * (generator.random(shape) < 0.1), 2 ** generator.integers(0, 6, shape)]
    X = np.hstack(columns)

    assert pp.Classifier(pp.NaiveBayes()).fit(X, X[:, 0] > 0).pipeline.far_values is None


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ([0, 1], 9),
        ([0] * 19 + [1], 99),
        ([1, 2, 3, 4, 5], 9),
        (range(18, 90), -1),
        ([0, 0, 0, 7], -99),
        (np.random.default_rng(0).poisson(1.5, 2000).clip(max=8), 9),
    ],
)
@pytest.mark.parametrize("unit", [1, -1e-7])
def test_a_code_is_found_among_few_values_too(values, code, unit):
    generator = np.random.default_rng(0)
    x = generator.choice(values, 2000).astype(float)
    y, is_coded = x > x.mean(), generator.random(2000) < 0.1
    x[is_coded] = code

    ((_, band),) = pp.Classifier().fit(unit * x[:, None], y).pipeline.far_values.bands

    assert (band.low, band.rows, band.treatment) == (unit * code, is_coded.sum(), "missing")


def test_steps_that_the_user_names_stay_the_textbooks():
    X, y, _ = table("a mistyped age")
    X = X.drop(columns="home")
    scaled = StandardScaler().fit_transform(X)

    found = pp.Classifier(pp.Logistic(), [pp.Standardize()]).fit(X, y).predict_proba(X)

    np.testing.assert_allclose(found, LogisticRegression(tol=1e-10).fit(scaled, y).predict_proba(scaled), atol=1e-5)


@pytest.mark.parametrize("dirt", WILD)
@pytest.mark.parametrize("model", ["logistic", "additive"])
def test_a_monotone_column_keeps_its_order_and_its_use(model, dirt):
    classifier = pp.Classifier(pp.MODELS[model](), monotone={"age": "good", "rate": "good"}).fit(*table(dirt)[:2])
    sizes = np.geomspace(1e-3, 1e35, 2000)
    rising = pd.concat([table()[0][:1]] * 4000, ignore_index=True)

    for column in "age", "rate":
        log_odds = np.diff(classifier.predict_log_proba(rising.assign(**{column: np.r_[-sizes[::-1], sizes]})))[:, 0]
        assert np.diff(log_odds).min() > -1e-9
    assert on_other_rows(classifier, dirt) > on_clean_table(model, dirt) - 0.02


@pytest.mark.parametrize("monotone", [None, {"amount": True}], ids=["free", "monotone"])
@pytest.mark.parametrize("model", [pp.Logistic(), pp.Additive()], ids=repr)
def test_a_rare_class_of_huge_amounts_is_found(model, monotone):
    generator = np.random.default_rng(0)
    is_fraud = generator.random(6000) < 0.01
    X = pd.DataFrame({"amount": np.where(is_fraud, 10 ** generator.uniform(4, 7, 6000), generator.normal(50, 9, 6000))})

    decided = pp.Classifier(model, monotone=monotone).fit(X[:2000], is_fraud[:2000]).predict(X[2000:])

    assert (decided == is_fraud[2000:]).all()


@pytest.mark.parametrize(("classes", "far_rows", "own_class"), [(10, 3, True), (10, 4, False), (2, 5, False)])
@pytest.mark.parametrize("model", [pp.LDA(), pp.Logistic(), pp.KNN(3)], ids=repr)
def test_even_a_few_far_rows_tell_their_class(model, classes, far_rows, own_class):
    generator = np.random.default_rng(0)
    y = np.arange(2000) % classes
    X = generator.normal(size=(2000, 3)) + np.outer(y, [0, 0.3, 0])
    X[:far_rows, 0] += 50
    y[:far_rows] = classes if own_class else 1

    decided = pp.Classifier(model).fit(X, y).predict(generator.normal(size=(200, 3)) + np.array([50, 0.5, 0]))

    assert (decided == y[0]).mean() > 0.9


def test_a_heavy_far_row_tells_as_much_as_its_copies():
    generator = np.random.default_rng(0)
    x, y = np.r_[generator.uniform(10, 40, 500), 500, 600][:, None], np.r_[generator.random(500) < 0.4, True, True]
    weight = np.r_[np.ones(500), 200, 200]

    probabilities = pp.Classifier(pp.Logistic()).fit(x, y, weight).predict_proba([[40], [550]])[:, 1]

    assert probabilities == pytest.approx([0.4, 1], abs=0.1)


@pytest.mark.parametrize(("code", "blanks"), [(999, 0.8), (-1, 0.6)])
def test_a_code_is_found_in_a_column_that_is_mostly_blank(code, blanks):
    X, y = applicants(0, 2000)
    draw = np.random.default_rng(0).random(2000)
    X["age"] = X["age"].mask(draw < blanks).mask(draw > 0.9, code)

    ((_, band),) = pp.Classifier().fit(X, y).pipeline.far_values.bands

    assert (band.low, band.high, band.treatment) == (code, code, "missing")


@pytest.mark.parametrize("model", [pp.QDA(), pp.NaiveBayes(), pp.Logistic()], ids=repr)
def test_a_wild_cell_is_found_in_a_rare_flag(model):
    y = np.arange(100) < 8
    X = np.c_[y, np.random.default_rng(0).normal(size=100)]
    dirty = X.copy()
    dirty[50, 0] = 40_000

    assert pp.Classifier(model).fit(dirty, y).score(X, y) == 1


def test_a_wild_cell_does_not_cap_the_values_of_later_rows():
    generator = np.random.default_rng(0)
    age = np.r_[400, generator.uniform(18, 50, 1000), generator.uniform(50, 80, 3000)][:, None]
    y = age[:, 0] + 5 * generator.normal(size=len(age)) > 60
    classifier = pp.Classifier().fit(age[:1001], y[:1001])

    assert classifier.partial_fit(age[1001:], y[1001:]).score(age[1001:], y[1001:]) > 0.8
    with pytest.warns(pp.Caution, match="much of this batch"):
        classifier.partial_fit(age[1001:] + 100, y[1001:])


def test_a_threshold_far_out_in_a_long_tail_is_kept():
    amount = np.random.default_rng(0).lognormal(0, 2.5, (40_000, 1))
    y = amount[:, 0] > np.quantile(amount, 0.99)

    decided = pp.Classifier(pp.Logistic()).fit(amount[:5000], y[:5000]).predict(amount)

    assert decided[y].mean() > 0.7 and y[decided].mean() > 0.7


def test_one_wild_cell_is_found_among_more_rows_than_are_sampled(run):
    X, y = applicants(0, 30_000)
    X.loc[12_345, "age"] = 1e9
    X.assign(label=y).to_csv("rows.csv", index=False)

    run("train", "model=lda", "data.path=rows.csv", "data.stream=true", "report=false", "output_dir=out")

    for classifier in pp.Classifier().fit(X, y), pp.load("out"):
        assert on_other_rows(classifier, None) > on_clean_table("lda", None) - 0.01


@pytest.mark.parametrize("dirt", ["a wild cell", "a code", "a near code", "codes and a wild cell"])
def test_batches_learn_without_their_wild_cells(dirt):
    (X, y, _), classifier = table(dirt), pp.Classifier()

    with pytest.warns(pp.Note, match="far outside"):
        for start in range(0, len(X), 300):
            classifier.partial_fit(X[start : start + 300], y[start : start + 300])

    assert on_other_rows(classifier, dirt) > on_clean_table("lda", dirt) - 0.02


def test_small_batches_of_skewed_columns_still_add_up_to_one_fit():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    classifier = pp.Classifier()

    for rows in np.array_split(np.arange(len(y)), 3):
        classifier.partial_fit(X[rows], y[rows])

    np.testing.assert_allclose(classifier.predict_proba(X), pp.Classifier().fit(X, y).predict_proba(X), atol=1e-6)


def test_leave_one_out_tames_them_as_any_other_folds_do():
    X, y = applicants(0, 60)
    X = X.drop(columns="home")
    X.loc[0, "age"] = 40_000

    found, expected = (pp.cross_validate(pp.LDA(), X, y, folds).log_proba for folds in ("loo", LeaveOneOut()))

    np.testing.assert_allclose(found, expected)


def test_a_network_that_is_built_for_so_many_inputs_gets_no_more():
    X, y, _ = table("a telling code")

    classifier = pp.Classifier(pp.Network(nn.Linear(3, 2), epochs=1)).fit(X.drop(columns="home"), y)

    assert [band.treatment for _, band in classifier.pipeline.far_values.bands] == ["clipped"]


def test_a_wild_cell_hides_no_clusters_and_a_far_cluster_stays_one():
    generator = np.random.default_rng(0)
    group = np.repeat([0, 1, 2], [297, 298, 5])
    x = generator.normal(size=(600, 1)) + np.array([0, 10, 60])[group, None]
    x[0] = -1e9

    labels = pp.Clusterer(k=3).fit(x).labels_

    assert (pd.crosstab(group, labels) > 0).sum(axis=None) == 3


def test_the_note_spells_a_far_date_as_a_date():
    X, y = applicants(0, 500)
    days = np.datetime64("2020-01-01", "s") + np.arange(500) * 86_400
    X["end"] = np.where(X.index % 20 == 0, np.datetime64("9999-12-31", "s"), days)

    with pytest.warns(pp.Note, match=r"in 'end', 9999-12-31 \(25 rows\) counts as missing"):
        pp.Classifier().fit(X, y)
