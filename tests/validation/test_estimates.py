"""What a validation promises under default settings comes true. Rates are found by simulation."""

import numpy as np
import pandas as pd
import pytest

import ptpattern as pp
from ptpattern.data.copies import copy_groups
from ptpattern.selection.ranking import Score, ranking
from ptpattern.training.inner_split import InnerSplit


def noise(rows, columns, seed):
    return np.random.default_rng(seed).normal(size=(rows, columns)), np.arange(rows) % 2


def shifted(rows, seed, share=0.5, apart=1.0, columns=5):
    generator = np.random.default_rng(seed)
    y = (np.arange(rows) < share * rows) * 1
    return generator.normal(size=(rows, columns)) + apart * y[:, None] * np.eye(columns)[0], y


@pytest.mark.parametrize("draw", [lambda x: x, np.sign], ids=["measured", "many flags"])
def test_copies_stay_in_one_fold(draw):
    X, y = noise(3640, 40, 0)
    order = np.random.default_rng(0).permutation(np.r_[:3640, :360])

    comparison = pp.compare(draw(X)[order], y[order], models=["lda", "knn"], metric="accuracy")

    assert comparison.table["accuracy"].max() < 0.525 and comparison.corrected_accuracy < 0.52


def test_copies_stay_together_inside_a_fit_too():
    X, y = (np.concatenate([part] * 3) for part in noise(200, 3, 0))
    data = pp.Classifier().encode(X, y).dataset(pp.Run())
    split, folded = InnerSplit(data, 0), data.with_folds(10).parts[0]

    assert not np.isin(split.held_out().x, split.kept().parts[0].x).any()
    assert (folded.fold.view(3, -1) == folded.fold[:200]).all()


def test_rows_that_repeat_because_columns_have_few_values_are_no_copies():
    X = np.random.default_rng(0).integers(0, 3, (2000, 4)).astype(float)
    y = (X[:, 0] + X[:, 1] * X[:, 2] + X[:, 3]).astype(int) % 2

    assert copy_groups(X, y) is None
    assert pp.cross_validate(pp.KNN(k=1), X, y).metrics["accuracy"] == 1


@pytest.fixture
def visits():
    """200 patients with five nearly equal visits each, and a label at random."""
    generator, patient = np.random.default_rng(0), np.repeat(np.arange(200), 5)
    measured = generator.normal(size=(200, 6))[patient] + generator.normal(0, 0.01, (1000, 6))
    return pd.DataFrame(measured).add_prefix("m"), generator.integers(0, 2, 200)[patient], patient


@pytest.mark.parametrize("name", ["patient_id", "PatientID", "subject_id", "patient_nbr", "participant", "user_id"])
@pytest.mark.parametrize("spelt", [lambda number: number + 1000, "P{:03}".format], ids=["number", "text"])
def test_a_column_that_names_repeated_entities_gives_the_groups(visits, name, spelt):
    X, y, patient = visits
    X = X.assign(**{name: list(map(spelt, patient))})

    with pytest.warns(pp.Note, match=rf"names 200 entities.*keep=\['{name}'\]"):
        selection = pp.select_order(pp.KNN(), X, y, {"k": [1]})

    assert selection.metrics["accuracy"] == pytest.approx(0.5, abs=0.08)
    assert len(selection.best.predict(X.drop(columns=name))) == len(X)
    assert pp.cross_validate(pp.Classifier(pp.KNN(k=1), drop=[name]), X, y).metrics["accuracy"] < 0.58


@pytest.mark.filterwarnings("ignore::ptpattern.errors.Caution")
def test_the_command_finds_the_entity_too_and_keep_declines(run, visits):
    X, y, patient = visits
    X.assign(patient_id=patient, label=y).to_csv("visits.csv", index=False)
    train = "train", "model=knn", "data.path=visits.csv", "report=false"

    found, declined = run(*train, "output_dir=out"), run(*train, "data.keep=[patient_id]", "output_dir=kept")

    assert "data.keep=[patient_id]" in found.err and "data.drop" not in found.err
    assert found.result()["validation"]["accuracy"] < 0.58 < 0.85 < declined.result("kept")["validation"]["accuracy"]
    assert run("predict", "model_path=out", "data.path=visits.csv").out.startswith("patient_id,")


@pytest.mark.parametrize("name", ["store_id", "category_id", "employee_num", "subject", "subject_code", "user"])
@pytest.mark.parametrize("tells_class", [True, False])
def test_any_other_such_column_stays_a_feature_whatever_the_labels(name, tells_class):
    X, y = noise(1000, 2, 0)
    value = np.random.default_rng(1).integers(0, 40, 1000)
    X = pd.DataFrame(X, columns=["a", "b"]).assign(**{name: [f"S{each}" for each in value]})
    y = value % 2 if tells_class else y

    with pytest.warns(pp.Note, match=f"share values of '{name}', so the estimate is for values that training has seen"):
        accuracy = pp.cross_validate(pp.LDA(), X, y).metrics["accuracy"]

    assert accuracy == pytest.approx(1 if tells_class else 0.5, abs=0.06)
    assert name in pp.Classifier().fit(X, y).schema_.columns.names


