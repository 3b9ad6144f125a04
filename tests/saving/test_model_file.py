import errno
import json
from pathlib import Path

import pytest
import safetensors.torch
import torch

import ptpattern as pp
from ptpattern.saving import model_file


@pytest.fixture
def saved(blobs, tmp_path):
    pp.Classifier(pp.QDA()).fit(*blobs).save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:100],
        lambda data: data[:-8],
        lambda data: data[:-3] + bytes([data[-3] ^ 1]) + data[-2:],
        lambda data: data.replace(b"qda", b"lda"),
        lambda data: b"a,b\n1,2\n",
        lambda data: safetensors.torch.save({"weight": torch.ones(2)}),
    ],
    ids=["empty", "cut header", "cut tensors", "flipped bit", "edited", "a table", "foreign"],
)
def test_a_damaged_file_is_refused(damage, saved):
    saved.write_bytes(damage(saved.read_bytes()))

    with pytest.raises(pp.InputError, match="damaged or not a ptpattern model"):
        pp.load(saved)


def test_equal_fits_save_the_same_bytes(blobs, saved):
    files = set()
    for _ in range(20):
        pp.Classifier(pp.QDA()).fit(*blobs).save(saved)
        files.add(saved.read_bytes())

    assert len(files) == 1


def test_a_newer_file_asks_for_an_upgrade(saved):
    safetensors.torch.save_file({}, saved, {"ptpattern": json.dumps({"format": model_file.FORMAT + 1})})

    with pytest.raises(pp.InputError, match=r"newer .* Upgrade"):
        pp.load(saved)


@pytest.mark.parametrize("entry", [{"$kind": "os.system", "options": {}}, {"$module": "os.system", "state": {}}])
def test_a_file_cannot_name_code_to_import(entry, saved):
    description = json.dumps({"format": model_file.FORMAT, "model": entry})
    safetensors.torch.save_file({}, saved, {"ptpattern": description, "sha256": model_file._digest(description, {})})

    with pytest.raises(pp.InputError, match=r"needs the class 'os\.system'"):
        pp.load(saved)


def test_a_full_disk_leaves_the_earlier_model(saved, blobs, monkeypatch):
    def half_written(path, data):
        with path.open("wb") as file:
            file.write(data[:50])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(pp.InputError, match="No space left"):
        pp.Classifier(pp.KNN()).fit(*blobs).save(saved)

    assert isinstance(pp.load(saved).model_, pp.QDA)
    assert list(saved.parent.iterdir()) == [saved]
