"""Vectors of float32 for compiled loops, with one lane for each item. This loads numba.

The compiler does not keep a short loop's sums in registers, so the vector operations are written
out. LLVM lowers them to whatever the processor has. Arrays are contiguous, and read as flat.
"""

from collections.abc import Callable
from typing import Any

import numba.extending
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

LANES, TILE = 32, 16

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_VECTOR, _LINE = ir.VectorType(_FLOAT, LANES), ir.VectorType(_FLOAT, TILE)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
_LANES = _LanesType("tdl.lanes")
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.extending.intrinsic


def _address(context: Any, builder: Any, kind: Any, values: Any, vector: Any) -> Any:
    """The place in an array of this `kind`, where `values` are the array and an offset."""
    data = context.make_array(kind)(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), vector.as_pointer())


def _shuffled(builder: Any, first: Any, second: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(places))(places))


@_intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values, _VECTOR), align=4)

    return _LANES(array, types.int64), build


@_intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, values, _VECTOR), align=4)
        return context.get_dummy_value()

    return types.none(array, types.int64, _LANES), build


@_intrinsic
def every(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        one = builder.insert_element(_VECTOR(None), values[0], _INDEX(0))
        return _shuffled(builder, one, one, [0] * LANES)

    return _LANES(types.float32), build


@_intrinsic
def times_plus(_: Any, first: Any, second: Any, third: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        name = f"llvm.fmuladd.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

    return _LANES(_LANES, _LANES, _LANES), build


@_intrinsic
def dot(_: Any, first: Any, second: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, size = builder.fmul(*values), LANES
        while size := size // 2:
            halves = (_shuffled(builder, sums, sums, [*range(n, n + size)]) for n in (0, size))
            sums = builder.fadd(*halves)
        return builder.extract_element(sums, _INDEX(0))

    return types.float32(_LANES, _LANES), build


@_intrinsic
def transpose(_: Any, source: Any, start: Any, stride: Any, target: Any, at: Any, step: Any) -> Any:
    """Copy a square of `TILE` lines, `stride` apart, to the columns of lines `step` apart."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def line(kind: Any, given: Any, number: int) -> Any:
            array, first, gap = given
            offset = builder.add(first, builder.mul(gap, gap.type(number)))
            return _address(context, builder, kind, (array, offset), _LINE)

        lines = [builder.load(line(source, values[:3], n), align=4) for n in range(TILE)]
        # Interleaving the two halves of the lines, log2(TILE) times, transposes them.
        half = TILE // 2
        orders = [[n + i // 2 + TILE * (i % 2) for i in range(TILE)] for n in (0, half)]
        for _ in range(half.bit_length()):
            pairs = zip(lines[:half], lines[half:], strict=True)
            lines = [_shuffled(builder, a, b, order) for a, b in pairs for order in orders]
        for number, own in enumerate(lines):
            builder.store(own, line(target, values[3:], number), align=4)
        return context.get_dummy_value()

    whole = types.int64
    return types.none(source, whole, whole, target, whole, whole), build
