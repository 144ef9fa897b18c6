"""Whole-number arrays as short JSON values."""

import base64
import zlib
from typing import Any

import numpy as np

from pytest_cvgl.results.metrics import Column


def pack(values: Column) -> dict[str, Any]:
    """Little-endian `int64` with the n-th bytes of all values together, which compresses well."""
    planes = values.astype("<i8").reshape(-1, 1).view(np.uint8).T
    return {"shape": list(values.shape), "data": _squeeze(planes.tobytes())}


def unpack(packed: dict[str, Any]) -> Column:
    planes = np.frombuffer(_expand(packed["data"]), np.uint8).reshape(8, -1)
    return np.ascontiguousarray(planes.T).view("<i8").reshape(packed["shape"])


def pack_names(names: tuple[str, ...]) -> str:
    return _squeeze("\0".join(names).encode())


def unpack_names(packed: str) -> tuple[str, ...]:
    return tuple(_expand(packed).decode().split("\0"))


def _squeeze(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()


def _expand(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))
