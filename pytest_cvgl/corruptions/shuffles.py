"""Operations that move values between lanes, and the 16-bit products that are built on them."""

# Numba's and llvmlite's interfaces for extensions have no types.
# mypy: disable-error-code="import-untyped, no-untyped-call, attr-defined, name-defined, misc"

from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen

from pytest_cvgl.corruptions.lanes import Lanes, LanesType, as_lanes, converted, in_kernels
from pytest_cvgl.images import Array
from pytest_cvgl.jit import helper

# The processor's features that Numba compiles for. Each set of them has its own cached kernels.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_HAS_AVX2 = "+avx2" in _FEATURES
REGISTER = 32 if "+avx512bw" in _FEATURES else 16  # the lanes of 16 bits that one register holds

# LLVM does not reliably find these two instructions in portable code, so we name them. Each has
# one name for registers of 16 lanes, and another for those of 32.
_DOT = {16: "avx2.pmadd.wd", 32: "avx512.pmaddw.d.512"}
_PACK = {16: "avx2.packssdw", 32: "avx512.packssdw.512"}


@in_kernels
def dealt(_: Any, lanes: Any, hands: Any) -> Any:
    """Deal the lanes out in turn. With three hands, RGB pixels become reds, greens and blues."""
    count = hands.literal_value
    result = types.UniTuple(LanesType(lanes.dtype, lanes.count // count), count)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        orders = np.arange(lanes.count).reshape(-1, count).T
        return context.make_tuple(builder, result, [_pick(builder, values[:1], o) for o in orders])

    return result(lanes, hands), generate


@in_kernels
def interleaved(_: Any, hands: Any) -> Any:
    """Undo `dealt`."""
    result = LanesType(hands.dtype.dtype, hands.dtype.count * hands.count)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        order = np.arange(result.count).reshape(hands.count, -1).T
        return _pick(builder, cgutils.unpack_tuple(builder, values[0]), order)

    return result(hands), generate


@in_kernels
def transposed(_: Any, rows: Any) -> Any:
    """Transpose each 8×8 block in a tuple of eight rows."""
    orders = _zip_order(rows.dtype.count)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        lines = cgutils.unpack_tuple(builder, values[0])
        for _ in range(3):
            lines = [_pick(builder, lines[k::4], order) for k in range(4) for order in orders]
        return context.make_tuple(builder, rows, lines)

    return rows(rows), generate


@in_kernels
def products(_: Any, a: Any, a_weight: Any, b: Any, b_weight: Any) -> Any:
    """Return `a * a_weight + b * b_weight` in 32 bits, for operands of 16 bits.

    The sums are in the order that suits the processor, and `descaled` puts them back. Until then
    they must not meet lanes that are in the usual order.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = as_lanes(context, builder, a, signature.args, values)
        width = min(REGISTER, a.count)
        weights = _pick(builder, operands[1::2], [0, a.count] * (width // 2))
        orders = _zip_order(a.count).reshape(2, -1, width).swapaxes(0, 1).reshape(-1, width)
        sums = [_dot(builder, _pick(builder, operands[::2], o), weights) for o in orders]
        return _pick(builder, sums, range(a.count))

    return LanesType(types.int32, a.count)(a, types.int16, b, types.int16), generate


@in_kernels
def pair_products(_: Any, pairs: Any, a_weight: Any, b_weight: Any) -> Any:
    """Do what `products` does for two operands that are `interleaved`, and keep their order."""
    result = LanesType(types.int32, pairs.count // 2)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        both = as_lanes(context, builder, pairs, signature.args[1:], values[1:])
        width = min(REGISTER, pairs.count)
        weights = _pick(builder, both, [0, pairs.count] * (width // 2))
        sums = [_dot(builder, own, weights) for own in _pieces(builder, values[0], width)]
        return _pick(builder, sums, range(result.count))

    return result(pairs, types.int16, types.int16), generate


@in_kernels
def descaled(_: Any, sums: Any, bits: Any) -> Any:
    """Divide each of a tuple of `products` by `2**bits`, rounding down, to fit in 16 bits."""
    count = sums.dtype.count
    result = types.UniTuple(LanesType(types.int16, count), sums.count)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        [shift] = as_lanes(context, builder, sums.dtype, [types.int32], values[1:])
        lines = []
        for value in cgutils.unpack_tuple(builder, values[0]):
            pieces = _pieces(builder, builder.ashr(value, shift), min(REGISTER, count) // 2)
            packed = [_packed(builder, *two) for two in zip(pieces[::2], pieces[1::2], strict=True)]
            lines.append(_pick(builder, packed, range(count)))
        return context.make_tuple(builder, result, lines)

    return result(sums, types.int32), generate


@helper
def scaled(values: Lanes, weight: int) -> Lanes:
    """Multiply lanes of 16 bits by a weight of 16 bits, in 65,536ths, and round down."""
    return converted(converted(values, np.int32) * weight >> 16, np.int16)


def _dot(builder: Any, pairs: Any, weights: Any) -> Any:
    """Multiply a register's lanes by their weights, and add each pair."""
    width = pairs.type.count
    if _HAS_AVX2:
        return _call_x86(builder, _DOT[width], _vector(32, width // 2), pairs, weights)
    terms = builder.mul(*(builder.sext(lanes, _vector(32, width)) for lanes in (pairs, weights)))
    return builder.add(*(_pick(builder, [terms], range(first, width, 2)) for first in (0, 1)))


def _packed(builder: Any, left: Any, right: Any) -> Any:
    """Narrow two registers of sums to 16 bits, taking four from each side in turn."""
    width = 2 * left.type.count
    if _HAS_AVX2:
        return _call_x86(builder, _PACK[width], _vector(16, width), left, right)
    order = np.arange(width).reshape(2, -1, 4).swapaxes(0, 1)
    return builder.trunc(_pick(builder, [left, right], order), _vector(16, width))


def _call_x86(builder: Any, name: str, result: Any, left: Any, right: Any) -> Any:
    kind = ir.FunctionType(result, [left.type, right.type])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}")
    return builder.call(function, [left, right])


def _zip_order(count: int) -> Array:
    """Two orders that alternate between two sets of lanes, as one instruction can.

    The first takes the first four of every eight lanes, and the second takes the other four.
    """
    return np.arange(2 * count).reshape(2, -1, 2, 4).transpose(2, 1, 3, 0)


def _pieces(builder: Any, value: Any, count: int) -> list[Any]:
    orders = np.arange(value.type.count).reshape(-1, count)
    return [_pick(builder, [value], order) for order in orders]


def _pick(builder: Any, vectors: Any, order: Any) -> Any:
    """Choose lanes by their indices in vectors that are laid end to end."""
    while len(vectors) > 2:
        both = range(2 * vectors[0].type.count)
        vectors = [_pick(builder, vectors[n : n + 2], both) for n in range(0, len(vectors), 2)]
    indices = np.ravel(order).tolist()
    mask = _vector(32, len(indices))(indices)
    return builder.shuffle_vector(vectors[0], vectors[-1], mask)


def _vector(bits: int, count: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)
