"""Whole-number arrays as short JSON values."""

import base64
import zlib
from typing import Any

import numpy as np

from pytest_cvgl.tasks.outcomes import Column


def pack(values: Column) -> dict[str, Any]:
    """A bit for each value, set if it is not zero; then those values over their common divisor.

    They are little-endian `int64`, with the n-th bytes of all together, which compresses well.
    """
    present, unit = values != 0, int(np.gcd.reduce(values, axis=None)) or 1
    planes = (values[present] // unit).astype("<i8").reshape(-1, 1).view(np.uint8).T
    data = _squeeze(np.packbits(present).tobytes() + planes.tobytes())
    return {"shape": list(values.shape), "unit": unit, "data": data}


def unpack(packed: dict[str, Any]) -> Column:
    values = np.zeros(packed["shape"], np.int64)
    data = np.frombuffer(_expand(packed["data"]), np.uint8)
    bits, planes = np.split(data, [-(-values.size // 8)])
    present = np.unpackbits(bits, count=values.size).astype(bool).reshape(values.shape)
    values[present] = (
        np.ascontiguousarray(planes.reshape(8, -1).T).view("<i8")[:, 0] * packed["unit"]
    )
    return values


def pack_names(names: tuple[str, ...]) -> str:
    return _squeeze("\0".join(names).encode())


def unpack_names(packed: str) -> tuple[str, ...]:
    return tuple(_expand(packed).decode().split("\0"))


def _squeeze(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data)).decode()


def _expand(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))
