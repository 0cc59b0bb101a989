"""Meeting `known` facts: in the rows' weights, in a fitted model, or with no rows at all."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tdl.arrays import Floats
from tdl.convex.backend import Backend
from tdl.errors import InputError, SolverError
from tdl.events.conditioning import Conditioned
from tdl.events.expansion import as_boxes
from tdl.events.formulas import ALWAYS
from tdl.fitting.conflicts import Limit, explain
from tdl.fitting.drawing import stream
from tdl.fitting.plan import Correction, Plan
from tdl.fitting.terms import Deviance
from tdl.known.bands import FactBands
from tdl.known.calibration import OnRows
from tdl.known.entropy import MET, Projection
from tdl.known.facts import boxes_of
from tdl.known.flattest.domain import junction_for
from tdl.known.flattest.junction import Junction
from tdl.known.nudging.copies import with_copies
from tdl.known.nudging.newton import distance, nudged
from tdl.known.nudging.zeros import bounded, eased, listed
from tdl.model.mixture import Mixture
from tdl.plugin.contracts import Goal
from tdl.progress import step

# The parts of their rounding by which cross-tabs that disagree are allowed to be off, in turn.
_ROUNDINGS = (0.0, 0.25, 0.5, 1.0)
# The most facts that get a copied state each, and the share of the mass that the copies take.
# If all else fails, every fact gets some, and they take nearly all of it.
_COPIES, _COPIED = 60, 0.05
# The squared Hellinger distance from the fit within which no other try is made.
_NEAR = 0.01
# The loss on the facts' events, as a part of the usual `deviance`.
_EMPHASIS = 0.3
_DRAWN_ROWS = 20_000


def corrected_plan(plan: Plan, backend: Backend) -> Plan:
    """The plan on rows that meet its facts, if its family is to be fitted to such rows."""
    if plan.table.domain:
        return _flattest(plan, backend) if plan.family.moves else plan
    if not plan.known or not (plan.family.moves or plan.spec.weights):
        return plan
    table = plan.table
    plan, found = _nearest(plan, _on_rows(plan, table.values, table.shares), backend)
    notes = plan.notes
    if lost := np.count_nonzero(found.weights == 0):
        notes += (f"the facts leave no weight for {lost:,} of the rows",)
    # Where the rows meet the facts already, the fit is just what it would be without them.
    same = np.allclose(found.weights, table.shares, 1e-6, 0)
    own = table if same else table.reweighted(found.weights * table.total)
    own = replace(own, columns=bounded(own.columns, plan.known))
    return replace(plan, table=own, notes=notes, correction=Correction(table, found))


def row_weights(plan: Plan, backend: Backend) -> Floats:
    """A weight for each input row, adding to the population. A row that was left out has 0."""
    table, positions = plan.as_read, {p for fact in plan.known for p in fact.positions}
    if table.domain:
        raise InputError("there are no rows to weigh", hint='add a line such as: data "table.csv"')
    values, shares, used = table.values, table.shares, np.ones(table.rows, bool)
    if table.reread:
        values, shares, used = table.reread(table.columns, positions)
    if plan.correction and not table.scan:
        shares = plan.correction.projection.weights
    elif plan.known:
        shares = _nearest(plan, _on_rows(plan, values, shares), backend)[1].weights
    weights = np.zeros(len(used))
    weights[used] = shares * (plan.population / shares.sum())
    return weights


def fact_goals(plan: Plan) -> list[Goal]:
    """A loss on the facts' events, so that a fit to reweighted rows ends near to meeting them."""
    table, found = plan.table, boxes_of(plan.known, plan.table.columns)
    if not found or table.weights is plan.as_read.weights:
        return []
    boxes = as_boxes(found, table.columns)
    loss, (targets,) = Deviance("facts"), table.means([boxes])
    return [loss.goal(boxes, targets, _EMPHASIS * loss.usual_coefficient(table), table)]


