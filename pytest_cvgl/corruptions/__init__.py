"""Image in, image out: the corruptions of CVUSA-C and CVACT_val-C."""

from functools import cache, partial
from numbers import Integral
from pathlib import Path

import numpy as np

from pytest_cvgl.corruptions import blur, digital, noise, weather
from pytest_cvgl.corruptions.frost_textures import Textures
from pytest_cvgl.corruptions.own import Corruption, OwnCorruption
from pytest_cvgl.errors import OptionError, unknown_name
from pytest_cvgl.images import Image, checked_rgb, through_jpeg
from pytest_cvgl.lookup import registered
from pytest_cvgl.subsets import CATEGORIES, SEVERITIES

# Raise this whenever the pixels change by design: results of different versions do not compare.
PROTOCOL_VERSION = 1
PUBLISHED_JPEG_QUALITY = 75
SMALLEST_SIDE = 32
LARGEST_SIDE = 16_384

# glibc gives large freed blocks back to the system, and each later image then pays a page fault
# for every 4 KB of its temporaries. Freeing one larger block makes it keep blocks up to that size.
# See M_MMAP_THRESHOLD in https://man7.org/linux/man-pages/man3/mallopt.3.html.
np.empty(31 << 20, np.uint8)

_MODULES = {"weather": weather, "blur": blur, "noise": noise, "digital": digital}
CORRUPTIONS: dict[str, Corruption] = {
    **{
        name: getattr(_MODULES[category], name)
        for category, names in CATEGORIES.items()
        for name in names
    },
    "glass_blur_full": blur.glass_blur_full,
}


def corrupt(
    image: Image,
    name: str | Corruption,
    severity: int,
    *,
    seed: int = 0,
    jpeg_quality: int | None = None,
    frost: Textures | None = None,
) -> Image:
    """Return a corrupted copy of an H×W×3 `uint8` RGB image.

    `name` may also be a corruption of your own: an entry point, `file.py:attr` or a function.
    The same seed gives the same pixels. The published sets were saved with `jpeg_quality=75`.
    `frost` is a list of images to use in place of the procedural frost textures.
    """
    _check_whole_number("severity", severity, SEVERITIES[0], SEVERITIES[-1])
    if jpeg_quality is not None:
        _check_whole_number("jpeg_quality", jpeg_quality, 1, 100)
    corruption = (
        partial(weather.frost, textures=frost) if name == "frost" else corruption_named(name)
    )
    corrupted = corruption(_checked(image), int(severity), np.random.default_rng(seed))
    return corrupted if jpeg_quality is None else through_jpeg(corrupted, int(jpeg_quality))


def corruption_named(name: str | Corruption) -> Corruption:
    if isinstance(name, str):
        return CORRUPTIONS.get(name) or _found(name, Path.cwd())
    return name if isinstance(name, OwnCorruption) else OwnCorruption(name)


@cache
def _found(name: str, working_folder: Path) -> Corruption:
    known = [*CORRUPTIONS, *registered("corruption")]
    if ":" not in name and name not in known:
        raise unknown_name("corruption", name, known)
    return OwnCorruption(name)


def _check_whole_number(name: str, value: object, lowest: int, highest: int) -> None:
    if not (isinstance(value, Integral) and lowest <= int(value) <= highest):
        raise OptionError(f"{name} is a whole number from {lowest} to {highest}, not {value!r}.")


def _checked(image: Image) -> Image:
    height, width, _ = checked_rgb(image).shape
    if min(height, width) < SMALLEST_SIDE or max(height, width) > LARGEST_SIDE:
        raise OptionError(
            f"The image is {width}×{height}; each side must be from {SMALLEST_SIDE} to "
            f"{LARGEST_SIDE:,} pixels. Resize it first."
        )
    # Numba would compile every kernel again for a strided or read-only array.
    return np.require(image, requirements=["C", "W"])
