"""The body of a model file: a line of JSON and groups of arrays, in one compressed stream."""

import json
import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from tdl.errors import ModelFileError

MOST_HEADER_BYTES = 2**26
MOST_NUMBERS = 2**28
_LONG = 600
# Text that most headers repeat. The compressor starts as if it had just seen it.
DICTIONARY = (
    b'"given":["hidden":["holds_rows":true,"palette":"sv_mixture""hyperkernel""kde""atoms":[0.0],'
    b'"high":"origin":"gaps":true,"kind":"category","levels":["false,true"]},{"name":"'
    b'"kind":"integer","step":1.0,"low":0.0,"step":0.01,"z":[0.0,1.0],"x":[,"warp":0},{"name":"'
    b'"dz":[4096,-1],"dx":[2,],"warp":4}]}\n{"family":"tailored_mixture","rows":,"population":'
    b'.0,"histograms":{"]},"components":,"grain":[16,3,2,1024],"columns":[{"name":"'
)


def require(condition: bool | np.bool_, failure: str) -> None:
    """The loader reports a ValueError as a file that is not valid."""
    if not condition:
        raise ValueError(failure)


def pack(
    header: dict[str, Any], groups: Sequence[Sequence[np.ndarray]], thorough: bool = True
) -> bytes:
    """Unless `thorough`, a large body is compressed quickly."""
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False)
    pieces = [text.encode(errors="surrogatepass") + b"\n"]
    numbers = sum(array.size for group in groups for array in group)
    if len(pieces[0]) > MOST_HEADER_BYTES or numbers > MOST_NUMBERS:
        raise ModelFileError("the model is too large to save", hint="use fewer components")
    pieces += [plane for group in groups for plane in _planes(group)]
    level = 9 if sum(map(len, pieces)) < 2**15 else 5 if thorough else 1
    squeezer = zlib.compressobj(level, zlib.DEFLATED, -15, 9, zlib.Z_FILTERED, DICTIONARY)
    # Each piece ends a block, so that it gets a code table of its own.
    blocks = [
        squeezer.compress(piece) + (squeezer.flush(zlib.Z_BLOCK) if len(piece) > 64 else b"")
        for piece in pieces
    ]
    return b"".join([*blocks, squeezer.flush()])


class Unpacker:
    """Reads the `header`, and then inflates no more than each group that is asked for."""

    def __init__(self, body: bytes) -> None:
        self._inflater = zlib.decompressobj(-15, DICTIONARY)
        start = self._inflater.decompress(body, MOST_HEADER_BYTES)
        line, _, rest = start.partition(b"\n")
        self._ready, self._allowed = memoryview(rest), MOST_NUMBERS
        self.header = dict(json.loads(line.decode(errors="surrogatepass")))

    def group(self, shapes: Sequence[tuple[int, ...]], whole: bool) -> list[np.ndarray]:
        """The next arrays, which must hold whole numbers or else floats."""
        sizes = [math.prod(shape) for shape in shapes]
        self._allowed -= (count := sum(sizes))
        require(self._allowed >= 0 and min(sizes, default=0) >= 0, "its size is out of range")
        if not count:
            return [np.empty(shape, np.int64 if whole else float) for shape in shapes]
        size = self._read(1)[0]
        require(size <= 8 and whole == (size > 0), "an array has the wrong type")
        planes = np.frombuffer(self._read(count * (size or 8)), np.uint8).reshape(-1, count)
        octets = np.zeros((count, 8), np.uint8)
        octets[:, : len(planes)] = planes.T
        flat = octets.view("<i8" if whole else "<f8").ravel()
        if whole:
            flat = (flat >> 1) ^ -(flat & 1)
        parts = np.split(flat, np.cumsum(sizes)[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    def finish(self) -> None:
        """Refuse anything after the last group."""
        spare = self._ready or self._inflate(1) or self._inflater.unused_data
        require(self._inflater.eof and not spare, "it does not end where its arrays do")

    def _inflate(self, most: int) -> bytes:
        return self._inflater.decompress(self._inflater.unconsumed_tail, most)

    def _read(self, size: int) -> bytes:
        found, self._ready = bytes(self._ready[:size]), self._ready[size:]
        if len(found) < size:
            found += self._inflate(size - len(found))
        require(len(found) == size, "it ends before its arrays do")
        return found


def _planes(arrays: Sequence[np.ndarray]) -> list[bytes]:
    """A byte for the item size (0 for float64), then every item's first byte, second, and so on."""
    flat = np.concatenate([np.empty(0, np.int64), *(array.ravel() for array in arrays)])
    if not flat.size:
        return []
    if flat.dtype.kind == "f":
        size, words = 0, flat.astype("<f8")
    else:
        words = ((flat << 1) ^ (flat >> 63)).astype("<u8")
        size = max(1, -(-int(words.max()).bit_length() // 8))
    octets = words.view(np.uint8).reshape(-1, 8)
    # A long array has a spread of its own, so it is a piece by itself.
    ends = np.cumsum([array.size for array in arrays])
    long = np.array([array.size >= _LONG for array in arrays])
    parts = np.split(octets, ends[:-1][long[:-1] | long[1:]])
    planes = (part[:, place].tobytes() for place in range(size or 8) for part in parts)
    return [bytes([size]), *planes]
