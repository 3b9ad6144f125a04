"""What differs on Windows. `make test-windows` runs these under Wine."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import ptpattern as pp
from ptpattern.cli import outputs
from ptpattern.cli.shell import one_word
from ptpattern.cli.spelling import as_override
from tests.cli.test_folder import TRAIN, contents

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows holds on to an open file")


def as_received(line):
    """Return the arguments that a program gets from the system's shell."""
    Path("echo.py").write_text("import sys; print(ascii(sys.argv[1:]))")
    printed = subprocess.run(f"{one_word(sys.executable)} echo.py {line}", shell=True, capture_output=True, check=True)
    return eval(printed.stdout)


def test_the_shell_passes_each_quoted_word_on_unchanged(run):
    words = [r"a=outputs\knn\model.safetensors", "b=C:\\My runs\\", "c=[x,y]", "d=R&D (2)", "e=it's", 'f=5" nail']

    assert as_received(" ".join(map(one_word, words))) == words


def test_the_printed_command_and_an_offered_option_work_when_they_are_pasted(run, eggs):
    Path("my eggs.csv").write_text(eggs.read_text().replace("length", "length & more", 1))
    column = next(name for name in pp.read_table("my eggs.csv")[0] if "&" in name)
    offered = as_received(as_override("drop", [column]))

    trained = run(
        "train", "model=lda", "data.path=my eggs.csv", *offered, "report=false", f"output_dir={Path('a b', 'c')}"
    )
    _, *printed = as_received(trained.out.splitlines()[-1])

    assert list(pp.load(Path("a b", "c")).schema_.ignored).count(column) == 1
    assert len(run(*printed).out.splitlines()) == 241


def test_the_manuals_single_quotes_may_arrive_with_an_option(run):
    outcome = run("compare", "data=iris", "'models=[lda,", "qda]'", "report=false", "output_dir=out")

    assert outcome.status == 0 and "qda" in Path("out/leaderboard.csv").read_text()


@on_windows
def test_an_open_file_of_the_earlier_run_is_named_before_any_training(run, monkeypatch):
    run(*TRAIN, "output_dir=out")
    before = contents()
    monkeypatch.setattr("ptpattern.cli.train.trained", None)

    with Path("out/sample.csv").open():
        outcome = run(*TRAIN, "output_dir=out")

    assert outcome.status == 2 and "sample.csv" in outcome.err and "Close it" in outcome.err
    assert contents() == before


@on_windows
def test_a_run_is_kept_if_a_file_is_opened_while_it_trains(run, monkeypatch):
    run(*TRAIN, "output_dir=out")

    with ExitStack() as excel:

        def opening(result, config):
            excel.enter_context(Path("out/sample.csv").open())
            return result

        monkeypatch.setattr(outputs, "with_importance", opening)
        outcome = run(*TRAIN, "model.shrinkage=0.3", "output_dir=out")

    (kept,) = Path("out").glob("new-run-*")
    assert outcome.status == 2 and "sample.csv" in outcome.err and str(kept) in outcome.err
    assert (pp.load(kept).model.shrinkage, pp.load("out").model.shrinkage) == (0.3, pp.LDA().shrinkage)


@on_windows
def test_predictions_for_an_open_workbook_ask_to_close_it(run):
    run(*TRAIN, "output_dir=out")

    with Path("a.xlsx").open("w"):
        outcome = run("predict", "model_path=out", "data.path=out/sample.csv", "output=a.xlsx")

    assert outcome.status == 2 and "Close it" in outcome.err and "room" not in outcome.err


@pytest.mark.slow
def test_a_reader_that_has_gone_gets_no_message(run):
    run(*TRAIN, "output_dir=out")
    command = [sys.executable, "-m", "ptpattern", "predict", "model_path=out", "data.path=out/sample.csv"]

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        message = process.stderr.read()

    assert (process.returncode, message) == (141, b"")
