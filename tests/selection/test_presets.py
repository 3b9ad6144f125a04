"""A preset's list follows the shape of the table, its winner is light, and its sizes are those of real files."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone

import ptpattern as pp
from ptpattern.features.screening import Screen
from ptpattern.kernels.blending import Sizes, fit_weights, softened
from ptpattern.selection.presets import Shape, allowance, entries_of, plan
from ptpattern.selection.search import Candidate, Search
from ptpattern.validation.cross_validation import CrossValidation


def shape_of(X, y, **options):
    template = pp.Classifier(**options)
    return Shape.of(template, template.encode(X, y))


def of_numbers(rows, columns, classes):
    return Shape(rows, columns, continuous=columns, classes=classes, fields=columns, categorical=0, screenable=columns)


def test_logistic_regression_gets_the_whole_vector_of_a_text_and_trees_a_part():
    shape = Shape(20_000, 4096, continuous=500, classes=20, fields=1, categorical=0, screenable=4096, has_vectors=True)

    planned, _ = plan(entries_of("quick"), shape, allowance("quick", shape), may_narrow=True)

    is_narrowed = {each.entry.model: bool(each.keep) for each in planned}
    assert (is_narrowed["logistic"], is_narrowed["boosting"]) == (False, True)


def test_columns_are_counted_as_a_model_sees_them():
    X = pd.DataFrame({"a": np.arange(300.0) % 17, "b": np.arange(300.0) % 23, "town": np.resize(list("pqrstuv"), 300)})
    y = np.arange(300) % 3

    assert shape_of(X, y) == Shape(rows=300, columns=9, continuous=1, classes=3, fields=3, categorical=1, screenable=2)
    assert shape_of(X[["a", "b"]], y, features=[pp.Polynomial(2)]).columns == 5


@pytest.mark.parametrize("entry", entries_of("thorough"), ids=lambda entry: entry.model)
def test_no_cost_falls_with_more_rows_columns_or_classes(entry):
    usual = entry.cost(of_numbers(2000, 20, 3))

    for larger in (of_numbers(20_000, 20, 3), of_numbers(2000, 200, 3), of_numbers(2000, 20, 30)):
        assert entry.cost(larger) >= usual > 0


@pytest.mark.parametrize("preset", ["quick", "balanced", "thorough"])
@pytest.mark.parametrize("sizes", [(20, 1, 2), (80, 2000, 2), (500, 20_000, 2), (3000, 20, 500), (10**7, 50, 2)])
def test_any_shape_has_boosted_trees_and_only_a_wide_one_loses_columns(preset, sizes):
    shape = of_numbers(*sizes)

    planned, left = plan(entries_of(preset), shape, allowance(preset, shape), may_narrow=True)

    assert any(each.entry.model == "boosting" and each.cost <= left for each in planned)
    assert any(each.keep for each in planned) == (shape.columns > 1000)


def test_a_presets_forests_have_no_more_leaves_for_ten_times_the_rows():
    forests = [entry for entry in entries_of("thorough") if entry.model == "forest" and "leaf_rows" in entry.options]

    for entry in forests:
        few, many = (entry.options_for(of_numbers(rows, 20, 2))["leaf_rows"] for rows in (100_000, 1_000_000))
        assert many == 10 * few
    assert forests


def test_the_search_passes_over_what_it_cannot_pay_for(blobs):
    template = pp.Classifier()
    search = Search(
        CrossValidation.of(template, template.encode(*blobs), 2, 1, 0.2, "risk"), is_comparison=True, allowance=5
    )
    costs = {"lda": 3, "qda": 3, "naive_bayes": 2, "fisher": 1}

    search.run([Candidate(name, pp.Classifier(pp.MODELS[name]()), {}, cost=cost) for name, cost in costs.items()])

    assert [trial.name for trial in search.trials] == ["lda", "naive_bayes"] == list(search.planned)


@pytest.mark.parametrize("kind", ["shift", "spread", "rare", "mostly_one", "missing", "wild"])
def test_a_screen_finds_the_one_telling_column_of_many(kind):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 2000))
    y = np.arange(300) % 2
    is_marked = (y == 1) & (generator.random(300) < 0.3)
    X[:, 777] = {
        "shift": X[:, 777] + y,
        "spread": X[:, 777] * (1 + 4 * y),
        "rare": is_marked,
        "mostly_one": ~is_marked,
        "missing": np.where(is_marked, np.nan, X[:, 777]),
        "wild": np.append(1e12, X[1:, 777] + y[1:]),
    }[kind]

    assert 777 in Screen(2).fit(X, y).kept_


@pytest.mark.parametrize("model", [pp.Logistic(), pp.QDA(), pp.Additive(), pp.Boosting(50)], ids=repr)
def test_a_screen_keeps_the_usual_steps_and_the_models_views(model, tmp_path):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(400, 60))
    y = X[:, 7] + X[:, 40] > 0
    dirty = X * np.geomspace(1e-4, 1e4, 60)
    dirty[:12, [7, 9]] = -1e9

    fitted = pp.Classifier(model, [Screen(5)]).fit(dirty[:300], y[:300])
    fitted.save(tmp_path / "model")

    assert fitted.score(dirty[300:], y[300:]) > 0.88
    np.testing.assert_array_equal(pp.load(tmp_path / "model").predict_proba(dirty), fitted.predict_proba(dirty))
    assert set(fitted.explain(dirty[300:]).abs().mean().nlargest(2).index.astype(int)) == {7, 40}


@pytest.mark.slow
def test_a_table_of_few_rows_and_very_many_columns_gets_a_good_and_small_winner():
    generator = np.random.default_rng(0)
    y = np.arange(1080) % 2
    X = generator.normal(size=(1080, 2000))
    X[:, 500:505] += 1.5 * y[:, None]  # the best rule is right for 95 %

    comparison = pp.compare(X[:80], y[:80])

    assert comparison.best.score(X[80:], y[80:]) > 0.85
    assert comparison.best.file_size() < 10e6
    assert comparison.table.set_index("model")["params"]["boosting"].endswith("columns)")


@pytest.fixture(scope="module")
def two_classes():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(900, 5))
    return X, X[:, 0] * X[:, 1] + X[:, 2] + generator.logistic(size=900) / 2 > 0


def test_two_classes_have_one_row_for_three_equal_discriminants(blobs):
    X, y = blobs
    equals = {"lda", "least_squares", "fisher"}

    def models(classes):
        shape = of_numbers(len(X), 4, classes)
        return {each.entry.model for each in plan(entries_of("balanced"), shape, 10, may_narrow=True)[0]}

    assert models(2) & equals == {"lda"}
    assert models(len(set(y))) >= equals


def test_the_leaderboard_has_the_sizes_of_the_files_that_would_be_saved(two_classes, tmp_path):
    models = {"lda": pp.LDA(), "additive": pp.Additive(l2=2), "forest": pp.Forest(leaf_rows=1), "knn": pp.KNN(9)}
    comparison = pp.compare(*two_classes, models=models)
    listed = comparison.table.set_index("model")["model_bytes"]
    comparison.best.save(tmp_path / "winner")

    assert listed[comparison.winner] == (tmp_path / "winner").stat().st_size
    for name, model in models.items():
        alone = pp.compare(*two_classes, models=[clone(model)]).best
        assert listed[name] == pytest.approx(alone.file_size(), rel=0.1)


def answers_of(*noises):
    """Return what models say that see the true log-odds through their own noise, the classes and equal weights."""
    generator = torch.Generator().manual_seed(0)
    odds = 2 * torch.randn(20_000, generator=generator, dtype=torch.float64)
    y = (torch.rand(20_000, generator=generator) < odds.sigmoid()).long()
    seen = torch.stack([odds + noise * torch.randn(20_000, generator=generator) for noise in noises]).sigmoid()
    return softened(torch.stack([1 - seen, seen], 2), y.bincount()), y, torch.ones(20_000, dtype=torch.float64)


def members(answers, sizes):
    return fit_weights(*answers, Sizes(sizes.__getitem__, room=7e6)).nonzero()[:, 0].tolist()


def test_of_two_members_that_say_nearly_the_same_the_heavier_goes():
    assert members(answers_of(0.1, 0.1), [5e6, 1e5]) == [1]
    assert members(answers_of(0.1, 0.1), [1e5, 5e6]) == [0]


def test_a_heavy_member_stays_if_it_lowers_the_loss_enough():
    assert members(answers_of(1, 1), [5e6, 1e5]) == [0, 1]


def test_no_gain_takes_an_ensemble_past_its_limit():
    assert len(members(answers_of(1, 1, 1), [3e6, 3e6, 3e6])) == 2
    assert members(answers_of(0.1, 1), [2e7, 1e5]) == [1]


@pytest.mark.parametrize("rows", [200_000, 300_000, 3_000_000])
def test_a_very_large_table_can_pay_for_a_network(rows):
    shape = of_numbers(rows, 32, 2)

    planned, left = plan(entries_of("balanced"), shape, allowance("balanced", shape), may_narrow=True)

    first_paid = next(each for each in planned if each.cost)
    assert first_paid.entry.model == "mlp"
    assert first_paid.cost <= left
