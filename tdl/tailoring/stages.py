"""The whole of tailoring: warps, a start by EM, the descent, and the budget."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Floats
from tdl.data.table import Table
from tdl.errors import SpecError
from tdl.mixture.grain import Grain
from tdl.problem.algebra import serial_blas
from tdl.progress import announce
from tdl.registry.contracts import Basis, Task, sample_rows
from tdl.tailoring.descent import descend
from tdl.tailoring.likelihood import Likelihood
from tdl.tailoring.pulls import RowPull, goal_pulls
from tdl.tailoring.state import Frame, State
from tdl.tailoring.validation import validated
from tdl.tailoring.warps import WarpFitter

MOST_COMPONENTS = 2000
COARSE = Grain(centre=16, width=3, mass=2, weight=2**10)
FINE = Grain(centre=1024, width=256, mass=256, weight=2**16)
KNOT_SHARE = 0.4
FLOOR = 2e-10
STEPS, BATCH, ROWS = 3000, 512, 16
NARROWEST = 0.02
TOLERANCE = 0.15
_MARGIN = 24


@dataclass(frozen=True, eq=False)
class TailoredBasis(Basis):
    """The weights see the likelihood of at most `rows` rows."""

    rows: int = 0

    def likelihood(self, table: Table, rng: np.random.Generator) -> tuple[Floats, Floats]:
        return super().likelihood(table.take(sample_rows(table, self.rows, rng)), rng)


def run(task: Task, components: int | None, size: int | None) -> Basis:
    table, rng = task.table, task.rng
    grain = FINE if size is None else COARSE
    if task.constrained:
        grain = replace(grain, weight=2**30)
    nll = task.terms.get("nll", 0.0)
    exact = bool(task.goals) and (size or components) is not None
    with serial_blas():
        frame = _frame(task, grain, size, exact)
        most = components or min(
            MOST_COMPONENTS, len(table.values), _affordable(task, frame, grain, size)
        )
        if exact or components:
            announce("starting from the likelihood")
            sample = Likelihood(frame, table.take(sample_rows(table, 4000 + 8 * most, rng)), rng)
            state = sample.grown(sample.single(), most, 4 if task.goals else 12)
        else:
            state = validated(
                task, [frame] if task.goals else [frame, _frame(task, grain, size, None)], most
            )
            frame = state.frame

        def resize(state: State, grow: bool = exact and components is None) -> State:
            return (
                state
                if size is None
                else _within(task, state, grain, size, components, len(table.values) * grow)
            )

        if task.goals:
            pulls = list(goal_pulls(frame, task.goals, BATCH, rng))
            if nll:
                pulls.append(
                    RowPull(
                        frame,
                        table.take(sample_rows(table, 50_000, rng)),
                        nll,
                        ROWS * max(1, min(8, nll / 0.01)),
                        rng,
                    )
                )
            steps = int(STEPS * min(1, 0.2 + len(state) / 200))
            state = descend(state, pulls, steps, grain, resize)
        elif components:
            state = Likelihood(frame, table.take(sample_rows(table, 50_000, rng)), rng).improved(
                state, 60
            )
        mixture = resize(state, False).mixture(grain)
    return TailoredBasis(
        mixture.components,
        mixture.weights,
        grain=grain,
        size=size,
        warm=True,
        notes=("the weights are optimal for these components; their places are a local optimum",),
        rows=4000 if task.goals else 20_000,
    )


def _frame(task: Task, grain: Grain, size: int | None, exact: bool | None) -> Frame:
    table = task.table
    fitters = {p: WarpFitter(table, p) for p, column in enumerate(table.columns) if column.numeric}
    tolerance = math.inf if exact is None else FLOOR * len(table.columns) if exact else TOLERANCE / table.rows

    def at(tolerance: float) -> Frame:
        return Frame(table.columns, {p: f.fit(tolerance) for p, f in fitters.items()}, NARROWEST)

    def cost(frame: Frame) -> int:
        return task.measure(State(frame, np.zeros((frame.masses.stop, 1), np.float32)).mixture(grain))

    frame = at(tolerance)
    if size is not None:
        least = cost(at(math.inf))
        while tolerance < 1 and cost(frame) > least + KNOT_SHARE * (size - least):
            tolerance *= 2.5
            frame = at(tolerance)
    return frame


def _affordable(task: Task, frame: Frame, grain: Grain, size: int | None) -> int:
    if size is None:
        return 256
    single = State(frame, np.zeros((frame.masses.stop, 1), np.float32))
    each = 0.6 + 1.25 * len(frame.warps) + 0.5 * len(frame.run) + 3 * task.constrained
    return max(1, int((size - task.measure(single.mixture(grain))) / each))


def _within(
    task: Task, state: State, grain: Grain, size: int, components: int | None, most: int
) -> State:
    """With the lightest components dropped, or the heaviest split up to `most`, to fill `size`."""

    def measure(state: State) -> int:
        return task.measure(state.mixture(grain).compact()) + _MARGIN

    order, used = np.argsort(-state.table[0]), measure(state)
    least = measure(state.take(order[:1]))
    if least > size or (components and used > size):
        needed = (
            f"{components} components need {used:,}"
            if components
            else f"one component needs {least:,}"
        )
        raise SpecError(
            f"the model cannot fit in {size:,} bytes: {needed}",
            hint="raise `size`, or model fewer columns",
        )
    each = max(used - least, 1) / max(len(state) - 1, 1)
    if (count := min(len(state) + int((size - used) / each), most, MOST_COMPONENTS)) > len(state):
        return state.split(count, task.rng)
    while used > size:
        state = state.take(
            np.argsort(-state.table[0])[: max(1, len(state) - math.ceil((used - size) / each))]
        )
        used = measure(state)
    return state
