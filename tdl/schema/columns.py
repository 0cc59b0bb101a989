"""A modelled column: the values that it can take, and how they are held as numbers.

Rows are held as a float64 matrix. A number is itself, a category is the index of its level,
a missing cell is NaN, and a category that the column does not have is `UNSEEN`.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.schema.labels import Level, meaning, spell, spellings, tidy

__all__ = ["STEP_TOLERANCE", "UNSEEN", "Column", "Level", "spell"]

UNSEEN = -1.0
# How far from a grid point, in steps, a value may be and still count as that point.
STEP_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Column:
    """The support of one column.

    With `step` above zero the values are `origin + i * step`; an integer column always has a
    step. `atoms` are values of an unstepped real column that have mass, in rising order. A
    constant column has `low == high`, which is its one grid point or its one atom. With `pooled`
    above zero, a category's last level stands for that many rare labels, which share its mass.
    The levels of an `ordered` category rise, so that `<` compares them.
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
    ordered: bool = False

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
        return np.nan_to_num(cells, nan=len(self.levels)).astype(np.intp)

    def code(self, label: Level, *, exact: bool = False) -> int | None:
        """The index of the level that is spelled so, or else that means the same (`100.0`).

        With `exact`, a spelling must be one of the level's own.
        """
        if (code := self._codes.get(text := spell(label))) is not None or exact:
            return code
        return self._codes.get(spell(meaning(tidy(text))))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return spellings(self.levels)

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