def meeting_facts(plan: Plan, mixture: Mixture, fixed: bool) -> Mixture:
    """A mixture that was fitted to corrected rows, moved until it meets the facts itself.

    If it cannot, or only by moving far, its short grids become lists of values. Then it gets more
    states: as few as may be, if its size is `fixed`.
    """
    rng = stream(plan.spec.seed, "copies of states")
    mixture, known = eased(mixture, plan.known, plan.table.observations)
    with step("meeting the facts"):
        moved, missed = nudged(mixture, known)
    if not missed and (far := distance(moved, mixture)) <= _NEAR:
        return moved
    found = [] if missed else [(far, moved)]
    lists = listed(mixture, sorted({p for fact in known for p in fact.positions}))

    def starts() -> Iterator[Mixture]:
        """Each depends on how the try before it ended."""
        if lists is not mixture:
            yield lists
        if missed:
            yield with_copies(moved, missed[:_COPIES], _COPIED, 0, rng)
        elif not fixed:
            yield with_copies(lists, known, _COPIED, _COPIES, rng)
        if not found:
            yield with_copies(lists, known, 0.99, 0 if fixed else 5 * _COPIES, rng)

    for start in starts():
        with step("retrying with a more flexible model"):
            moved, missed = nudged(start, known)
        if not missed:
            found.append((distance(moved, mixture), moved))
            if found[-1][0] <= _NEAR or len(known) > _COPIES:
                break
    if found:
        return min(found, key=lambda pair: pair[0])[1]
    raise SolverError(
        f"the rows can be weighted to meet the facts, but this {plan.family.name} cannot meet them",
        plan.model_span,
        "widen their tolerances, or choose `model sv_mixture`, which holds the rows",
    )


def _on_rows(plan: Plan, values: Floats, shares: Floats) -> OnRows:
    caps = plan.spec.weights
    return OnRows(plan.table.columns, values, shares, *((caps.least, caps.most) if caps else ()))


def _flattest(plan: Plan, backend: Backend) -> Plan:
    """With the flattest density, and rows drawn from it for any other model that is asked for."""
    junction, notes = junction_for(plan.known, plan.table.columns)
    plan, found = _nearest(replace(plan, notes=(*plan.notes, *notes)), junction, backend)
    mixture = junction.mixture(found.weights).compact()
    rng, table = stream(plan.spec.seed, "flattest"), plan.table
    if plan.touchstones or not plan.flattest:
        rows = Conditioned(mixture, ALWAYS).sample(_DRAWN_ROWS, rng)
        table = replace(table, values=rows, rows=len(rows), total=float(len(rows)))
    return replace(plan, table=table, correction=Correction(plan.table, found, mixture))


def _nearest(plan: Plan, space: OnRows | Junction, backend: Backend) -> tuple[Plan, Projection]:
    """The plan with the tolerances that were needed, and the nearest weights that meet them."""
    for part in _ROUNDINGS if any(fact.rounding for fact in plan.known) else _ROUNDINGS[:1]:
        with step("retrying within the rounding" if part else "weighing by the facts"):
            known = tuple(fact.rounded(part) for fact in plan.known) if part else plan.known
            if not part and isinstance(space, OnRows) and (raked := space.raked(known)):
                return plan, raked
            facts = FactBands(known, space)
            found = space.nearest(facts.at(0.0)[0])
        if found.violation <= MET:
            note = "the cross-tabs disagree by their rounding, so each figure is met within that"
            return replace(plan, known=known, notes=plan.notes + (note,) * bool(part)), found
    with step("explaining the conflict"):
        least = partial(space.widening, backend=backend)
        if not (first := least(facts.at(0.0)[0])).amount > 0:
            message = f"the facts could be met only to {found.violation:.1e}"
            raise SolverError(message, hint="give them a tolerance, with `within`")
        limit = None
        if isinstance(space, OnRows) and plan.spec.weights:
            limit = Limit(
                plan.spec.weights.span, partial(space.uncapped().widening, backend=backend)
            )
        what = "weights for these rows meet" if isinstance(space, OnRows) else "density meets"
        raise explain(replace(plan, constraints={}), what, (), facts, least, first, limit)
