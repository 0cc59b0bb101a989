"""A modelled column: the values that it can take, and how they are held as numbers.

Rows are held as a float64 matrix. A number is itself, a category is the index of its level,
a missing cell is NaN, and a category that the column does not have is `UNSEEN`.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from tdl.arrays import Floats

UNSEEN = -1.0
# How far from a grid point, in steps, a value may be and still count as that point.
STEP_TOLERANCE = 1e-3

Level = str | int | float | bool


@dataclass(frozen=True)
class Column:
    """The support of one column.

    With `step` above zero the values are `origin + i * step`; an integer column always has a
    step. `atoms` are values of an unstepped real column that have mass, in rising order. A
    constant column has `low == high`, which is its one grid point or its one atom. With `pooled`
    above zero, a category's last level stands for that many rare labels, which share its mass.
    """

    name: str
    kind: Literal["real", "integer", "category"] = "real"
    low: float = -math.inf
    high: float = math.inf
    step: float = 0.0
    origin: float = 0.0
    atoms: tuple[float, ...] = ()
    levels: tuple[Level, ...] = ()
    gaps: bool = False
    pooled: int = 0

    @property
    def numeric(self) -> bool:
        return self.kind != "category"

    def steps(self, values: Floats) -> Floats:
        """Position on the grid, in steps: whole for a value within tolerance of a grid point."""
        position = (values - self.origin) / self.step
        nearest = np.rint(position)
        with np.errstate(invalid="ignore"):
            return np.where(np.abs(position - nearest) <= STEP_TOLERANCE, nearest, position)

    def grid(self, steps: Floats) -> Floats:
        """The values at whole positions on the grid, as a person would write them (0.3)."""
        values = self.origin + steps * self.step
        return values if self._decimals is None else np.round(values, self._decimals)

    def code(self, level: Level) -> int | None:
        """The index of a category, however it is spelled (`100`, `100.0`, `"100"`)."""
        return self._codes.get(spell(level))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {spell(level): index for index, level in enumerate(self.levels)}

    @cached_property
    def _decimals(self) -> int | None:
        pair = (self.step, self.origin)
        return next((n for n in range(13) if all(round(x, n) == x for x in pair)), None)

    def describe(self) -> str:
        """The type as a `column` line would write it."""
        if not self.numeric:
            return "category"
        options = {"min": self.low, "max": self.high}
        if self.kind == "real" and self.step:
            options["step"] = self.step
        written = ", ".join(f"{k}={v:.15g}" for k, v in options.items() if math.isfinite(v))
        return f"{self.kind}({written})" if written else self.kind


def spell(level: Level) -> str:
    """A category as text: booleans in lower case, whole numbers without a point."""
    if isinstance(level, bool):
        return str(level).lower()
    if isinstance(level, float) and level.is_integer():
        return str(int(level))
    return str(level)
