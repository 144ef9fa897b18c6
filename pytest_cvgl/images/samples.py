"""The values that a file holds, and how they become the 8 bits that a model sees."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pytest_cvgl.errors import DataError
from pytest_cvgl.images.arrays import Array, Image

PIXEL_LIMIT = 50_000_000


class Decoding(NamedTuple):
    """How a dataset's files are read: the data arguments `bit_depth=` and `damaged=`."""

    bit_depth: int | None = None
    read_damaged: bool = False
    full_range: bool = False  # the set uses all 16 bits, so a file that uses fewer is just dark

    @property
    def arguments(self) -> dict[str, str]:
        """The data arguments that were given, as results and exports record them."""
        depth = {"bit_depth": str(self.bit_depth)} if self.bit_depth else {}
        return depth | ({"damaged": "read"} if self.read_damaged else {})


STRICT = Decoding()


class Samples(NamedTuple):
    """An H×W×3 RGB array in the file's own number type, and the bits that the file gives each."""

    values: Array
    bits: int

    @property
    def brightest(self) -> float:
        """The largest value, apart from 65,535, which often marks pixels that have no data."""
        ordinary = self.values.max(where=self.values != 65_535, initial=0)
        return float(ordinary or self.values.max())

    @property
    def has_evident_range(self) -> bool:
        """True if a TIFF declares 9 to 15 bits, the 16th bit is in use, or all is black."""
        return self.values.dtype == np.uint16 and (self.bits < 16 or not 0 < self.brightest < 2**15)


def check_size(width: int, height: int, origin: Path) -> None:
    if width * height > PIXEL_LIMIT:
        raise oversized(origin)


def oversized(origin: Path) -> DataError:
    return DataError(f"{origin} has over {PIXEL_LIMIT:,} pixels. Scale it down or crop it.")


def to_eight_bits(samples: Samples, decoding: Decoding, origin: Path) -> Image:
    """Scale by the bit depth alone, so that a dark picture stays darker than a bright one."""
    values = samples.values
    if values.dtype == np.uint8:
        return values
    if not np.isfinite(values).all() or values.min() < 0:
        raise DataError(
            f"{origin} holds negative, infinite or NaN values, which cannot be a brightness. If "
            "they mark missing data, replace them with 0."
        )
    depth = decoding.bit_depth or _evident_depth(samples, decoding, origin)
    white = 2**depth - 1
    if (largest := values.max().item()) > white:
        raise DataError(
            f"{origin} holds the value {largest:,g}, but bit_depth={depth} ends at {white:,}. "
            "Raise bit_depth, or convert the files to one range."
        )
    if values.dtype.kind != "f" and depth >= 8:
        return np.asarray(values >> (depth - 8), np.uint8)
    return np.asarray(np.rint(values.astype(np.float32) * (255 / white)), np.uint8)


def _evident_depth(samples: Samples, decoding: Decoding, origin: Path) -> int:
    if (decoding.full_range and samples.values.dtype == np.uint16) or samples.has_evident_range:
        return samples.bits
    raise unknown_range(origin, samples.values.dtype.name, samples.brightest)


def unknown_range(origin: Path, number_type: str, brightest: float) -> DataError:
    """The error for values that do not show which of them stands for white."""
    needed = max(1, int(np.ceil(brightest)).bit_length())
    if number_type == "uint16":
        cause = f"is a 16-bit file whose values reach only {brightest:,g}, which is {needed} bits"
        other = "If the pictures are really that dark, give bit_depth=16."
    else:
        kind = "floating-point" if "float" in number_type else "integer"
        cause = f"holds {kind} values ({number_type}) up to {brightest:,g}"
        other = "White is 2^N − 1, so bit_depth=1 reads 0 to 1, and bit_depth=8 reads 0 to 255."
    return DataError(
        f"{origin} {cause}, so the value of white is unknown. State the dataset's depth, as in "
        f"--cvgl-data-arg bit_depth={needed}, or convert the files to 8 bits. {other}"
    )
