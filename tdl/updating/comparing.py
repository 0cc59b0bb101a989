"""Whether new rows, or another model, differ from a model by more than chance and its error."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from tdl.accuracy.cases import Cases, angle
from tdl.arrays import Floats, Ints
from tdl.errors import InputError
from tdl.events.boxes import Boxes
from tdl.events.cross_tabs import cell_numbers, column_cells
from tdl.language.quoting import quote_name
from tdl.model.clauses import Ranges
from tdl.printing import aligned
from tdl.schema.columns import Column
from tdl.schema.names import find_name
from tdl.updating import parts
from tdl.updating.parts import Model, Part
from tdl.updating.uniting import united

# The chance of a false alarm from single columns, and again from pairs, were the model exact.
_RISK = 0.015
# The model is allowed this many half-widths of its interval, as its worst of many errors counts.
_WIDTHS = 2.0
# Intervals miss a model's rare, large errors: a label that it has lost, or a dependence between
# two columns that it lacks. It is allowed these shares of the rows for them.
_LOST_LABEL, _MISSED_PAIR = 0.001, 0.015
# A model that does not know its errors is allowed this, as an `angle`.
_UNMEASURED = 0.05
# The cells of a column by itself and in a pair, and the pairs.
_FINE, _COARSE, _PAIRS = 300, 6, 400
# The rows that cut a number into cells, and that choose the pairs.
_CUTTING, _CHOOSING = 32_000, 8000
_FEWEST_SHOWN, _MOST_SHOWN = 3, 10


@dataclass(frozen=True)
class Shift:
    """An event's share of the model's rows, and of the other rows.

    `score` is in standard errors, beyond what the models' own errors allow. An event has `changed`
    if that passes a limit that allows for the number of events that were tried.
    """

    event: str
    expected: float
    observed: float
    score: float
    changed: bool


@dataclass(frozen=True)
class Drift:
    """Whether anything `changed`, and the `events` that moved most. `print` gives a table.

    Example:
        >>> print(Drift(True, 3000, (Shift("x is missing", 0.0, 0.1, 31.0, True),), ()))
        changed
        event         model  other  score
        x is missing     0%    10%   31.0  changed
    """

    changed: bool
    rows: int
    events: tuple[Shift, ...]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        rows = [
            [
                own.event,
                *(f"{100 * x:.3g}%" for x in (own.expected, own.observed)),
                f"{own.score:.1f}",
                "changed" * own.changed,
            ]
            for own in self.events
        ]
        table = aligned([["event", "model", "other", "score", ""], *rows], numbers=True, width=70)
        verdict = "changed" if self.changed else "not changed"
        return "\n".join([verdict, *table, *(f"note: {note}" for note in self.notes)])


def compared(model: Model, other: Any, ignored: Sequence[str], weights: Any = None) -> Drift:
    """`other` is a `Model`, or else rows."""
    columns = model.view.columns
    names = [column.name for column in columns]
    left_out = {find_name(name, names, "the model") for name in ignored}
    if not (
        kept := [column for position, column in enumerate(columns) if position not in left_out]
    ):
        raise InputError("every column is ignored, so there is nothing to compare")
    count = parts.most_rows(len(columns))
    first = parts.drawn(model.whole(), count).only(kept, model.name)
    if isinstance(other, Model):
        second, name = parts.drawn(other.whole(), count, seed=1).only(kept, other.name), other.name
    else:
        second, name = parts.read(other, kept, weights), "the new rows"
    return _drift(*united([first, second], [model.name, name], naming=False))


def _drift(model: Part, other: Part) -> Drift:
    """Tests each cell of each column, and of the pairs that depend most. The parts are united."""
    later = [p for p in range(len(model.columns)) if _is_later(model, other, p)]
    notes = [
        f"{model.columns[p].name!r} has later dates, so only its gaps are compared" for p in later
    ]
    kept = range(len(model.columns))
    fine = {p: _Cells.of(model, other, p, 0 if p in later else _FINE) for p in kept}
    coarse = {p: _Cells.of(model, other, p, _COARSE) for p in kept if p not in later}
    singles = list(_shifts(model, other, [[own] for own in fine.values()]))
    moved = {cells[0].position for cells, shift in singles if shift.changed}
    # A column that has moved by itself would fill the list with its pairs.
    pairs = _pairs([own for position, own in coarse.items() if position not in moved])
    found = [shift for _, shift in (*singles, *_shifts(model, other, pairs))]
    found.sort(key=lambda own: (-own.changed, -own.score, -abs(own.observed - own.expected)))
    changed = sum(own.changed for own in found)
    shown = found[: min(max(changed, _FEWEST_SHOWN), _MOST_SHOWN)]
    return Drift(bool(changed), other.rows, tuple(shown), (*notes, *other.notes))


@dataclass(frozen=True, eq=False)
class _Cells:
    """A column's cells, and each part's rows' `numbers`. One more number is for all other rows."""

    position: int
    boxes: Boxes
    numbers: tuple[Ints, Ints]

    @staticmethod
    def of(model: Part, other: Part, position: int, most: int) -> "_Cells":
        """Cut by all the rows together, which favours neither part. 0 leaves just the gap."""
        column, some, weights = model.columns[position], [], []
        cells = [part.values[:, position] * min(most, 1) for part in (model, other)]
        for part, own in zip((model, other), cells, strict=True):
            step = 1 + len(own) // _CUTTING if column.numeric else 1
            some.append(own[::step])
            weights.append(part.shares[::step] * step * min(part.observations, len(own)))
        most = max(most, 2) + 2 * column.numeric
        clauses = column_cells(column, np.concatenate(some), np.concatenate(weights), most)
        first, second = (cell_numbers(clauses, own) % (len(clauses.box) + 1) for own in cells)
        return _Cells(position, Boxes(len(clauses.box), {position: clauses}), (first, second))

    @property
    def size(self) -> int:
        return self.boxes.count + 1


