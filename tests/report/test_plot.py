import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix

import ptpattern as pp
from ptpattern.report.plot import style


@pytest.fixture
def ax():
    return Figure((4.5, 4), layout="constrained").add_subplot()


def test_many_long_names_are_written_whole_and_once_in_a_wide_confusion_matrix():
    names = [f"a_question_about_topic_number_{number:02}" for number in range(20)]
    y = np.repeat(names, 6)
    X = np.repeat(np.eye(20), 6, 0) + np.random.default_rng(0).normal(0, 0.3, (120, 20))

    ax = pp.plot.confusion(validated(X, y), Figure((9, 5)).add_subplot())

    assert [text.split() for text in ticks(ax.yaxis)] == [[name, str(n)] for n, name in enumerate(names, 1)]
    assert ticks(ax.xaxis) == [str(number) for number in range(1, 21)]


def lda(X, y, **options):
    return pp.Classifier(pp.LDA(), **options).fit(X, y)


def validated(X, y, **options):
    return pp.cross_validate(pp.Classifier(pp.LDA(), **options), X, y)


def compared(X, y):
    return pp.compare(X, y, models=["lda", "naive_bayes"], finetune=False)


def ticks(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


ARGUMENTS = {
    "calibration": lambda X, y: [validated(X, y)],
    "cluster_scores": lambda X, y: [pp.Clusterer(restarts=1).fit(X)],
    "clusters": lambda X, y: [pp.Clusterer("mixture", 3, restarts=1).fit(X), X],
    "confusion": lambda X, y: [validated(X, y)],
    "curve": lambda X, y: [pp.Classifier(pp.Additive()).fit(X, y), X, y],
    "drift": lambda X, y: [pp.evaluate(lda(X, y), X + 1)],
    **{name: lambda X, y: [validated(X, y)] for name in ("gains", "precision_recall", "roc")},
    "importance": lambda X, y: [pp.importance(lda(X[::2], y[::2]), X[1::2], y[1::2])],
    "groups": lambda X, y: [pp.cross_validate(pp.LDA(), X, y, by=y).by_group],
    "histogram": lambda X, y: [lda(X, y), X, y],
    "leaderboard": lambda X, y: [compared(X, y)],
    "learning": lambda X, y: [pp.Clusterer(k=3).fit(X)],
    "orders": lambda X, y: [pp.select_order(pp.Classifier(pp.KNN()), X, y, {"k": [1, 5]})],
    "regions": lambda X, y: [lda(X, y), X, y],
    "rejection": lambda X, y: [validated(X, y, reject_cost=0.2)],
    "tradeoff": lambda X, y: [compared(X, y)],
    "weights": lambda X, y: [lda(X, y), X, y],
}


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", pp.plot.__all__)
def test_each_plot_draws_on_the_given_axis_and_opens_no_figure(name, awkward, ax):
    before = plt.get_fignums()

    assert getattr(pp.plot, name)(*ARGUMENTS[name](*awkward), ax=ax) is ax

    ax.figure.draw_without_rendering()  # this is where matplotlib would take `$` for mathematics
    assert ax.has_data()
    assert ax.get_xlabel()
    assert plt.get_fignums() == before


def test_without_an_axis_a_plot_opens_a_figure(blobs):
    plt.switch_backend("agg")
    figure = pp.plot.confusion(validated(*blobs)).figure
    assert figure is plt.gcf()
    plt.close(figure)


def test_every_model_has_a_map_of_a_table_with_categories_and_missing_values(mixed_model, mixed, ax):
    pp.plot.regions(pp.Classifier(mixed_model).fit(*mixed), *mixed, ax=ax)

    assert ax.get_xlabel().startswith("Fisher direction 1\n(a slice through")
    assert sum(len(line.get_xdata()) for line in ax.lines) == len(mixed[1])


@pytest.mark.parametrize("decision", [{}, {"priors": [0.1, 0.1, 0.8]}, {"costs": {0: {1: 9}}, "reject_cost": 0.3}])
def test_a_map_of_two_columns_shows_what_the_classifier_decides(blobs, decision, ax):
    x, y = blobs[0][:, :2], blobs[1]
    classifier = pp.Classifier(pp.QDA(), **decision).fit(x, y)

    (image,) = pp.plot.regions(classifier, x, y, ax=ax).images

    pixels, (left, right, bottom, top) = np.asarray(image.get_array()), image.get_extent()
    grid = np.meshgrid(np.linspace(left, right, pixels.shape[1]), np.linspace(bottom, top, pixels.shape[0]))
    decided = classifier.decide(np.stack(grid, 2).reshape(-1, 2))
    outcome = np.where(decided["rejected"], -1, decided["prediction"])
    shades = pd.crosstab(outcome, pixels.reshape(-1, 3) @ [65536, 256, 1])
    assert shades.idxmax(axis=1).is_unique
    assert shades.max(axis=1).sum() > 0.98 * len(outcome)  # the rest is the boundaries' ink
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("column 0", "column 1")


def test_the_names_of_26_close_classes_do_not_overlap(ax):
    generator, y = np.random.default_rng(0), np.arange(1040) % 26
    x = generator.normal(size=(len(y), 2)) + 0.5 * generator.normal(size=(26, 2))[y]
    letters = np.array(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"))[y]

    pp.plot.regions(lda(x, letters), x, letters, ax=ax).figure.draw_without_rendering()

    boxes = [text.get_bbox_patch().get_window_extent().padded(-2) for text in ax.texts]
    assert len(boxes) == 26
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_the_confusion_matrix_has_true_classes_down_and_predicted_across(blobs, ax):
    evaluation = validated(*blobs, costs={0: {1: 20}})

    drawn = np.zeros((3, 3), int)
    for text in pp.plot.confusion(evaluation, ax=ax).texts:
        drawn[text.get_position()[::-1]] = int(text.get_text())

    np.testing.assert_array_equal(drawn, confusion_matrix(blobs[1], evaluation.predictions))
    assert (drawn != drawn.T).any()


def test_the_rejection_curve_starts_at_the_error_rate(blobs, ax):
    evaluation = validated(*blobs)
    (curve,) = pp.plot.rejection(evaluation, ax=ax).lines
    assert curve.get_xydata()[-1] == pytest.approx([0, np.mean(evaluation.predictions != blobs[1])])


def test_the_order_curve_rings_the_choice(wine, ax):
    selection = pp.select_order(pp.Classifier(pp.KNN()), *wine, {"k": [15, 1, 101]})

    place, risk = pp.plot.orders(selection, ax=ax).lines[-1].get_xydata()[0]

    assert ticks(ax.xaxis) == ["1", "15", "101"]
    assert ticks(ax.xaxis)[int(place)] == str(selection.best_params["k"])
    assert risk == selection.table["risk"].min()


def test_the_telling_column_comes_first_whatever_its_unit(ax):
    generator, y = np.random.default_rng(0), np.arange(200) % 2
    X = pd.DataFrame({"noise": 1e-6 * generator.normal(size=200), "signal": 1e6 * (2 * y + generator.normal(size=200))})
    classifier = lda(X, y)

    assert pp.plot.histogram(classifier, X, y, ax=Figure().add_subplot()).get_xlabel() == "signal"
    assert ticks(pp.plot.weights(classifier, X, y, ax=ax).yaxis) == ["signal", "noise"]


def test_no_two_of_26_classes_look_alike():
    assert len({(style.colour(index), style.marker(index)) for index in range(26)}) == 26


@pytest.mark.parametrize(
    ("draw", "remedy"),
    [
        (lambda X, y, ax: pp.plot.weights(pp.Classifier(pp.QDA()).fit(X, y), X, y, ax), "linear model"),
        (lambda X, y, ax: pp.plot.learning(lda(X, y), ax), "fitted in iterations"),
        (lambda X, y, ax: pp.plot.histogram(lda(X, y), X, y, "prolin", ax), "proline"),
        (lambda X, y, ax: pp.plot.regions(lda(X, y), X, y[:5], ax), "each row of X"),
        (lambda X, y, ax: pp.plot.cluster_scores(pp.Clusterer(k=2).fit(X), ax), "k='auto'"),
    ],
)
def test_a_plot_that_does_not_apply_says_why(wine, draw, remedy, ax):
    with pytest.raises(pp.InputError, match=remedy):
        draw(*wine, ax)