def test_many_stores_are_no_identifier_though_the_first_rows_hardly_repeat():
    X = pd.DataFrame({"store_id": np.random.default_rng(0).integers(0, 2000, 20_000), "a": np.arange(20_000) % 7})

    assert pp.Classifier().fit(X, X["store_id"] > 1000).schema_.columns.names == ("store_id", "a")


@pytest.mark.parametrize("rows", [24, 44, 60, 62, 99])
def test_on_few_rows_of_noise_the_baseline_and_a_model_score_by_chance(rows):
    baseline = pp.cross_validate(pp.Rules(), *noise(rows, 3, 0), "auto").metrics
    learnt = pd.DataFrame(pp.cross_validate(pp.LDA(), *noise(rows, 3, seed), "auto").metrics for seed in range(60))

    assert (baseline["auroc"], baseline["balanced_accuracy"]) == (0.5, 0.5)
    assert baseline["accuracy"] == pytest.approx(0.5, abs=0.01)
    assert learnt["accuracy"].mean() == pytest.approx(0.5, abs=0.03)
    assert learnt["auroc"].mean() == pytest.approx(0.49, abs=0.04)  # pooling several models' scores costs a little


@pytest.mark.parametrize("rows", [20, 41, 60])
def test_under_given_priors_leave_one_out_tells_the_baseline_nothing(rows):
    found = pp.cross_validate(pp.Classifier(pp.Rules(), priors="uniform"), *noise(rows, 3, 0), "loo").metrics

    assert (found["balanced_accuracy"], found["auroc"]) == (0.5, 0.5)


def test_the_correction_replays_the_choice_by_log_loss():
    models = ["lda", "knn", "naive_bayes"]
    comparisons = [pp.compare(*shifted(120, seed, apart=0.5), models=models) for seed in range(12)]
    found = pd.DataFrame(comparison.metrics for comparison in comparisons)
    fresh = [comparison.best.score(*shifted(5000, 99, apart=0.5)) for comparison in comparisons]

    assert (found["corrected_accuracy"] < found["accuracy"]).mean() > 0.5
    assert found["corrected_accuracy"].mean() == pytest.approx(np.mean(fresh), abs=0.025)


def test_a_chosen_model_is_seldom_found_worse_on_unchanged_data():
    grid, alarms = {"k": range(1, 40, 2), "weights": ["uniform", "distance"], "metric": ["euclidean", "cosine"]}, 0
    for seed in range(30):
        selection = pp.select_order(pp.KNN(), *shifted(100, seed, apart=0.3, columns=10), grid)
        checkup = pp.evaluate(selection.best, *shifted(2000, 100 + seed, apart=0.3, columns=10))
        alarms += checkup.is_worse

    assert checkup.promised["corrected_accuracy"] == selection.metrics["corrected_accuracy"]
    assert alarms <= 3


@pytest.mark.parametrize("folds", [5, "holdout", "loo", [(range(60), range(60, 80))]], ids=str)
@pytest.mark.parametrize("models", [["lda"], ["lda", "knn", "qda", "ensemble"]], ids=["one", "blend"])
def test_the_winner_has_learnt_from_every_row(models, folds):
    order = np.random.default_rng(0).permutation(80)
    X, y = (part[order] for part in shifted(80, 0, apart=2))

    best = pp.compare(X, y, folds, models=models, budget=0 if len(models) == 1 else None).best

    fits = [fit[-1] for fit in best.model_.models_] if isinstance(best.model_, pp.Ensemble) else [best.model_]
    sizes = [int(fit.counts_.sum()) for fit in fits]
    assert set(sizes) == {80} or (folds == 5 and sizes == [64] * 5 * len(best.model_.members))
    assert "corrected_accuracy" in best.promised_


def test_the_risks_interval_covers_with_rare_costly_misses():
    costs = {1: {0: 100}}
    classifier = pp.Classifier(pp.Rules([{"class": 1, "when": [[0, ">", 1.5]]}], otherwise=0), costs=costs)
    fitted = classifier.fit(*shifted(100_000, 0, 0.05, 2.5, 1))
    generator, covered = np.random.default_rng(0), []
    X, y = shifted(200_000, 1, 0.05, 2.5, 1)
    risk = pp.evaluate(fitted, X, y).metrics["risk"]
    for _ in range(200):
        some = generator.choice(len(y), 300)
        low, high = pp.evaluate(fitted, X[some], y[some]).evaluation.headline["risk_interval"]
        covered.append(low <= risk <= high)

    assert 0.94 <= np.mean(covered) < 1


