"""Means and quantiles of one column within a union of boxes, in closed form."""

import itertools
import math
from collections.abc import Callable
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from tdl.arrays import Floats
from tdl.events.boxes import Boxes
from tdl.model import normal
from tdl.model.clauses import Ranges
from tdl.model.components import Components, Mixture
from tdl.model.numeric import Numeric, score_intervals
from tdl.model.warp import unfold
from tdl.threads import blocks

# Grid points times components that an exact sum over a stepped column may cost.
_MOST_TERMS = 3e7
_MOST_STEPS = 1e6
# Each round of a search tries an even spread, and points that close in on a straight-line guess.
_SPREAD = np.array([0, 0.25, 0.5, 0.75, 1])
_CLOSING = np.array([-1e-2, -1e-4, -1e-7, 1e-7, 1e-4, 1e-2])

_PIECES: WeakKeyDictionary[Numeric, "_Pieces"] = WeakKeyDictionary()


def partial_means(components: Components, boxes: Boxes, position: int) -> tuple[Floats, float]:
    """Each component's E[x; the row is in a box], and a bound on its error per unit of mass."""
    factor = components.numeric(position)
    if (pieces := _PIECES.get(factor)) is None:
        pieces = _PIECES[factor] = _Pieces(factor)
    total = np.zeros(len(components))
    for start, end, others in zip(*_by_range(components, boxes, position), strict=True):
        total += others * pieces.mean(start, end)
    return total, pieces.error


def quantile(mixture: Mixture, boxes: Boxes, position: int, sign: float, level: float) -> float:
    """The least value of sign * x at which its distribution function in the boxes reaches level.

    The search is over scores, where that function has no jumps.
    """
    factor = mixture.components.numeric(position)
    start, end, others = _by_range(mixture.components, boxes, position)
    others = others * mixture.weights

    def mass(limits: Floats) -> Floats:
        cuts = np.clip(sign * limits[:, None], start, end)
        low, high = np.broadcast_arrays(*((start, cuts) if sign > 0 else (cuts, end)))
        masses = factor.score_masses(low.flatten(), high.flatten())
        return np.asarray(masses.reshape(len(limits), -1) @ others.ravel())

    first, last = sorted(sign * score for score in factor.span)
    score = invert(mass, level * mass(np.array([last]))[0], first, last)
    return float(sign * factor.values(np.array([sign * score]))[0])


def invert(rising: Callable[[Floats], Floats], target: float, low: float, high: float) -> float:
    """The first point from low to high at which `rising` reaches the target."""
    # A level that is exactly the mass up to some step must give that step, not the next.
    target *= 1 - 1e-12
    share, finest = 0.5, 1e-16 * (high - low)
    for _ in range(40):
        points = low + (high - low) * np.sort(np.r_[_SPREAD, np.clip(share + _CLOSING, 0, 1)])
        heights = rising(points)
        reached = (heights >= target) & (heights > 0)
        after = int(np.argmax(reached)) if reached.any() else len(points) - 1
        before = max(after - 1, 0)
        low, high = float(points[before]), float(points[after])
        rise = heights[after] - heights[before]
        if high - low <= max(finest, 4e-16 * abs(high)) or rise <= 1e-13 * target:
            break
        share = (target - heights[before]) / rise
    return high


def _by_range(components: Components, boxes: Boxes, position: int) -> tuple[Floats, Floats, Floats]:
    """The scores of each range of a column in the boxes, and each component's mass on the rest."""
    factor = components.numeric(position)
    low, high = np.full(boxes.count, -math.inf), np.full(boxes.count, math.inf)
    if isinstance(own := boxes.clauses.get(position), Ranges):
        low[own.box], high[own.box] = own.low, own.high
    starts, ends = score_intervals(factor.column, factor.warp, low, high)
    ranges: dict[tuple[float, float], Floats] = {}
    for run in boxes.runs(len(components)):
        masses = boxes.between(run).masses(components, without=position)
        for start, end, others in zip(starts[run], ends[run], masses, strict=True):
            ranges[start, end] = ranges.get((start, end), 0.0) + others
    start, end = np.array(list(ranges)).reshape(-1, 2).T.copy()
    return start, end, np.array(list(ranges.values()))


class _Pieces:
    """A column's value as a function of its folded score, straight between any two `edges`.

    A step or an atom is a level piece. With too many steps, the rounding to them is left out,
    which moves no value by more than `error`.
    """

    def __init__(self, factor: Numeric) -> None:
        # A copy, as a reference to the factor itself would keep it in the cache for ever.
        self._factor = factor.take(slice(None))
        column, warp, span = factor.column, factor.warp, np.array(factor.span)
        ends = factor.values(span)
        ends = np.rint(column.steps(ends)) if column.step else ends
        steps, self.error = ends[1] - ends[0], 0.0
        if column.step and steps <= min(_MOST_STEPS, _MOST_TERMS / len(factor)):
            points = ends[0] + np.arange(steps + 1)
            inner = warp.to_scores(points[1:] - 0.5, "left")
            self._edges = np.r_[span[0], np.clip(inner, *span), span[1]]
            self._values, self._slopes = column.grid(points), np.zeros(len(points))
            return
        kinks = np.r_[span, warp.corners[0], warp.to_scores(ends, "left")]
        self._edges = np.unique(np.clip(kinks, *span))
        values = np.clip(warp.to_values(self._edges), *ends)
        if column.step:
            values, self.error = column.origin + values * column.step, column.step / 2
        self._values, self._slopes = values[:-1], np.diff(values) / np.diff(self._edges)

    def mean(self, start: float, end: float) -> Floats:
        """Each component's E[x; the score is from start to end]."""
        posts = self._posts
        first, last = np.searchsorted(posts, start), np.searchsorted(posts, end, "right") - 1
        if first >= last:
            return self._summed(start, end)
        whole = self._between_posts[first:last].sum(axis=0)
        return np.asarray(
            whole + self._summed(start, posts[first]) + self._summed(posts[last], end)
        )

    @cached_property
    def _posts(self) -> Floats:
        """Edges between which the sums are kept, so that any later mean adds up few pieces."""
        return np.append(self._edges[: -1 : math.isqrt(len(self._edges))], self._edges[-1])

    @cached_property
    def _between_posts(self) -> Floats:
        normal.worth_compiling(len(self._edges) * len(self._factor))
        return np.array([self._summed(*pair) for pair in itertools.pairwise(self._posts)])

    def _summed(self, start: float, end: float) -> Floats:
        factor, total = self._factor, np.zeros(len(self._factor))
        first = max(int(np.searchsorted(self._edges, start, "right")) - 1, 0)
        last = min(int(np.searchsorted(self._edges, end)), len(self._values))
        for part in blocks(last - first, 200_000 // len(factor)):
            own = slice(first + part.start, first + part.stop)
            edges = np.clip(self._edges[own.start : own.stop + 1], start, end)
            values, slopes = self._values[own], self._slopes[own]
            for sign, shift in factor.images:
                image = unfold(edges[:-1], edges[1:], sign, shift)
                masses = normal.mass(*image, factor.centres, factor.widths)
                total += values @ masses
                if slopes.any():
                    # E[z - a; a..b] = (mu - a) * mass + sigma^2 * (density at a - density at b)
                    offsets = sign * (factor.centres - shift) - self._edges[own, None]
                    heights = normal.density(sign * edges + shift, factor.centres, factor.widths)
                    total += slopes @ (
                        offsets * masses - factor.widths**2 * np.diff(heights, axis=0)
                    )
        return np.asarray(total if factor.missing is None else total * (1 - factor.missing))
