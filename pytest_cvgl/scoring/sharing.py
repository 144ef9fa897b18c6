"""Dividing units of work between the processes of one run, so that each is computed once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeAlias

import torch
from filelock import FileLock, Timeout

from pytest_cvgl.storage import replacing

# Takes unit numbers as it has room for them, and yields each with its tensors and strings.
Compute: TypeAlias = Callable[[Iterator[int]], Any]


def share(
    folder: Path | None, name: str, units: Sequence[int], compute: Compute
) -> Iterator[tuple[int, Any]]:
    """Yield every unit, in any order: computed here, or by whichever process claimed it first.

    The system frees a killed process's locks, and its units then fall to the others.
    """
    if folder is None:
        with closing(compute(iter(units))) as computed:
            yield from computed
        return

    folder.mkdir(parents=True, exist_ok=True)
    files = {unit: folder / f"{name}-{unit}.pt" for unit in units}
    locks = {unit: FileLock(folder / f"{name}-{unit}.lock") for unit in units}
    pending = dict.fromkeys(units)

    def claim(candidates: Sequence[int]) -> Iterator[int]:
        for unit in candidates:
            try:
                locks[unit].acquire(blocking=False)
            except Timeout:
                continue
            if files[unit].exists():
                locks[unit].release()
            else:
                yield unit

    try:
        while pending:
            with closing(compute(claim(list(pending)))) as computed:
                for unit, value in computed:
                    with replacing(files[unit]) as temporary:
                        torch.save(value, temporary)
                    locks[unit].release()
                    del pending[unit]
                    yield unit, value
            for unit in list(pending):
                with locks[unit]:  # wait for its owner
                    pass
                if files[unit].exists():
                    del pending[unit]
                    yield unit, torch.load(files[unit], weights_only=True)
    finally:
        for lock in locks.values():
            lock.release(force=True)
