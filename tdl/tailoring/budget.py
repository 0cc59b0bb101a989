"""Sharing a budget of bytes between the warps and the components."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tdl.errors import SpecError
from tdl.model.quantizer import Quantizer
from tdl.plugin.contracts import Task
from tdl.tailoring.state import Frame, State
from tdl.tailoring.warps import WarpFitter

MOST_COMPONENTS = 2000
COARSE = Quantizer(centre=16, width=3, mass=2, weight=2**10)
FINE = Quantizer(centre=512, width=128, mass=128, weight=2**16)
_WARP_SHARE = 0.4
_MANY_ROWS = 20_000
# Bytes kept free, since the solver's weights will compress a little differently.
_MARGIN = 24


@dataclass(frozen=True, eq=False)
class Budget:
    """`size` is None if there is no limit."""

    task: Task
    quantizer: Quantizer
    size: int | None

    @staticmethod
    def of(task: Task, size: int | None) -> "Budget":
        """A large table supports errors small enough to need a finer quantizer."""
        quantizer = FINE if size is None else COARSE.finer(2 if task.table.rows > _MANY_ROWS else 1)
        # Constraints must still hold once the weights are rounded.
        return Budget(
            task, replace(quantizer, weight=2**30) if task.constrained else quantizer, size
        )

    @property
    def most(self) -> int:
        """With few columns, more components than this would cost much time and add little."""
        return MOST_COMPONENTS if self.size is None else min(MOST_COMPONENTS, 400 + self.size // 10)

    def frame(self, tolerance: Callable[[WarpFitter], float]) -> Frame:
        """Warps at each column's tolerance, or at looser ones if they would be too big."""
        table = self.task.table
        fitters = {p: WarpFitter(table, p) for p, c in enumerate(table.columns) if c.numeric}

        def at(slack: float) -> Frame:
            tails = self.size is None
            warps = {p: each.fit(slack * tolerance(each), tails) for p, each in fitters.items()}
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
        return int(np.clip(self._room(frame) / self._each(frame), 1, self.most))

    def refined(self, frame: Frame, count: int) -> "Budget":
        """With a finer quantizer, if `count` components would leave bytes unspent."""
        if self.size is None:
            return self
        spare = self._room(frame) / count - self._each(frame)
        bits = 8 * spare / (2 * len(frame.warps) + len(frame.run) + 1)
        return replace(self, quantizer=self.quantizer.finer(2 ** int(np.clip(bits, 0, 4))))

    def _room(self, frame: Frame) -> float:
        return math.inf if self.size is None else self.size - self._used(State.single(frame))

    def _each(self, frame: Frame) -> float:
        """Roughly the bytes of one component."""
        extra = math.log2(self.quantizer.centre / COARSE.centre) / 4
        return (
            0.5
            + (0.95 + extra) * len(frame.warps)
            + 0.4 * len(frame.run)
            + 3 * self.task.constrained
        )

    def filled(self, state: State, least: int, most: int, spare: float = 0.0) -> State:
        """With components split or dropped, to fill all but a share `spare` of the budget."""
        if self.size is None:
            return state
        used, bare = self._used(state), self._used(state.heaviest(1))
        size = int(self.size - spare * (self.size - bare))
        each = max(used - bare, 1) / max(len(state) - 1, 1)
        if (count := min(len(state) + int((size - used) / each), most)) > len(state):
            return state.split(count, self.task.rng)
        while used > (size if len(state) > least else self.size):
            if len(state) <= least:
                raise SpecError(
                    f"the model cannot fit in {self.size:,} bytes: with "
                    f"{len(state):,} component{'s' * (len(state) > 1)} it needs {used:,}",
                    hint="raise `size`, or model fewer columns",
                )
            state = state.heaviest(max(least, len(state) - math.ceil((used - size) / each)))
            used = self._used(state)
        return state

    def _used(self, state: State) -> int:
        return self.task.measure(state.mixture(self.quantizer).compact()) + _MARGIN
