"""Holding the saved model, and not only the solver's weights, to what the spec promises.

The solver sees estimated expectations where there is no closed form, and weights before they are
rounded. So each `subject to` is measured on the saved mixture. If it is broken, its band is moved
by the defect between the two (Stetter, 1978), narrowed a little, and solved again.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tdl.arrays import Floats
from tdl.convex.master import Iterate, assemble, verify
from tdl.convex.problem import Problem
from tdl.convex.solve import Solution
from tdl.convex.subproblem import PrimalDual
from tdl.errors import SolverError
from tdl.events.functions import Functions
from tdl.fitting.drawing import Drawn
from tdl.fitting.plan import Plan
from tdl.known.bands import FactBands
from tdl.known.measures import AsAsked
from tdl.known.nudging.newton import ESTIMATED
from tdl.plugin.contracts import Basis
from tdl.progress import log

MOST_CORRECTIONS = 10
# A band may be broken by this much, which is the solver's own accuracy.
_SLACK = 1e-6
_FINEST_WEIGHT = 2**24


def saved_weights(basis: Basis, weights: Floats) -> Floats:
    """The solver's variables at which the basis gives the mixture as it is saved."""
    if basis.quantizer is None or basis.spread is not None:
        return weights
    rounded = basis.quantizer.round_weights(basis.mixture(weights).weights)
    return np.asarray((rounded / rounded.sum() - basis.floor * basis.start) / (1 - basis.floor))


def as_saved(problem: Problem, basis: Basis, solution: Solution) -> Solution:
    """With the objective and the gap of the saved weights. The status stays the solver's."""
    if (weights := saved_weights(basis, solution.weights)) is solution.weights:
        return solution
    found, floor = _assessed(problem, np.maximum(weights, 0) if problem.divergence else weights)
    bound = solution.objective - solution.gap * max(abs(solution.objective), floor)
    gap = max(found.objective - bound, 0.0) / max(abs(found.objective), floor)
    return replace(solution, objective=found.objective, gap=gap)


def finer(problem: Problem, basis: Basis, solution: Solution) -> Basis | None:
    """The basis with more digits to a weight, if rounding breaks a band and more can be had."""
    quantizer = basis.quantizer
    if quantizer is None or quantizer.weight >= _FINEST_WEIGHT or not problem.bands:
        return None
    if _assessed(problem, saved_weights(basis, solution.weights))[0].violation <= _SLACK:
        return None
    return replace(
        basis, quantizer=replace(quantizer, weight=min(16 * quantizer.weight, _FINEST_WEIGHT))
    )


def corrected(
    plan: Plan,
    drawn: Mapping[str, Drawn],
    problem: Problem,
    basis: Basis,
    solution: Solution,
    attempt: int,
) -> Problem | None:
    """The problem with corrected bands, or None if the saved mixture meets every `subject to`."""
    mixture, bands = basis.mixture(solution.weights).compact(), list(problem.bands)
    for place, (name, epsilon) in enumerate(plan.constraints.items()):
        counted = drawn[name].train
        if not len(counted.targets):
            continue
        values, errors = counted.functions.integrate(mixture)
        # An epsilon that is finer than the integration can be checked only to that accuracy.
        allowed = epsilon + _SLACK + np.where(4 * errors > epsilon, errors, -errors / 2)
        if (excess := float((np.abs(values - counted.targets) - allowed).max())) <= 0:
            continue
        log(f"as saved, {name} is off by {excess:.2g} more than {epsilon:g}")
        if attempt >= MOST_CORRECTIONS:
            raise SolverError(
                f"the saved model breaks `subject to {name} within {epsilon:g}` by {excess:.2g}",
                hint="widen it, or give the model more components",
            )
        centres = counted.targets - values + bands[place].matrix @ solution.weights
        reach = epsilon - np.minimum(errors + 0.002 * epsilon * (2**attempt - 1), epsilon / 2)
        bands[place] = replace(bands[place], low=centres - reach, high=centres + reach)
    same = all(new is old for new, old in zip(bands, problem.bands, strict=True))
    return None if same else replace(problem, bands=tuple(bands))


def with_corrected_facts(
    facts: FactBands, problem: Problem, basis: Basis, solution: Solution, attempt: int
) -> Problem | None:
    """The same for facts that compare columns, whose bands are the problem's last."""
    if not any(fact.compares for fact in facts.known):
        return None
    saved = AsAsked(basis.mixture(solution.weights).compact())
    asked, owners = FactBands(facts.known, saved).at(0.0)
    bands, worst = list(problem.bands), 0.0
    for place, (band, own) in enumerate(zip(asked, owners, strict=True), len(bands) - len(asked)):
        values = band.matrix @ saved.start
        estimated = np.array([facts.known[i].compares for i in own])
        worst = max(
            worst, (np.abs(values - np.clip(values, band.low, band.high)) * estimated).max()
        )
        defect = (bands[place].matrix @ solution.weights - values) * estimated
        bands[place] = replace(bands[place], low=band.low + defect, high=band.high + defect)
    # The integration is itself uneven, so each further try is allowed a little more.
    if worst <= ESTIMATED * 1.5**attempt:
        return None
    log(f"as saved, a fact that compares columns is off by {worst:.2g}")
    if attempt >= MOST_CORRECTIONS:
        message = f"the saved model breaks a fact that compares columns by {worst:.2g}"
        raise SolverError(message, hint="give it a tolerance, with `within`")
    return replace(problem, bands=tuple(bands))


def exactly(functions: Functions, basis: Basis) -> bool:
    """Whether the solver's bands on these functions are the saved model's, but for rounding."""
    return not functions.integrate(basis.mixture(basis.start))[1].any()


def _assessed(problem: Problem, weights: Floats) -> tuple[Iterate, float]:
    """Any weights' objective and violation, and the floor under a relative gap's divisor."""
    master = assemble(problem)
    with np.errstate(all="ignore"):
        answer = PrimalDual(weights, np.zeros(len(master.banded)))
        return verify(master, answer, np.flatnonzero(weights))[0], master.floor
