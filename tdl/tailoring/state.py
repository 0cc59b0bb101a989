"""A mixture's parameters while they move."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tdl.arrays import Floats
from tdl.model.categorical import Categorical
from tdl.model.components import Components, Factor, Mixture
from tdl.model.numeric import Numeric
from tdl.model.quantizer import DEEPEST, Quantizer
from tdl.model.warp import Warp
from tdl.schema.columns import Column

FARTHEST = 8.0
NARROWEST, WIDEST = 0.005, 2.0
# The floors are what this many rows of the typical width, and of the overall shares, would give.
_WIDTH_ROWS, _MASS_ROWS = 6.0, 0.1


class Frame:
    """Which rows of a state's table belong to which column.

    Row 0 holds the weights. Each numeric column has a `slot` among the centres, and the same one
    among the widths. Each column of categories, and each with gaps, has a run of `states`.
    """

    def __init__(
        self, columns: Sequence[Column], warps: dict[int, Warp], widest: float = WIDEST
    ) -> None:
        self.columns, self.warps = columns, warps
        self.slot = {position: slot for slot, position in enumerate(warps)}
        self.states: dict[int, slice] = {}
        count = 0
        for position, column in enumerate(columns):
            if size := 2 * column.gaps if column.numeric else len(column.levels) + column.gaps:
                self.states[position] = slice(count, count + size)
                count += size
        self.centres = slice(1, 1 + len(warps))
        self.widths = slice(1 + len(warps), 1 + 2 * len(warps))
        self.masses = slice(self.widths.stop, self.widths.stop + count)
        self.starts = np.array([run.start for run in self.states.values()], int)
        self.run = np.repeat(np.arange(len(self.starts)), np.diff([*self.starts, count]))
        limits = np.array([warp.limits for warp in warps.values()]).reshape(-1, 2)
        self.lowest, self.highest = (
            np.clip(limits, -FARTHEST, FARTHEST).astype(np.float32).T[:, :, None]
        )
        # A column of two values has one free number, so its widths stay at 1.
        paired = np.array([[_two_valued(columns[position])] for position in warps], bool).reshape(
            -1, 1
        )
        self.narrowest = np.where(paired, 0, np.log(NARROWEST)).astype(np.float32)
        self.widest = np.where(paired, 0, np.log(min(widest, WIDEST))).astype(np.float32)

    def summed(self, by_state: Floats) -> Floats:
        """Each state's row replaced by the sum over its column's states."""
        return (
            np.add.reduceat(by_state, self.starts, axis=0)[self.run] if len(by_state) else by_state
        )


@dataclass(frozen=True, eq=False)
class State:
    """`table` has a column for each component: log weight, centres, log widths and log masses.

    `floors` is a column of lower limits on those, beyond the ones that always hold.
    """

    frame: Frame
    table: Floats
    floors: Floats | None = None

    @staticmethod
    def single(frame: Frame) -> "State":
        """One standard component."""
        return State(frame, np.zeros((frame.masses.stop, 1), np.float32))

    def __len__(self) -> int:
        return len(self.table[0])

    def heaviest(self, count: int) -> "State":
        kept = np.argsort(-self.table[0])[:count]
        return replace(self, table=np.ascontiguousarray(self.table[:, kept]))

    def widened(self, by: float) -> "State":
        table = self.table.copy()
        table[self.frame.widths] += np.log(by)
        return replace(self, table=table)

    def restrained(self, rows: int) -> "State":
        """With floors that keep a component from closing in on the few rows that it stands for."""
        frame, natural, each = self.frame, self.natural(), rows / len(self)
        floors = np.full(len(self.table), -np.inf, np.float32)
        typical = self.table[frame.widths] @ natural[0]
        floors[frame.widths] = typical + np.log(_WIDTH_ROWS / (_WIDTH_ROWS + each)) / 2
        floors[frame.masses] = np.log(
            _MASS_ROWS * (natural[frame.masses] @ natural[0]) / (1 + each)
        )
        return replace(self, floors=floors[:, None])

    def natural(self) -> Floats:
        """The same rows as weights, centres, widths and masses."""
        frame, natural = self.frame, np.exp(self.table)
        natural[0] /= natural[0].sum()
        natural[frame.centres] = self.table[frame.centres]
        natural[frame.masses] /= frame.summed(natural[frame.masses])
        return natural

    def confine(self) -> None:
        """Keep every parameter where the kernels are accurate."""
        frame, table = self.frame, self.table
        table[0] -= table[0].max()
        np.maximum(table[0], -25, out=table[0])
        np.clip(table[frame.centres], frame.lowest, frame.highest, out=table[frame.centres])
        np.clip(table[frame.widths], frame.narrowest, frame.widest, out=table[frame.widths])
        if len(masses := table[frame.masses]):
            masses -= np.maximum.reduceat(masses, frame.starts, axis=0)[frame.run]
            np.maximum(masses, -DEEPEST * np.log(2), out=masses)
        if self.floors is not None:
            np.maximum(table, self.floors, out=table)

    def split(self, count: int, rng: np.random.Generator) -> "State":
        """With the heaviest components halved, until there are `count`."""
        state, frame = self, self.frame
        while len(state) < count:
            heavy = np.argsort(-state.table[0])[: count - len(state)]
            table = np.hstack([state.table, state.table[:, heavy]])
            twins = np.arange(len(state), table.shape[1])
            nudge = rng.standard_normal((len(table), len(heavy))) * 0.5
            nudge[frame.centres] *= (
                np.exp(table[frame.widths, heavy]) / max(len(frame.warps), 1) ** 0.5
            )
            nudge[0] = nudge[frame.widths] = 0
            for side, halves in ((1, heavy), (-1, twins)):
                table[:, halves] += side * nudge
                table[0, halves] -= np.log(2)
            state = replace(state, table=np.ascontiguousarray(table))
        return state

    def mixture(self, quantizer: Quantizer | None = None) -> Mixture:
        """With a quantizer, all but the weights are rounded to it."""
        frame, natural = self.frame, replace(self, table=self.table.astype(float)).natural()
        centres, widths, masses = (
            natural[frame.centres],
            natural[frame.widths],
            natural[frame.masses],
        )
        if quantizer is not None:
            widths = quantizer.widths(quantizer.width_codes(widths))
            centres = quantizer.centres(quantizer.centre_codes(centres, widths), widths)
            for run in frame.states.values():
                masses[run] = quantizer.masses(quantizer.mass_codes(masses[run]))
        factors: list[Factor] = []
        for position, column in enumerate(frame.columns):
            if column.numeric:
                slot = frame.slot[position]
                gaps = masses[frame.states[position]][1] if column.gaps else None
                factors.append(
                    Numeric(column, frame.warps[position], centres[slot], widths[slot], gaps)
                )
            else:
                factors.append(Categorical(column, masses[frame.states[position]]))
        return Mixture(Components(tuple(factors)), natural[0], quantizer)

    def rounded(self, quantizer: Quantizer) -> Floats:
        """The table that `mixture(quantizer)` stands for."""
        frame, table = self.frame, self.table.copy()
        for position, factor in enumerate(self.mixture(quantizer).components.factors):
            if isinstance(factor, Categorical):
                table[frame.masses][frame.states[position]] = np.log(factor.masses)
            else:
                table[frame.centres][frame.slot[position]] = factor.centres
                table[frame.widths][frame.slot[position]] = np.log(factor.widths)
        return table


def _two_valued(column: Column) -> bool:
    return column.high - column.low < 1.5 * column.step