def _is_later(model: Part, other: Part, position: int) -> bool:
    """Whether most of the other rows are dated at the model's end or after, as new rows are."""
    old, new = (x[~np.isnan(x)] for x in (model.values[:, position], other.values[:, position]))
    if not (model.columns[position].dated and len(old) and len(new)):
        return False
    return bool(np.median(new) > np.quantile(old, 0.99))


def _pairs(columns: Sequence[_Cells]) -> list[list[_Cells]]:
    """Each column with its closest partner in the model, and then the closest other pairs."""
    if len(columns) < 2:
        return []
    step = 1 + len(columns[0].numbers[0]) // _CHOOSING
    marks = np.hstack(
        [np.eye(own.size, dtype=np.float32)[own.numbers[0][::step]] for own in columns]
    )
    marks /= np.sqrt(np.maximum(marks.sum(axis=0), 1))
    starts = np.cumsum([0, *(own.size for own in columns[:-1])])
    # Pearson's chi-squared of each pair's table, over the rows, plus 1.
    strengths = np.triu(
        np.add.reduceat(np.add.reduceat((marks.T @ marks) ** 2, starts), starts, 1), 1
    )
    best = enumerate((strengths + strengths.T).argmax(axis=1).tolist())
    first, second = np.unravel_index(np.argsort(-strengths, axis=None)[:_PAIRS], strengths.shape)
    chosen = {(min(pair), max(pair)) for pair in best} | set(
        zip(first.tolist(), second.tolist(), strict=True)
    )
    return [[columns[a], columns[b]] for a, b in sorted(chosen) if a < b]


def _shifts(
    model: Part, other: Part, tables: Sequence[Sequence[_Cells]]
) -> Iterator[tuple[Sequence[_Cells], Shift]]:
    """Each table's event that moved most, and a second if it changed. The limit is Bonferroni's."""
    scored = [_scores(model, other, cells) for cells in tables]
    tests = sum(len(scores) for _, scores in scored)
    limit = -NormalDist().inv_cdf(_RISK / 2 / max(float(tests), 1))
    for cells, (shares, scores) in zip(tables, scored, strict=True):
        # Of events with one score, which is often 0, the one whose share moved most.
        order = np.lexsort([np.abs(np.diff(angle(shares), axis=0))[0], scores])[::-1]
        gap = cells[0].boxes.count - 1
        if not cells[1:] and model.columns[cells[0].position].gaps and scores[gap] > limit:
            # New gaps move every other cell of their column too.
            order = np.array([gap])
        for place in order[: 1 + int(scores[order[1:2]].sum() > limit)].tolist():
            (expected, observed), score = shares[:, place].tolist(), float(scores[place])
            text = _worded(cells, place, model.columns)
            yield cells, Shift(text, expected, observed, score, score > limit)


