"""Choosing the number of components, and the warps, by the likelihood of held-out rows."""

from collections.abc import Sequence

import numpy as np

from tdl.progress import announce
from tdl.registry.contracts import Task, sample_rows
from tdl.tailoring.likelihood import Likelihood, held_out
from tdl.tailoring.state import Frame, State

FOLDS = 5
GENEROSITY = 2


def validated(task: Task, frames: Sequence[Frame], most: int) -> State:
    """A fit by EM, in the best of `frames`, with at most `most` components."""
    rng = task.rng
    table = task.table.take(sample_rows(task.table, 10_000 if task.goals else 40_000, rng))
    rows = len(table.values)
    folds = np.array_split(rng.permutation(rows), FOLDS)[: FOLDS if rows < 2000 else 1]
    steps = 10 if task.goals else 25
    best: tuple[float, list[State]] | None = None
    for frame in frames if rows >= 2 * FOLDS else ():
        fits = [
            Likelihood(frame, table.take(np.setdiff1d(np.arange(rows), fold)), rng)
            for fold in folds
        ]
        states, own, falls = [fit.single() for fit in fits], -np.inf, 0
        while True:
            announce(f"validating {len(states[0])} components")
            score = sum(
                held_out(s, table.take(fold)).sum() for s, fold in zip(states, folds, strict=True)
            )
            if best is None or score > best[0]:
                best = score, states
            own, falls = (score, 0) if score > own else (own, falls + 1)
            if falls == 2 or len(states[0]) == most:
                break
            count = min(2 * len(states[0]), most)
            states = [
                fit.grown(state, count, steps) for fit, state in zip(fits, states, strict=True)
            ]
    whole = Likelihood(best[1][0].frame if best else frames[0], table, rng)
    state = best[1][0] if best else whole.single()
    if task.goals:
        return whole.grown(state, min(most, GENEROSITY * len(state)), steps)
    return whole.improved(state, 2 * steps)
