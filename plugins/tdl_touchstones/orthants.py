"""The distribution function: Example 2 of Shawe-Taylor & Dolia."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tdl.api import Boxes, DrawnTouchstone, Ints, Ranges, Table
from tdl_touchstones import choosing


@dataclass(frozen=True)
class Orthants(DrawnTouchstone):
    """x <= a in every numeric column, with the corner a at a row."""

    name: ClassVar[str] = "orthants"

    def draw(self, table: Table, count: int, rng: np.random.Generator) -> Boxes:
        return self._at(table, choosing.rows(table, count, rng))

    def every(self, table: Table) -> Boxes:
        return self._at(table, np.arange(len(table.values)))

    def _at(self, table: Table, rows: Ints) -> Boxes:
        """A corner's missing cell leaves that column free."""
        clauses = {}
        for position in self.positions(table, numeric=True):
            corners = table.values[rows, position]
            box = np.flatnonzero(~np.isnan(corners))
            low = np.full(len(box), -np.inf)
            clauses[position] = Ranges.covering(table.columns[position], box, low, corners[box])
        return Boxes(len(rows), clauses, anchors=1)
