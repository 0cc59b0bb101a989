"""Stochastic gradients of each kind of term in the objective."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from tdl.arrays import Floats, Ints
from tdl.events.boxes import Boxes
from tdl.events.halfspaces import Halfspaces
from tdl.model import qmc
from tdl.model.numeric import Numeric
from tdl.plugin.contracts import Goal
from tdl.table.table import Table
from tdl.tailoring import kernels
from tdl.tailoring.kernels import F, Shape
from tdl.tailoring.layouts import box_layout, row_layout
from tdl.tailoring.state import FARTHEST, NARROWEST, WIDEST, Frame, State

KNEE = 3e-4


class Pull(ABC):
    """One term. Its items are visited `batch` at a time, each `visits` times in a round."""

    def __init__(self, visits: Ints, batch: float, rng: np.random.Generator) -> None:
        self._round, self.rng = np.repeat(np.arange(len(visits)), visits), rng
        self.batch = int(np.clip(round(batch), 1, len(self._round)))
        # How often, on average, a batch holds each item.
        self.presence: Floats = visits * self.batch / len(self._round)
        self._queue: Ints = np.empty(0, np.int64)

    def next_batch(self) -> Ints:
        if len(self._queue) < self.batch:
            self._queue = np.concatenate([self._queue, self.rng.permutation(self._round)])
        batch, self._queue = self._queue[: self.batch], self._queue[self.batch :]
        return batch

    def refresh(self, state: State) -> None:  # noqa: B027
        """Correct an approximation for where the components now are."""

    @abstractmethod
    def add(
        self, state: State, natural: Floats, sharpness: Floats, batch: Ints, gradient: Floats
    ) -> None:
        """Add these items' part of the gradient, as `kernels.box_gradient` does."""


def _shape(goal: Goal, presence: Floats | float) -> Shape:
    """For functions with this `presence` in a batch. An absolute loss has a rounded corner."""
    knee = np.full(len(goal.targets), 0.5)
    if goal.power == 1:
        # Where a function weighs more than most, its error is expected to be smaller.
        knee = KNEE * np.minimum(1, np.sqrt(goal.scale.min() / goal.scale))
    scale = goal.scale / presence
    return Shape(
        goal.targets.astype(float), scale, knee, goal.epsilon, 1.0 if goal.power == 1 else np.inf
    )


class BoxPull(Pull):
    def __init__(
        self, frame: Frame, goal: Goal, boxes: Boxes, batch: float, rng: np.random.Generator
    ) -> None:
        # A box that weighs more is visited more, which steadies the gradient of `relative`.
        visits = np.rint(np.sqrt(np.minimum(goal.scale / goal.scale.min(), 1e3))).astype(int)
        super().__init__(visits, batch, rng)
        self._layout, self._shape = box_layout(frame, boxes), _shape(goal, self.presence)

    def add(
        self, state: State, natural: Floats, sharpness: Floats, batch: Ints, gradient: Floats
    ) -> None:
        kernels.box_gradient(self._layout, self._shape, batch, natural, sharpness, gradient)


class RowPull(Pull):
    """Minus the log likelihood."""

    def __init__(
        self, frame: Frame, table: Table, coefficient: float, batch: float, rng: np.random.Generator
    ) -> None:
        super().__init__(np.ones(len(table.values), int), batch, rng)
        self._layout, none = row_layout(frame, table.values), np.empty(0)
        self._shape = Shape(none, coefficient * table.shares / self.presence, none, 0.0, 0.0)

    def add(
        self, state: State, natural: Floats, sharpness: Floats, batch: Ints, gradient: Floats
    ) -> None:
        kernels.box_gradient(self._layout, self._shape, batch, natural, sharpness, gradient)


class Twins:
    """Each column's Gaussian twin, tabulated over centres and log widths."""

    ACROSS, DOWN = 257, 40

    def __init__(self, frame: Frame) -> None:
        self._frame, self._tables = frame, dict[int, Floats]()
        self.logs = np.linspace(np.log(NARROWEST), np.log(WIDEST), self.DOWN)

    def table(self, position: int) -> Floats:
        """Shape (centres, widths, 2): the mean and the deviation."""
        if position not in self._tables:
            frame = self._frame
            grid = np.meshgrid(
                np.linspace(-FARTHEST, FARTHEST, self.ACROSS), np.exp(self.logs), indexing="ij"
            )
            means, variances = Numeric(
                frame.columns[position], frame.warps[position], grid[0].ravel(), grid[1].ravel()
            ).gaussian_moments
            self._tables[position] = np.column_stack([means, np.sqrt(variances)]).reshape(
                self.ACROSS, self.DOWN, 2
            )
        return self._tables[position]


