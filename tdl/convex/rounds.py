"""A point that has been verified on the whole problem."""

from dataclasses import dataclass

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.convex.subproblem import Assessment, PrimalDual
from tdl.convex.whole import Whole
from tdl.progress import announce

OPTIMAL_GAP = 1e-6
BAND_TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class Round:
    """A verified point of the whole problem, with the working set that gave it.

    `objective` leaves out the `penalty` for breaking bands, `violation` is the largest breach,
    and `gap` is relative. `bound` is below the objective of all weights that meet the bands.
    It is `tidy` unless some weights that look idle could not be rounded to zero.
    """

    answer: PrimalDual
    columns: Ints
    objective: float
    penalty: float
    bound: float
    violation: float
    gap: float
    tidy: bool = True

    @property
    def optimal(self) -> bool:
        """Whether it meets the bands, with a gap that is small enough."""
        return self.violation <= BAND_TOLERANCE and self.gap <= OPTIMAL_GAP


def judge(
    whole: Whole, answer: PrimalDual, columns: Ints, values: Floats | None = None
) -> tuple[Round, Assessment]:
    """Verify `answer` on the whole problem. `values` is matrix @ w, if that is at hand."""
    intervals, banded = whole.terms.intervals, whole.banded
    assessment = whole.terms.assess(answer, whole.product(answer.weights), values)
    values = assessment.values[banded]
    breaches = np.abs(intervals[banded].excess(values))
    penalty = float((intervals.scale[banded] * breaches).sum())
    objective = assessment.objective - penalty + whole.constant
    bound = max(assessment.bound + whole.constant, whole.bound)
    # A breach within rounding still buys a little objective, which is charged back at its price.
    charged = objective + float(np.abs(answer.multipliers[banded]) @ breaches)
    gap = max(charged - bound, 0.0) / max(abs(objective), whole.floor)
    violation = float((breaches / np.maximum(1.0, np.abs(values))).max(initial=0.0))
    gap = gap if np.isfinite(gap) else np.inf
    return Round(answer, columns, objective, penalty, bound, violation, gap), assessment


def report(current: Round) -> None:
    """Announce progress, as the share of the gap's digits that are won."""
    announce("solving", min(1.0, np.log(np.clip(current.gap, 1e-9, 1)) / np.log(OPTIMAL_GAP)))
