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
from tdl.tailoring.budget import MOST_COMPONENTS, Budget
from tdl.tailoring.descent import descend
from tdl.tailoring.likelihood import Likelihood
from tdl.tailoring.pulls import Pull, RowPull, goal_pulls
from tdl.tailoring.state import State
from tdl.tailoring.validation import validated

COARSE = Grain(centre=16, width=3, mass=2, weight=2**10)
FINE = Grain(centre=512, width=128, mass=128, weight=2**16)
# Squared errors that are worth a knot, for each column: ranges feel a column's detail, and sums
# of columns hardly do.
RANGE_TOLERANCE, SUM_TOLERANCE = 4e-10, 3e-7
# Over the number of rows, this is about the squared error that sampling alone gives a column.
NOISE = 0.15
MOST_VALIDATED = 256
STEPS, BATCH, ROWS = 1600, 512, 16
SMALL_STEPS = 300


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
    with serial_blas():
        if components or (size and task.goals):
            state = _at_capacity(task, budget, components)
        else:
            state = _generalising(task, budget)
        mixture = budget.filled(state, components or 1, 0).mixture(budget.grain)
    rows = 2000 if task.goals else 20_000
    notes = ["the weights are optimal for these components, whose places are a local optimum"]
    if "nll" in task.terms and task.table.rows > rows:
        notes.append(f"the weights' nll is over {rows:,} of the {task.table.rows:,} rows")
    return TailoredBasis(
        mixture.components,
        mixture.weights,
        grain=budget.grain,
        size=size,
        warm=True,
        notes=tuple(notes),
        rows=rows,
    )


def _at_capacity(task: Task, budget: Budget, components: int | None) -> State:
    """As close to the table as the given number of components, or of bytes, allows."""
    table, rng = task.table, task.rng
    sums = all(isinstance(part, Halfspaces) for g in task.goals for part, _ in g.functions.parts())
    close = len(table.columns) * (SUM_TOLERANCE if sums else RANGE_TOLERANCE)
    frame = budget.frame(close if task.goals and budget.size else NOISE / table.rows)
    most = components or min(MOST_COMPONENTS, len(table.values))
    count = components or min(most, budget.estimate(frame))
    announce("starting from the likelihood")
    rows = 4000 + 4 * count if task.goals else 50_000
    likelihood = Likelihood(frame, table.take(sample_rows(table, rows, rng)), rng)
    state = likelihood.grown(likelihood.single(), count, 4 if task.goals else 15)
    if not task.goals:
        return likelihood.improved(state, 60)
    # Steps on few components are cheap, so they get more.
    steps = int(STEPS * np.clip(200 / count, 1, 2))
    pulls = _pulls(task, state, BATCH * (1 + sums))
    return descend(state, pulls, steps, budget.grain, lambda s: budget.filled(s, components or 1, most))


def _generalising(task: Task, budget: Budget) -> State:
    """With as many components as held-out rows support, and none narrower than they do."""
    rows = task.table.rows
    frames = [budget.frame(NOISE / rows), *([] if task.goals else [budget.frame(math.inf)])]
    state = validated(task, frames, min(MOST_VALIDATED, rows, budget.estimate(frames[0])))
    if not task.goals:
        return state
    state = state.restrained(rows)
    steps = int(min(STEPS, SMALL_STEPS + 4 * len(state) * min(1, rows / 5000)))
    return descend(state, _pulls(task, state, BATCH), steps, budget.grain, lambda s: s)


def _pulls(task: Task, state: State, batch: int) -> list[Pull]:
    pulls = list(goal_pulls(state.frame, task.goals, batch, task.rng))
    if nll := task.terms.get("nll"):
        sample = task.table.take(sample_rows(task.table, 50_000, task.rng))
        # The more the likelihood weighs, the less noise its gradient can afford.
        pulls.append(RowPull(state.frame, sample, nll, ROWS * np.clip(nll / 0.005, 1, 16), task.rng))
    return pulls
