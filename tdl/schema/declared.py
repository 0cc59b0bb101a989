"""The types that a `column` line can declare."""

import math
from dataclasses import dataclass
from typing import ClassVar

from tdl.options import option
from tdl.schema.columns import Column, spell
from tdl.schema.dates import time_zone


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
    """One of some labels."""

    name: ClassVar[str] = "category"
    levels: tuple[bool | int | float | str, ...] | None = option(
        None, doc="Every possible label. Default: those in the rows."
    )
    ordered: bool = option(False, doc="Whether the levels rise, so that `<` compares them.")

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


@dataclass(frozen=True)
class Date:
    """A day of the calendar."""

    name: ClassVar[str] = "date"
    min: str | None = option(None, doc='The earliest possible date, such as "2024-01-01".')
    max: str | None = option(None, doc="The latest possible date.")

    def __post_init__(self) -> None:
        self.column("")

    def column(self, name: str) -> Column:
        """The column with only what is stated."""
        return _between(Column(name, "date", step=1.0), self.min, self.max)


@dataclass(frozen=True)
class Datetime:
    """A date with a time of day, and perhaps a time zone."""

    name: ClassVar[str] = "datetime"
    min: str | None = option(None, doc='The earliest possible time, such as "2024-01-01T09:00".')
    max: str | None = option(None, doc="The latest possible time.")
    zone: str | None = option(
        None, doc="The zone of answers, and of times without one. Default: that of the rows."
    )

    def __post_init__(self) -> None:
        time_zone(self.zone or "UTC")
        _between(Column("", "datetime", zone=self.zone or "UTC"), self.min, self.max)

    def column(self, name: str) -> Column:
        """The column with only what is stated. Raises ValueError if only a bound has a zone."""
        return _between(Column(name, "datetime", zone=self.zone or ""), self.min, self.max)


def _between(column: Column, first: str | None, last: str | None) -> Column:
    low = -math.inf if first is None else column.parse(first)
    high = math.inf if last is None else column.parse(last)
    if low > high:
        raise ValueError(f"min ({first}) is after max ({last})")
    return column.with_bounds(low, high)


def _check_bounds(low: float | None, high: float | None) -> None:
    if low is not None and high is not None and low > high:
        raise ValueError(f"min ({low:g}) is above max ({high:g})")


Declared = Real | Integer | Category | Date | Datetime
TYPES: tuple[type[Declared], ...] = (Real, Integer, Category, Date, Datetime)
