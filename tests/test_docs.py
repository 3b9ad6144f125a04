"""The README, the manual and the help pages: their commands and Python blocks run, and their links lead somewhere.

Each page runs from top to bottom in a folder of its own, so a block may use what an earlier one left.
tests/cli/test_configuration.py trains with every file of the groups in conf/.
"""

import dataclasses
import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import yaml

import ptpattern as pp
from ptpattern.cli import COMMANDS

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
HELP = sorted(ROOT.glob("ptpattern/cli/help/*.txt"))

NOT_OURS = re.compile(r"make|pip|hydra/sweeper=|\S*python\S* scripts/benchmark\.py")
# These need a GPU, a cluster, more processes or the user's own files, so only their configuration is composed.
ELSEWHERE = re.compile(r"device=cuda|trainer=ddp|hydra/launcher=|my_file|photos|features=embed")


def text(page):
    return page.read_text(encoding="utf-8")


def named(page):
    return page.name


def steps(page):
    """Yield ("python", a block) and ("sh", a command), in the page's order."""
    if page.suffix == ".txt":
        yield from (("sh", line) for line in re.findall(r"^  (ptpattern .*)", text(page), re.M))
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text(page), re.M | re.S):
        lines = block.replace("\\\n", "").splitlines()
        if language == "python":
            yield "python", block
        elif language == "console":
            yield from (("sh", line[2:]) for line in lines if line.startswith("$ "))
        elif language in ("sh", "bash"):
            yield from (("sh", line) for line in lines if line.strip() and not line.startswith("#"))


def shortened(page, arguments):
    """Leave the reports to the README, and the longest work to the tests of its own."""
    if arguments[0] in ("predict", "export") or page.name == "README.md":
        return arguments
    every_model = arguments[0] == "compare" and not any(word.startswith("models=") for word in arguments)
    return [*arguments, "report=false", *["budget=0"] * every_model, *["model.epochs=2"] * ("model=mlp" in arguments)]


@pytest.mark.parametrize("page", [page for page in MANUAL + HELP if any(steps(page))], ids=named)
@pytest.mark.slow
def test_a_pages_commands_and_python_blocks_run(page, run, eggs):
    for folder in ("examples", "conf"):
        shutil.copytree(ROOT / folder, folder)
    shutil.copy(eggs, "eggs.csv")  # the help pages' name for the user's own file
    plt.switch_backend("agg")
    variables = {"__name__": "__main__"}

    for language, step in steps(page):
        if language == "python":
            exec(compile(step, page.name, "exec"), variables)
            continue
        words = shlex.split(step, comments=True)
        if "ptpattern" not in words or "hydra/sweeper=optuna" in words:  # a plugin that is no dependency
            assert NOT_OURS.search(step), f"no test runs: {step}"
            continue
        arguments = words[words.index("ptpattern") + 1 :]
        if ELSEWHERE.search(step):
            first_job = [word.partition(",")[0] for word in arguments if word != "-m"]
            outcome = run(*first_job, "--cfg", "job")
        else:
            outcome = run(*shortened(page, arguments))
        assert outcome.status == 0, f"{step}\n{outcome.err}"
    plt.close("all")


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", text(page), flags=re.M | re.S)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", prose, re.M)}


@pytest.mark.parametrize("page", MANUAL, ids=named)
def test_links_lead_to_a_file_and_a_heading(page):
    links = [link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text(page))]
    targets = [(page.parent / path if path else page, anchor) for path, _, anchor in links]

    assert [(to, anchor) for to, anchor in targets if not to.exists() or (anchor and anchor not in anchors(to))] == []


def test_the_readme_links_every_page():
    assert [page.name for page in MANUAL[1:] if f"(docs/{page.name})" not in text(MANUAL[0])] == []


@pytest.mark.parametrize(("page", "kinds"), [("models", pp.MODELS), ("features", pp.FEATURES)], ids=["models", "steps"])
def test_the_manual_names_every_model_and_step_and_the_reference_explains_their_options(page, kinds):
    written = set(re.findall(r"`(\w+)", text(ROOT / "docs" / f"{page}.md")))
    listed = set(re.findall(r"autoclass:: (\w+)", text(ROOT / "docs" / "reference.rst")))

    assert set(kinds) <= written and {kind.__name__ for kind in kinds.values()} <= listed
    for kind in kinds.values():
        explained = set(re.findall(r"\w+", " ".join(base.__doc__ or "" for base in kind.__mro__)))
        assert {field.name for field in dataclasses.fields(kind)} <= explained, kind


def test_the_help_of_train_names_every_model(run):
    assert set(pp.MODELS) <= set(re.findall(r"\w+", run("train", "--help").out))


@pytest.mark.parametrize("page", HELP, ids=named)
def test_help_fits_a_terminal(page):
    assert max(map(len, text(page).splitlines())) <= 80


def test_the_yaml_files_outside_the_trained_groups_are_those_that_the_commands_use():
    conf = ROOT / "conf"
    used, waiting = set(), list(COMMANDS)
    while waiting:
        used.add(name := waiting.pop())
        defaults = yaml.safe_load(text(conf / f"{name}.yaml")).get("defaults", [])
        waiting += [item for item in defaults if isinstance(item, str) and item != "_self_"]
    trained = ("model", "features", "validation", "data", "experiment")
    rest = {file.relative_to(conf).as_posix() for file in conf.rglob("*.yaml") if file.parent.name not in trained}

    assert rest == {
        f"{name}.yaml" for name in [*used, *(f"trainer/{name}" for name in ("default", "ddp", "csv", "tensorboard"))]
    }
