"""No command destroys a file of the user's, and a folder holds one whole run."""

import errno
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

import ptpattern as pp

TRAIN = ["train", "model=lda", "data=iris", "validation=none", "report=false"]
COMPARE = ["compare", "data=iris", "models=[lda,knn]", "finetune=false", "report=false"]
SWEEP = ["train", "-m", "model=lda,knn", "data=iris", "report=false"]
CLUSTER = ["cluster", "data=iris", "k=2", "report=false"]


def contents(folder="."):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def put(path, text="mine"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((TRAIN, name) for name in ("config.yaml", "result.json", "model.safetensors", "weights.csv", "sample.csv")),
        (COMPARE, "leaderboard.csv"),
        (SWEEP, "multirun.yaml"),
        (CLUSTER, "centers.csv"),
        (TRAIN[:-1], "report.html"),
    ],
)
def test_a_run_is_refused_if_it_would_replace_a_users_file(run, command, name):
    put(name)

    outcome = run(*command, "output_dir=.")

    assert (outcome.status, name in outcome.err) == (2, True)
    assert contents() == {name: b"mine"}


def test_the_users_other_files_stay_and_our_checkpoints_go(run):
    for name in ("checkpoints/best.ckpt", "centers.csv", "0/notes.txt"):
        put(name)
    before = contents()

    run(*SWEEP[:2], "model=knn", "model.k=1,3", *SWEEP[3:], "output_dir=.")
    network = ["model=mlp", "model.epochs=2", "model.width=4", "trainer.checkpoint_seconds=0"]
    outcome = run("train", *TRAIN[2:], *network, "output_dir=.")

    assert outcome.status == 0
    assert contents().items() >= before.items()
    assert list(contents("checkpoints")) == ["best.ckpt"]


@pytest.mark.parametrize(("command", "name"), [("train", "weights.csv"), ("cluster", "assignments.csv")])
def test_a_run_never_replaces_its_input(run, eggs, command, name):
    shutil.copy(eggs, name)

    outcome = run(command, *["model=lda"] * (command == "train"), f"data.path={name}", "output_dir=.")

    assert (outcome.status, "its input" in outcome.err) == (2, True)
    assert Path(name).read_bytes() == eggs.read_bytes()


def test_an_earlier_runs_file_stays_if_it_is_an_input_or_has_been_changed(run):
    run(*CLUSTER, "output_dir=out")
    put("out/centers.csv", "with my remarks")

    labelled = "data.path=out/assignments.csv", "data.target=class"
    run("train", *TRAIN[3:], "model=knn", *labelled, "output_dir=out")

    assert set(contents("out")) == {"assignments.csv", "centers.csv", "config.yaml", "model.safetensors", "result.json"}


@pytest.mark.parametrize("output", ["model.csv", "link.csv", "costs.csv", "./rows.csv"])
def test_predict_replaces_none_of_its_inputs(run, eggs, output):
    pp.Classifier().fit(*pp.read_table(eggs, "grade")).save("model.csv")
    os.link("model.csv", "link.csv")
    shutil.copy(eggs, "rows.csv")
    put("costs.csv", "true,decided,cost\nlarge,jumbo,5\n")
    before = contents()

    outcome = run(
        "predict", "model_path=model.csv", "data.path=rows.csv", "decision.costs=costs.csv", f"output={output}"
    )

    assert (outcome.status, contents()) == (2, before)


