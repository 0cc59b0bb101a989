"""The model file: a signature, a version, a checksum, and one compressed stream.

docs/file-format.md is the full description.
"""

import math
import struct
import zlib
from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.errors import ModelFileError
from tdl.format import header, prediction
from tdl.format.about import About
from tdl.format.packing import Unpacker, pack, require
from tdl.model.categorical import Categorical
from tdl.model.components import Components, Factor, Mixture
from tdl.model.numeric import Numeric
from tdl.model.quantizer import Quantizer

SIGNATURE = b"TDLM"
VERSION = 1
_PREFIX = struct.Struct("<4sHI")
_LARGEST = 1e150
# How many times the components may stretch over the space between two mirrors.
_MOST_FOLDS = 200
_INVALID = (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, zlib.error)


class _Parameters(NamedTuple):
    """`widths` and `centres` have a line for each numeric column, and `gaps` for each with gaps."""

    weights: Floats
    widths: Floats
    centres: Floats
    masses: Sequence[Floats]
    gaps: Sequence[Floats]


def to_bytes(mixture: Mixture, about: About) -> bytes:
    quantizer, factors, count = mixture.quantizer, mixture.components.factors, len(mixture.weights)
    numeric = [factor for factor in factors if isinstance(factor, Numeric)]
    categorical = [factor for factor in factors if isinstance(factor, Categorical)]
    own = _Parameters(
        mixture.weights,
        np.array([factor.widths for factor in numeric], float).reshape(-1, count),
        np.array([factor.centres for factor in numeric], float).reshape(-1, count),
        [factor.masses for factor in categorical],
        [factor.missing for factor in numeric if factor.missing is not None],
    )
    groups: Sequence[Sequence[np.ndarray]] = (
        [[own.weights], [own.widths], [own.centres], [*own.masses, *own.gaps]]
        if quantizer is None
        else _codes(own, quantizer)
    )
    entries, knots = header.describe(factors)
    described = {"components": count, "grain": quantizer and astuple(quantizer), "columns": entries}
    indexes = [factor.index for factor in categorical if factor.index is not None]
    body = pack(about.to_json() | described, [*knots, *groups, indexes])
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
            return _read(Unpacker(body))
    except _INVALID as error:
        raise ModelFileError(f"{name} is not a valid model: {error}") from error


def _read(source: Unpacker) -> tuple[Mixture, About]:
    described = source.header
    count, entries = int(described["components"]), header.read(described["columns"], source)
    require(count > 0 and bool(entries), "it is empty")
    numeric = [column for column, warp, _ in entries if warp]
    shapes = [(len(c.levels) + c.gaps, palette or count) for c, w, palette in entries if not w]
    gaps, quantizer = sum(column.gaps for column in numeric), _quantizer(described["grain"])
    if quantizer is None:
        own = _read_floats(source, (len(numeric), count), shapes, gaps)
    else:
        own = _read_codes(source, (len(numeric), count), shapes, gaps, quantizer)
    indexes = source.group([(count,) for entry in entries if entry.palette], whole=True)
    source.finish()
    shares = [own.weights, *own.masses, *(np.array([gap, 1 - gap]) for gap in own.gaps)]
    require(all(map(_are_shares, shares)), "its shares do not add to 1")
    require((np.abs(own.centres) < _LARGEST).all(), "a centre is out of range")
    require(((own.widths > 1 / _LARGEST) & (own.widths < _LARGEST)).all(), "a width is wrong")
    components = Components(_factors(entries, own, indexes))
    return Mixture(components, own.weights, quantizer), About.from_json(
        described, components.columns
    )


def _quantizer(saved: Sequence[float] | None) -> Quantizer | None:
    if saved is None:
        return None
    require(all(0 < number < math.inf for number in saved), "its quantizer is not positive")
    centre, width, mass, weight = saved
    return Quantizer(centre, width, mass, int(weight))


def _codes(own: _Parameters, quantizer: Quantizer) -> list[list[Ints]]:
    ones = np.ones(own.widths.shape)
    of_widths, widths = prediction.split(quantizer.width_codes(own.widths), ones)
    codes = quantizer.centre_codes(own.centres, own.widths)
    of_centres, centres = prediction.split(
        codes, quantizer.centres(np.ones_like(codes), own.widths)
    )
    tables = [*own.masses, *(np.array([1 - gap, gap]) for gap in own.gaps)]
    return [
        [np.diff(quantizer.weight_codes(own.weights), prepend=0)],
        [*of_widths, *of_centres],
        [widths],
        [centres],
        [quantizer.mass_codes(table) for table in tables],
    ]


def _read_codes(
    source: Unpacker,
    shape: tuple[int, int],
    tables: list[tuple[int, int]],
    gaps: int,
    quantizer: Quantizer,
) -> _Parameters:
    lines, count = shape
    (rises,) = source.group([(count,)], whole=True)
    weights = np.cumsum(rises).astype(float) ** 2
    sizes = [(size,) for size in prediction.coefficient_counts(lines)]
    coefficients = source.group(2 * sizes, whole=True)
    (codes,) = source.group([shape], whole=True)
    widths = quantizer.widths(prediction.join(coefficients[:lines], codes, np.ones(shape)))
    (codes,) = source.group([shape], whole=True)
    codes = prediction.join(
        coefficients[lines:], codes, quantizer.centres(np.ones_like(codes), widths)
    )
    masses = list(map(quantizer.masses, source.group(tables + [(2, count)] * gaps, whole=True)))
    return _Parameters(
        weights / weights.sum(),
        widths,
        quantizer.centres(codes, widths),
        masses[: len(tables)],
        [pair[1] for pair in masses[len(tables) :]],
    )


def _read_floats(
    source: Unpacker, shape: tuple[int, int], tables: list[tuple[int, int]], gaps: int
) -> _Parameters:
    (weights,), (widths,), (centres,) = (
        source.group([own], whole=False) for own in (shape[1:], shape, shape)
    )
    masses = source.group([*tables, *[shape[1:]] * gaps], whole=False)
    return _Parameters(weights, widths, centres, masses[: len(tables)], masses[len(tables) :])


def _factors(
    entries: Sequence[header.Entry], own: _Parameters, indexes: Sequence[Ints]
) -> tuple[Factor, ...]:
    gaussians = zip(own.centres, own.widths, strict=True)
    masses, gaps, indexed = iter(own.masses), iter(own.gaps), iter(indexes)
    factors: list[Factor] = []
    for column, warp, palette in entries:
        if warp is None:
            index = next(indexed) if palette else None
            known = index is None or ((index >= 0) & (index < palette)).all()
            require(known, "an index is out of range")
            factors.append(Categorical(column, next(masses), index))
            continue
        factor = Numeric(column, warp, *next(gaussians), next(gaps) if column.gaps else None)
        if all(warp.mirrored):
            folds = np.ptp([*factor.reach, *warp.limits]) / np.ptp(warp.limits)
            require(folds <= _MOST_FOLDS, "a component is far wider than its column")
        require(np.isfinite(factor.values(np.array(factor.span))).all(), "a value is out of range")
        factors.append(factor)
    return tuple(factors)


def _are_shares(masses: Floats) -> bool:
    return bool((masses >= 0).all() and (np.abs(masses.sum(axis=0) - 1) < 1e-6).all())
