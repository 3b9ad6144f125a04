import os
import subprocess
import sys

import pytest


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="GNU OpenMP is torch's on Linux")
@pytest.mark.parametrize(
    ("given", "spins"), [({}, 600), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "PASSIVE"}, 0)]
)
def test_torchs_threads_spin_briefly_unless_the_user_has_chosen(given, spins):
    others = {name: value for name, value in os.environ.items() if name not in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY")}
    variables = others | given | {"OMP_DISPLAY_ENV": "verbose"}

    job = subprocess.run(
        [sys.executable, "-c", "import ptpattern, torch"], env=variables, capture_output=True, text=True
    )

    assert f"GOMP_SPINCOUNT = '{spins}'" in job.stderr
