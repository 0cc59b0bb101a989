"""Sets of rows as vectors of bits, for compiled loops. Importing this module loads numba.

The compiler unrolls a loop over so few words and then does not vectorise it, so the vector
operations are written out. LLVM lowers them to whatever the processor has.
"""

from collections.abc import Callable
from typing import Any

import numba.extending
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import models, register_model

WORDS = 16
_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, WORDS)


class _BitsType(types.Type):  # type: ignore[misc]
    pass


register_model(_BitsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
_BITS = _BitsType("tdl.bits")
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.extending.intrinsic


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(builder.bitcast(matrix.data, _VECTOR.as_pointer()), [values[1]])


@_intrinsic
def load(_: Any, matrix: Any, line: Any) -> Any:
    """One line of a contiguous (lines, WORDS) matrix of uint64."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _BITS(matrix, types.uint64), build


@_intrinsic
def store(_: Any, matrix: Any, line: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return types.none(matrix, types.uint64, _BITS), build


@_intrinsic
def both(_: Any, first: Any, second: Any) -> Any:
    return _BITS(_BITS, _BITS), lambda _, builder, __, values: builder.and_(*values)


@_intrinsic
def either(_: Any, first: Any, second: Any) -> Any:
    """The rows that are in one set but not in both."""
    return _BITS(_BITS, _BITS), lambda _, builder, __, values: builder.xor(*values)


@_intrinsic
def size(_: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def call(name: str, result: Any, vector: Any) -> Any:
            kind, full = ir.FunctionType(result, [_VECTOR]), f"llvm.{name}.v{WORDS}i64"
            return builder.call(get_or_insert_function(builder.module, kind, full), [vector])

        return call("vector.reduce.add", _WORD, call("ctpop", _VECTOR, values[0]))

    return types.int64(_BITS), build
