"""Stochastic gradients of a loss on boxes, on means within them, or on any other functions."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from tdl.api import Boxes, Floats, Goal, GroupMeans, Ints, Ranges, qmc_sample
from tdl_families.tailored import losses
from tdl_families.tailored.frame import Frame
from tdl_families.tailored.layouts import box_layout, row_layout
from tdl_families.tailored.means import Means
from tdl_families.tailored.parameters import Parameters, Strand
from tdl_families.tailored.rounding import mixture_of

_VALUED = 4000


class Gradient(ABC):
    """One part of the objective. Its items are visited `batch` at a time, each `visits` times."""

    # Whether a batch may be shared between threads, which pays only if the work is compiled.
    divisible = False
    # The steps between batches. Its loss must then weigh that many times as much.
    period = 1
    # The share of the usual rate that the descent may have.
    pace = 1.0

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

    def refresh(self, parameters: Parameters) -> None:  # noqa: B027
        """Correct an approximation for where the parameters now are."""

    def value(self, parameters: Parameters, strand: Strand) -> float:
        """The loss, where it is cheap to find; otherwise 0."""
        return 0.0

    @abstractmethod
    def add(self, parameters: Parameters, strand: Strand, batch: Ints) -> None:
        """Add these items' part of the gradient to the strand's."""


class BoxGradient(Gradient):
    """Exact, for boxes and unions of boxes."""

    divisible = True

    def __init__(
        self,
        frame: Frame,
        goal: Goal,
        boxes: Boxes,
        batch: float,
        rng: np.random.Generator,
        valued: int | None = None,
    ) -> None:
        # A box that weighs more is visited more, which steadies the gradient of `relative`.
        visits = np.rint(np.sqrt(np.minimum(goal.scale / goal.scale.min(), 1e3))).astype(int)
        super().__init__(visits, batch, rng)
        self._layout, owner = box_layout(frame, boxes.count, boxes.clauses, valued)
        starts = np.arange(boxes.count + 1) if boxes.starts is None else boxes.starts
        self._starts, self._loss = (
            np.searchsorted(owner, starts),
            losses.loss_of(goal, self.presence),
        )
        self._sizes, self._goal = np.diff(self._starts), goal
        # The sweep finds the slope itself where a function is one box, from that box's own entry.
        function = np.repeat(np.arange(len(boxes)), self._sizes)
        by_box = (part[function] for part in self._loss[:5])
        self._by_box = losses.Loss._make([*by_box, self._loss.epsilon])

    def value(self, parameters: Parameters, strand: Strand) -> float:
        """Estimated from the first functions."""
        count, values = min(len(self._sizes), _VALUED), self._goal.targets.copy()
        masses = np.exp(strand.sweep(self._layout, np.arange(self._starts[count])))
        values[:count] = np.bincount(
            np.repeat(np.arange(count), self._sizes[:count]), masses, count
        )
        return float(self._goal.losses(values).sum()) * len(values) / count

    def add(self, parameters: Parameters, strand: Strand, batch: Ints) -> None:
        sizes = self._sizes[batch]
        strand.sweep(self._layout, self._starts[batch[sizes == 1]], loss=self._by_box)
        if len(unions := batch[sizes > 1]):
            boxes, place = self._items(unions)
            masses = np.exp(strand.sweep(self._layout, boxes))
            slopes = losses.slopes(self._loss, unions, np.bincount(place, masses).astype(float))
            strand.sweep(self._layout, boxes, weights=slopes[place] * masses)

    def _items(self, functions: Ints) -> tuple[Ints, Ints]:
        """The items that make up these functions, and the place of each one's function."""
        sizes = self._sizes[functions]
        place = np.repeat(np.arange(len(functions)), sizes)
        firsts = self._starts[functions] - np.cumsum(sizes) + sizes
        return np.arange(len(place)) + firsts[place], place


class MeanGradient(BoxGradient):
    """Exact, for the means of a column in no rule, over boxes that do not cut that column.

    It moves each group's mean and not its mass, or the cheapest way to mend a mean would be to
    take its rows away.
    """

    divisible = False
    value = Gradient.value

    def __init__(
        self, frame: Frame, goal: Goal, means: GroupMeans, batch: float, rng: np.random.Generator
    ) -> None:
        ranges, origin = means.boxes.clauses[means.position], float(np.median(means.centres))
        assert isinstance(ranges, Ranges)
        even = replace(goal, scale=np.ones(len(means)))
        super().__init__(frame, even, means.boxes, batch, rng, means.position)
        self._loss = losses.loss_of(goal, self.presence)
        self._loss.scale[ranges.box[np.isfinite(ranges.low) | np.isfinite(ranges.high)]] = 0
        self._position, self._centres = means.position, (means.centres - origin) / means.scale
        self._means = Means(frame, means.position, origin, means.scale)

    def add(self, parameters: Parameters, strand: Strand, batch: Ints) -> None:
        span, (values, by_value) = parameters.spans[self._position], strand.values(self._position)
        means = self._means.at(parameters.centres[span], parameters.widths[span])
        shift = 0.1 - means[0].min()
        values[:], by_value[:] = means[0] + shift, 0
        boxes, place = self._items(batch)
        items = np.r_[boxes, self._starts[-1] + boxes]
        parts = np.exp(strand.sweep(self._layout, items)).reshape(2, -1)
        masses, sums = (np.bincount(place, part, len(batch)) + 1e-300 for part in parts)
        slopes = losses.slopes(self._loss, batch, sums - (shift + self._centres[batch]) * masses)
        weights = np.array([-slopes * sums / masses, slopes])[:, place] * parts
        strand.sweep(self._layout, items, weights=weights.ravel())
        strand.by_gaussians[:2, span] += means[1:] * by_value


class ScoreGradient(Gradient):
    """For any functions: the gradient of E[f] is E[f times the gradient of the log density].

    Residuals come from a running mean over earlier draws, so that their noise is independent of
    the gradient's. Within that noise an absolute loss is taken as quadratic.
    """

    # The residuals lag, so at the usual rate the descent would overshoot.
    pace = 0.5

    def __init__(self, goal: Goal, rows: int, memory: float, rng: np.random.Generator) -> None:
        super().__init__(np.ones(1, int), 1, rng)
        self._functions, self._rows, self._memory = goal.functions, rows, memory
        self._loss = losses.loss_of(goal, 1.0, max(losses.KNEE, 1 / np.sqrt(rows * memory)))
        self._values, self._draws = goal.targets.astype(float), 0

    def add(self, parameters: Parameters, strand: Strand, batch: Ints) -> None:
        frame, mixture = parameters.shape.frame, mixture_of(parameters.tree(), stand_ins=True)
        needed = {*self._functions.needs(frame.columns)}
        needed.update(*(rule.positions for rule in frame.rules if needed & {*rule.positions}))
        rows = qmc_sample(mixture, sorted(needed), self._rows, int(self.rng.integers(2**31)))
        results = self._functions.checked(rows).astype(np.float32)
        pulls = results @ losses.slopes(self._loss, np.arange(len(self._values)), self._values)
        self._draws += 1
        self._values += (results.mean(axis=0) - self._values) / min(self._draws, self._memory)
        layout = row_layout(frame, frame.encoded(rows), needed)
        strand.sweep(layout, np.arange(len(rows)), weights=(pulls - pulls.mean()) / len(rows))
