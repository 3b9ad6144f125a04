import pandas as pd
import pytest
import yaml

import ptpattern as pp
from ptpattern.cli.overrides import CONF


def group(name):
    return sorted(file.stem for file in (CONF / name).glob("*.yaml"))


def plain(component):
    return {name: list(value) if isinstance(value, tuple) else value for name, value in component.options().items()}


@pytest.mark.parametrize("name", pp.MODELS)
def test_a_models_file_holds_the_defaults_of_its_class(name):
    written = yaml.safe_load((CONF / "model" / f"{name}.yaml").read_bytes())

    assert written.get("model", written) == {"name": name, **plain(pp.MODELS[name]())}


@pytest.mark.parametrize("name", pp.FEATURES | pp.ENCODERS)
def test_a_steps_file_holds_the_defaults_of_its_class(name):
    assert yaml.safe_load((CONF / "features" / f"{name}.yaml").read_bytes()) == {
        name: plain((pp.FEATURES | pp.ENCODERS)[name]())
    }


@pytest.mark.parametrize(
    "choice",
    [
        f"{name}={member}"
        for name in ("model", "features", "validation", "data")
        for member in group(name)
        if member not in (*pp.ENCODERS, "network")
    ],
)
@pytest.mark.slow
def test_every_file_trains(choice, run, eggs):
    needs = {
        "features=fuzzy": ["features.fuzzy.memberships={white:[1,0],brown:[0,1],speckled:[0.5,0.5]}"],
        "model=mlp": ["model.epochs=5"],
        "model=perceptron": ["model.epochs=5"],
    }
    table = [] if choice.startswith("data=") and choice != "data=file" else [f"data.path={eggs}"]
    model = [] if choice.startswith("model=") else ["model=lda"]
    outcome = run("train", choice, *model, *table, *needs.get(choice, []), "output_dir=out", "report=false")

    assert outcome.status == 0, outcome.err
    assert pp.load("out").model_.counts_.sum() == outcome.result()["data"]["rows"]


def test_the_networks_file_holds_the_defaults_of_its_class():
    written = yaml.safe_load((CONF / "model" / "network.yaml").read_bytes())

    assert written == {"name": "network", **plain(pp.Network()), "module": {"_target_": None}}


def test_gaussian_ml_leaves_the_priors_out(run):
    run("train", "model=gaussian_ml", "data=wine", "output_dir=out", "report=false")

    assert pp.load("out").priors == "uniform"


@pytest.mark.parametrize("name", group("experiment"))
@pytest.mark.slow
def test_every_experiment_ends_with_a_leaderboard(name, run):
    short = ["model.epochs=3"] if name.startswith("mlp") else []
    outcome = run(
        "train", f"experiment={name}", "data=iris", "validation=holdout", *short, "output_dir=out", "report=false"
    )

    assert outcome.status == 0
    assert pd.read_csv("out/leaderboard.csv")["params"].nunique() >= 4
