import sys
import threading
import time
from types import SimpleNamespace

import pytest
import torch

from ptpattern.runtime import crowding


@pytest.mark.skipif(sys.platform != "linux", reason="GNU OpenMP is torch's on Linux")
@pytest.mark.parametrize(("preemptions", "teams"), [(10, 0), (5000, 1)])
def test_only_a_process_that_is_often_preempted_keeps_a_spare_team_and_not_for_long(preemptions, teams, monkeypatch):
    monkeypatch.setattr("resource.getrusage", lambda who: SimpleNamespace(ru_nivcsw=preemptions))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(crowding, "_last_look", (time.monotonic() - 1, 0))
    before = set(threading.enumerate())

    crowding.give_way()

    started = set(threading.enumerate()) - before
    assert len(started) == teams
    for thread in started:
        thread.join()
