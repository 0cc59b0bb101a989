"""A column and its warp as the JSON of the model file, with every default left out."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from tdl.data.columns import Column
from tdl.mixture.categorical import Categorical
from tdl.mixture.components import Factor
from tdl.mixture.warp import Warp

# Knots that are whole in these units are written as differences, which compress well.
SCORE_UNITS = 4096
_VALUE_UNITS = 2


class Entry(NamedTuple):
    """`warp` is None for categories; `palette` is 0 unless components share their masses."""

    column: Column
    warp: Warp | None
    palette: int


def describe(factor: Factor) -> dict[str, Any]:
    defaults = asdict(Column(""))
    entry = {k: v for k, v in asdict(factor.column).items() if k == "name" or v != defaults[k]}
    if isinstance(factor, Categorical):
        return entry if factor.index is None else {**entry, "palette": factor.masses.shape[1]}
    warp = factor.warp
    for key, knots, units in (("z", warp.scores, SCORE_UNITS), ("x", warp.values, _VALUE_UNITS)):
        if (knots * units % 1 == 0).all() and np.abs(knots).max() < 2**40:
            entry[f"d{key}"] = np.diff(knots * units, prepend=0).astype(np.int64).tolist()
        else:
            entry[key] = knots.tolist()
    entry["warp"] = int(warp.mirrored[0] + 2 * warp.mirrored[1] + 4 * warp.smooth)
    return entry


def read(entry: Mapping[str, Any]) -> Entry:
    """Raises ValueError, TypeError or KeyError for an entry that `describe` could not have written."""
    entry = dict(entry)
    numbers = {key: float(entry[key]) for key in ("low", "high", "step", "origin") if key in entry}
    column = Column(
        name=str(entry["name"]),
        kind=entry.get("kind", "real"),
        atoms=tuple(map(float, entry.get("atoms", ()))),
        levels=tuple(entry.get("levels", ())),
        gaps=bool(entry.get("gaps")),
        **numbers,
    )
    require(column.kind in ("real", "integer", "category"), "a column's kind is unknown")
    require(
        all(isinstance(level, str | int | float) for level in column.levels), "a level is no value"
    )
    if not column.numeric:
        return Entry(column, None, int(entry.get("palette", 0)))
    scores, values = (
        np.array(entry[key], float)
        if key in entry
        else np.cumsum(entry[f"d{key}"], dtype=float) / units
        for key, units in (("z", SCORE_UNITS), ("x", _VALUE_UNITS))
    )
    finite = np.isfinite([*scores, *values, column.step, column.origin]).all()
    rising = (np.diff(scores) > 0).all() and (np.diff(values) >= 0).all()
    shaped = scores.ndim == 1 and scores.shape == values.shape and len(scores) > 1
    require(bool(finite and rising and shaped), "a warp does not rise")
    require(column.low <= column.high and column.step >= 0, "a column's bounds or step are wrong")
    flags = int(entry["warp"])
    return Entry(
        column, Warp(scores, values, (bool(flags & 1), bool(flags & 2)), bool(flags & 4)), 0
    )


def require(condition: bool, failure: str) -> None:
    if not condition:
        raise ValueError(failure)
