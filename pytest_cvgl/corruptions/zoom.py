"""Zoom blur: the mean of an image and of its magnifications about the centre."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pytest_cvgl.corruptions.filters import GUARD, magnified_span, rows_of, scratch, with_spare_row
from pytest_cvgl.corruptions.lanes import LANES, converted, reader, store, store_what_fits
from pytest_cvgl.corruptions.shuffles import descaled, products
from pytest_cvgl.images import Array, Image
from pytest_cvgl.jit import helper, kernel

# percent per step, steps
ZOOM = ((1, 11), (1, 15), (2, 10), (2, 12), (3, 10))

_ONE = 256  # Interpolation weights are whole numbers of 256ths, so every sum is exact.
_RUN = 32  # values stretched at a time
_MIDDLE = 128  # Stretched rows are centred on zero, so that they fit in `int16`.
_run, _shorts, _integers = reader(np.int16, _RUN), reader(np.int16, LANES), reader(np.int32, LANES)


class _Plan(NamedTuple):
    """What each layer reads, and which layers each output has. A layer is one magnification."""

    rows: Array  # for each layer and output row, the input row above it
    row_weights: Array  # the weight of the input row below it
    runs: Array  # every layer's runs, one layer after another
    run_starts: Array
    column_weights: Array  # for each layer and value in a row, the weight of the input on its right
    members: Array  # every output's layers, one output after another
    member_starts: Array


def zoomed(image: Image, severities: Sequence[int]) -> list[Image]:
    """The image at each of the severities. The five have 58 layers, but only 23 different ones."""
    height, width, _ = image.shape
    outs = np.empty((len(severities), *rows_of(image).shape), np.uint8)
    padded = with_spare_row(image)
    plan = _plan(height, width, tuple(severities))
    stretched = scratch((len(plan.rows), 2, 3 * width + _RUN), np.int16)
    _average_layers(padded, plan, stretched, scratch((len(plan.rows), LANES), np.int32), outs)
    return list(outs.reshape(-1, *image.shape))


@lru_cache(maxsize=32)
def _plan(height: int, width: int, severities: tuple[int, ...]) -> _Plan:
    wanted = [step * np.arange(1, count + 1) for step, count in (ZOOM[s - 1] for s in severities)]
    percents, members = np.unique(np.concatenate(wanted), return_inverse=True)
    rows, row_weights = _samples(height, percents)
    columns, column_weights = _samples(width, percents)
    runs = list(map(_runs, columns))
    return _Plan(
        rows,
        row_weights,
        np.concatenate(runs),
        np.cumsum([0, *map(len, runs)]),
        np.pad(column_weights.repeat(3, axis=1), ((0, 0), (0, _RUN))),
        members,
        np.cumsum([0, *map(len, wanted)], dtype=np.uint64),
    )


def _samples(length: int, percents: Array) -> tuple[Array, Array]:
    """For each layer and output index: the input before it, and the weight of the next input."""
    spans = [magnified_span(length, Fraction(100 + int(percent), 100)) for percent in percents]
    positions = np.array([first + step * np.arange(length) for first, _, step in spans])
    before = np.minimum(positions.astype(np.int64), length - 2)
    return before, np.rint((positions - before) * _ONE).astype(np.int16)


def _runs(columns: Array) -> Array:
    """Cut a row into runs of outputs that read consecutive inputs, as (output, input) pairs.

    A magnification of 5% repeats only every 21st pixel, so most neighbours stay neighbours.
    """
    inputs = (3 * columns[:, None] + np.arange(3)).ravel()
    outputs = np.arange(inputs.size)
    latest_break = np.maximum.accumulate(outputs * (np.diff(inputs, prepend=0) != 1))
    starts = outputs[(outputs - latest_break) % _RUN == 0]
    return np.column_stack([starts, inputs[starts]]).astype(np.uint16)


@kernel
def _average_layers(
    padded: Array, plan: _Plan, stretched: Array, layers: Array, outs: Array
) -> None:
    """Average each output's layers, with the unmagnified image counting twice.

    Each layer keeps its last two stretched rows, and so stretches each input row once.
    """
    _, height, width = outs.shape
    rows, row_weights, runs, run_starts, column_weights, members, member_starts = plan
    for i in range(height):
        for z in range(len(rows)):
            first_new = rows[z, i - 1] + 2 if i else rows[z, 0]
            own_runs = runs[run_starts[z] : run_starts[z + 1]]
            for row in range(first_new, rows[z, i] + 2):
                _stretch(padded, row, own_runs, column_weights[z], stretched[z, row % 2])
        for j in range(0, width, LANES):
            for z in range(len(rows)):
                top, weight_below = rows[z, i], row_weights[z, i]
                upper = _shorts(stretched[z, top % 2], j)
                lower = _shorts(stretched[z, 1 - top % 2], j)
                store(layers, z * LANES, products(upper, _ONE - weight_below, lower, weight_below))
            plain = (_shorts(padded, i * width + j) - _MIDDLE) * _ONE
            for k in range(len(outs)):
                count = 2 + member_starts[k + 1] - member_starts[k]
                total = products(plain, _ONE, plain, _ONE) + count * _MIDDLE * _ONE**2
                for member in range(member_starts[k], member_starts[k + 1]):
                    total += _integers(layers, members[member] * LANES)
                mean = converted(total, np.float32) * (1 / (_ONE**2 * count)) + GUARD
                (in_order,) = descaled((converted(mean, np.int32),), 0)
                store_what_fits(outs[k, i], j, in_order)


@helper
def _stretch(padded: Array, row: int, runs: Array, weights: Array, out: Array) -> None:
    """Each run overwrites what the run before it wrote past its own end."""
    for run in range(len(runs)):
        to, at = runs[run, 0], row * padded.shape[1] + runs[run, 1]
        left, right = _run(padded, at), _run(padded, at + 3)
        store(out, to, (left - _MIDDLE) * _ONE + (right - left) * _run(weights, to))
