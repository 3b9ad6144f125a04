from pathlib import Path

import pandas as pd
import pytest

import ptpattern as pp
from tests.monitoring.test_monitoring import draw


def write(name, count, seed, **changes):
    X, y = draw(count, seed)
    X.assign(income=pd.Series(y).map({True: ">50K", False: "<=50K"}), **changes).to_csv(name, index=False)


@pytest.fixture
def trained(run):
    write("train.csv", 1500, 0)
    point = "decision.operating_point={class:>50K,recall:0.9}"
    return run("train", "model=lda", "data.path=train.csv", point, "output_dir=run", "report=false")


def test_a_later_file_is_scored_beside_the_promise_and_its_drift_is_named(run, trained):
    write("later.csv", 1000, 1, strong=lambda X: X["strong"] + 1)

    outcome = run("evaluate", "model_path=run", "data.path=later.csv", "output_dir=out")

    result, page = outcome.result(), Path("out/report.html").read_text()
    assert result["metrics"]["accuracy"] == pp.load("run").score(*pp.read_table("later.csv"))
    assert result["promised"]["false_alarms"] == trained.result("run")["validation"]["false_alarms"]
    assert result["worse"] is True
    assert [line["column"] for line in result["drift"] if line["drifted"]] == ["strong"]
    assert pd.read_csv("out/importance.csv")["column"].iloc[-1] == "noise"
    assert all(words in page for words in ("worse than promised", "Promised and now", "ROC curve", "Gains"))
    assert "could not be drawn" not in page and not Path("out/model.safetensors").exists()


def test_without_labels_there_is_the_drift_alone(run, trained):
    draw(1000, 1)[0].to_csv("later.csv", index=False)

    outcome = run("evaluate", "model_path=run", "data.path=later.csv", "output_dir=out")

    assert outcome.result()["metrics"] is None and "only the drift" in outcome.err
    assert "no column has drifted" in Path("out/report.html").read_text()


def test_rows_without_a_label_count_for_the_drift_only(run, trained):
    write("later.csv", 600, 1)
    pd.read_csv("later.csv").assign(income=lambda table: table["income"][:200]).to_csv("later.csv", index=False)

    result = run("evaluate", "model_path=run", "data.path=later.csv", "output_dir=out", "report=false").result()

    assert (result["data"]["rows"], result["data"]["unlabelled"], result["metrics"]["rows"]) == (600, 400, 200)


def test_the_training_file_is_cautioned_and_does_not_show_that_the_promise_is_kept(run, trained):
    outcome = run("evaluate", "model_path=run", "data.path=train.csv", "report=false", "output_dir=out")

    assert "were training rows" in outcome.err
    assert outcome.result()["worse"] is None
    assert "cannot show whether" in " ".join(outcome.out.split())


@pytest.mark.parametrize(
    ("option", "words"), [("output_dir=run", "holds a model"), ("data.target=wage", "no label column")]
)
def test_mistakes_are_refused_and_the_run_stays(option, words, run, trained):
    before = Path("run/result.json").read_bytes()

    outcome = run("evaluate", "model_path=run", "data.path=train.csv", option)

    assert outcome.status == 2 and words in outcome.err
    assert Path("run/result.json").read_bytes() == before


@pytest.mark.parametrize("more", [[], ["data.test_path=later.csv"], ["validation=loo"], ["data.stream=true"]], ids=str)
def test_a_run_measures_importance_on_held_out_rows(more, run):
    write("train.csv", 300, 0), write("later.csv", 300, 1)

    run(
        "train",
        "model=knn" if not more else "model=lda",
        "data.path=train.csv",
        "importance=true",
        *more,
        "output_dir=out",
        "report=false",
    )

    assert pd.read_csv("out/importance.csv")["column"][0] == "strong"
