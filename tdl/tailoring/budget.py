"""Sharing a budget of bytes between the warps and the components."""

import math
from dataclasses import dataclass

import numpy as np

from tdl.errors import SpecError
from tdl.mixture.grain import Grain
from tdl.registry.contracts import Task
from tdl.tailoring.state import Frame, State
from tdl.tailoring.warps import WarpFitter

MOST_COMPONENTS = 2000
_WARP_SHARE = 0.4
# Bytes kept free, since the solver's weights will compress a little differently.
_MARGIN = 24


@dataclass(frozen=True, eq=False)
class Budget:
    """`size` is None if there is no limit."""

    task: Task
    grain: Grain
    size: int | None

    @property
    def most(self) -> int:
        """With few columns, more components than this would cost much time and add little."""
        return MOST_COMPONENTS if self.size is None else min(MOST_COMPONENTS, 400 + self.size // 10)

    def frame(self, tolerance: float | None = None) -> Frame:
        """Warps at this tolerance, by default each column's noise; looser if they are too big."""
        table = self.task.table
        fitters = {p: WarpFitter(table, p) for p, c in enumerate(table.columns) if c.numeric}

        def at(slack: float) -> Frame:
            warps = {p: each.fit(slack * (tolerance or each.noise)) for p, each in fitters.items()}
            return Frame(table.columns, warps)

        if self.size is None:
            return at(1.0)
        plainest = at(math.inf)
        least = self._used(State.single(plainest))
        most = least + _WARP_SHARE * (self.size - least)
        frames = (at(2.5**step) for step in range(20))
        return next((f for f in frames if self._used(State.single(f)) <= most), plainest)

    def estimate(self, frame: Frame) -> int:
        """About how many components there is room for."""
        if self.size is None:
            return self.most
        each = 0.5 + 0.95 * len(frame.warps) + 0.4 * len(frame.run) + 3 * self.task.constrained
        room = self.size - self._used(State.single(frame))
        return int(np.clip(room / each, 1, self.most))

    def filled(self, state: State, least: int, most: int) -> State:
        """With the heaviest components split, or the lightest dropped, to just fill the budget."""
        if self.size is None:
            return state
        used, bare = self._used(state), self._used(state.heaviest(1))
        each = max(used - bare, 1) / max(len(state) - 1, 1)
        if (count := min(len(state) + int((self.size - used) / each), most)) > len(state):
            return state.split(count, self.task.rng)
        while used > self.size:
            if len(state) <= least:
                raise SpecError(
                    f"the model cannot fit in {self.size:,} bytes: with "
                    f"{len(state):,} component{'s' * (len(state) > 1)} it needs {used:,}",
                    hint="raise `size`, or model fewer columns",
                )
            state = state.heaviest(max(least, len(state) - math.ceil((used - self.size) / each)))
            used = self._used(state)
        return state

    def _used(self, state: State) -> int:
        return self.task.measure(state.mixture(self.grain).compact()) + _MARGIN
