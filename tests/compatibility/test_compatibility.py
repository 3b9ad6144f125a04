"""The files of earlier releases. If one of these fails, mend the package and not the record."""

import huggingface_hub
import pandas as pd
import pytest

from tests.compatibility import record

SCORES = record.recorded_scores()


@pytest.mark.parametrize("name", SCORES)
def test_a_saved_model_gives_the_scores_that_it_gave(name):
    if name.endswith("media_embed"):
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
