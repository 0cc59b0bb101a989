"""The types that a `column` line can declare."""

import math
from dataclasses import dataclass
from typing import ClassVar

from tdl.options import option
from tdl.schema.columns import spell


@dataclass(frozen=True)
class Real:
    """A real number, continuous unless it has a step."""

    name: ClassVar[str] = "real"
    min: float | None = option(None, doc="The least possible value.")
    max: float | None = option(None, doc="The greatest possible value.")
    step: float | None = option(None, doc="The distance between possible values.", above=0)
    atoms: bool = option(True, doc="Whether values that many rows share are given mass.")

    def __post_init__(self) -> None:
        _check_bounds(self.min, self.max)
        if self.step is not None and not 0 < self.step < math.inf:
            raise ValueError("step must be a positive number")


@dataclass(frozen=True)
class Integer:
    """A whole number."""

    name: ClassVar[str] = "integer"
    min: int | None = option(None, doc="The least possible value.")
    max: int | None = option(None, doc="The greatest possible value.")

    def __post_init__(self) -> None:
        _check_bounds(self.min, self.max)


@dataclass(frozen=True)
class Category:
    """One of a few labels, which have no order."""

    name: ClassVar[str] = "category"
    levels: tuple[bool | int | float | str, ...] | None = option(
        None, doc="Every possible label. Default: those in the rows."
    )

    def __post_init__(self) -> None:
        if self.levels is None:
            return
        if not self.levels:
            raise ValueError("levels must hold at least one label")
        seen: set[str] = set()
        for label in map(spell, self.levels):
            if label in seen:
                raise ValueError(f"levels lists {label!r} twice")
            seen.add(label)


def _check_bounds(low: float | None, high: float | None) -> None:
    if low is not None and high is not None and low > high:
        raise ValueError(f"min ({low:g}) is above max ({high:g})")


Declared = Real | Integer | Category
TYPES: tuple[type[Declared], ...] = (Real, Integer, Category)
