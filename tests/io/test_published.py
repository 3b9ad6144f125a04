"""Files exactly as people download them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.io.recorder import RECORDING

FOLDER = Path(__file__).parents[3] / "shared" / "data" / "as_published"
EXPECTED = json.loads((FOLDER / "expected.json").read_text()) if FOLDER.exists() else []

pytestmark = pytest.mark.skipif(not EXPECTED, reason="the public data sets are not beside the repository")


@pytest.mark.parametrize("expected", EXPECTED, ids=[each["file"] for each in EXPECTED])
def test_a_published_file_needs_only_its_label_named(expected, train, predict):
    path = FOLDER / expected["file"]
    recorder = train(path, f"data.target={expected['label']}")
    data = json.loads(Path("out/result.json").read_bytes())["data"]
    missing_counts = dict(zip(recorder.names_, predict(path).isnan().sum(0).tolist(), strict=True))
    written = list(pd.read_csv("out.csv", nrows=0))

    assert data["classes"] == expected["class_counts"]
    assert data["numeric"] == [str(name) for name in expected["numeric"]]
    assert data["symbolic"] == [str(name) for name in expected["categorical"]]
    assert written[: written.index("prediction")] == [name or "Unnamed: 0" for name in expected["identifiers"]]
    assert {name: count for name, count in missing_counts.items() if count} == expected["missing"]


def test_adult_test_asks_for_one_option_that_works(run):
    command = *RECORDING, f"data.path={FOLDER / 'adult.data'}", f"data.test_path={FOLDER / 'adult.test'}"
    rename = "data.rename=[['<=50K.','<=50K'],['>50K.','>50K']]"

    refused = run(*command)
    renamed = run(*command, rename)

    assert refused.status == 2
    assert rename in refused.err
    assert np.sum(renamed.result()["test"]["confusion"], 1).tolist() == [1519, 481]
