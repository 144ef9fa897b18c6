"""Image in, image out: the corruptions of CVUSA-C and CVACT_val-C."""

from collections.abc import Iterable
from functools import cache, partial
from numbers import Integral
from pathlib import Path

import numpy as np
from numpy.random import Generator, default_rng

from pytest_cvgl.corruptions import blur, digital, noise, weather
from pytest_cvgl.corruptions.defocus import defocused
from pytest_cvgl.corruptions.frost_textures import Textures
from pytest_cvgl.corruptions.jpeg_step import through_jpeg
from pytest_cvgl.corruptions.own import Corruption, OwnCorruption
from pytest_cvgl.corruptions.zoom import zoomed
from pytest_cvgl.errors import OptionError, unknown_name
from pytest_cvgl.images import Image, checked_rgb
from pytest_cvgl.lookup import registered
from pytest_cvgl.subsets import CATEGORY_OF, SEVERITIES, Subset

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
    **{name: getattr(_MODULES[category], name) for name, category in CATEGORY_OF.items()},
    "glass_blur_full": blur.glass_blur_full,
}
# These draw no random numbers, and make several severities faster together than one at a time.
_TOGETHER = {"defocus_blur": defocused, "zoom_blur": zoomed}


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
    corrupted = Corrupter(image).corrupt(name, int(severity), seed=seed, frost=frost)
    return corrupted if jpeg_quality is None else through_jpeg(corrupted, int(jpeg_quality))


class Corrupter:
    """Corrupts one image several times. Sharing work between severities changes no pixel.

    Say that it expects zoom blur at all five severities. The first call for one of them then makes
    all five in one pass, and each of the others is kept until it is asked for.
    """

    def __init__(self, image: Image, expected: Iterable[Subset] = ()) -> None:
        self._image, self._expected = _checked(image), set(expected)
        self._ready: dict[Subset, Image] = {}

    def corrupt(
        self,
        name: str | Corruption,
        severity: int,
        *,
        seed: int | Generator = 0,
        frost: Textures | None = None,
    ) -> Image:
        if isinstance(name, str) and name in _TOGETHER:
            subset = Subset(name, severity)
            if subset in self._expected:
                self._make_together(name)
            if subset in self._ready:
                return self._ready.pop(subset)
        corruption = (
            partial(weather.frost, textures=frost) if name == "frost" else corruption_named(name)
        )
        return corruption(self._image, severity, default_rng(seed))

    def _make_together(self, name: str) -> None:
        subsets = sorted(subset for subset in self._expected if subset.corruption == name)
        images = _TOGETHER[name](self._image, [subset.severity for subset in subsets])
        self._ready.update(zip(subsets, images, strict=True))
        self._expected.difference_update(subsets)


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
