"""The files of earlier releases. If one of these fails, mend the package and not the record."""

import numpy as np
import pandas as pd
import pytest
import torch

import ptpattern as pp
from tests.compatibility import record

SCORES = record.recorded_scores()


@pytest.mark.parametrize("name", SCORES)
def test_a_saved_model_gives_the_scores_that_it_gave(name):
    if name.endswith("media_embed"):
        huggingface_hub = pytest.importorskip("huggingface_hub")
        try:
            huggingface_hub.hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "config.json")
        except OSError:
            pytest.skip("its encoder cannot be downloaded")
    expected = pd.DataFrame(SCORES[name]).rename(columns={"threshold": "log_likelihood_threshold"})
    predicted = record.predicted(name)
    predicted["rejected"] = predicted.get("rejected", False)  # as the changelog says

    pd.testing.assert_frame_equal(predicted[expected.columns], expected, check_dtype=False, atol=1e-4)


def test_every_model_and_step_has_a_saved_file():
    assert set(record.recipes()) <= set(SCORES), "run tests/compatibility/record.py"


@pytest.mark.parametrize("name", ["format5_items", "format5_items_as_columns"])
def test_a_model_of_a_dataset_gives_the_scores_that_it_gave(name):
    folder = record.HERE / "own_models"
    x = torch.arange(240.0).sin().view(30, 2, 2, 2) + (torch.arange(30) % 2).view(-1, 1, 1, 1) / 2
    model = pp.load(folder / f"{name}.safetensors")

    for X in (torch.utils.data.TensorDataset(x), x):
        np.testing.assert_allclose(model.predict_proba(X), pd.read_csv(folder / "format5_items.csv"), atol=1e-5)
