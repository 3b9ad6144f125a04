import pandas as pd
import pytest
from rich.cells import cell_len

from ptpattern.runtime.quantities import percent


@pytest.mark.parametrize(
    "arguments",
    [
        ["train", "model=knn", "select=auto", "decision.priors=[0.2,0.3,0.5]"],
        ["compare", "models=[qda,naive_bayes]", "finetune=false"],
        ["cluster", "k=8"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_the_summary_fits_80_columns(run, awkward, arguments):
    X, y = awkward
    X.join(y).to_csv("rows.csv", index=False)

    outcome = run(*arguments, "data.path=rows.csv", "data.target=class", "report=false", "output_dir=out")

    assert outcome.status == 0, outcome.err
    *lines, command = outcome.out.splitlines()  # a command to paste stays on one line
    assert "model.safetensors" in command
    assert max(map(cell_len, lines)) <= 80


def test_a_comparison_leads_with_its_verdict_and_gives_its_figure_once(run, eggs):
    outcome = run("compare", f"data.path={eggs}", "models=[lda,knn]", "report=false", "output_dir=out")

    result = outcome.result()
    expected = f"{100 * result['validation']['corrected_accuracy']:.1f} % right"
    words = " ".join(outcome.out.split())
    assert words.startswith(f"{result['model']} wins, and should get about {expected}.")
    assert words.count(expected) == words.count("95 % interval") == 1
    assert "least time to fit and then predict 10,000 rows" in words
    assert "Bayes" not in words


def test_with_a_test_file_the_verdict_is_the_tests_and_validation_has_its_own_figure(run, eggs):
    rows = pd.read_csv(eggs)
    rows[:170].to_csv("train.csv", index=False)
    rows[170:].to_csv("later.csv", index=False)
    outcome = run(
        "train", "model=lda", "data.path=train.csv", "data.test_path=later.csv", "report=false", "output_dir=out"
    )

    result = outcome.result()
    words = " ".join(outcome.out.split())
    assert words.startswith(f"lda gets {100 * result['test']['accuracy']:.1f} % of the test rows right.")
    assert f"Validation {100 * result['validation']['accuracy']:.1f} % right (95 % interval" in words
    assert f"Test It made {result['test']['errors']} errors in 70 rows." in words


def test_evaluate_gives_its_verdict_before_its_metrics(run, eggs):
    rows = pd.read_csv(eggs)
    rows[::2].to_csv("train.csv", index=False)
    rows[1::2].to_csv("later.csv", index=False)
    run("train", "model=lda", "data.path=train.csv", "report=false", "output_dir=model")

    outcome = run("evaluate", "model_path=model", "data.path=later.csv", "report=false", "output_dir=out")

    accuracy = outcome.result()["metrics"]["accuracy"]
    assert outcome.out.startswith(f"lda has {100 * accuracy:.1f} % right, which keeps its promise")
    assert outcome.out.index("\nDrift") < outcome.out.index("\nmetric")


def test_options_that_do_not_fit_go_on_below(run):
    options = "model.shrinkage=0.125,0.25", "model.pooling=0.125,0.25"
    out = run("train", "-m", "data=iris", "model=qda", *options, "report=false", "output_dir=out").out

    leaderboard = out[out.index("  model  ") : out.index("\nData")]
    assert leaderboard.count("shrinkage=0.125") == leaderboard.count("pooling=0.125") == 2


def test_control_characters_in_a_name_do_not_reach_the_terminal(run, wine):
    wine[0].rename(columns={"ash": "\x1b[2Jash"}).to_csv("rows.csv", index=False)

    out = run("cluster", "data.path=rows.csv", "k=2", "report=false", "output_dir=out").out

    assert "\x1b" not in out
    assert r"\x1b[2Jash" in out


def test_a_few_errors_are_not_rounded_away():
    assert [percent(share) for share in (0.9421, 0.99987, 1)] == ["94.2 %", "99.987 %", "100.0 %"]
