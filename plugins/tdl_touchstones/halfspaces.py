"""Linear inequalities: portfolio tails, and the second experiment of Shawe-Taylor & Dolia."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from tdl.api import DrawnTouchstone, Halfspaces, Table, location_and_scale, option
from tdl_touchstones import choosing

# Past this count, several thresholds share a direction, which makes them much cheaper to count.
_INDEPENDENT, _DIRECTIONS = 4096, 2048


@dataclass(frozen=True)
class HalfspaceClass(DrawnTouchstone):
    """w . x <= t over the numeric columns, in random directions."""

    name: ClassVar[str] = "halfspaces"
    through: Literal["rows", "gaussian"] = option(
        "rows",
        doc="`rows`: isotropic in standardised units, through a row. `gaussian`: the paper's, "
        "with the point nearest the origin drawn from a Gaussian.",
    )
    scale: float = option(1.0, doc="That Gaussian's width, in the table's units.", above=0)

    def draw(self, table: Table, count: int, rng: np.random.Generator) -> Halfspaces:
        positions = tuple(self.positions(table, numeric=True))
        if self.through == "gaussian":
            nearest = self.scale * rng.standard_normal((count, len(positions)))
            distance = np.linalg.norm(nearest, axis=1)
            # The side away from the origin, as in equation 17.
            away, origin = -nearest / distance[:, None], np.zeros(len(positions))
            return Halfspaces(positions, origin, away, -distance, oblique=True, anchors=0)
        per = 1 if count <= _INDEPENDENT else -(-count // _DIRECTIONS)
        origin, scales = np.array([location_and_scale(table, p) for p in positions]).T
        directions = rng.standard_normal((-(-count // per), len(positions)))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) * scales
        whole = np.asarray(~np.isnan(table.values[:, positions]).any(axis=1))
        anchors = table.values[choosing.rows(table, count, rng, whole if whole.any() else None)]
        offsets = np.nan_to_num(anchors[:, positions] - origin)
        thresholds = np.einsum("fc,fc->f", offsets, directions[np.arange(count) // per])
        # The anchor lies inside, however its projection is rounded.
        thresholds += 1e-9 * (1 + np.abs(thresholds))
        return Halfspaces(positions, origin, directions, thresholds, per, oblique=True, anchors=1)
