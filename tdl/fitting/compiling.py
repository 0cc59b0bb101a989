"""From a plan, its counted functions and a family's components to the one convex problem."""

from collections.abc import Mapping

import numpy as np

from tdl.arrays import Floats
from tdl.convex.problem import Band, Likelihood, Loss, Problem, Quadratic
from tdl.errors import PluginError, SpecError
from tdl.events.functions import BUDGET, Functions
from tdl.events.halfspaces import Halfspaces
from tdl.fitting.drawing import Drawn, stream
from tdl.fitting.fact_bands import FactBands
from tdl.fitting.plan import Plan
from tdl.plugin.contracts import Basis

MOST_ENTRIES = 500_000_000
# With fewer points than this for each component, integrating is noisier than the twins are.
_LEAST_POINTS = 8192


def check_size(plan: Plan, functions: int, basis: Basis) -> None:
    """Refuse a problem whose matrices would not fit in memory. A fact's row is sparse."""
    functions, components = functions + len(plan.known) // 8, len(basis.components)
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
    losses = []
    for coefficient, loss in sorted(plan.losses, key=repr):
        counted = used[loss.touchstone]
        if count := len(counted.targets):
            goal = loss.goal(counted.functions, counted.targets, coefficient)
            matrix = matrices[loss.touchstone]
            losses.append(Loss(matrix, goal.targets, goal.scale / count, goal.epsilon, goal.power))
    bands = [
        Band(matrices[name], used[name].targets - epsilon, used[name].targets + epsilon)
        for name, epsilon in plan.constraints.items()
    ]
    facts = FactBands(plan.known, basis) if plan.known else None
    likelihood, constant = _likelihood(plan, basis) if "nll" in plan.terms else (None, 0.0)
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
    """Near a warm start, many halfspaces are their twins' form, shifted to be right there."""
    many = len(functions) * len(basis.components) * _LEAST_POINTS > BUDGET
    if basis.warm and many and isinstance(functions, Halfspaces):
        matrix = basis.per_variable(functions.gaussian_expectations)
        matrix += functions.defect(basis.mixture(basis.start))[:, None]
        return matrix
    return basis.per_variable(functions.expectations)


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
