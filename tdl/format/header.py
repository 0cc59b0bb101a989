"""Columns and their warps as the model file holds them, with every default left out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, NamedTuple, get_args

import numpy as np

from tdl.arrays import HUGE, Floats, Ints
from tdl.format.packing import Unpacker, require
from tdl.model.categorical import Categorical
from tdl.model.components import Factor
from tdl.model.warp import Warp
from tdl.schema.columns import Column, Kind
from tdl.schema.dates import MEAN_MONTH, time_zone

# Knots that are whole in some such unit are saved as differences, which are short.
SCORE_UNITS = 4096
_UNITS = sorted([2**n for n in range(SCORE_UNITS.bit_length())] + [10**n for n in range(1, 16)])
_LARGEST = 1e300


class Entry(NamedTuple):
    """`warp` is None for categories; `palette` is 0 unless components share their masses."""

    column: Column
    warp: Warp | None
    palette: int


def describe(factors: Sequence[Factor]) -> tuple[list[dict[str, Any]], list[list[Ints]]]:
    """The header's entry for each column, and the groups of differences of scores and values."""
    entries = []
    differences: dict[str, list[Ints]] = {"z": [], "x": []}
    for factor in factors:
        own = ((field, getattr(factor.column, field.name)) for field in fields(Column))
        entry = {field.name: value for field, value in own if value != field.default}
        entry |= {k: float(entry[k]) for k in ("low", "high", "step", "origin") if k in entry}
        entries.append(entry)
        if isinstance(factor, Categorical):
            if factor.index is not None:
                entry["palette"] = factor.masses.shape[1]
            continue
        warp = factor.warp
        for key, knots in (("z", warp.scores), ("x", warp.values)):
            if unit := _unit(knots):
                whole = np.rint(knots * unit).astype(np.int64)
                entry[f"d{key}"] = [unit, int(whole[0]), len(whole) - 1]
                differences[key].append(np.diff(whole))
            else:
                entry[key] = knots.tolist()
        entry["warp"] = int(warp.mirrored[0] + 2 * warp.mirrored[1] + 4 * warp.smooth)
    return entries, list(differences.values())


def read(entries: Sequence[Mapping[str, Any]], source: Unpacker) -> list[Entry]:
    """The inverse of `describe`, which refuses what that could not have written."""
    columns = [_column(dict(entry)) for entry in entries]
    require(len({column.name for column in columns}) == len(columns), "two columns share a name")
    numeric = [
        entry for entry, c in zip(entries, columns, strict=True) if c.numeric and "warp" in entry
    ]
    knots = zip(_knots(numeric, "z", source), _knots(numeric, "x", source), strict=True)
    return [
        Entry(column, _warp(column, *next(knots), int(entry["warp"])), 0)
        if column.numeric and "warp" in entry
        else Entry(column, None, int(entry.get("palette", 0)))
        for entry, column in zip(entries, columns, strict=True)
    ]


def _unit(knots: Floats) -> int | None:
    if len(knots) <= 4:
        return None
    usable = (unit for unit in _UNITS if np.abs(knots).max() < 2**52 / unit)
    return next((unit for unit in usable if (np.rint(knots * unit) / unit == knots).all()), None)


def _column(entry: Mapping[str, Any]) -> Column:
    column = Column(
        name=str(entry["name"]),
        kind=entry.get("kind", "real"),
        low=float(entry.get("low", -math.inf)),
        high=float(entry.get("high", math.inf)),
        step=float(entry.get("step", 0)),
        origin=float(entry.get("origin", 0)),
        atoms=tuple(map(float, entry.get("atoms", ()))),
        levels=tuple(entry.get("levels", ())),
        gaps=bool(entry.get("gaps")),
        pooled=int(entry.get("pooled", 0)),
        ordered=bool(entry.get("ordered")),
        zone=str(entry.get("zone", "")),
        months=int(entry.get("months", 0)),
        offset=int(entry.get("offset", 0)),
        decimals=int(entry["decimals"]) if "decimals" in entry else None,
    )
    require(column.kind in get_args(Kind), "a column's kind is unknown")
    if column.zone:
        time_zone(column.zone)
    monthly = column.kind == "date" and math.isclose(column.step, column.months * MEAN_MONTH)
    require(monthly or not column.months, "a column's months are not its step")
    require(abs(column.offset) < 2**128, "a column's offset is too large")
    require(0 <= (column.decimals or 0) <= 15, "a column's decimals are wrong")
    require(all(isinstance(x, str | int | float) for x in column.levels), "a level is no value")
    require(0 <= column.pooled <= HUGE * bool(column.levels), "a column's pool is wrong")
    bounded = column.low <= column.high and column.low < _LARGEST and column.high > -_LARGEST
    stepped = 1 / _LARGEST < column.step < _LARGEST and abs(column.origin) < _LARGEST
    require(bounded and (stepped or column.step == 0), "a column's bounds or step are wrong")
    return column


def _knots(entries: Sequence[Mapping[str, Any]], key: str, source: Unpacker) -> list[Floats]:
    coded = [entry[f"d{key}"] for entry in entries if key not in entry]
    differences = source.group([(int(count),) for _, _, count in coded], whole=True)
    decoded = (
        np.cumsum(np.r_[float(first), steps]) / float(unit)
        for (unit, first, _), steps in zip(coded, differences, strict=True)
    )
    return [np.array(entry[key], float) if key in entry else next(decoded) for entry in entries]


def _warp(column: Column, scores: Floats, values: Floats, flags: int) -> Warp:
    shaped = scores.ndim == 1 and scores.shape == values.shape and len(scores) > 1
    require(shaped and (np.abs([scores, values]) < _LARGEST).all(), "a warp's knots are wrong")
    require((np.diff(scores) > 0).all() and (np.diff(values) >= 0).all(), "a warp does not rise")
    warp = Warp(scores, values, (bool(flags & 1), bool(flags & 2)), bool(flags & 4))
    if not column.step:
        # A real column's bound is held by a mirror on it, or by an atom that ends the warp.
        for bound, mirrored, end, inner in zip(
            (column.low, column.high), warp.mirrored, values[[0, -1]], values[[1, -2]], strict=True
        ):
            held = end == bound and (mirrored or inner == bound)
            require(held or math.isinf(bound), "a warp does not end at its column's bound")
    return warp
