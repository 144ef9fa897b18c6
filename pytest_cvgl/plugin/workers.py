"""How the processes of a run share a machine."""

import pytest
from joblib import cpu_count


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def loader_threads(config: pytest.Config) -> int:
    """This process's share of the cores, within a container's quota."""
    workers: int = getattr(config, "workerinput", {}).get("workercount", 1)
    cores: int = cpu_count()
    return -(-cores // workers)
