"""A modelled column: the values that it can take, and how they are held as numbers.

Rows are held as a float64 matrix. A number is itself, a date is its days since 1970, a category
is the index of its level, a missing cell is NaN, and a category that the column does not have is
`UNSEEN`.
"""

import math
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Literal

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.schema import dates
from tdl.schema.labels import Level, meaning, spell, spellings, tidy

__all__ = ["STEP_TOLERANCE", "UNSEEN", "Column", "Kind", "Level", "spell"]

UNSEEN = -1.0
# How far from a grid point, in steps, a value may be and still count as that point.
STEP_TOLERANCE = 1e-3

Kind = Literal["real", "integer", "category", "date", "datetime"]


@dataclass(frozen=True)
class Column:
    """The support of one column, and the way in and out for its values.

    With `step` above zero the values are `grid(i)` for whole i, which is `origin + i * step`
    except where a date's step is some calendar `months`. `atoms` are values of an unstepped column
    that have mass, in rising order, and `decimals` is the number that its rows were written with.
    A constant column has `low == high`, which is its one grid point or its one atom. Integers too
    large for a float are held less their `offset`. A datetime with a `zone` is held in UTC.

    With `pooled` above zero, a category's last level stands for that many rare labels, which share
    its mass. The levels of an `ordered` category rise, so that `<` compares them.

    >>> day = Column("day", "date", step=1)
    >>> day.format(day.parse("2024-02-28") + 2)
    '2024-03-01'
    """

    name: str
    kind: Kind = "real"
    low: float = -math.inf
    high: float = math.inf
    step: float = 0.0
    origin: float = 0.0
    atoms: tuple[float, ...] = ()
    levels: tuple[Level, ...] = ()
    gaps: bool = False
    pooled: int = 0
    ordered: bool = False
    zone: str = ""
    months: int = 0
    offset: int = 0
    decimals: int | None = None

    @property
    def numeric(self) -> bool:
        """Whether the values lie on a line, as numbers and dates do."""
        return self.kind != "category"

    @property
    def dated(self) -> bool:
        """Whether the values are dates or times."""
        return self.kind in ("date", "datetime")

    @property
    def estimated(self) -> bool:
        """Whether its grid has no short decimals, so that the rows were only near its points."""
        return self.kind == "real" and bool(self.step) and self._places is None

    @property
    def period(self) -> int:
        """The steps in a week, for dates or times with several; otherwise 0."""
        steps = 7 / self.step if self.dated and self.step else 0.0
        return round(steps) if steps > 1.5 and abs(steps - round(steps)) < 1e-6 else 0

    @property
    def second_places(self) -> int:
        """The decimals with which a time's seconds are shown."""
        return 0 if self.step or self.decimals == 0 else 6

    def plain(self) -> "Column":
        """The column as an unbounded continuum without gaps, which reads and prints as before."""
        kind = self.kind if self.dated else "real"
        return Column(self.name, kind, zone=self.zone, offset=self.offset, decimals=self.decimals)

    def steps(self, values: Floats) -> Floats:
        """Position on the grid, in steps: whole for a value within tolerance of a grid point."""
        if self.months:
            first, shift = self._month
            position = (dates.to_months(values - shift) - first) / self.months
        else:
            position = (values - self.origin) / self.step
        nearest = np.rint(position)
        with np.errstate(invalid="ignore"):
            return np.where(np.abs(position - nearest) <= STEP_TOLERANCE, nearest, position)

    def grid(self, steps: Floats) -> Floats:
        """The values at whole positions on the grid, as a person would write them (0.3)."""
        if self.months:
            first, shift = self._month
            return dates.from_months(first + steps * self.months) + shift
        values = self.origin + steps * self.step
        return np.round(values, self._places) if self._places else values

    def snap(self, values: Floats) -> Floats:
        """The values, with those that are within tolerance of the grid moved onto it."""
        if not self.step:
            return values
        if self.step == 1 and self.origin % 1 == 0 and not (values > np.floor(values)).any():
            return values
        steps = self.steps(values)
        return np.where(steps == np.rint(steps), self.grid(steps), values)

    def rounded(self, values: Floats) -> Floats:
        """Values of an unstepped column, to its rows' decimals, which for a time are of seconds."""
        if self.step or (self.decimals is None and self.kind != "date"):
            return values
        unit = dates.DAY_SECONDS if self.kind == "datetime" else 1
        return np.asarray(np.round(values * unit, self.decimals or 0) / unit + 0.0)

    def steps_within(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The positions of the first and the last grid point of each range, ends included."""
        return np.ceil(self.steps(low)), np.floor(self.steps(high))

    def values_within(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest value that the column could take in each range."""
        if not self.step:
            return low, high
        first, last = self.steps_within(low, high)
        return self.grid(first), self.grid(last)

    def cut(self, steps: Floats) -> Floats:
        """A value about halfway from each grid position to the next."""
        return self.origin + (steps + 0.5) * self.step

    def with_bounds(self, low: float, high: float) -> "Column":
        """The column with these bounds, moved inwards onto its grid if it has one."""
        least, most = self.values_within(np.array(low), np.array(high))
        return replace(self, low=float(least) + 0.0, high=float(most) + 0.0)

    def parse(self, text: str) -> float:
        """How a number, or a date in ISO 8601, is held. Raises ValueError with the cause."""
        if self.dated:
            return dates.from_iso(text, self.zone)
        try:
            if self.offset and isinstance(whole := meaning(text), int):
                return float(whole - self.offset)
            if math.isfinite(number := float(text)):
                return number - self.offset
        except ValueError:
            pass
        raise ValueError(f"{self.name!r} holds numbers, and {text!r} is not one")

    def value(self, held: float) -> float | date:
        """What a held number stands for: a number, the nearest date, or a datetime."""
        if self.kind == "date":
            return dates.to_datetime(round(held), "").date()
        if self.kind == "datetime":
            return dates.to_datetime(held, self.zone, self.second_places)
        return self.offset + round(held) if self.offset else held

    def format(self, held: float) -> str:
        """The inverse of `parse`."""
        value = self.value(held)
        if isinstance(value, date):
            return value.isoformat()
        return str(value) if self.offset else f"{value:.15g}"

    def literal(self, held: float) -> str:
        """A held number as a query or a spec would write it."""
        return f'"{self.format(held)}"' if self.dated else self.format(held)

    @property
    def named_levels(self) -> tuple[Level, ...]:
        """The levels that are one label each."""
        return self.levels[:-1] if self.pooled else self.levels

    @property
    def state_count(self) -> int:
        """The number of a category's states: its levels and, if it has gaps, the missing cell."""
        return len(self.levels) + self.gaps

    def states(self, cells: Floats) -> Ints:
        """The state of each cell of a category: its level's index, and for a gap the last."""
        return np.fmin(cells, len(self.levels)).astype(np.intp)

    def code(self, label: Level, *, exact: bool = False) -> int | None:
        """The index of the level that is spelled so, or else that means the same (`100.0`).

        With `exact`, a spelling must be one of the level's own.
        """
        if (code := self._codes.get(text := spell(label))) is not None or exact:
            return code
        text = tidy(text)
        return self._codes.get(text, self._codes.get(spell(meaning(text))))

    def describe(self) -> str:
        """The type as a `column` line would write it."""
        bounds = {"min": self.low, "max": self.high}
        options = [f"{key}={self.literal(x)}" for key, x in bounds.items() if math.isfinite(x)]
        if self.kind == "real" and self.step:
            options.append(f"step={self.step:.15g}")
        if self.zone:
            options.append(f'zone="{self.zone}"')
        if self.ordered:
            options.append("ordered=true")
        return f"{self.kind}({', '.join(options)})" if options else self.kind

    def describe_step(self) -> str:
        """Such as 0.25 or, for dates and times, "7 days"."""
        if not self.dated:
            return f"{self.step:.15g}"
        count, unit = self.months, "month"
        for name, seconds in () if count else dates.UNITS.items():
            if not count and round(self.step * dates.DAY_SECONDS) % seconds == 0:
                count, unit = round(self.step * dates.DAY_SECONDS) // seconds, name
        return f"{count} {unit}{'' if count == 1 else 's'}"

    @cached_property
    def _codes(self) -> dict[str, int]:
        return spellings(self.levels)

    @cached_property
    def _places(self) -> int | None:
        pair = (self.step, self.origin)
        return next((n for n in range(13) if all(round(x, n) == x for x in pair)), None)

    @cached_property
    def _month(self) -> tuple[float, float]:
        """The origin as a month and the days from its start, which are -1 for a month's end."""
        first = np.floor(dates.to_months(np.array(self.origin + 1)))
        return float(first), self.origin - float(dates.from_months(first))
