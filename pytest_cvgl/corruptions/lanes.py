"""Lanes: a few dozen neighbouring values that a kernel treats as one number.

    for j in range(0, out.size, LANES):
        store_what_fits(out, j, floats(row, j) * weight + floats(other_row, j))

Numba vectorizes only an innermost loop, so a filter's running sum would go to memory and back for
each of its taps. Lanes stay in registers. They are LLVM's portable vectors, so every processor
gives the same result.

Lanes take `+`, `-`, `*`, `<`, `>`, `==`, `min` and `max`. Floats also take `/`, and integers `&`
and `>>`. The right operand is lanes of the same kind, or a number, which is converted to their
type. Integers wrap around. A function that is marked `in_kernels` can be called only from a kernel.
See https://numba.readthedocs.io/en/stable/extending/low-level.html.
"""

# Numba's and llvmlite's interfaces for extensions have no types.
# mypy: disable-error-code="import-untyped, no-untyped-call, attr-defined, name-defined, misc"

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 64  # As `float32`, these fill half of AVX2's registers.
Lanes: TypeAlias = Any  # for annotations, since their operators exist only in kernels

_INDEX, _WORD = ir.IntType(32), ir.IntType(64)


class LanesType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def in_kernels(define: Callable[..., Any]) -> Any:
    """`define` takes the arguments' types, and returns a signature and a code generator."""
    return intrinsic(prefer_literal=True)(define)


def reader(dtype: type[np.number], count: int) -> Any:
    """Make a function `(array, at)` that reads `array.flat[at : at + count]` as `dtype`.

    The array must hold all of those values. As with any index in a kernel, only
    `NUMBA_BOUNDSCHECK=1` checks that it does.
    """
    wanted = LanesType(from_dtype(np.dtype(dtype)), count)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = signature.args[0]
        stored = LanesType(array.dtype, count)
        start = _locate_whole(context, builder, array, stored, *values)
        return _converted(context, builder, builder.load(start, align=1), stored, wanted)

    return in_kernels(lambda _, array, at: (wanted(array, types.intp), generate))


floats = reader(np.float32, LANES)


@in_kernels
def filled(_: Any, number: Any, count: Any) -> Any:
    """Lanes that all hold the same number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return as_lanes(context, builder, signature.return_type, [number], values[:1])[0]

    return LanesType(number, count.literal_value)(number, count), generate


@in_kernels
def converted(_: Any, lanes: Any, dtype: Any) -> Any:
    """The lanes as another type, converted as `store` would convert them."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _converted(context, builder, values[0], lanes, signature.return_type)

    return LanesType(dtype.dtype, lanes.count)(lanes, dtype), generate


