"""E[x; x is in a range] under a warped Gaussian, in closed form."""

import itertools
import math
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from tdl.arrays import Floats
from tdl.model import normal
from tdl.model.numeric import Numeric
from tdl.model.warp import unfold
from tdl.threads import blocks

# Grid points times components that an exact sum over a stepped column may cost.
_MOST_TERMS = 3e7
_MOST_STEPS = 1e6
_KNOWN: WeakKeyDictionary[Numeric, "PartialMeans"] = WeakKeyDictionary()


def partial_means_of(factor: Numeric) -> "PartialMeans":
    """The factor's own, whose sums are kept for as long as the factor is."""
    if (known := _KNOWN.get(factor)) is None:
        known = _KNOWN[factor] = PartialMeans(factor)
    return known


class PartialMeans:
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
