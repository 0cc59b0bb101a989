"""Events on known columns, as formulas over a few kinds of test."""

import math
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
class InSet:
    position: int
    codes: frozenset[int]


@dataclass(frozen=True)
class Gap:
    position: int


@dataclass(frozen=True)
class Below:
    """coefficients . x <= threshold, over two or more columns."""

    positions: tuple[int, ...]
    coefficients: tuple[float, ...]
    threshold: float


@dataclass(frozen=True)
class Complement:
    formula: "Formula"


@dataclass(frozen=True)
class Every:
    formulas: tuple["Formula", ...]


@dataclass(frozen=True)
class Some:
    formulas: tuple["Formula", ...]


Test: TypeAlias = InRange | InSet | Gap | Below
Formula: TypeAlias = Test | Complement | Every | Some

ALWAYS = Every(())
NEVER = Some(())


def terms(formula: Formula) -> tuple[Formula, ...]:
    """The parts that must all hold."""
    return formula.formulas if isinstance(formula, Every) else (formula,)


def every(*formulas: Formula) -> Formula:
    parts = tuple(term for formula in formulas for term in terms(formula))
    return NEVER if NEVER in parts else parts[0] if len(parts) == 1 else Every(parts)


def some(*formulas: Formula) -> Formula:
    parts = tuple(formula for formula in formulas if formula != NEVER)
    return ALWAYS if ALWAYS in parts else parts[0] if len(parts) == 1 else Some(parts)


def complement(formula: Formula) -> Formula:
    if isinstance(formula, Complement):
        return formula.formula
    return NEVER if formula == ALWAYS else ALWAYS if formula == NEVER else Complement(formula)


def tests(formula: Formula) -> Iterator[Test]:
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


def holds(formula: Formula, values: Floats) -> Bools:
    """Whether each encoded row is in the event."""
    match formula:
        case InRange(position, low, high):
            result = (low <= values[:, position]) & (values[:, position] <= high)
        case InSet(position, codes):
            result = np.isin(values[:, position], list(codes))
        case Gap(position):
            result = np.isnan(values[:, position])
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
