from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import log_loss, roc_auc_score

import ptpattern as pp
from ptpattern.metrics.by_group import groups_of, with_groups

LOANS = Path(__file__).parents[2] / "examples" / "loans.csv"
pytestmark = pytest.mark.filterwarnings("ignore::ptpattern.Note")


@pytest.fixture(scope="module")
def loans():
    return pp.read_table(LOANS, "outcome")


def test_the_figures_are_pandas_on_the_same_predictions(loans):
    X, y = loans
    fitted = pp.Classifier(pp.Logistic(), drop=["home"], coverage=0.9).fit(X[:500], y[:500])
    X, y = X[500:], y[500:].astype(str)
    table = pp.evaluate(fitted, X, y, by="home").by_group
    rows = pd.DataFrame({"y": y, "said": fitted.predict(X), "p": fitted.predict_proba(X)[:, 1]})
    rows["covered"] = fitted.predict_set(X)[np.arange(len(X)), (y == "good").astype(int)]
    assert list(table.index) == ["owner", "parents", "rent"] and table.index.name == "home"
    for home, own in rows.groupby(X["home"], observed=True):
        good = own[own.y == "good"]
        interval = binomtest((good.said == "good").sum(), len(good)).proportion_ci(method="wilson")
        expected = {
            "rows": len(own),
            "accuracy": (own.y == own.said).mean(),
            "recall_good": (good.said == "good").mean(),
            "recall_good_low": interval.low,
            "recall_good_high": interval.high,
            "share_bad": (own.said == "bad").mean(),
            "coverage": own.covered.mean(),
            "auroc": roc_auc_score(own.y, own.p),
            "log_loss": log_loss(own.y, own.p),
        }
        assert table.loc[home, list(expected)].to_dict() == pytest.approx(expected)
    assert "the share called 'bad' is" in table.loc["rent", "differs"]


def test_numbers_are_cut_into_bands_and_rates_are_weighted(loans):
    X, y = loans
    weight = 1.0 + np.arange(len(y)) % 3
    evaluation = pp.cross_validate(pp.LDA(), X, y, repeats=2, sample_weight=weight, by="income")
    table, at = evaluation.by_group, evaluation.positions
    assert len(table) == 6 and table["rows"].sum() == len(y) and table.loc["(missing)", "rows"] == X.income.isna().sum()
    for band in table.index[:-1]:
        inside = X.income.between(*map(float, band.split(" to "))).to_numpy()[at]
        right = (evaluation.predictions == y.to_numpy()[at])[inside]
        assert table.loc[band, "accuracy"] == pytest.approx(np.average(right, weights=weight[at][inside]))


def test_spellings_are_one_group_and_a_lone_row_has_one(loans):
    by = ["North", "north", " North.", "South"] * 224 + [None, "", "South", "Isle"]
    table = pp.cross_validate(pp.LDA(), *loans, by=by).by_group
    assert table["rows"].to_dict() == {"Isle": 1, "North": 672, "South": 225, "(missing)": 2}


def test_codes_stay_apart_a_common_maximum_is_a_band_and_a_metric_may_fail_in_a_group(loans):
    def loss(y, probabilities):
        return log_loss(y, probabilities)

    rows = np.arange(900)
    codes = pd.Series(rows % 30, dtype="category")
    assert list(pp.cross_validate(pp.LDA(), *loans, by=codes).by_group.index) == list(range(30))
    assert list(groups_of(rows.clip(max=50), None, 900).cat.categories) == ["0 to 49", "50"]
    table = pp.cross_validate(pp.LDA(), *loans, by=rows == 0, metric=loss).by_group
    assert list(table["loss"].isna()) == [False, True]


