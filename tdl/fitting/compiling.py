"""From a plan, its counted functions and a family's components to the one convex problem."""

from collections.abc import Mapping

import numpy as np

from tdl.arrays import Floats
from tdl.convex.problem import Band, Likelihood, Loss, Problem, Quadratic
from tdl.errors import PluginError, SpecError
from tdl.events.functions import Functions
from tdl.fitting.drawing import Drawn, stream
from tdl.fitting.plan import Plan
from tdl.known.bands import FactBands
from tdl.known.measures import OnComponents
from tdl.plugin.contracts import Basis, Goal

MOST_ENTRIES = 500_000_000


def check_size(plan: Plan, functions: int, basis: Basis) -> None:
    """Refuse a problem whose matrices would not fit in memory. A fact's row is sparse."""
    functions, components = functions + len(plan.banded) // 8, len(basis.components)
    if (entries := functions * components) > MOST_ENTRIES:
        raise SpecError(
            f"{functions:,} functions on {components:,} components need about "
            f"{entries * 8 / 2**30:.0f} GB; the limit is {MOST_ENTRIES * 8 / 2**30:.1f} GB",
            hint="lower `count`, or use fewer rows or components",
        )


def compile_problem(
    plan: Plan, drawn: Mapping[str, Drawn], basis: Basis
) -> tuple[Problem, FactBands | None]:
    used = {name: drawn[name].train for name in sorted(plan.fitted)}
    check_size(plan, sum(len(counted.targets) for counted in used.values()), basis)
    matrices = {name: _expectations(counted.functions, basis) for name, counted in used.items()}
    likelihood, constant = _likelihood(plan, basis) if "nll" in plan.terms else (None, 0.0)
    losses, logs = list[Loss](), [likelihood] if likelihood else []
    for coefficient, loss in sorted(plan.losses, key=repr):
        counted = used[loss.touchstone]
        if len(counted.targets):
            goal = loss.goal(counted.functions, counted.targets, coefficient, plan.table)
            own, more, shift = _terms(goal, matrices[loss.touchstone])
            losses, logs, constant = losses + own, logs + more, constant + shift
    if logs and logs != [likelihood]:
        likelihood = Likelihood(
            np.vstack([x.matrix for x in logs]), np.hstack([x.scale for x in logs])
        )
    bands = [
        Band(matrices[name], used[name].targets - epsilon, used[name].targets + epsilon)
        for name, epsilon in plan.constraints.items()
    ]
    facts = FactBands(plan.banded, OnComponents(basis)) if plan.banded else None
    problem = Problem(
        start=basis.start,
        quadratic=_quadratic(plan, basis) if "norm" in plan.terms else None,
        losses=tuple(losses),
        likelihood=likelihood,
        divergence=plan.terms.get("divergence", 0.0),
        bands=(*bands, *(facts.at(0.0)[0] if facts else ())),
        cap=basis.cap,
        constant=constant,
        warm=basis.warm,
    )
    return problem, facts


def _expectations(functions: Functions, basis: Basis) -> Floats:
    if basis.warm:
        return basis.per_variable(lambda _: functions.expectations_near(basis.mixture(basis.start)))
    return basis.per_variable(functions.expectations)


def _terms(goal: Goal, matrix: Floats) -> tuple[list[Loss], list[Likelihood], float]:
    """A goal as the problem's terms and a constant. A Poisson deviance is linear less a log."""
    scale = goal.scale / len(goal.targets)
    if goal.poisson is None or not goal.poisson.any():
        return [Loss(matrix, goal.targets, scale, goal.epsilon, goal.power)], [], 0.0
    counts, others = goal.poisson, ~goal.poisson
    lines, targets = (
        np.maximum(matrix[counts], 0) + goal.smoothing,
        goal.targets[counts] + goal.smoothing,
    )
    peaks, doubled = lines.max(axis=1), 2 * scale[counts]
    losses = [
        Loss((doubled @ lines)[None] / doubled.sum(), np.zeros(1), doubled.sum(keepdims=True))
    ]
    if others.any():
        losses.append(Loss(matrix[others], goal.targets[others], scale[others], power=2))
    constant = float(doubled * targets @ (np.log(targets / peaks) - 1))
    return losses, [Likelihood(lines / peaks[:, None], doubled * targets)], constant


def _quadratic(plan: Plan, basis: Basis) -> Quadratic:
    if (norm := basis.norm) is None:
        raise PluginError(f"the family {plan.family.name} says that it has a norm, but gave none")
    coefficient = plan.terms["norm"]
    return norm if coefficient == 1 else Quadratic(lambda *part: coefficient * norm.block(*part))


def _likelihood(plan: Plan, basis: Basis) -> tuple[Likelihood | None, float]:
    logs, shares = basis.likelihood(plan.table, stream(plan.spec.seed, "nll"))
    if np.isnan(logs).any():
        raise PluginError(f"the family {plan.family.name} gave a likelihood of NaN")
    peak = logs.max(axis=1)
    # A row that only its own component reaches says nothing about the weights.
    if not (reached := np.isfinite(peak)).all():
        logs, shares, peak = logs[reached], shares[reached], peak[reached]
    if not len(shares):
        return None, 0.0
    scale = plan.terms["nll"] * shares / shares.sum()
    logs -= peak[:, None]
    return Likelihood(np.exp(logs, out=logs), scale), -float(scale @ peak)
