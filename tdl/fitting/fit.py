"""One fit: place the family's components, compile the convex problem, and solve it.

Each step is logged by name, and so is each of these retries.

When the constraints conflict:
    "retrying with sharper components", if the basis offers them; then, if the family `moves`,
    "retrying with components moved for the constraints alone".
When more weights are active than the solver can hold:
    "retrying with fewer components", if the basis offers them.
When the model as saved breaks a `subject to`, or a fact that compares columns:
    "retrying with corrected bands".
When the file comes out over its size:
    "retrying with bytes kept for the facts", if meeting `known` facts added many; or else
    "retrying without the lightest component".
"""

import itertools
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tdl.accuracy.checks import Answered
from tdl.accuracy.comparison import Comparison, compare
from tdl.arrays import Floats
from tdl.convex.backend import Backend
from tdl.convex.feasibility import BandConflictError, Widening, least_widening
from tdl.convex.problem import Band, Problem
from tdl.convex.solve import Solution, solve
from tdl.convex.working_set import TooManyWeightsError
from tdl.errors import PluginError, SolverError, placed
from tdl.fitting.compiling import compile_problem
from tdl.fitting.conflicts import ConflictError, Limit, explain
from tdl.fitting.correcting import fact_goals, meeting_facts
from tdl.fitting.description import budget, describe, saved_size
from tdl.fitting.drawing import Drawn, stream
from tdl.fitting.guarantees import as_saved, corrected, exactly, finer, with_corrected_facts
from tdl.fitting.plan import Plan
from tdl.fitting.tails import bytes_for_tails, with_tails
from tdl.fitting.terms import Abs, Squared
from tdl.format import storage
from tdl.format.about import About
from tdl.known.bands import FactBands
from tdl.model.mixture import Mixture
from tdl.plugin.contracts import Basis, Goal, Task
from tdl.progress import step

# Components move as if a `subject to` were this share of its epsilon, with a loss this steep.
_MARGIN, _STEEPNESS = 0.7, 30.0
_MOST_WIDENINGS = 5
_FEW_BYTES = 20


@dataclass(frozen=True, eq=False)
class Fit:
    """`mixture` and `about` are what is saved. `seconds` is the convex solve with its matrices.

    `solution` has the solver's weights, and the objective and the gap of the saved ones.
    `comparison` is what the intervals were calibrated on.
    """

    plan: Plan
    drawn: Mapping[str, Drawn]
    basis: Basis
    solution: Solution
    mixture: Mixture
    about: About
    seconds: float
    comparison: Comparison | None = None


@dataclass(frozen=True, eq=False)
class _Conflict:
    """A problem whose bands cannot be met. Explaining why costs many more solves."""

    problem: Problem
    facts: FactBands | None
    widening: Widening
    basis: Basis


def fit(
    plan: Plan, drawn: Mapping[str, Drawn], backend: Backend, checks: Answered | None = None
) -> Fit:
    """The plan's density, with intervals if there are `checks`.

    A conflict is explained only once every retry has failed, and on components that do not depend
    on the tolerances, so that the advised widening is sure to work.
    """
    if plan.flattest:
        return _flattest(plan, drawn)
    outcome = _solved(plan, drawn, place_components(plan, drawn), backend, checks)
    if isinstance(outcome, _Conflict) and plan.family.moves and plan.constraints:
        with step("retrying with components moved for the constraints alone"):
            outcome = _solved(plan, drawn, _closest(plan, drawn), backend, checks)
    if isinstance(outcome, Fit):
        return outcome
    with step("explaining the conflict"):
        error = _explained(plan, outcome, _sufficient(plan, drawn, outcome, backend), backend)
    raise error


def _flattest(plan: Plan, drawn: Mapping[str, Drawn]) -> Fit:
    assert plan.correction and plan.correction.flattest
    mixture = plan.correction.flattest
    found, basis = plan.correction.projection, Basis(mixture.components, mixture.weights)
    gap = found.gap / max(found.divergence, 1.0)
    solution = Solution(mixture.weights, found.divergence, gap, "optimal", 0)
    about = describe(plan, basis, mixture.weights, mixture, None)
    return Fit(plan, drawn, basis, solution, mixture, about, 0.0)


def _explained(plan: Plan, conflict: _Conflict, first: Widening, backend: Backend) -> ConflictError:
    problem = conflict.problem

    def least(bands: Sequence[Band], cap: Floats | None = problem.cap) -> Widening:
        return least_widening(replace(problem, bands=tuple(bands), cap=cap), backend)

    span = plan.model_span if problem.cap is not None else None
    limit = Limit(span, partial(least, cap=None)) if span else None
    what, within = f"{plan.family.name} on this table meets", problem.bands[: len(plan.constraints)]
    return explain(plan, what, within, conflict.facts, least, first, limit)


def _sufficient(
    plan: Plan, drawn: Mapping[str, Drawn], conflict: _Conflict, backend: Backend
) -> Widening:
    """The least widening, and more where the saved model needs it, as estimated bands do."""
    amount, basis = conflict.widening.amount, conflict.basis
    batches = (drawn[name].train.functions for name in plan.constraints)
    if plan.banded or not 0 < amount < 1 or all(exactly(own, basis) for own in batches):
        return conflict.widening
    with suppress(SolverError):
        for _ in range(_MOST_WIDENINGS):
            wider = {name: own + 1.0001 * amount for name, own in plan.constraints.items()}
            trial = _solved(replace(plan, constraints=wider), drawn, basis, backend)
            if isinstance(trial, Fit):
                break
            amount += 2 * trial.widening.amount
    return replace(conflict.widening, amount=amount)


