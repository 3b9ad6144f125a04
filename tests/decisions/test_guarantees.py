import math
import re

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import ptpattern as pp
from ptpattern.decisions.thresholds import Ranking

EVERYTHING = {"calibration": "isotonic", "max_error": 0.3, "coverage": 0.8, "unfamiliar": 0.1}


@pytest.fixture(scope="module")
def fitted(draw):
    return pp.select_order(pp.LDA(), *draw(6000, 0), {}).best


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.integers(-9, 9), min_size=1, max_size=40), st.integers(1, 19))
def test_the_threshold_is_the_order_statistic_of_conformal_prediction(scores, twentieths):
    rank = math.ceil((len(scores) + 1) * twentieths / 20)

    found = Ranking.of(np.array(scores, float), np.ones(len(scores))).misses().first_within(1 - twentieths / 20)

    assert found == (pytest.approx(sorted(scores)[-rank], abs=1e-5) if rank <= len(scores) else None)


@pytest.mark.parametrize("target", ["fraud", "fair"])
@pytest.mark.parametrize(("aim", "level"), [("recall", 0.9), ("false_alarms", 0.05), ("precision", 0.9)])
def test_an_operating_point_holds_on_new_rows(target, aim, level, fitted, draw):
    X, y = draw(30_000, 1)
    tuned = fitted.with_decision(operating_point={"class": target, aim: level})
    decided = tuned.decide(X)
    called, is_own = tuned.predict(X) == target, y == target
    rates = {
        "recall": called[is_own].mean(),
        "false_alarms": called[~is_own].mean(),
        "precision": is_own[called].mean(),
    }

    assert rates[aim] == pytest.approx(level, abs=0.03)
    assert ((decided["log_likelihood_ratio"] > decided["threshold"]) == (decided["prediction"] == "fraud")).all()


def test_the_precision_is_that_under_the_priors(draw):
    options = {"priors": {"fair": 0.9, "fraud": 0.1}, "operating_point": {"class": "fraud", "precision": 0.6}}
    tuned = pp.Classifier(**options).fit(*draw(10_000, 0, share=0.5))
    X, y = draw(30_000, 1, share=0.1)

    assert (y[tuned.predict(X) == "fraud"] == "fraud").mean() == pytest.approx(0.6, abs=0.04)


def test_rejection_holds_the_error_and_rejects_little_more_than_it_must(fitted, draw):
    X, y = draw(30_000, 1)
    decided = fitted.with_decision(max_error=0.02).decide(X)
    wrong = (decided["prediction"] != y).to_numpy()
    possible = (wrong[decided["risk"].argsort()].cumsum() <= 0.02 * np.arange(1, len(y) + 1)).mean()

    assert wrong[~decided["rejected"]].mean() < 0.024
    assert (~decided["rejected"]).mean() > 0.85 * possible


@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize("model", [pp.LDA(), pp.KNN(5)], ids=repr)
def test_sets_cover(model, by_class, draw):
    tuned = pp.Classifier(model).fit(*draw(1000, 0)).calibrate(*draw(6000, 2), coverage=0.9, coverage_by_class=by_class)
    X, y = draw(10_000, 1)
    sets = tuned.predict_set(X)
    covered = sets[np.arange(len(y)), (y == "fraud") * 1]
    shares = [covered[y == name].mean() for name in tuned.classes_] if by_class else [covered.mean()]

    assert min(shares) > 0.875
    assert isinstance(model, pp.KNN) or max(shares) < 0.925  # votes tie, and so cover more
    assert tuned.decide(X)["set"].tolist() == [tuple(tuned.classes_[row]) for row in sets]


def test_coverage_is_exact_on_average_with_few_fresh_rows(draw):
    fitted, (X, y) = pp.Classifier().fit(*draw(500, 0)), draw(2000, 1)
    own = np.arange(len(y)), (y == "fraud") * 1

    shares = [fitted.calibrate(*draw(19, seed), coverage=0.8).predict_set(X)[own].mean() for seed in range(2, 152)]

    assert np.mean(shares) == pytest.approx(0.8, abs=0.025)


@pytest.mark.parametrize(
    ("name", "ask"),
    [
        ("recall", lambda level: {"operating_point": {"class": "fraud", "recall": level}}),
        ("precision", lambda level: {"operating_point": {"class": "fraud", "precision": level}}),
        ("false_alarms", lambda level: {"operating_point": {"class": "fraud", "false_alarms": level}}),
        ("max_error", lambda level: {"max_error": level}),
        ("coverage", lambda level: {"coverage": level, "coverage_by_class": True}),
    ],
)
def test_what_is_out_of_reach_is_refused_with_what_can_be(name, ask, draw):
    few = pp.select_order(pp.LDA(), *draw(150, 0), {}).best

    with pytest.raises(pp.InputError, match=name) as refusal:
        few.with_decision(**ask(0.001 if name in ("false_alarms", "max_error") else 0.999))

    offer = float(re.search(r"promise ([\d.]+) at best", str(refusal.value))[1])
    assert len(set(few.with_decision(**ask(offer)).predict(draw(500, 1)[0]))) == 2


