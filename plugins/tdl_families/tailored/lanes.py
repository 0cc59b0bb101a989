"""Vectors of float32 for compiled loops. This loads numba.

The compiler vectorises only long, plain loops, so the vector operations are written out. LLVM
lowers them to whatever the processor has. A vector holds a `TILE` of states, or `LANES` items.
Arithmetic on a vector and a float32 uses that number in every lane. Arrays are contiguous, and
read as flat.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numba.extending
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES, TILE = 32, 16

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_LINE = ir.VectorType(_FLOAT, TILE)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count, self.lowered = count, ir.VectorType(_FLOAT, count)
        super().__init__(f"tdl.vector{count}")


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.lowered))
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.extending.intrinsic


def _address(context: Any, builder: Any, kind: Any, values: Any, vector: Any) -> Any:
    """The place in an array of this `kind`, where `values` are the array and an offset."""
    data = context.make_array(kind)(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), vector.as_pointer())


def _shuffled(builder: Any, first: Any, second: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(places))(places))


def _spread(builder: Any, kind: Any, value: Any) -> Any:
    """The value as this `kind`: a number goes into every lane of a vector."""
    if not isinstance(kind, _Vector) or value.type == kind.lowered:
        return value
    one = builder.insert_element(kind.lowered(None), value, _INDEX(0))
    return _shuffled(builder, one, one, [0] * kind.count)


def _call(builder: Any, name: str, value: Any) -> Any:
    """One of LLVM's own functions of a number or a vector."""
    lanes = f"v{value.type.count}" if isinstance(value.type, ir.VectorType) else ""
    kind = ir.FunctionType(value.type, [value.type])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.{lanes}f32")
    return builder.call(function, [value])


def _lanewise(kinds: Sequence[Any], operation: Callable[..., Any]) -> tuple[Any, Any]:
    """The signature and the code of an operation on numbers, vectors, or a mix of them."""
    kinds = [kind if isinstance(kind, _Vector) else types.float32 for kind in kinds]
    result = next((kind for kind in kinds if isinstance(kind, _Vector)), types.float32)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return operation(builder, *(_spread(builder, result, value) for value in values))

    return result(*kinds), build


def _define(function: Callable[..., Any], instruction: str) -> None:
    """Give vectors one of the arithmetic operators."""

    def operation(builder: Any, first: Any, second: Any) -> Any:
        return getattr(builder, instruction)(first, second, flags=["contract"])

    def typed(first: Any, second: Any) -> Any:
        vectors = isinstance(first, _Vector) or isinstance(second, _Vector)
        return _lanewise((first, second), operation)[0] if vectors else None

    def lowered(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lanewise(signature.args, operation)[1](context, builder, signature, values)

    type_callable(function)(lambda _: typed)
    for kinds in (_Vector, _Vector), (_Vector, types.float32), (types.float32, _Vector):
        lower_builtin(function, *kinds)(lowered)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)


def _makers(count: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Two ways to make a vector: from an array at an offset, and from one number."""
    kind = _Vector(count)

    @_intrinsic
    def loaded(_: Any, array: Any, offset: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, array, values, kind.lowered), align=4)

        return kind(array, types.int64), build

    @_intrinsic
    def filled(_: Any, number: Any) -> Any:
        return kind(types.float32), lambda _, builder, __, values: _spread(builder, kind, *values)

    return loaded, filled


lanes_at, lanes_of = _makers(LANES)
tile_at, tile_of = _makers(TILE)


@_intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, values, vector.lowered), align=4)
        return context.get_dummy_value()

    return types.none(array, types.int64, vector), build


@_intrinsic
def summed(_: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, size = values[0], vector.count
        while size := size // 2:
            halves = (_shuffled(builder, sums, sums, [*range(n, n + size)]) for n in (0, size))
            sums = builder.fadd(*halves)
        return builder.extract_element(sums, _INDEX(0))

    return types.float32(vector), build


@_intrinsic
def any_over(_: Any, vector: Any, bound: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        over = builder.fcmp_ordered(">", values[0], _spread(builder, vector, values[1]))
        bits = ir.IntType(vector.count)
        return builder.icmp_unsigned("!=", builder.bitcast(over, bits), bits(0))

    return types.boolean(vector, types.float32), build


@_intrinsic
def if_over(_: Any, value: Any, bound: Any, over: Any, otherwise: Any) -> Any:
    """`over` where the value is over the bound, and `otherwise` elsewhere."""

    def operation(builder: Any, value: Any, bound: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", value, bound), *choices)

    return _lanewise((value, bound, over, otherwise), operation)


@_intrinsic
def magnitude(_: Any, value: Any) -> Any:
    return _lanewise((value,), lambda builder, value: _call(builder, "fabs", value))


@_intrinsic
def nearest_whole(_: Any, value: Any) -> Any:
    return _lanewise((value,), lambda builder, value: _call(builder, "rint", value))


@_intrinsic
def two_to(_: Any, power: Any) -> Any:
    """For a whole power from -126 to 127."""

    def operation(builder: Any, power: Any) -> Any:
        vector = isinstance(power.type, ir.VectorType)
        whole = ir.VectorType(_INDEX, power.type.count) if vector else _INDEX
        exponent = builder.add(builder.fptosi(power, whole), ir.Constant(whole, 127))
        return builder.bitcast(builder.shl(exponent, ir.Constant(whole, 23)), power.type)

    return _lanewise((power,), operation)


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
