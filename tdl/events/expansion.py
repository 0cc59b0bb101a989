"""Any formula of one-column tests as a union of disjoint boxes."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdl.events import formulas
from tdl.events.boxes import Boxes
from tdl.events.formulas import Below, Complement, Every, Formula, InRange, InRanges, InSet, Some
from tdl.model.clauses import Choices, Clauses, Ranges
from tdl.model.level_sets import LevelSets
from tdl.schema.columns import Column

MOST_BOXES = 20_000
# Tests that an expansion may visit before it gives up.
_MOST_WORK = 300_000


class Cell(NamedTuple):
    """Part of one column: a range of numbers or some levels, and perhaps the missing cell.

    If `negated`, the levels are all but `codes`. `share` is its part of a pooled last level, if
    that is divided.
    """

    low: float = math.inf
    high: float = -math.inf
    codes: tuple[int, ...] = ()
    missing: bool = False
    negated: bool = False
    share: float | None = None


Box = dict[int, Cell]


def expand(formula: Formula, columns: Sequence[Column], most: int = MOST_BOXES) -> list[Box] | None:
    """None if the formula is no union of boxes, or only of more than `most`."""
    if not formulas.is_boxed(formula):
        return None
    boxes: list[Box] = []
    pending: list[tuple[Box, Formula]] = [({}, formula)]
    # Many branches leave the same question, which is then split only once.
    known: dict[int, tuple[Formula, int, list[tuple[Cell, Formula]]]] = {}
    work = _MOST_WORK
    while pending:
        box, rest = pending.pop()
        if rest == formulas.ALWAYS:
            boxes.append(box)
        elif rest != formulas.NEVER:
            if id(rest) not in known:
                position = formulas.positions(rest)[0]
                found, cost = _branches(rest, position, columns[position], work)
                known[id(rest)], work = (rest, position, found), work - cost
            _, position, branches = known[id(rest)]
            pending += [({**box, position: cell}, left) for cell, left in reversed(branches)]
            work -= len(branches)
        if work < 0 or len(boxes) + len(pending) > most:
            return None
    return boxes


def boxed_part(
    formula: Formula, columns: Sequence[Column], most: int = MOST_BOXES
) -> tuple[Boxes, Formula]:
    """One union of boxes, and the rest of what the formula asks of a row in it."""
    terms = formulas.terms(formula)
    rest = formulas.every(*(term for term in terms if not formulas.is_boxed(term)))
    if (union := expand(formulas.every(*filter(formulas.is_boxed, terms)), columns, most)) is None:
        rest, union = formula, [{}]
    return as_boxes([union], columns), rest


def as_boxes(unions: Sequence[list[Box]], columns: Sequence[Column]) -> Boxes:
    """One function for each union."""
    found: defaultdict[int, list[tuple[int, Cell]]] = defaultdict(list)
    for number, box in enumerate(itertools.chain.from_iterable(unions)):
        for position, cell in box.items():
            found[position].append((number, cell))
    clauses: dict[int, Clauses] = {}
    for position, pairs in found.items():
        numbers, cells = zip(*pairs, strict=True)
        if columns[position].numeric:
            low, high, _, missing, *_ = zip(*cells, strict=True)
            clauses[position] = Ranges(*map(np.array, (numbers, low, high, missing)))
        else:
            clauses[position] = _choices(np.array(numbers), cells, len(columns[position].levels))
    starts = np.cumsum([0, *map(len, unions)])
    single = all(len(union) == 1 for union in unions)
    return Boxes(int(starts[-1]), clauses, None if single else starts)


def _choices(box: np.ndarray, cells: Sequence[Cell], levels: int) -> Choices:
    _, _, codes, missing, negated, shares = zip(*cells, strict=True)
    owner = np.repeat(np.arange(len(cells)), list(map(len, codes)))
    listed = LevelSets.of(len(cells), levels, owner, np.fromiter(itertools.chain(*codes), int))
    choices = Choices(box, listed.flipped(np.array(negated)), np.array(missing))
    if all(share is None for share in shares):
        return choices
    given = np.array(shares, float)
    share = np.where(np.isnan(given), choices.last_share(), given)
    return Choices(box, choices.sets, choices.missing, share)


def _branches(
    formula: Formula, position: int, column: Column, allowed: int
) -> tuple[list[tuple[Cell, Formula]], int]:
    """Disjoint parts of a column, each with what the formula still asks of the other columns.

    Also gives the work that this takes. If that is more than is `allowed`, it is not done.
    """
    tests = list(formulas.tests(formula))
    own = [test for test in tests if not isinstance(test, Below) and test.position == position]
    starts = _starts(own) if column.numeric else _distinguished(own, column)
    if (cost := len(own) * len(starts) // 100) > allowed:
        return [], cost
    cells = np.array(starts + [math.nan] * column.gaps)
    whole = [_with_pooled(t, column, starts) if isinstance(t, InSet) else t for t in own]
    outcomes = np.array([formulas.passes(test, cells) for test in whole]).T.copy()
    keys: list[bytes] = outcomes.view(f"V{len(own)}").ravel().tolist()
    if (cost := cost + len(set(keys)) * len(tests)) > allowed:
        return [], cost
    rests = {
        key: _given(formula, dict(zip(map(id, own), key, strict=True)))
        for key in dict.fromkeys(keys)
    }
    branches: list[tuple[Cell, Formula]] = []
    if column.numeric:
        highs = [*(math.nextafter(start, -math.inf) for start in starts[1:]), math.inf]
        for rest, run in itertools.groupby(range(len(starts)), key=lambda i: rests[keys[i]]):
            places = list(run)
            branches.append((Cell(starts[places[0]], highs[places[-1]]), rest))
    else:
        codes = list(map(int, starts))
        alike: defaultdict[bytes, set[int]] = defaultdict(set)
        for code, key in zip(codes, keys, strict=False):
            alike[key].add(code)
        branches = [(_levels(some, codes, column), rests[key]) for key, some in alike.items()]
    if column.gaps:
        rest = rests[keys[-1]]
        same = next((i for i, (_, other) in enumerate(branches) if other == rest), None)
        cell = Cell() if same is None else branches.pop(same)[0]
        branches.append((cell._replace(missing=True), rest))
    return [(cell, rest) for cell, rest in branches if rest != formulas.NEVER], cost


def _distinguished(tests: Sequence[formulas.Test], column: Column) -> list[float]:
    """The codes that a category's tests tell apart: those that they name, and any pooled level.

    Before those comes one level that stands for all the others, if there are any.
    """
    named = {code for test in tests if isinstance(test, InSet) for code in test.codes}
    if column.pooled:
        named.add(len(column.levels) - 1)
    other = next(code for code in itertools.count() if code not in named)
    return [*([other] if other < len(column.levels) else []), *sorted(named)]


def _with_pooled(test: InSet, column: Column, codes: Sequence[float]) -> InSet:
    """A test of the pooled level is one of each label in it, too."""
    if not column.pooled or len(column.levels) - 1 not in test.codes:
        return test
    return replace(test, codes=test.codes | {int(c) for c in codes if c >= len(column.levels)})


def _levels(own: set[int], codes: Sequence[int], column: Column) -> Cell:
    """The cell of these of the `codes`, of which the first stands for every level not listed."""
    last, share = len(column.levels) - 1, None
    if labels := [code for code in codes if code > last]:
        pooled = max(column.pooled, len(labels))
        others = pooled - len(labels) if last in own else 0
        share = (len(own.intersection(labels)) + others) / pooled
    if codes[0] in own:
        outside = (code for code in codes if code <= last and code not in own)
        return Cell(codes=tuple(outside), negated=True, share=share)
    return Cell(codes=tuple(sorted(code for code in own if code <= last)), share=share)


def _starts(tests: Sequence[formulas.Test]) -> list[float]:
    """Where the line must be cut, so that no test changes its answer within a part."""
    starts = {-math.inf}
    for test in tests:
        if isinstance(test, InRange | InRanges):
            for low, high in formulas.ends(test):
                starts |= {low, math.nextafter(high, math.inf)}
    return sorted(starts - {math.inf})


def _given(formula: Formula, outcomes: Mapping[int, int]) -> Formula:
    """The formula once the outcomes of some tests, keyed by their identities, are known."""
    if isinstance(formula, Complement):
        return formulas.complement(_given(formula.formula, outcomes))
    if isinstance(formula, Every | Some):
        join = formulas.every if isinstance(formula, Every) else formulas.some
        return join(*(_given(part, outcomes) for part in formula.formulas))
    if (met := outcomes.get(id(formula))) is None:
        return formula
    return formulas.ALWAYS if met else formulas.NEVER
