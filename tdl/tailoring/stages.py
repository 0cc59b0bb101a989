"""The whole of tailoring: warps, a start by EM, and the descent."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from tdl.arrays import Floats
from tdl.convex.problem import Matrix
from tdl.events.halfspaces import Halfspaces
from tdl.plugin.contracts import Basis, Task, sample_rows
from tdl.progress import announce
from tdl.table.table import Table
from tdl.tailoring.budget import Budget
from tdl.tailoring.descent import USUAL_STEPS, descend
from tdl.tailoring.likelihood import Likelihood
from tdl.tailoring.pulls import Pull, RowPull, goal_pulls
from tdl.tailoring.state import Frame, State
from tdl.tailoring.validation import GUARDS, Candidate, Validation
from tdl.tailoring.warps import WarpFitter
from tdl.threads import serial_blas

# The squared error that is worth a knot, for each column of the table. Ranges feel a column's
# detail down to its sampling noise, so theirs is divided by the rows; sums hardly feel it.
RANGE_TOLERANCE, SUM_TOLERANCE = 3e-6, 3e-6
MOST_VALIDATED = 256
GENEROSITY = 3
# The widest component, in spacings between components.
_OVERLAP = 3
# How far the solver may raise a weight that was set on better evidence than its problem holds.
_TRUST = 1.05
_MOST_FREE = 900
BATCH, ROWS, LEAST_STEPS = 512, 16, 400


@dataclass(frozen=True, eq=False)
class TailoredBasis(Basis):
    """The weights see the likelihood of at most `rows` rows."""

    rows: int = 0

    def likelihood(self, table: Table, rng: np.random.Generator) -> tuple[Floats, Floats]:
        return super().likelihood(table.take(sample_rows(table, self.rows, rng)), rng)


def run(task: Task, components: int | None, size: int | None) -> Basis:
    budget = Budget.of(task, size)
    stack = not (task.goals or task.constrained or components or size)
    with serial_blas():
        if components or (size and task.goals):
            state, budget = _at_capacity(task, budget, components)
        elif task.goals:
            state = _generalising(task, budget)
        else:
            state = _likeliest(task, budget, stack)
        mixture = budget.filled(state, components or 1, 0).mixture(budget.quantizer)
    rows = 2000 if task.goals else 20_000
    notes = ["the weights are optimal for these components, whose places are a local optimum"]
    # Halfspaces enter the weights' problem in a form that is accurate only near these weights. Free
    # weights would also overfit a relative loss, or any loss with few functions to each weight.
    uneven = any(np.ptp(goal.scale) for goal in task.goals)
    delicate = any(_sums(task)) or uneven or len(mixture.weights) > _MOST_FREE
    if capped := stack or (task.spare and delicate and not task.constrained):
        evidence = "cross-validation" if stack else "the descent"
        notes.append(f"each weight is capped at {_TRUST} times the one that {evidence} gave")
    if "nll" in task.terms and task.table.rows > rows:
        notes.append(f"the weights' nll is over {rows:,} of the {task.table.rows:,} rows")
    start, spread = _guarded(mixture.weights) if stack else (mixture.weights, None)
    return TailoredBasis(
        mixture.components,
        start,
        cap=_TRUST * start if capped else None,
        spread=spread,
        quantizer=budget.quantizer,
        size=size,
        warm=True,
        notes=tuple(notes),
        rows=rows,
    )


def _guarded(weights: Floats) -> tuple[Floats, Matrix]:
    """Variables that each carry the guards' share, which the rows alone would take away."""
    from scipy import sparse

    guards, rest = weights[:GUARDS], weights[GUARDS:]
    carried = sparse.csr_array(np.outer(guards, np.ones(len(rest))))
    spread = sparse.vstack([carried, sparse.eye_array(len(rest)) * rest.sum()])
    return rest / rest.sum(), sparse.csr_array(spread)


def _at_capacity(task: Task, budget: Budget, components: int | None) -> tuple[State, Budget]:
    """As close to the table as the given number of components, or of bytes, allows."""
    table, rng = task.table, task.rng
    sums = bool(task.goals) and all(_sums(task))

    def tolerance(warp: WarpFitter) -> float:
        if sums:
            # Halfspaces have a closed form where the warps are straight.
            return math.inf if warp.light else SUM_TOLERANCE * len(table.columns)
        close = RANGE_TOLERANCE * len(table.columns) / min(table.rows, 100_000)
        return close if task.goals and budget.size else warp.noise

    frame = budget.frame(tolerance)
    most = components or min(budget.most, len(table.values))
    count = components or min(most, budget.estimate(frame))
    budget = budget.refined(frame, count)
    if any(_sums(task)) and not all(warp.straight for warp in frame.warps.values()):
        # A twin is true to a component only where the warp hardly bends across it.
        frame = Frame(frame.columns, frame.warps, _OVERLAP * count ** (-1 / len(frame.columns)))
    announce("starting from the likelihood")
    rows = 4000 + 4 * count if task.goals else 50_000
    likelihood = Likelihood(frame, table.take(sample_rows(table, rows, rng)), rng)
    if not task.goals:
        return likelihood.improved(likelihood.grown(likelihood.single(), count, 20), 60), budget
    # Many components are there to follow detail, so they start narrow.
    narrowing, widening = (0.7, 1.3) if count > 100 else (1.0, 1.0)
    passes = int(np.clip(1000 / count, 4, 30))
    state = likelihood.grown(likelihood.single(), count, passes, narrowing).widened(widening)
    state.confine()
    if not (budget.size or task.constrained):
        state = state.restrained(table.rows)
    # Steps on few components are cheap, so there are more of them, and larger.
    ease = 200 / count if len(table.values) > 5000 else 1
    steps = int(USUAL_STEPS * np.clip(ease, 1, 2.5))
    pulls = _pulls(task, state, int(BATCH * max(1 + sums, min(ease, 3))))
    # A little room is left, so that no component need be dropped once they have settled.
    resize = partial(budget.filled, least=components or 1, most=most, spare=0.008)
    return descend(state, pulls, steps, budget.quantizer, resize), budget


def _generalising(task: Task, budget: Budget) -> State:
    """With about as many components as held-out rows support, and none narrower than they do."""
    table, rng = task.table, task.rng
    sample, frame = table.take(sample_rows(table, 8000, rng)), budget.frame(lambda warp: warp.noise)
    validation, most = Validation(sample, 600, 8, rng), min(MOST_VALIDATED, table.rows)
    state = max(
        validation.ladder(frame, max(1, most // GENEROSITY), 1), key=validation.score
    ).states[0]
    state = Likelihood(frame, sample, rng).grown(state, min(most, GENEROSITY * len(state)), 8)
    state = state.restrained(table.rows)
    steps = int(min(USUAL_STEPS, LEAST_STEPS + 4 * len(state) * min(1, table.rows / 5000)))
    return descend(state, _pulls(task, state, BATCH), steps, budget.quantizer, lambda s: s)


def _likeliest(task: Task, budget: Budget, stack: bool) -> State:
    """The fit that gives held-out rows most likelihood, with fitted warps or with straight ones."""
    table, rng = task.table, task.rng
    sample = table.take(sample_rows(table, 40_000, rng))
    validation, candidates = Validation(sample, 2000 + len(sample.values) // 8, 20, rng), []
    for frame in (budget.frame(lambda warp: math.inf), budget.frame(lambda warp: warp.noise)):
        most = MOST_VALIDATED * (2 if table.rows <= 10_000 else 1)
        most = min(most, 1 + table.rows // 4, budget.estimate(frame))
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
