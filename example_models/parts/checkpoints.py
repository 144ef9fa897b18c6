"""Reading weights: with torch's safe loader, under our names, and strictly."""

import pickle
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch

import pytest_cvgl

State: TypeAlias = dict[str, Any]

# TransGeo saves its best score as a NumPy scalar, whose constructor NumPy 2 has moved.
_SCALAR: Any = np.float64().__reduce__()[0]
_HARMLESS = [_SCALAR, (_SCALAR, "numpy.core.multiarray.scalar"), np.dtype, np.dtypes.Float64DType]
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def refuse_lfs_pointer(path: Path) -> None:
    """A clone made without Git LFS holds a small text file in place of the weights."""
    with suppress(OSError), Path(path).open("rb") as file:  # the loader reports a missing file
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise pytest_cvgl.ModelError(
                f"{path} is a Git LFS pointer, not the weights. Fetch them with `git lfs pull`."
            )


def read_checkpoint(path: Path) -> State:
    refuse_lfs_pointer(path)
    try:
        with torch.serialization.safe_globals(_HARMLESS):
            saved = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise pytest_cvgl.ModelError(
            f"Cannot read the weights {path}: {error.strerror}. Check the path and the download."
        ) from error
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError) as error:
        raise pytest_cvgl.ModelError(
            f"{path} is damaged, is no PyTorch file, or holds objects that could run code. "
            "Download it again, or save only its tensors."
        ) from error
    if not isinstance(saved, dict):
        raise pytest_cvgl.ModelError(f"{path} holds a {type(saved).__name__}, not a checkpoint.")
    return saved


def renamed(state: Mapping[str, Any], renames: Mapping[str, Any]) -> State:
    """Each regular expression applies in turn, after dropping the prefix of `DataParallel`."""

    def rename(key: str) -> str:
        for pattern, replacement in renames.items():
            key = re.sub(pattern, replacement, key)
        return key

    return {rename(key.removeprefix("module.")): value for key, value in state.items()}


def load_strictly(model: torch.nn.Module, state: State, path: Path) -> None:
    """torch's own refusal lists every key, which buries the cause."""
    expected = model.state_dict()
    shared = expected.keys() & state.keys()
    problems = {
        "missing": expected.keys() - shared,
        "unexpected": state.keys() - shared,
        "misshapen": {k for k in shared if getattr(state[k], "shape", None) != expected[k].shape},
    }
    found = [f"{len(keys)} {kind}, such as {min(keys)}" for kind, keys in problems.items() if keys]
    if found:
        raise wrong_checkpoint(model, path, f"Of its tensors: {'; '.join(found)}")
    model.load_state_dict(state)


def wrong_checkpoint(model: torch.nn.Module, path: Path, reason: str) -> Exception:
    return pytest_cvgl.ModelError(
        f"{path} is not a checkpoint of {type(model).__name__}. {reason}. Check weights= and the "
        "model's name."
    )