@pytest.mark.parametrize("copies", [1, 5])
def test_groups_that_are_alike_are_seldom_said_to_differ(loans, copies):
    X, y = (part[:300].loc[np.repeat(np.arange(300), copies)] for part in loans)
    evaluation, alarms = pp.cross_validate(pp.LDA(), X, y, groups=X.index), 0
    for seed in range(40):
        by = np.repeat(np.random.default_rng(seed).integers(3, size=300), copies)
        alarms += any(with_groups(evaluation, groups_of(by, X, len(X))).by_group["differs"])
    assert alarms <= 4


@pytest.mark.parametrize(("by", "message"), [("hom", "Did you mean 'home'"), ("loan_id", "limit is 200"), ([1], "900")])
def test_a_wrong_column_is_refused(loans, by, message):
    with pytest.raises(pp.InputError, match=message):
        pp.cross_validate(pp.LDA(), *loans, by=by)


def test_a_run_writes_the_groups_of_a_column_that_is_no_feature(run, loans):
    data = f"data.path={LOANS}", "data.by=age", "report=false"
    outcome = run("train", "model=logistic", *data, "data.drop=[age]", "output_dir=out")
    expected = pp.cross_validate(pp.Classifier(pp.Logistic(), drop=["age"]), *loans, by="age").by_group
    written = pd.read_csv("out/groups.csv", index_col="age")
    pd.testing.assert_frame_equal(written.drop(columns="differs"), expected.drop(columns="differs"), atol=1e-4)
    assert "Groups" in outcome.out and "age" not in pp.load("out").schema_.columns.names
    assert run("evaluate", "model_path=out", *data, "output_dir=checked").status == 0
    assert list(pd.read_csv("checked/groups.csv")["age"]) == list(expected.index)
    run("train", "like=out", data[0], "report=false", "output_dir=again")
    assert Path("again/groups.csv").read_bytes() == Path("out/groups.csv").read_bytes()
    assert "no effect on predict" in run("predict", "model_path=out", *data[:2]).err


def test_the_summary_gives_a_difference_whole_whatever_its_class_is_called(run):
    pd.read_csv(LOANS).replace({"outcome": {"bad": "bad; the worst"}}).to_csv("loans.csv", index=False)

    outcome = run("train", "model=logistic", "data.path=loans.csv", "data.by=home", "report=false", "output_dir=out")

    assert "For 'rent', the share called 'bad; the worst' is" in " ".join(outcome.out.split())


@pytest.mark.slow
def test_the_report_shows_the_groups_and_the_scorecard(run):
    run("train", "model=additive", f"data.path={LOANS}", "data.by=home", "output_dir=out")
    page = Path("out/report.html").read_text()
    assert all(text in page for text in ("Recall of &#39;good&#39;", "differ beyond chance", "<h2>Scorecard"))
    assert "could not be drawn" not in page
    np.testing.assert_allclose(pd.read_csv("out/scorecard.csv")["points"], pp.load("out").scorecard()["points"], 1e-5)


@pytest.mark.parametrize("symbolic", [["branch"], ["BRANCH"], [1]])
def test_numbers_that_are_declared_categories_are_not_cut_into_bands(symbolic):
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"x": generator.normal(size=600), "branch": generator.integers(1, 16, 600)})
    y, classifier = X["x"] > 0, pp.Classifier(symbolic=symbolic)

    validated = pp.cross_validate(classifier, X, y, by="branch")
    evaluated = pp.evaluate(classifier.fit(X[:300], y[:300]), X[300:], y[300:], by=X["branch"][300:])

    assert validated.by_group.index.tolist() == evaluated.by_group.index.tolist() == list(range(1, 16))


def test_a_group_that_is_spelt_like_the_missing_values_stays_apart_from_them():
    x = np.random.default_rng(0).normal(size=(300, 1))

    found = pp.cross_validate(pp.LDA(), x, x[:, 0] > 0, by=["own"] * 150 + ["(missing)"] * 100 + [None] * 50)

    assert found.by_group["rows"].to_dict() == {"own": 150, "(missing)": 100, "((missing))": 50}
