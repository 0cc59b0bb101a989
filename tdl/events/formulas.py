"""Events on known columns, as formulas over a few kinds of test."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tdl.arrays import Bools, Floats


@dataclass(frozen=True)
class InRange:
    """low <= x <= high; on a stepped column the ends lie halfway between grid points."""

    position: int
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Near(InRange):
    """A narrow range that stands for one `value` of a real column, as a condition."""

    value: float = 0.0


@dataclass(frozen=True)
class InRanges:
    """x is in one of many ranges, which are disjoint and in order."""

    position: int
    lows: tuple[float, ...]
    highs: tuple[float, ...]


@dataclass(frozen=True)
class InSet:
    """The cell is one of these levels or, if `negated`, is present and is none of them.

    A code beyond a column's levels stands for one of the labels that its last level pools.
    """

    position: int
    codes: frozenset[int]
    negated: bool = False


@dataclass(frozen=True)
class Gap:
    """The cell is missing."""

    position: int


@dataclass(frozen=True)
class Below:
    """coefficients . x <= threshold, over two or more columns."""

    positions: tuple[int, ...]
    coefficients: tuple[float, ...]
    threshold: float


@dataclass(frozen=True)
class Complement:
    """The formula does not hold."""

    formula: "Formula"


@dataclass(frozen=True)
class Every:
    """All of the formulas hold."""

    formulas: tuple["Formula", ...]


@dataclass(frozen=True)
class Some:
    """At least one of the formulas holds."""

    formulas: tuple["Formula", ...]


Test: TypeAlias = InRange | InRanges | InSet | Gap | Below
Formula: TypeAlias = Test | Complement | Every | Some

ALWAYS = Every(())
NEVER = Some(())


def terms(formula: Formula) -> tuple[Formula, ...]:
    """The parts that must all hold."""
    return formula.formulas if isinstance(formula, Every) else (formula,)


def every(*formulas: Formula) -> Formula:
    """Their conjunction, flattened."""
    parts = tuple(term for formula in formulas for term in terms(formula))
    return NEVER if NEVER in parts else parts[0] if len(parts) == 1 else Every(parts)


def some(*formulas: Formula) -> Formula:
    """Their disjunction, less any that never holds."""
    parts = tuple(formula for formula in formulas if formula != NEVER)
    return ALWAYS if ALWAYS in parts else parts[0] if len(parts) == 1 else Some(parts)


def merged(*formulas: Formula) -> Formula:
    """`some` of the formulas, with each column's ranges, or sets, made into one test."""
    ranges: defaultdict[int, list[tuple[float, float]]] = defaultdict(list)
    sets: defaultdict[int, set[int]] = defaultdict(set)
    parts: list[Formula] = []
    for formula in formulas:
        if isinstance(formula, InRange | InRanges):
            ranges[formula.position] += ends(formula)
        elif isinstance(formula, InSet) and not formula.negated:
            sets[formula.position] |= formula.codes
        else:
            parts.append(formula)
    for position, pairs in ranges.items():
        lows: list[float] = []
        highs: list[float] = []
        for low, high in sorted(pairs):
            if highs and low <= highs[-1]:
                highs[-1] = max(highs[-1], high)
            else:
                lows.append(low)
                highs.append(high)
        many = InRanges(position, tuple(lows), tuple(highs))
        parts.append(many if len(lows) > 1 else InRange(position, lows[0], highs[0]))
    return some(*parts, *(InSet(position, frozenset(codes)) for position, codes in sets.items()))


def ends(test: InRange | InRanges) -> list[tuple[float, float]]:
    """The low and high end of each of the test's ranges."""
    if isinstance(test, InRange):
        return [(test.low, test.high)]
    return list(zip(test.lows, test.highs, strict=True))


def complement(formula: Formula) -> Formula:
    """Its negation, never doubled."""
    if isinstance(formula, Complement):
        return formula.formula
    return NEVER if formula == ALWAYS else ALWAYS if formula == NEVER else Complement(formula)


def tests(formula: Formula) -> Iterator[Test]:
    """Every test in the formula, in order."""
    match formula:
        case Complement(inner):
            yield from tests(inner)
        case Every(parts) | Some(parts):
            for part in parts:
                yield from tests(part)
        case _:
            yield formula


def positions(formula: Formula) -> list[int]:
    """The columns that the formula reads."""
    read = (
        test.positions if isinstance(test, Below) else [test.position] for test in tests(formula)
    )
    return sorted({position for some_positions in read for position in some_positions})


def is_boxed(formula: Formula) -> bool:
    """Whether every test reads one column, so that the event is a union of boxes."""
    return not any(isinstance(test, Below) for test in tests(formula))


def passes(test: InRange | InRanges | InSet | Gap, cells: Floats) -> Bools:
    """Whether each cell of its column passes a test."""
    match test:
        case InRange(_, low, high):
            result = (low <= cells) & (cells <= high)
        case InRanges(_, lows, highs):
            result = cells <= np.array([np.nan, *highs])[np.searchsorted(lows, cells, "right")]
        case InSet(_, codes, negated):
            result = np.isin(cells, list(codes), invert=negated) & (cells >= 0)
        case Gap():
            result = np.isnan(cells)
    return np.asarray(result)


def holds(formula: Formula, values: Floats) -> Bools:
    """Whether each encoded row is in the event."""
    match formula:
        case InRange(position) | InRanges(position) | InSet(position) | Gap(position):
            result = passes(formula, values[:, position])
        case Below(columns, coefficients, threshold):
            total = sum(c * values[:, p] for c, p in zip(coefficients, columns, strict=True))
            result = np.less_equal(total, threshold)
        case Complement(inner):
            result = ~holds(inner, values)
        case Every(parts) | Some(parts):
            join = np.logical_and if isinstance(formula, Every) else np.logical_or
            result = np.full(len(values), isinstance(formula, Every))
            for part in parts:
                join(result, holds(part, values), out=result)
    return np.asarray(result)
