"""One fit: build the family's components, compile the problem, and solve it."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tdl.convex.backend import Backend
from tdl.convex.feasibility import BandConflictError
from tdl.convex.solve import Solution, solve
from tdl.convex.working_set import TooManyWeightsError
from tdl.errors import InfeasibleError, PluginError
from tdl.events.conditioning import Conditioned
from tdl.events.formulas import ALWAYS
from tdl.fitting.compiling import compile_problem
from tdl.fitting.conflicts import explain
from tdl.fitting.drawing import Drawn, draw_all, stream
from tdl.fitting.plan import Plan, make_plan, placed
from tdl.fitting.terms import Abs, Squared
from tdl.format import storage
from tdl.format.about import About, histograms
from tdl.model.components import Mixture
from tdl.plugin.contracts import Basis, Goal, Task
from tdl.progress import announce

# Components move as if a `subject to` were this share of its epsilon, with a loss this steep.
_MARGIN, _STEEPNESS = 0.7, 30.0
_CORRECTED_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Fit:
    """`mixture` and `about` are what is saved. `seconds` is the convex solve with its matrices."""

    plan: Plan
    drawn: Mapping[str, Drawn]
    basis: Basis
    solution: Solution
    mixture: Mixture
    about: About
    seconds: float


def fit(plan: Plan, drawn: Mapping[str, Drawn], backend: Backend) -> Fit:
    """If components that move cannot meet the constraints, they move again, for those alone.

    A conflict is reported on components that do not depend on the tolerances, so that the
    advised widening is sure to work.
    """
    try:
        return _solved(plan, drawn, _build(plan, drawn), backend)
    except InfeasibleError as error:
        if not plan.family.counts(plan.table)[1]:
            raise
        conflict = error
    if plan.constraints:
        losses = tuple((1.0, Squared(name)) for name in plan.constraints)
        closest = _build(
            replace(plan, losses=losses, terms={}, constraints={}), drawn, constrained=True
        )
        try:
            return _solved(plan, drawn, closest, backend)
        except InfeasibleError as error:
            conflict = error
    if plan.known:
        with suppress(InfeasibleError):
            return _solved(plan, drawn, _corrected(plan, drawn, backend), backend)
    raise conflict


def _corrected(plan: Plan, drawn: Mapping[str, Drawn], backend: Backend) -> Basis:
    """Components that have moved to suit rows drawn from the default fit to the facts."""
    spec = replace(plan.spec, model=None, touchstones={}, objective=(), constraints=())
    reweighted = fit(make_plan(spec, plan.table), {}, backend).mixture
    rows = Conditioned(reweighted, ALWAYS).sample(_CORRECTED_ROWS, stream(spec.seed, "corrected"))
    table = replace(plan.table, values=rows, weights=None, total=len(rows), scan=None)
    moved = replace(plan, table=table)
    kept = {name: drawn[name] for name in plan.constraints}
    return _build(moved, draw_all(moved, {})[0] | kept)


def _solved(plan: Plan, drawn: Mapping[str, Drawn], basis: Basis, backend: Backend) -> Fit:
    began = time.perf_counter()
    while True:
        announce("solving")
        problem, facts = compile_problem(plan, drawn, basis)
        try:
            solution = solve(problem, backend)
        except BandConflictError as conflict:
            if basis.sharper is None:
                raise explain(plan, problem, facts, backend, conflict.widening) from None
            basis = basis.sharper()
            continue
        except TooManyWeightsError:
            if basis.smaller is None:
                raise
            basis = basis.smaller()
            continue
        seconds = time.perf_counter() - began
        mixture = basis.mixture(solution.weights).compact()
        if basis.size is None or saved_size(plan, mixture) <= basis.size:
            break
        # New weights can compress a few bytes worse than the ones that the family measured.
        basis = basis.without(int(np.argmin(np.where(solution.weights, solution.weights, 2))))
    about = _about(plan)
    if not (basis.size or plan.table.domain):
        about = replace(about, holds_rows=basis.holds_rows, histograms=histograms(plan.table))
    return Fit(plan, drawn, basis, solution, mixture, about, seconds)


def _about(plan: Plan) -> About:
    """What every model file says. One with a budget says no more."""
    return About(plan.family.name, plan.table.rows * (not plan.table.domain), plan.population)


def saved_size(plan: Plan, mixture: Mixture) -> int:
    """The bytes of this plan's model file, if it has a budget."""
    return len(storage.to_bytes(mixture, _about(plan)))


def _build(plan: Plan, drawn: Mapping[str, Drawn], constrained: bool = False) -> Basis:
    announce("placing components")
    task = Task(
        plan.table,
        stream(plan.spec.seed, "model"),
        _goals(plan, drawn),
        plan.terms,
        facts=bool(plan.known),
        sharp=any(known.certain for known in plan.known),
        constrained=constrained or bool(plan.known or plan.constraints),
        spare=any(drawn[loss.touchstone].spare for _, loss in plan.losses),
        measure=partial(saved_size, plan),
    )
    with placed(plan.spec.model.span if plan.spec.model else None):
        basis = plan.family.build(task)
    if not isinstance(basis, Basis):
        raise PluginError(f"the family {plan.family.name} must return tdl.api.Basis")
    if not ((basis.start > 0).all() and abs(basis.start.sum() - 1) < 1e-6):
        raise PluginError(f"the starting weights of {plan.family.name} must be positive shares")
    return basis


def _goals(plan: Plan, drawn: Mapping[str, Drawn]) -> tuple[Goal, ...]:
    """Each loss is shared between a touchstone's drawn and spare functions, by their numbers."""
    losses = sorted(plan.losses, key=repr)
    if "divergence" in plan.terms and not losses:
        losses = [(1.0, Abs(name)) for name in sorted(drawn) if name not in plan.constraints]
    goals = []
    for coefficient, loss in losses:
        own = drawn[loss.touchstone]
        batches = [batch for batch in (own.train, own.spare) if batch and len(batch.targets)]
        total = sum(len(batch.targets) for batch in batches)
        for batch in batches:
            goals.append(
                loss.goal(batch.functions, batch.targets, coefficient * len(batch.targets) / total)
            )
    for name, epsilon in sorted(plan.constraints.items()):
        batch = drawn[name].train
        if count := len(batch.targets):
            steep = np.full(count, _STEEPNESS)
            goals.append(Goal(batch.functions, batch.targets, steep, _MARGIN * epsilon))
    return tuple(goals)
