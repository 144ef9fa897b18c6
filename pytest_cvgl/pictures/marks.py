"""Drawing poses and a scale on a tile."""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2

from pytest_cvgl.images import Image

Colour = tuple[int, int, int]
TRUE, PREDICTED, EARLIER = (0, 225, 130), (255, 45, 140), (70, 170, 255)
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)
_STRIP = 22  # pixels
_MARGIN = 8  # pixels; a mark that lies outside the tile is drawn at its edge


class Mark(NamedTuple):
    place: complex  # x and y, as fractions of the tile
    heading: float | None
    colour: Colour
    radius: int  # marks differ in size too, so that one never hides another


def with_marks(tile: Image, marks: Sequence[Mark], metres_across: float) -> Image:
    """The tile has the size at which it will be shown."""
    marked, (height, width, _) = tile.copy(), tile.shape
    for place, heading, colour, radius in marks:
        x = min(max(place.real * width, _MARGIN), width - _MARGIN)
        centre = complex(x, min(max(place.imag * height, _MARGIN), height - _MARGIN))
        for ink, thickness in ((_BLACK, 5), (colour, 2)):
            cv2.circle(marked, _pixel(centre), radius, ink, thickness, cv2.LINE_AA)
            if heading is not None:
                way = cmath.rect(1, math.radians(heading - 90))
                tail, tip = (_pixel(centre + way * reach) for reach in (radius, 22 + 2 * radius))
                cv2.arrowedLine(marked, tail, tip, ink, thickness, cv2.LINE_AA, tipLength=0.3)
    return _with_scale(marked, metres_across)


def _with_scale(tile: Image, metres_across: float) -> Image:
    """The scale has a strip of its own below the tile, where it hides no mark."""
    image = cv2.copyMakeBorder(tile, 0, _STRIP, 0, 0, cv2.BORDER_CONSTANT, value=_BLACK)
    power = 10 ** math.floor(math.log10(metres_across / 3))
    metres = max(step * power for step in (1, 2, 5) if step * power <= metres_across / 3)
    right, middle = 8 + round(tile.shape[1] * metres / metres_across), len(tile) + _STRIP // 2
    cv2.rectangle(image, (8, middle - 2), (right, middle + 2), _WHITE, -1)
    font = cv2.FONT_HERSHEY_SIMPLEX
    return cv2.putText(
        image, f"{metres:g} m", (right + 8, middle + 5), font, 0.5, _WHITE, 1, cv2.LINE_AA
    )


def _pixel(point: complex) -> tuple[int, int]:
    return round(point.real), round(point.imag)
