import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import ptpattern as pp
from tests.grid.by_hand import added_up, bin_of


def table(seed=0, rows=900):
    generator = np.random.default_rng(seed)
    income, age = generator.lognormal(7, 0.5, rows).round(), generator.uniform(18, 70, rows)
    X = pd.DataFrame({"home": generator.choice(["own", "rent", "other"], rows), "income": income, "age": age})
    wealth, years = np.log(income) - 7, (age - 44) / 15
    odds = 2 * wealth - years**2 + 4 * wealth * years + 2 * (X.home == "own") * years + 1
    X.loc[::9, "income"], X.loc[::31, "home"] = np.nan, None
    return X, np.where(generator.logistic(size=rows) < odds, "10", "9")  # 10 is the greater, though it sorts first


@pytest.mark.filterwarnings("ignore::ptpattern.Caution")
@pytest.mark.parametrize(
    "classifier",
    [
        pp.Classifier(pp.Additive()),
        pp.Classifier(pp.Additive(), [pp.Standardize()], calibration="temperature", priors="uniform"),
        pp.Classifier(pp.Logistic()),
        pp.Classifier(pp.LDA(), [pp.Standardize(), pp.PCA(2)]),
        pp.Classifier(pp.LeastSquares()),
    ],
)
def test_the_table_alone_gives_the_log_odds_of_any_row(classifier):
    card, rows = classifier.fit(*table()).scorecard(), table(1, 60)[0]
    rows.loc[1:4, "income"], rows.loc[3:6, "age"] = [-5, 0, 1e5, 1e6], [0, 200, np.nan, 18]
    expected = -np.diff(classifier.predict_log_proba(rows))[:, 0]
    np.testing.assert_allclose(added_up(card, rows), expected, atol=1e-6)
    assert set(card["of"]) == {"10"} and np.allclose(2 ** (card["points"] / 20), np.exp(card["log_odds"]))
    assert ({"income & age", "home & age"} <= set(card["term"])) == isinstance(classifier.model, pp.Additive)


def test_the_curves_show_the_scorecards_terms():
    X, y = table()
    fitted = pp.Classifier(pp.Additive()).fit(X, y)
    line = pp.plot.curve(fitted, X, y, "age", Figure().add_subplot()).lines[0]
    bins = fitted.scorecard().query("term == 'age'")
    np.testing.assert_allclose(line.get_ydata(), [bin_of(bins, age) for age in line.get_xdata()], atol=1e-6)
    assert line.get_label() == "10 against 9"


@pytest.mark.parametrize(
    ("classifier", "message"),
    [
        (pp.Classifier(pp.QDA()), "qda has no scorecard"),
        (pp.Classifier(pp.Additive(), [pp.PCA()]), "mix the columns"),
        (pp.Classifier(pp.Logistic(), [pp.Log()]), "the step log"),
    ],
)
def test_what_is_no_sum_of_terms_is_refused(classifier, message):
    with pytest.raises(pp.InputError, match=message):
        classifier.fit(*table(rows=200)).scorecard()


def test_more_classes_are_refused_and_an_isotonic_curve_is_named(blobs):
    with pytest.raises(pp.InputError, match="two classes"):
        pp.Classifier().fit(*blobs).scorecard()
    plain = pp.Classifier(pp.Logistic()).fit(*table())
    with pytest.warns(pp.Note, match="before the isotonic"):
        card = pp.Classifier(pp.Logistic(), calibration="isotonic").fit(*table()).scorecard()
    pd.testing.assert_frame_equal(card, plain.scorecard())


def test_far_dates_and_a_wide_category_have_their_bins():
    X, y = table()
    X["end"] = np.resize(np.array(["2020-01-01", "2021-06-30", "9999-12-31"], "M8[s]"), len(X))
    X["home"] = [f"street {number % 120}" for number in range(len(X))]
    fitted = pp.Classifier(pp.Additive(pairs=0), symbolic=["home"]).fit(X, y)
    bins = fitted.scorecard().groupby("term")["bin"].agg(list)
    assert len(bins["home"]) == 121 and bins["end"][-2] == "9999-12-31 or more"
