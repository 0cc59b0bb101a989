"""Boxes and rows, laid out in latent scores for the kernels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tdl.arrays import Bools, Floats, Ints
from tdl.events.boxes import Boxes, grouped
from tdl.model.clauses import Ranges
from tdl.model.numeric import cell_scores, score_intervals
from tdl.model.warp import unfold
from tdl.tailoring.kernels import Layout
from tdl.tailoring.state import FARTHEST, WIDEST, Frame

# A row's cell that spans less than this in scores is taken as a point.
_POINT = 0.01


class _Run(NamedTuple):
    """One column's clauses. `edge_of` and `state_of` count from the first of them."""

    box: Ints
    centre: int
    gate: int
    constant: Floats
    edge_of: Ints
    edges: Floats
    signs: Floats
    state_of: Ints
    states: Ints


def box_layout(frame: Frame, boxes: Boxes) -> Layout:
    runs = []
    for position, clauses in boxes.clauses.items():
        if isinstance(clauses, Ranges):
            ends = score_intervals(
                frame.columns[position], frame.warps[position], clauses.low, clauses.high
            )
            no_points = np.zeros(len(clauses.box), bool)
            runs.append(_numeric(frame, position, clauses.box, *ends, no_points, clauses.missing))
        else:
            size = len(range(frame.states[position].start, frame.states[position].stop))
            runs.append(
                _categorical(frame, position, clauses.box, *np.nonzero(clauses.states[:, :size]))
            )
    return _layout(frame, runs, boxes.count, boxes.starts)


def row_layout(frame: Frame, values: Floats) -> Layout:
    """Each row as a box, whose mass is its likelihood up to a constant."""
    runs, rows = [], np.arange(len(values))
    for position, (column, cells) in enumerate(zip(frame.columns, values.T, strict=True)):
        gaps = np.isnan(cells)
        if column.numeric:
            start, end, _ = cell_scores(column, frame.warps[position], np.where(gaps, 0, cells))
            # A row beyond every centre's reach pulls as one at the edge of that reach does.
            excess = np.maximum(start - FARTHEST, 0) + np.minimum(end + FARTHEST, 0)
            start, end = start - excess, end - excess
            points = ~gaps & (end - start < _POINT)
            start, end = np.where(gaps, 0, start), np.where(gaps, 0, end)
            runs.append(_numeric(frame, position, rows, start, end, points, gaps))
        else:
            codes = np.where(gaps, len(column.levels), cells).astype(int)
            runs.append(_categorical(frame, position, rows, rows, codes))
    return _layout(frame, runs, len(values), None)


def _categorical(frame: Frame, position: int, box: Ints, clause: Ints, state: Ints) -> _Run:
    first, none = frame.masses.start + frame.states[position].start, np.empty(0)
    return _Run(box, 0, 0, np.zeros(len(box)), none.astype(int), none, none, clause, first + state)


def _numeric(
    frame: Frame,
    position: int,
    box: Ints,
    start: Floats,
    end: Floats,
    points: Bools,
    missing: Bools,
) -> _Run:
    warp, ranged = frame.warps[position], (start < end) & ~points
    low, high = warp.limits
    constant, pieces = np.zeros(len(box)), []
    for sign, shift in warp.images(low - 3.4 * WIDEST, high + 3.4 * WIDEST):
        first, last = unfold(start, end, sign, shift)
        constant += ranged & np.isinf(last)
        for used, edges, edge_sign in (
            (ranged & np.isfinite(last), last, 1.0),
            (ranged & np.isfinite(first), first, -1.0),
            (points, np.where(points, first, 0) / 2 + np.where(points, last, 0) / 2, 0.0),
        ):
            clause = np.flatnonzero(used)
            pieces.append(
                (clause, np.clip(edges[clause], -1e4, 1e4), np.full(len(clause), edge_sign))
            )
    gate = frame.masses.start + frame.states[position].start if position in frame.states else 0
    gaps = np.flatnonzero(missing & bool(gate))
    edge_of, edges, signs = map(np.concatenate, zip(*pieces, strict=True))
    centre = frame.centres.start + frame.slot[position]
    return _Run(
        box, centre, gate, constant, edge_of, edges, signs, gaps, np.full(len(gaps), gate + 1)
    )


def _layout(frame: Frame, runs: Sequence[_Run], count: int, starts: Ints | None) -> Layout:
    def joined(parts: Sequence[np.ndarray], kind: type = np.int64) -> np.ndarray:
        return np.concatenate([np.empty(0, kind), *parts]).astype(kind)

    sizes = [len(run.box) for run in runs]
    offsets = np.cumsum([0, *sizes])
    clause_starts, order = grouped(joined([run.box for run in runs]), count)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    edge_starts, by_edge = grouped(
        rank[joined([r.edge_of + o for r, o in zip(runs, offsets, strict=False)])], len(order)
    )
    state_starts, by_state = grouped(
        rank[joined([r.state_of + o for r, o in zip(runs, offsets, strict=False)])], len(order)
    )
    return Layout(
        box_starts=(np.arange(count + 1) if starts is None else starts).astype(np.int64),
        clause_starts=clause_starts.astype(np.int64),
        centre=np.repeat([run.centre for run in runs], sizes).astype(np.int64)[order],
        gate=np.repeat([run.gate for run in runs], sizes).astype(np.int64)[order],
        constant=joined([run.constant for run in runs], np.float32)[order],
        edge_starts=edge_starts.astype(np.int64),
        edges=joined([run.edges for run in runs], np.float32)[by_edge],
        signs=joined([run.signs for run in runs], np.float32)[by_edge],
        state_starts=state_starts.astype(np.int64),
        states=joined([run.states for run in runs])[by_state],
        numeric=len(frame.warps),
        widest=int(np.diff(clause_starts).max(initial=1)),
    )
