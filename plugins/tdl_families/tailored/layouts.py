"""Boxes and rows, laid out in latent scores for the sweeps."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tdl.api import Bools, Clauses, Floats, Ints, Pieces, Ranges, score_intervals
from tdl_families.tailored import leaves, sweeps
from tdl_families.tailored.frame import FARTHEST, WIDEST, Frame

# A row's cell that spans less than this in scores is a point, on a grid of this step.
_POINT, _GRID = 0.01, 2.0**-10
_BEYOND = 1e4
_NONE = np.empty(0, np.int64)


class Run(NamedTuple):
    """One column's clauses. `edge_of` and `outcome_of` count from the first. The latter rises."""

    position: int
    constant: Floats
    edge_of: Ints
    edges: Floats
    signs: Floats
    outcome_of: Ints
    outcomes: Ints
    weights: Floats


class Layout(NamedTuple):
    clauses: leaves.Clauses
    items: sweeps.Items


def box_layout(
    frame: Frame, count: int, clauses: Mapping[int, Clauses], valued: int | None = None
) -> tuple[Layout, Ints]:
    """The boxes of latent cells that make up these boxes, and the owner of each.

    With a `valued` column, all the items come a second time, multiplied by its `Strand.values`.
    """
    pieces = Pieces(np.arange(count), clauses)
    for rule in frame.exact_rules:
        pieces = rule.pulled_back(pieces)
    runs = [clause_run(frame, position, own) for position, own in pieces.clauses.items()]
    box = np.concatenate([_NONE, *(own.box for own in pieces.clauses.values())])
    items, numbers = len(pieces.owner), np.arange(len(box), dtype=np.uint32)
    if valued is not None:
        runs.append(weighted_run(len(frame.columns) + valued, np.ones((1, 1))))
        numbers = np.r_[numbers, numbers, np.full(items, len(box), np.uint32)]
        box, items = np.r_[box, items + box, items + np.arange(items)], 2 * items
    starts, order = _grouped(box, items)
    return Layout(joined(runs), sweeps.Items(starts, numbers[order])), pieces.owner


def clause_run(frame: Frame, position: int, clauses: Clauses) -> Run:
    """Clauses on a latent column."""
    if isinstance(clauses, Ranges):
        column, warp = frame.latent[position], frame.warps[position]
        start, end = score_intervals(column, warp, clauses.low, clauses.high)
        return _numeric(frame, position, start, end, np.zeros(len(start), bool), clauses.missing)
    # Ranges of a lookup's keys can have millions of entries, so these are kept narrow.
    clause, outcome = (part.astype(np.int32) for part in clauses.entries())
    kept, none = outcome < frame.outcomes(position), np.empty(0)
    constant, ones = np.zeros(len(clauses.box)), np.broadcast_to(1.0, int(kept.sum()))
    return Run(position, constant, _NONE, none, none, clause[kept], outcome[kept], ones)


def weighted_run(position: int, weights: np.ndarray) -> Run:
    """A clause for each line of (clauses, outcomes) weights on a column's table."""
    clause, outcome = np.nonzero(weights)
    constant, none = np.zeros(len(weights)), np.empty(0)
    return Run(position, constant, _NONE, none, none, clause, outcome, weights[clause, outcome])


def row_layout(frame: Frame, values: Floats, only: Collection[int] | None = None) -> Layout:
    """Each encoded row as a box, whose mass is its likelihood up to a constant of its own."""
    columns = {p: column for p, column in frame.latent.items() if only is None or p in only}
    runs, numbers, count = [], np.empty((len(values), len(columns)), np.uint32), 0
    for place, (position, column) in enumerate(columns.items()):
        if column.numeric:
            run, which = _numeric_cells(frame, position, values[:, position])
        else:
            every = np.arange(frame.outcomes(position))
            ones, none = np.ones(len(every)), np.empty(0)
            run = Run(position, 0 * ones, _NONE, none, none, every, every, ones)
            which = np.nan_to_num(values[:, position], nan=len(column.levels)).astype(int)
        runs.append(run)
        numbers[:, place], count = count + which, count + len(run.constant)
    starts = np.arange(len(values) + 1, dtype=np.uint32) * np.uint32(len(runs))
    return Layout(joined(runs), sweeps.Items(starts, numbers.ravel()))


