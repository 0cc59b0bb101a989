"""The terms of a `minimize` line."""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias

import numpy as np

from tdl.arrays import Floats
from tdl.events.functions import Functions
from tdl.options import option
from tdl.plugin.contracts import Goal
from tdl.table.table import Table

# With errors the size of n rows' noise, `abs` is about 1 / sqrt(n) and `deviance` 1 / n. Beyond
# this many rows it is the model's size that sets the errors.
_BALANCED_ROWS = 10_000


@dataclass(frozen=True)
class Abs:
    """The mean absolute error over a touchstone's functions."""

    name: ClassVar[str] = "abs"
    touchstone: str = option(doc="The touchstone's name.")

    def usual_coefficient(self, table: Table) -> float:
        """Its coefficient in a spec with no `minimize` line."""
        return 1.0

    def goal(self, functions: Functions, targets: Floats, coefficient: float, table: Table) -> Goal:
        return Goal(functions, targets, np.full(len(targets), coefficient))


@dataclass(frozen=True)
class Squared(Abs):
    """The mean squared error over a touchstone's functions."""

    name: ClassVar[str] = "squared"

    def goal(self, functions: Functions, targets: Floats, coefficient: float, table: Table) -> Goal:
        return Goal(functions, targets, np.full(len(targets), coefficient), power=2)


@dataclass(frozen=True)
class EpsInsensitive(Abs):
    """The mean of max(|error| - epsilon, 0) ^ power."""

    name: ClassVar[str] = "eps_insensitive"
    epsilon: float = option(0.01, doc="The error that costs nothing.", least=0)
    power: int = option(1, doc="1 or 2.", least=1, most=2)

    def goal(self, functions: Functions, targets: Floats, coefficient: float, table: Table) -> Goal:
        power: Literal[1, 2] = 1 if self.power == 1 else 2
        return Goal(functions, targets, np.full(len(targets), coefficient), self.epsilon, power)


@dataclass(frozen=True)
class Relative(Abs):
    """The mean of |error| / max(the data's value, floor): for tails and rare ranges."""

    name: ClassVar[str] = "relative"
    floor: float = option(0.001, doc="The least value to divide by.", least=1e-9)

    def goal(self, functions: Functions, targets: Floats, coefficient: float, table: Table) -> Goal:
        return Goal(functions, targets, coefficient / np.maximum(np.abs(targets), self.floor))


@dataclass(frozen=True)
class Deviance(Abs):
    """The mean deviance: each error squared, over its sampling variance. It sees small groups."""

    name: ClassVar[str] = "deviance"

    def usual_coefficient(self, table: Table) -> float:
        return round(math.sqrt(min(table.observations, _BALANCED_ROWS)))

    def goal(self, functions: Functions, targets: Floats, coefficient: float, table: Table) -> Goal:
        return Goal.deviance(functions, targets, table, coefficient)


@dataclass(frozen=True)
class Norm:
    """The squared norm of the density in the family's kernel space."""

    name: ClassVar[str] = "norm"


@dataclass(frozen=True)
class Nll:
    """The mean over the rows of minus the log density; leave-one-out for components on rows."""

    name: ClassVar[str] = "nll"


@dataclass(frozen=True)
class Divergence:
    """The Kullback-Leibler divergence of the weights from the family's starting weights."""

    name: ClassVar[str] = "divergence"


Term: TypeAlias = Abs | Norm | Nll | Divergence
TERMS: tuple[type[Term], ...] = (
    Abs,
    Squared,
    EpsInsensitive,
    Relative,
    Deviance,
    Norm,
    Nll,
    Divergence,
)