def test_export_replaces_only_its_own_file_unless_output_names_it(run):
    run(*TRAIN, "output_dir=out")
    put("model.onnx")

    statuses = [run("export", "model_path=out", *more).status for more in ([], ["output=model.onnx"], [])]

    assert statuses == [2, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("earlier", [COMPARE[:-1], SWEEP, CLUSTER, TRAIN], ids=["compare", "sweep", "cluster", "train"])
def test_a_reused_folder_holds_the_new_run_alone(run, eggs, earlier):
    later = "train", "model=knn", f"data.path={eggs}", "validation=none", "report=false"
    run(*earlier, "output_dir=out")

    assert run(*later, "output_dir=out").status == 0
    assert set(contents("out")) == {"config.yaml", "model.safetensors", "result.json"}


@pytest.mark.parametrize(("function", "calls"), [("fsync", 2), ("rename", 1), ("rename", 8)])
def test_a_failed_write_leaves_the_earlier_run_whole(run, monkeypatch, function, calls):
    run(*COMPARE, "output_dir=out")
    before, real, count = contents(), getattr(os, function), iter(range(1000))

    def failing(*arguments):
        if next(count) == calls:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(os, function, failing)
    outcome = run(*TRAIN, "output_dir=out")

    assert (outcome.status, "No space left" in outcome.err) == (2, True)
    assert contents() == before


def test_a_sweep_that_fails_wholly_leaves_the_earlier_run(run):
    run(*TRAIN, "output_dir=out")
    before = contents()

    assert run(*SWEEP[:3], "data.path=absent.csv", "output_dir=out").status == 2
    assert contents() == before


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_a_replaced_file_keeps_its_permissions(run):
    commands = [*TRAIN, "output_dir=out"], ["predict", "model_path=out", "data.path=out/sample.csv", "output=p.csv"]
    modes = {"out/model.safetensors": 0o600, "out/result.json": 0o640, "p.csv": 0o604}
    for command in commands:
        run(*command)
    for name, mode in modes.items():
        Path(name).chmod(mode)

    assert [run(*command).status for command in commands] == [0, 0]
    assert {name: stat.S_IMODE(Path(name).stat().st_mode) for name in modes} == modes


@pytest.mark.parametrize("flag", ["--config-dir", "--config-path"])
def test_output_dir_holds_beside_a_saved_config(run, flag):
    first = run(*TRAIN, "model.shrinkage=0.3", "output_dir=out").result()
    before = contents("out")

    again = run("train", f"{flag}={Path('out').resolve()}", "--config-name", "config", "output_dir=again")

    assert again.result("again")["params"] == first["params"]
    assert (contents("out"), set(contents("again"))) == (before, set(before))
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        [*TRAIN, "output_dir={}"],
        [*TRAIN, "resume={}"],
        [*TRAIN, "decision.costs={}"],
        ["train", "data.path={}.csv"],
        ["predict", "model_path={}", "data.path=out/sample.csv"],
        ["predict", "model_path=out", "data.path=out/sample.csv", "output={}.csv"],
        ["export", "model_path=out", "output={}.onnx"],
    ],
    ids=lambda arguments: arguments[-1],
)
def test_a_path_that_is_too_long_is_refused_in_one_line(run, arguments):
    run(*TRAIN, "output_dir=out")

    outcome = run(*(word.replace("{}", "x" * 300) for word in arguments))

    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert ("x" * 300 if sys.platform == "win32" else "too long") in outcome.err  # Windows finds no such file


@pytest.mark.skipif(sys.platform != "linux", reason="there is no full device")
@pytest.mark.slow
def test_standard_output_is_utf_8_and_a_full_disk_there_is_one_line(run):
    put("t.csv", "x,class\n" + "".join(f"{i % 7}.5,{'né' if i % 2 else '重'}\n" for i in range(20)))
    pp.Classifier().fit(*pp.read_table("t.csv")).save("model")
    command = [sys.executable, "-m", "ptpattern", "predict", "model_path=model", "data.path=t.csv"]

    printed = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    with Path("/dev/full").open("w") as full:
        failed = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)

    assert "p_né,p_重" in printed.stdout.decode()
    assert (failed.returncode, failed.stderr.count("\n"), "standard output" in failed.stderr) == (2, 1, True)


@pytest.mark.parametrize("name", ["job", "job.v2"])
def test_the_output_dir_of_a_users_own_configuration_holds(name, run):
    run(*TRAIN, "output_dir=out")
    put(f"mine/{name}.yaml", Path("out/config.yaml").read_text().replace("output_dir: out", "output_dir: wanted"))

    assert run("train", "--config-dir=mine", f"--config-name={name}").result("wanted")["model"] == "lda"