def _numeric_cells(frame: Frame, position: int, cells: Floats) -> tuple[Run, Ints]:
    """A clause for each distinct cell, and each cell's number among them."""
    column, warp = frame.latent[position], frame.warps[position]
    distinct, which = np.unique(cells, return_inverse=True)
    gaps = np.isnan(distinct)
    distinct = np.where(gaps, 0, distinct)
    start, end = score_intervals(column, warp, distinct, distinct)
    start, end = np.where(start < end, (start, end), warp.to_scores(distinct, "right"))
    start, end = np.minimum(start, _BEYOND), np.maximum(end, -_BEYOND)
    # A row beyond every centre's reach pulls as one at the edge of that reach does.
    excess = np.maximum(start - FARTHEST, 0) + np.minimum(end + FARTHEST, 0)
    start, end = np.where(gaps, 0, (start, end) - excess)
    points = ~gaps & (end - start < _POINT)
    start[points] = end[points] = np.rint((start[points] + end[points]) / (2 * _GRID)) * _GRID
    first = np.r_[True, (start[1:] != start[:-1]) | (end[1:] != end[:-1]) | gaps[1:]]
    run = _numeric(frame, position, start[first], end[first], points[first], gaps[first])
    return run, (np.cumsum(first) - 1)[which]


def _numeric(
    frame: Frame, position: int, start: Floats, end: Floats, points: Bools, missing: Bools
) -> Run:
    warp, ranged = frame.warps[position], (start < end) & ~points
    low, high = warp.limits
    constant, parts = np.zeros(len(start)), []
    for sign, shift in warp.images(low - 3.4 * WIDEST, high + 3.4 * WIDEST):
        first, last = np.sort([sign * start + shift, sign * end + shift], axis=0)
        constant += ranged & np.isinf(last)
        for used, edges, kind in (
            (ranged & np.isfinite(last), last, 1.0),
            (ranged & np.isfinite(first), first, -1.0),
            (points, first, 0.0),
        ):
            clause = np.flatnonzero(used)
            parts.append(
                (clause, np.clip(edges[clause], -_BEYOND, _BEYOND), np.full(len(clause), kind))
            )
    gaps = np.flatnonzero(missing & frame.latent[position].gaps)
    edge_of, edges, signs = map(np.concatenate, zip(*parts, strict=True))
    ones = np.ones(len(gaps), np.int64)
    return Run(position, constant, edge_of, edges, signs, gaps, ones, 1.0 * ones)


def joined(runs: Sequence[Run]) -> leaves.Clauses:
    """The runs' clauses, numbered in order."""

    def every(field: str, kind: type, *first: float) -> np.ndarray:
        parts = [np.array(first), *(getattr(run, field) for run in runs)]
        return np.concatenate(parts, dtype=kind, casting="unsafe")

    sizes = [len(run.constant) for run in runs]
    shifts = np.repeat(np.cumsum([0, *sizes])[:-1], [len(run.edge_of) for run in runs])
    edge_starts, by_edge = _grouped(every("edge_of", np.int64) + shifts, sum(sizes))
    counts = (np.bincount(run.outcome_of, minlength=len(run.constant)) for run in runs)
    return leaves.Clauses(
        column=np.repeat([run.position for run in runs], sizes).astype(np.uint32),
        constant=every("constant", np.float32),
        edge_starts=edge_starts.astype(np.int64),
        edges=every("edges", np.float32)[by_edge],
        signs=every("signs", np.float32)[by_edge],
        outcome_starts=np.cumsum(np.concatenate([np.ones(1, np.int64), *counts])),
        outcomes=every("outcomes", np.int64, 0),
        weights=every("weights", np.float32, 1),
    )


def _grouped(owners: Ints, count: int) -> tuple[Ints, Ints]:
    """Where each owner's items start once sorted by owner, and the order that sorts them."""
    starts = np.r_[0, np.cumsum(np.bincount(owners, minlength=count))].astype(np.uint32)
    return starts, np.argsort(owners, kind="stable")
