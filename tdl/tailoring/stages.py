"""The whole of tailoring: warps, a start by EM, and the descent."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Floats
from tdl.data.table import Table
from tdl.mixture.grain import Grain
from tdl.mixture.halfspaces import Halfspaces
from tdl.problem.algebra import serial_blas
from tdl.progress import announce
from tdl.registry.contracts import Basis, Task, sample_rows
from tdl.tailoring.budget import Budget
from tdl.tailoring.descent import USUAL_STEPS, descend
from tdl.tailoring.likelihood import Likelihood
from tdl.tailoring.pulls import Pull, RowPull, goal_pulls
from tdl.tailoring.state import State
from tdl.tailoring.validation import Candidate, Validation

COARSE = Grain(centre=16, width=3, mass=2, weight=2**10)
FINE = Grain(centre=512, width=128, mass=128, weight=2**16)
# Squared errors that are worth a knot, for each column: ranges feel a column's detail, and sums
# of columns hardly do.
RANGE_TOLERANCE, SUM_TOLERANCE = 4e-10, 3e-7
MOST_VALIDATED = 256
GENEROSITY = 3
# How far the solver may raise a weight that was set on better evidence than its problem holds.
_TRUST = 1.05
BATCH, ROWS, LEAST_STEPS = 512, 16, 400


@dataclass(frozen=True, eq=False)
class TailoredBasis(Basis):
    """The weights see the likelihood of at most `rows` rows."""

    rows: int = 0

    def likelihood(self, table: Table, rng: np.random.Generator) -> tuple[Floats, Floats]:
        return super().likelihood(table.take(sample_rows(table, self.rows, rng)), rng)


def run(task: Task, components: int | None, size: int | None) -> Basis:
    grain = FINE if size is None else COARSE
    # Constraints must still hold once the weights are rounded.
    budget = Budget(task, replace(grain, weight=2**30) if task.constrained else grain, size)
    stack = not (task.goals or task.constrained or components or size)
    with serial_blas():
        if components or (size and task.goals):
            state = _at_capacity(task, budget, components)
        elif task.goals:
            state = _generalising(task, budget)
        else:
            state = _likeliest(task, budget, stack)
        mixture = budget.filled(state, components or 1, 0).mixture(budget.grain)
    rows = 2000 if task.goals else 20_000
    notes = ["the weights are optimal for these components, whose places are a local optimum"]
    # Halfspaces enter the weights' problem in a form that is accurate only near these weights.
    if capped := stack or (task.spare and any(_sums(task)) and not task.constrained):
        evidence = "cross-validation" if stack else "the descent"
        notes.append(f"each weight is capped at {_TRUST} times the one that {evidence} gave")
    if "nll" in task.terms and task.table.rows > rows:
        notes.append(f"the weights' nll is over {rows:,} of the {task.table.rows:,} rows")
    return TailoredBasis(
        mixture.components,
        mixture.weights,
        cap=_TRUST * mixture.weights if capped else None,
        grain=budget.grain,
        size=size,
        warm=True,
        notes=tuple(notes),
        rows=rows,
    )


def _at_capacity(task: Task, budget: Budget, components: int | None) -> State:
    """As close to the table as the given number of components, or of bytes, allows."""
    table, rng = task.table, task.rng
    sums = all(_sums(task))
    close = len(table.columns) * (SUM_TOLERANCE if sums else RANGE_TOLERANCE)
    frame = budget.frame(close if task.goals and budget.size else None)
    most = components or min(budget.most, len(table.values))
    count = components or min(most, budget.estimate(frame))
    announce("starting from the likelihood")
    rows = 4000 + 4 * count if task.goals else 50_000
    likelihood = Likelihood(frame, table.take(sample_rows(table, rows, rng)), rng)
    state = likelihood.grown(
        likelihood.single(), count, int(np.clip(1000 / count, 4 if task.goals else 15, 30))
    )
    if not task.goals:
        return likelihood.improved(state, 60)
    if not (budget.size or task.constrained):
        state = state.restrained(table.rows)
    # Steps on few components are cheap, so there are more of them, and larger.
    ease = 200 / count if len(table.values) > 5000 else 1
    steps = int(USUAL_STEPS * np.clip(ease, 1, 2.5))
    pulls = _pulls(task, state, int(BATCH * max(1 + sums, min(ease, 3))))
    return descend(
        state, pulls, steps, budget.grain, lambda s: budget.filled(s, components or 1, most)
    )


def _generalising(task: Task, budget: Budget) -> State:
    """With about as many components as held-out rows support, and none narrower than they do."""
    table, rng = task.table, task.rng
    sample, frame = table.take(sample_rows(table, 8000, rng)), budget.frame()
    validation, most = Validation(sample, 600, 8, rng), min(MOST_VALIDATED, table.rows)
    state = max(
        validation.ladder(frame, max(1, most // GENEROSITY), 1), key=validation.score
    ).states[0]
    state = Likelihood(frame, sample, rng).grown(state, min(most, GENEROSITY * len(state)), 8)
    state = state.restrained(table.rows)
    steps = int(min(USUAL_STEPS, LEAST_STEPS + 4 * len(state) * min(1, table.rows / 5000)))
    return descend(state, _pulls(task, state, BATCH), steps, budget.grain, lambda s: s)


def _likeliest(task: Task, budget: Budget, stack: bool) -> State:
    """The fit that gives held-out rows most likelihood, with fitted warps or with straight ones."""
    table, rng = task.table, task.rng
    sample = table.take(sample_rows(table, 40_000, rng))
    validation, candidates = Validation(sample, 2000 + len(sample.values) // 8, 20, rng), []
    for frame in (budget.frame(math.inf), budget.frame()):
        most = min(MOST_VALIDATED, 1 + table.rows // 4, budget.estimate(frame))
        ladder = list(validation.ladder(frame, most, 2))
        candidates += [validation.stacked(ladder)] if stack else ladder

    def merit(candidate: Candidate) -> float:
        # The warps have seen the held-out rows, which flatters them by about a nat a knot.
        knots = sum(len(warp.scores) for warp in candidate.states[0].frame.warps.values())
        return validation.score(candidate) - knots / table.rows

    state = max(candidates, key=merit).states[0]
    return state if stack else Likelihood(state.frame, sample, rng).improved(state, 20)


def _sums(task: Task) -> list[bool]:
    """For each batch of functions, whether they are halfspaces."""
    return [isinstance(part, Halfspaces) for g in task.goals for part, _ in g.functions.parts()]


def _pulls(task: Task, state: State, batch: int) -> list[Pull]:
    pulls = list(goal_pulls(state.frame, task.goals, batch, task.rng))
    if nll := task.terms.get("nll"):
        sample = task.table.take(sample_rows(task.table, 50_000, task.rng))
        # The more the likelihood weighs, the less noise its gradient can afford.
        pulls.append(
            RowPull(
                state.frame,
                sample,
                nll,
                np.clip(ROWS * max(nll / 0.002, len(state) / 500), ROWS, 256),
                task.rng,
            )
        )
    return pulls
