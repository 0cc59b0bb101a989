"""The model file: a signature, a version, a checksum, and one compressed stream.

docs/file-format.md is the full description. Format 1 is format 2 with one node, no rules and no
sparse tables, so one reader serves both.
"""

import math
import struct
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any

import numpy as np

from tdl.errors import ModelFileError
from tdl.format import header, parameters, structure, tables
from tdl.format.about import About
from tdl.format.packing import Unpacker, pack, require
from tdl.model.categorical import Categorical
from tdl.model.components import Components, Factor, no_factor
from tdl.model.mixture import Mixture
from tdl.model.numeric import Numeric
from tdl.model.quantizer import Quantizer
from tdl.model.rules import Lookup

SIGNATURE = b"TDLM"
VERSION = 2
_PREFIX = struct.Struct("<4sHI")
# How many times the components may stretch over the space between two mirrors.
_MOST_FOLDS = 200
_INVALID = (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, zlib.error)


def to_bytes(mixture: Mixture, about: About) -> bytes:
    """The content of a model file."""
    components, quantizer = mixture.components, mixture.quantizer
    looked_up = {p for rule in components.rules if isinstance(rule, Lookup) for p in rule.positions}
    bare = looked_up | {position for rule in components.rules for position in rule.derived}
    entries, knots = header.describe(
        [
            no_factor(column) if position in bare else components.factors[position]
            for position, column in enumerate(components.columns)
        ]
    )
    described, combinations = structure.describe(components)
    described = {
        "components": len(mixture.weights),
        "grain": quantizer and astuple(quantizer),
        "columns": entries,
        **described,
    }
    groups = [
        *knots,
        *combinations,
        *parameters.groups(mixture),
        *tables.groups([node.table for node in components.nodes[1:]]),
        *tables.groups(list(structure.sparse_tables(components).values())),
    ]
    body = pack(about.to_json() | described, groups, thorough=quantizer is not None)
    return _PREFIX.pack(SIGNATURE, VERSION, zlib.crc32(body)) + body


def from_bytes(content: bytes, name: str) -> tuple[Mixture, About]:
    """The mixture and what was said about it. Nothing in the file is run."""
    if not content or not SIGNATURE.startswith(content[:4]):
        raise ModelFileError(f"{name} is not a tdl model", hint="`tdl solve` writes one")
    damaged = ModelFileError(f"{name} is truncated or altered: its checksum does not match")
    if len(content) < _PREFIX.size:
        raise damaged
    _, version, checksum = _PREFIX.unpack_from(content)
    if not 1 <= version <= VERSION:
        message = f"{name} has model format {version}, and this tdl reads up to format {VERSION}"
        raise ModelFileError(message, hint="upgrade tdl, if the file is from a newer release")
    if zlib.crc32(body := content[_PREFIX.size :]) != checksum:
        raise damaged
    try:
        with np.errstate(all="raise", under="ignore"):
            return _read(Unpacker(body))
    except _INVALID as error:
        raise ModelFileError(f"{name} is not a valid model: {error}") from error


def _read(source: Unpacker) -> tuple[Mixture, About]:
    described: Mapping[str, Any] = source.header
    entries = header.read(described["columns"], source)
    require(int(described["components"]) > 0 and bool(entries), "it is empty")
    shape = structure.read(described, entries, source)
    quantizer = _quantizer(described["grain"])
    weights, factors = parameters.read(source, shape, quantizer)
    children = shape.nodes[1:]
    sizes = [(shape.states[n.parent], k) for n, k in zip(children, shape.states[1:], strict=True)]
    links = tables.read(source, sizes, shape.floats)
    sparse = [p for p in sorted(shape.homes) if p in shape.sparse]
    sizes = [(shape.states[shape.homes[p]], shape.outcomes(p)) for p in sparse]
    for position, table in zip(sparse, tables.read(source, sizes, ()), strict=True):
        factor = factors[position]
        if isinstance(factor, Numeric):
            factors[position] = replace(factor, missing=table.dense[1], table=table)
        else:
            factors[position] = Categorical.of(factor.column, table)
    source.finish()
    _check(factors)
    nodes = (replace(node, link=link) for node, link in zip(children, links, strict=True))
    components = Components(tuple(factors), (shape.nodes[0], *nodes), shape.rules)
    return Mixture(components, weights, quantizer), About.from_json(described, components.columns)


def _quantizer(saved: Sequence[float] | None) -> Quantizer | None:
    if saved is None:
        return None
    require(all(0 < number < math.inf for number in saved), "its quantizer is not positive")
    centre, width, mass, weight = saved
    return Quantizer(centre, width, mass, int(weight))


def _check(factors: Sequence[Factor]) -> None:
    for factor in factors:
        if isinstance(factor, Numeric):
            if all(factor.warp.mirrored):
                folds = np.ptp([*factor.reach, *factor.warp.limits]) / np.ptp(factor.warp.limits)
                require(folds <= _MOST_FOLDS, "a component is far wider than its column")
            ends = factor.values(np.array(factor.span))
            require(np.isfinite(ends).all(), "a value is out of range")