def _worded(cells: Sequence[_Cells], place: int, columns: Sequence[Column]) -> str:
    shape, first = [own.boxes.count for own in cells], cells[0]
    if not cells[1:] and place >= shape[0]:
        cell = first.boxes.take(np.array([place - shape[0] + 1])).clauses[first.position]
        assert isinstance(cell, Ranges)
        return Boxes(1, {first.position: replace(cell, high=np.full(1, np.inf))}).describe(
            0, columns
        )
    if place == np.prod(shape):
        names = " and ".join(quote_name(columns[own.position].name) for own in cells)
        return f"{names} go together as in the model"
    numbers = zip(cells, np.unravel_index(place, shape), strict=True)
    return " and ".join(own.boxes.describe(int(number), columns) for own, number in numbers)


def _scores(model: Part, other: Part, cells: Sequence[_Cells]) -> tuple[Floats, Floats]:
    """Shape (2, events): each part's shares. Then the root of the likelihood ratio statistic.

    The shares are first moved towards each other by what the models' errors allow. A number's
    cells are followed by its ranges from each one upwards, which a thin tail needs. A pair's last
    event is the union of the cells that dependence favours in the model. It may only fall, since
    a model that errs mostly has too little dependence.
    """
    shape, inner = [own.size for own in cells], (slice(-1),) * len(cells)
    tables, bands, sizes = [], [], []
    for side, part in enumerate((model, other)):
        numbers = np.ravel_multi_index([own.numbers[side] for own in cells], shape)
        tables.append(np.bincount(numbers, part.shares, np.prod(shape)).reshape(shape) * 1.0)
        margins = np.array(np.broadcast_arrays(*_margins(tables[-1])))
        reach = np.ones((tables[-1][inner].size, len(part.columns)))
        reach[:, [own.position for own in cells]] = margins[:, *inner].reshape(len(cells), -1).T
        bands.append(_band(part, tables[-1][inner].ravel(), reach, cells))
        if not cells[1:] and (column := part.columns[cells[0].position]).numeric:
            tails = np.cumsum(tables[-1][1 : -1 - column.gaps][::-1])[::-1]
            reach = reach[: len(tails)].copy()
            reach[:, cells[0].position] = tails
            bands[-1] = np.hstack([bands[-1], _band(part, tails, reach, ())])
        sizes.append(1 / (1 / part.observations + part.sampled / len(part.values)))
    if cells[1:]:
        favoured = tables[0] > np.multiply(*_margins(tables[0]))
        for side, (table, band) in enumerate(zip(tables, bands, strict=True)):
            share, room = table[favoured].sum(), (band[2] - band[0]).max()
            bands[side] = np.column_stack(
                [band, [share, share - room, share + room if side else 1]]
            )
    first, second = np.clip(bands, 0, 1)
    closer = np.clip(second[0], *first[1:])
    scores = _likelihood_ratio(np.array([closer, np.clip(closer, *second[1:])]), np.array(sizes))
    return np.array([first[0], second[0]]), scores


def _margins(table: Floats) -> list[Floats]:
    return [table] if table.ndim == 1 else [table.sum(axis=n, keepdims=True) for n in (1, 0)]


def _band(part: Part, shares: Floats, reach: Floats, cells: Sequence[_Cells]) -> Floats:
    """Shape (3, cells): a part's shares, and the least and the most that its table's may be.

    Without `cells`, they are upper ranges, from which few misplaced rows stray.
    """
    if not part.modelled:
        return np.array([shares] * 3)
    widths = np.full(len(shares), _UNMEASURED)
    if part.accuracy:
        cases = Cases(np.minimum(shares, 1), np.ones(len(shares)), np.minimum(reach, 1))
        widths = _WIDTHS * part.accuracy.angles(cases)
    low, high = np.sin(np.clip(angle(shares) + np.array([-widths, widths]), 0, np.pi) / 2) ** 2
    spill = _LOST_LABEL
    if cells[1:] or any(part.columns[own.position].numeric for own in cells):
        # The rows that a model misplaces may land in any cell, however small.
        spill = (high - low).max(initial=0) / 2 + _MISSED_PAIR * len(cells[1:])
    return np.array([shares, np.minimum(low, shares - spill), np.maximum(high, shares + spill)])


def _likelihood_ratio(shares: Floats, sizes: Floats) -> Floats:
    """The root of G, for two samples of these sizes with these (2, cells) shares."""
    common, total = sizes @ shares / sizes.sum(), np.zeros(shares.shape[1])
    for own, joint in ((shares, common), (1 - shares, 1 - common)):
        total += 2 * sizes @ (own * np.log(np.maximum(own, 1e-300) / np.maximum(joint, 1e-300)))
    return np.asarray(np.sqrt(np.maximum(total, 0)).round(3))
