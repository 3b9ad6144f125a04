import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, TimeSeriesSplit

import ptpattern as pp
from ptpattern.training.inner_split import InnerSplit
from tests.conftest import quick


@pytest.fixture
def turning():
    """Shuffled rows whose boundary turns over the days."""
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(900, 2)), columns=["a", "b"]).assign(day=generator.integers(0, 90, 900))
    angle = X["day"] / 90 * 2 * np.pi
    return X, (X["a"] * np.cos(angle) + X["b"] * np.sin(angle) > 0).to_numpy()


def test_a_changing_rule_scores_lower_with_time(turning):
    X, y = turning

    shuffled, forward = (pp.cross_validate(pp.KNN(), X, y, time=time).metrics["accuracy"] for time in (None, X["day"]))

    assert forward < shuffled - 0.08


@pytest.mark.parametrize("folds", [2, 5, "holdout", "auto"])
@pytest.mark.parametrize("grouped", [False, True])
def test_every_fold_learns_from_earlier_rows_only(folds, grouped, turning):
    X, y = turning
    day, groups = X["day"].to_numpy(), X["day"].to_numpy() // 7 if grouped else None

    splits = pp.select_order(pp.LDA(), X, y, {}, folds, groups=groups, time="day").cv.splits

    assert all(day[train].max() < day[test].min() for train, test in splits)
    assert not grouped or not any(set(groups[train]) & set(groups[test]) for train, test in splits)
    assert max(day[test].max() for _, test in splits) == day.max()


@pytest.mark.parametrize(
    "form", [lambda d: d, lambda d: d.dt.strftime("%d/%m/%Y"), lambda d: d.dt.to_period("D"), list]
)
def test_dates_in_any_form_give_the_same_folds(form, turning):
    X, y = turning
    dates = pd.to_datetime(X["day"], unit="D", origin="2023-11-20")

    positions = [pp.cross_validate(pp.LDA(), X, y, time=time).positions for time in (X["day"], form(dates))]

    np.testing.assert_array_equal(*positions)


@pytest.mark.parametrize(
    "options",
    [{"model": quick(name)} for name in ("mlp", "soft_knn", "kernel", "boosting")] + [{"finetuning": True}],
    ids=["mlp", "soft_knn", "kernel", "boosting", "finetuning"],
)
def test_inner_splits_hold_out_later_rows_too(options, turning, monkeypatch):
    X, y = turning
    held_out, gaps = InnerSplit.held_out, []

    def watched(split):
        if rows := held_out(split):
            gaps.append(int(rows.time.min() - split.kept().parts[0].time.max()))
        return rows

    monkeypatch.setattr(InnerSplit, "held_out", watched)
    pp.Classifier(**options).fit(X, y, time=X["day"])

    assert min(gaps) > 0


@pytest.mark.parametrize(
    ("options", "stand_ins"),
    [({"model": pp.Ensemble([pp.LDA()])}, 0), ({"coverage": 0.9}, 3)],
    ids=["ensemble", "coverage"],
)
def test_the_folds_inside_a_fit_learn_from_the_past_alone(options, stand_ins, turning, monkeypatch):
    """The stand-ins for the saved model come last, and give only the scale of its scores."""
    X, y = turning
    statistics, last_days, is_of_the_past = pp.LDA.statistics, [], []

    def watched(model, data):
        days = data.parts[0].time
        is_of_the_past.append(len(days) == (X["day"] <= int(days.max())).sum())
        last_days.append(int(days.max()))
        return statistics(model, data)

    monkeypatch.setattr(pp.LDA, "statistics", watched)
    pp.Classifier(**options).fit(X, y, time=X["day"])

    assert is_of_the_past == [True] * 6 + [False] * stand_ins
    assert len(set(last_days[:6])) == 6 and max(last_days) == 89


