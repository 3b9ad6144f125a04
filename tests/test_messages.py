"""Python's messages name Python's arguments, and its results print briefly."""

import re

import pytest

import ptpattern as pp
from ptpattern.cli.spelling import as_override

MISTAKES = {
    "drop": lambda X, y: pp.Classifier(drop=["nothing"]).fit(X, y),
    "reject_cost": lambda X, y: pp.Classifier(reject_cost=-1).fit(X, y),
    "priors": lambda X, y: pp.Classifier(priors=[1, 2]).fit(X, y),
    "costs": lambda X, y: pp.Classifier(costs={"nobody": {"low": 2}}).fit(X, y),
    "symbolic": lambda X, y: pp.Classifier(features=[pp.OneHot(columns=["a"])]).fit(X, y),
    "folds": lambda X, y: pp.cross_validate(pp.LDA(), X, y, 1),
    "repeats": lambda X, y: pp.cross_validate(pp.LDA(), X, y, repeats=0),
    "groups": lambda X, y: pp.cross_validate(pp.LDA(), X, y, groups=[0] * len(y)),
    "grid": lambda X, y: pp.select_order(pp.KNN(), X, y, {"kk": [1]}),
    "sep": lambda X, y: pp.read_table("any.csv", sep="ab"),
}


@pytest.mark.parametrize("argument", MISTAKES)
def test_an_error_names_the_argument_and_not_the_key_of_the_command_line(argument, mixed):
    with pytest.raises(pp.InputError, match=rf"(?<![.\w]){argument}\b") as caught:
        MISTAKES[argument](*mixed)

    assert as_override(argument, ...) not in str(caught.value)


def test_a_command_names_its_keys_and_leaves_python_its_own(run, eggs):
    assert "data.drop names the column" in run("train", f"data.path={eggs}", "data.drop=[nothing]").err
    with pytest.raises(pp.InputError, match=r"^drop names the column"):
        pp.read_table(eggs, drop=["nothing"])


def test_results_print_their_gist(mixed):
    selection = pp.select_order(pp.KNN(), *mixed, {"k": [1, 3]}, 2)
    gists = [
        (pp.cross_validate(pp.LDA(), *mixed), r"kfold, 120 predictions, accuracy=0\.\d+"),
        (selection, r"best_params=\{'k': \d\} of 2.*accuracy="),
        (pp.compare(*mixed, 2, models=["lda"], finetune=False), r"lda +shrinkage=.*\n *baseline"),
        (pp.scatter_matrices(mixed[0][["a", "c"]], mixed[1]), "3 classes, 2 columns"),
        (selection.best.pipeline_, r"number: 4, symbol: 1.*Standardize\(\).*KNN"),
        (selection.best.with_decision(reject_cost=0.2).decision_, r"^Decision\(reject_cost=0.2\)$"),
    ]

    for result, gist in gists:
        assert re.search(gist, repr(result)), repr(result)
        assert len(repr(result)) < 200


def test_notes_and_cautions_point_at_the_users_own_line(mixed):
    X, y = mixed

    with pytest.warns((pp.Note, pp.Caution)) as caught:
        fitted = pp.Classifier().fit(X.assign(id=range(len(X))), y)
        fitted.predict(X.assign(a=1e9))

    assert {type(each.message) is pp.Note for each in caught} == {True, False}
    assert {each.filename for each in caught} == {__file__}