def _closest(plan: Plan, drawn: Mapping[str, Drawn]) -> Basis:
    """Components that have moved to match the constrained touchstones, and nothing else."""
    losses = tuple((1.0, Squared(name)) for name in plan.constraints)
    alone = replace(plan, losses=losses, terms={}, constraints={})
    return place_components(alone, drawn, constrained=True)


def _solved(
    plan: Plan,
    drawn: Mapping[str, Drawn],
    basis: Basis,
    backend: Backend,
    checks: Answered | None = None,
) -> Fit | _Conflict:
    began = time.perf_counter()
    while True:
        with step("compiling the problem"):
            problem, facts = compile_problem(plan, drawn, basis)
        try:
            for attempt in itertools.count():
                with step("retrying with corrected bands" if attempt else "solving"):
                    solution = solve(problem, backend)
                while closer := finer(problem, basis, solution):
                    basis = closer
                better = corrected(plan, drawn, problem, basis, solution, attempt)
                if facts and not better:
                    better = with_corrected_facts(facts, problem, basis, solution, attempt)
                if not better:
                    break
                problem = better
        except BandConflictError as conflict:
            if basis.sharper is None:
                return _Conflict(problem, facts, conflict.widening, basis)
            with step("retrying with sharper components"):
                basis = basis.sharper()
            continue
        except TooManyWeightsError:
            if basis.smaller is None:
                raise
            with step("retrying with fewer components"):
                basis = basis.smaller()
            continue
        seconds, solution = time.perf_counter() - began, as_saved(problem, basis, solution)
        mixture, comparison = basis.mixture(solution.weights).compact(), None
        if plan.known and not plan.banded:
            mixture = meeting_facts(plan, mixture, fixed=basis.size is not None)
        if checks:
            with step("checking the answers"):
                comparison = compare(mixture, plan.table, checks, stream(plan.spec.seed, "compare"))
        about = describe(plan, basis, solution.weights, mixture, comparison)
        over = len(storage.to_bytes(mixture, about)) - basis.size if basis.size else 0
        if over <= 0:
            return Fit(plan, drawn, basis, solution, mixture, about, seconds, comparison)
        if plan.known and not plan.banded and over > _FEW_BYTES:
            with step("retrying with bytes kept for the facts"):
                plan = replace(plan, reserved=plan.reserved + 3 * over // 2)
                basis = place_components(plan, drawn)
            continue
        # New weights can compress a few bytes worse than the ones that the family measured.
        with step("retrying without the lightest component"):
            basis = basis.without(int(np.argmin(np.where(solution.weights, solution.weights, 2))))


def make_task(
    plan: Plan, goals: tuple[Goal, ...] = (), *, constrained: bool = False, spare: bool = False
) -> Task:
    """What the plan's family is told."""
    return Task(
        plan.table,
        stream(plan.spec.seed, "model"),
        goals,
        plan.terms,
        facts=bool(plan.banded),
        sharp=any(known.certain for known in plan.banded),
        constrained=constrained or bool(plan.banded or plan.constraints),
        spare=spare,
        measure=partial(saved_size, plan),
    )


def place_components(plan: Plan, drawn: Mapping[str, Drawn], constrained: bool = False) -> Basis:
    """The family's components for the plan's objective, with heavy tails if they move."""
    spare = any(drawn[loss.touchstone].spare for _, loss in plan.losses)
    task = partial(make_task, goals=_goals(plan, drawn), constrained=constrained, spare=spare)
    if not plan.family.moves or plan.table.domain:
        return build(plan, task(plan))
    reserved = plan.reserved + bytes_for_tails(plan.table, budget(plan))
    basis = build(plan, task(replace(plan, reserved=reserved)))

    def fits(mixture: Mixture) -> bool:
        return not basis.size or saved_size(plan, mixture.compact()) <= basis.size

    longer = with_tails(basis.mixture(basis.start), plan.table, fits)
    return replace(basis, components=longer.components)


def build(plan: Plan, task: Task) -> Basis:
    """`Family.build`, refused if its result breaks the contract."""
    with step("placing components"), placed(plan.model_span):
        basis = plan.family.build(task)
    if not isinstance(basis, Basis):
        raise PluginError(f"the family {plan.family.name} must return tdl.api.Basis")
    if not ((basis.start > 0).all() and abs(basis.start.sum() - 1) < 1e-6):
        raise PluginError(f"the starting weights of {plan.family.name} must be positive shares")
    return basis


def _goals(plan: Plan, drawn: Mapping[str, Drawn]) -> tuple[Goal, ...]:
    """A loss is on its touchstone's spare functions, if it has any."""
    losses = sorted(plan.losses, key=repr)
    if "divergence" in plan.terms and not losses:
        losses = [(1.0, Abs(name)) for name in sorted(drawn) if name not in plan.constraints]
    goals = []
    for coefficient, loss in losses:
        batch = drawn[loss.touchstone].spare or drawn[loss.touchstone].train
        if len(batch.targets):
            goals.append(loss.goal(batch.functions, batch.targets, coefficient, plan.table))
    if goals and plan.correction and not plan.banded:
        goals += fact_goals(plan)
    for name, epsilon in sorted(plan.constraints.items()):
        batch = drawn[name].train
        if count := len(batch.targets):
            steep = np.full(count, _STEEPNESS)
            goals.append(Goal(batch.functions, batch.targets, steep, _MARGIN * epsilon))
    return tuple(goals)