def test_target_statistics_come_from_earlier_rows():
    X, day = pd.DataFrame({"shop": list("ab") * 100}), np.arange(200)
    labels = [np.where(day < 100, day % 2, later) for later in (day % 2, 1 - day % 2)]

    stored = [pp.Classifier(pp.KNN(), [pp.TargetEncode(1)]).fit(X, y, time=day).model_.rows_ for y in labels]

    np.testing.assert_array_equal(stored[0][:120], stored[1][:120])
    assert (stored[0][120:] != stored[1][120:]).any()


def test_the_ensemble_of_a_comparison_has_learnt_the_latest_rows(turning):
    X, y = turning

    comparison = pp.compare(X, y, models=["lda", "additive", "ensemble"], finetune=False, time=X["day"])

    assert {int(fit[-1].counts_.sum()) for fit in comparison.best.model_.models_} == {len(y)}


def test_a_class_may_first_come_late(model, blobs):
    x, y = blobs

    assert pp.cross_validate(model, x, y, 2, time=np.arange(len(y))).metrics["per_class"]["2"]["recall"] <= isinstance(
        model, pp.Rules
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"folds": "loo"}, "shuffle the past"),
        ({"repeats": 2}, "shuffle the past"),
        ({"folds": KFold(3)}, "after those that they test"),
        ({"time": [1] * 900}, "same time"),
        ({"time": [1, None] * 450}, "missing in row 1"),
        ({"time": ["spring", "autumn"] * 450}, "not all dates"),
        ({"groups": np.arange(900) % 3}, "every group"),
    ],
)
def test_what_would_mix_past_and_future_is_refused(options, words, turning):
    with pytest.raises(pp.InputError, match=words):
        pp.cross_validate(pp.LDA(), *turning, **{"time": np.arange(900)} | options)


def test_a_splitter_that_goes_forward_is_taken(turning):
    assert pp.cross_validate(pp.LDA(), *turning, TimeSeriesSplit(2), time=np.arange(900)).metrics["rows"] == 600


def test_the_command_takes_the_time_from_a_column_that_is_then_no_feature(run, turning):
    X, y = turning
    dates = pd.to_datetime(X["day"], unit="D", origin="2023-11-20").dt.strftime("%d.%m.%Y")
    X.assign(label=y, day=dates).to_csv("rows.csv", index=False)
    train = "train", "model=knn", "data.path=rows.csv", "data.time=day", "report=false"

    outcome = run(*train, "output_dir=out")
    kept = run(*train, "data.keep=[day]", "output_dir=kept")

    assert "learning from the past" in " ".join(outcome.out.split())
    expected = pp.cross_validate(pp.KNN(), X[["a", "b"]], y, time=X["day"]).metrics["accuracy"]
    assert outcome.result()["validation"]["accuracy"] == expected
    assert (outcome.result()["data"]["dates"], kept.result("kept")["data"]["dates"]) == ([], ["day"])
    X[["a", "b"]].to_csv("new.csv", index=False)
    assert run("predict", "model_path=out", "data.path=new.csv").status == 0


def test_early_rows_of_no_weight_are_no_past_to_learn_from(turning):
    X, y = turning
    options = {"time": np.arange(900), "sample_weight": np.arange(900) > 200}

    assert pp.cross_validate(pp.LDA(), X, y, **options).metrics["rows"] == 600
    with pytest.raises(pp.InputError, match="all have the weight 0"):
        pp.cross_validate(pp.LDA(), X, y, "holdout", time=-np.arange(900), sample_weight=options["sample_weight"])


@pytest.mark.parametrize("new_share", [0, 0.1, 1])
def test_early_stopping_has_the_latest_rows_even_if_their_groups_are_old(new_share):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1000, 2))
    y = X[:, 0] + generator.normal(size=1000) > 0
    is_new = (np.arange(1000) >= 900) & (generator.random(1000) < new_share)
    customer = np.arange(1000) % 50 + 50 * is_new
    model = pp.Boosting(refit=False)

    grouped = pp.Classifier(model).fit(X, y, groups=customer, time=np.arange(1000))

    by_time_alone = pp.Classifier(model).fit(X, y, time=np.arange(1000))
    np.testing.assert_array_equal(grouped.predict_proba(X), by_time_alone.predict_proba(X))
