import numpy as np
import pandas as pd
import pytest

import ptpattern as pp


@pytest.fixture
def flipped():
    generator = np.random.default_rng(0)
    truth = np.arange(300) % 3
    X = pd.DataFrame(generator.normal(size=(300, 3)) + 6 * np.eye(3)[truth], [f"r{n}" for n in range(300)], list("abc"))
    wrong, names = np.sort(generator.choice(300, 15, replace=False)), np.array(["ash", "elm", "oak"])
    return X, names[(truth + np.isin(np.arange(300), wrong)) % 3], wrong, names[truth]


@pytest.mark.parametrize("repeats", [1, 2])
def test_flipped_labels_come_first_with_their_true_class(flipped, repeats):
    X, y, wrong, truth = flipped
    table = pp.suspect_labels(pp.Classifier(pp.KNN(15)), X, y, repeats=repeats)
    assert list(table) == ["label", "suggested", "score"] and sorted(table.index) == sorted(X.index)
    assert table["score"].is_monotonic_decreasing and set(table.index[:15]) == set(X.index[wrong])
    assert (table["label"][X.index] == y).all() and (table["suggested"][X.index[wrong]] == truth[wrong]).all()


def test_a_validated_run_writes_only_the_doubtful_rows_by_line_and_identifier(run, flipped):
    X, y, wrong, _ = flipped
    X.assign(label=y).to_csv("rows.csv", index_label="id")
    run("train", "model=lda", "data.path=rows.csv", "report=false", "output_dir=out")
    table = pd.read_csv("out/suspect_labels.csv")
    assert sorted(table["line"]) == list(wrong + 2) and table["score"].is_monotonic_decreasing
    assert list(table["id"]) == [f"r{line - 2}" for line in table["line"]]


def test_with_no_doubtful_row_the_list_has_only_its_header(run, flipped):
    X, _, _, truth = flipped
    X.assign(label=truth).to_csv("rows.csv", index_label="id")
    run("train", "model=lda", "data.path=rows.csv", "report=false", "output_dir=out")
    table = pd.read_csv("out/suspect_labels.csv")
    assert table.empty and list(table) == ["id", "label", "suggested", "score", "line"]
