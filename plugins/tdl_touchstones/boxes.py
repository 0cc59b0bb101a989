"""Range queries."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from tdl.api import Boxes, Choices, Clauses, DrawnTouchstone, Ints, Ranges, Table, option
from tdl_touchstones import choosing

# Of more levels than this, a query lists a few: those of up to `MOST_LISTED` rows.
FEW_LEVELS, MOST_LISTED = 200, 16


@dataclass(frozen=True)
class BoxClass(DrawnTouchstone):
    """Conjunctions of ranges and category sets, with edges drawn from the rows."""

    name: ClassVar[str] = "boxes"
    columns: range = option(range(1, 5), doc="How many columns a box constrains.", least=1)

    def draw(self, table: Table, count: int, rng: np.random.Generator) -> Boxes:
        positions = self.positions(table)
        sizes = choosing.sizes(self.columns, len(positions), "columns")
        sets = choosing.column_sets(len(positions), sizes, count, rng)
        clauses = {}
        for place, position in enumerate(positions):
            if len(box := np.nonzero(sets == place)[0]):
                clauses[position] = _clauses(table, position, box, rng)
        shaping = (
            MOST_LISTED if len(table.columns[p].levels) > FEW_LEVELS else 2 for p in positions
        )
        return Boxes(count, clauses, anchors=sum(sorted(shaping)[-sizes[-1] :]))


def _clauses(table: Table, position: int, box: Ints, rng: np.random.Generator) -> Clauses:
    """Half the ranges are two-sided, and half the sets hold one row's category alone.

    On a column with gaps, one clause in twenty asks for the missing cell instead.
    """
    column, count = table.columns[position], len(box)
    first, second = choosing.cells(table, position, 2 * count, rng).reshape(2, count)
    kind = rng.random(count)
    gap = rng.random(count) < 0.05 * column.gaps
    if column.numeric:
        low = np.select([kind < 0.25, kind < 0.5], [-np.inf, first], np.minimum(first, second))
        high = np.select([kind < 0.25, kind < 0.5], [first, np.inf], np.maximum(first, second))
        low[gap], high[gap] = np.inf, -np.inf
        return replace(Ranges.covering(column, box, low, high), missing=gap)
    if len(column.levels) > FEW_LEVELS:
        sizes = np.where(kind < 0.5, 1, rng.integers(2, MOST_LISTED + 1, count)) * ~gap
        owner = np.repeat(np.arange(count), sizes)
        codes = choosing.cells(table, position, len(owner), rng).astype(int)
        return Choices.listing(column, box, owner, codes, gap)
    chance = np.where(kind < 0.5, 0.0, rng.random(count) * 0.6)
    chosen = rng.random((count, len(column.levels)), np.float32) < chance[:, None]
    chosen[np.arange(count), first.astype(int)] = True
    return Choices(box, chosen & ~gap[:, None], gap)
