"""The operations that move values between lanes, against NumPy."""

import numba
import numpy as np
import pytest

from pytest_cvgl.corruptions.lanes import reader, store
from pytest_cvgl.corruptions.shuffles import dealt, descaled, interleaved, pair_products, products


def test_dealing_separates_channels_and_interleaving_joins_them():
    read = reader(np.uint8, 96)

    @numba.njit
    def swap(pixels, out):
        red, green, blue = dealt(read(pixels, 0), 3)
        store(out, 0, interleaved((blue, green, red)))

    pixels, out = np.arange(96, dtype=np.uint8).reshape(32, 3), np.empty((32, 3), np.uint8)
    swap(pixels, out)
    assert np.array_equal(out, pixels[:, ::-1])


@pytest.mark.parametrize("count", [16, 32, 64])
def test_descaled_products_are_rounded_down_and_in_their_first_order(count):
    read = reader(np.int16, count)

    @numba.njit
    def mix(a, b, out):
        store(out, 0, descaled((products(read(a, 0), -32768, read(b, 0), 5329),), 16)[0])

    a, b, out = np.random.default_rng(0).integers(-32768, 32768, (3, count), np.int16)
    mix(a, b, out)
    assert np.array_equal(out, (a.astype(int) * -32768 + b.astype(int) * 5329) >> 16)


def test_products_of_pairs_keep_their_order():
    read = reader(np.int16, 128)
    mix = numba.njit(lambda pairs, out: store(out, 0, pair_products(read(pairs, 0), -32767, 5329)))
    pairs = np.random.default_rng(0).integers(-32768, 32768, (64, 2), np.int16)
    mix(pairs, out := np.empty(64, np.int32))
    assert np.array_equal(out, pairs.astype(int) @ [-32767, 5329])
