"""The one form that every loss row and band row takes: a price on leaving an interval."""

from dataclasses import dataclass

import numpy as np

from tdl.arrays import Bools, Floats, Ints

KINK_WIDTH = 1e-11


@dataclass(frozen=True, eq=False)
class Intervals:
    """Row i costs scale * distance(z, [low, high]) at the value z, squared where `squared`.

    Scales are positive and finite, and a side may be infinite. A row's multiplier is a slope of
    its cost: positive at or above `high`, negative at or below `low`.
    """

    low: Floats
    high: Floats
    scale: Floats
    squared: Bools

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: Ints | Bools) -> "Intervals":
        return Intervals(self.low[rows], self.high[rows], self.scale[rows], self.squared[rows])

    def excess(self, values: Floats) -> Floats:
        """The signed distance of each value from its interval."""
        return values - np.minimum(np.maximum(values, self.low), self.high)

    def margin(self, values: Floats) -> Floats:
        """The distance of each value from the nearer end of its interval."""
        return np.minimum(np.abs(values - self.low), np.abs(values - self.high))

    def costs(self, values: Floats) -> Floats:
        """What each row costs."""
        distance = np.abs(self.excess(values))
        return self.scale * distance * np.where(self.squared, distance, 1.0)

    def slopes(self, values: Floats) -> Floats:
        """The first derivative of each cost, taken as zero within rounding of a kink."""
        excess = self.excess(values)
        return self.scale * np.where(
            self.squared, 2 * excess, np.sign(excess) * (np.abs(excess) > KINK_WIDTH)
        )

    def curvatures(self, values: Floats) -> Floats:
        """The second derivative of each cost."""
        outside = (values <= self.low) | (values >= self.high)
        return np.where(self.squared & outside, 2 * self.scale, 0.0)

    def slope_range(self) -> tuple[Floats, Floats]:
        """The least and the greatest multiplier of each row."""
        steepest = np.where(self.squared, np.inf, self.scale)
        return (
            np.where(np.isfinite(self.low), -steepest, 0.0),
            np.where(np.isfinite(self.high), steepest, 0.0),
        )

    def compliance(self) -> Floats:
        """The excess for each unit of multiplier: 1 / (2 scale) on squared rows, else zero."""
        return np.where(self.squared, 0.5 / self.scale, 0.0)

    def conjugate(self, multipliers: Floats) -> float:
        """The sum of the convex conjugates of the costs, for multipliers in `slope_range`."""
        ends = np.where(multipliers > 0, self.high, np.where(multipliers < 0, self.low, 0.0))
        return float(multipliers @ (ends + 0.5 * self.compliance() * multipliers))
