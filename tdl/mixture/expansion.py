"""Any formula of one-column tests as a union of disjoint boxes."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tdl.data.columns import Column
from tdl.mixture import formulas
from tdl.mixture.boxes import Boxes
from tdl.mixture.clauses import Choices, Clauses, Ranges
from tdl.mixture.formulas import Complement, Every, Formula, Gap, InRange, InSet, Some

MOST_BOXES = 4096


class Cell(NamedTuple):
    """Part of one column: a range of numbers or some levels, and perhaps the missing cell."""

    low: float = math.inf
    high: float = -math.inf
    codes: tuple[int, ...] = ()
    missing: bool = False


Box = dict[int, Cell]


def expand(formula: Formula, columns: Sequence[Column]) -> list[Box] | None:
    """None if the formula is no union of boxes, or of more than `MOST_BOXES`."""
    if not formulas.is_boxed(formula):
        return None
    boxes: list[Box] = []
    pending: list[tuple[Box, Formula]] = [({}, formula)]
    for _ in range(8 * MOST_BOXES):
        if not pending or len(boxes) > MOST_BOXES:
            break
        box, rest = pending.pop()
        if rest == formulas.ALWAYS:
            boxes.append(box)
        elif rest != formulas.NEVER:
            position = formulas.positions(rest)[0]
            branches = _branches(rest, position, columns[position])
            pending += [({**box, position: cell}, left) for cell, left in reversed(branches)]
    return None if pending else boxes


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


def _branches(formula: Formula, position: int, column: Column) -> list[tuple[Cell, Formula]]:
    """Disjoint parts of a column, each with what the formula still asks of the other columns."""
    branches: list[tuple[Cell, Formula]] = []
    if column.numeric:
        ranges = (
            (cell, _given(formula, position, cell.low)) for cell in _ranges(formula, position)
        )
        for rest, run in itertools.groupby(ranges, key=lambda pair: pair[1]):
            cells = [cell for cell, _ in run]
            branches.append((Cell(cells[0].low, cells[-1].high), rest))
    else:
        sets = (test for test in formulas.tests(formula) if isinstance(test, InSet))
        named = {code for test in sets if test.position == position for code in test.codes}
        alike: defaultdict[Formula, list[int]] = defaultdict(list)
        for code in sorted(named):
            alike[_given(formula, position, code)].append(code)
        if others := [code for code in range(len(column.levels)) if code not in named]:
            alike[_given(formula, position, others[0])] += others
        branches = [(Cell(codes=tuple(codes)), rest) for rest, codes in alike.items()]
    if column.gaps:
        rest = _given(formula, position, math.nan)
        twin = next((i for i, (_, other) in enumerate(branches) if other == rest), None)
        cell = Cell() if twin is None else branches.pop(twin)[0]
        branches.append((cell._replace(missing=True), rest))
    return [(cell, rest) for cell, rest in branches if rest != formulas.NEVER]


def _ranges(formula: Formula, position: int) -> Iterator[Cell]:
    """The line, cut wherever a test on this column changes its answer."""
    starts = {-math.inf}
    for test in formulas.tests(formula):
        if isinstance(test, InRange) and test.position == position:
            starts |= {test.low, math.nextafter(test.high, math.inf)}
    for start, end in itertools.pairwise(sorted(starts | {math.inf})):
        yield Cell(start, end if end == math.inf else math.nextafter(end, -math.inf))


def _given(formula: Formula, position: int, cell: float) -> Formula:
    """The formula once one column's cell is known."""
    match formula:
        case Complement(inner):
            return formulas.complement(_given(inner, position, cell))
        case Every(parts) | Some(parts):
            join = formulas.every if isinstance(formula, Every) else formulas.some
            return join(*(_given(part, position, cell) for part in parts))
        case InRange(own, low, high) if own == position:
            met = low <= cell <= high
        case InSet(own, codes) if own == position:
            met = cell in codes
        case Gap(own) if own == position:
            met = math.isnan(cell)
        case _:
            return formula
    return formulas.ALWAYS if met else formulas.NEVER
