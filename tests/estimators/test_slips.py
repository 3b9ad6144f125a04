"""Tables and labels as pandas hands them over: each slip gets a message, and its clean twin gets none."""

import numpy as np
import pandas as pd
import pytest

import ptpattern as pp

pytestmark = pytest.mark.filterwarnings("error::ptpattern.errors.Caution")


@pytest.fixture
def table():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
    return X, pd.Series(np.where(X["a"] > 0, "yes", "no"))


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups", "time", "by"])
def test_a_series_in_another_order_than_the_table_is_named(table, name):
    X, y = table
    series = y if name in ("y", "by") else pd.Series(1 + np.arange(200))
    shuffled = series.sample(frac=1, random_state=0)

    with pytest.warns(pp.Caution, match=f"^{name} has the index of X in another order"):
        pp.cross_validate(pp.LDA(), X, **{"y": y, name: shuffled})
    for clean in shuffled.loc[X.index], shuffled.to_numpy(), series.set_axis(X.index + 1000):
        pp.cross_validate(pp.LDA(), X, **{"y": y, name: clean})


@pytest.mark.parametrize("judge", [pp.Classifier.score, pp.evaluate, pp.Classifier.calibrate])
def test_so_it_is_where_a_fitted_model_is_judged(table, judge):
    X, y = table

    with pytest.warns(pp.Caution, match="another order"):
        judge(pp.Classifier().fit(X[:100], y[:100]), X[100:].sort_values("c"), y[100:])


@pytest.mark.parametrize("names", [[400, 450, 500], [0, 1, 2], [3, 2, 1]])
def test_columns_that_are_named_by_numbers_are_matched_by_them(table, names, tmp_path):
    X = table[0].set_axis(names, axis=1)
    (fitted := pp.Classifier().fit(X, table[1])).save(tmp_path / "model")

    for queries in X[names[::-1]], X.to_numpy(), X.set_axis([7, 8, 9], axis=1), table[0]:
        np.testing.assert_array_equal(pp.load(tmp_path / "model").predict_proba(queries), fitted.predict_proba(X))


def test_an_index_of_another_kind_is_no_other_order(table):
    X, y = table

    assert pp.Classifier().fit(X, y.set_axis(pd.MultiIndex.from_product([range(100), range(2)]))).score(X, y) > 0.95


def test_prices_are_no_missing_values(table):
    pp.Classifier().fit(table[0].assign(price=[4.99, 9.99, 19.99, 99.99] * 50), table[1])


@pytest.mark.parametrize(("slip", "words"), [("yes ", "'yes' and 'yes '"), ("Yes", "'Yes' and 'yes'"), ("", "empty")])
def test_a_label_that_is_nearly_another_is_named(table, slip, words):
    X, y = table

    with pytest.warns(pp.Caution, match=words):
        pp.Classifier().fit(X, y.mask(X["a"] > 1, slip))
    pp.Classifier().fit(X, y.map({"yes": "A", "no": "a"}))


@pytest.mark.parametrize("labelled", [lambda a: pd.cut(a, [-9, 0, 9]), lambda a: (a > 0) / 2], ids=["bands", "halves"])
def test_any_labels_that_are_fitted_are_scored(table, labelled):
    X, y = table

    assert pp.Classifier().fit(X, labelled(X["a"])).score(X, labelled(X["a"])) == pp.Classifier().fit(X, y).score(X, y)


@pytest.mark.parametrize("code", [-999, 99, 999999, -999.25])
@pytest.mark.parametrize("form", [np.asarray, lambda X: X, lambda X: X.astype("Float64")], ids=["array", "frame", "NA"])
def test_a_number_that_stands_for_a_missing_value_is_taken_for_one(table, code, form):
    X, y = table
    is_unknown = X.index % 20 == 0
    blank, coded = (form(X.assign(b=X["b"].mask(is_unknown, cell))) for cell in (np.nan, code))

    with pytest.warns(pp.Note, match=f"{code} \\(10 rows\\) counts as missing"):
        found = pp.Classifier().fit(coded, y).predict_proba(coded)

    np.testing.assert_allclose(found, pp.Classifier().fit(blank, y).predict_proba(blank), atol=1e-12)
    for ordinary in np.linspace(0, code, 10).repeat(20), code * is_unknown:
        assert pp.Classifier().fit(form(X.assign(b=ordinary)), y).pipeline.far_values is None


@pytest.mark.filterwarnings("default::ptpattern.errors.Note")
@pytest.mark.parametrize("command", [("train", "model=lda"), ("compare", "models=[lda,qda,ensemble]")], ids=str)
def test_the_command_says_so_once(table, run, command):
    X, y = table
    X.assign(b=(10 * X["b"]).astype(int).mask(X.index % 20 == 0, -999), label=y).to_csv("rows.csv", index=False)
    options = *command, "data.path=rows.csv", "report=false"

    assert run(*options).err.count("in 'b', -999") == 1
    assert (declared := run(*options, "data.missing=['-999']")).status == 0 and "-999" not in declared.err


@pytest.mark.parametrize("missing", [None, np.nan, "", " "])
@pytest.mark.parametrize("form", [list, pd.Series])
def test_a_row_with_no_group_is_refused(table, missing, form):
    groups = [f"g{row % 20}" if row != 5 else missing for row in range(200)]

    with pytest.raises(pp.InputError, match="groups is missing in 1 of the rows, first in row 5"):
        pp.cross_validate(pp.LDA(), *table, groups=form(groups))
    with pytest.raises(pp.InputError, match="groups is missing"):
        pp.Classifier().fit(*table, groups=np.r_[np.nan, np.arange(199)])
