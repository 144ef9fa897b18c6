"""Canny's edges, exactly as `cv2.Canny` finds them.

OpenCV branches at each pixel, and the processor cannot predict those branches in a random field.
Choosing between lanes takes a quarter of the time.
"""

import cv2
import numpy as np

from pytest_cvgl.corruptions.filters import pad
from pytest_cvgl.corruptions.lanes import converted, reader, store_what_fits, where
from pytest_cvgl.images import Array
from pytest_cvgl.jit import kernel

_TAN_22_5, _TAN_67_5 = 13573, 79109  # in 32,768ths
_LEVEL, _UPRIGHT, _RISING, _FALLING = range(4)
_WEAK, _EDGE = 1, 2
_FEW = 16  # lanes, because these kernels keep many values at hand
_read = reader(np.int16, _FEW)


def canny_edges(grey: Array, weak: int, strong: int) -> Array:
    """Say which pixels are edges. `weak` and `strong` are the two thresholds on the gradient."""
    height = len(grey)
    padded = pad(grey, 1, cv2.BORDER_REPLICATE)
    sizes, marks = np.zeros(padded.shape, np.int16), np.zeros_like(padded)
    _find_gradients(padded, height, sizes, marks)
    _mark_peaks(sizes, height, weak, strong, marks)
    candidates = np.flatnonzero(marks == _WEAK)
    _follow_edges(marks.ravel(), marks.shape[1], candidates, np.empty_like(candidates))
    return np.asarray(marks == _EDGE)[1 : height + 1, 1:-1]


@kernel
def _find_gradients(padded: Array, height: int, sizes: Array, directions: Array) -> None:
    """Write the size and direction of Sobel's gradient, leaving the margins alone."""
    stride = padded.shape[1]
    for i in range(1, height + 1):
        for j in range(0, stride - 2, _FEW):
            at = i * stride + 1 + j
            falling = _read(padded, at + stride + 1) - _read(padded, at - stride - 1)
            rising = _read(padded, at - stride + 1) - _read(padded, at + stride - 1)
            dx = falling + rising + (_read(padded, at + 1) - _read(padded, at - 1)) * 2
            dy = falling - rising + (_read(padded, at + stride) - _read(padded, at - stride)) * 2
            x, y = max(dx, dx * -1), max(dy, dy * -1)
            store_what_fits(sizes[i, 1:-1], j, x + y)
            x, y = converted(x, np.int32), converted(y, np.int32) * 32768
            direction = where(where(dx < 0, dy * -1, dy) < 0, _RISING, _FALLING)
            direction = where(y > x * _TAN_67_5, _UPRIGHT, direction)
            store_what_fits(directions[i, 1:-1], j, where(y < x * _TAN_22_5, _LEVEL, direction))


@kernel
def _mark_peaks(sizes: Array, height: int, weak: int, strong: int, directions: Array) -> None:
    """Replace each direction by a mark, which is zero unless the gradient peaks along it."""
    stride = sizes.shape[1]
    for i in range(1, height + 1):
        for j in range(0, stride - 2, _FEW):
            at = i * stride + 1 + j
            # A tie goes to the left or upper pixel, unless the direction is slanted.
            level = max(_read(sizes, at - 1), _read(sizes, at + 1) - 1)
            upright = max(_read(sizes, at - stride), _read(sizes, at + stride) - 1)
            rising = max(_read(sizes, at - stride + 1), _read(sizes, at + stride - 1))
            falling = max(_read(sizes, at - stride - 1), _read(sizes, at + stride + 1))
            size, direction = _read(sizes, at), _read(directions, at)
            rival = where(direction == _RISING, rising, falling)
            rival = where(direction == _LEVEL, level, where(direction == _UPRIGHT, upright, rival))
            mark = where(size > strong, _EDGE, _WEAK)
            store_what_fits(directions[i, 1:-1], j, where(size > max(rival, weak), mark, 0))


@kernel
def _follow_edges(marks: Array, stride: int, candidates: Array, stack: Array) -> None:
    """Turn each weak mark into an edge if a chain of weak marks leads from it to an edge."""
    around = (-stride - 1, -stride, 1 - stride, -1, 1, stride - 1, stride, stride + 1)
    count = 0
    for at in candidates:
        for step in around:
            if marks[at + step] == _EDGE:
                marks[at], stack[count] = _EDGE, at
                count += 1
                break
    while count:
        count -= 1
        at = stack[count]
        for step in around:
            if marks[at + step] == _WEAK:
                marks[at + step], stack[count] = _EDGE, at + step
                count += 1
