"""What a notebook gets from the package, as a real kernel sends it."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from sklearn.datasets import load_wine

import ptpattern as pp


@pytest.fixture(scope="module")
def wine():
    return load_wine(return_X_y=True)


@pytest.fixture(scope="module")
def comparison(wine):
    return pp.compare(*wine, models={"<b>lda": pp.LDA(), "knn": pp.KNN(), "broken": pp.KNN(k=10**6, weights="no")})


def test_a_comparison_shows_the_figure_to_expect_and_each_rows_interval(comparison):
    page = comparison._repr_html_().replace("\N{NO-BREAK SPACE}", " ")

    row = comparison.table.iloc[1]
    assert f"expect {100 * comparison.corrected_accuracy:.1f} % right" in page
    assert f"<td>{100 * row['accuracy_low']:.1f} to {100 * row['accuracy_high']:.1f} %</td>" in page
    assert "&lt;b&gt;lda" in page and "<b>lda" not in page


@pytest.mark.parametrize("plot", ["confusion", "calibration", "roc", "precision_recall", "gains", "rejection"])
def test_a_plot_of_a_validation_takes_a_comparison_for_its_winner(plot, comparison):
    def drawn(result):
        ax = getattr(pp.plot, plot)(result)
        plt.close(ax.figure)
        return [np.nan_to_num(line.get_xydata()).tolist() for line in ax.lines] + [text.get_text() for text in ax.texts]

    assert drawn(comparison) == drawn(comparison.choice.evaluation) != []


def test_a_plot_of_a_classifier_takes_a_selection(wine):
    selection = pp.select_order(pp.KNN(), *wine, {"k": [1, 9]})

    ax = pp.plot.histogram(selection, *wine, column=3)

    assert ax.get_xlabel() == pp.plot.histogram(selection.best, *wine, column=3).get_xlabel() != ""
    plt.close("all")


@pytest.mark.parametrize("plot", pp.plot.__all__)
def test_every_plot_says_what_it_takes(plot, wine):
    arguments = {"clusters": 1, "curve": 2, "histogram": 2, "regions": 2, "weights": 2}.get(plot, 0)

    with pytest.raises(pp.InputError, match=f"plot.{plot} takes .*not this str"):
        getattr(pp.plot, plot)("lda", *wine[:arguments])


@pytest.mark.parametrize("model", [pp.KMeans(3), pp.GaussianMixture(3)], ids=repr)
def test_a_fitted_cluster_model_takes_an_array(model, wine):
    model.fit(wine[0])

    np.testing.assert_array_equal(model(wine[0]).detach(), model(torch.tensor(wine[0])).detach())


@pytest.mark.slow
def test_a_kernel_shows_one_bar_that_leaves_no_trace_and_then_the_table():
    from jupyter_client.manager import run_kernel

    code = """
import ptpattern as pp, ptpattern.runtime.progress
from sklearn.datasets import load_wine
ptpattern.runtime.progress._PAUSE = 0
pp.compare(*load_wine(return_X_y=True), models=["lda", "logistic"])
"""
    messages = []
    with run_kernel() as kernel:
        kernel.execute_interactive(code, output_hook=messages.append, timeout=200)

    def pages(kind):
        return [message["content"]["data"]["text/html"] for message in messages if message["msg_type"] == kind]

    assert [page.split()[0] for page in pages("display_data")].count("comparing") == 1
    assert any(re.search("<progress.*logistic; lda leads", page) for page in pages("update_display_data"))
    assert pages("update_display_data")[-1] == ""
    assert "95 % interval" in pages("execute_result")[0]