@in_kernels
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Write to `array.flat[at:]`, which must hold all the lanes.

    Values that become bytes are clipped and rounded down.
    """
    stored = LanesType(array.dtype, lanes.count)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        start = _locate_whole(context, builder, array, stored, *values[:2])
        builder.store(_converted(context, builder, values[2], lanes, stored), start, align=1)

    return types.none(array, types.intp, lanes), generate


@in_kernels
def store_what_fits(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Write as `store` does, but stop at the array's end. This costs a branch."""
    stored = LanesType(array.dtype, lanes.count)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        start, size = _locate(context, builder, array, stored, *values[:2])
        value = _converted(context, builder, values[2], lanes, stored)
        room = builder.sub(size, values[1])
        fits = builder.icmp_signed(">=", room, room.type(lanes.count))
        spare = cgutils.alloca_once(builder, value.type)
        # LLVM finds the fast way to interleave three channels only before a single store.
        has_one_store = lanes.count % 3 == 0
        if has_one_store:
            builder.store(value, builder.select(fits, start, spare), align=1)
        with builder.if_else(fits, likely=True) as (whole, cut_short):
            with whole:
                if not has_one_store:
                    builder.store(value, start, align=1)
            with cut_short:
                if not has_one_store:
                    builder.store(value, spare)
                count = _extreme(">", builder, room, room.type(0), types.intp)
                cgutils.raw_memcpy(builder, start, spare, count, array.dtype.bitwidth // 8)

    return types.none(array, types.intp, lanes), generate


@in_kernels
def multiply_add(_: Any, lanes: Any, factor: Any, addend: Any) -> Any:
    """Return `lanes * factor + addend`, rounded once. IEEE 754 defines that result exactly."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = as_lanes(context, builder, lanes, signature.args, values)
        function_type = ir.FunctionType(operands[0].type, [operands[0].type] * 3)
        name = f"llvm.fma.v{lanes.count}f{lanes.dtype.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, operands)

    return lanes(lanes, factor, addend), generate


@in_kernels
def where(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose lane by lane, as `np.where` does. Two numbers give lanes of `int16`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = as_lanes(context, builder, signature.return_type, signature.args[1:], values[1:])
        return builder.select(values[0], *choices)

    kinds = (if_true, if_false, LanesType(types.int16, condition.count))
    lanes = next(kind for kind in kinds if isinstance(kind, LanesType))
    return lanes(condition, if_true, if_false), generate


@in_kernels
def are_zero(_: Any, hands: Any) -> Any:
    """Whether every value in a tuple of integer lanes is zero."""
    bits = ir.IntType(hands.dtype.count * hands.dtype.dtype.bitwidth)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        joined = reduce(builder.or_, cgutils.unpack_tuple(builder, values[0]))
        return builder.icmp_unsigned("==", builder.bitcast(joined, bits), bits(0))

    return types.boolean(hands), generate


@in_kernels
def looked_up(_: Any, table: Any, indices: Any) -> Any:
    """Return `table.flat[index]` for each lane of `uint16` indices."""
    lanes = LanesType(table.dtype, indices.count)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        entries = context.make_array(table)(context, builder, values[0]).data
        found = context.get_value_type(lanes)(None)
        # Leaving a vector register is slow, so the indices do it four at a time.
        fours = builder.bitcast(values[1], ir.VectorType(_WORD, lanes.count // 4))
        for lane in range(lanes.count):
            four = builder.extract_element(fours, _INDEX(lane // 4))
            index = builder.and_(builder.lshr(four, _WORD(lane % 4 * 16)), _WORD(0xFFFF))
            entry = builder.load(builder.gep(entries, [index]))
            found = builder.insert_element(found, entry, _INDEX(lane))
        return found

    return lanes(table, indices), generate


def _locate(context: Any, builder: Any, kind: Any, lanes: LanesType, array: Any, at: Any) -> Any:
    """A pointer to the lanes at an index, and the array's size."""
    if kind.layout != "C":
        raise TypeError("Lanes need a contiguous array.")
    array = context.make_array(kind)(context, builder, array)
    pointer = context.get_value_type(lanes).as_pointer()
    return builder.bitcast(builder.gep(array.data, [at]), pointer), array.nitems


def _locate_whole(
    context: Any, builder: Any, kind: Any, lanes: LanesType, array: Any, at: Any
) -> Any:
    """A pointer to lanes that must lie wholly within the array."""
    start, size = _locate(context, builder, kind, lanes, array, at)
    if context.enable_boundscheck:
        for index in (at, builder.add(at, size.type(lanes.count - 1))):
            cgutils.do_boundscheck(context, builder, index, size)
    return start


def _converted(context: Any, builder: Any, value: Any, source: LanesType, target: LanesType) -> Any:
    wanted, old, new = context.get_value_type(target), source.dtype, target.dtype
    if old == new:
        return value
    if new == types.float32:
        return builder.sitofp(value, wanted) if old.signed else builder.uitofp(value, wanted)
    if old == types.float32:
        whole = LanesType(types.int32, source.count)
        value = builder.fptosi(value, context.get_value_type(whole))
        return _converted(context, builder, value, whole, target)
    if new.bitwidth > old.bitwidth:
        return builder.sext(value, wanted) if old.signed else builder.zext(value, wanted)
    for sign, limit in ((">", max(new.minval, old.minval)), ("<", new.maxval)):
        value = _extreme(sign, builder, value, value.type([limit] * source.count), old)
    return builder.trunc(value, wanted)


def as_lanes(context: Any, builder: Any, lanes: LanesType, kinds: Any, values: Any) -> list[Any]:
    """The values as lanes of one kind. A number fills every lane."""

    def spread(value: Any, kind: Any) -> Any:
        number = context.cast(builder, value, kind, lanes.dtype)
        first = builder.insert_element(context.get_value_type(lanes)(None), number, _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, lanes.count)(None))

    arguments = zip(values, kinds, strict=True)
    return [value if kind == lanes else spread(value, kind) for value, kind in arguments]


def _arithmetic(name: str, builder: Any, left: Any, right: Any, dtype: Any) -> Any:
    if name == "shr":
        name = "ashr" if dtype.signed else "lshr"
    return getattr(builder, f"f{name}" if dtype == types.float32 else name)(left, right)


def _compare(sign: str, builder: Any, left: Any, right: Any, dtype: Any) -> Any:
    if dtype == types.float32:
        return builder.fcmp_ordered(sign, left, right)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(sign, left, right)


def _extreme(sign: str, builder: Any, left: Any, right: Any, dtype: Any) -> Any:
    return builder.select(_compare(sign, builder, left, right, dtype), left, right)


def _define(function: Any, build: Callable[..., Any], name: str) -> None:
    """Teach Numba what a function of two operands means when the left one is lanes."""

    def result_type(left: Any, right: Any) -> Any:
        if isinstance(left, LanesType) and (right == left or isinstance(right, types.Number)):
            return LanesType(types.boolean, left.count) if build is _compare else left
        return None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = signature.args[0]
        operands = as_lanes(context, builder, lanes, signature.args, values)
        return build(name, builder, *operands, lanes.dtype)

    type_callable(function)(lambda _: result_type)
    for right in (LanesType, types.Number):
        lower_builtin(function, LanesType, right)(generate)


_define(operator.add, _arithmetic, "add")
_define(operator.iadd, _arithmetic, "add")
_define(operator.sub, _arithmetic, "sub")
_define(operator.mul, _arithmetic, "mul")
_define(operator.truediv, _arithmetic, "div")
_define(operator.and_, _arithmetic, "and_")
_define(operator.rshift, _arithmetic, "shr")
_define(operator.lt, _compare, "<")
_define(operator.gt, _compare, ">")
_define(operator.eq, _compare, "==")
_define(min, _extreme, "<")
_define(max, _extreme, ">")
