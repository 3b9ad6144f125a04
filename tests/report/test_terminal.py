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
