"""What lanes do at the ends of arrays and of their types' ranges."""

import numba
import numpy as np
import pytest

from pytest_cvgl.corruptions.lanes import (
    LANES,
    are_zero,
    floats,
    looked_up,
    reader,
    store,
    store_what_fits,
)


@numba.njit(boundscheck=True)
def move(source, read_at, target, write_at):
    store_what_fits(target, write_at, floats(source, read_at))


def test_stored_bytes_are_clipped_and_rounded_down():
    source, target = np.zeros(LANES, np.float32), np.empty(6, np.uint8)
    source[:6] = -300, -0.5, 0.99, 17.5, 255.9, 70_000
    move(source, 0, target, 0)
    assert target.tolist() == [0, 0, 0, 17, 255, 255]


@pytest.mark.parametrize(("at", "written"), [(0, 64), (6, 64), (7, 63), (69, 1), (70, 0), (99, 0)])
def test_a_store_stops_at_the_end_of_its_array(at, written):
    memory = np.zeros(200, np.uint8)
    move(np.ones(LANES, np.float32), 0, memory[:70], at)
    assert np.flatnonzero(memory).tolist() == list(range(at, at + written))


@pytest.mark.parametrize("at", [-1, 1])
def test_checking_bounds_catches_a_read_outside_the_array(at):
    with pytest.raises(IndexError):
        move(np.ones(LANES, np.float32), at, np.empty(LANES, np.uint8), 0)


@pytest.mark.parametrize("at", [-1, 1])
def test_checking_bounds_catches_a_whole_store_outside_the_array(at):
    copy = numba.njit(lambda a, b, at: store(b, at, floats(a, 0)), boundscheck=True)
    with pytest.raises(IndexError):
        copy(np.ones(LANES, np.float32), np.empty(LANES, np.uint8), at)


def test_each_lane_looks_up_its_own_entry():
    read = reader(np.uint16, 32)
    look_up = numba.njit(lambda table, at, out: store(out, 0, looked_up(table, read(at, 0))))
    table = np.random.default_rng(0).random(2**16, np.float32)
    indices = np.linspace(2**16 - 1, 0, 32).astype(np.uint16)
    look_up(table, indices, out := np.empty(32, np.float32))
    assert np.array_equal(out, table[indices])


def test_any_one_value_keeps_lanes_from_being_zero():
    read = reader(np.int16, 16)
    check = numba.njit(lambda values: are_zero((read(values, 0), read(values, 16))))
    assert check(np.zeros(32, np.int16))
    assert not any(map(check, np.eye(32, dtype=np.int16)))
