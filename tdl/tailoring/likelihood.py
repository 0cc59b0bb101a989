"""Expectation-maximisation, which starts the descent and chooses the number of components."""

from dataclasses import replace

import numpy as np

from tdl.arrays import Floats
from tdl.table.table import Table
from tdl.tailoring.pulls import RowPull
from tdl.tailoring.state import Frame, State
from tdl.threads import in_parallel

# Each component is given this many imaginary rows, of the typical width and the overall shares.
PRIOR_ROWS = 1.0


class Likelihood:
    """One table's rows, laid out for EM steps."""

    def __init__(self, frame: Frame, table: Table, rng: np.random.Generator) -> None:
        self._frame, self._rng = frame, rng
        self._rows = RowPull(frame, table, len(table.values), len(table.values), rng)
        self._strands = np.array_split(
            np.arange(len(table.values)), 4 if len(table.values) > 1500 else 1
        )

    def single(self) -> State:
        return self.improved(State.single(self._frame), 4)

    def grown(self, state: State, count: int, steps: int, narrowing: float = 1.0) -> State:
        """Doubled, with `steps` of EM each time, until there are `count` components.

        Narrowing the components before each step makes them share out the rows more as k-means
        would, so that they can follow finer detail than the likelihood alone would give them.
        """
        while len(state) < count:
            state = state.split(min(2 * len(state), count), self._rng)
            for _ in range(steps):
                state = self.improved(state.widened(narrowing), 1)
        return state

    def improved(self, state: State, steps: int) -> State:
        """The likelihood's gradient holds EM's sufficient statistics."""
        frame = self._frame
        for _ in range(steps):
            state.confine()
            natural = state.natural()
            sharpness = 1 / natural[frame.widths]

            def gather(
                rows: np.ndarray,
                state: State = state,
                natural: Floats = natural,
                sharpness: Floats = sharpness,
            ) -> Floats:
                gradient = np.zeros_like(natural)
                self._rows.add(state, natural, sharpness, rows, gradient)
                return gradient

            sums = -np.sum(in_parallel(gather, self._strands), axis=0, dtype=float)
            table, rows = np.empty_like(natural), np.maximum(sums[0], 0) + 1e-3
            table[0] = np.log(rows)
            counts = np.maximum(sums[frame.masses] * natural[frame.masses], 0)
            overall = counts.sum(axis=1, keepdims=True) + 1e-2
            table[frame.masses] = np.log(counts + PRIOR_ROWS * overall / frame.summed(overall))
            seen = np.tile(rows, (len(frame.warps), 1))
            for position, slot in frame.slot.items():
                if position in frame.states:
                    seen[slot] = counts[frame.states[position].start] + 1e-3
            widths, shift = natural[frame.widths], sums[frame.centres] / seen
            table[frame.centres] = natural[frame.centres] + widths * shift
            variances = widths**2 * np.maximum(1 + sums[frame.widths] / seen - shift**2, 1e-3)
            typical = np.average(variances, axis=1, weights=seen, keepdims=True) if len(seen) else 0
            table[frame.widths] = (
                np.log((seen * variances + PRIOR_ROWS * typical) / (seen + PRIOR_ROWS)) / 2
            )
            state = replace(state, table=table)
        state.confine()
        return state
