"""The model file: a signature, a version, a checksum, and one compressed stream.

The stream is a line of JSON followed by the arrays that it implies. docs/file-format.md is the
full description.
"""

import io
import json
import struct
import zlib
from dataclasses import astuple

import numpy as np

from tdl.arrays import Floats
from tdl.errors import ModelFileError
from tdl.mixture import header
from tdl.mixture.about import About
from tdl.mixture.categorical import Categorical
from tdl.mixture.components import Components, Factor, Mixture
from tdl.mixture.grain import Grain
from tdl.mixture.numeric import Numeric

SIGNATURE = b"TDLM"
VERSION = 1
MOST_BYTES = 2**31
_PREFIX = struct.Struct("<4sHI")


def to_bytes(mixture: Mixture, about: About) -> bytes:
    grain, factors = mixture.grain, mixture.components.factors
    numeric = [factor for factor in factors if isinstance(factor, Numeric)]
    categorical = [factor for factor in factors if isinstance(factor, Categorical)]
    widths = np.array([factor.widths for factor in numeric])
    centres = np.array([factor.centres for factor in numeric])
    gaps = [factor.missing for factor in numeric if factor.missing is not None]
    masses = [factor.masses for factor in categorical]
    arrays: list[list[np.ndarray]] = [[mixture.weights], [widths], [centres], [*masses, *gaps]]
    if grain is not None:
        masses += [np.array([1 - gap, gap]) for gap in gaps]
        arrays = [
            [np.diff(grain.weight_codes(mixture.weights), prepend=0)],
            [grain.width_codes(widths)],
            [grain.centre_codes(centres, widths)],
            [grain.mass_codes(table) for table in masses],
        ]
    arrays.append([factor.index for factor in categorical if factor.index is not None])
    described = {
        **about.to_json(),
        "components": len(mixture.weights),
        "grain": grain and astuple(grain),
        "columns": [header.describe(factor) for factor in factors],
    }
    line = json.dumps(described, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"
    pieces = [line, *(plane for group in arrays for plane in _planes(group))]
    squeezer = zlib.compressobj(9 if sum(map(len, pieces)) < 2**17 else 1, wbits=-15, memLevel=9)
    # Each piece ends a block, so that it gets a code table of its own.
    body = b"".join(
        squeezer.compress(piece) + (squeezer.flush(zlib.Z_BLOCK) if len(piece) > 64 else b"")
        for piece in pieces
    )
    body += squeezer.flush()
    return _PREFIX.pack(SIGNATURE, VERSION, zlib.crc32(body)) + body


def from_bytes(content: bytes, name: str) -> tuple[Mixture, About]:
    """The mixture and what was said about it. Nothing in the file is run."""
    if not content or not SIGNATURE.startswith(content[:4]):
        raise ModelFileError(f"{name} is not a tdl model", hint="`tdl solve` writes one")
    damaged = ModelFileError(f"{name} is truncated or altered: its checksum does not match")
    if len(content) < _PREFIX.size:
        raise damaged
    _, version, checksum = _PREFIX.unpack_from(content)
    if version != VERSION:
        message = f"{name} has model format {version}, and this tdl reads format {VERSION}"
        raise ModelFileError(message, hint="upgrade tdl, if the file is from a newer release")
    if zlib.crc32(body := content[_PREFIX.size :]) != checksum:
        raise damaged
    try:
        with np.errstate(all="raise", under="ignore"):
            return _read(io.BytesIO(zlib.decompressobj(wbits=-15).decompress(body, MOST_BYTES)))
    except (
        ValueError,
        TypeError,
        LookupError,
        ArithmeticError,
        RecursionError,
        zlib.error,
    ) as error:
        raise ModelFileError(f"{name} is not a valid model: {error}") from error


def _planes(arrays: list[np.ndarray]) -> list[bytes]:
    """A byte for the item size (0 for float64), then every item's first byte, second, and so on."""
    flat = np.concatenate([np.empty(0, np.int64), *(array.ravel() for array in arrays)])
    if flat.dtype.kind == "f":
        size, words = 0, flat.astype("<f8")
    else:
        words = ((flat << 1) ^ (flat >> 63)).astype("<u8")
        size = max(1, -(-int(words.max(initial=0)).bit_length() // 8))
    octets = words.view(np.uint8).reshape(-1, 8)
    return [bytes([size]), *(octets[:, place].tobytes() for place in range(size or 8))]


def _arrays(stream: io.BytesIO, shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    size = stream.read(1)[0]
    ends = np.cumsum([0, *(np.prod(shape, dtype=object) for shape in shapes)])
    planes = np.frombuffer(stream.read(int(ends[-1]) * (size or 8)), np.uint8)
    planes = planes.reshape(size or 8, int(ends[-1]))
    octets = np.zeros((planes.shape[1], 8), np.uint8)
    octets[:, : len(planes)] = planes.T
    flat = octets.view("<f8" if size == 0 else "<i8").ravel()
    if size:
        flat = (flat >> 1) ^ -(flat & 1)
    return [
        flat[start:end].reshape(shape)
        for start, end, shape in zip(ends, ends[1:], shapes, strict=False)
    ]


def _read(stream: io.BytesIO) -> tuple[Mixture, About]:
    about = dict(json.loads(stream.readline()))
    count = int(about.pop("components"))
    grain = Grain(*codes) if (codes := about.pop("grain")) else None
    entries = [header.read(entry) for entry in about.pop("columns")]
    numeric = [entry for entry in entries if entry.warp]
    categorical = [entry for entry in entries if not entry.warp]
    header.require(count > 0 and bool(entries), "it is empty")
    (weights,) = _arrays(stream, [(count,)])
    (widths,), (centres,) = (_arrays(stream, [(len(numeric), count)]) for _ in range(2))
    shapes: list[tuple[int, ...]] = [
        (len(entry.column.levels) + entry.column.gaps, entry.palette or count)
        for entry in categorical
    ]
    shapes += [(2 if grain else 1, count) for entry in numeric if entry.column.gaps]
    masses = _arrays(stream, shapes)
    indexes = iter(_arrays(stream, [(count,) for entry in categorical if entry.palette]))
    if grain is not None:
        weights = np.cumsum(weights).astype(float) ** 2
        weights /= weights.sum()
        widths = grain.widths(widths)
        centres = grain.centres(centres, widths)
        masses = [grain.masses(table) for table in masses]
    header.require(
        _are_shares(weights) and all(map(_are_shares, masses[: len(categorical)])),
        "its shares do not add to 1",
    )
    header.require(
        bool(
            (np.abs(centres) < 1e150).all() and (widths > 1e-150).all() and (widths < 1e150).all()
        ),
        "a centre or width is out of range",
    )
    tables, gaps = iter(masses), iter(masses[len(categorical) :])
    gaussians = zip(centres.astype(float), widths.astype(float), strict=True)
    factors: list[Factor] = []
    for column, warp, palette in entries:
        if warp is None:
            index = next(indexes) if palette else None
            header.require(
                index is None
                or bool(np.isin(index, range(palette)).all() and index.dtype.kind == "i"),
                "an index is out of range",
            )
            factors.append(Categorical(column, next(tables), index))
        else:
            gap = next(gaps)[-1] if column.gaps else None
            header.require(
                gap is None or _are_shares(np.array([gap, 1 - gap])), "a share is out of range"
            )
            factors.append(Numeric(column, warp, *next(gaussians), gap))
    return Mixture(Components(tuple(factors)), weights.astype(float), grain), About.from_json(about)


def _are_shares(masses: Floats) -> bool:
    return bool((masses >= 0).all() and (np.abs(masses.sum(axis=0) - 1) < 1e-6).all())
