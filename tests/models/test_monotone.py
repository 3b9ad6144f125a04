import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import ptpattern as pp

MONOTONE = {"up": "good", "down": "bad"}
MODELS = {
    "logistic": pp.Logistic(),
    "additive": pp.Additive(),
    "boosting": pp.Boosting(60, learning_rate=0.3),
    "crossed": pp.Boosting(60, learning_rate=0.3, crossed=4, early_stopping=False),
    "ensemble": pp.Ensemble([pp.Additive(), pp.Boosting(30, learning_rate=0.3)], [1, 1], folds=2),
}


def table(seed=0, rows=600):
    """Both columns break their constraint in places, alone and together with others."""
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.normal(size=(rows, 4)), columns=["free", "up", "other", "down"])
    X.insert(0, "kind", generator.choice(["a", "b", "c"], rows))
    odds = X.up + 2 * np.sin(3 * X.up) + 2 * X.up * X.free + 0.5 * X.down + 2 * X.free * X.other + (X.kind == "a")
    X.loc[::17, "up"] = np.nan
    return X, np.where(generator.logistic(size=rows) < odds, "good", "bad")


def worst_fall(probability_of_good, seed=1):
    """Over random and extreme rows, return the most that a constrained step lowers the probability."""
    generator, X = np.random.default_rng(seed), table(seed, 3000)[0]
    X[["free", "up", "other", "down"]] *= 10 ** generator.choice([0, 0, 0, 1, 6], (3000, 4))
    steps, before = 10 ** generator.uniform(-3, 3, 3000), probability_of_good(X)
    moved = X.assign(up=X.up + steps), X.assign(down=X.down - steps)
    return max((before - probability_of_good(each)).max() for each in moved)


def of_good(classifier):
    return lambda X: classifier.predict_proba(X)[:, 1]


pytestmark = pytest.mark.filterwarnings("ignore::ptpattern.Caution")  # of values beyond those of training


@pytest.mark.parametrize("name", MODELS)
def test_no_step_in_a_constrained_column_lowers_its_class(name, tmp_path):
    X, y = table()
    assert worst_fall(of_good(pp.Classifier(MODELS[name]).fit(X, y))) > 0.05
    pp.Classifier(MODELS[name], monotone=MONOTONE).fit(X, y).save(tmp_path / "model")
    fitted = pp.load(tmp_path / "model")
    assert fitted.monotone == MONOTONE and worst_fall(of_good(fitted)) < 1e-12
    assert np.mean(of_good(fitted)(X.assign(up=2.0)) - of_good(fitted)(X.assign(up=-2.0))) > 0.2


@pytest.mark.parametrize("calibration", ["temperature", "isotonic"])
def test_it_holds_through_steps_and_calibration(calibration):
    steps = [pp.Log(), pp.RobustScale(), pp.DropConstant(), pp.Polynomial(columns=["free", "other"])]
    classifier = pp.Classifier(pp.Additive(), steps, monotone=MONOTONE, calibration=calibration, priors="uniform")
    assert worst_fall(of_good(classifier.fit(*table()))) < 1e-12


def test_logistic_finds_the_constrained_optimum():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(300, 3)) @ (np.eye(3) + 0.5) * [1, 10, 0.1]
    y = generator.logistic(size=300) < x @ [1, -0.1, -5]

    def loss(w):
        return np.logaddexp(0, (1 - 2 * y) * (x @ w[:3] + w[3])).sum() + w[:3] @ w[:3] / 2

    bounds = [(0, None), (0, None), (None, 0), (None, None)]
    expected = minimize(loss, np.zeros(4), method="SLSQP", bounds=bounds, tol=1e-12).x
    fitted = pp.Classifier(pp.Logistic(), [], monotone={0: True, 1: True, 2: False}).fit(x, y)
    np.testing.assert_allclose(fitted.log_odds()["log_odds"], expected, atol=1e-3)
    assert fitted.log_odds()["log_odds"][1] == 0


def test_validation_judges_the_constrained_model():
    X, y = table()
    classifier = pp.Classifier(pp.Logistic(), monotone={"up": "bad"})
    pairs = [(np.arange(400), np.arange(400, 600))]
    expected = classifier.fit(X[:400], y[:400]).predict_log_proba(X[400:])
    np.testing.assert_allclose(pp.cross_validate(classifier, X, y, pairs).log_proba, expected, atol=1e-4)


def test_compare_tries_only_what_can_hold_it():
    comparison = pp.compare(*table(rows=300), 2, preset="quick", monotone=MONOTONE)
    assert set(comparison.table["model"]) == {"baseline", "additive", "boosting", "logistic", "ensemble"}
    assert not comparison.skipped and worst_fall(of_good(comparison.best)) < 1e-12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": pp.KNN()}, "knn cannot hold"),
        ({"model": pp.Ensemble([pp.Logistic(), pp.Forest()])}, "forest cannot hold"),
        ({"features": [pp.PCA()]}, "'up' through the step pca"),
        ({"finetuning": True}, "fine-tuning"),
        ({"monotone": {"kind": "good"}}, "'kind', which has no order"),
        ({"monotone": {"up": "fine"}}, "the class 'fine'"),
        ({"monotone": {"upp": "good"}}, "Did you mean 'up'"),
        ({"drop": ["up"]}, "'up', which is left out"),
        ({"monotone": ["up"]}, "each column its class"),
    ],
)
def test_what_cannot_hold_is_refused_by_name(options, message):
    with pytest.raises(pp.InputError, match=message):
        pp.Classifier(**{"model": pp.Logistic(), "monotone": MONOTONE} | options).fit(*table(rows=100))


def test_a_blend_holds_it_in_a_member_that_is_fitted_again():
    X, y = table()
    comparison = pp.compare(
        X.assign(down=3 * X.free * X.other), y, 2, models=["logistic", "ensemble"], monotone=MONOTONE
    )
    assert comparison.winner == "ensemble" and worst_fall(of_good(comparison.best)) < 1e-12


def test_a_constraint_without_its_class_is_refused(run):
    assert "'amount=bad', with no class" in run("train", "monotone={income:good,amount=bad}").err


def test_compare_refuses_a_named_model_and_three_classes(blobs):
    with pytest.raises(pp.InputError, match="lda cannot hold"):
        pp.compare(*table(rows=100), models=["logistic", "lda"], monotone=MONOTONE)
    with pytest.raises(pp.InputError, match="two classes"):
        pp.compare(*blobs, monotone={0: 1})


def test_the_command_takes_any_name_and_like_keeps_it(run):
    X, y = table()
    X.rename(columns={"up": "Größe (m)"}).assign(label=y).to_csv("rows.csv", index=False)
    common = "report=false", "validation=none"
    first = run(
        "train", "model=additive", "data.path=rows.csv", "monotone={Größe (m):good, down: bad}", *common, "output_dir=a"
    )
    assert first.status == 0, first.err
    assert run("train", "like=a", "data.path=rows.csv", *common, "output_dir=b").status == 0
    fitted = pp.load("b")
    assert worst_fall(lambda X: of_good(fitted)(X.rename(columns={"up": "Größe (m)"}))) < 1e-12


@pytest.mark.slow
def test_it_holds_in_onnx(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    fitted = pp.Classifier(MODELS["ensemble"], monotone=MONOTONE, calibration="isotonic").fit(*table())
    pp.export_onnx(fitted, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert (
        worst_fall(lambda X: session.run(["probabilities"], {"x": fitted.schema_.encode(X).numpy()})[0][:, 1]) < 1e-12
    )
