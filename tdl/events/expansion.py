"""Any formula of one-column tests as a union of disjoint boxes."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tdl.events import formulas
from tdl.events.boxes import Boxes
from tdl.events.formulas import Below, Complement, Every, Formula, InRange, InRanges, Some
from tdl.model.clauses import Choices, Clauses, Ranges
from tdl.schema.columns import Column

MOST_BOXES = 20_000
# Tests that an expansion may visit before it gives up.
_MOST_WORK = 300_000


class Cell(NamedTuple):
    """Part of one column: a range of numbers or some levels, and perhaps the missing cell."""

    low: float = math.inf
    high: float = -math.inf
    codes: tuple[int, ...] = ()
    missing: bool = False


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


def as_boxes(unions: Sequence[list[Box]], columns: Sequence[Column]) -> Boxes:
    """One function for each union."""
    found: defaultdict[int, list[tuple[int, Cell]]] = defaultdict(list)
    for number, box in enumerate(itertools.chain.from_iterable(unions)):
        for position, cell in box.items():
            found[position].append((number, cell))
    clauses: dict[int, Clauses] = {}
    for position, pairs in found.items():
        numbers, cells = zip(*pairs, strict=True)
        low, high, codes, missing = zip(*cells, strict=True)
        if columns[position].numeric:
            clauses[position] = Ranges(*map(np.array, (numbers, low, high, missing)))
        else:
            chosen = np.zeros((len(cells), len(columns[position].levels)), bool)
            for row, some_codes in zip(chosen, codes, strict=True):
                row[list(some_codes)] = True
            clauses[position] = Choices(np.array(numbers), chosen, np.array(missing))
    starts = np.cumsum([0, *map(len, unions)])
    single = all(len(union) == 1 for union in unions)
    return Boxes(int(starts[-1]), clauses, None if single else starts)


def _branches(
    formula: Formula, position: int, column: Column, allowed: int
) -> tuple[list[tuple[Cell, Formula]], int]:
    """Disjoint parts of a column, each with what the formula still asks of the other columns.

    Also gives the work that this takes. If that is more than is `allowed`, it is not done.
    """
    tests = list(formulas.tests(formula))
    own = [test for test in tests if not isinstance(test, Below) and test.position == position]
    starts = _starts(own) if column.numeric else list(map(float, range(len(column.levels))))
    if (cost := len(own) * len(starts) // 100) > allowed:
        return [], cost
    cells = np.array(starts + [math.nan] * column.gaps)
    outcomes = np.array([formulas.passes(test, cells) for test in own]).T.copy()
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
        alike: defaultdict[bytes, list[int]] = defaultdict(list)
        for code, key in enumerate(keys[: len(starts)]):
            alike[key].append(code)
        branches = [(Cell(codes=tuple(codes)), rests[key]) for key, codes in alike.items()]
    if column.gaps:
        rest = rests[keys[-1]]
        twin = next((i for i, (_, other) in enumerate(branches) if other == rest), None)
        cell = Cell() if twin is None else branches.pop(twin)[0]
        branches.append((cell._replace(missing=True), rest))
    return [(cell, rest) for cell, rest in branches if rest != formulas.NEVER], cost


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
