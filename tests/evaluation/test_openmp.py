import os
import sys
import time
from pathlib import Path

import pytest
import torch

from pytest_cvgl.evaluation.openmp import idle_threads_asleep


def system_threads():
    return set(Path("/proc/self/task").iterdir())


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU OpenMP and /proc")
def test_threads_outnumber_the_cores_only_for_a_while_and_torchs_count_stays(monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    count, before = torch.get_num_threads(), system_threads()
    with idle_threads_asleep(torch.device("cpu")):
        added = system_threads() - before
        assert len(added) > os.cpu_count()
        assert torch.get_num_threads() == count
    deadline = time.monotonic() + 30
    while len(added & system_threads()) >= count:  # torch may renew a pool of its own
        assert time.monotonic() < deadline
        time.sleep(0.01)
