"""`Shelf`: a batch's decoded images, kept for the later requests that corrupt them too.

Without it, a request would have to hold every subset that shares a decoding, and prepared images
take far more memory than their one source does.
"""

import struct
import weakref
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pytest_cvgl.images import Image
from pytest_cvgl.pipeline.slots import file_in_memory

_MOST_BYTES = 2**29  # on one shelf; its unused parts take no memory
_SIZE = struct.Struct("<II")  # an image's height and width
_READY = b"\1"


class Shelf(NamedTuple):
    """A file in memory, with equal room for each row: a flag, the image's size, and its pixels.

    Loaders never wait for each other. One that finds a row empty decodes the image itself, and two
    that fill a row at once write the same bytes. So a shelf that cannot be used only costs time.
    """

    path: str
    rows: int

    def get(self, row: int) -> Image | None:
        with suppress(OSError), Path(self.path).open("rb", buffering=0) as file:
            file.seek(row * self._room)
            if file.read(len(_READY)) == _READY:
                pixels = np.empty((*_SIZE.unpack(file.read(_SIZE.size)), 3), np.uint8)
                return pixels if file.readinto(pixels.data) == pixels.nbytes else None
        return None

    def put(self, row: int, pixels: Image) -> None:
        """The flag is written last, so that no loader reads half an image."""
        if len(_READY) + _SIZE.size + pixels.nbytes > self._room:
            return
        with suppress(OSError), Path(self.path).open("r+b") as file:
            file.seek(row * self._room + len(_READY))
            file.write(_SIZE.pack(*pixels.shape[:2]))
            file.write(np.ascontiguousarray(pixels).data)
            file.flush()
            file.seek(row * self._room)
            file.write(_READY)

    @property
    def _room(self) -> int:
        return _MOST_BYTES // self.rows


class OwnedShelf:
    """The scoring process's hold on a shelf. The memory is freed once nothing refers to this."""

    def __init__(self, rows: int) -> None:
        file, path = file_in_memory("cvgl-shelf")
        self.shelf = Shelf(path, rows)
        weakref.finalize(self, file.close)
