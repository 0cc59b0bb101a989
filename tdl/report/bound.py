"""A bound on the mean absolute error against the distribution that the rows came from.

By the triangle inequality that error is at most the model's against the table plus the table's
against the truth. Each part gets half of the risk. docs/bound.md derives the terms.
"""

import math
from dataclasses import dataclass

import numpy as np

from tdl.events.functions import Functions
from tdl.fitting.plan import Plan
from tdl.plugin.contracts import DrawnTouchstone, Touchstone
from tdl.plugin.deviations import bernstein_margin
from tdl.report.measuring import Measured
from tdl.report.unseen import unnamed_mass
from tdl.table.table import Table

RISK = 0.05
# How far a column's spread in the rows may be from its true spread, as a factor.
SCALE_FACTOR = 1.5


@dataclass(frozen=True)
class Bound:
    """The parts that add up to the bound, and what it takes for granted."""

    measured: float
    integration: float
    functions: float
    rows: float
    ceiling: float
    assumptions: tuple[str, ...]

    @property
    def value(self) -> float:
        return min(self.measured + self.integration + self.functions + self.rows, self.ceiling)


def why_no_bound(plan: Plan, functions: Functions) -> str | None:
    if plan.table.domain:
        return "there are no rows, and so no true distribution"
    if plan.known:
        return "`known` facts say that the rows are a biased sample"
    if plan.table.weights is not None:
        return "weighted rows are not an independent sample of the population"
    if not np.isfinite(functions.bounds).all():
        return "the class declares no range for its functions"
    if functions.anchors is None:
        return "the class does not declare its anchors, the rows that shape each function"
    return None


def error_bound(plan: Plan, touchstone: Touchstone, measured: Measured, candidates: int) -> Bound:
    """`measured` is on fresh functions, or on all of a class that is not drawn.

    `candidates` is the number of specs that tuning chose among.
    """
    table, functions = plan.table, measured.functions
    width = functions.bounds[1] - functions.bounds[0]
    assumptions = ["the rows are independent draws from one distribution"]
    drawing = 0.0
    if isinstance(touchstone, DrawnTouchstone):
        worst = np.minimum(measured.misses + measured.errors, width)
        drawing = bernstein_margin(worst, width, RISK / 2 / candidates)
    if measured.errors.any():
        assumptions.append("numerical integrals are within four standard errors")
    rows = touchstone.deviation(table, functions, measured.targets, RISK / 2)
    if rows is None:
        rows = width * _deviation(table, functions, RISK / 2)
        if functions.standardised:
            assumptions.append(
                f"each column's spread in the rows is within {SCALE_FACTOR} times its true spread"
            )
    integration = float(measured.errors.mean())
    return Bound(measured.mean, integration, drawing, rows, width, tuple(assumptions))


def _deviation(table: Table, functions: Functions, risk: float) -> float:
    """The table's own mean error on functions in 0..1, whose categories may have other labels."""
    categories = [p for p in functions.needs(table.columns) if not table.columns[p].numeric]
    if not categories:
        return _anchored_deviation(table, functions, risk)
    unnamed = unnamed_mass(table, categories, risk / 2)
    return _anchored_deviation(table, functions, risk / 2) + unnamed


def _anchored_deviation(table: Table, functions: Functions, risk: float) -> float:
    """The same for functions that are each shaped by a few rows.

    Given its anchors, a function's mean over the other rows obeys Hoeffding's lemma. Where the
    rows also tilt the distribution of functions, the Donsker-Varadhan inequality charges the
    divergence of that tilt.
    """
    rows, anchors = table.rows, functions.anchors or 0
    per_column = (SCALE_FACTOR**2 - 1) / 2 - math.log(SCALE_FACTOR)
    fixed = math.log(2 / risk) + functions.standardised * per_column
    # Anchors are drawn among the rows that have a value, which is a tilt too.
    present = ~np.isnan(table.values[:, list(functions.needs(table.columns))])
    if functions.standardised:
        # A function that mixes columns needs an anchor that has them all.
        present = np.asarray(present.all(axis=1, keepdims=True))
    shares = present.mean(axis=0)
    gaps = -anchors * math.log(shares[shares > 0].min(initial=1.0))
    # The inequality's free parameter must not depend on the rows, so it suits `fixed` alone.
    return (fixed + gaps / 2) / math.sqrt(2 * rows * fixed) + anchors / rows
