"""What earlier releases promised. If one of these fails, mend the package and not the record."""

import huggingface_hub
import pandas as pd
import pytest

from tests.compatibility import record

SCORES, PUBLIC = record.recorded("scores"), record.recorded("public")


@pytest.fixture(scope="module")
def surface(tmp_path_factory):
    return record.python_surface() | record.command_surface(tmp_path_factory.mktemp("runs"))


@pytest.mark.parametrize("name", SCORES)
def test_a_saved_model_gives_the_scores_that_it_gave(name):
    if name.endswith("media_embed"):
        try:
            huggingface_hub.hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "config.json")
        except OSError:
            pytest.skip("its encoder cannot be downloaded")
    expected = pd.DataFrame(SCORES[name])

    pd.testing.assert_frame_equal(record.predicted(name)[expected.columns], expected, check_dtype=False, atol=1e-4)


def test_every_model_and_step_has_a_saved_file():
    assert set(record.recipes()) <= set(SCORES), "run tests/compatibility/record.py"


def test_no_public_name_or_option_has_gone(surface):
    def now(key):  # a keyword may also come to have a position
        return [*surface.get(key, []), *surface.get(key.replace("keywords of", "positions of"), [])]

    promised = [(key, name) for key, names in PUBLIC.items() for name in names if not key.startswith("required by")]

    assert [(key, name) for key, name in promised if name not in now(key)] == []


def test_no_argument_has_moved(surface):
    positions = {key: names for key, names in PUBLIC.items() if key.startswith("positions of")}

    assert {key: surface.get(key, [])[: len(names)] for key, names in positions.items()} == positions


def test_no_argument_has_become_required(surface):
    known = {key.split()[-1] for key in PUBLIC} | set(PUBLIC["names"])
    required = [(key, name) for key, names in surface.items() for name in names if key.startswith("required by")]

    assert [(key, name) for key, name in required if key.split()[-1] in known and name not in PUBLIC.get(key, [])] == []
