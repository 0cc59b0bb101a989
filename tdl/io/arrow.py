"""Arrow arrays to and from NumPy, through their buffers.

Arrow's own conversions import pandas, which takes longer than reading a small file.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tdl.arrays import Bools


def to_numpy(array: pa.Array, null: float = np.nan) -> NDArray[Any]:
    """A numeric array, with `null` in its null cells. It may share the array's memory."""
    if not len(array):
        return np.empty(0, np.intp)
    kind = "f" if pa.types.is_floating(array.type) else str(array.type)[0]
    width = array.type.byte_width
    values = np.frombuffer(array.buffers()[1], f"{kind}{width}", len(array), array.offset * width)
    return np.where(to_mask(pc.is_null(array)), null, values) if array.null_count else values


def to_mask(array: pa.Array) -> Bools:
    """A boolean array, with null as false."""
    if array.null_count or not len(array):
        return to_numpy(array.cast(pa.uint8()), null=0).astype(bool)
    bits = np.unpackbits(np.frombuffer(array.buffers()[1], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """A one-dimensional array of numbers or booleans."""
    if values.dtype == bool:
        return from_numpy(values.view(np.uint8)).cast(pa.bool_())
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def from_texts(texts: Iterable[str]) -> pa.Array:
    """An array of strings."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def matches(texts: pa.Array, pattern: str, among: Bools | None = None) -> Bools:
    """Which strings match the whole pattern, in any letter case. Only those `among` are tried."""
    if among is not None:
        found = np.zeros(len(texts), bool)
        found[among] = matches(where(texts, among), pattern)
        return found
    if not len(texts):
        # Arrow compiles the pattern on every call, which takes long if it is large.
        return np.zeros(0, bool)
    return to_mask(pc.match_substring_regex(texts, f"^(?:{pattern})$", ignore_case=True))


def where(array: pa.Array, chosen: Bools) -> pa.Array:
    """The cells that are chosen."""
    return array if chosen.all() else array.filter(from_numpy(chosen))
