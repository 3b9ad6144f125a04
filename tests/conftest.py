import gc
import json
import signal
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import ptpattern as pp
from ptpattern.cli import main

ROOT = Path(__file__).parents[1]
PUBLIC = ROOT.parent / "shared" / "data"


def pytest_configure():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs deaf to Ctrl-C


def pytest_collection_finish():
    gc.freeze()  # the libraries' objects last, and each full collection would visit them all


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @staticmethod
    def result(folder="out"):
        return json.loads(Path(folder, "result.json").read_bytes())


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return command


@pytest.fixture(params=["torch", "compiled"])
def form(request, monkeypatch):
    """Run a test on each form of the kernels."""
    monkeypatch.setenv("PTPATTERN_KERNELS", request.param)
    return request.param


@pytest.fixture
def in_both_forms(monkeypatch):
    """Return what a function gives on the kernels' tensor forms, and on their compiled forms."""

    def both(function):
        results = []
        for name in "torch", "compiled":
            monkeypatch.setenv("PTPATTERN_KERNELS", name)
            results.append(function())
        return results

    return both


@pytest.fixture(scope="session")
def public():
    """Read a public data set that lies beside the repository, or skip."""

    def read(name, **options):
        if not (PUBLIC / f"{name}.csv").exists():
            pytest.skip(f"{name}.csv is not in ../shared/data")
        return pp.read_table(PUBLIC / f"{name}.csv", "class", **options)

    return read


@pytest.fixture(scope="session")
def eggs():
    return ROOT / "examples" / "eggs.csv"


@pytest.fixture
def wine():
    return datasets.load_wine(return_X_y=True, as_frame=True)


@pytest.fixture
def blobs():
    """Three overlapping classes in four correlated columns."""
    generator = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [50, 40, 30])
    return (generator.normal(size=(120, 4)) + 2.2 * np.eye(4)[y]) @ (np.eye(4) + 0.3), y


@pytest.fixture
def mixed(blobs):
    """The same classes as a table with symbols, gaps and text labels."""
    x, y = blobs
    generator = np.random.default_rng(1)
    X = pd.DataFrame(x, columns=["a", "b", "c", "d"])
    X["tree"] = np.where(
        generator.random(120) < 0.5, np.array(["oak", "elm", "ash"])[y], generator.choice(["oak", "elm", "ash"], 120)
    )
    X.loc[::11, "b"] = np.nan
    X.loc[::13, "tree"] = None
    return X, np.array(["low", "mid", "high"])[y]


@contextmanager
def products_at(precision, backend):
    before, backend.fp32_precision = backend.fp32_precision, precision
    try:
        yield
    finally:
        backend.fp32_precision = before


RULES = [{"class": 2, "when": [[2, ">", 2]]}, {"class": 1, "when": [[1, ">", 1.8], [0, "<", 2.2]]}]


def quick(name):
    """Return the model of this name with options that keep a test short."""
    options = {"mlp": {"width": 16, "epochs": 12, "members": 2}, "perceptron": {"epochs": 5}, "rules": {"rules": RULES}}
    options |= {"soft_knn": {"width": 16, "steps": 40}, "mlp_textbook": {"epochs": 20}}
    options |= {"boosting": {"trees": 40, "learning_rate": 0.3}, "forest": {"trees": 20}}
    if name == "ensemble":
        return pp.Ensemble([pp.LDA(), (pp.QDA(), [pp.Standardize()]), pp.NaiveBayes()], [2, 1, 1], folds=2)
    return pp.MODELS[name](**options.get(name, {}))


def in_other_units(model, X):
    """Return `blobs` with wild units and offsets, and the model, whose thresholds move with them if it has any."""
    scale, shift = [1e-9, 1, 1e7, 3], [0, 1.7e9, 0, -40]
    if isinstance(model, pp.Rules):
        moved = [[[at, sign, value * scale[at] + shift[at]] for at, sign, value in rule["when"]] for rule in RULES]
        model = pp.Rules([rule | {"when": when} for rule, when in zip(RULES, moved, strict=True)])
    return model, X * scale + shift


@pytest.fixture(params=[*pp.MODELS, "ensemble"])
def model(request):
    """Each model, for `blobs`."""
    return quick(request.param)


@pytest.fixture
def mixed_model(model):
    """Each model, for `mixed`."""
    rules = [
        {"class": "high", "when": [["c", ">", 2]]},
        {"class": "mid", "when": [["tree", "!=", "oak"], ["b", ">", 1]]},
    ]
    return pp.Rules(rules) if isinstance(model, pp.Rules) else model
