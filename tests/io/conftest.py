import pytest

import ptpattern as pp
from tests.io.recorder import RECORDING, Recorder


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes as a file, and return its path."""

    def save(content, name="t.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def train(run):
    """Train a recorder on a file by the command, into the folder `out`, and return it."""

    def command(path, *options):
        outcome = run(*RECORDING, f"data.path={path}", *options)
        assert outcome.status == 0, outcome.err
        return pp.load("out").model_

    return command


@pytest.fixture
def predict(run):
    """Predict a file by the command, into out.csv, and return the rows that the recorder in `out` is given."""

    def command(path, *options):
        outcome = run("predict", "model_path=out", f"data.path={path}", "output=out.csv", *options)
        assert outcome.status == 0, outcome.err
        return Recorder.scored

    return command
