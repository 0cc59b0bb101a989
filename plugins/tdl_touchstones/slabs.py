"""The mass between two parallel hyperplanes: section 6 of Shawe-Taylor & Dolia."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tdl.api import DrawnTouchstone, Halfspaces, Table, location_and_scale
from tdl_touchstones import choosing


@dataclass(frozen=True)
class Slabs(DrawnTouchstone):
    """s < w . x <= t over the numeric columns, in random directions, between two rows."""

    name: ClassVar[str] = "slabs"

    def draw(self, table: Table, count: int, rng: np.random.Generator) -> Halfspaces:
        positions = tuple(self.positions(table, numeric=True))
        origin, scales = np.array([location_and_scale(table, p) for p in positions]).T
        directions = rng.standard_normal((count, len(positions)))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) * scales
        whole = np.asarray(~np.isnan(table.values[:, positions]).any(axis=1))
        rows = choosing.rows(table, 2 * count, rng, whole if whole.any() else None)
        offsets = np.nan_to_num(table.values[rows][:, positions] - origin)
        ends = np.einsum("afc,fc->af", offsets.reshape(2, count, len(positions)), directions)
        # Both anchors lie inside, however their projections are rounded.
        slack = 1e-9 * (1 + np.abs(ends).max(axis=0))
        floors, thresholds = ends.min(axis=0) - slack, ends.max(axis=0) + slack
        return Halfspaces(
            positions, origin, directions, thresholds, oblique=True, anchors=2, floors=floors
        )
