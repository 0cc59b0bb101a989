"""What GROUP BY asks: the counts of cells, and the means of numbers within them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tdl.api import (
    Boxes,
    CrossTabs,
    DrawnTouchstone,
    Functions,
    Groups,
    Ints,
    Table,
    cell_numbers,
    column_cells,
    location_and_scale,
    option,
    sample_rows,
)
from tdl_touchstones import choosing

# Drawn cells are placed, and their means are centred, on at most this many rows.
_ROWS = 30_000


@dataclass(frozen=True)
class GroupClass(DrawnTouchstone):
    """The counts of cells of a few columns, and the means of numbers within them."""

    name: ClassVar[str] = "groups"
    loss: ClassVar[str] = "deviance"
    by: range = option(range(1, 3), doc="How many columns a cell is cut by.", least=1)

    def draw(self, table: Table, count: int, rng: np.random.Generator) -> Groups:
        """A group is a cell of one column, all equally likely, cut by the cells of a row in it."""
        scales, whole = self._scales(table), table
        table = table.take(sample_rows(table, _ROWS, rng))
        positions = np.array([*scales, -1])
        sizes = choosing.sizes(self.by, len(scales), "by")
        sets = positions[choosing.column_sets(len(scales), sizes, count, rng)]
        cells = {
            p: column_cells(table.columns[p], table.values[:, p], table.shares) for p in scales
        }
        found = {p: cell_numbers(own, table.values[:, p]) for p, own in cells.items()}
        rows, clauses = np.empty(count, int), {}
        for position, own in found.items():
            chances = (own >= 0) / np.bincount(own + 1)[own + 1]
            leading = np.flatnonzero(sets[:, 0] == position)
            rows[leading] = rng.choice(len(own), len(leading), p=chances / chances.sum())
        for position, own in found.items():
            if len(box := np.flatnonzero((sets == position).any(axis=1) & (own[rows] >= 0))):
                clauses[position] = cells[position].take(own[rows[box]], box)
        numbers = _numbers([p for p in scales if scales[p]], count, rng)
        observations = whole.observations * table.rows / whole.rows
        boxes = Boxes(count, clauses)
        return Groups.of(boxes, numbers, scales, table.values, table.shares, observations)

    def spare(self, table: Table, count: int, rng: np.random.Generator) -> Functions:
        """Every cell of one or two columns costs less to count and to follow than a draw would."""
        if self.by.start > 2:
            return self.draw(table, count, rng)
        rows, scales, pairs = table.observations, self._scales(table), self.by.stop > 2
        return CrossTabs.of(table.columns, table.values, table.shares, rows, scales, pairs)

    def _scales(self, table: Table) -> dict[int, tuple[float, float] | None]:
        return {
            p: location_and_scale(table, p) if table.columns[p].numeric else None
            for p in self.positions(table)
        }


def _numbers(numeric: list[int], count: int, rng: np.random.Generator) -> Ints:
    """For half of the functions, a column to take the mean of; for the rest, -1."""
    if not numeric:
        return np.full(count, -1)
    return np.where(rng.random(count) < 0.5, rng.choice(numeric, count), -1)
