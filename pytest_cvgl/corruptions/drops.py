"""The relief of spatter's drops of water, which is shaded from each pixel's distance to an edge."""

import cv2
import numpy as np

from pytest_cvgl.corruptions.filters import GUARD, filter_sparsely, pad
from pytest_cvgl.corruptions.lanes import LANES, converted, floats, loader, store, where
from pytest_cvgl.images import Array
from pytest_cvgl.jit import kernel

WEAK_GRADIENT, STRONG_GRADIENT = 50, 150
FARTHEST = 20
EMBOSS = np.array([[-2, -1, 0], [-1, 1, 1], [0, 1, 2]], np.float32)

# The steps of the chamfer distance that lead downwards: down, across, length
_STEPS = (
    (1, 0, 1.0),
    (1, -1, 1.4),
    (1, 1, 1.4),
    (1, -2, 2.1969),
    (1, 2, 2.1969),
    (2, -1, 2.1969),
    (2, 1, 2.1969),
)
_TAN_22_5, _TAN_67_5 = 13573, 79109  # in 32,768ths
_LEVEL, _UPRIGHT, _RISING, _FALLING = range(4)
_FEW = 16  # lanes, because finding edges keeps many values at hand
_near, _bytes = loader(np.int16, _FEW), loader(np.uint8, LANES)
_WEAK, _EDGE = 1, 2


def relief(liquid: Array) -> Array:
    """Drops shaded as if lit from one corner."""
    distance = _distances(edges(liquid))
    height, width = liquid.shape
    # Mirror the border, in the margin that the distances already have.
    distance[1], distance[height + 2] = distance[3], distance[height]
    distance[:, 1], distance[:, width + 2] = distance[:, 3], distance[:, width]
    mean = _filter_3x3(distance, 2, np.full((3, 3), 1 / 9), liquid.shape)
    level = pad(cv2.equalizeHist(mean), 1, cv2.BORDER_REFLECT_101)
    return cv2.blur(_filter_3x3(level, 1, EMBOSS, liquid.shape), (3, 3))


def _filter_3x3(padded: Array, margin: int, weights: Array, shape: tuple[int, ...]) -> Array:
    down, across = np.nonzero(weights)
    offsets = (down + margin - 1) * padded.shape[1] + across + margin - 1
    out = np.empty(shape, np.uint8)
    filter_sparsely(padded, offsets, weights[down, across].astype(np.float32), GUARD, out)
    return out


def edges(liquid: Array) -> Array:
    """The edges that `cv2.Canny` finds, without its branches, which noise makes unpredictable."""
    sizes, marks = _gradients(pad(liquid, 1, cv2.BORDER_REPLICATE), *liquid.shape)
    _mark_ridges(sizes, marks)
    _follow_edges(marks.ravel(), marks.shape[1], np.flatnonzero(marks == _WEAK))
    return np.asarray(marks[1 : len(liquid) + 1, 1:-1] == _EDGE)


@kernel
def _gradients(padded: Array, height: int, width: int) -> tuple[Array, Array]:
    """The size and the direction of Sobel's gradient, with zeros where `padded` has its margin."""
    sizes, directions = np.zeros(padded.shape, np.int16), np.zeros(padded.shape, np.uint8)
    stride = padded.shape[1]
    for i in range(1, height + 1):
        for j in range(0, width, _FEW):
            at = i * stride + 1 + j
            falling = _near(padded, at + stride + 1) - _near(padded, at - stride - 1)
            rising = _near(padded, at - stride + 1) - _near(padded, at + stride - 1)
            dx = falling + rising + (_near(padded, at + 1) - _near(padded, at - 1)) * 2
            dy = falling - rising + (_near(padded, at + stride) - _near(padded, at - stride)) * 2
            x, y = max(dx, dx * -1), max(dy, dy * -1)
            store(sizes[i, 1:-1], j, x + y)
            x, y = converted(x, np.int32), converted(y, np.int32) * 32768
            direction = where(where(dx < 0, dy * -1, dy) < 0, _RISING, _FALLING)
            direction = where(y > x * _TAN_67_5, _UPRIGHT, direction)
            store(directions[i, 1:-1], j, where(y < x * _TAN_22_5, _LEVEL, direction))
    return sizes, directions


@kernel
def _mark_ridges(sizes: Array, directions: Array) -> None:
    """Replace each direction by a mark, which is zero unless the gradient peaks along it."""
    stride = sizes.shape[1]
    for i in range(1, len(sizes) - 3):
        for j in range(0, stride - 2, _FEW):
            at = i * stride + 1 + j
            # A tie goes to the left or upper pixel, unless the direction is slanted.
            level = max(_near(sizes, at - 1), _near(sizes, at + 1) - 1)
            upright = max(_near(sizes, at - stride), _near(sizes, at + stride) - 1)
            rising = max(_near(sizes, at - stride + 1), _near(sizes, at + stride - 1))
            falling = max(_near(sizes, at - stride - 1), _near(sizes, at + stride + 1))
            size, direction = _near(sizes, at), _near(directions, at)
            rival = where(direction == _RISING, rising, falling)
            rival = where(direction == _LEVEL, level, where(direction == _UPRIGHT, upright, rival))
            mark = where(size > STRONG_GRADIENT, _EDGE, _WEAK)
            store(directions[i, 1:-1], j, where(size > max(rival, WEAK_GRADIENT), mark, 0))


@kernel
def _follow_edges(marks: Array, stride: int, weak: Array) -> None:
    """Turn each weak mark into an edge if a chain of weak marks leads from it to an edge."""
    around = (-stride - 1, -stride, 1 - stride, -1, 1, stride - 1, stride, stride + 1)
    found, count = np.empty(weak.size, np.int64), 0
    for at in weak:
        strongest = 0
        for step in around:
            strongest = max(strongest, marks[np.uint64(at + step)])
        if strongest == _EDGE:
            marks[at], found[count] = _EDGE, at
            count += 1
    while count:
        count -= 1
        at = found[count]
        for step in around:
            if marks[np.uint64(at + step)] == _WEAK:
                marks[at + step], found[count] = _EDGE, at + step
                count += 1


@kernel
def _distances(is_edge: Array) -> Array:
    """Each pixel's chamfer distance to an edge, up to `FARTHEST`, inside a margin of two or more.

    The order of a path's steps does not matter. So all level steps come first, and after them no
    pixel waits for its neighbour in the same row.
    """
    height, width = is_edge.shape
    stride = width + LANES + 4
    distances = np.full((height + 4, stride), FARTHEST, np.float32)
    line, wider = np.full(stride + 32, FARTHEST, np.uint8), np.full(stride + 32, FARTHEST, np.uint8)
    for i in range(height):
        for j in range(width):
            line[16 + j] = 0 if is_edge[i, j] else FARTHEST
        line[16 + width :] = FARTHEST
        for reach in (1, 2, 4, 8, 16):
            for j in range(16, 16 + width, LANES):
                beside = min(_bytes(line, j - reach), _bytes(line, j + reach))
                store(wider, j, min(_bytes(line, j), beside + reach))
            line, wider = wider, line
        for j in range(0, width, LANES):
            store(distances, (i + 2) * stride + 2 + j, floats(line, 16 + j))
    for direction in (1, -1):
        for n in range(height):
            start = (2 + n if direction == 1 else height + 1 - n) * stride + 2
            for at in range(start, start + width, LANES):
                nearest = floats(distances, at)
                for down, across, length in _STEPS:
                    nearest = min(
                        nearest, floats(distances, at - direction * down * stride + across) + length
                    )
                store(distances, at, nearest)
    return distances
