"""Giving several parts the same columns, which hold every label and value of each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tdl.arrays import Floats
from tdl.errors import DataError
from tdl.schema.columns import Column, Level
from tdl.schema.date_support import on_calendar
from tdl.schema.pooling import with_pool
from tdl.schema.support import MOST_ATOMS, Tally, infer_decimals, infer_support, walled
from tdl.updating.parts import Part


def united(parts: Sequence[Part], names: Sequence[str], naming: bool = True) -> list[Part]:
    """The parts, called `names` in errors, which have columns of the same names in order.

    A label may be named in one part and pooled in another. With `naming` it gets its share of that
    pool, as it does in a query. Otherwise it is pooled in all.
    """
    columns, matrices = [], [np.empty_like(part.values, order="F") for part in parts]
    repeats = np.concatenate([part.shares * max(part.rows, 1) for part in parts])
    for place, first in enumerate(parts[0].columns):
        own, cells = [x.columns[place] for x in parts], [x.values[:, place] for x in parts]
        _check_types(own, names)
        column, cells = (
            _numbers(own, cells, repeats) if first.numeric else _labels(own, cells, naming)
        )
        columns.append(replace(column, name=first.name, gaps=any(x.gaps for x in own)))
        for matrix, values in zip(matrices, cells, strict=True):
            matrix[:, place] = values
    pairs = zip(parts, matrices, strict=True)
    return [replace(part, columns=tuple(columns), values=values) for part, values in pairs]


def _check_types(columns: Sequence[Column], names: Sequence[str]) -> None:
    first = columns[0]
    for column, name in zip(columns, names, strict=True):
        if (column.numeric, column.dated, not column.zone) != (
            first.numeric,
            first.dated,
            not first.zone,
        ):
            types = f"{first.describe()} in {names[0]}, but {column.describe()} in {name}"
            hint = "give it one type, with a `column` line in each spec"
            raise DataError(f"{first.name!r} is {types}", hint=hint)


def _labels(
    columns: Sequence[Column], cells: Sequence[Floats], naming: bool
) -> tuple[Column, list[Floats]]:
    levels: list[Level] = []
    for column in columns:
        known = Column("", "category", levels=tuple(levels))
        levels += [level for level in column.named_levels if known.code(level) is None]
    pools = [column for column in columns if column.pooled]
    if not naming:
        levels = [level for level in levels if all(x.code(level) is not None for x in pools)]
    # A new label has no place in an order, unless that is the order of numbers.
    ordered = columns[0].ordered and len(levels) == len(columns[0].levels)
    if not ordered:
        levels.sort(key=lambda x: (1, 0, x) if isinstance(x, str) else (0, x, ""))
        ordered = columns[0].ordered and not any(isinstance(level, str) for level in levels)
    named = Column("", "category", levels=tuple(levels), ordered=ordered)
    recoded = [_recoded(own, x, named) for own, x in zip(columns, cells, strict=True)]
    if not pools:
        return named, recoded
    left = max(len(x.named_levels) + x.pooled - len(levels) for x in columns)
    return with_pool(named, levels, max(left, 2)), recoded


def _recoded(column: Column, cells: Floats, named: Column) -> Floats:
    """The codes among the `named` levels, after which comes the pool."""
    pool = len(named.levels)
    codes = [pool if (code := named.code(x)) is None else code for x in column.named_levels]
    found = np.array([*codes, *[pool] * bool(column.pooled), np.nan], float)[column.states(cells)]
    if column.pooled:
        others = np.setdiff1d(np.arange(pool), codes)
        slots = np.r_[others, np.full(max(column.pooled - len(others), 0), pool)]
        rows, rng = np.flatnonzero(cells == len(column.levels) - 1), np.random.default_rng(0)
        found[rows] = rng.permutation(np.resize(rng.permutation(slots), len(rows)))
    return found


def _numbers(
    columns: Sequence[Column], cells: Sequence[Floats], repeats: Floats
) -> tuple[Column, list[Floats]]:
    """The widest of the columns' bounds stays, unless some values have passed it."""
    shifts = [column.offset - columns[0].offset for column in columns]
    cells = [own + shift for own, shift in zip(cells, shifts, strict=True)]
    if not len((tally := Tally.of(np.concatenate(cells), repeats)).values):
        return columns[0], cells
    column = replace(_support(columns, tally), zone=columns[0].zone, offset=columns[0].offset)
    bounds = np.array([(x.low + s, x.high + s) for x, s in zip(columns, shifts, strict=True)])
    # Seen from the outside in, both ends are upper bounds.
    outwards, extremes = np.array([-1, 1]), tally.values[[0, -1]]
    widest = np.fmax.reduce(np.where(np.isfinite(bounds), outwards * bounds, np.nan))
    walls = walled(column, tally)
    inferred = extremes if column.dated else np.array([walls.low, walls.high])
    low, high = np.where(widest >= outwards * extremes, outwards * widest, inferred).tolist()
    column = column.with_bounds(low, high)
    return column, [column.snap(own) for own in cells]


def _support(columns: Sequence[Column], tally: Tally) -> Column:
    """One of the columns' grids if it holds every value; or else what the values suggest."""
    first, values = columns[0], tally.values
    if first.dated:
        first = replace(first, kind=max((column.kind for column in columns), key=len))
    for column in columns:
        if column.step and (column.steps(values) % 1 == 0).all() and column.offset == first.offset:
            # A small part may lie on a coarse grid by chance, but not all of them together.
            return replace(column, kind=first.kind) if first.dated else column
    if first.step or first.low == first.high:
        plain = Column("", first.kind)
        inferred = on_calendar(plain, tally) if first.dated else infer_support("", tally)
        if inferred.step:
            return inferred
    counts = dict(zip(values.tolist(), tally.counts.tolist(), strict=True))
    atoms = {atom for column in columns for atom in column.atoms if atom in counts}
    atoms = set(sorted(atoms, key=lambda atom: (-counts[atom], atom))[:MOST_ATOMS])
    if first.dated:
        decimals = first.decimals if len({column.decimals for column in columns}) == 1 else None
        return Column("", first.kind, atoms=tuple(sorted(atoms)), decimals=decimals)
    return Column("", atoms=tuple(sorted(atoms)), decimals=infer_decimals(values))