class HalfspacePull(Pull):
    """Works on the Gaussian twins, with targets moved by the twins' last measured error."""

    def __init__(
        self,
        frame: Frame,
        goal: Goal,
        halfspaces: Halfspaces,
        twins: Twins,
        batch: float,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(np.ones(len(halfspaces.directions), int), batch / halfspaces.per, rng)
        self._halfspaces, self._targets = halfspaces, goal.targets
        self._shape = _shape(goal, self.presence[0])
        # float32 needs each column centred and scaled, and each direction of unit length.
        tables = np.array([twins.table(position) for position in halfspaces.positions])
        middle, unit = tables[:, Twins.ACROSS // 2, -6].T.copy()
        unit = np.where(unit > 0, unit, 1.0)
        tables[..., 0] -= middle[:, None, None]
        self._tables = np.clip(tables / unit[:, None, None, None], -1e3, 1e3).astype(F)
        length = np.linalg.norm(halfspaces.directions * unit, axis=1)
        self._directions = (halfspaces.directions * unit / length[:, None]).astype(F)
        own = np.arange(len(halfspaces)) // halfspaces.per
        shift = halfspaces.directions @ (middle - halfspaces.origin)
        self._thresholds = np.clip(
            (halfspaces.thresholds - shift[own]) / length[own], -1e6, 1e6
        ).astype(F)
        slots = np.array([frame.slot[position] for position in halfspaces.positions])
        self._centres, self._widths = slots + frame.centres.start, slots + frame.widths.start
        self._gates = [
            frame.masses.start + frame.states[p].start
            for p in halfspaces.positions
            if p in frame.states
        ]
        self._across = F((Twins.ACROSS - 1) / (2 * FARTHEST))
        self._down, self._floor = F(1 / (twins.logs[1] - twins.logs[0])), F(twins.logs[0])

    def refresh(self, state: State) -> None:
        self._shape.targets[:] = self._targets - self._halfspaces.defect(state.mixture())

    def add(
        self, state: State, natural: Floats, sharpness: Floats, batch: Ints, gradient: Floats
    ) -> None:
        across = (natural[self._centres] + F(FARTHEST)) * self._across
        down = (state.table[self._widths] - self._floor) * self._down
        found = np.empty((3, 2, *across.shape), F)
        kernels.interpolate(self._tables, across, down, found)
        (mean, deviation), directions = found[0], self._directions[batch]
        squares = directions * directions
        by_mean, by_variance = directions @ mean, squares @ (deviation * deviation) + F(1e-6)
        weights = natural[0] * natural[self._gates].prod(axis=0) if self._gates else natural[0]
        by_weight = np.zeros(len(weights), F)
        kernels.halfspace_gradient(
            self._shape,
            self._thresholds,
            self._halfspaces.per,
            batch,
            weights,
            by_mean,
            by_variance,
            by_weight,
        )
        by_twin = np.array([directions.T @ by_mean, 2 * deviation * (squares.T @ by_variance)])
        by_centre, by_width = (found[1:] * by_twin).sum(axis=1)
        gradient[0] += by_weight
        gradient[self._centres] += by_centre * self._across * natural[self._widths]
        gradient[self._widths] += by_width * self._down
        for gate in self._gates:
            gradient[gate] += by_weight / natural[gate]


class ScorePull(Pull):
    """For any functions: the score-function gradient, from rows drawn from each component.

    Residuals come from a running mean over earlier draws, so that their noise is small and is
    independent of the gradient's.
    """

    def __init__(self, goal: Goal, rng: np.random.Generator) -> None:
        super().__init__(np.ones(1, int), 1, rng)
        self._functions, self._shape = goal.functions, _shape(goal, 1.0)
        self._values: Floats | None = None

    def add(
        self, state: State, natural: Floats, sharpness: Floats, batch: Ints, gradient: Floats
    ) -> None:
        frame, count, shape = state.frame, len(state), self._shape
        components, each = state.mixture().components, max(4, 512 // count)
        named, needed = np.repeat(np.arange(count), each), self._functions.needs(frame.columns)
        uniforms = qmc.uniforms(len(needed), len(named), int(self.rng.integers(2**31)))
        rows = components.rows(named, uniforms, needed)
        results = self._functions.checked(rows).astype(F)
        values = natural[0, named] @ results / each
        earlier = values if self._values is None else self._values
        self._values = 0.8 * earlier + 0.2 * values
        slopes = kernels.slopes(shape, earlier)
        losses = (results @ slopes).reshape(count, each) * natural[0, :, None]
        gradient[0] += losses.mean(axis=1)
        losses = (losses - losses.mean(axis=1, keepdims=True)).ravel() / (each - 1)
        for position, shares in zip(needed, uniforms, strict=True):
            cells, column = rows[:, position], frame.columns[position]
            if position in frame.states:
                states = (
                    np.isnan(cells)
                    if column.numeric
                    else np.nan_to_num(cells, nan=len(column.levels))
                )
                lines = frame.masses.start + frame.states[position].start + states.astype(int)
                np.add.at(gradient, (lines, named), losses / natural[lines, named])
            if column.numeric:
                gaps = (
                    natural[frame.masses][frame.states[position]][1, named] if column.gaps else 0.0
                )
                z = ndtri(np.clip((shares - gaps) / np.maximum(1 - gaps, 1e-9), 1e-9, 1 - 1e-9))
                for part, score in ((frame.centres, z), (frame.widths, z * z - 1)):
                    terms = np.where(np.isnan(cells), 0, losses * score)
                    gradient[part][frame.slot[position]] += terms.reshape(count, each).sum(axis=1)


def goal_pulls(
    frame: Frame, goals: Sequence[Goal], batch: int, rng: np.random.Generator
) -> Iterator[Pull]:
    """Pulls that share about `batch` functions a step, by the goals' sizes."""
    twins, total = Twins(frame), sum(len(goal.targets) for goal in goals)
    for goal in goals:
        for functions, places in goal.functions.parts():
            part = replace(
                goal,
                functions=functions,
                targets=goal.targets[places],
                scale=goal.scale[places] / len(goal.targets),
            )
            own = max(batch * len(places) / total, 16)
            if isinstance(functions, Boxes):
                yield BoxPull(frame, part, functions, own, rng)
            elif isinstance(functions, Halfspaces):
                yield HalfspacePull(frame, part, functions, twins, own, rng)
            else:
                yield ScorePull(part, rng)