def test_a_recall_that_takes_calling_every_row_is_refused(draw):
    with pytest.raises(pp.InputError, match="at best"):
        pp.cross_validate(pp.Classifier(pp.KNN(1), operating_point={"class": "fraud", "recall": 0.95}), *draw(800, 0))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"costs": {"fraud": {"fair": 5}}, "operating_point": {"class": "fraud", "recall": 0.9}}, "do not go together"),
        ({"reject_cost": 0.1, "max_error": 0.1}, "do not go together"),
        ({"priors": "estimate", "coverage": 0.9}, "known shares"),
        ({"coverage_by_class": True}, "needs a coverage"),
        ({"coverage": 90}, "below 1"),
        ({"calibration": "platt"}, "one of"),
        ({"operating_point": {"class": "Fraud", "recall": 0.9}}, "names the class"),
        ({"operating_point": {"class": "fraud", "recall": 0.9, "precision": 0.5}}, "one of"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, words, fitted):
    with pytest.raises(pp.InputError, match=words):
        fitted.with_decision(**options)


def test_a_choice_at_an_operating_point_goes_by_its_other_side(draw):
    template = pp.Classifier(pp.KNN(), operating_point={"class": "fraud", "recall": 0.8})
    X, y = draw(1500, 0)

    selection = pp.select_order(template, X, y, {"k": [1, 41]})

    called = selection.winner.evaluation.predictions == "fraud"
    assert selection.best_params == {"k": 41}
    assert selection.table["false_alarms"].tolist() == pytest.approx([1, called[y == "fair"].mean()])
    assert 0.8 <= called[y == "fraud"].mean() == pytest.approx(selection.metrics["recall"])


def test_the_sample_is_bounded_and_keeps_a_rare_class_whole(draw):
    X, y = draw(60_000, 0, share=0.005)

    held = pp.select_order(pp.LDA(), X, y, {}).best.held_out_

    assert len(held) <= 20_000
    assert held.y.bincount(held.weight).tolist() == pytest.approx([(y == "fair").sum(), (y == "fraud").sum()])
    assert held.y.sum() == (y == "fraud").sum()


def test_every_model_keeps_its_decision_and_its_held_out_rows_in_its_file(mixed_model, mixed, tmp_path):
    X, y = mixed
    tuned = pp.select_order(mixed_model, X, y, {}, folds=2).best.with_decision(**EVERYTHING | {"max_error": 0.6})
    tuned.save(tmp_path / "model")

    loaded = pp.load(tmp_path / "model")

    pd.testing.assert_frame_equal(loaded.decide(X, probabilities=True), tuned.decide(X, probabilities=True))
    np.testing.assert_array_equal(*(each.with_decision(coverage=0.9).predict_set(X) for each in (loaded, tuned)))
    pd.testing.assert_frame_equal(loaded.explain(X[:3]), tuned.explain(X[:3]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [EVERYTHING, {"calibration": "temperature", "operating_point": {"class": "high", "recall": 0.9}}]
)
def test_a_graph_carries_the_decision(options, mixed, tmp_path):
    X, y = mixed
    tuned = pp.Classifier(**options).fit(X, y)
    pp.export_onnx(tuned, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")

    values = session.run(None, {"x": tuned.schema_.encode(X).numpy()})

    outputs, decided = dict(zip((each.name for each in session.get_outputs()), values, strict=True)), tuned.decide(X)
    np.testing.assert_allclose(outputs["probabilities"], tuned.predict_proba(X), atol=1e-5)
    assert tuned.classes_[outputs["prediction"]].tolist() == decided["prediction"].tolist()
    assert outputs["rejected"].tolist() == decided["rejected"].tolist()
    if tuned.coverage:
        np.testing.assert_array_equal(outputs["set"], tuned.predict_set(X))
        assert outputs["unfamiliar"].tolist() == decided["unfamiliar"].tolist()


def test_more_rows_make_the_held_out_ones_stale(draw):
    updated = pp.select_order(pp.LDA(), *draw(300, 0), {}).best.partial_fit(*draw(300, 1))

    with pytest.raises(pp.InputError, match="keeps none"):
        updated.with_decision(coverage=0.9)


@pytest.mark.parametrize("model", [pp.Forest(30), pp.KNN(15, "distance")], ids=["forest", "knn"])
def test_a_model_that_knows_its_rows_by_heart_still_flags_new_ones_at_its_precision(model):
    generator = np.random.default_rng(0)
    y = generator.random(6500) < 0.2
    X = generator.normal(size=(6500, 3)) + y[:, None] * 0.8

    called = (
        pp.Classifier(model, operating_point={"class": True, "precision": 0.5})
        .fit(X[:1500], y[:1500])
        .predict(X[1500:])
    )

    assert called[y[1500:]].mean() > 0.3 and y[1500:][called].mean() == pytest.approx(0.52, abs=0.05)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(st.integers(-4, 4), st.booleans()), min_size=1, max_size=30), st.integers(-4, 3))
def test_a_threshold_to_start_from_stands_just_if_the_rows_that_it_passes_keep_the_rate(rows, below):
    score, is_mistake = map(np.array, zip(*rows, strict=True))
    passing, mistakes = (score > below).sum(), is_mistake[score > below].sum()
    options = Ranking.of(score.astype(float), np.ones(len(rows)), is_mistake).errors_among_passing()

    is_kept = not passing or (mistakes + math.sqrt(mistakes * (1 - mistakes / passing)) + 1) / (passing + 1) <= 0.51

    assert (options.first_within(0.51, below + 0.5) == below + 0.5) == is_kept
