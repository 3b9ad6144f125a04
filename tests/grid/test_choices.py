"""What a choice among models claims, against what is true of generated rows."""

import json

import numpy as np
import pandas as pd
import pytest

import ptpattern as pp
from ptpattern.cli import main


def overlapping_and_rare(seed=0):
    """Equal priors suit the three distant classes, and cost many errors between the two large ones."""
    generator = np.random.default_rng(seed)
    y = np.repeat(np.arange(5), [900, 300, 30, 30, 30])
    X = generator.normal(size=(len(y), 2))
    X[:, 0] += np.array([0, 0.8, 10, 20, 30])[y]
    return pd.DataFrame(X, columns=["a", "b"]), y


def subjects(generator, count, rows, strength):
    group = np.repeat(np.arange(count), rows)
    X = generator.normal(size=(count, 12))[group] + 0.4 * generator.normal(size=(len(group), 12))
    X[:, 0] += strength * (group % 2)
    return X, group % 2, group


def test_a_model_with_priors_of_its_own_is_scored_as_its_rivals_are():
    comparison = pp.compare(*overlapping_and_rare(), models=["gaussian_map", "gaussian_ml"])
    table = comparison.table.set_index("model")
    assert comparison.winner == "gaussian_map"
    assert table["risk"].to_numpy() == pytest.approx(1 - table["accuracy"].to_numpy())


def test_and_so_is_a_job_of_a_sweep(tmp_path):
    X, y = overlapping_and_rare()
    X.assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    options = [f"data.path={tmp_path / 'rows.csv'}", f"output_dir={tmp_path / 'run'}", "report=false"]
    with pytest.raises(SystemExit) as stop:
        main(["train", "-m", "model=gaussian_ml,gaussian_map", *options])
    assert stop.value.code == 0
    assert json.loads((tmp_path / "run" / "result.json").read_text())["model"] == "gaussian_map"


def test_equal_models_do_not_differ_under_an_operating_point():
    """Each sees one of two equally telling columns."""
    differs, rules = [], {"a": [[1, 0]], "b": [[0, 1]]}
    for seed in range(30):
        generator = np.random.default_rng(seed)
        y = 1 * (generator.random(1000) < 0.2)
        X = pd.DataFrame(generator.normal(size=(1000, 2)) + 1.2 * y[:, None], columns=["a", "b"])
        models = {name: pp.Classifier(pp.LDA(), features=[pp.Linear(matrix=rule)]) for name, rule in rules.items()}
        table = pp.compare(X, y, models=models, operating_point={"class": 1, "recall": 0.9}).table
        differs.append(table.set_index("model")["differs"][["a", "b"]].any())
    assert sum(differs) <= 4


@pytest.mark.parametrize("strength", [0, 1])
def test_the_interval_of_what_to_expect_covers_new_subjects(strength):
    covered, claims = [], []
    for seed in range(25):
        generator = np.random.default_rng(seed)
        X, y, groups = subjects(generator, 30, 6, strength)
        comparison = pp.compare(X, y, groups=groups, models=[pp.LDA(), pp.NaiveBayes(), pp.KNN(5), "ensemble"])
        X_new, y_new, _ = subjects(generator, 3000, 1, strength)
        low, high = comparison.metrics["corrected_interval"]
        covered.append(low <= (comparison.best.predict(X_new) != y_new).mean() <= high)
        claims.append(comparison.metrics["beats_guessing"])
    assert np.mean(covered) >= 0.92
    assert strength or sum(claims) <= 2


@pytest.mark.parametrize(("strength", "is_said"), [(0, True), (2, False)])
def test_the_summary_first_says_if_nothing_beats_guessing(tmp_path, capsys, strength, is_said):
    X, y, _ = subjects(np.random.default_rng(0), 200, 1, strength)
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    options = [f"data.path={tmp_path / 'rows.csv'}", f"output_dir={tmp_path / 'run'}", "report=false"]
    with pytest.raises(SystemExit):
        main(["compare", "models=[lda,naive_bayes,ensemble]", *options])
    summary = capsys.readouterr().out
    assert summary.lstrip().startswith("No model is measurably better than guessing") == is_said
    words = " ".join(summary.split())
    assert words.count("95 % interval") == words.count("allows for the luck") == 1


def test_oversampled_rows_of_categories_stay_in_one_fold():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.integers(0, 2, size=(2000, 12))).add_prefix("q")
    y = 1 * (generator.random(2000) < 0.1)
    rows = np.r_[np.arange(2000), generator.choice(np.flatnonzero(y), 2000 - 2 * y.sum())]
    evaluation = pp.cross_validate(pp.Forest(20), X.iloc[rows].reset_index(drop=True), y[rows])
    assert evaluation.metrics["balanced_accuracy"] < 0.55


@pytest.mark.parametrize("metric", ["risk", "accuracy", "log_loss", "auroc"])
def test_the_interval_is_the_chosen_metrics(metric):
    metrics = pp.cross_validate(pp.LDA(), *overlapping_and_rare(), metric=metric).metrics
    low, high = metrics["interval"]
    assert low < metrics[metric] < high


def test_partial_fit_knows_the_ranges_of_all_batches(recwarn):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"])
    y = 1 * (X["b"] > 0)
    X.loc[200:, "a"] += 12
    classifier = pp.Classifier(pp.LDA()).partial_fit(X[:200], y[:200]).partial_fit(X[200:], y[200:])
    recwarn.clear()
    classifier.predict(X[200:])
    assert not recwarn.list
    with pytest.warns(pp.Caution, match="'a'"):
        classifier.predict(X.assign(a=X["a"] + 200))


def test_a_clear_model_beats_guessing_with_five_groups():
    X, y, _ = subjects(np.random.default_rng(0), 600, 1, strength=5)
    assert pp.select_order(pp.LDA(), X, y, {}, groups=np.arange(600) // 120).best.promised_["beats_guessing"]


@pytest.mark.parametrize("options", [{"metric": "macro_f1"}, {"time": np.arange(1000)}], ids=["macro_f1", "time"])
def test_noise_beats_no_guessing_by_its_metric_or_by_a_rising_share(options):
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(1000, 4)), generator.random(1000) < np.linspace(0.05, 0.9, 1000)
    assert not pp.select_order(pp.LDA(), X, y, {}, **options).best.promised_["beats_guessing"]


def test_a_class_that_follows_a_rule_has_no_copies(recwarn):
    generator = np.random.default_rng(0)
    X, y = generator.integers(0, 2, size=(1400, 8)), generator.random(1400) < 0.3
    X[y, -1] = X[y, 0]
    pp.cross_validate(pp.LDA(), X, y)
    assert not [each for each in recwarn if "copies" in str(each.message)]


def test_the_population_changes_only_with_the_priors():
    X, y = overlapping_and_rare()
    best = pp.compare(X, y, models=["gaussian_ml"], metric="log_loss").best
    assert best.priors == "uniform"
    assert pp.evaluate(best.with_decision(unfamiliar=0.05), X, y).metrics["priors"] is None
    assert pp.evaluate(best.with_decision(priors=[1, 1, 1, 1, 4]), X, y).metrics["priors"][-1] == 0.5


@pytest.mark.parametrize("priors", ["null", "uniform"])
def test_figures_of_the_tables_own_shares_are_not_set_beside_those_of_priors(run, priors):
    options = "models=[knn]", "data=breast_cancer", f"decision.priors={priors}"
    outcome = run("compare", *options, "report=false", "output_dir=out")
    assert ("errors in 569" in " ".join(outcome.out.split())) == (priors == "null")
    assert (outcome.result()["comparison"]["bayes_error"] is not None) == (priors == "null")
