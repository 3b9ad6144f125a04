"""Files that hold a user's own classes, and the steps from each format to the next."""

import json

import pandas as pd
import pytest
import safetensors

import ptpattern as pp
from ptpattern.saving.migrations import FORMAT, migrated
from tests.compatibility import own_classes, record

FOLDER = record.HERE / "own_models" / "format1"


def description(file):
    with safetensors.safe_open(file, "pt") as opened:
        return json.loads(opened.metadata()["ptpattern"])


def layout(value):
    """Yield each part's kind with the name of each thing that it has learnt."""
    if isinstance(value, dict) and "$kind" in value:
        yield from ((value["$kind"], name) for name in value["learnt"])
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from layout(item)


@pytest.mark.parametrize("name", own_classes.estimators())
def test_a_file_of_format_1_answers_as_it_did_also_when_saved_again(name, tmp_path):
    X, _ = pp.read_table(record.HERE / "train.csv", "label", missing=["-999"])
    old, expected = pp.load(FOLDER / f"{name}.safetensors"), pd.read_csv(FOLDER / f"{name}.csv")
    old.save(tmp_path / "m")

    for estimator in old, pp.load(tmp_path / "m"):
        pd.testing.assert_frame_equal(estimator.decide(X[:20], True), expected, check_dtype=False, atol=1e-6)


@pytest.mark.parametrize(("given", "names"), [([1, "c"], ["a", "c"]), ("2", ["b"]), ([0], []), (None, None)])
def test_a_position_in_the_training_file_becomes_a_name(given, names):
    old = description(FOLDER / "model.safetensors")
    old["schema"]["order"], old["options"] = ["label", "a", "b", "c"], {} if given is None else {"drop": given}

    assert migrated(old)["options"].get("drop") == names


@pytest.mark.parametrize("name", [name for name in record.recorded_scores() if "/" not in name])
def test_migration_gives_a_pipeline_the_names_of_a_new_file(name):
    old, new = (description(record.HERE / "models" / f"{at}{name}.safetensors") for at in ("", f"format{FORMAT}/"))

    assert set(layout(migrated(old)["pipeline"])) <= set(layout(new["pipeline"]))


def test_every_built_in_part_has_a_stable_name():
    files = (record.HERE / "models" / f"format{FORMAT}").iterdir()

    assert [kind for file in files for kind, _ in layout(description(file)) if "." in kind] == []
    assert all(kind.stable_name for kind in [*pp.MODELS.values(), *pp.FEATURES.values()])
