"""What a fit's model file says of it, and the bytes that this takes."""

from dataclasses import replace

import numpy as np

from tdl.accuracy.calibration import calibrate
from tdl.accuracy.comparison import Comparison
from tdl.accuracy.copies import copies_rows
from tdl.accuracy.scales import LEVEL, MISFIT, SLOPE, Accuracy
from tdl.arrays import Floats
from tdl.fitting.drawing import stream
from tdl.fitting.plan import Plan
from tdl.format import storage
from tdl.format.about import About, histograms
from tdl.known.nudging.newton import as_if_nudged
from tdl.model.mixture import Mixture
from tdl.plugin.contracts import Basis

# The most known totals that a file lists. Without the rest, a standard error is only too large.
_MOST_KNOWN = 300


def describe(
    plan: Plan, basis: Basis, weights: Floats, mixture: Mixture, comparison: Comparison | None
) -> About:
    """Without a `comparison`, as in tuning, nothing is measured."""
    about, table = _least(plan), plan.table
    if table.domain:
        return about
    about = replace(about, holds_rows=basis.holds_rows)
    if not basis.size:
        about = replace(about, histograms=histograms(table))
    if comparison is None:
        return about
    observations = effective_size(plan, basis, weights) if plan.known else table.observations
    observations = (
        about.rows if np.isclose(observations, about.rows, 1e-9) else float(f"{observations:.4g}")
    )
    return replace(
        about,
        holds_rows=basis.holds_rows
        or copies_rows(mixture, table, stream(plan.spec.seed, "copies")),
        accuracy=replace(calibrate(comparison, observations), known=_known(plan)),
    )


def effective_size(plan: Plan, basis: Basis, weights: Floats) -> float:
    """Kish's size of the rows under their corrected weights, or else the solver's `weights`."""
    if plan.correction:
        table, weights = plan.correction.table, plan.correction.projection.weights
        if not (table.frequencies or table.scan):
            return 1 / float(weights @ weights)
        return table.observations / float(weights @ (weights / table.shares))
    on_rows = basis.holds_rows and basis.spread is None and len(weights) == plan.table.rows
    if on_rows and not plan.table.frequencies:
        return 1 / float(weights @ weights)
    # A component stands for several rows, which all gain or lose by the same factor.
    return plan.table.observations / float(weights @ (weights / basis.start))


def saved_size(plan: Plan, mixture: Mixture) -> int:
    """The bytes of this plan's model file if it has a budget, with room for what is measured last.

    Random letters stand for the accuracy, since its own compress no worse.
    """
    about, table = _least(plan), plan.table
    if not table.domain:
        rng, plain = np.random.default_rng(0), table.weights is None and not plan.known
        blank = Accuracy.blank(table.rows if plain else 0.9876, len(table.columns))
        accuracy = replace(
            blank,
            typical=LEVEL.least * rng.uniform(-1, 1, 3),
            offsets=LEVEL.least * rng.uniform(-1, 1, blank.offsets.shape),
            slopes=SLOPE.least * rng.uniform(-1, 1, blank.slopes.shape),
            misfits=MISFIT.least * rng.uniform(-1, 1, blank.misfits.shape),
            known=_known(plan),
        )
        about = replace(about, accuracy=accuracy, holds_rows=True)
    size = len(storage.to_bytes(mixture, about)) + plan.reserved
    if plan.known and not plan.banded and (most := budget(plan)):
        # The digits that meet the facts count only as the file nears its budget. Far under it a
        # family stops for other reasons, and they must not crowd out its states.
        moved = len(storage.to_bytes(as_if_nudged(mixture, plan.known), about)) + plan.reserved
        size = max(size, moved - max(most - moved, 0))
    return size


def budget(plan: Plan) -> int:
    """The bytes that the family's `size` option allows, or 0."""
    return size if isinstance(size := getattr(plan.family, "size", None), int) else 0


def _least(plan: Plan) -> About:
    rows = plan.as_read.rows * (not plan.table.domain)
    return About(plan.model_name, rows, plan.population, size=budget(plan))


def _known(plan: Plan) -> tuple[str, ...]:
    exact = [known.fact.query.text for known in plan.known if known.tolerance() <= known.rounding]
    return tuple(exact[:_MOST_KNOWN])