@pytest.mark.parametrize("metric", ["risk", "auroc", "balanced_accuracy", "macro_f1", "average_precision", "brier"])
def test_no_error_in_forty_rows_is_no_certainty(metric):
    found = pp.cross_validate(pp.Classifier(costs={1: {0: 5}}), *shifted(40, 0, apart=30), metric=metric).metrics

    assert found["errors"] == 0 and found["risk_interval"] == pytest.approx([0, 5 * 3.69 / 40], abs=0.01)
    assert 0.05 < np.ptp(found["accuracy_interval" if metric == "risk" else "interval"]) < 0.2


@pytest.mark.parametrize("when", ["at once", "after loading"])
def test_a_threshold_holds_for_the_model_that_is_saved(when, tmp_path):
    point, rates = {"class": 1, "false_alarms": 0.01}, []
    for seed in range(6):
        X, y = shifted(5000, seed, 0.001, columns=10)
        classifier = pp.Classifier(pp.Logistic(), operating_point=point if when == "at once" else None)
        pp.select_order(classifier, X, y, {"l2": [300.0, 30.0]}).best.save(tmp_path / "m")
        saved = pp.load(tmp_path / "m").with_decision(operating_point=point)
        rates.append(saved.predict(shifted(40_000, 99, 0, columns=10)[0]).mean())

    assert np.mean(rates) < 0.011 and max(rates) < 0.014


@pytest.mark.parametrize("seed", range(5))
def test_a_choice_of_penalty_leaves_the_probabilities_sound(seed):
    X = shifted(20_000, 99, apart=2, columns=3)[0]
    truth = 1 / (1 + np.exp(2 - 2 * X[:, 0]))

    best = pp.select_order(pp.Logistic(), *shifted(600, seed, apart=2, columns=3)).best

    assert abs(best.predict_proba(X)[:, 1] - truth).mean() < 0.04


def test_a_sweep_chooses_the_penalty_that_its_jobs_do(run):
    X, y = shifted(600, 0, apart=2, columns=3)
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv("rows.csv", index=False)
    train = "train", "model=logistic", "data.path=rows.csv", "report=false"

    selected = run(*train, "select={l2:[1,300]}", "output_dir=selected").result("selected")
    run(train[0], "-m", *train[1:], "model.l2=1,300", "output_dir=swept")

    assert selected["params"]["l2"] == pp.load("swept").model.l2 == 1


@pytest.mark.parametrize("sizes", [(300, 100, 15), (681, 638, 199, 53, 18, 10), (100, 4)], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_classes_that_were_oversampled_at_any_rates_are_copies(sizes, seed):
    generator, y = np.random.default_rng(seed), np.repeat(range(len(sizes)), sizes)
    X = generator.normal(5, 1, (len(y), 8)).round(1)
    added = [generator.choice(np.flatnonzero(y == c), sizes[0] - size) for c, size in enumerate(sizes)]
    original = np.concatenate([np.arange(len(y)), *added])

    assert copy_groups(X[original], y[original]).tolist() == original.tolist()


@pytest.mark.parametrize("others", [0, 1, 2])
def test_a_class_that_is_mostly_one_common_row_is_no_copies(others):
    X, y = noise(100, 3, 0)
    y[:others] = 2

    assert copy_groups(np.r_[X, np.zeros((50, 3))], np.r_[y, [2] * 50]).tolist() == list(range(150))


@pytest.mark.parametrize(
    "named",
    [
        lambda X, patient: X.set_axis(pd.Index(patient, name="patient_id")),
        lambda X, patient: X.assign(subject=patient, visit=np.arange(1000) % 5).set_index(["subject", "visit"]),
        lambda X, patient: X.assign(patient=[f"P{each}" + " " * (row % 2) for row, each in enumerate(patient)]),
        lambda X, patient: X.assign(USUBJID=patient + 1000),
    ],
    ids=["index", "level", "spaces", "abbreviation"],
)
def test_entities_are_found_in_other_forms_too(visits, named):
    X, y, patient = visits

    with pytest.warns(pp.Note, match="names 200 entities"):
        assert pp.cross_validate(pp.KNN(k=1), named(X, patient), y).metrics["accuracy"] < 0.58


def test_an_index_that_names_the_class_gives_no_groups(visits):
    X, _, patient = visits

    found = pp.cross_validate(pp.KNN(k=1), X.set_axis(pd.Index(patient, name="speaker")), patient)

    assert found.metrics["accuracy"] == 1


def test_a_job_enters_a_sweep_with_its_own_winner():
    def score(errors, log_loss, job):
        loss = 1.0 * (np.arange(100) < errors)
        return Score("logistic", [], True, loss, np.full(100, log_loss), 1 - loss, np.ones(100), False, True, job)

    assert ranking([score(10, 0.6, "a"), score(11, 0.3, "a"), score(10, 0.4, "b")]) == [1, 2]
