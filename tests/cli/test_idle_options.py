"""Every option takes effect, or is refused."""

import pandas as pd
import pytest

import ptpattern as pp

QUICK = ["model=lda", "report=false", "output_dir=out"]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("data=iris data.sep=tab", "data.sep"),
        ("data=iris data.missing=[5.1]", "data.missing"),
        ("data=iris data.stream=true", "data.stream"),
        ("data.path={eggs} data.sheet=Data", "data.sheet"),
        ("data.path={eggs} data.keep=[grade]", "data.keep"),
        ("data.path={eggs} data.keep=[shell] data.drop=[shell]", "both name"),
        ("data=iris validation=loo validation.repeats=3", "validation.repeats"),
        ("data=iris validation=kfold validation.test_share=0.5", "validation.test_share"),
        ("data=iris validation=none validation.folds=3", "validation=none"),
        ("data=iris finetuning.steps=5", "finetune=true"),
        ("data=iris +budget=5", "budget"),
        ("data=iris +validation.fold=5", "Did you mean 'folds'"),
        ("data=iris hydra.run.dir=elsewhere", "different folders"),
        ("data=iris select={{drop:[[0],[1]]}}", "cannot vary 'drop'"),
    ],
)
def test_train_refuses_an_option_that_would_have_no_effect(run, eggs, options, named):
    outcome = run("train", *QUICK, *options.format(eggs=eggs).split())

    assert (outcome.status, named in outcome.err) == (2, True)


def test_a_test_share_asks_for_a_hold_out(run):
    validation = run("train", *QUICK, "data=iris", "validation.test_share=0.4").result()["validation"]

    assert (validation["method"], validation["rows"]) == ("holdout", 60)


def test_an_option_may_be_meant_for_one_of_two_files_or_for_some_jobs_of_a_sweep(run, eggs):
    pd.read_csv(eggs).to_excel("test.xlsx", sheet_name="Data", index=False)
    files = f"data.path={eggs}", "data.test_path=test.xlsx", "data.sheet=Data", "data.sep=comma"

    assert run("train", *QUICK, *files).result()["test"]["rows"] == 240
    assert run("train", "-m", *QUICK, "data=iris", "finetune=false,true", "finetuning.steps=2").status == 0


@pytest.mark.parametrize(
    ("option", "status"),
    [
        *(("data.keep=[egg_id]", 2), ("data.drop=[shell]", 2), ("data.symbolic=[weight]", 2)),
        *(("data.weight=length", 2), ("data.rename=[[large,L]]", 2), ("data.test_path=x.csv", 2)),
        *(("data.keep=[weight]", 0), ("data.drop=[length]", 0), ("data.symbolic=[shell]", 0), ("data.target=grade", 0)),
    ],
)
def test_predict_takes_the_options_of_training_and_refuses_others(run, eggs, option, status):
    run("train", *QUICK, f"data.path={eggs}", "data.drop=[length]", "validation=none")

    assert run("predict", "model_path=out", f"data.path={eggs}", option).status == status


@pytest.mark.parametrize(
    "call",
    [
        *(
            lambda X, y, name=name: pp.select_order(pp.LDA(), X, y, {name: [[0], [1]]})
            for name in ("keep", "drop", "symbolic", "device", "trainer")
        ),
        lambda X, y: pp.cross_validate(pp.LDA(), X, y, 5, test_share=0.5),
        lambda X, y: pp.cross_validate(pp.LDA(), X, y, "loo", repeats=2),
        lambda X, y: pp.compare(X, y, model=pp.KNN()),
        lambda X, y: pp.Clusterer(covariance="diag").fit(X),
    ],
)
def test_python_refuses_an_argument_that_would_have_no_effect(blobs, call):
    with pytest.raises(pp.InputError, match=r"cannot vary|hold-out|no effect|takes no model|no covariance"):
        call(*blobs)
