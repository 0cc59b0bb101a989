"""Sums of products of columns, and the other numbers that a row can be turned into."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeAlias

import numpy as np

from tdl.arrays import Floats
from tdl.events import formulas
from tdl.schema.columns import Column

# The positions of the columns that are multiplied, rising, each as often as its power.
Monomial: TypeAlias = tuple[int, ...]


class Form(Protocol):
    """A number for each row, from the columns at `positions`."""

    @property
    def positions(self) -> tuple[int, ...]: ...

    @property
    def monomials(self) -> Mapping[Monomial, float] | None:
        """Each product's coefficient, if the form is a polynomial."""

    def evaluate(self, values: Floats) -> Floats:
        """Shape (rows,), at (rows, columns) values."""


@dataclass(frozen=True, eq=False)
class Computed:
    """A form that is known only by its values."""

    positions: tuple[int, ...]
    compute: Callable[[Floats], Floats]
    monomials = None

    def evaluate(self, values: Floats) -> Floats:
        return self.compute(values)


@dataclass(frozen=True, eq=False)
class Polynomial:
    """A column whose terms cancel stays among the `positions`, since it may still be missing.

    Example:
        >>> price, discount = Polynomial.column(0), Polynomial.column(1)
        >>> (price * (Polynomial.number(1) - discount)).monomials
        {(0,): 1, (0, 1): -1}
    """

    monomials: Mapping[Monomial, float]
    dated = None

    @staticmethod
    def number(value: float) -> "Polynomial":
        return Polynomial({(): value})

    @staticmethod
    def column(position: int) -> "Polynomial":
        return Polynomial({(position,): 1})

    @cached_property
    def positions(self) -> tuple[int, ...]:
        return tuple(sorted({position for own in self.monomials for position in own}))

    @property
    def degree(self) -> int:
        return max(map(len, self.monomials))

    def __add__(self, other: "Polynomial") -> "Polynomial":
        own = self.monomials
        return Polynomial({**own, **{m: own.get(m, 0) + c for m, c in other.monomials.items()}})

    def __sub__(self, other: "Polynomial") -> "Polynomial":
        return self + Polynomial({m: -c for m, c in other.monomials.items()})

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        sums: defaultdict[Monomial, float] = defaultdict(int)
        for first, a in self.monomials.items():
            for second, b in other.monomials.items():
                sums[tuple(sorted(first + second))] += a * b
        return Polynomial(dict(sums))

    def substituted(self, parts: Mapping[int, "Polynomial"]) -> "Polynomial":
        """With these polynomials in the place of some columns."""
        total = Polynomial({})
        for monomial, coefficient in self.monomials.items():
            factors = (parts.get(p, Polynomial.column(p)) for p in monomial)
            total += math.prod(factors, start=Polynomial.number(coefficient))
        return total

    def present(self, columns: Sequence[Column]) -> formulas.Formula:
        """The event that none of its columns is missing."""
        return formulas.every(*(formulas.InRange(p) for p in self.positions if columns[p].gaps))

    def evaluate(self, values: Floats) -> Floats:
        total = np.zeros(len(values))
        for monomial, coefficient in self.monomials.items():
            total += math.prod((values[:, p] for p in monomial), start=float(coefficient))
        return total


def limits(form: Form, columns: Sequence[Column]) -> tuple[float, float]:
    """The least and the most that the columns' bounds let a form be, or looser ends."""
    if form.monomials is None:
        return -math.inf, math.inf
    least = most = 0.0
    for monomial, coefficient in form.monomials.items():
        ends = [float(coefficient)]
        for column in (columns[position] for position in monomial):
            ends = [
                a and b and a * b for a in (min(ends), max(ends)) for b in (column.low, column.high)
            ]
        least, most = least + min(ends), most + max(ends)
    return least, most
