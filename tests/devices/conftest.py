import pytest
import torch

from tests.devices import twin

if not torch.cuda.is_available():
    twin.register()


@pytest.fixture
def log():
    """Plug in the second device, and return what it notes."""
    if torch.cuda.is_available():
        pytest.skip("the twin would take CUDA's place as torch's accelerator")
    with twin.plugged_in() as noted:
        yield noted


@pytest.fixture
def device(request):
    """A GPU if there is one, and otherwise the twin, on which no sum may be left to chance."""
    if torch.cuda.is_available():
        yield "cuda"
        return
    noted = request.getfixturevalue("log")
    yield twin.NAME
    assert noted.chance_sums == set()
