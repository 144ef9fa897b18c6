"""What frost is made of: ImageNet-C's photographs, or procedural stand-ins for them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeAlias
from zipfile import BadZipFile

import cv2
import numpy as np
from numpy.random import Generator

from pytest_cvgl.corruptions import ice
from pytest_cvgl.errors import DataError
from pytest_cvgl.images import Image, read_image
from pytest_cvgl.lookup import source_file_hash
from pytest_cvgl.storage import cache_folder, digest, replacing

Textures: TypeAlias = Sequence[Image]

ENLARGEMENT = 5
# ImageNet-C has a sixth, which it never draws.
PHOTOGRAPHS = ("frost1.png", "frost2.png", "frost3.png", "frost4.jpg", "frost5.jpg")


@cache
def procedural_textures() -> Textures:
    ripples, needles, grain, feathers = _grown()
    return ripples, needles, needles, grain, feathers  # the second and third photographs are one


def _grown() -> list[Image]:
    """Growing the ice takes most of a second, so the cache folder keeps it between runs."""
    recipe = digest(source_file_hash(Path(ice.__file__)), cv2.__version__, np.__version__)
    path = cache_folder() / f"frost-{recipe[:16]}.npz"
    with suppress(OSError, ValueError, EOFError, BadZipFile), path.open("rb") as file:
        return list(np.load(file).values())
    textures = [ice.grow(kind) for kind in ice.KINDS]
    with suppress(OSError), replacing(path) as temporary:
        np.savez(temporary, *textures)
    return textures


def photographed_textures(folder: Path) -> Textures:
    if missing := [name for name in PHOTOGRAPHS if not (folder / name).is_file()]:
        raise DataError(
            f"{folder} lacks {', '.join(missing)}. Point frost= at ImageNet-C's frost "
            "photographs, or leave it out to use the procedural textures."
        )
    return tuple(read_image(folder / name) for name in PHOTOGRAPHS)


def random_window(
    textures: Textures, height: int, width: int, rng: Generator
) -> tuple[Image, int, int]:
    """Part of an enlarged texture, and the row and column in it where the window starts."""
    texture = textures[int(rng.integers(len(textures)))]
    missing_rows = max(0, -(-height // ENLARGEMENT) - texture.shape[0])
    missing_columns = max(0, -(-width // ENLARGEMENT) - texture.shape[1])
    if missing_rows or missing_columns:
        texture = cv2.copyMakeBorder(
            texture, 0, missing_rows, 0, missing_columns, cv2.BORDER_REFLECT_101
        )
    rows, top = _random_span(texture.shape[0], height, rng)
    columns, left = _random_span(texture.shape[1], width, rng)
    return cv2.resize(texture[rows, columns], None, fx=ENLARGEMENT, fy=ENLARGEMENT), top, left


def _random_span(texels: int, length: int, rng: Generator) -> tuple[slice, int]:
    """The texels under a window, one spare at each end, and the window's offset once enlarged."""
    start = int(rng.integers(texels * ENLARGEMENT - length + 1))
    first = max(0, start // ENLARGEMENT - 1)
    return slice(first, (start + length) // ENLARGEMENT + 2), start - first * ENLARGEMENT
